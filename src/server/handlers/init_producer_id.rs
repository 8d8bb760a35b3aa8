//! InitProducerId (key 22), for idempotent producers. Transactions are not served.

use std::ops::RangeInclusive;
use std::sync::Once;

use crate::protocol::ErrorCode;
use crate::protocol::messages::{InitProducerIdRequest, InitProducerIdResponse};
use crate::server::Context;
use crate::server::access::{Operation, Target};

pub const VERSIONS: RangeInclusive<i16> = 0..=5;

pub async fn handle(context: &Context, request: InitProducerIdRequest) -> InitProducerIdResponse {
    let has_half_an_identity = (request.producer_id == -1) != (request.producer_epoch == -1);
    let outcome = match request.transactional_id.as_deref() {
        _ if has_half_an_identity => Err(ErrorCode::INVALID_REQUEST),
        None => match authorize(context) {
            Ok(()) => context.controller().new_producer_id().await,
            Err(code) => Err(code),
        },
        Some("") => Err(ErrorCode::INVALID_REQUEST),
        Some(_) => {
            // The answer has no room for a message, and clients retry most other codes for ever.
            static EXPLAINED: Once = Once::new();
            EXPLAINED.call_once(|| {
                tracing::warn!(
                    "a producer with a transactional.id was refused: Skidway has no transactions"
                )
            });
            Err(ErrorCode::TRANSACTIONAL_ID_AUTHORIZATION_FAILED)
        }
    };
    match outcome {
        Ok(producer_id) => InitProducerIdResponse {
            producer_id,
            producer_epoch: 0,
            ..Default::default()
        },
        Err(error_code) => InitProducerIdResponse {
            error_code,
            producer_epoch: -1,
            ..Default::default()
        },
    }
}

fn authorize(context: &Context) -> Result<(), ErrorCode> {
    let access = context.access();
    if access.may_write_somewhere() {
        return Ok(());
    }
    access.permit(Operation::IdempotentWrite, Target::Cluster)
}
