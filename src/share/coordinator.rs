//! The share partitions of one partition of `__share_group_state`, and their records.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;
use std::rc::Rc;
use std::sync::Arc;

use bytes::Bytes;
use uuid::Uuid;

use super::Key;
use super::deliveries::Deliveries;
use super::record::{Record, Snapshot, Update};
use crate::batch::{self, BatchBuilder, Codec};
use crate::group::{Budget, Held};
use crate::ids::{LeaderEpoch, Offset, Timestamp};
use crate::protocol::ErrorCode;
use crate::protocol::messages::StateBatch;

/// Estimates of the memory behind a share partition, and behind each range of its records.
const STATE_BYTES: usize = 1024;
const RANGE_BYTES: usize = 48;
/// More than the framing of a record.
const RECORD_FRAME_BYTES: usize = 32;
/// A log is trimmed early once it has this many records to spare, so that a replay stays short.
const SPARE_RECORDS_MAX: usize = 100_000;
const SNAPSHOTS_PER_STEP: usize = 256;
/// Far longer than a request can be on its way.
const DELETIONS_KEPT_MS: i64 = 600_000;

#[derive(Clone, Copy)]
pub struct Settings {
    pub updates_per_snapshot: u32,
    pub batch_bytes_max: usize,
}

/// It is driven as [`crate::group::Coordinator`] is. `operations.rs` has the requests.
pub struct Coordinator {
    pub settings: Settings,
    pub(super) states: BTreeMap<Key, State>,
    /// The serial and the time of each group's last deletion. Requests to an earlier coordinator
    /// fail anyway, so this is not stored.
    pub(super) deletions: BTreeMap<Arc<str>, (i64, Timestamp)>,
    with_dead_letters: BTreeSet<Key>,
    budget: Rc<Budget>,
    /// How many records the log has, from where it will next start.
    record_count: usize,
    open: BatchBuilder,
    finished: Vec<Bytes>,
    random: fastrand::Rng,
}

pub(super) struct State {
    /// The last snapshot. What that said of records is in `deliveries`.
    pub head: Snapshot,
    pub deliveries: Deliveries,
    updates: u32,
    held: Held,
}

impl State {
    /// The state as it is now.
    pub fn snapshot(&self) -> Snapshot {
        self.snapshot_with(&self.deliveries)
    }

    pub fn snapshot_with(&self, deliveries: &Deliveries) -> Snapshot {
        Snapshot {
            snapshot_epoch: self.head.snapshot_epoch.wrapping_add(1),
            start_offset: deliveries.start(),
            state_batches: deliveries.batches(),
            delivery_complete_count: deliveries.complete_count(),
            ..self.head
        }
    }

    fn charge(&mut self, key: &Key) {
        let ranges = RANGE_BYTES * self.deliveries.range_count();
        self.held.set(STATE_BYTES + key.group.len() + ranges);
    }

    fn list_dead_letters(&self, key: &Key, list: &mut BTreeSet<Key>) {
        match self.deliveries.has_dead_letters() {
            true => list.insert(key.clone()),
            false => list.remove(key),
        };
    }

    fn update(&mut self, key: &Key, update: &Update) {
        // Only Kafka writes an update in another epoch than that of the last write.
        if update.leader_epoch != self.head.written_in {
            self.head.written_in = LeaderEpoch::NONE;
        }
        self.head.leader_epoch = self.head.leader_epoch.max(update.leader_epoch);
        (self.deliveries).merge(update.start_offset, &update.state_batches);
        self.updates = self.updates.saturating_add(1);
        self.charge(key);
    }
}

impl Coordinator {
    /// `seed` makes incarnations, so it must differ between runs.
    pub fn new(settings: Settings, budget: Rc<Budget>, seed: u64) -> Self {
        Self {
            settings,
            states: BTreeMap::new(),
            deletions: BTreeMap::new(),
            with_dead_letters: BTreeSet::new(),
            budget,
            record_count: 0,
            open: BatchBuilder::new(Codec::None),
            finished: Vec::new(),
            random: fastrand::Rng::with_seed(seed),
        }
    }

    /// Applies the log's next batch, and gives the offsets of the records that it cannot read.
    pub fn replay(&mut self, bytes: &[u8]) -> Result<Vec<Offset>, batch::Error> {
        let (records, mut unreadable) = (batch::Records::decode(bytes)?, Vec::new());
        for record in records.iter().filter(|_| !records.header().is_control()) {
            let record = record?;
            self.record_count += 1;
            match Record::decode(record.key.unwrap_or_default(), record.value) {
                Ok(decoded) => decoded.into_iter().for_each(|it| self.apply(it)),
                Err(_) => unreadable.push(record.offset),
            }
        }
        Ok(unreadable)
    }

    fn apply(&mut self, record: Record) {
        match record {
            Record::Snapshot(key, None) => {
                self.states.remove(&key);
                self.with_dead_letters.remove(&key);
            }
            Record::Snapshot(key, Some(mut head)) => {
                let batches = std::mem::take(&mut head.state_batches);
                let mut state = State {
                    deliveries: Deliveries::new(head.start_offset, &batches),
                    head,
                    updates: 0,
                    held: self.budget.hold(),
                };
                state.charge(&key);
                state.list_dead_letters(&key, &mut self.with_dead_letters);
                self.states.insert(key, state);
            }
            // A trimmed log may start with updates, and then a snapshot follows them.
            Record::Update(key, update) => {
                if let Some(state) = self.states.get_mut(&key) {
                    state.update(&key, &update);
                    state.list_dead_letters(&key, &mut self.with_dead_letters);
                }
            }
        }
    }

    fn append(&mut self, record: &Record, now: Timestamp) {
        let (key, value) = record.encode();
        let size = RECORD_FRAME_BYTES + key.len() + value.as_ref().map_or(0, Bytes::len);
        if self.open.size() + size > self.settings.batch_bytes_max {
            self.close_batch();
        }
        self.open.push(now, Some(&key), value.as_deref());
        self.record_count += 1;
    }

    fn close_batch(&mut self) {
        if !self.open.is_empty() {
            // A new builder, since one large snapshot would otherwise keep its buffer for good.
            let mut full = std::mem::replace(&mut self.open, BatchBuilder::new(Codec::None));
            self.finished.push(full.finish());
        }
    }

    /// The records decided since the last call.
    pub fn take_batches(&mut self) -> Vec<Bytes> {
        self.close_batch();
        std::mem::take(&mut self.finished)
    }

    pub(super) fn write_snapshot(&mut self, key: Key, snapshot: Option<Snapshot>, now: Timestamp) {
        let snapshot = snapshot.map(|snapshot| Snapshot {
            write_timestamp: now,
            ..snapshot
        });
        let record = Record::Snapshot(key, snapshot);
        self.append(&record, now);
        self.apply(record);
    }

    /// Stores progress of a share partition that exists, as a snapshot if one is due.
    pub(super) fn write_update(
        &mut self,
        key: Key,
        start: Offset,
        state_batches: Vec<StateBatch>,
        now: Timestamp,
    ) {
        let Some(state) = self.states.get_mut(&key) else {
            return;
        };
        let mut update = Update {
            snapshot_epoch: state.head.snapshot_epoch,
            leader_epoch: state.head.leader_epoch,
            start_offset: start.max(state.deliveries.start()),
            state_batches,
            ..Default::default()
        };
        state.update(&key, &update);
        state.list_dead_letters(&key, &mut self.with_dead_letters);
        if state.updates > self.settings.updates_per_snapshot {
            let snapshot = state.snapshot();
            return self.write_snapshot(key, Some(snapshot), now);
        }
        update.delivery_complete_count = state.deliveries.complete_count();
        self.append(&Record::Update(key, update), now);
    }

    pub(super) fn admit(&self, key: &Key) -> Result<(), ErrorCode> {
        self.budget.admit_held(STATE_BYTES + key.group.len())
    }

    pub(super) fn new_incarnation(&mut self) -> i64 {
        self.random.i64(1..)
    }

    pub fn remove_topics(&mut self, is_deleted: impl Fn(Uuid) -> bool, now: Timestamp) {
        let doomed = self.states.keys().filter(|key| is_deleted(key.topic));
        for key in Vec::from_iter(doomed.cloned()) {
            self.write_snapshot(key, None, now);
        }
    }

    /// How many records a trimming would save.
    pub fn spare_records(&self) -> usize {
        self.record_count.saturating_sub(self.states.len())
    }

    pub fn is_trimming_urgent(&self) -> bool {
        self.spare_records() > SPARE_RECORDS_MAX.max(4 * self.states.len())
    }

    /// Writes snapshots of some share partitions after `last`, and gives the next `last`. Once that
    /// is `None` again, nothing is needed of what the log had before the first call.
    pub fn snapshot_after(&mut self, last: Option<Key>, now: Timestamp) -> Option<Key> {
        if last.is_none() {
            self.record_count = 0;
            (self.deletions).retain(|_, (_, at)| now.since(*at) < DELETIONS_KEPT_MS);
        }
        let from = last.map_or(Bound::Unbounded, Bound::Excluded);
        let next = self.states.range((from, Bound::Unbounded));
        let next = next.map(|(key, state)| (key.clone(), state.snapshot()));
        let next = Vec::from_iter(next.take(SNAPSHOTS_PER_STEP));
        let last = next.last().map(|(key, _)| key.clone());
        for (key, snapshot) in next {
            self.write_snapshot(key, Some(snapshot), now);
        }
        last
    }

    /// The share partitions in which records wait for their dead letters.
    pub fn with_dead_letters(&self) -> &BTreeSet<Key> {
        &self.with_dead_letters
    }

    /// For measuring lag: each share partition with its start offset, and the offsets after that
    /// which are done with.
    pub fn positions(&self) -> impl Iterator<Item = (&Key, Offset, i32)> {
        let all = (self.states.iter()).map(|(key, state)| (key, &state.deliveries));
        all.filter(|(_, it)| it.start().is_some())
            .map(|(key, it)| (key, it.start(), it.complete_count()))
    }
}
