//! AddOffsetsToTxn (key 25): adds the group's partition of `__consumer_offsets` to a transaction.

use super::find_coordinator::ensure_topic;
use crate::metadata::OFFSETS_TOPIC;
use crate::protocol::ErrorCode;
use crate::protocol::messages::{
    AddOffsetsToTxnRequest, AddOffsetsToTxnResponse, TransactionTopic,
};
use crate::server::Context;
use crate::server::access::{Operation, Target};
use crate::txn::{Producer, TransactionVersion};

pub async fn handle(
    context: &Context,
    request: AddOffsetsToTxnRequest,
) -> Result<AddOffsetsToTxnResponse, ErrorCode> {
    context.permit_transaction(Operation::Write, &request.transactional_id)?;
    (context.access()).permit(Operation::Read, Target::Group(&request.group_id))?;
    // A producer looks for the group's coordinator only after this.
    (ensure_topic(context, OFFSETS_TOPIC).await).map_err(|refusal| refusal.code)?;
    let shard = context.shard();
    let topics = [TransactionTopic {
        name: OFFSETS_TOPIC.into(),
        partitions: vec![shard.locate_group(&request.group_id)?.id.index],
    }];
    let producer = Producer {
        id: request.producer_id,
        epoch: request.producer_epoch,
    };
    let added = shard.on_transaction(request.transactional_id, move |coordinator, id, now_ms| {
        coordinator.add_partitions(id, producer, &topics, TransactionVersion::One, now_ms)
    });
    added.await?;
    Ok(Default::default())
}
