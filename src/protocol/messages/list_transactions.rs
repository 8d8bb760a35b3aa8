//! ListTransactions (key 66).

use crate::ids::ProducerId;
use crate::protocol::{ErrorCode, message};

message! {
    pub struct ListTransactionsRequest {
        state_filters: Vec<String>,
        producer_id_filters: Vec<ProducerId>,
        duration_filter: i64 [1..] = -1,
        transactional_id_pattern: Option<String> [2..],
    }

    pub struct ListTransactionsResponse {
        throttle_time_ms: i32,
        error_code: ErrorCode,
        unknown_state_filters: Vec<String>,
        transaction_states: Vec<ListedTransaction>,
    }

    pub struct ListedTransaction {
        transactional_id: String,
        producer_id: ProducerId,
        transaction_state: String,
    }
}
