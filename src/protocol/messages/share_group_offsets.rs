//! DescribeShareGroupOffsets, AlterShareGroupOffsets and DeleteShareGroupOffsets (keys 90 to 92).

use uuid::Uuid;

use crate::ids::{LeaderEpoch, Offset};
use crate::protocol::{ErrorCode, message};

message! {
    pub struct DescribeShareGroupOffsetsRequest {
        groups: Vec<DescribeShareGroupOffsetsRequestGroup>,
    }

    pub struct DescribeShareGroupOffsetsRequestGroup {
        group_id: String,
        /// Null asks for all that the group has.
        topics: Option<Vec<DescribeShareGroupOffsetsRequestTopic>>,
    }

    pub struct DescribeShareGroupOffsetsRequestTopic {
        topic_name: String,
        partitions: Vec<i32>,
    }

    pub struct DescribeShareGroupOffsetsResponse {
        throttle_time_ms: i32,
        groups: Vec<DescribeShareGroupOffsetsResponseGroup>,
    }

    pub struct DescribeShareGroupOffsetsResponseGroup {
        group_id: String,
        topics: Vec<DescribeShareGroupOffsetsResponseTopic>,
        error_code: ErrorCode,
        error_message: Option<String>,
    }

    pub struct DescribeShareGroupOffsetsResponseTopic {
        topic_name: String,
        topic_id: Uuid,
        partitions: Vec<DescribeShareGroupOffsetsResponsePartition>,
    }

    pub struct DescribeShareGroupOffsetsResponsePartition {
        partition_index: i32,
        start_offset: Offset,
        leader_epoch: LeaderEpoch,
        lag: i64 [1..] = -1,
        error_code: ErrorCode,
        error_message: Option<String>,
    }

    pub struct AlterShareGroupOffsetsRequest {
        group_id: String,
        topics: Vec<AlterShareGroupOffsetsRequestTopic>,
    }

    pub struct AlterShareGroupOffsetsRequestTopic {
        topic_name: String,
        partitions: Vec<AlterShareGroupOffsetsRequestPartition>,
    }

    pub struct AlterShareGroupOffsetsRequestPartition {
        partition_index: i32,
        start_offset: Offset,
    }

    pub struct AlterShareGroupOffsetsResponse {
        throttle_time_ms: i32,
        error_code: ErrorCode,
        error_message: Option<String>,
        responses: Vec<AlterShareGroupOffsetsResponseTopic>,
    }

    pub struct AlterShareGroupOffsetsResponseTopic {
        topic_name: String,
        topic_id: Uuid,
        partitions: Vec<AlterShareGroupOffsetsResponsePartition>,
    }

    pub struct AlterShareGroupOffsetsResponsePartition {
        partition_index: i32,
        error_code: ErrorCode,
        error_message: Option<String>,
    }

    pub struct DeleteShareGroupOffsetsRequest {
        group_id: String,
        topics: Vec<DeleteShareGroupOffsetsRequestTopic>,
    }

    pub struct DeleteShareGroupOffsetsRequestTopic {
        topic_name: String,
    }

    pub struct DeleteShareGroupOffsetsResponse {
        throttle_time_ms: i32,
        error_code: ErrorCode,
        error_message: Option<String>,
        responses: Vec<DeleteShareGroupOffsetsResponseTopic>,
    }

    pub struct DeleteShareGroupOffsetsResponseTopic {
        topic_name: String,
        topic_id: Uuid,
        error_code: ErrorCode,
        error_message: Option<String>,
    }
}
