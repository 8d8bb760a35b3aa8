//! A group's state and members, whichever protocol it uses.

use super::admin::only;
use super::{Cluster, Error, Result, TopicPartition, assigned_partitions, check_code};
use crate::protocol::ErrorCode;
use crate::protocol::messages::*;

#[derive(Clone, Copy, PartialEq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum GroupType {
    Classic,
    Consumer,
    Share,
    Streams,
}

pub struct GroupDescription {
    pub id: String,
    pub group_type: GroupType,
    pub state: String,
    pub assignor: String,
    /// A classic group has none.
    pub epochs: Option<GroupEpochs>,
    pub members: Vec<MemberDescription>,
}

#[derive(Clone, Copy)]
pub struct GroupEpochs {
    pub group: i32,
    pub target: i32,
}

#[derive(Default)]
pub struct MemberDescription {
    pub id: String,
    pub instance_id: Option<String>,
    pub client_id: String,
    pub host: String,
    pub partitions: Vec<TopicPartition>,
    /// The rest is not known in a classic group.
    pub epoch: i32,
    /// A share group tells of none.
    pub target: Vec<TopicPartition>,
    pub is_classic: bool,
    /// Only in a Streams group.
    pub process_id: String,
    pub tasks: TaskAssignment,
    pub target_tasks: TaskAssignment,
}

impl Cluster {
    /// `None` if there is no such group.
    pub fn describe_group(&mut self, group: &str) -> Result<Option<GroupDescription>> {
        let kinds = [
            Self::describe_classic_group,
            Self::describe_consumer_group,
            Self::describe_share_group,
            Self::describe_streams_group,
        ];
        self.retry(|cluster| {
            let mut answers = kinds.iter().map(|describe| match describe(cluster, group) {
                Err(error) if is_of_another_type(&error) => Ok(None),
                answer => answer,
            });
            answers.find_map(Result::transpose).transpose()
        })
    }

    fn describe_classic_group(&mut self, id: &str) -> Result<Option<GroupDescription>> {
        let request = DescribeGroupsRequest {
            groups: vec![id.into()],
            ..Default::default()
        };
        let group = only(self.call_coordinator(id, &request)?.groups)?;
        check_code!(group needs Describe, "cannot describe group '{id}'")?;
        // Only consumers' assignments have a form that we know.
        let is_of_consumers = group.protocol_type == "consumer";
        let members = group.members.into_iter().map(|member| MemberDescription {
            partitions: (assigned_partitions(&member.member_assignment).ok())
                .filter(|_| is_of_consumers)
                .unwrap_or_default(),
            id: member.member_id,
            instance_id: member.group_instance_id,
            client_id: member.client_id,
            host: member.client_host,
            ..Default::default()
        });
        Ok((group.group_state != "Dead").then(|| GroupDescription {
            id: group.group_id,
            group_type: GroupType::Classic,
            state: group.group_state,
            assignor: group.protocol_data,
            epochs: None,
            members: members.collect(),
        }))
    }

    fn describe_consumer_group(&mut self, id: &str) -> Result<Option<GroupDescription>> {
        let request = ConsumerGroupDescribeRequest {
            group_ids: vec![id.into()],
            ..Default::default()
        };
        let group = only(self.call_coordinator(id, &request)?.groups)?;
        check_code!(group needs Describe, "cannot describe group '{id}'")?;
        let members = group.members.into_iter().map(|member| MemberDescription {
            id: member.member_id,
            instance_id: member.instance_id,
            client_id: member.client_id,
            host: member.client_host,
            partitions: partitions(&member.assignment),
            epoch: member.member_epoch,
            target: partitions(&member.target_assignment),
            is_classic: member.member_type == 0,
            ..Default::default()
        });
        Ok(Some(GroupDescription {
            id: group.group_id,
            group_type: GroupType::Consumer,
            state: group.group_state,
            assignor: group.assignor_name,
            epochs: Some(GroupEpochs {
                group: group.group_epoch,
                target: group.assignment_epoch,
            }),
            members: members.collect(),
        }))
    }

    fn describe_share_group(&mut self, id: &str) -> Result<Option<GroupDescription>> {
        let request = ShareGroupDescribeRequest {
            group_ids: vec![id.into()],
            ..Default::default()
        };
        let group = only(self.call_coordinator(id, &request)?.groups)?;
        check_code!(group needs Describe, "cannot describe group '{id}'")?;
        let members = group.members.into_iter().map(|member| MemberDescription {
            id: member.member_id,
            client_id: member.client_id,
            host: member.client_host,
            partitions: partitions(&member.assignment),
            epoch: member.member_epoch,
            ..Default::default()
        });
        Ok(Some(GroupDescription {
            id: group.group_id,
            group_type: GroupType::Share,
            state: group.group_state,
            assignor: group.assignor_name,
            epochs: Some(GroupEpochs {
                group: group.group_epoch,
                target: group.assignment_epoch,
            }),
            members: members.collect(),
        }))
    }

    fn describe_streams_group(&mut self, id: &str) -> Result<Option<GroupDescription>> {
        let request = StreamsGroupDescribeRequest {
            group_ids: vec![id.into()],
            ..Default::default()
        };
        let group = only(self.call_coordinator(id, &request)?.groups)?;
        check_code!(group needs Describe, "cannot describe group '{id}'")?;
        let subtopologies = (group.topology.and_then(|it| it.subtopologies)).unwrap_or_default();
        let members = group.members.into_iter().map(|member| MemberDescription {
            id: member.member_id,
            instance_id: member.instance_id,
            client_id: member.client_id,
            host: member.client_host,
            partitions: inputs(&member.assignment, &subtopologies),
            epoch: member.member_epoch,
            target: inputs(&member.target_assignment, &subtopologies),
            is_classic: member.is_classic,
            process_id: member.process_id,
            tasks: member.assignment,
            target_tasks: member.target_assignment,
        });
        Ok(Some(GroupDescription {
            id: group.group_id,
            group_type: GroupType::Streams,
            state: group.group_state,
            assignor: group.assignor_name.unwrap_or_default(),
            epochs: Some(GroupEpochs {
                group: group.group_epoch,
                target: group.assignment_epoch,
            }),
            members: members.collect(),
        }))
    }
}

/// Or else there is no such group, or the broker has no such type.
fn is_of_another_type(error: &Error) -> bool {
    matches!(
        error,
        Error::Unsupported { .. }
            | Error::Refused {
                code: ErrorCode::GROUP_ID_NOT_FOUND
                    | ErrorCode::INVALID_GROUP_ID
                    | ErrorCode::UNSUPPORTED_VERSION,
                ..
            }
    )
}

/// The partitions that the active tasks read.
fn inputs(tasks: &TaskAssignment, subtopologies: &[DescribedSubtopology]) -> Vec<TopicPartition> {
    let mut partitions = Vec::new();
    for tasks in &tasks.active_tasks {
        for it in subtopologies
            .iter()
            .filter(|it| it.subtopology_id == tasks.subtopology_id)
        {
            let internal = it.repartition_source_topics.iter().map(|topic| &topic.name);
            for name in it.source_topics.iter().chain(internal) {
                partitions.extend(
                    tasks
                        .partitions
                        .iter()
                        .map(|&index| TopicPartition::new(name, index)),
                );
            }
        }
    }
    partitions
}

fn partitions(assignment: &DescribedAssignment) -> Vec<TopicPartition> {
    let partitions = assignment.topic_partitions.iter().flat_map(|topic| {
        (topic.partitions.iter()).map(|&index| TopicPartition::new(&topic.topic_name, index))
    });
    partitions.collect()
}
