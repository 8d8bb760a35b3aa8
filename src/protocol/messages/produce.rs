//! Produce (key 0).

use uuid::Uuid;

use crate::ids::{LeaderEpoch, NodeId, Offset, Timestamp};
use crate::protocol::{ErrorCode, Records, message};

message! {
    pub struct ProduceRequest {
        transactional_id: Option<String> [3..],
        acks: i16,
        timeout_ms: i32,
        topic_data: Vec<TopicProduceData>,
    }

    pub struct TopicProduceData {
        name: String [0..=12],
        topic_id: Uuid [13..],
        partition_data: Vec<PartitionProduceData>,
    }

    pub struct PartitionProduceData {
        index: i32,
        records: Records,
    }

    pub struct ProduceResponse {
        responses: Vec<TopicProduceResponse>,
        throttle_time_ms: i32 [1..],
        node_endpoints: Vec<NodeEndpoint> [10.., tag 0],
    }

    pub struct TopicProduceResponse {
        name: String [0..=12],
        topic_id: Uuid [13..],
        partition_responses: Vec<PartitionProduceResponse>,
    }

    pub struct PartitionProduceResponse {
        index: i32,
        error_code: ErrorCode,
        base_offset: Offset,
        log_append_time_ms: Timestamp [2..] = Timestamp::NONE,
        log_start_offset: Offset [5..] = Offset::NONE,
        record_errors: Vec<BatchIndexAndErrorMessage> [8..],
        error_message: Option<String> [8..],
        current_leader: LeaderIdAndEpoch [10.., tag 0],
    }

    pub struct BatchIndexAndErrorMessage {
        batch_index: i32,
        batch_index_error_message: Option<String>,
    }

    pub struct LeaderIdAndEpoch {
        leader_id: NodeId = NodeId::NONE,
        leader_epoch: LeaderEpoch = LeaderEpoch::NONE,
    }

    pub struct NodeEndpoint {
        node_id: NodeId,
        host: String,
        port: i32,
        rack: Option<String>,
    }
}
