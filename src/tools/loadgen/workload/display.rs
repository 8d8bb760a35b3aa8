//! A workload's settings in one line.

use std::fmt;

use super::{PayloadKind, Workload};
use crate::batch::Codec;

impl fmt::Display for Workload {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let size = self.record_size;
        let batches = match self.accumulates() {
            true => format!(
                "record-size={size} linger={} batch-size={}",
                self.linger(),
                self.batch_size()
            ),
            false => format!("batch={}×{size}", self.batch_records),
        };
        write!(
            out,
            "producers={} partitions={} {batches} in-flight={} acks={} rate={}",
            self.producers, self.partitions, self.in_flight, self.acks, self.rate
        )?;
        let mut optional = |is_set, name, value: &dyn fmt::Display| match is_set {
            true => write!(out, " {name}={value}"),
            false => Ok(()),
        };
        let (batches, replicas) = (self.batches_per_request, self.replication_factor);
        let codec = self.compression;
        optional(self.topics > 1, "topics", &self.topics)?;
        optional(batches > 1, "batches-per-request", &batches)?;
        optional(self.consumers > 0, "consumers", &self.consumers)?;
        optional(self.share, "share", &self.share)?;
        optional(self.share, "poll-records", &self.poll_records)?;
        if let Some(records) = self.max_lag {
            optional(true, "max-lag", &records)?;
        }
        optional(self.groups > 1, "groups", &self.groups)?;
        optional(replicas > 1, "replication-factor", &replicas)?;
        optional(self.keys > 0, "keys", &self.keys)?;
        optional(self.idempotent, "idempotent", &self.idempotent)?;
        optional(codec != Codec::None, "compression", &codec)?;
        optional(self.has_backlog(), "backlog", &self.backlog)?;
        optional(
            self.pause_backlog.0 > 0,
            "pause-backlog",
            &self.pause_backlog,
        )?;
        optional(self.has_members(), "commit-interval", &self.commit_interval)?;
        optional(self.size_spread > 0.0, "size-spread", &self.size_spread)?;
        optional(self.payload == PayloadKind::Json, "payload", &"json")?;
        optional(self.key_space > 0, "key-space", &self.key_space)?;
        optional(
            self.key_space > 0,
            "key-distribution",
            &self.key_distribution,
        )?;
        optional(!self.headers.is_empty(), "headers", &self.headers.len())?;
        optional(self.abort_share > 0.0, "abort-share", &self.abort_share)?;
        if let Some(records) = self.transaction_records {
            optional(true, "transaction-records", &records)?;
        }
        for (name, span) in [
            ("rebalance-every", self.rebalance_every),
            ("transaction-interval", self.transaction_interval),
        ] {
            span.map_or(Ok(()), |span| optional(true, name, &span))?;
        }
        for (name, path) in [
            ("payload-file", &self.payload_file),
            ("payload-lines", &self.payload_lines),
        ] {
            if let Some(path) = path {
                optional(true, name, &path.display())?;
            }
        }
        self.topic_config
            .iter()
            .try_for_each(|(name, value)| write!(out, " {name}={value}"))
    }
}
