//! DeleteGroups (key 42).

use crate::protocol::{ErrorCode, message};

message! {
    pub struct DeleteGroupsRequest {
        groups_names: Vec<String>,
    }

    pub struct DeleteGroupsResponse {
        throttle_time_ms: i32,
        results: Vec<DeletableGroupResult>,
    }

    pub struct DeletableGroupResult {
        group_id: String,
        error_code: ErrorCode,
        error_message: Option<String> [3..],
    }
}
