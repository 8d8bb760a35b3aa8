//! AddRaftVoter (key 80).

use uuid::Uuid;

use super::QuorumListener;
use crate::ids::NodeId;
use crate::protocol::{ErrorCode, message};

message! {
    pub struct AddRaftVoterRequest {
        cluster_id: Option<String>,
        timeout_ms: i32,
        voter_id: NodeId,
        voter_directory_id: Uuid,
        listeners: Vec<QuorumListener>,
        ack_when_committed: bool [1..] = true,
    }

    pub struct AddRaftVoterResponse {
        throttle_time_ms: i32,
        error_code: ErrorCode,
        error_message: Option<String>,
    }
}
