//! SaslHandshake (key 17).

use crate::protocol::{ErrorCode, message};

message! {
    pub struct SaslHandshakeRequest {
        mechanism: String,
    }

    pub struct SaslHandshakeResponse {
        error_code: ErrorCode,
        mechanisms: Vec<String>,
    }
}
