//! TxnOffsetCommit (key 28).

use uuid::Uuid;

use super::TransactionPartitionResult;
use crate::ids::{LeaderEpoch, Offset, ProducerEpoch, ProducerId};
use crate::protocol::message;

message! {
    pub struct TxnOffsetCommitRequest {
        transactional_id: String,
        group_id: String,
        producer_id: ProducerId,
        producer_epoch: ProducerEpoch,
        generation_id: i32 [3..] = -1,
        member_id: String [3..],
        group_instance_id: Option<String> [3..],
        topics: Vec<TxnOffsetCommitRequestTopic>,
    }

    pub struct TxnOffsetCommitRequestTopic {
        name: String [0..=5],
        topic_id: Uuid [6..],
        partitions: Vec<TxnOffsetCommitRequestPartition>,
    }

    pub struct TxnOffsetCommitRequestPartition {
        partition_index: i32,
        committed_offset: Offset,
        committed_leader_epoch: LeaderEpoch [2..] = LeaderEpoch::NONE,
        committed_metadata: Option<String>,
    }

    pub struct TxnOffsetCommitResponse {
        throttle_time_ms: i32,
        topics: Vec<TxnOffsetCommitResponseTopic>,
    }

    pub struct TxnOffsetCommitResponseTopic {
        name: String [0..=5],
        topic_id: Uuid [6..],
        partitions: Vec<TransactionPartitionResult>,
    }
}
