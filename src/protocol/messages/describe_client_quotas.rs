//! DescribeClientQuotas (key 48).

use crate::protocol::{ErrorCode, message};

message! {
    pub struct DescribeClientQuotasRequest {
        components: Vec<QuotaFilter>,
        strict: bool,
    }

    pub struct QuotaFilter {
        entity_type: String,
        match_type: i8,
        name: Option<String>,
    }

    pub struct DescribeClientQuotasResponse {
        throttle_time_ms: i32,
        error_code: ErrorCode,
        error_message: Option<String>,
        entries: Option<Vec<QuotaEntry>>,
    }

    pub struct QuotaEntry {
        entity: Vec<QuotaEntity>,
        values: Vec<QuotaValue>,
    }

    pub struct QuotaEntity {
        entity_type: String,
        entity_name: Option<String>,
    }

    pub struct QuotaValue {
        key: String,
        float_bits: i64,
    }
}
