//! The flags of `skidway bench` that change a workload.

use anyhow::{Context, Result};

use crate::batch::Codec;
use crate::tools::client::Acks;
use crate::tools::loadgen::{Rate, Size, Span, Workload};

#[derive(clap::Args)]
pub struct Settings {
    /// Producers, each with its own connection [default: 4]
    #[arg(long, value_name = "N")]
    producers: Option<u32>,
    /// Consumers in each group [default: 0]
    #[arg(long, value_name = "N")]
    consumers: Option<u32>,
    /// Groups, each of which reads every record [default: 1]
    #[arg(long, value_name = "N")]
    groups: Option<u32>,
    /// Partitions of the topic [default: 4]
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
    /// Distinct keys in each partition [default: 0, no keys]
    #[arg(long, value_name = "N")]
    keys: Option<u32>,
    /// Records in each batch [default: 16]
    #[arg(long, value_name = "N")]
    batch_records: Option<u32>,
    /// Batches in each request, for as many partitions [default: 1]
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
    /// Records (5000) or bytes (100MiB) a second from all producers together, or max [default: max]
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
    /// Do not check that every acknowledged record arrives once and in order
    #[arg(long)]
    no_check: bool,
}

impl Settings {
    pub fn apply(&self, workload: &mut Workload) -> Result<()> {
        let shape = workload.to_string();
        macro_rules! override_with {
            ($($setting:ident),*) => { $(workload.$setting = self.$setting.unwrap_or(workload.$setting);)* };
        }
        override_with!(producers, consumers, groups, partitions, replication_factor);
        override_with!(record_size, keys, batch_records, batches_per_request);
        override_with!(in_flight, acks, idempotent, compression, compressibility);
        override_with!(rate, warmup, duration, backlog);
        workload.check &= !self.no_check;
        for setting in &self.topic_config {
            let (key, value) = setting
                .split_once('=')
                .with_context(|| format!("--topic-config takes KEY=VALUE, not {setting:?}"))?;
            workload
                .topic_config
                .insert(key.to_owned(), value.to_owned());
        }
        if workload.to_string() != shape {
            // It describes another workload now.
            workload.description.clear();
        }
        Ok(())
    }
}
