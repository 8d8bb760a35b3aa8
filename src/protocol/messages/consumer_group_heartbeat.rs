//! ConsumerGroupHeartbeat (key 68). A null field is one that has not changed.

use uuid::Uuid;

use crate::protocol::{ErrorCode, message};

message! {
    pub struct ConsumerGroupHeartbeatRequest {
        group_id: String,
        member_id: String,
        member_epoch: i32,
        instance_id: Option<String>,
        rack_id: Option<String>,
        rebalance_timeout_ms: i32 = -1,
        subscribed_topic_names: Option<Vec<String>>,
        subscribed_topic_regex: Option<String> [1..],
        server_assignor: Option<String>,
        topic_partitions: Option<Vec<PartitionsOfTopic>>,
    }

    pub struct PartitionsOfTopic {
        topic_id: Uuid,
        partitions: Vec<i32>,
    }

    pub struct ConsumerGroupHeartbeatResponse {
        throttle_time_ms: i32,
        error_code: ErrorCode,
        error_message: Option<String>,
        member_id: Option<String>,
        member_epoch: i32,
        heartbeat_interval_ms: i32,
        assignment: Option<ConsumerAssignment>,
    }

    pub struct ConsumerAssignment {
        topic_partitions: Vec<PartitionsOfTopic>,
    }
}
