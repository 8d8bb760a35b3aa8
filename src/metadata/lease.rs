//! What every core may know of this node's standing, without a message or a lock.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Instant;

#[derive(Debug)]
pub struct Lease {
    broker_epoch: i64,
    origin: Instant,
    /// In milliseconds after `origin`.
    end: AtomicU64,
}

impl Lease {
    /// For a node alone, which nobody can replace.
    pub fn endless(now: Instant) -> Self {
        let lease = Self::expired(0, now);
        lease.end.store(u64::MAX, Ordering::Relaxed);
        lease
    }

    pub fn expired(broker_epoch: i64, now: Instant) -> Self {
        Self {
            broker_epoch,
            origin: now,
            end: AtomicU64::new(0),
        }
    }

    /// Fixed for the life of the process.
    pub fn broker_epoch(&self) -> i64 {
        self.broker_epoch
    }

    /// While this is false the node may have been fenced without knowing it, and another may lead
    /// its partitions. It narrows the window for `acks=1`; `acks=all` must never depend on it.
    pub fn is_good(&self, now: Instant) -> bool {
        self.millis(now) < self.end.load(Ordering::Relaxed)
    }

    pub fn extend_to(&self, end: Instant) {
        self.end.fetch_max(self.millis(end), Ordering::Relaxed);
    }

    fn millis(&self, time: Instant) -> u64 {
        time.saturating_duration_since(self.origin).as_millis() as u64
    }
}
