//! SaslAuthenticate (key 36), out of place. A real login happens in `connection::login`.

use std::ops::RangeInclusive;

use crate::protocol::ErrorCode;
use crate::protocol::messages::{SaslAuthenticateRequest, SaslAuthenticateResponse};
use crate::server::Context;

pub const VERSIONS: RangeInclusive<i16> = 0..=2;

pub async fn handle(_: &Context, _: SaslAuthenticateRequest) -> SaslAuthenticateResponse {
    SaslAuthenticateResponse {
        error_code: ErrorCode::ILLEGAL_SASL_STATE,
        error_message: Some("This connection has logged in, or its listener has no SASL.".into()),
        ..Default::default()
    }
}
