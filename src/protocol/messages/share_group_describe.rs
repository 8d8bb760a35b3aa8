//! ShareGroupDescribe (key 77).

use super::DescribedAssignment;
use crate::protocol::{ErrorCode, message};

message! {
    pub struct ShareGroupDescribeRequest {
        group_ids: Vec<String>,
        include_authorized_operations: bool,
    }

    pub struct ShareGroupDescribeResponse {
        throttle_time_ms: i32,
        groups: Vec<DescribedShareGroup>,
    }

    pub struct DescribedShareGroup {
        error_code: ErrorCode,
        error_message: Option<String>,
        group_id: String,
        group_state: String,
        group_epoch: i32,
        assignment_epoch: i32,
        assignor_name: String,
        members: Vec<DescribedShareMember>,
        authorized_operations: i32 = i32::MIN,
    }

    pub struct DescribedShareMember {
        member_id: String,
        rack_id: Option<String>,
        member_epoch: i32,
        client_id: String,
        client_host: String,
        subscribed_topic_names: Vec<String>,
        assignment: DescribedAssignment,
    }
}
