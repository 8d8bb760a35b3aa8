//! ShareFetch (key 78).

use uuid::Uuid;

use super::{LeaderIdAndEpoch, NodeEndpoint, ShareTopic};
use crate::ids::Offset;
use crate::protocol::{ErrorCode, Records, message};

/// The `share_acquire_mode` in which `max_records` is never exceeded.
pub const RECORD_LIMIT_MODE: i8 = 1;

message! {
    pub struct ShareFetchRequest {
        group_id: Option<String>,
        member_id: Option<String>,
        share_session_epoch: i32,
        max_wait_ms: i32,
        min_bytes: i32,
        max_bytes: i32 = i32::MAX,
        max_records: i32,
        batch_size: i32,
        share_acquire_mode: i8 [2..],
        is_renew_ack: bool [2..],
        topics: Vec<ShareTopic>,
        forgotten_topics_data: Vec<ForgottenShareTopic>,
    }

    pub struct ForgottenShareTopic {
        topic_id: Uuid,
        partitions: Vec<i32>,
    }

    pub struct ShareFetchResponse {
        throttle_time_ms: i32,
        error_code: ErrorCode,
        error_message: Option<String>,
        acquisition_lock_timeout_ms: i32,
        responses: Vec<ShareFetchableTopicResponse>,
        node_endpoints: Vec<NodeEndpoint>,
    }

    pub struct ShareFetchableTopicResponse {
        topic_id: Uuid,
        partitions: Vec<SharePartitionData>,
    }

    pub struct SharePartitionData {
        partition_index: i32,
        error_code: ErrorCode,
        error_message: Option<String>,
        acknowledge_error_code: ErrorCode,
        acknowledge_error_message: Option<String>,
        current_leader: LeaderIdAndEpoch,
        records: Records,
        acquired_records: Vec<AcquiredRecords>,
    }

    pub struct AcquiredRecords {
        first_offset: Offset,
        last_offset: Offset,
        delivery_count: i16,
    }
}
