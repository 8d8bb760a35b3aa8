//! AddOffsetsToTxn (key 25).

use crate::ids::{ProducerEpoch, ProducerId};
use crate::protocol::{ErrorCode, message};

message! {
    pub struct AddOffsetsToTxnRequest {
        transactional_id: String,
        producer_id: ProducerId,
        producer_epoch: ProducerEpoch,
        group_id: String,
    }

    pub struct AddOffsetsToTxnResponse {
        throttle_time_ms: i32,
        error_code: ErrorCode,
    }
}
