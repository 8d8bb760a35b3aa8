//! SaslAuthenticate (key 36).

use bytes::Bytes;

use crate::protocol::{ErrorCode, message};

message! {
    pub struct SaslAuthenticateRequest {
        auth_bytes: Bytes,
    }

    pub struct SaslAuthenticateResponse {
        error_code: ErrorCode,
        error_message: Option<String>,
        auth_bytes: Bytes,
        session_lifetime_ms: i64 [1..],
    }
}
