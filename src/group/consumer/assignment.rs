//! One member's current assignment, and its steps towards its target assignment.

use std::collections::{BTreeMap, BTreeSet};

use super::Partition;
use crate::group::record::{AssignedPartitions, StoredAssignment};
use crate::protocol::messages::{ConsumerAssignment, PartitionsOfTopic};

/// Each partition, with the member epoch at which it was assigned.
pub type PartitionEpochs = BTreeMap<Partition, i32>;

/// The numbers are those of the record.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MemberState {
    Stable = 0,
    /// It keeps its epoch until it reports that it has let go.
    Revoking = 1,
    /// Another member still holds a part of its target.
    Waiting = 2,
}

#[derive(Clone, Debug, PartialEq)]
pub struct CurrentAssignment {
    pub epoch: i32,
    /// Still good for a heartbeat, in case our last answer was lost.
    pub previous_epoch: i32,
    pub state: MemberState,
    pub assigned: PartitionEpochs,
    pub revoking: PartitionEpochs,
}

pub static NOTHING: CurrentAssignment = CurrentAssignment {
    epoch: 0,
    previous_epoch: 0,
    state: MemberState::Stable,
    assigned: PartitionEpochs::new(),
    revoking: PartitionEpochs::new(),
};

impl CurrentAssignment {
    pub fn partitions(&self) -> impl Iterator<Item = &Partition> {
        self.assigned.keys().chain(self.revoking.keys())
    }

    pub fn assigned_at(&self, partition: &Partition) -> Option<i32> {
        let epoch = self.assigned.get(partition);
        epoch.or_else(|| self.revoking.get(partition)).copied()
    }

    /// The next step towards `target`, which is sorted. `None` while the member has yet to revoke.
    /// `owned` is what it says it has, if it says.
    pub fn advance(
        &self,
        target: &[Partition],
        target_epoch: i32,
        owned: Option<&BTreeSet<Partition>>,
        is_held: impl Fn(&Partition) -> bool,
    ) -> Option<Self> {
        let may_own = |partitions: &PartitionEpochs| {
            !partitions.is_empty()
                && owned.is_none_or(|owned| partitions.keys().any(|it| owned.contains(it)))
        };
        if may_own(&self.revoking) {
            return None;
        }
        let (mut assigned, revoking): (PartitionEpochs, PartitionEpochs) =
            (self.assigned.iter()).partition(|(it, _)| target.binary_search(it).is_ok());
        if may_own(&revoking) {
            return Some(Self {
                state: MemberState::Revoking,
                assigned,
                revoking,
                ..*self
            });
        }
        let mut state = MemberState::Stable;
        for partition in target {
            if assigned.contains_key(partition) {
                continue;
            }
            if is_held(partition) && !self.revoking.contains_key(partition) {
                state = MemberState::Waiting;
            } else {
                assigned.insert(*partition, target_epoch);
            }
        }
        Some(Self {
            epoch: target_epoch,
            previous_epoch: match self.epoch == target_epoch {
                true => self.previous_epoch,
                false => self.epoch.max(0),
            },
            state,
            assigned,
            revoking: PartitionEpochs::new(),
        })
    }

    /// For a member that gives up topics while it still has partitions to revoke.
    pub fn revoking_all_but(&self, is_kept: impl Fn(&Partition) -> bool) -> Self {
        let (assigned, mut revoking): (PartitionEpochs, PartitionEpochs) =
            self.assigned.iter().partition(|(it, _)| is_kept(it));
        revoking.extend(&self.revoking);
        Self {
            assigned,
            revoking,
            ..*self
        }
    }

    pub fn from_stored(stored: &StoredAssignment) -> Self {
        let read = |topics: &[AssignedPartitions]| {
            let mut held = PartitionEpochs::new();
            for topic in topics {
                let epochs = topic.epochs.as_deref().unwrap_or_default();
                for (slot, &index) in topic.partitions.iter().enumerate() {
                    let epoch = epochs.get(slot).copied().unwrap_or(stored.epoch.max(0));
                    held.insert((topic.topic_id, index), epoch);
                }
            }
            held
        };
        Self {
            epoch: stored.epoch,
            previous_epoch: stored.previous_epoch,
            state: match stored.state {
                0 => MemberState::Stable,
                1 => MemberState::Revoking,
                _ => MemberState::Waiting,
            },
            assigned: read(&stored.assigned),
            revoking: read(&stored.revoking),
        }
    }

    pub fn to_stored(&self) -> StoredAssignment {
        let write = |held: &PartitionEpochs| {
            let mut epochs = held.values().copied();
            let topics = by_topic(held.keys()).topic_partitions.into_iter();
            let topics = topics.map(|topic| AssignedPartitions {
                topic_id: topic.topic_id,
                epochs: Some(epochs.by_ref().take(topic.partitions.len()).collect()),
                partitions: topic.partitions,
            });
            topics.collect()
        };
        StoredAssignment {
            epoch: self.epoch,
            previous_epoch: self.previous_epoch,
            state: self.state as i8,
            assigned: write(&self.assigned),
            revoking: write(&self.revoking),
        }
    }
}

/// Sorted partitions, in the form that messages and records have.
pub fn by_topic<'a>(partitions: impl IntoIterator<Item = &'a Partition>) -> ConsumerAssignment {
    let mut topic_partitions = Vec::<PartitionsOfTopic>::new();
    for &(topic_id, index) in partitions {
        match topic_partitions.last_mut() {
            Some(last) if last.topic_id == topic_id => last.partitions.push(index),
            _ => topic_partitions.push(PartitionsOfTopic {
                topic_id,
                partitions: vec![index],
            }),
        }
    }
    ConsumerAssignment { topic_partitions }
}

pub fn flatten(topics: &[PartitionsOfTopic]) -> BTreeSet<Partition> {
    let partitions = topics
        .iter()
        .flat_map(|topic| (topic.partitions.iter()).map(|&index| (topic.topic_id, index)));
    partitions.collect()
}
