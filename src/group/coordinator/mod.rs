//! The groups of one partition of `__consumer_offsets`.

mod admin;
mod census;
mod cleanup;
mod commit;
mod consumers;
mod fetch;
mod membership;
mod modern;
mod positions;
mod replay;
mod shares;
mod streams;
mod transactions;

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Instant;

use bytes::Bytes;

pub use census::Census;
pub use positions::Positions;
pub use replay::Replay;

use super::batches::Batches;
use super::budget::{Budget, Charge, Growth};
use super::by_topic::GroupsByTopic;
use super::classic::Classic;
use super::deadlines::Deadlines;
use super::modern::ModernGroup;
use super::offsets::Offsets;
use super::record::{FIXED_BYTES_MAX, OffsetKey, Record, StoredGroup};
use super::{Now, Settings, Step, Topic, Topics};
use crate::config::GroupConfigs;
use crate::ids::ProducerId;
use crate::protocol::ErrorCode;

/// An estimate of the memory behind a group with no members or offsets.
const GROUP_BYTES: usize = 2048;

/// Decides, and leaves the writing to its driver.
///
/// A step applies its records at once, so each decision sees all earlier ones and many can be on
/// their way to the disk together. Memory is therefore ahead of the log, and the driver must:
///
/// 1. append what [`take_batches`](Self::take_batches) returns, in order;
/// 2. hold back every answer, reads too, until all that was decided before it is durable;
/// 3. if a write fails, fail the answers held back, drop the coordinator and [`Replay`] the log;
/// 4. call [`tick`](Self::tick) at [`next_deadline`](Self::next_deadline).
pub struct Coordinator {
    pub settings: Settings,
    pub configs: Arc<GroupConfigs>,
    budget: Rc<Budget>,
    groups: BTreeMap<Rc<str>, Box<Group>>,
    by_topic: GroupsByTopic,
    shares: shares::ShareGroups,
    /// The groups in which each producer has pending offsets.
    transactions: BTreeMap<ProducerId, BTreeSet<String>>,
    /// Each group's earliest deadline.
    deadlines: Deadlines,
    next_expiry_check: Instant,
    batches: Batches,
    random: fastrand::Rng,
}

struct Group {
    /// What the log says. Only `Coordinator::apply` changes these.
    offsets: Offsets,
    stored: Option<StoredGroup>,
    stored_bytes: usize,
    /// Runs ahead of `stored` during a rebalance.
    live: Classic,
    /// A consumer, share or streams group has this and no classic state.
    modern: Option<Box<dyn ModernGroup>>,
    charge: Charge,
}

impl Coordinator {
    /// The records decided since the last call.
    pub fn take_batches(&mut self) -> Vec<Bytes> {
        self.batches.take()
    }

    /// A coordinator without groups needs no timer.
    pub fn next_deadline(&self) -> Option<Instant> {
        let expiry = (!self.groups.is_empty()).then_some(self.next_expiry_check);
        self.deadlines.earliest().into_iter().chain(expiry).min()
    }

    pub fn tick(&mut self, now: Now) {
        while let Some(id) = self.deadlines.due(now.instant) {
            let tick = |group: &mut dyn ModernGroup, step: &Step| {
                group.tick(step);
                Some(())
            };
            if self.step_any_modern(&id, now, tick).is_none() {
                self.step(&id, now, |group, step| group.live.tick(step));
            }
        }
        if self.next_expiry_check <= now.instant {
            self.postpone_expiry(now);
            self.expire(now);
        }
    }

    pub fn postpone_expiry(&mut self, now: Now) {
        self.next_expiry_check = now.instant + self.settings.expiry_check_interval;
    }

    /// The one way that stored state changes, for live traffic and replay alike.
    fn apply(&mut self, record: Record) {
        match record {
            Record::Offset(key, Some(committed)) => {
                let offsets = &mut self.group_or_new(&key.group).offsets;
                let topics_before = offsets.topics().len();
                offsets.set(&key, committed);
                if offsets.topics().len() > topics_before {
                    self.index(&key.group, &key.topic);
                }
            }
            Record::Offset(key, None) => {
                if let Some(group) = self.groups.get_mut(&*key.group) {
                    group.offsets.remove(&key);
                    self.index(&key.group, &key.topic);
                }
            }
            Record::Group(id, stored) => {
                let group = self.group_or_new(&id);
                group.stored_bytes = stored.as_ref().map_or(0, StoredGroup::size);
                group.modern.take_if(|_| stored.is_some());
                group.stored = stored;
            }
            Record::Consumer(id, record) => self.apply_to_modern(&id, record),
            Record::Share(id, record) => self.apply_to_modern(&id, record),
            Record::Streams(id, record) => self.apply_to_modern(&id, record),
        }
    }

    /// Follows whatever may have added a group's first offset in a topic, or taken its last.
    fn index(&mut self, id: &str, topic: &str) {
        if let Some((id, group)) = self.groups.get_key_value(id) {
            self.by_topic.set(topic, id, group.offsets.has_topic(topic));
        }
    }

    fn write(&mut self, record: Record, now: Now) {
        self.batches.push(&record, now.timestamp);
        self.apply(record);
    }

    fn write_group(&mut self, id: &str, stored: Option<StoredGroup>, now: Now) {
        let bytes = id.len() + stored.as_ref().map_or(FIXED_BYTES_MAX, StoredGroup::size);
        self.batches.reserve(bytes, self.settings.batch_bytes_max);
        self.write(Record::Group(id.to_owned(), stored), now);
    }

    /// Removes what the log holds of a group's membership, in any protocol.
    fn write_group_tombstones(&mut self, id: &str, now: Now) {
        self.remove_modern(id, None, now);
        self.shares.remove(id);
        if self.groups.get(id).is_some_and(|it| it.stored.is_some()) {
            self.write_group(id, None, now);
        }
    }

    fn write_tombstones(&mut self, keys: Vec<OffsetKey>, now: Now) {
        for key in keys {
            let bytes = FIXED_BYTES_MAX + key.group.len() + key.topic.len();
            self.batches.reserve(bytes, self.settings.batch_bytes_max);
            self.write(Record::Offset(key, None), now);
        }
    }

    /// Runs one step of a group's membership, if there is such a group, and stores its outcome.
    fn step<T>(
        &mut self,
        id: &str,
        now: Now,
        action: impl FnOnce(&mut Group, &Step) -> T,
    ) -> Option<T> {
        let group = self.groups.get_mut(id)?;
        let step = Step::new(id, now, &self.settings, &self.configs, &self.budget);
        let result = action(group, &step);
        if let Some(stored) = group.live.take_unsaved() {
            self.write_group(id, Some(stored), now);
        }
        self.settle(id);
        Some(result)
    }

    /// Ends every change to a group: updates its deadline and its charge, or drops it if nothing
    /// is left of it.
    fn settle(&mut self, id: &str) {
        let Some((id, _)) = self.groups.get_key_value(id) else {
            return;
        };
        let id = id.clone();
        let Some(group) = self.groups.get_mut(&id) else {
            return;
        };
        let (bytes, deadline) = match &group.modern {
            Some(modern) => (modern.bytes(&id), modern.next_deadline()),
            None => (
                group.stored_bytes + group.live.bytes(),
                group.live.next_deadline(),
            ),
        };
        let bytes = bytes + group.offsets.bytes();
        group.charge.set(GROUP_BYTES + id.len() + bytes);
        match deadline {
            Some(deadline) => self.deadlines.set(&id, deadline),
            None => _ = self.deadlines.remove(&id),
        }
        let is_stored = group.stored.is_some() || group.modern.is_some();
        if group.offsets.is_empty() && !is_stored && group.is_idle() {
            self.groups.remove(&id);
        }
    }

    /// Asks the budget for a group that will need `bytes` at once.
    fn admit_group(&self, id: &str, bytes: usize) -> Result<(), ErrorCode> {
        self.budget
            .admit(Growth::NewGroup, GROUP_BYTES + id.len() + bytes)
    }

    fn group_or_new(&mut self, id: &str) -> &mut Group {
        if !self.groups.contains_key(id) {
            let group = Group {
                offsets: Offsets::default(),
                stored: None,
                stored_bytes: 0,
                live: Classic::default(),
                modern: None,
                charge: Charge::new(&self.budget),
            };
            self.groups.insert(id.into(), Box::new(group));
        }
        self.groups.get_mut(id).expect("the group was just added")
    }

    #[cfg(test)]
    pub(super) fn by_topic(&self) -> &GroupsByTopic {
        &self.by_topic
    }

    /// Each group with its offsets, its stored state and its live state.
    #[cfg(test)]
    pub(super) fn inspect(
        &self,
    ) -> impl Iterator<Item = (&str, &Offsets, &Option<StoredGroup>, &Classic)> {
        let groups = self.groups.iter();
        groups.map(|(id, group)| (&**id, &group.offsets, &group.stored, &group.live))
    }
}

/// The newest versions of OffsetCommit and OffsetFetch give a topic's id in place of its name.
fn find_topic<'a>(
    topics: &'a impl Topics,
    name: &str,
    id: uuid::Uuid,
) -> Result<Topic<'a>, ErrorCode> {
    if name.is_empty() && !id.is_nil() {
        topics.by_id(id).ok_or(ErrorCode::UNKNOWN_TOPIC_ID)
    } else {
        topics
            .by_name(name)
            .ok_or(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION)
    }
}

impl Group {
    /// No member, and nobody about to become one.
    fn is_idle(&self) -> bool {
        self.live.is_idle() && self.modern.as_ref().is_none_or(|it| it.is_empty())
    }

    /// `None` if we cannot tell, in which case any topic may be in use.
    fn subscribed_topics(&self) -> Option<HashSet<String>> {
        match &self.modern {
            Some(modern) => Some(modern.subscribed_topics()),
            None => self.live.subscribed_topics(),
        }
    }
}
