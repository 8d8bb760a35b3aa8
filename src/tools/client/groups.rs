//! Requests about groups and their offsets. Each is retried as [`Cluster::retry`] says.

use std::collections::BTreeMap;

use bytes::Bytes;

use super::admin::only;
use super::partitions::by_topic;
use super::{Cluster, Offsets, Result, TopicPartition, check, check_code};
use crate::ids::{LeaderEpoch, Offset};
use crate::protocol::messages::*;
use crate::protocol::{DecodeError, ErrorCode};

/// In whose name a commit is made.
#[derive(Clone, Debug)]
pub struct Generation {
    pub id: i32,
    pub member_id: String,
}

impl Generation {
    /// For a commit from outside the group, which only an empty group accepts.
    pub const NONE: Self = Self {
        id: -1,
        member_id: String::new(),
    };
}

impl Cluster {
    /// The groups of all brokers, sorted by id.
    pub fn list_groups(&mut self) -> Result<Vec<ListedGroup>> {
        let mut groups = Vec::new();
        for broker in self.brokers()? {
            groups.extend(self.retry(|cluster| {
                let response = cluster.call(broker, &ListGroupsRequest::default())?;
                check_code!(response, "cannot list the groups of broker {broker}")?;
                Ok(response.groups)
            })?);
        }
        groups.sort_by(|left, right| left.group_id.cmp(&right.group_id));
        Ok(groups)
    }

    pub fn delete_group(&mut self, group: &str) -> Result<()> {
        let request = DeleteGroupsRequest {
            groups_names: vec![group.into()],
        };
        self.retry(|cluster| {
            let code = only(cluster.call_coordinator(group, &request)?.results)?.error_code;
            check(code, || match code {
                ErrorCode::GROUP_ID_NOT_FOUND => "it does not exist".into(),
                ErrorCode::NON_EMPTY_GROUP => "it still has members; stop them first".into(),
                _ => "the broker refused".into(),
            })
            .map_err(|error| error.needing("Delete"))
        })
    }

    pub fn committed_offsets(&mut self, group: &str) -> Result<Offsets> {
        let commits = self.commits(group)?.into_iter();
        Ok((commits.map(|(partition, (offset, _))| (partition, offset))).collect())
    }

    /// Each committed offset with its leader epoch, or -1.
    pub fn commits(
        &mut self,
        group: &str,
    ) -> Result<BTreeMap<TopicPartition, (Offset, LeaderEpoch)>> {
        let request = OffsetFetchRequest {
            group_id: group.into(),
            ..Default::default()
        };
        let failure = || format!("cannot read the offsets of group '{group}'");
        self.retry(|cluster| {
            let response = cluster.call_coordinator(group, &request)?;
            check(response.error_code, failure).map_err(|error| error.needing("Describe"))?;
            let mut offsets = BTreeMap::new();
            for topic in response.topics {
                for found in topic.partitions {
                    check(found.error_code, failure)?;
                    if found.committed_offset.is_some() {
                        let partition = TopicPartition::new(&topic.name, found.partition_index);
                        offsets.insert(
                            partition,
                            (found.committed_offset, found.committed_leader_epoch),
                        );
                    }
                }
            }
            Ok(offsets)
        })
    }

    pub fn commit_offsets(
        &mut self,
        group: &str,
        generation: &Generation,
        offsets: &Offsets,
    ) -> Result<()> {
        let commits = offsets.iter().map(|(partition, &committed_offset)| {
            let commit = OffsetCommitRequestPartition {
                partition_index: partition.partition,
                committed_offset,
                committed_metadata: Some(String::new()),
                ..Default::default()
            };
            (partition, commit)
        });
        let request = OffsetCommitRequest {
            group_id: group.into(),
            generation_id_or_member_epoch: generation.id,
            member_id: generation.member_id.clone(),
            topics: by_topic(commits, |name, partitions| OffsetCommitRequestTopic {
                name,
                partitions,
                ..Default::default()
            }),
            ..Default::default()
        };
        self.retry(|cluster| {
            for topic in cluster.call_coordinator(group, &request)?.topics {
                for result in topic.partitions {
                    let partition = TopicPartition::new(&topic.name, result.partition_index);
                    check_code!(
                        result needs Read,
                        "cannot commit the offset of {partition} for group '{group}'"
                    )?;
                }
            }
            Ok(())
        })
    }

    /// Returns each partition's outcome.
    pub fn delete_offsets(
        &mut self,
        group: &str,
        partitions: &[TopicPartition],
    ) -> Result<BTreeMap<TopicPartition, ErrorCode>> {
        let part = |partition_index| OffsetDeleteRequestPartition { partition_index };
        let wanted = partitions.iter().map(|it| (it, part(it.partition)));
        let request = OffsetDeleteRequest {
            group_id: group.into(),
            topics: by_topic(wanted, |name, partitions| OffsetDeleteRequestTopic {
                name,
                partitions,
            }),
        };
        self.retry(|cluster| {
            let response = cluster.call_coordinator(group, &request)?;
            check_code!(response needs Delete, "cannot delete offsets of group '{group}'")?;
            let mut outcomes = BTreeMap::new();
            for topic in response.topics {
                for result in topic.partitions {
                    let partition = TopicPartition::new(&topic.name, result.partition_index);
                    outcomes.insert(partition, result.error_code);
                }
            }
            Ok(outcomes)
        })
    }
}

/// The partitions in a consumer's encoded assignment. A member that has none yet has no bytes.
pub fn assigned_partitions(
    assignment: &Bytes,
) -> std::result::Result<Vec<TopicPartition>, DecodeError> {
    if assignment.is_empty() {
        return Ok(Vec::new());
    }
    let assignment: ConsumerProtocolAssignment = read_consumer_protocol(assignment)?;
    let topics = assignment.assigned_partitions.iter();
    let partitions = topics.flat_map(|topic| {
        topic
            .partitions
            .iter()
            .map(|&partition| TopicPartition::new(&topic.topic, partition))
    });
    Ok(partitions.collect())
}
