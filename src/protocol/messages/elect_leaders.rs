//! ElectLeaders (key 43).

use crate::protocol::{ErrorCode, message};

message! {
    pub struct ElectLeadersRequest {
        election_type: i8 [1..],
        topic_partitions: Option<Vec<ElectLeadersTopic>>,
        timeout_ms: i32 = 60_000,
    }

    pub struct ElectLeadersTopic {
        topic: String,
        partitions: Vec<i32>,
    }

    pub struct ElectLeadersResponse {
        throttle_time_ms: i32,
        error_code: ErrorCode [1..],
        replica_election_results: Vec<ReplicaElectionResult>,
    }

    pub struct ReplicaElectionResult {
        topic: String,
        partition_result: Vec<PartitionElectionResult>,
    }

    pub struct PartitionElectionResult {
        partition_id: i32,
        error_code: ErrorCode,
        error_message: Option<String>,
    }
}
