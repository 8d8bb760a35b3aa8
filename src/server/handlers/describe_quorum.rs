//! DescribeQuorum (key 55). A node alone is a quorum of one.

use super::admin;
use crate::controller::MemberStatus;
use crate::host;
use crate::ids::{LeaderEpoch, Offset, Timestamp};
use crate::metadata::METADATA_TOPIC;
use crate::protocol::messages::{
    DescribeQuorumRequest, DescribeQuorumResponse, QuorumListener, QuorumNode, QuorumPartition,
    QuorumReplica, QuorumTopic,
};
use crate::protocol::{ErrorCode, Refusal};
use crate::server::Context;
use crate::server::access::Operation;

pub async fn handle(
    context: &Context,
    request: DescribeQuorumRequest,
) -> Result<DescribeQuorumResponse, Refusal> {
    admin::require(context, Operation::Describe)?;
    let is_for_the_quorum = matches!(&request.topics[..], [topic] if topic.topic_name == METADATA_TOPIC
        && topic.partitions.iter().map(|partition| partition.partition_index).eq([0]));
    if !is_for_the_quorum {
        return Ok(no_such_quorum(request));
    }
    let status = context.controller().describe_quorum().await?;
    let now = host::now_ms();
    let replica = |member: &MemberStatus| {
        let heard = (member.silence_ms).map(|ms| Timestamp(now.0.saturating_sub_unsigned(ms)));
        let has_caught_up = member.log_end >= Some(status.committed);
        QuorumReplica {
            replica_id: member.node,
            replica_directory_id: member.directory,
            log_end_offset: Offset(member.log_end.map_or(-1, |end| end as i64)),
            last_fetch_timestamp: heard.unwrap_or(Timestamp::NONE),
            last_caught_up_timestamp: heard.filter(|_| has_caught_up).unwrap_or(Timestamp::NONE),
        }
    };
    let members = |is_voter| {
        let members = status.members.iter();
        members.filter(move |member| member.is_voter == is_voter)
    };
    let partition = QuorumPartition {
        leader_id: status.leader,
        leader_epoch: LeaderEpoch(status.term as i32),
        high_watermark: Offset(status.committed as i64),
        current_voters: members(true).map(replica).collect(),
        observers: members(false).map(replica).collect(),
        ..Default::default()
    };
    Ok(DescribeQuorumResponse {
        topics: vec![QuorumTopic {
            topic_name: METADATA_TOPIC.into(),
            partitions: vec![partition],
        }],
        nodes: members(true).map(node).collect(),
        ..Default::default()
    })
}

fn no_such_quorum(request: DescribeQuorumRequest) -> DescribeQuorumResponse {
    let topics = request.topics.into_iter().map(|topic| {
        let partitions = topic.partitions.iter().map(|asked| QuorumPartition {
            partition_index: asked.partition_index,
            error_code: ErrorCode::UNKNOWN_TOPIC_OR_PARTITION,
            ..Default::default()
        });
        QuorumTopic {
            partitions: partitions.collect(),
            topic_name: topic.topic_name,
        }
    });
    DescribeQuorumResponse {
        topics: topics.collect(),
        ..Default::default()
    }
}

fn node(member: &MemberStatus) -> QuorumNode {
    let listeners = member.address.iter().map(|address| QuorumListener {
        name: "CONTROLLER".into(),
        host: address.host.clone(),
        port: address.port,
    });
    QuorumNode {
        node_id: member.node,
        listeners: listeners.collect(),
    }
}
