//! Kafka's `range` strategy for sharing partitions among a group's members.

use std::collections::{BTreeMap, BTreeSet};

use crate::protocol::messages::{ConsumerProtocolAssignment, ConsumerProtocolTopic};

pub const NAME: &str = "range";

/// Gives each subscriber of a topic a run of its partitions; the first ones get the remainder.
/// `subscriptions` has each member's topics, and the result is in the same order.
pub fn assign(
    subscriptions: &[Vec<String>],
    partition_counts: &BTreeMap<String, usize>,
) -> Vec<ConsumerProtocolAssignment> {
    let mut assignments = vec![ConsumerProtocolAssignment::default(); subscriptions.len()];
    for (topic, &count) in partition_counts {
        let members = 0..subscriptions.len();
        let subscribers: Vec<_> = members
            .filter(|&member| subscriptions[member].contains(topic))
            .collect();
        let mut partitions = 0..count as i32;
        for (rank, &member) in subscribers.iter().enumerate() {
            let share = partitions.len().div_ceil(subscribers.len() - rank);
            if share > 0 {
                assignments[member]
                    .assigned_partitions
                    .push(ConsumerProtocolTopic {
                        topic: topic.clone(),
                        partitions: partitions.by_ref().take(share).collect(),
                    });
            }
        }
    }
    assignments
}

/// The strategy of members that each can read only a [`Share`] of a topic.
pub const NAME_WITH_SHARES: &str = "skidway-shares";

/// Every `count`th partition of a topic, from `index` on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Share {
    pub index: u32,
    pub count: u32,
}

impl Share {
    pub const ALL: Self = Self { index: 0, count: 1 };

    /// How many of the numbers below `total` it has.
    pub fn of(self, total: u32) -> u32 {
        total.saturating_sub(self.index).div_ceil(self.count)
    }

    /// Its partition at a position.
    pub fn partition(self, position: u32) -> i32 {
        (self.index + position * self.count) as i32
    }

    /// The reverse, if the partition is in the share.
    pub fn position(self, partition: i32) -> Option<u32> {
        let partition = u32::try_from(partition).ok()?;
        (partition % self.count == self.index).then_some(partition / self.count)
    }

    pub fn to_bytes(self) -> [u8; 8] {
        (u64::from(self.index) << 32 | u64::from(self.count)).to_be_bytes()
    }

    pub fn read(bytes: &[u8]) -> Option<Self> {
        let packed = u64::from_be_bytes(bytes.try_into().ok()?);
        let (index, count) = ((packed >> 32) as u32, packed as u32);
        (index < count).then_some(Self { index, count })
    }
}

/// Like [`assign`], among the members of each share. `shares` has each member's.
pub fn assign_shares(
    subscriptions: &[Vec<String>],
    shares: &[Share],
    partition_counts: &BTreeMap<String, usize>,
) -> Vec<ConsumerProtocolAssignment> {
    let mut assignments = vec![ConsumerProtocolAssignment::default(); shares.len()];
    for &share in BTreeSet::from_iter(shares) {
        let members = Vec::from_iter((0..shares.len()).filter(|&member| shares[member] == share));
        let theirs = Vec::from_iter(members.iter().map(|&it| subscriptions[it].clone()));
        let counts = (partition_counts.iter())
            .map(|(topic, &count)| (topic.clone(), share.of(count as u32) as usize));
        for (member, mut assignment) in members.into_iter().zip(assign(&theirs, &counts.collect()))
        {
            for topic in &mut assignment.assigned_partitions {
                for position in &mut topic.partitions {
                    *position = share.partition(*position as u32);
                }
            }
            assignments[member] = assignment;
        }
    }
    assignments
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_topic_is_shared_among_its_own_subscribers() {
        let subscriptions = [vec!["a", "b"], vec!["a", "missing"], vec!["a", "b"]]
            .map(|topics| topics.into_iter().map(String::from).collect());
        let counts = BTreeMap::from([("a".into(), 7), ("b".into(), 1)]);
        let shares = assign(&subscriptions, &counts).into_iter().map(|share| {
            let topics = share.assigned_partitions.iter();
            String::from_iter(topics.map(|it| format!("{}{:?}", it.topic, it.partitions)))
        });
        let expected = ["a[0, 1, 2]b[0]", "a[3, 4]", "a[5, 6]"];
        assert_eq!(Vec::from_iter(shares), expected);
    }

    #[test]
    fn a_member_gets_partitions_of_its_share_alone() {
        let shares = [0, 1, 0].map(|index| Share { index, count: 2 });
        let counts = BTreeMap::from([("a".into(), 5)]);
        let assigned = assign_shares(&vec![vec!["a".into()]; 3], &shares, &counts);
        let partitions = assigned
            .iter()
            .map(|it| &it.assigned_partitions[0].partitions[..]);
        assert_eq!(Vec::from_iter(partitions), [&[0, 2][..], &[1, 3], &[4]]);
    }
}
