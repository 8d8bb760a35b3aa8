//! The partitions that a share group has state for. Only initialized ones are assigned.

use std::collections::{BTreeMap, BTreeSet};

use uuid::Uuid;

use super::Share;
use crate::group::budget::Growth;
use crate::group::modern::partitions::Partition;
use crate::group::modern::{ModernGroup, check_fits, check_room};
use crate::group::record::{NamedTopic, ShareRecord, StoredSharePartitions};
use crate::group::{Step, Topics};
use crate::protocol::messages::DescribedPartitions;
use crate::protocol::{ErrorCode, Refusal};

/// Estimates of the memory behind an entry.
const TOPIC_BYTES: usize = 256;
const PARTITION_BYTES: usize = 16;

type ByTopic = BTreeMap<Uuid, BTreeSet<i32>>;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct SharePartitions {
    /// The group's epoch.
    pub epoch: i32,
    pub initializing: ByTopic,
    pub initialized: ByTopic,
    pub deleting: BTreeSet<Uuid>,
}

fn has(all: &ByTopic, (topic, index): Partition) -> bool {
    all.get(&topic).is_some_and(|it| it.contains(&index))
}

impl SharePartitions {
    pub(super) fn read(value: StoredSharePartitions) -> Self {
        let read = |topics: Vec<DescribedPartitions>| {
            let topics = topics.into_iter().filter(|it| !it.partitions.is_empty());
            ByTopic::from_iter(topics.map(|it| (it.topic_id, BTreeSet::from_iter(it.partitions))))
        };
        Self {
            epoch: 0,
            initializing: read(value.initializing),
            initialized: read(value.initialized),
            deleting: value.deleting.iter().map(|it| it.topic_id).collect(),
        }
    }

    /// Leaves out the topics that have been deleted.
    fn record(&self, topics: &impl Topics) -> ShareRecord {
        let name = |id| Some(topics.by_id(id)?.name.to_owned());
        let write = |all: &ByTopic| {
            Vec::from_iter(all.iter().filter_map(|(&topic_id, indexes)| {
                Some(DescribedPartitions {
                    topic_id,
                    topic_name: name(topic_id).filter(|_| !indexes.is_empty())?,
                    partitions: indexes.iter().copied().collect(),
                })
            }))
        };
        let deleting = self.deleting.iter().filter_map(|&topic_id| {
            name(topic_id).map(|topic_name| NamedTopic {
                topic_id,
                topic_name,
            })
        });
        ShareRecord::Own(Some(StoredSharePartitions {
            initializing: write(&self.initializing),
            initialized: write(&self.initialized),
            deleting: deleting.collect(),
        }))
    }

    pub(super) fn bytes(&self) -> usize {
        let sets = self.initializing.values().chain(self.initialized.values());
        let bytes = sets.map(|it| TOPIC_BYTES + PARTITION_BYTES * it.len());
        bytes.sum::<usize>() + TOPIC_BYTES * self.deleting.len()
    }

    fn topics(&self) -> impl Iterator<Item = &Uuid> {
        (self.initializing.keys().chain(self.initialized.keys())).chain(&self.deleting)
    }

    pub fn is_empty(&self) -> bool {
        self.topics().next().is_none()
    }

    pub fn has_work(&self) -> bool {
        !self.initializing.is_empty() || !self.deleting.is_empty()
    }
}

impl Share {
    pub fn partitions(&self) -> &SharePartitions {
        &self.stored.extra().0
    }

    /// Starts on the subscribed partitions that have no state. It is free unless something has changed.
    pub(super) fn record_subscribed(
        &mut self,
        has_resubscribed: bool,
        topics: &impl Topics,
        step: &Step,
    ) -> Result<(), Refusal> {
        if has_resubscribed || self.live.recorded_for != Some(topics.version()) {
            self.live.recorded_for = None;
            let names = self.stored.subscribed_topics().into_iter();
            let found = names.filter_map(|name| topics.by_name(name));
            let found = found.filter(|it| !self.partitions().deleting.contains(&it.id));
            let all =
                found.flat_map(|it| (0..it.partition_count as i32).map(move |at| (it.id, at)));
            self.begin_initializing(&Vec::from_iter(all), topics, step)?;
            self.live.recorded_for = Some(topics.version());
        }
        Ok(())
    }

    fn begin_initializing(
        &mut self,
        wanted: &[Partition],
        topics: &impl Topics,
        step: &Step,
    ) -> Result<(), Refusal> {
        let (old, mut new) = (self.partitions(), self.partitions().clone());
        for &(topic, index) in wanted.iter().filter(|it| !has(&old.initialized, **it)) {
            new.initializing.entry(topic).or_default().insert(index);
        }
        if new != *old {
            let record = new.record(topics);
            // A topic may come to be in two of the lists.
            let bytes = record.size(step.group_id) + 300 * new.initializing.len();
            check_fits(bytes, "list of the group's partitions", step)?;
            check_room(Growth::NewMemberOrOffset, new.bytes() - old.bytes(), step)?;
            self.write(record);
            self.live.has_work = true;
        }
        Ok(())
    }

    pub fn finish_initializing(&mut self, done: &[Partition], topics: &impl Topics) {
        let mut new = self.partitions().clone();
        for (topic, index) in done {
            if (new.initializing.get_mut(topic)).is_some_and(|it| it.remove(index)) {
                new.initialized.entry(*topic).or_default().insert(*index);
            }
        }
        if new != *self.partitions() {
            // The epoch goes first, so that no crash leaves them initialized and never assigned.
            if !self.is_empty() {
                self.raise_epoch(self.stored.topics_hash());
            }
            self.write(new.record(topics));
        }
    }

    /// Returns a new epoch, with which their state is to be written.
    pub fn begin_altering(
        &mut self,
        partitions: &[Partition],
        topics: &impl Topics,
        step: &Step,
    ) -> Result<i32, Refusal> {
        self.check_empty()?;
        let deleting = &self.partitions().deleting;
        if partitions.iter().any(|it| deleting.contains(&it.0)) {
            let reason = "The group's offsets in one of those topics are still being deleted.";
            return Err(Refusal::new(
                ErrorCode::COORDINATOR_LOAD_IN_PROGRESS,
                reason,
            ));
        }
        self.begin_initializing(partitions, topics, step)?;
        self.raise_epoch(self.stored.topics_hash());
        Ok(self.stored.epoch())
    }

    /// `None` means all topics.
    pub fn begin_deleting(
        &mut self,
        which: Option<&[Uuid]>,
        topics: &impl Topics,
    ) -> Result<(), Refusal> {
        self.check_empty()?;
        let (old, mut new) = (self.partitions(), self.partitions().clone());
        for topic in which.map_or_else(|| old.topics().copied().collect(), <[_]>::to_vec) {
            let removed = [&mut new.initializing, &mut new.initialized].map(|it| it.remove(&topic));
            new.deleting.extend(removed.iter().flatten().map(|_| topic));
        }
        if new != *old {
            self.write(new.record(topics));
            self.live.has_work = true;
        }
        Ok(())
    }

    pub fn finish_deleting(&mut self, done: &[Uuid], topics: &impl Topics) {
        let mut new = self.partitions().clone();
        done.iter().for_each(|topic| _ = new.deleting.remove(topic));
        if new != *self.partitions() {
            self.write(new.record(topics));
            // A member may have subscribed to one of them meanwhile.
            self.live.recorded_for = None;
        }
    }

    pub fn forget_deleted_topics(&mut self, topics: &impl Topics) {
        if (self.partitions().topics()).any(|id| topics.by_id(*id).is_none()) {
            self.write(self.partitions().record(topics));
        }
    }

    fn check_empty(&self) -> Result<(), Refusal> {
        let refusal = || Refusal::new(ErrorCode::NON_EMPTY_GROUP, "The group is not empty.");
        self.is_empty().then_some(()).ok_or_else(refusal)
    }
}
