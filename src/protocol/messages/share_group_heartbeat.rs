//! ShareGroupHeartbeat (key 76). A null field is one that has not changed.

use super::ConsumerAssignment;
use crate::protocol::{ErrorCode, message};

message! {
    pub struct ShareGroupHeartbeatRequest {
        group_id: String,
        member_id: String,
        member_epoch: i32,
        rack_id: Option<String>,
        subscribed_topic_names: Option<Vec<String>>,
    }

    pub struct ShareGroupHeartbeatResponse {
        throttle_time_ms: i32,
        error_code: ErrorCode,
        error_message: Option<String>,
        member_id: Option<String>,
        member_epoch: i32,
        heartbeat_interval_ms: i32,
        assignment: Option<ConsumerAssignment>,
    }
}
