//! A fetcher's partitions, and its fetch session with their leader.
//!
//! The leader takes a partition that a request leaves out to be where it last was. So every change
//! of a log makes its partition active, and a request names each active one that differs from what
//! the leader has heard. A session never outlives a role, a log or a connection.

use std::mem;

use super::partition::Partition;
use crate::host::Listener;
use crate::partition::{CopyError, DirtyList, DirtySignal};
use crate::protocol::messages::{
    FetchPartition, FetchRequest, FetchTopic, ForgottenTopic, next_session_epoch,
};
use crate::storage::PartitionId;

struct Slot {
    partition: Partition,
    /// What the leader's session holds of it.
    said: Option<FetchPartition>,
    is_active: bool,
    _listener: Listener,
}

pub struct Session {
    id: i32,
    /// Of the next request. With 0 that names every partition, and asks for a new session.
    epoch: i32,
    /// Sorted by partition.
    slots: Vec<Slot>,
    active: Vec<usize>,
    dirty: DirtyList,
    /// How many partitions the leader's session holds.
    held: usize,
    /// Where a full fetch begins, so that those that the last had no room for come first.
    first: usize,
}

impl Session {
    pub fn new(mut partitions: Vec<Partition>) -> Self {
        partitions.sort_unstable_by_key(|partition| partition.followed.id);
        let mut dirty = DirtyList::new(DirtySignal::new());
        let slot = |(place, partition): (usize, Partition)| Slot {
            _listener: (partition.followed.partition.log.changed).listen(&dirty.waker(place)),
            partition,
            said: None,
            is_active: false,
        };
        let mut session = Self {
            id: 0,
            epoch: 0,
            slots: partitions.into_iter().enumerate().map(slot).collect(),
            active: Vec::new(),
            dirty,
            held: 0,
            first: 0,
        };
        session.restart();
        session
    }

    /// Makes the next request a full one.
    pub fn restart(&mut self) {
        (self.id, self.epoch, self.held) = (0, 0, 0);
        for slot in &mut self.slots {
            (slot.said, slot.is_active) = (None, true);
        }
        self.active.clear();
        (self.active).extend((self.first..self.slots.len()).chain(0..self.first));
    }

    pub fn partitions(&self) -> impl Iterator<Item = &Partition> {
        self.slots.iter().map(|slot| &slot.partition)
    }

    pub fn partition(&mut self, place: usize) -> &mut Partition {
        &mut self.slots[place].partition
    }

    /// Visits those that may be resting or unsynced, or may have moved. Each comes with its place.
    pub fn for_each_active(&mut self, mut visit: impl FnMut(usize, &mut Partition)) {
        for &place in &self.active {
            visit(place, &mut self.slots[place].partition);
        }
    }

    fn activate(&mut self, place: usize) {
        if !mem::replace(&mut self.slots[place].is_active, true) {
            self.active.push(place);
        }
    }

    /// Takes in the changes of the logs. No wait may come between this and [`Self::request`].
    pub fn review(&mut self) {
        while let Some(place) = self.dirty.pop() {
            self.activate(place);
        }
        self.for_each_active(|_, partition| {
            if partition.is_due()
                && let Err(error) = partition.followed.partition.log.check_readable()
            {
                partition.fail(CopyError::Unwritable(error));
            }
        });
    }

    /// The session's part of the next request, or `None` if every partition rests. Unless the answer
    /// is taken in, [`Self::restart`] must follow.
    pub fn request(&mut self, max_bytes: impl Fn(&Partition) -> i32) -> Option<FetchRequest> {
        let mut request = FetchRequest {
            session_id: self.id,
            session_epoch: self.epoch,
            ..Default::default()
        };
        self.active.retain(|&place| {
            let Slot {
                partition,
                said,
                is_active,
                ..
            } = &mut self.slots[place];
            let id = partition.followed.id;
            let fetch = (partition.is_due()).then(|| partition.to_fetch(max_bytes(partition)));
            let is_ahead = fetch.as_ref().is_some_and(is_ahead_of_its_disk);
            match &fetch {
                Some(fetch) if is_ahead || said.as_ref() != Some(fetch) => {
                    name(&mut request, id, fetch.clone());
                }
                None if said.is_some() => forget(&mut request, id),
                _ => {}
            }
            self.held = self.held + usize::from(fetch.is_some()) - usize::from(said.is_some());
            *is_active = is_ahead || fetch.is_none() || partition.is_throttled();
            *said = fetch;
            *is_active
        });
        if self.held == 0 {
            self.restart();
            return None;
        }
        Some(request)
    }

    /// The place of a partition that an answer tells of, unless it was not asked for.
    pub fn answered(&mut self, id: PartitionId, has_records: bool) -> Option<usize> {
        let found = (self.slots).binary_search_by_key(&id, |slot| slot.partition.followed.id);
        let place = (found.ok()).filter(|&place| self.slots[place].said.is_some())?;
        self.activate(place);
        if has_records {
            self.first = place + 1;
        }
        Some(place)
    }

    /// Comes after an answer. Its id is 0 if the leader is short of memory, or of an older release.
    pub fn advance(&mut self, id: i32) {
        match id {
            0 => self.restart(),
            _ => (self.id, self.epoch) = (id, next_session_epoch(self.epoch)),
        }
    }
}

pub fn is_ahead_of_its_disk(fetch: &FetchPartition) -> bool {
    fetch.safe_offset < fetch.fetch_offset
}

fn name(request: &mut FetchRequest, id: PartitionId, fetch: FetchPartition) {
    match (request.topics.last_mut()).filter(|last| last.topic_id == id.topic) {
        Some(topic) => topic.partitions.push(fetch),
        None => request.topics.push(FetchTopic {
            topic_id: id.topic,
            partitions: vec![fetch],
            ..Default::default()
        }),
    }
}

fn forget(request: &mut FetchRequest, id: PartitionId) {
    let topics = &mut request.forgotten_topics_data;
    match topics.last_mut().filter(|last| last.topic_id == id.topic) {
        Some(topic) => topic.partitions.push(id.index),
        None => topics.push(ForgottenTopic {
            topic_id: id.topic,
            partitions: vec![id.index],
            ..Default::default()
        }),
    }
}
