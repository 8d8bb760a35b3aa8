//! OffsetForLeaderEpoch (key 23).

use crate::ids::{LeaderEpoch, NodeId, Offset};
use crate::protocol::{ErrorCode, message};

message! {
    pub struct OffsetForLeaderEpochRequest {
        replica_id: NodeId [3..] = NodeId(-2),
        topics: Vec<OffsetForLeaderTopic>,
    }

    pub struct OffsetForLeaderTopic {
        topic: String,
        partitions: Vec<OffsetForLeaderPartition>,
    }

    pub struct OffsetForLeaderPartition {
        partition: i32,
        current_leader_epoch: LeaderEpoch [2..] = LeaderEpoch::NONE,
        leader_epoch: LeaderEpoch,
    }

    pub struct OffsetForLeaderEpochResponse {
        throttle_time_ms: i32 [2..],
        topics: Vec<OffsetForLeaderTopicResult>,
    }

    pub struct OffsetForLeaderTopicResult {
        topic: String,
        partitions: Vec<EpochEndOffset>,
    }

    pub struct EpochEndOffset {
        error_code: ErrorCode,
        partition: i32,
        leader_epoch: LeaderEpoch [1..] = LeaderEpoch::NONE,
        end_offset: Offset = Offset::NONE,
    }
}
