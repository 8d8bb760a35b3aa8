//! DescribeQuorum (key 55).

use uuid::Uuid;

use crate::ids::{LeaderEpoch, NodeId, Offset, Timestamp};
use crate::protocol::{ErrorCode, message};

message! {
    pub struct DescribeQuorumRequest {
        topics: Vec<DescribeQuorumTopic>,
    }

    pub struct DescribeQuorumTopic {
        topic_name: String,
        partitions: Vec<DescribeQuorumPartition>,
    }

    pub struct DescribeQuorumPartition {
        partition_index: i32,
    }

    pub struct DescribeQuorumResponse {
        error_code: ErrorCode,
        error_message: Option<String> [2..],
        topics: Vec<QuorumTopic>,
        nodes: Vec<QuorumNode> [2..],
    }

    pub struct QuorumTopic {
        topic_name: String,
        partitions: Vec<QuorumPartition>,
    }

    pub struct QuorumPartition {
        partition_index: i32,
        error_code: ErrorCode,
        error_message: Option<String> [2..],
        leader_id: NodeId,
        leader_epoch: LeaderEpoch,
        high_watermark: Offset,
        current_voters: Vec<QuorumReplica>,
        observers: Vec<QuorumReplica>,
    }

    pub struct QuorumReplica {
        replica_id: NodeId,
        replica_directory_id: Uuid [2..],
        log_end_offset: Offset,
        last_fetch_timestamp: Timestamp [1..] = Timestamp::NONE,
        last_caught_up_timestamp: Timestamp [1..] = Timestamp::NONE,
    }

    pub struct QuorumNode {
        node_id: NodeId,
        listeners: Vec<QuorumListener>,
    }

    pub struct QuorumListener {
        name: String,
        host: String,
        port: u16,
    }
}
