//! AddPartitionsToTxn (key 24). From version 4 it is how nodes add or verify a write's
//! partitions, once they have checked the producer's rights.

use std::iter::repeat;

use futures_util::{StreamExt, stream};

use super::transactions::results;
use super::verification::verify_here;
use crate::metadata::{SHARE_STATE_TOPIC, TRANSACTIONS_TOPIC};
use crate::protocol::ErrorCode;
use crate::protocol::messages::{
    AddPartitionsToTxnRequest, AddPartitionsToTxnResponse, AddPartitionsToTxnResult,
    AddPartitionsToTxnTransaction, TransactionTopic, TransactionTopicResult,
};
use crate::server::Context;
use crate::server::access::{Operation, Target};
use crate::txn::{Producer, TransactionVersion};

const FIRST_FOR_NODES: i16 = 4;
const TRANSACTIONS_AT_ONCE: usize = 256;

pub async fn handle(
    context: &Context,
    request: AddPartitionsToTxnRequest,
) -> Result<AddPartitionsToTxnResponse, ErrorCode> {
    let mut response = AddPartitionsToTxnResponse::default();
    if context.version < FIRST_FOR_NODES {
        let transaction = AddPartitionsToTxnTransaction {
            transactional_id: request.v3_and_below_transactional_id,
            producer_id: request.v3_and_below_producer_id,
            producer_epoch: request.v3_and_below_producer_epoch,
            topics: request.v3_and_below_topics,
            ..Default::default()
        };
        response.results_by_topic_v3_and_below = add(context, transaction).await;
    } else {
        (context.access()).permit(Operation::ClusterAction, Target::Cluster)?;
        let serve = async |transaction: AddPartitionsToTxnTransaction| AddPartitionsToTxnResult {
            transactional_id: transaction.transactional_id.clone(),
            topic_results: serve_node(context, transaction).await,
        };
        let serving = stream::iter(request.transactions).map(serve);
        response.results_by_transaction = serving.buffered(TRANSACTIONS_AT_ONCE).collect().await;
    }
    Ok(response)
}

/// Adds all the partitions or none.
async fn add(
    context: &Context,
    transaction: AddPartitionsToTxnTransaction,
) -> Vec<TransactionTopicResult> {
    let (id, topics) = (transaction.transactional_id, transaction.topics);
    let access = context.access();
    if let Err(code) = access.permit(Operation::Write, Target::TransactionalId(&id)) {
        return answer(&topics, repeat(code));
    }
    let permit = |name: &str| access.permit(Operation::Write, Target::Topic(name));
    if let Some(refusal) = refuse(context, &topics, permit) {
        return refusal;
    } else if id.is_empty() {
        return answer(&topics, repeat(ErrorCode::INVALID_REQUEST));
    }
    let producer = Producer {
        id: transaction.producer_id,
        epoch: transaction.producer_epoch,
    };
    let added = topics.clone();
    let shard = context.shard();
    let outcome = shard.on_transaction(id, move |coordinator, id, now_ms| {
        coordinator.add_partitions(id, producer, &added, TransactionVersion::One, now_ms)
    });
    let code = outcome.await.map_or_else(Into::into, |()| ErrorCode::NONE);
    answer(&topics, repeat(code))
}

/// The answer, if any of the partitions cannot be added.
fn refuse(
    context: &Context,
    topics: &[TransactionTopic],
    permit: impl Fn(&str) -> Result<(), ErrorCode>,
) -> Option<Vec<TransactionTopicResult>> {
    let mut refusals = Vec::new();
    for topic in topics {
        let mut permitted = permit(&topic.name);
        if matches!(&*topic.name, TRANSACTIONS_TOPIC | SHARE_STATE_TOPIC) {
            permitted = permitted.and(Err(ErrorCode::INVALID_TOPIC_EXCEPTION));
        }
        refusals.extend(topic.partitions.iter().map(|&index| {
            (permitted.and_then(|()| context.shard().locate_by_name(&topic.name, index))).err()
        }));
    }
    let code = |refusal: &Option<_>| refusal.unwrap_or(ErrorCode::OPERATION_NOT_ATTEMPTED);
    (refusals.iter().any(Option::is_some)).then(|| answer(topics, refusals.iter().map(code)))
}

async fn serve_node(
    context: &Context,
    transaction: AddPartitionsToTxnTransaction,
) -> Vec<TransactionTopicResult> {
    let topics = transaction.topics.clone();
    if transaction.transactional_id.is_empty() {
        return answer(&topics, repeat(ErrorCode::INVALID_REQUEST));
    } else if !transaction.verify_only
        && let Some(refusal) = refuse(context, &topics, |_| Ok(()))
    {
        return refusal;
    }
    let codes = verify_here(context, transaction).await;
    answer(&topics, codes.into_iter())
}

fn answer(
    topics: &[TransactionTopic],
    mut codes: impl Iterator<Item = ErrorCode>,
) -> Vec<TransactionTopicResult> {
    let answer =
        |it: &TransactionTopic| results(&it.name, it.partitions.iter().copied(), &mut codes);
    topics.iter().map(answer).collect()
}
