//! SaslHandshake (key 17), out of place. A real login happens in `connection::login`.

use std::ops::RangeInclusive;

use crate::protocol::ErrorCode;
use crate::protocol::messages::{SaslHandshakeRequest, SaslHandshakeResponse};
use crate::server::Context;

pub const VERSIONS: RangeInclusive<i16> = 0..=1;

pub async fn handle(_: &Context, _: SaslHandshakeRequest) -> SaslHandshakeResponse {
    SaslHandshakeResponse {
        error_code: ErrorCode::ILLEGAL_SASL_STATE,
        mechanisms: Vec::new(),
    }
}
