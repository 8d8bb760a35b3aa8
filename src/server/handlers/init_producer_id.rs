//! InitProducerId (key 22), for idempotent and transactional producers.

use std::ops::RangeInclusive;

use crate::ids::{ProducerEpoch, ProducerId};
use crate::protocol::ErrorCode;
use crate::protocol::messages::{InitProducerIdRequest, InitProducerIdResponse};
use crate::server::Context;
use crate::server::access::{Operation, Target};
use crate::txn::Producer;

pub const VERSIONS: RangeInclusive<i16> = 0..=5;

pub async fn handle(context: &Context, request: InitProducerIdRequest) -> InitProducerIdResponse {
    let outcome = init(context, request).await;
    InitProducerIdResponse {
        error_code: outcome.err().unwrap_or_default(),
        producer_id: outcome.map_or(ProducerId::NONE, |producer| producer.id),
        producer_epoch: outcome.map_or(ProducerEpoch::NONE, |producer| producer.epoch),
        ..Default::default()
    }
}

async fn init(context: &Context, request: InitProducerIdRequest) -> Result<Producer, ErrorCode> {
    let id = request.transactional_id;
    (id.as_ref()).map_or_else(
        || authorize(context),
        |id| context.permit_transaction(Operation::Write, id),
    )?;
    let current = match (request.producer_id, request.producer_epoch) {
        (ProducerId::NONE, ProducerEpoch::NONE) => None,
        (ProducerId::NONE, _) | (_, ProducerEpoch::NONE) => return Err(ErrorCode::INVALID_REQUEST),
        (id, epoch) => Some(Producer { id, epoch }),
    };
    let Some(id) = id else {
        let id = context.controller().new_producer_id().await?;
        let epoch = ProducerEpoch::ZERO;
        return Ok(Producer { id, epoch });
    };
    let (timeout_ms, mut unused_id) = (request.transaction_timeout_ms, None);
    loop {
        let issued = context
            .shard()
            .on_transaction(id.clone(), move |coordinator, id, now_ms| {
                coordinator.init(id, timeout_ms, current, unused_id, now_ms)
            });
        match issued.await? {
            Some(producer) => return Ok(producer),
            None => unused_id = Some(context.controller().new_producer_id().await?),
        }
    }
}

fn authorize(context: &Context) -> Result<(), ErrorCode> {
    let access = context.access();
    if access.may_write_somewhere() {
        return Ok(());
    }
    access.permit(Operation::IdempotentWrite, Target::Cluster)
}
