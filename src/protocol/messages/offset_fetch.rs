//! OffsetFetch (key 9). Kafka declares its topics twice, for versions up to 7 and from 8, to one layout.

use uuid::Uuid;

use crate::ids::{LeaderEpoch, Offset};
use crate::protocol::{ErrorCode, message};

message! {
    pub struct OffsetFetchRequest {
        group_id: String [0..=7],
        topics: Option<Vec<OffsetFetchRequestTopic>> [0..=7, nullable 2..],
        groups: Vec<OffsetFetchRequestGroup> [8..],
        require_stable: bool [7..],
    }

    pub struct OffsetFetchRequestGroup {
        group_id: String,
        member_id: Option<String> [9..],
        member_epoch: i32 [9..] = -1,
        topics: Option<Vec<OffsetFetchRequestTopic>>,
    }

    pub struct OffsetFetchRequestTopic {
        name: String [0..=9],
        topic_id: Uuid [10..],
        partition_indexes: Vec<i32>,
    }

    pub struct OffsetFetchResponse {
        throttle_time_ms: i32 [3..],
        topics: Vec<OffsetFetchResponseTopic> [0..=7],
        error_code: ErrorCode [2..=7],
        groups: Vec<OffsetFetchResponseGroup> [8..],
    }

    pub struct OffsetFetchResponseGroup {
        group_id: String,
        topics: Vec<OffsetFetchResponseTopic>,
        error_code: ErrorCode,
    }

    pub struct OffsetFetchResponseTopic {
        name: String [0..=9],
        topic_id: Uuid [10..],
        partitions: Vec<OffsetFetchResponsePartition>,
    }

    /// The default is a partition with no committed offset.
    pub struct OffsetFetchResponsePartition {
        partition_index: i32,
        committed_offset: Offset = Offset::NONE,
        committed_leader_epoch: LeaderEpoch [5..] = LeaderEpoch::NONE,
        metadata: Option<String> = Some(String::new()),
        error_code: ErrorCode,
    }
}

impl OffsetFetchResponsePartition {
    pub fn absent(partition_index: i32, error_code: ErrorCode) -> Self {
        Self {
            partition_index,
            error_code,
            ..Self::default()
        }
    }
}
