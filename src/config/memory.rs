//! Lowers the limits that were left at their defaults, so that what they admit fits the memory.

use super::BrokerConfig;

/// How many bytes of memory allow one more of each.
const BYTES_PER_PARTITION: usize = 8 << 10;
const BYTES_PER_PRODUCER: usize = 4 << 10;
const BYTES_PER_REQUEST_ITEM: usize = 4 << 10;
const BYTES_PER_DECOMPRESSED_BYTE: usize = 16;
/// Below these, ordinary clients would be refused.
const LEAST_REQUEST_ITEMS: usize = 20_000;
const LEAST_DECOMPRESSED_BYTES: usize = 4 << 20;
/// With few partitions no client needs the least items, and one such request would outgrow a core.
const REQUEST_ITEMS_PER_PARTITION: usize = 4;

impl BrokerConfig {
    pub fn fit_limits_to_memory(&mut self, cores: usize) {
        let per_core = self.memory_bytes_per_core(cores);
        let partitions = per_core / BYTES_PER_PARTITION * cores;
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
