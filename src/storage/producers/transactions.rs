//! The transactions that are open in a partition, and the markers that end them.

use std::collections::{BTreeSet, VecDeque};

use super::{Producer, Producers};
use crate::batch::{Header, Marker};
use crate::ids::{LeaderEpoch, Offset, ProducerEpoch, ProducerId, Timestamp};
use crate::storage::aborts::Aborted;

#[derive(Clone, Debug, Default)]
pub(super) struct Transactions {
    /// The first offset of each that has no marker.
    pub open: BTreeSet<Offset>,
    /// The first offset and the marker's of those whose marker may be above the high watermark.
    ended: VecDeque<(Offset, Offset)>,
}

/// A producer's newest marker.
#[derive(Clone, Copy, Debug)]
pub struct Ended {
    pub coordinator_epoch: LeaderEpoch,
    /// These three are not in snapshots: they guard against requests of the same leader epoch.
    pub offset: Offset,
    pub serial: i64,
    /// The latest epoch whose transaction it ends.
    epoch: ProducerEpoch,
}

impl Ended {
    pub const NEVER: Self = Self {
        coordinator_epoch: LeaderEpoch::NONE,
        offset: Offset::NONE,
        serial: -1,
        epoch: ProducerEpoch::NONE,
    };

    /// Whether it may have ended a transaction of `epoch` since the log ended at `offset`.
    pub fn may_end(&self, epoch: ProducerEpoch, offset: Offset) -> bool {
        self.offset >= offset && self.epoch >= epoch
    }
}

/// A producer, as DescribeProducers shows it. What it lacks is -1.
pub struct ProducerView {
    pub id: ProducerId,
    pub epoch: ProducerEpoch,
    pub last_sequence: i32,
    pub last_timestamp: Timestamp,
    pub coordinator_epoch: LeaderEpoch,
    pub transaction_start: Offset,
}

impl Producers {
    /// Notes any batch that is in the log at `base_offset`. Appends and recovery both come here.
    #[inline]
    pub fn observe(
        &mut self,
        header: &Header,
        batch: &[u8],
        base_offset: Offset,
    ) -> Option<Aborted> {
        if header.is_transactional() {
            return self.observe_transactional(header, batch, base_offset);
        }
        self.record(header, base_offset);
        None
    }

    fn observe_transactional(
        &mut self,
        header: &Header,
        batch: &[u8],
        offset: Offset,
    ) -> Option<Aborted> {
        let (id, epoch) = (header.producer_id(), header.producer_epoch());
        if id.is_none() {
            return None;
        }
        self.record(header, offset);
        let producer = self.by_id.entry(id).or_insert_with(|| Producer::new(epoch));
        producer.enter(epoch);
        producer.batches[0].timestamp = header.max_timestamp();
        let transactions = &mut self.transactions;
        if !header.is_control() {
            // What compaction has emptied was decided long ago.
            if producer.transaction_start.is_none() && header.record_count() > 0 {
                producer.transaction_start = Some(offset);
                transactions.open.insert(offset);
            }
            return None;
        }
        let marker = Marker::read(batch)?;
        producer.ended = Ended {
            coordinator_epoch: marker.coordinator_epoch,
            offset,
            serial: -1,
            epoch,
        };
        let first_offset = producer.transaction_start.take()?;
        transactions.open.remove(&first_offset);
        transactions.ended.push_back((first_offset, offset));
        (!marker.is_commit).then(|| Aborted {
            producer_id: id,
            first_offset,
            marker_offset: offset,
            stable_offset: transactions.open.first().copied().unwrap_or(offset + 1),
        })
    }

    pub fn forget_markers_below(&mut self, high_watermark: Offset) {
        let ended = &mut self.transactions.ended;
        while ended.pop_front_if(|it| it.1 < high_watermark).is_some() {}
    }

    /// For a walk through a stored log that wants only its transactions.
    pub fn follow_transaction(&mut self, header: &Header, batch: &[u8]) -> Option<Aborted> {
        let header = Some(header).filter(|header| header.is_transactional())?;
        let aborted = self.observe_transactional(header, batch, header.base_offset());
        self.forget_markers_below(Offset::MAX);
        aborted
    }

    /// Where the oldest transaction starts that has no marker below `high_watermark`, if before it.
    #[inline]
    pub fn stable_offset(&self, high_watermark: Offset) -> Offset {
        let Transactions { open, ended, .. } = &self.transactions;
        let unreplicated = (ended.iter().rev()).take_while(|ended| ended.1 >= high_watermark);
        let starts = unreplicated.map(|ended| ended.0);
        (starts.chain(open.first().copied())).fold(high_watermark, Offset::min)
    }

    pub fn has_open_transactions(&self) -> bool {
        !self.transactions.open.is_empty()
    }

    pub fn describe_marker(&mut self, id: ProducerId, serial: i64, ends_epoch: ProducerEpoch) {
        if let Some(producer) = self.by_id.get_mut(&id) {
            (producer.ended.serial, producer.ended.epoch) = (serial, ends_epoch);
        }
    }

    /// Whether only markers tell of this producer's epoch, so that compaction must keep them.
    pub fn has_only_markers(&self, id: ProducerId, epoch: ProducerEpoch) -> bool {
        (self.by_id.get(&id)).is_some_and(|producer| producer.epoch == epoch && producer.count == 0)
    }

    pub fn views(&self) -> Vec<ProducerView> {
        let view = |(&id, producer): (&ProducerId, &Producer)| ProducerView {
            id,
            epoch: producer.epoch,
            last_sequence: producer.newest().last_sequence,
            last_timestamp: producer.newest().timestamp,
            coordinator_epoch: producer.ended.coordinator_epoch,
            transaction_start: producer.transaction_start.unwrap_or(Offset::NONE),
        };
        let mut views: Vec<_> = self.by_id.iter().map(view).collect();
        views.sort_unstable_by_key(|view| view.id);
        views
    }
}
