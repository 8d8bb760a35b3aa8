//! DescribeProducers (key 61).

use super::TransactionTopic;
use crate::ids::{LeaderEpoch, Offset, ProducerId, Timestamp};
use crate::protocol::{ErrorCode, message};

message! {
    pub struct DescribeProducersRequest {
        topics: Vec<TransactionTopic>,
    }

    pub struct DescribeProducersResponse {
        throttle_time_ms: i32,
        topics: Vec<DescribeProducersTopic>,
    }

    pub struct DescribeProducersTopic {
        name: String,
        partitions: Vec<DescribeProducersPartition>,
    }

    pub struct DescribeProducersPartition {
        partition_index: i32,
        error_code: ErrorCode,
        error_message: Option<String>,
        active_producers: Vec<ProducerState>,
    }

    pub struct ProducerState {
        producer_id: ProducerId,
        producer_epoch: i32,
        last_sequence: i32 = -1,
        last_timestamp: Timestamp = Timestamp::NONE,
        coordinator_epoch: LeaderEpoch,
        current_txn_start_offset: Offset = Offset::NONE,
    }
}
