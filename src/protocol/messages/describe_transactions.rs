//! DescribeTransactions (key 65).

use super::TransactionTopic;
use crate::ids::{ProducerEpoch, ProducerId, Timestamp};
use crate::protocol::{ErrorCode, message};

message! {
    pub struct DescribeTransactionsRequest {
        transactional_ids: Vec<String>,
    }

    pub struct DescribeTransactionsResponse {
        throttle_time_ms: i32,
        transaction_states: Vec<DescribedTransaction>,
    }

    pub struct DescribedTransaction {
        error_code: ErrorCode,
        transactional_id: String,
        transaction_state: String,
        transaction_timeout_ms: i32,
        transaction_start_time_ms: Timestamp,
        producer_id: ProducerId,
        producer_epoch: ProducerEpoch,
        topics: Vec<TransactionTopic>,
    }
}
