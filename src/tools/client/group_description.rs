//! A group's state and members, whichever protocol it uses.

use super::admin::only;
use super::{Cluster, Error, Result, TopicPartition, assigned_partitions, check_code};
use crate::protocol::ErrorCode;
use crate::protocol::messages::*;

pub struct GroupDescription {
    pub id: String,
    pub state: String,
    pub assignor: String,
    /// Only a group of the consumer protocol has these.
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
    /// The rest is known only in a group of the consumer protocol.
    pub epoch: i32,
    pub target: Vec<TopicPartition>,
    pub is_classic: bool,
}

impl Cluster {
    /// `None` if there is no such group.
    pub fn describe_group(&mut self, group: &str) -> Result<Option<GroupDescription>> {
        self.retry(|cluster| match cluster.describe_classic_group(group)? {
            None => cluster.describe_consumer_group(group),
            found => Ok(found),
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
        let group = match self.call_coordinator(id, &request) {
            Err(Error::Unsupported { .. }) => return Ok(None),
            response => only(response?.groups)?,
        };
        if let ErrorCode::GROUP_ID_NOT_FOUND
        | ErrorCode::INVALID_GROUP_ID
        | ErrorCode::UNSUPPORTED_VERSION = group.error_code
        {
            return Ok(None);
        }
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
        });
        Ok(Some(GroupDescription {
            id: group.group_id,
            state: group.group_state,
            assignor: group.assignor_name,
            epochs: Some(GroupEpochs {
                group: group.group_epoch,
                target: group.assignment_epoch,
            }),
            members: members.collect(),
        }))
    }
}

fn partitions(assignment: &DescribedAssignment) -> Vec<TopicPartition> {
    let partitions = assignment.topic_partitions.iter().flat_map(|topic| {
        (topic.partitions.iter()).map(|&index| TopicPartition::new(&topic.topic_name, index))
    });
    partitions.collect()
}
