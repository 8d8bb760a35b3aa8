//! EndTxn (key 26).

use crate::ids::{ProducerEpoch, ProducerId};
use crate::protocol::{ErrorCode, message};

message! {
    pub struct EndTxnRequest {
        transactional_id: String,
        producer_id: ProducerId,
        producer_epoch: ProducerEpoch,
        committed: bool,
    }

    pub struct EndTxnResponse {
        throttle_time_ms: i32,
        error_code: ErrorCode,
        producer_id: ProducerId [5..] = ProducerId::NONE,
        producer_epoch: ProducerEpoch [5..] = ProducerEpoch::NONE,
    }
}
