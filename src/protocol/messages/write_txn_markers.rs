//! WriteTxnMarkers (key 27). The tagged fields are ours: they make a delayed copy harmless.

use super::TransactionTopicResult;
use crate::ids::{LeaderEpoch, ProducerEpoch, ProducerId};
use crate::protocol::message;

message! {
    pub struct WriteTxnMarkersRequest {
        markers: Vec<WritableTxnMarker>,
    }

    pub struct WritableTxnMarker {
        producer_id: ProducerId,
        producer_epoch: ProducerEpoch,
        transaction_result: bool,
        topics: Vec<WritableTxnMarkerTopic>,
        coordinator_epoch: LeaderEpoch,
        transaction_version: i8 [2..],
        /// Rises from one of a producer's transactions to the next.
        serial: i64 [1.., tag 10000] = -1,
    }

    pub struct WritableTxnMarkerTopic {
        name: String,
        partition_indexes: Vec<i32>,
        /// For each partition, the epoch of the leader that the marker is meant for.
        leader_epochs: Vec<LeaderEpoch> [1.., tag 10000],
    }

    pub struct WriteTxnMarkersResponse {
        markers: Vec<WritableTxnMarkerResult>,
    }

    pub struct WritableTxnMarkerResult {
        producer_id: ProducerId,
        topics: Vec<TransactionTopicResult>,
    }
}
