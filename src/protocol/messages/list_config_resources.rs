//! ListConfigResources (key 74). Version 0 lists only the subscriptions of client metrics.

use crate::protocol::{ErrorCode, message};

message! {
    pub struct ListConfigResourcesRequest {
        resource_types: Vec<i8> [1..],
    }

    pub struct ListConfigResourcesResponse {
        throttle_time_ms: i32,
        error_code: ErrorCode,
        config_resources: Vec<ListedConfigResource>,
    }

    pub struct ListedConfigResource {
        resource_name: String,
        resource_type: i8 [1..] = 16,
    }
}
