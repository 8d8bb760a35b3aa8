//! The partitions of one fetch session that a core owns.
//!
//! A slot is idle while it has nothing to read and its partition has not changed, and a fetch does
//! not touch it. Every other slot is opened anew for each fetch, as if the request had named it.

use std::mem;
use std::sync::Arc;

use smallvec::SmallVec;

use super::leader::SessionClock;
use super::{DirtyList, DirtySignal, LongPoll, Reader, ReplicaManager, Wanted};
use crate::host::hash::HashMap;
use crate::host::{self, Listener};
use crate::storage::PartitionId;

/// What a session wants of one partition.
pub struct Interest {
    pub slot: usize,
    pub id: PartitionId,
    pub wanted: Wanted,
    /// The lowest is read first.
    pub turn: u64,
}

/// What has happened to a core's slots since the last fetch that reached it.
#[derive(Default)]
pub struct SlotChanges {
    pub removed: Vec<usize>,
    pub set: Vec<Interest>,
}

struct Slot {
    id: PartitionId,
    turn: u64,
    reader: Reader,
    _listeners: SmallVec<[Listener; 2]>,
    /// As [`Reader::readable_bytes`] last gave it.
    readable: Option<usize>,
    is_active: bool,
    /// Its partition has changed since it was opened.
    is_dirty: bool,
}

pub struct SessionSlots {
    slots: HashMap<usize, Slot>,
    /// Those that are not idle.
    active: Vec<usize>,
    dirty: DirtyList,
    clock: SessionClock,
}

impl SessionSlots {
    pub fn new(signal: Arc<DirtySignal>) -> Self {
        Self {
            slots: HashMap::default(),
            active: Vec::new(),
            dirty: DirtyList::new(signal),
            clock: SessionClock::new(host::now()),
        }
    }

    /// Begins a fetch. Only here is a follower's position noted, so it is never older than the
    /// request that stands for it.
    pub fn begin(&mut self, replicas: &ReplicaManager, changes: SlotChanges) {
        while let Some(key) = self.dirty.pop() {
            self.mark(key);
        }
        for key in changes.removed {
            self.close(key);
            self.dirty.forget(key);
        }
        let mut interests = changes.set;
        for interest in &interests {
            self.close(interest.slot);
        }
        let mut active = mem::take(&mut self.active);
        interests.extend(active.drain(..).filter_map(|key| self.close(key)));
        self.active = active;
        for interest in interests {
            self.open(replicas, interest);
        }
        // Last, so that it counts for no partition that has grown since the previous fetch.
        self.clock.set(host::now());
        if self.slots.len() < self.slots.capacity() / 8 {
            self.slots.shrink_to_fit();
            self.active.shrink_to_fit();
        }
    }

    fn open(&mut self, replicas: &ReplicaManager, interest: Interest) {
        let reader = Reader::open(replicas, interest.id, interest.wanted, Some(&self.clock));
        let slot = Slot {
            id: interest.id,
            turn: interest.turn,
            _listeners: reader.listen(&self.dirty.waker(interest.slot)).collect(),
            reader,
            readable: Some(0),
            is_active: true,
            is_dirty: false,
        };
        self.slots.insert(interest.slot, slot);
        self.active.push(interest.slot);
    }

    fn close(&mut self, key: usize) -> Option<Interest> {
        let slot = self.slots.remove(&key)?;
        slot.reader.leave(&self.clock);
        Some(Interest {
            slot: key,
            id: slot.id,
            wanted: slot.reader.wanted,
            turn: slot.turn,
        })
    }

    fn mark(&mut self, key: usize) -> Option<&mut Slot> {
        let slot = self.slots.get_mut(&key)?;
        slot.is_dirty = true;
        if !mem::replace(&mut slot.is_active, true) {
            self.active.push(key);
        }
        Some(slot)
    }

    pub async fn wait(&mut self, core: usize, long_poll: &LongPoll) {
        // A count that stopped at zero would not show which slots are idle.
        let enough = long_poll.min_bytes().max(1);
        let recount = |total: &mut Option<usize>, slot: &mut Slot| {
            let before = mem::replace(&mut slot.readable, slot.reader.readable_bytes(enough));
            *total = (total.zip(slot.readable)).map(|(sum, now)| sum + now - before.unwrap_or(0));
        };
        let mut total = Some(0);
        for key in &self.active {
            if let Some(slot) = self.slots.get_mut(key) {
                recount(&mut total, slot);
            }
        }
        let signal = self.dirty.signal().clone();
        let readable = || {
            while let Some(key) = self.dirty.pop() {
                if let Some(slot) = self.mark(key) {
                    recount(&mut total, slot);
                }
            }
            total
        };
        (long_poll.wait_for(core, readable, |waker| signal.watcher.register(waker))).await;
        signal.watcher.take();
        let slots = &self.slots;
        (self.active).sort_by_cached_key(|key| slots.get(key).map(|slot| slot.turn));
    }

    /// After [`Self::wait`]: the slots that may have something to say, in their turns.
    pub fn readers(&self) -> impl Iterator<Item = (usize, &Reader)> + Clone {
        (self.active.iter()).filter_map(|key| Some((*key, &self.slots.get(key)?.reader)))
    }

    /// Ends a fetch, and says whether any slot stays active. One with records does, since only the
    /// client can tell that it got them.
    pub fn end(&mut self) -> bool {
        self.active.retain(|key| {
            self.slots.get_mut(key).is_some_and(|slot| {
                slot.is_active =
                    slot.is_dirty || slot.readable != Some(0) || slot.reader.wanted.is_held_back;
                slot.is_active
            })
        });
        !self.active.is_empty()
    }
}
