//! Kafka's `range` strategy for sharing partitions among a group's members.

use std::collections::BTreeMap;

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
}
