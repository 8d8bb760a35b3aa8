//! AddPartitionsToTxn (key 24). Versions from 4 are for nodes.

use crate::ids::{LeaderEpoch, ProducerEpoch, ProducerId};
use crate::protocol::{ErrorCode, message};

message! {
    pub struct AddPartitionsToTxnRequest {
        transactions: Vec<AddPartitionsToTxnTransaction> [4..],
        v3_and_below_transactional_id: String [0..=3],
        v3_and_below_producer_id: ProducerId [0..=3],
        v3_and_below_producer_epoch: ProducerEpoch [0..=3],
        v3_and_below_topics: Vec<TransactionTopic> [0..=3],
    }

    pub struct AddPartitionsToTxnTransaction {
        transactional_id: String,
        producer_id: ProducerId,
        producer_epoch: ProducerEpoch,
        verify_only: bool,
        topics: Vec<TransactionTopic>,
        /// Skidway's own: the latest coordinator epoch in these partitions' markers of the producer.
        coordinator_epoch: LeaderEpoch [4.., tag 10000] = LeaderEpoch::NONE,
    }

    /// This and its result serve every request about transactions.
    pub struct TransactionTopic {
        name: String,
        partitions: Vec<i32>,
    }

    pub struct AddPartitionsToTxnResponse {
        throttle_time_ms: i32,
        error_code: ErrorCode [4..],
        results_by_transaction: Vec<AddPartitionsToTxnResult> [4..],
        results_by_topic_v3_and_below: Vec<TransactionTopicResult> [0..=3],
    }

    pub struct AddPartitionsToTxnResult {
        transactional_id: String,
        topic_results: Vec<TransactionTopicResult>,
    }

    pub struct TransactionTopicResult {
        name: String,
        partitions: Vec<TransactionPartitionResult>,
    }

    pub struct TransactionPartitionResult {
        partition_index: i32,
        error_code: ErrorCode,
    }
}
