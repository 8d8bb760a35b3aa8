//! DescribeQuorum (key 55).

use uuid::Uuid;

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
        leader_id: i32,
        leader_epoch: i32,
        high_watermark: i64,
        current_voters: Vec<QuorumReplica>,
        observers: Vec<QuorumReplica>,
    }

    pub struct QuorumReplica {
        replica_id: i32,
        replica_directory_id: Uuid [2..],
        log_end_offset: i64,
        last_fetch_timestamp: i64 [1..] = -1,
        last_caught_up_timestamp: i64 [1..] = -1,
    }

    pub struct QuorumNode {
        node_id: i32,
        listeners: Vec<QuorumListener>,
    }

    pub struct QuorumListener {
        name: String,
        host: String,
        port: u16,
    }
}
