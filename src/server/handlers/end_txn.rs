//! EndTxn (key 26). It is answered once the outcome is durable, and the markers follow.

use crate::protocol::ErrorCode;
use crate::protocol::messages::{EndTxnRequest, EndTxnResponse};
use crate::server::Context;
use crate::server::access::Operation;
use crate::txn::Producer;

pub async fn handle(
    context: &Context,
    request: EndTxnRequest,
) -> Result<EndTxnResponse, ErrorCode> {
    let (id, is_commit) = (request.transactional_id, request.committed);
    let producer = Producer {
        id: request.producer_id,
        epoch: request.producer_epoch,
    };
    context.permit_transaction(Operation::Write, &id)?;
    let shard = context.shard();
    let ended = shard.on_transaction(id, move |coordinator, id, now_ms| {
        coordinator.end(id, producer, is_commit, now_ms)
    });
    let ended = ended.await;
    // A retry is answered without a write, so no follower vouches for it. A coordinator that
    // has been replaced would take the end of a later transaction for such a retry.
    context.check_lease()?;
    ended?;
    Ok(Default::default())
}
