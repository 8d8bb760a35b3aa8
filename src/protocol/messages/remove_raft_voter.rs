//! RemoveRaftVoter (key 81).

use uuid::Uuid;

use crate::ids::NodeId;
use crate::protocol::{ErrorCode, message};

message! {
    pub struct RemoveRaftVoterRequest {
        cluster_id: Option<String>,
        voter_id: NodeId,
        voter_directory_id: Uuid,
    }

    pub struct RemoveRaftVoterResponse {
        throttle_time_ms: i32,
        error_code: ErrorCode,
        error_message: Option<String>,
    }
}
