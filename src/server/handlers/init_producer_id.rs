//! InitProducerId (key 22), for idempotent and transactional producers.

use crate::ids::{ProducerEpoch, ProducerId};
use crate::protocol::ErrorCode;
use crate::protocol::messages::{InitProducerIdRequest, InitProducerIdResponse};
use crate::server::Context;
use crate::server::access::{Operation, Target};
use crate::txn::Producer;

pub async fn handle(
    context: &Context,
    request: InitProducerIdRequest,
) -> Result<InitProducerIdResponse, ErrorCode> {
    let producer = init(context, request).await?;
    Ok(InitProducerIdResponse {
        producer_id: producer.id,
        producer_epoch: producer.epoch,
        ..Default::default()
    })
}

async fn init(context: &Context, request: InitProducerIdRequest) -> Result<Producer, ErrorCode> {
    let (id, access) = (request.transactional_id, context.access());
    match &id {
        Some(id) => context.permit_transaction(Operation::Write, id)?,
        None if access.may_write_somewhere() => {}
        None => access.permit(Operation::IdempotentWrite, Target::Cluster)?,
    }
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
        let issued = (context.shard()).on_transaction(id.clone(), move |ids, id, now_ms| {
            ids.init(id, timeout_ms, current, unused_id, now_ms)
        });
        match issued.await? {
            Some(producer) => return Ok(producer),
            None => unused_id = Some(context.controller().new_producer_id().await?),
        }
    }
}
