//! EndTxn (key 26). It is answered once the outcome is durable, and the markers follow.

use super::transactions::{Confirm, check_coordinates, is_final};
use crate::protocol::ErrorCode;
use crate::protocol::messages::{EndTxnRequest, EndTxnResponse};
use crate::server::Context;
use crate::server::access::Operation;
use crate::txn::{Producer, TransactionVersion};

const FIRST_THAT_BUMPS: i16 = 5;

pub async fn handle(
    context: &Context,
    request: EndTxnRequest,
) -> Result<EndTxnResponse, ErrorCode> {
    let (id, is_commit) = (&request.transactional_id, request.committed);
    let producer = Producer {
        id: request.producer_id,
        epoch: request.producer_epoch,
    };
    context.permit_transaction(Operation::Write, id)?;
    let version = TransactionVersion::of_request(context.version, FIRST_THAT_BUMPS);
    let mut unused_id = None;
    loop {
        let ending = (context.shard()).on_transaction(id.clone(), move |ids, id, now_ms| {
            let next = match version {
                TransactionVersion::One => {
                    ids.end(id, producer, is_commit, now_ms)?;
                    Some(producer)
                }
                TransactionVersion::Two => {
                    ids.end_and_bump(id, producer, is_commit, unused_id, now_ms)?
                }
            };
            Ok((next, ids.has_batches()))
        });
        let ended = ending.await.map_err(ErrorCode::from);
        // A coordinator that has been replaced would take the end of a later transaction for a
        // retry, or its epoch for a stranger's.
        let confirm = match ended {
            Ok((Some(_), false)) => Confirm::Always,
            Err(code) if is_final(code) => Confirm::Always,
            _ => Confirm::Never,
        };
        check_coordinates(context, id, confirm).await?;
        if let (Some(next), _) = ended? {
            return Ok(EndTxnResponse {
                producer_id: next.id,
                producer_epoch: next.epoch,
                ..Default::default()
            });
        }
        unused_id = Some(context.controller().new_producer_id().await?);
    }
}
