//! The flags of `skidway bench` that change a workload.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};

use crate::batch::Codec;
use crate::tools::client::Acks;
use crate::tools::loadgen::{KeyDistribution, PayloadKind, Rate, Samples, Size, Span, Workload};

#[derive(clap::Args)]
pub struct Settings {
    /// Take the settings of topics and clients from a file of OpenMessaging Benchmark's Kafka driver
    #[arg(long, value_name = "FILE")]
    omb_driver: Option<PathBuf>,
    /// Topics, each with its own producers and groups [default: 1]
    #[arg(long, value_name = "N")]
    topics: Option<u32>,
    /// Producers of each topic, each with its own connections [default: 4]
    #[arg(long, value_name = "N")]
    producers: Option<u32>,
    /// Consumers in each group [default: 0]
    #[arg(long, value_name = "N")]
    consumers: Option<u32>,
    /// Groups, each of which reads every record [default: 1]
    #[arg(long, value_name = "N")]
    groups: Option<u32>,
    /// Have consumers join their groups and commit offsets [default: true]
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    join_groups: Option<bool>,
    /// Make the groups share groups, whose members accept every record [default: false]
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    share: Option<bool>,
    /// The records that a member of a share group asks for at a time [default: 500]
    #[arg(long, value_name = "N")]
    poll_records: Option<u32>,
    /// Flat out, have the producers wait while the groups are this many records behind
    #[arg(long, value_name = "N")]
    max_lag: Option<u32>,
    /// How often a member commits; 0 is after every fetch [default: 5s]
    #[arg(long, value_name = "TIME")]
    commit_interval: Option<Span>,
    /// Have a member of each group leave and join again this often
    #[arg(long, value_name = "TIME")]
    rebalance_every: Option<Span>,
    /// The most that a fetch asks of one partition [default: 1MiB]
    #[arg(long, value_name = "SIZE")]
    partition_fetch_size: Option<Size>,
    /// Partitions of each topic [default: 4]
    #[arg(long, value_name = "N")]
    partitions: Option<u32>,
    /// Replicas of each partition [default: 1]
    #[arg(long, value_name = "N")]
    replication_factor: Option<u16>,
    /// A setting of the topic; may be repeated
    #[arg(long, value_name = "KEY=VALUE")]
    topic_config: Vec<String>,
    /// The size of each value [default: 1KiB]
    #[arg(long, value_name = "SIZE")]
    record_size: Option<Size>,
    /// Vary the sizes, with a standard deviation of this many times their mean [default: 0]
    #[arg(long, value_name = "SHARE")]
    size_spread: Option<f64>,
    /// What values are made of [default: pattern]
    #[arg(long, value_name = "KIND")]
    payload: Option<PayloadKind>,
    /// Send this file as each value
    #[arg(long, value_name = "FILE", conflicts_with_all = ["record_size", "payload", "payload_lines"])]
    payload_file: Option<PathBuf>,
    /// Send the lines of this file as values
    #[arg(long, value_name = "FILE", conflicts_with_all = ["record_size", "payload"])]
    payload_lines: Option<PathBuf>,
    /// How many different values to make [default: as many as fill 16MiB]
    #[arg(long, value_name = "N")]
    distinct_values: Option<u32>,
    /// A header for every record; may be repeated
    #[arg(long, value_name = "NAME=VALUE")]
    header: Vec<String>,
    /// Distinct keys in each topic, which choose their partitions [default: 0, no keys]
    #[arg(long, value_name = "N")]
    key_space: Option<u32>,
    /// uniform, round-robin, zipf, or zipf:EXPONENT [default: uniform]
    #[arg(long, value_name = "KIND")]
    key_distribution: Option<KeyDistribution>,
    /// Gather records into batches for this long, as linger.ms does [default: 5ms, if records gather]
    #[arg(long, value_name = "TIME")]
    linger: Option<Span>,
    /// Gather records into batches of this size, as batch.size does [default: 16KiB, if records gather]
    #[arg(long, value_name = "SIZE")]
    batch_size: Option<Size>,
    /// The largest request of gathered batches [default: 1MiB]
    #[arg(long, value_name = "SIZE")]
    max_request_size: Option<Size>,
    /// Write in transactions that each last this long; needs --acks all
    #[arg(long, value_name = "TIME")]
    transaction_interval: Option<Span>,
    /// End a transaction sooner, once it has this many records
    #[arg(long, value_name = "N")]
    transaction_records: Option<u32>,
    /// The share of transactions that abort, from 0 to 1 [default: 0]
    #[arg(long, value_name = "SHARE")]
    abort_share: Option<f64>,
    /// For fixed batches, distinct keys in each partition [default: 0, no keys]
    #[arg(long, value_name = "N")]
    keys: Option<u32>,
    /// Records in each fixed batch [default: 16]
    #[arg(long, value_name = "N")]
    batch_records: Option<u32>,
    /// Fixed batches in each request, for as many partitions [default: 1]
    #[arg(long, value_name = "N")]
    batches_per_request: Option<u32>,
    /// Unanswered requests on each connection [default: 5]
    #[arg(long, value_name = "N")]
    in_flight: Option<u32>,
    /// 0, 1 or all [default: 1]
    #[arg(long, allow_negative_numbers = true)]
    acks: Option<Acks>,
    /// Number the batches as an idempotent producer does; needs --acks all
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    idempotent: Option<bool>,
    /// none, gzip, snappy, lz4 or zstd [default: none]
    #[arg(long, value_name = "CODEC")]
    compression: Option<Codec>,
    /// The share of each value that compresses away, from 0 to 1 [default: 0.5]
    #[arg(long, value_name = "SHARE")]
    compressibility: Option<f64>,
    /// Records (5000) or bytes (100MiB) a second from all producers together, max, or sustainable [default: max]
    #[arg(long)]
    rate: Option<Rate>,
    /// How long to run before measuring [default: 1s]
    #[arg(long, value_name = "TIME")]
    pub warmup: Option<Span>,
    /// How long to measure [default: 5s]
    #[arg(long, value_name = "TIME")]
    duration: Option<Span>,
    /// Write this much first, then measure until the consumers have read it [default: 0]
    #[arg(long, value_name = "SIZE")]
    backlog: Option<Size>,
    /// Pause the consumers until they are this far behind, and measure until --duration after they catch up
    #[arg(long, value_name = "SIZE")]
    pause_backlog: Option<Size>,
    /// The share of that backlog which must be read to have caught up [default: 1]
    #[arg(long, value_name = "SHARE")]
    drain_share: Option<f64>,
    /// Fail the run if an outage lasts this long [default: 2m]
    #[arg(long, value_name = "TIME")]
    delivery_timeout: Option<Span>,
    /// Do not check that every acknowledged record arrives once and in order
    #[arg(long)]
    no_check: bool,
}

impl Settings {
    pub fn apply(&self, workload: &mut Workload) -> Result<()> {
        if let Some(path) = &self.omb_driver {
            workload.apply_omb_driver(path)?;
        }
        macro_rules! override_with {
            ($($setting:ident),*) => { $(workload.$setting = self.$setting.unwrap_or(workload.$setting);)* };
        }
        macro_rules! override_optional {
            ($($setting:ident),*) => { $(workload.$setting = self.$setting.or(workload.$setting);)* };
        }
        override_with!(
            topics,
            producers,
            consumers,
            groups,
            partitions,
            replication_factor
        );
        override_with!(commit_interval, partition_fetch_size, max_request_size);
        override_with!(
            record_size,
            size_spread,
            payload,
            key_space,
            key_distribution
        );
        override_with!(keys, batch_records, batches_per_request, abort_share);
        override_with!(in_flight, acks, idempotent, compression, compressibility);
        override_with!(
            rate,
            warmup,
            duration,
            backlog,
            pause_backlog,
            drain_share,
            delivery_timeout
        );
        override_with!(share, poll_records);
        override_optional!(
            max_lag,
            rebalance_every,
            distinct_values,
            linger,
            batch_size,
            transaction_interval,
            transaction_records
        );
        workload.check &= !self.no_check;
        // Whoever asks for groups means real ones, whatever the workload does.
        let is_about_groups = self.groups.is_some()
            || self.share == Some(true)
            || self.commit_interval.or(self.rebalance_every).is_some();
        workload.join_groups = self
            .join_groups
            .unwrap_or(workload.join_groups || is_about_groups);
        // A flag that does away with the members does away with the workload's settings for them.
        if self.join_groups == Some(false) || self.consumers == Some(0) {
            let usual = Workload::default();
            workload.commit_interval = self.commit_interval.unwrap_or(usual.commit_interval);
            workload.rebalance_every = self.rebalance_every;
        }
        for (flag, pairs, table) in [
            (
                "--topic-config takes KEY=VALUE",
                &self.topic_config,
                &mut workload.topic_config,
            ),
            (
                "--header takes NAME=VALUE",
                &self.header,
                &mut workload.headers,
            ),
        ] {
            for pair in pairs {
                let (key, value) = pair
                    .split_once('=')
                    .with_context(|| format!("{flag}, not {pair:?}"))?;
                table.insert(key.to_owned(), value.to_owned());
            }
        }
        self.choose_values(workload)?;
        workload.refuse_fixed_batches(self.batch_records.is_some())
    }

    /// A flag's kind of value takes the place of the workload's.
    fn choose_values(&self, workload: &mut Workload) -> Result<()> {
        let has_file = self.payload_file.is_some() || self.payload_lines.is_some();
        if has_file || self.payload.is_some() {
            workload.payload = self.payload.unwrap_or(PayloadKind::Pattern);
            workload.payload_file.clone_from(&self.payload_file);
            workload.payload_lines.clone_from(&self.payload_lines);
        }
        ensure!(
            self.record_size.is_none()
                || (workload.payload_file.is_none() && workload.payload_lines.is_none()),
            "the workload's values come from a file, so --record-size needs a --payload too"
        );
        Samples::load(workload).map(drop)
    }
}
