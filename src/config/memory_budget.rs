//! One core's part of `--memory`, which its users ask for by name.

use super::BrokerConfig;

/// To add one, give it a weight. The others then shrink in proportion.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MemoryUse {
    /// Unwritten batches, and recent ones.
    Cache,
    /// Requests that are being read or served.
    Requests,
    /// Answers not yet sent.
    Responses,
    /// The decoded form of requests that have many items.
    WideRequests,
    /// Followers' requests. Appends that wait for those may hold all the rest.
    FollowerRequests,
    /// What a core asks of all its leaders at once.
    ReplicaFetches,
    ReadAhead,
    /// Compaction's table of keys.
    Cleaner,
    Groups,
    Transactions,
    /// The partitions' own state, and the allocator. Nothing asks for it.
    Overhead,
}

/// The weight of each in a node alone, and in a cluster.
const WEIGHTS: [(MemoryUse, [usize; 2]); 11] = [
    (MemoryUse::Cache, [8, 6]),
    (MemoryUse::Requests, [6, 6]),
    (MemoryUse::Responses, [4, 4]),
    (MemoryUse::WideRequests, [2, 2]),
    (MemoryUse::FollowerRequests, [0, 1]),
    (MemoryUse::ReplicaFetches, [0, 1]),
    (MemoryUse::ReadAhead, [2, 2]),
    (MemoryUse::Cleaner, [2, 2]),
    (MemoryUse::Groups, [4, 4]),
    (MemoryUse::Transactions, [2, 2]),
    (MemoryUse::Overhead, [2, 2]),
];

#[derive(Clone, Copy)]
pub struct MemoryBudget<'a> {
    config: &'a BrokerConfig,
    cores: usize,
}

impl BrokerConfig {
    pub fn memory_budget(&self, cores: usize) -> MemoryBudget<'_> {
        MemoryBudget {
            config: self,
            cores,
        }
    }

    /// The memory of a core whose share for requests just holds the largest Produce request.
    pub fn memory_for_largest_produce(&self) -> usize {
        let (own, total) = self.weight(MemoryUse::Requests);
        self.least_request_bytes().div_ceil(own) * total
    }

    /// Also gives the sum of all weights.
    fn weight(&self, wanted: MemoryUse) -> (usize, usize) {
        let weights =
            WEIGHTS.map(|(name, weights)| (name, weights[usize::from(self.is_clustered())]));
        let (_, own) =
            (weights.iter().find(|(name, _)| *name == wanted)).expect("each use has a weight");
        (*own, weights.iter().map(|(_, weight)| weight).sum())
    }
}

impl MemoryBudget<'_> {
    pub fn bytes(self, wanted: MemoryUse) -> usize {
        let Self { config, cores } = self;
        let (own, total) = config.weight(wanted);
        let share = config.memory_bytes_per_core(cores) / total * own;
        match wanted {
            MemoryUse::Requests => config.request_bytes_per_core(share, cores),
            MemoryUse::Cleaner => share.min(config.log_cleaner_dedupe_buffer_size / cores),
            _ => share,
        }
    }
}
