//! A fetch session (KIP-227): what a client has asked of each partition, and what it was last told.
//! No I/O.

#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::mem;
use std::rc::Rc;

use slab::Slab;
use uuid::Uuid;

use crate::ids::Offset;
use crate::protocol::ErrorCode;
use crate::protocol::messages::{FetchPartition, FetchRequest, next_session_epoch};
use crate::server::pipeline::TopicKey;
use crate::shard::Location;
use crate::shard::fetch::Outcome;

/// About what a partition takes, here and on the core that owns it.
const SLOT_BYTES: usize = 768;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum SessionTopic {
    Name(Rc<str>),
    Id(Uuid),
}

impl SessionTopic {
    pub fn key(&self) -> TopicKey<'_> {
        match self {
            Self::Name(name) => TopicKey::Name(name),
            Self::Id(id) => TopicKey::Id(*id),
        }
    }

    fn slot_bytes(&self) -> usize {
        match self {
            Self::Name(name) => SLOT_BYTES + name.len(),
            Self::Id(_) => SLOT_BYTES,
        }
    }
}

pub struct Slot {
    pub topic: SessionTopic,
    pub asked: FetchPartition,
    /// Where it is subscribed to.
    pub location: Option<Location>,
    /// The lowest comes first in an answer.
    pub turn: u64,
    /// The high watermark, the last stable offset and the log start offset that the client knows.
    told: Option<[Offset; 3]>,
}

pub struct FetchSession {
    pub id: i32,
    /// Of the latest request.
    epoch: i32,
    is_by_id: bool,
    slots: Slab<Slot>,
    by_partition: BTreeMap<(SessionTopic, i32), usize>,
    /// The slots that the next fetch must take to their cores.
    changed: BTreeSet<usize>,
    turns: u64,
    bytes: usize,
}

impl FetchSession {
    pub fn new(id: i32, is_by_id: bool) -> Self {
        Self {
            id,
            epoch: 0,
            is_by_id,
            slots: Slab::new(),
            by_partition: BTreeMap::new(),
            changed: BTreeSet::new(),
            turns: 0,
            bytes: 0,
        }
    }

    /// The most memory that a session of a request's partitions takes.
    pub fn bytes_for(request: &FetchRequest) -> usize {
        let topics = request.topics.iter();
        (topics.map(|it| it.partitions.len() * (SLOT_BYTES + it.topic.len()))).sum()
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn is_empty(&self) -> bool {
        self.slots.is_empty()
    }

    pub fn slot(&self, slot: usize) -> &Slot {
        &self.slots[slot]
    }

    /// Admits an incremental request. One that is refused changes nothing.
    pub fn advance(&mut self, id: i32, epoch: i32, is_by_id: bool) -> Result<(), ErrorCode> {
        if id != self.id {
            return Err(ErrorCode::FETCH_SESSION_ID_NOT_FOUND);
        } else if epoch != next_session_epoch(self.epoch) {
            return Err(ErrorCode::INVALID_FETCH_SESSION_EPOCH);
        } else if is_by_id != self.is_by_id {
            return Err(ErrorCode::FETCH_SESSION_TOPIC_ID_ERROR);
        }
        self.epoch = epoch;
        Ok(())
    }

    /// Takes in the partitions that a request names. With `must_answer`, each is in the next answer
    /// even if it has no news.
    pub fn update(&mut self, request: &FetchRequest, must_answer: bool) {
        for named in &request.topics {
            let topic = self.topic(&named.topic, named.topic_id);
            for asked in &named.partitions {
                let entry = self.by_partition.entry((topic.clone(), asked.partition));
                let key = *entry.or_insert_with(|| {
                    self.turns += 1;
                    self.bytes += topic.slot_bytes();
                    self.slots.insert(Slot {
                        topic: topic.clone(),
                        asked: FetchPartition::default(),
                        location: None,
                        turn: self.turns,
                        told: None,
                    })
                });
                let slot = &mut self.slots[key];
                slot.asked.clone_from(asked);
                slot.told.take_if(|_| must_answer);
                self.changed.insert(key);
            }
        }
    }

    /// Drops the partitions that a request forgets, and tells of each that was subscribed to.
    pub fn forget(&mut self, request: &FetchRequest, mut unsubscribe: impl FnMut(usize, Location)) {
        for forgotten in &request.forgotten_topics_data {
            let topic = self.topic(&forgotten.topic, forgotten.topic_id);
            for &index in &forgotten.partitions {
                let Some(key) = self.by_partition.remove(&(topic.clone(), index)) else {
                    continue;
                };
                self.bytes -= topic.slot_bytes();
                self.changed.remove(&key);
                if let Some(location) = self.slots.remove(key).location {
                    unsubscribe(key, location);
                }
            }
        }
    }

    fn topic(&self, name: &str, id: Uuid) -> SessionTopic {
        match self.is_by_id {
            true => SessionTopic::Id(id),
            false => SessionTopic::Name(name.into()),
        }
    }

    pub fn change(&mut self, slot: usize) {
        self.changed.insert(slot);
    }

    pub fn change_all(&mut self) {
        self.changed = self.slots.iter().map(|(key, _)| key).collect();
    }

    pub fn take_changed(&mut self) -> BTreeSet<usize> {
        mem::take(&mut self.changed)
    }

    /// Gives the slot's previous location.
    pub fn relocate(&mut self, slot: usize, location: Option<Location>) -> Option<Location> {
        mem::replace(&mut self.slots[slot].location, location)
    }

    /// Says whether an outcome belongs in the answer, and takes the client to know it then.
    pub fn tell(&mut self, key: usize, outcome: &Outcome) -> bool {
        let slot = &mut self.slots[key];
        let sound = outcome.as_ref().ok();
        let sound = sound
            .filter(|it| !it.is_out_of_range && it.diverging.is_none() && it.referral.is_none());
        let offsets = sound.map(|it| [it.high_watermark, it.stable_offset, it.log_start_offset]);
        let has_records = sound.is_some_and(|fetched| !fetched.records.is_empty());
        // To the back, so that a limit on bytes starves none. A full fetch keeps its order, as in Kafka.
        if has_records && self.epoch > 0 {
            self.turns += 1;
            slot.turn = self.turns;
            self.changed.insert(key);
        }
        mem::replace(&mut slot.told, offsets) != offsets || offsets.is_none() || has_records
    }
}
