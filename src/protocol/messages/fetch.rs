//! Fetch (key 1).

use uuid::Uuid;

use super::{LeaderIdAndEpoch, NodeEndpoint};
use crate::ids::{LeaderEpoch, NodeId, Offset, ProducerId};
use crate::protocol::{ErrorCode, Records, message};

message! {
    pub struct FetchRequest {
        cluster_id: Option<String> [12.., tag 0],
        replica_id: NodeId [0..=14] = NodeId::NONE,
        replica_state: ReplicaState [15.., tag 1],
        max_wait_ms: i32,
        min_bytes: i32,
        max_bytes: i32 [3..] = i32::MAX,
        isolation_level: i8 [4..],
        session_id: i32 [7..],
        session_epoch: i32 [7..] = -1,
        topics: Vec<FetchTopic>,
        forgotten_topics_data: Vec<ForgottenTopic> [7..],
        rack_id: String [11..],
    }

    pub struct ReplicaState {
        replica_id: NodeId = NodeId::NONE,
        replica_epoch: i64 = -1,
    }

    pub struct FetchTopic {
        topic: String [0..=12],
        topic_id: Uuid [13..],
        partitions: Vec<FetchPartition>,
    }

    pub struct FetchPartition {
        partition: i32,
        current_leader_epoch: LeaderEpoch [9..] = LeaderEpoch::NONE,
        fetch_offset: Offset,
        last_fetched_epoch: LeaderEpoch [12..] = LeaderEpoch::NONE,
        log_start_offset: Offset [5..] = Offset::NONE,
        partition_max_bytes: i32,
        replica_directory_id: Uuid [17.., tag 0],
        high_watermark: Offset [18.., tag 1] = Offset::MAX,
        /// Skidway's own. A follower that fetches ahead of its disk says how far that has got.
        safe_offset: Offset [15.., tag 10_000] = Offset::MAX,
    }

    pub struct ForgottenTopic {
        topic: String [7..=12],
        topic_id: Uuid [13..],
        partitions: Vec<i32>,
    }

    pub struct FetchResponse {
        throttle_time_ms: i32 [1..],
        error_code: ErrorCode [7..],
        session_id: i32 [7..],
        responses: Vec<FetchableTopicResponse>,
        node_endpoints: Vec<NodeEndpoint> [16.., tag 0],
    }

    pub struct FetchableTopicResponse {
        topic: String [0..=12],
        topic_id: Uuid [13..],
        partitions: Vec<PartitionData>,
    }

    pub struct PartitionData {
        partition_index: i32,
        error_code: ErrorCode,
        high_watermark: Offset,
        last_stable_offset: Offset [4..] = Offset::NONE,
        log_start_offset: Offset [5..] = Offset::NONE,
        diverging_epoch: DivergingEpoch [12.., tag 0],
        current_leader: LeaderIdAndEpoch [12.., tag 1],
        snapshot_id: SnapshotId [12.., tag 2],
        aborted_transactions: Option<Vec<AbortedTransaction>> [4..],
        preferred_read_replica: NodeId [11..] = NodeId::NONE,
        records: Records,
    }

    pub struct DivergingEpoch {
        epoch: LeaderEpoch = LeaderEpoch::NONE,
        end_offset: Offset = Offset::NONE,
    }

    pub struct SnapshotId {
        end_offset: Offset = Offset::NONE,
        epoch: LeaderEpoch = LeaderEpoch::NONE,
    }

    pub struct AbortedTransaction {
        producer_id: ProducerId,
        first_offset: Offset,
    }
}

/// The epoch of a session's next request. It wraps round to 1, since 0 asks for a new session.
pub fn next_session_epoch(epoch: i32) -> i32 {
    epoch.checked_add(1).unwrap_or(1)
}
