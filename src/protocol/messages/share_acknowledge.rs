//! ShareAcknowledge (key 79).

use bytes::Bytes;
use uuid::Uuid;

use super::{LeaderIdAndEpoch, NodeEndpoint};
use crate::ids::Offset;
use crate::protocol::{ErrorCode, message};

pub mod acknowledge_type {
    /// The offset has no record.
    pub const GAP: u8 = 0;
    pub const ACCEPT: u8 = 1;
    pub const RELEASE: u8 = 2;
    pub const REJECT: u8 = 3;
    pub const RENEW: u8 = 4;
}

message! {
    pub struct ShareAcknowledgeRequest {
        group_id: Option<String>,
        member_id: Option<String>,
        share_session_epoch: i32,
        is_renew_ack: bool [2..],
        topics: Vec<ShareTopic>,
        /// Ours: what a share coordinator tells a leader, in place of all the rest.
        with_dead_letters: Vec<SharePartitionName> [2.., tag 10_000],
    }

    pub struct SharePartitionName {
        group_id: String,
        topic_id: Uuid,
        partition_index: i32,
    }

    pub struct ShareTopic {
        topic_id: Uuid,
        partitions: Vec<ShareTopicPartition>,
    }

    pub struct ShareTopicPartition {
        partition_index: i32,
        acknowledgement_batches: Vec<AcknowledgementBatch>,
    }

    pub struct AcknowledgementBatch {
        first_offset: Offset,
        last_offset: Offset,
        /// One for all the offsets, or one for each. Kafka's array of `int8` has the layout of bytes.
        acknowledge_types: Bytes,
    }

    pub struct ShareAcknowledgeResponse {
        throttle_time_ms: i32,
        error_code: ErrorCode,
        error_message: Option<String>,
        acquisition_lock_timeout_ms: i32 [2..],
        responses: Vec<ShareAcknowledgeTopicResponse>,
        node_endpoints: Vec<NodeEndpoint>,
    }

    pub struct ShareAcknowledgeTopicResponse {
        topic_id: Uuid,
        partitions: Vec<ShareAcknowledgePartitionData>,
    }

    pub struct ShareAcknowledgePartitionData {
        partition_index: i32,
        error_code: ErrorCode,
        error_message: Option<String>,
        current_leader: LeaderIdAndEpoch,
    }
}
