//! DescribeProducers (key 61).

use super::TransactionTopic;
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
        producer_id: i64,
        producer_epoch: i32,
        last_sequence: i32 = -1,
        last_timestamp: i64 = -1,
        coordinator_epoch: i32,
        current_txn_start_offset: i64 = -1,
    }
}
