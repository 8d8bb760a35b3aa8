//! Requests that go to the leaders of partitions.

use std::collections::BTreeMap;

use super::{Cluster, Error, Result, TopicPartition, check_code};
use crate::ids::{NodeId, Offset, Timestamp};
use crate::protocol::messages::{ListOffsetsPartition, ListOffsetsRequest, ListOffsetsTopic};

/// An offset for each of some partitions.
pub type Offsets = BTreeMap<TopicPartition, Offset>;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum OffsetSpec {
    Earliest,
    /// The offset that the next record will get.
    Latest,
    /// The first record at or after this time in milliseconds, or else `Latest`.
    Time(Timestamp),
}

impl Cluster {
    /// Has an entry for each partition asked about.
    pub fn list_offsets(
        &mut self,
        partitions: &[TopicPartition],
        spec: OffsetSpec,
    ) -> Result<Offsets> {
        match spec {
            OffsetSpec::Earliest => self.offsets_at(partitions, Timestamp(-2)),
            OffsetSpec::Latest => self.offsets_at(partitions, Timestamp::NONE),
            OffsetSpec::Time(time) => {
                // The ends come first, so that a record written in between is not skipped.
                let mut offsets = self.list_offsets(partitions, OffsetSpec::Latest)?;
                let found = self.offsets_at(partitions, time.max(Timestamp::ZERO))?;
                offsets.extend(found.into_iter().filter(|&(_, offset)| offset.is_some()));
                Ok(offsets)
            }
        }
    }

    fn offsets_at(
        &mut self,
        partitions: &[TopicPartition],
        timestamp: Timestamp,
    ) -> Result<Offsets> {
        let part = |partition_index| ListOffsetsPartition {
            partition_index,
            timestamp,
            ..Default::default()
        };
        self.retry(|cluster| {
            let mut offsets = Offsets::new();
            let wanted = partitions.iter().map(|it| (it, part(it.partition)));
            for (leader, wanted) in cluster.by_leader(wanted)? {
                let topics = by_topic(wanted, |name, partitions| ListOffsetsTopic {
                    name,
                    partitions,
                });
                let request = ListOffsetsRequest {
                    replica_id: NodeId::NONE,
                    isolation_level: cluster.reads_committed.into(),
                    topics,
                    ..Default::default()
                };
                for topic in cluster.call(leader, &request)?.topics {
                    for found in topic.partitions {
                        let partition = TopicPartition::new(&topic.name, found.partition_index);
                        check_code!(found needs Describe, "cannot list offsets of {partition}")?;
                        offsets.insert(partition, found.offset);
                    }
                }
            }
            let is_complete = partitions.iter().all(|it| offsets.contains_key(it));
            is_complete.then_some(offsets).ok_or(Error::Incomplete)
        })
    }

    /// One attempt to sort the parts of a request by the broker that they must go to.
    pub(super) fn by_leader<'a, T>(
        &mut self,
        parts: impl IntoIterator<Item = (&'a TopicPartition, T)>,
    ) -> Result<BTreeMap<NodeId, Vec<(&'a TopicPartition, T)>>> {
        let mut leaders = BTreeMap::<_, Vec<_>>::new();
        for part in parts {
            leaders.entry(self.leader(part.0)?).or_default().push(part);
        }
        Ok(leaders)
    }
}

/// Nests the parts of a request under their topics, as the protocol does.
pub(super) fn by_topic<'a, T, Nested>(
    parts: impl IntoIterator<Item = (&'a TopicPartition, T)>,
    nest: impl Fn(String, Vec<T>) -> Nested,
) -> Vec<Nested> {
    let mut topics = BTreeMap::<&str, Vec<T>>::new();
    for (partition, part) in parts {
        topics.entry(&partition.topic).or_default().push(part);
    }
    topics
        .into_iter()
        .map(|(name, parts)| nest(name.into(), parts))
        .collect()
}
