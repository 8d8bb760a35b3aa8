//! The limits on a workload's settings, and which of them go together.

use std::time::Duration;

use anyhow::{Result, bail, ensure};

use super::{PayloadKind, Workload};
use crate::tools::client::Acks;
use crate::tools::loadgen::contents::{SHORTEST_JSON, STAMP_HEADER};
use crate::tools::loadgen::keys::MOST_KEYS;
use crate::tools::loadgen::stamp::Stamp;
use crate::tools::loadgen::units::{Rate, Size, count};

/// Kafka's default limit on a request.
const LARGEST_REQUEST: u64 = 100 << 20;
const LARGEST_POOL: u64 = 1 << 30;
const MOST_PARTITIONS: u32 = 1_000_000;
/// In one generator. Each has threads and connections of its own.
const MOST_COORDINATED: u64 = 5000;

impl Workload {
    /// `threads` counts the cores of all generators.
    pub fn validate(&self, threads: u32) -> Result<()> {
        self.validate_ranges()?;
        let partitions = u64::from(self.topics) * u64::from(self.partitions);
        ensure!(
            partitions <= MOST_PARTITIONS.into(),
            "topics × partitions is {}, and must not exceed {}",
            count(partitions),
            count(MOST_PARTITIONS.into())
        );
        self.validate_records()?;
        self.validate_producers()?;
        self.validate_queue(threads)?;
        self.validate_consumers()?;
        let sharing = threads.div_ceil(self.topics);
        if self.producers.min(self.partitions) < sharing || (1..sharing).contains(&self.consumers) {
            bail!(
                "each of the {threads} generator cores needs a partition, a producer and, if there are any, a consumer"
            );
        }
        Ok(())
    }

    /// Its default cannot tell whether `batch_records` was asked for, so the reader of a file or
    /// of flags says.
    pub fn refuse_fixed_batches(&self, has_batch_records: bool) -> Result<()> {
        let Some(reason) = self.reason_to_accumulate() else {
            return Ok(());
        };
        for (name, is_set, instead) in [
            ("batch_records", has_batch_records, "batch_size"),
            (
                "batches_per_request",
                self.batches_per_request != 1,
                "max_request_size",
            ),
            ("keys", self.keys > 0, "key_space"),
        ] {
            ensure!(
                !is_set,
                "with {reason}, records gather into batches as in a real producer, so use {instead} and not {name}"
            );
        }
        Ok(())
    }

    fn validate_ranges(&self) -> Result<()> {
        let (replicas, values) = (self.replication_factor, self.distinct_values);
        for (name, value, allowed) in [
            ("topics", self.topics, 1..=MOST_PARTITIONS),
            ("producers", self.producers, 1..=100_000),
            ("consumers", self.consumers, 0..=100_000),
            ("groups", self.groups, 1..=1000),
            ("partitions", self.partitions, 1..=MOST_PARTITIONS),
            ("replication_factor", replicas.into(), 1..=1000),
            ("batch_records", self.batch_records, 1..=1_000_000),
            ("batches_per_request", self.batches_per_request, 1..=100_000),
            ("in_flight", self.in_flight, 1..=10_000),
            ("poll_records", self.poll_records, 1..=1_000_000),
            ("max_lag", self.max_lag.unwrap_or(1), 1..=u32::MAX),
            ("key_space", self.key_space, 0..=MOST_KEYS),
            ("distinct_values", values.unwrap_or(1), 1..=1_000_000),
        ] {
            let (least, most) = (allowed.start(), allowed.end());
            ensure!(
                allowed.contains(&value),
                "{name} is {value}, and must be from {least} to {most}"
            );
        }
        for (name, value, most) in [
            ("compressibility", self.compressibility, 1.0),
            ("size_spread", self.size_spread, 10.0),
            ("abort_share", self.abort_share, 1.0),
            ("drain_share", self.drain_share, 1.0),
        ] {
            ensure!(
                (0.0..=most).contains(&value),
                "{name} must be from 0 to {most}"
            );
        }
        for (name, size) in [
            ("batch_size", self.batch_size()),
            ("max_request_size", self.max_request_size),
            ("partition_fetch_size", self.partition_fetch_size),
        ] {
            let most = Size(LARGEST_REQUEST);
            ensure!(size.0 <= most.0, "{name} must not exceed {most}");
        }
        for (name, span) in [
            ("duration", Some(self.duration)),
            ("delivery_timeout", Some(self.delivery_timeout)),
            ("rebalance_every", self.rebalance_every),
        ] {
            let is_long_enough = span.is_none_or(|span| span.0 >= Duration::from_millis(1));
            ensure!(is_long_enough, "{name} must be 1ms or more");
        }
        Ok(())
    }

    /// What one process can take, for the generator that has `own` of the `threads`.
    /// [`Self::validate`] must come first.
    pub fn validate_load(&self, own: u32, threads: u32) -> Result<()> {
        let [topics, partitions, producers, groups, consumers] = [
            self.topics,
            self.partitions,
            self.producers,
            self.groups,
            self.consumers,
        ]
        .map(u64::from);
        let if_so = |applies: bool, number: u64| if applies { number } else { 0 };
        let limits = [
            ("producers", producers, 100_000),
            ("groups × consumers", groups * consumers, 1_000_000),
            ("groups × partitions", groups * partitions, 10_000_000),
            (
                "producers × partitions",
                if_so(self.accumulates(), producers * partitions),
                10_000_000,
            ),
            (
                "groups × joining consumers",
                if_so(self.join_groups, groups * consumers),
                MOST_COORDINATED,
            ),
            (
                "transactional producers",
                if_so(self.has_transactions(), producers),
                MOST_COORDINATED,
            ),
        ];
        let needed = |&(_, number, most): &(&str, u64, u64)| (topics * number).div_ceil(most);
        let (what, number, most) = limits
            .into_iter()
            .max_by_key(needed)
            .expect("there are some");
        let total = topics * number;
        ensure!(
            total.saturating_mul(own.into()) <= most * u64::from(threads),
            "topics × {what} is {}, and one generator takes {}: with --agent, share it among {} that have equally many cores",
            count(total),
            count(most),
            count(total.div_ceil(most))
        );
        Ok(())
    }

    fn validate_records(&self) -> Result<()> {
        let (size, usual) = (self.record_size.0, Self::default());
        ensure!(
            size >= Stamp::SIZE as u64 || self.payload_lines.is_some(),
            "record_size must be {} bytes or more, to hold the stamp that the check reads",
            Stamp::SIZE
        );
        ensure!(
            size.saturating_mul(self.request_records()) <= LARGEST_REQUEST,
            "record_size × batch_records × batches_per_request must not exceed {}",
            Size(LARGEST_REQUEST)
        );
        ensure!(
            size * u64::from(self.distinct_values.unwrap_or(0)) <= LARGEST_POOL,
            "record_size × distinct_values must not exceed {}",
            Size(LARGEST_POOL)
        );
        let is_json = self.payload == PayloadKind::Json;
        let files = self.payload_file.iter().chain(&self.payload_lines).count();
        ensure!(
            files + usize::from(is_json) <= 1,
            "choose one of payload, payload_file and payload_lines"
        );
        ensure!(
            !is_json || size >= SHORTEST_JSON as u64,
            "record_size must be {SHORTEST_JSON} bytes or more for JSON"
        );
        ensure!(
            files == 0 || (self.size_spread == 0.0 && self.distinct_values.is_none()),
            "size_spread and distinct_values do not apply to values from a file"
        );
        ensure!(
            (files == 0 && !is_json) || self.compressibility == usual.compressibility,
            "compressibility does not apply to JSON or to values from a file"
        );
        ensure!(
            self.key_space > 0 || self.key_distribution == usual.key_distribution,
            "key_distribution needs a key_space"
        );
        ensure!(
            !self.headers.contains_key(STAMP_HEADER),
            "the header {STAMP_HEADER} is the generator's own"
        );
        Ok(())
    }

    fn validate_producers(&self) -> Result<()> {
        self.refuse_fixed_batches(false)?;
        if self.is_idempotent() {
            let kind = match self.has_transactions() {
                true => "a transactional",
                false => "an idempotent",
            };
            ensure!(self.acks == Acks::All, "{kind} producer needs acks=all");
            ensure!(
                self.in_flight <= 5,
                "{kind} producer may have at most 5 requests in flight"
            );
        }
        ensure!(
            self.has_transactions() || self.abort_share == 0.0,
            "abort_share needs a transaction_interval"
        );
        ensure!(
            (self.transaction_records).is_none_or(|count| count > 0 && self.has_transactions()),
            "transaction_records must be 1 or more, and needs a transaction_interval"
        );
        ensure!(
            self.accumulates() || self.max_request_size == Self::default().max_request_size,
            "max_request_size needs a linger or a batch_size"
        );
        for (name, span) in [
            ("linger", self.linger),
            ("transaction_interval", self.transaction_interval),
        ] {
            ensure!(
                span.is_none_or(|span| span.0 < self.delivery_timeout.0),
                "{name} must be shorter than delivery_timeout"
            );
        }
        Ok(())
    }

    fn validate_consumers(&self) -> Result<()> {
        let (pauses, usual) = (self.pause_backlog.0 > 0, Self::default());
        ensure!(
            self.consumers <= self.partitions || self.join_groups,
            "{} consumers in a group need at least as many partitions",
            self.consumers
        );
        if self.consumers == 0 {
            ensure!(
                !self.has_backlog() && !pauses,
                "a backlog needs consumers to read it"
            );
            ensure!(self.groups == 1, "groups need consumers");
        }
        ensure!(
            self.has_members()
                || (self.rebalance_every.is_none()
                    && self.commit_interval == usual.commit_interval),
            "commit_interval and rebalance_every need consumers and join_groups"
        );
        ensure!(
            !(pauses && self.has_backlog()),
            "choose one of backlog and pause_backlog"
        );
        ensure!(
            !pauses || self.rate.records_per_second(self.record_size).is_some(),
            "pause_backlog needs a rate, in records or bytes"
        );
        ensure!(
            self.rate != Rate::Sustainable || !(self.has_backlog() || self.has_transactions()),
            "a sustainable rate keeps the consumers' lag small, so it goes with neither a backlog nor transactions"
        );
        ensure!(
            !(pauses || self.has_backlog()) || self.abort_share < 1.0,
            "no backlog can grow while every transaction aborts"
        );
        ensure!(
            pauses || self.drain_share == usual.drain_share,
            "drain_share needs a pause_backlog"
        );
        Ok(())
    }
}
