//! AlterClientQuotas (key 49).

use super::QuotaEntity;
use crate::protocol::{ErrorCode, message};

message! {
    pub struct AlterClientQuotasRequest {
        entries: Vec<QuotaAlteration>,
        validate_only: bool,
    }

    pub struct QuotaAlteration {
        entity: Vec<QuotaEntity>,
        ops: Vec<QuotaOperation>,
    }

    pub struct QuotaOperation {
        key: String,
        float_bits: i64,
        remove: bool,
    }

    pub struct AlterClientQuotasResponse {
        throttle_time_ms: i32,
        entries: Vec<QuotaAlterationResult>,
    }

    pub struct QuotaAlterationResult {
        error_code: ErrorCode,
        error_message: Option<String>,
        entity: Vec<QuotaEntity>,
    }
}
