//! UnregisterBroker (key 64).

use crate::ids::NodeId;
use crate::protocol::{ErrorCode, message};

message! {
    pub struct UnregisterBrokerRequest {
        broker_id: NodeId,
    }

    pub struct UnregisterBrokerResponse {
        throttle_time_ms: i32,
        error_code: ErrorCode,
        error_message: Option<String>,
    }
}
