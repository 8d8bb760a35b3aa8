//! Partitions, as consumer and share groups assign them.

use std::collections::{BTreeMap, BTreeSet};

use uuid::Uuid;

use super::Item;
use crate::group::Topics;
use crate::group::record::FIXED_BYTES_MAX;
use crate::protocol::messages::{
    ConsumerAssignment, DescribedAssignment, DescribedPartitions, PartitionsOfTopic,
};

/// A topic's id and a partition's index.
pub type Partition = (Uuid, i32);

impl Item for Partition {
    const PLURAL: &str = "partitions";

    fn text_bytes(&self) -> usize {
        0
    }

    fn record_bytes_max(partitions: &[Self]) -> usize {
        let topics = partitions.chunk_by(|a, b| a.0 == b.0).count();
        FIXED_BYTES_MAX + 64 * topics + 8 * partitions.len()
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

/// Leaves out the topics that have been deleted.
pub fn named(assignment: ConsumerAssignment, topics: &impl Topics) -> DescribedAssignment {
    let named = assignment.topic_partitions.into_iter().filter_map(|it| {
        Some(DescribedPartitions {
            topic_id: it.topic_id,
            topic_name: topics.by_id(it.topic_id)?.name.to_owned(),
            partitions: it.partitions,
        })
    });
    DescribedAssignment {
        topic_partitions: named.collect(),
    }
}

/// Members that want the same topics. Each member is in one of these.
pub struct Subscription {
    /// Each topic's partition count.
    pub topics: BTreeMap<Uuid, usize>,
    /// Places in the list of members, which is in the order of their ids.
    pub members: Vec<usize>,
}

/// Topics that the same members want. Most groups have one pool, however large they are.
pub struct Pool {
    /// Places in the list of subscriptions, in order.
    subscriptions: Vec<usize>,
    pub topics: Vec<(Uuid, usize)>,
}

pub fn pools(subscriptions: &[Subscription]) -> Vec<Pool> {
    let mut wanted_by = BTreeMap::<_, Vec<usize>>::new();
    for (place, subscription) in subscriptions.iter().enumerate() {
        for (&id, &count) in &subscription.topics {
            wanted_by.entry((id, count)).or_default().push(place);
        }
    }
    let mut pools = BTreeMap::<_, Vec<_>>::new();
    for (topic, subscriptions) in wanted_by {
        pools.entry(subscriptions).or_default().push(topic);
    }
    let pools = pools.into_iter().map(|(subscriptions, topics)| Pool {
        subscriptions,
        topics,
    });
    pools.collect()
}

impl Pool {
    pub fn members(&self, subscriptions: &[Subscription]) -> impl Iterator<Item = usize> {
        let places = self.subscriptions.iter();
        places.flat_map(|&place| subscriptions[place].members.iter().copied())
    }
}
