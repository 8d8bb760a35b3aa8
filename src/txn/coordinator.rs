//! The transactional ids of one partition of `__transaction_state`: their records and timers.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use bytes::Bytes;

use super::budget::{Budget, Charge};
use super::record::{Record, State, Stored};
use super::{Producer, Settings, TransactionVersion};
use crate::batch::{self, BatchBuilder, Codec};
use crate::ids::{Offset, ProducerEpoch, Timestamp};
use crate::protocol::messages::TransactionTopic;

/// Estimates of the memory behind an id and a topic, on top of their records' size.
const ID_BYTES: usize = 384;
const TOPIC_BYTES: usize = 96;
/// Ids that expire together must not hold up the core.
const DEADLINES_PER_TICK: usize = 256;

/// Decides, and leaves the writing to its driver. As with groups, memory is ahead of the log.
///
/// The driver must:
///
/// 1. show [`replay`](Self::replay) the whole log, and then call [`resume`](Self::resume);
/// 2. append what [`take_batches`](Self::take_batches) returns, in order, and hold back every
///    answer until all that was decided before it is durable;
/// 3. write the markers of [`take_prepared`](Self::take_prepared) once that too is durable, and
///    call [`complete`](Self::complete) when they all are;
/// 4. call [`tick`](Self::tick) at [`next_deadline_ms`](Self::next_deadline_ms);
/// 5. if a write fails, drop the coordinator and start again.
pub struct Coordinator {
    pub settings: Settings,
    pub(super) budget: Rc<Budget>,
    pub(super) ids: BTreeMap<Rc<str>, Entry>,
    /// When each open transaction times out, and each idle id expires.
    deadlines: BTreeSet<(Timestamp, Rc<str>)>,
    batches: Vec<Bytes>,
    prepared: Vec<Prepared>,
}

pub(super) struct Entry {
    pub stored: Stored,
    /// The epoch of a producer that asked for the current one, and may not have had the answer.
    pub last_epoch: Option<ProducerEpoch>,
    _charge: Charge,
}

/// A transaction in `PrepareCommit` or `PrepareAbort`, whose partitions each need a marker.
#[derive(Clone, Debug, PartialEq)]
pub struct Prepared {
    pub transactional_id: String,
    pub producer: Producer,
    pub is_commit: bool,
    pub version: TransactionVersion,
    pub topics: Vec<TransactionTopic>,
}

impl Prepared {
    fn of(id: &str, stored: &Stored) -> Option<Self> {
        stored.state.is_prepared().then(|| Self {
            transactional_id: id.into(),
            producer: stored.producer(),
            is_commit: stored.state == State::PrepareCommit,
            version: stored.version(),
            topics: stored.topics().to_vec(),
        })
    }
}

pub(super) fn memory_for(id: &str, stored: &Stored) -> usize {
    ID_BYTES + stored.size(id) + TOPIC_BYTES * stored.topics().len()
}

impl Coordinator {
    pub fn new(settings: Settings, budget: Rc<Budget>) -> Self {
        Self {
            settings,
            budget,
            ids: BTreeMap::new(),
            deadlines: BTreeSet::new(),
            batches: Vec::new(),
            prepared: Vec::new(),
        }
    }

    /// Applies the log's next batch. Returns the offsets of any records that are in no format of
    /// this topic: skipping those spares the partition's other ids.
    pub fn replay(&mut self, bytes: &[u8]) -> Result<Vec<Offset>, batch::Error> {
        let mut unreadable = Vec::new();
        for record in batch::Records::decode(bytes)?.iter() {
            let record = record?;
            match Record::decode(record.key.unwrap_or_default(), record.value) {
                Ok(Some(decoded)) => self.apply(decoded),
                Ok(None) => {}
                Err(_) => unreadable.push(record.offset),
            }
        }
        Ok(unreadable)
    }

    /// Takes up the transactions that an earlier coordinator decided and did not complete.
    pub fn resume(&mut self) {
        let ids = self.ids.iter();
        self.prepared =
            Vec::from_iter(ids.filter_map(|(id, entry)| Prepared::of(id, &entry.stored)));
    }

    pub fn take_batches(&mut self) -> Vec<Bytes> {
        std::mem::take(&mut self.batches)
    }

    /// Whether something has been decided since [`Self::take_batches`].
    pub fn has_batches(&self) -> bool {
        !self.batches.is_empty()
    }

    pub fn take_prepared(&mut self) -> Vec<Prepared> {
        std::mem::take(&mut self.prepared)
    }

    pub fn set_id_expiration_ms(&mut self, ms: i64) {
        if std::mem::replace(&mut self.settings.id_expiration_ms, ms) != ms {
            let ids = self.ids.iter();
            let due =
                ids.filter_map(|(id, entry)| Some((self.deadline_of(&entry.stored)?, id.clone())));
            self.deadlines = due.collect();
        }
    }

    pub fn next_deadline_ms(&self) -> Option<Timestamp> {
        self.deadlines.first().map(|&(deadline, _)| deadline)
    }

    pub fn tick(&mut self, now_ms: Timestamp) {
        for _ in 0..DEADLINES_PER_TICK {
            let first = self.deadlines.first();
            let Some((_, id)) = first.filter(|due| due.0 <= now_ms).cloned() else {
                return;
            };
            let stored = &self.ids[&id].stored;
            if stored.state == State::Ongoing {
                let (timeout_ms, epoch) = (stored.timeout_ms, stored.producer_epoch);
                tracing::info!("aborting the transaction of {id:?} after its {timeout_ms} ms");
                self.fence(&id, now_ms);
                // Nobody has taken its place, so the producer may ask for its next epoch.
                self.set_last_epoch(&id, Some(epoch));
            } else {
                self.write(&id, None, now_ms);
            }
        }
    }

    /// Every partition of the id's [`Prepared`] transaction has its marker, durably.
    pub fn complete(&mut self, id: &str, now_ms: Timestamp) {
        let Some(entry) = self.ids.get(id).filter(|_| self.is_prepared(id)) else {
            return;
        };
        let (mut stored, last_epoch) = (entry.stored.clone(), entry.last_epoch);
        stored.topics = Some(Vec::new());
        stored.state = match stored.state {
            State::PrepareCommit => State::CompleteCommit,
            _ => State::CompleteAbort,
        };
        stored.change_producer();
        self.write(id, Some(stored), now_ms);
        self.set_last_epoch(id, last_epoch);
    }

    /// Aborts an open transaction under a new epoch, which its markers show to the partitions.
    pub(super) fn fence(&mut self, id: &str, now_ms: Timestamp) {
        let mut stored = self.ids[id].stored.clone();
        stored.producer_epoch = stored.producer_epoch.saturating_add(1);
        stored.state = State::PrepareAbort;
        self.write(id, Some(stored), now_ms);
    }

    pub(super) fn set_last_epoch(&mut self, id: &str, epoch: Option<ProducerEpoch>) {
        if let Some(entry) = self.ids.get_mut(id) {
            entry.last_epoch = epoch;
        }
    }

    pub(super) fn write(&mut self, id: &str, mut stored: Option<Stored>, now_ms: Timestamp) {
        if let Some(stored) = &mut stored {
            stored.update_timestamp = now_ms;
            self.prepared.extend(Prepared::of(id, stored));
        }
        let record = Record(id.into(), stored);
        let (key, value) = record.encode();
        let mut builder = BatchBuilder::new(Codec::None);
        builder.push(now_ms, Some(&key), value.as_deref());
        self.batches.push(builder.finish());
        self.apply(record);
    }

    /// The one way that stored state changes, for live traffic and replay alike.
    fn apply(&mut self, Record(id, stored): Record) {
        if let Some((id, old)) = self.ids.remove_entry(&*id)
            && let Some(deadline) = self.deadline_of(&old.stored)
        {
            self.deadlines.remove(&(deadline, id));
        }
        let Some(stored) = stored else { return };
        let id: Rc<str> = id.into();
        let deadline = self.deadline_of(&stored);
        (self.deadlines).extend(deadline.map(|deadline| (deadline, id.clone())));
        let entry = Entry {
            _charge: self.budget.charge(memory_for(&id, &stored)),
            stored,
            last_epoch: None,
        };
        self.ids.insert(id, entry);
    }

    fn deadline_of(&self, stored: &Stored) -> Option<Timestamp> {
        match stored.state {
            State::Ongoing => {
                Some((stored.start_timestamp).saturating_add(stored.timeout_ms.into()))
            }
            State::PrepareCommit | State::PrepareAbort => None,
            _ => Some((stored.update_timestamp).saturating_add(self.settings.id_expiration_ms)),
        }
    }
}
