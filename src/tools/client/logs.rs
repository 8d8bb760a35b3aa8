//! Requests about what partitions store: their sizes, and deleting their oldest records.

use std::collections::BTreeMap;

use super::partitions::by_topic;
use super::{Cluster, Error, Offsets, Result, TopicPartition, check_code};
use crate::ids::NodeId;
use crate::protocol::messages::*;

impl Cluster {
    /// One attempt to learn the bytes that a broker's replicas of these partitions take.
    pub fn replica_sizes<'a>(
        &mut self,
        broker: NodeId,
        partitions: impl IntoIterator<Item = &'a TopicPartition>,
    ) -> Result<BTreeMap<TopicPartition, u64>> {
        let parts = partitions.into_iter().map(|it| (it, it.partition));
        let topics = by_topic(parts, |topic, partitions| DescribableLogDirTopic {
            topic,
            partitions,
        });
        let request = DescribeLogDirsRequest {
            topics: Some(topics),
            ..Default::default()
        };
        let response = self.call(broker, &request)?;
        check_code!(response needs Describe, "cannot read the sizes on broker {broker}")?;
        let mut sizes = BTreeMap::new();
        for topic in response.results.into_iter().flat_map(|it| it.topics) {
            for found in topic.partitions.iter().filter(|it| !it.is_future_key) {
                let partition = TopicPartition::new(&topic.name, found.partition_index);
                sizes.insert(partition, found.partition_size.max(0) as u64);
            }
        }
        Ok(sizes)
    }

    /// Deletes the records before these offsets. Each partition that is done leaves `pending`.
    pub fn delete_records(&mut self, pending: &mut Offsets) -> Result<()> {
        self.retry(|cluster| {
            let wanted = pending.clone();
            let parts = wanted.iter().map(|(partition, &offset)| {
                let part = DeleteRecordsPartition {
                    partition_index: partition.partition,
                    offset,
                };
                (partition, part)
            });
            let mut failures = Vec::new();
            for (leader, parts) in cluster.by_leader(parts)? {
                let request = DeleteRecordsRequest {
                    topics: by_topic(parts, |name, partitions| DeleteRecordsTopic {
                        name,
                        partitions,
                    }),
                    timeout_ms: cluster.options().broker_timeout_ms(),
                };
                for topic in cluster.call(leader, &request)?.topics {
                    for result in topic.partitions {
                        let partition = TopicPartition::new(&topic.name, result.partition_index);
                        match check_code!(result needs Delete, "cannot delete records of {partition}") {
                            Ok(()) => drop(pending.remove(&partition)),
                            Err(error) => failures.push(error),
                        }
                    }
                }
            }
            match failures.into_iter().min_by_key(Error::is_retriable) {
                Some(error) => Err(error),
                None => pending.is_empty().then_some(()).ok_or(Error::Incomplete),
            }
        })
    }
}
