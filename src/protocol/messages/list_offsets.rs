//! ListOffsets (key 2).

use uuid::Uuid;

use crate::ids::{LeaderEpoch, NodeId, Offset, Timestamp};
use crate::protocol::{ErrorCode, message};

message! {
    pub struct ListOffsetsRequest {
        replica_id: NodeId,
        isolation_level: i8 [2..],
        topics: Vec<ListOffsetsTopic>,
        timeout_ms: i32 [10..],
        /// Ours: what a group's coordinator asks a leader, in place of `topics`.
        lag_questions: Vec<LagQuestion> [10.., tag 10_000],
    }

    pub struct LagQuestion {
        topic_id: Uuid,
        partition_index: i32,
        /// Where to look for a timestamp, or -1 for none.
        offset: Offset,
    }

    pub struct LagAnswer {
        log_start_offset: Offset,
        /// -1 if this node cannot tell.
        high_watermark: Offset = Offset::NONE,
        timestamp: Timestamp,
    }

    pub struct ListOffsetsTopic {
        name: String,
        partitions: Vec<ListOffsetsPartition>,
    }

    pub struct ListOffsetsPartition {
        partition_index: i32,
        current_leader_epoch: LeaderEpoch [4..] = LeaderEpoch::NONE,
        timestamp: Timestamp,
        max_num_offsets: i32 [0] = 1,
    }

    pub struct ListOffsetsResponse {
        throttle_time_ms: i32 [2..],
        topics: Vec<ListOffsetsTopicResponse>,
        lag_answers: Vec<LagAnswer> [10.., tag 10_000],
    }

    pub struct ListOffsetsTopicResponse {
        name: String,
        partitions: Vec<ListOffsetsPartitionResponse>,
    }

    pub struct ListOffsetsPartitionResponse {
        partition_index: i32,
        error_code: ErrorCode,
        old_style_offsets: Vec<Offset> [0],
        timestamp: Timestamp [1..] = Timestamp::NONE,
        offset: Offset [1..] = Offset::NONE,
        leader_epoch: LeaderEpoch [4..] = LeaderEpoch::NONE,
    }
}
