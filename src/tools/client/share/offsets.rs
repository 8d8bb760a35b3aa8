//! Requests about a share group's start offsets. Each is retried as [`Cluster::retry`] says.

use std::collections::BTreeMap;

use crate::ids::{LeaderEpoch, Offset};
use crate::protocol::ErrorCode;
use crate::protocol::messages::*;
use crate::tools::client::admin::only;
use crate::tools::client::partitions::by_topic;
use crate::tools::client::{Cluster, Offsets, Result, TopicPartition, check_reason};

/// How far a share group has come in a partition. Nothing is known until a member has fetched.
pub struct ShareOffset {
    /// That of the first record that is not done with.
    pub start: Option<Offset>,
    pub leader_epoch: Option<LeaderEpoch>,
    pub lag: Option<i64>,
}

impl Cluster {
    pub fn share_offsets(&mut self, group: &str) -> Result<BTreeMap<TopicPartition, ShareOffset>> {
        let request = DescribeShareGroupOffsetsRequest {
            groups: vec![DescribeShareGroupOffsetsRequestGroup {
                group_id: group.into(),
                topics: None,
            }],
        };
        self.retry(|cluster| {
            let answer = only(cluster.call_coordinator(group, &request)?.groups)?;
            if answer.error_code == ErrorCode::GROUP_ID_NOT_FOUND {
                return Ok(BTreeMap::new());
            }
            check_reason!(answer needs Describe, "cannot read the offsets of group '{group}'")?;
            let mut offsets = BTreeMap::new();
            for topic in answer.topics {
                for found in topic.partitions {
                    let partition = TopicPartition::new(&topic.topic_name, found.partition_index);
                    check_reason!(found needs Describe, "cannot read the offset of group '{group}' in {partition}")?;
                    let offset = ShareOffset {
                        start: Some(found.start_offset).filter(|it| it.is_some()),
                        leader_epoch: Some(found.leader_epoch).filter(|it| it.is_some()),
                        lag: Some(found.lag).filter(|lag| *lag >= 0),
                    };
                    offsets.insert(partition, offset);
                }
            }
            Ok(offsets)
        })
    }

    /// Those that the group has.
    pub fn start_offsets(&mut self, group: &str) -> Result<Offsets> {
        let offsets = self.share_offsets(group)?.into_iter();
        Ok((offsets.filter_map(|(partition, it)| Some((partition, it.start?)))).collect())
    }

    /// The group must have no members. It is made if it does not exist.
    pub fn set_start_offsets(&mut self, group: &str, offsets: &Offsets) -> Result<()> {
        let parts = offsets.iter().map(|(partition, &start_offset)| {
            let partition_index = partition.partition;
            (
                partition,
                AlterShareGroupOffsetsRequestPartition {
                    partition_index,
                    start_offset,
                },
            )
        });
        let request = AlterShareGroupOffsetsRequest {
            group_id: group.into(),
            topics: by_topic(parts, |topic_name, partitions| {
                AlterShareGroupOffsetsRequestTopic {
                    topic_name,
                    partitions,
                }
            }),
        };
        self.retry(|cluster| {
            let response = cluster.call_coordinator(group, &request)?;
            check_reason!(response needs Read, "cannot set the offsets of share group '{group}'")?;
            for topic in response.responses {
                for result in topic.partitions {
                    let partition = TopicPartition::new(&topic.topic_name, result.partition_index);
                    check_reason!(result needs Read, "cannot set the offset of group '{group}' in {partition}")?;
                }
            }
            Ok(())
        })
    }

    /// Deletes them in whole topics, and returns each topic's outcome.
    pub fn delete_start_offsets(
        &mut self,
        group: &str,
        topics: &[&str],
    ) -> Result<BTreeMap<String, ErrorCode>> {
        let named = |name: &&str| DeleteShareGroupOffsetsRequestTopic {
            topic_name: (*name).into(),
        };
        let request = DeleteShareGroupOffsetsRequest {
            group_id: group.into(),
            topics: topics.iter().map(named).collect(),
        };
        self.retry(|cluster| {
            let response = cluster.call_coordinator(group, &request)?;
            check_reason!(response needs Delete, "cannot delete offsets of group '{group}'")?;
            let topics = response.responses.into_iter();
            Ok(topics.map(|it| (it.topic_name, it.error_code)).collect())
        })
    }
}
