//! Lowers the limits that were left at their defaults, so that what they admit fits the memory.

use super::{BrokerConfig, Settings, TopicConfig};
use crate::batch::{MAX_BATCH_BYTES, MAX_DECOMPRESSED_BYTES, Rules};

/// How many bytes of memory allow one more of each.
const BYTES_PER_PARTITION: usize = 8 << 10;
const BYTES_PER_PRODUCER: usize = 4 << 10;
const BYTES_PER_REQUEST_ITEM: usize = 4 << 10;
const BYTES_PER_DECOMPRESSED_BYTE: usize = 16;
/// Below these, ordinary clients would be refused.
const LEAST_REQUEST_ITEMS: usize = 20_000;
const LEAST_DECOMPRESSED_BYTES: usize = 4 << 20;
const LEAST_REQUEST_BYTES: usize = 64 << 10;
/// What a Produce request adds to its one batch.
const REQUEST_ENVELOPE_BYTES: usize = 1 << 10;
/// The length in front of a record.
const RECORD_PREFIX_BYTES: usize = 5;
/// With few partitions no client needs the least items, and one such request would outgrow a core.
const REQUEST_ITEMS_PER_PARTITION: usize = 4;

impl BrokerConfig {
    /// The size of a request with the largest batch that `message.max.bytes` admits.
    pub fn largest_produce_bytes(&self) -> usize {
        let batch = TopicConfig::resolve(&Settings::new(), &self.given).max_message_bytes as usize;
        (batch.min(MAX_BATCH_BYTES) + REQUEST_ENVELOPE_BYTES).min(self.socket_request_max_bytes)
    }

    /// The memory for requests that has room for it. A large request may take only three quarters.
    pub(super) fn least_request_bytes(&self) -> usize {
        self.largest_produce_bytes().div_ceil(3) * 4
    }

    pub fn partitions_that_fit(&self, cores: usize) -> usize {
        self.memory_bytes_per_core(cores) / BYTES_PER_PARTITION * cores
    }

    /// A core's memory for requests: its `share` of `--memory`, or of `queued.max.request.bytes`.
    pub fn request_bytes_per_core(&self, share: usize, cores: usize) -> usize {
        let share = share.max(self.least_request_bytes());
        let least = self.socket_request_max_bytes.div_ceil(3) * 4 + LEAST_REQUEST_BYTES;
        match usize::try_from(self.queued_max_request_bytes) {
            Ok(total @ 1..) => share.min((total / cores).max(least)),
            _ => share,
        }
    }

    /// The most that a batch of this topic may expand to, and the most if its first record alone is
    /// larger than that. A limit that the operator has set holds for both.
    pub fn decompression_limits(&self, topic: &TopicConfig, cores: usize) -> (usize, usize) {
        let usual = self.max_decompressed_bytes;
        if self.given.contains_key("skidway.max.decompressed.bytes") {
            return (usual, usual);
        }
        let per_core = self.memory_bytes_per_core(cores);
        let record = Some(topic.max_decompressed_message_bytes as usize);
        let record = record.filter(|&bytes| bytes <= MAX_DECOMPRESSED_BYTES);
        let asked =
            (topic.max_message_bytes as usize).max(record.unwrap_or(0) + RECORD_PREFIX_BYTES);
        let batch = usual.max(asked.min(per_core / 4));
        (batch, batch.max(per_core / 8))
    }

    /// The most that a stored batch may expand to, which may have come when there was more memory.
    /// Compaction holds it several times over. What a producer may send now always fits, with
    /// room for the longer timestamps of a rewritten batch.
    pub fn stored_decompression_limit(&self, cores: usize) -> usize {
        let process = (self.process_memory).map_or(usize::MAX, |all| all as usize / cores / 8);
        let usual = self.max_decompressed_bytes.max(LEAST_DECOMPRESSED_BYTES);
        let admitted = (usual.saturating_mul(2)).max(self.memory_bytes_per_core(cores) / 4);
        process.max(admitted).min(MAX_DECOMPRESSED_BYTES)
    }

    /// What a batch must pass to be appended to a topic.
    #[inline]
    pub fn batch_rules(&self, config: &TopicConfig, cores: usize, allows_zstd: bool) -> Rules {
        let (max_decompressed_bytes, max_lone_record_bytes) =
            self.decompression_limits(config, cores);
        Rules {
            max_batch_bytes: config.max_message_bytes as usize,
            segment_bytes: config.segment_bytes as usize,
            codec: config.compression,
            levels: config.compression_levels,
            log_append_time: config.log_append_time,
            timestamp_before_max_ms: config.timestamp_before_max_ms,
            timestamp_after_max_ms: config.timestamp_after_max_ms,
            requires_keys: config.compact,
            allows_zstd,
            max_decompressed_bytes,
            max_lone_record_bytes,
            max_record_bytes: config.max_decompressed_message_bytes as usize,
        }
    }

    /// The value in force, for a setting whose default follows the machine.
    pub(super) fn fitted(&self, name: &str) -> Option<u64> {
        Some(match name {
            "max.connections" => self.max_connections as u64,
            "skidway.disk.reserve.bytes" => self.disk_reserve_bytes,
            "skidway.journal.bytes" => self.journal_bytes,
            "skidway.max.decompressed.bytes" => self.max_decompressed_bytes as u64,
            "skidway.max.partitions" => self.max_partitions as u64,
            "skidway.max.producers" => self.max_producers as u64,
            "skidway.max.request.items" => self.max_request_items as u64,
            "skidway.memory.bytes" => self.memory_bytes? as u64,
            _ => return None,
        })
    }

    pub fn fit_limits_to_memory(&mut self, cores: usize) {
        let per_core = self.memory_bytes_per_core(cores);
        let partitions = self.partitions_that_fit(cores);
        let least_items = LEAST_REQUEST_ITEMS.min(partitions * REQUEST_ITEMS_PER_PARTITION);
        let limits = [
            (
                "skidway.max.partitions",
                &mut self.max_partitions,
                partitions,
            ),
            (
                "skidway.max.producers",
                &mut self.max_producers,
                per_core / BYTES_PER_PRODUCER,
            ),
            (
                "skidway.max.request.items",
                &mut self.max_request_items,
                (per_core / BYTES_PER_REQUEST_ITEM).max(least_items),
            ),
            (
                "skidway.max.decompressed.bytes",
                &mut self.max_decompressed_bytes,
                (per_core / BYTES_PER_DECOMPRESSED_BYTE).max(LEAST_DECOMPRESSED_BYTES),
            ),
        ];
        for (name, limit, fitting) in limits {
            if *limit > fitting && !self.given.contains_key(name) {
                tracing::info!("{name} is lowered to {fitting} to fit the memory");
                *limit = fitting;
            }
        }
    }
}
