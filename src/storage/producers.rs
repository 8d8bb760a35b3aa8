//! What a log's batches say of their idempotent producers and transactions. Snapshots store it,
//! and recovery and compaction need it. No I/O.

mod snapshot;
#[cfg(test)]
pub mod tests;
mod transactions;

use crate::batch::Header;
use crate::host::hash::HashMap;
use crate::ids::{Offset, ProducerEpoch, ProducerId, Timestamp};
pub use snapshot::SnapshotError;
pub use transactions::ProducerView;
use transactions::{Ended, Transactions};

/// An idempotent producer has at most this many requests in flight, so it retries no older batch.
const REMEMBERED_BATCHES: usize = 5;

#[derive(Clone, Debug, Default)]
pub struct Producers {
    by_id: HashMap<ProducerId, Producer>,
    transactions: Transactions,
}

#[derive(Clone, Debug)]
pub struct Producer {
    pub epoch: ProducerEpoch,
    /// Zero if it has only a marker in this epoch.
    count: u8,
    /// The time of the first [`Producers::expire`] since it was last heard of; until then, the maximum.
    quiet_since_ms: Timestamp,
    /// Newest first. A marker leaves its time in the first.
    batches: [StoredBatch; REMEMBERED_BATCHES],
    pub transaction_start: Option<Offset>,
    pub ended: Ended,
}

#[derive(Clone, Copy, Debug)]
pub struct StoredBatch {
    pub last_sequence: i32,
    pub offset_delta: i32,
    pub last_offset: Offset,
    pub timestamp: Timestamp,
}

const NO_BATCH: StoredBatch = StoredBatch {
    last_sequence: -1,
    offset_delta: 0,
    last_offset: Offset::NONE,
    timestamp: Timestamp::NONE,
};

impl Producer {
    fn new(epoch: ProducerEpoch) -> Self {
        Self {
            epoch,
            count: 0,
            quiet_since_ms: Timestamp::MAX,
            batches: [NO_BATCH; REMEMBERED_BATCHES],
            transaction_start: None,
            ended: Ended::NEVER,
        }
    }

    /// Notes that it has written in `epoch`. A new one starts its sequences again.
    fn enter(&mut self, epoch: ProducerEpoch) {
        if self.epoch != epoch {
            (self.epoch, self.count, self.batches[0]) = (epoch, 0, NO_BATCH);
        }
        self.quiet_since_ms = Timestamp::MAX;
    }

    pub fn newest(&self) -> &StoredBatch {
        &self.batches[0]
    }

    pub fn remembered(&self) -> &[StoredBatch] {
        &self.batches[..self.count.into()]
    }
}

impl Producers {
    pub fn get(&self, id: ProducerId) -> Option<&Producer> {
        self.by_id.get(&id)
    }

    /// Notes the sequences of a batch that is in the log at `base_offset`.
    fn record(&mut self, header: &Header, base_offset: Offset) {
        if header.producer_id().is_none() || header.base_sequence() < 0 || header.is_control() {
            return;
        }
        let batch = StoredBatch {
            last_sequence: header.last_sequence(),
            offset_delta: header.last_offset_delta(),
            last_offset: base_offset.saturating_add(header.last_offset_delta().into()),
            timestamp: header.max_timestamp(),
        };
        self.remember(header.producer_id(), header.producer_epoch(), batch);
    }

    fn remember(&mut self, id: ProducerId, epoch: ProducerEpoch, batch: StoredBatch) {
        let producer = self.by_id.entry(id).or_insert_with(|| Producer::new(epoch));
        producer.enter(epoch);
        producer.batches.copy_within(..REMEMBERED_BATCHES - 1, 1);
        producer.batches[0] = batch;
        producer.count = (producer.count + 1).min(REMEMBERED_BATCHES as u8);
    }

    /// Notes a retry, which starts the producer's time again.
    pub fn hear_of(&mut self, id: ProducerId) {
        if let Some(producer) = self.by_id.get_mut(&id) {
            producer.quiet_since_ms = Timestamp::MAX;
        }
    }

    /// Forgets each producer that has not been heard of for `expiration_ms`, unless it has an open
    /// transaction. Record times are the producer's own and may lie far off, so they do not count.
    pub fn expire(&mut self, now_ms: Timestamp, expiration_ms: i64) {
        self.by_id.retain(|_, producer| {
            producer.quiet_since_ms = producer.quiet_since_ms.min(now_ms);
            now_ms.since(producer.quiet_since_ms) < expiration_ms
                || producer.transaction_start.is_some()
        });
        self.by_id.shrink_to(2 * self.by_id.len());
    }

    /// Whether compaction must keep the batch's header: it is its producer's newest, or may yet be
    /// retried. No batch of a transaction that has ended is.
    pub fn needs(&self, header: &Header) -> bool {
        let is_it = |batch: &StoredBatch| batch.last_offset == header.last_offset();
        self.get(header.producer_id()).is_some_and(|producer| {
            is_it(producer.newest())
                || !header.is_transactional() && producer.remembered().iter().any(is_it)
        })
    }

    #[cfg(test)]
    pub fn last_offset_of(&self, producer_id: ProducerId) -> Option<Offset> {
        self.by_id
            .get(&producer_id)
            .map(|producer| producer.newest().last_offset)
    }

    pub(super) fn len(&self) -> usize {
        self.by_id.len()
    }
}
