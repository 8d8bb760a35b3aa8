//! AddPartitionsToTxn (key 24). From version 4 it is how nodes ask whether a partition was added.

use std::iter::repeat;

use futures_util::{StreamExt, stream};

use super::transactions::results;
use super::verification::verify_here;
use crate::metadata::TRANSACTIONS_TOPIC;
use crate::protocol::ErrorCode;
use crate::protocol::messages::{
    AddPartitionsToTxnRequest, AddPartitionsToTxnResponse, AddPartitionsToTxnResult,
    AddPartitionsToTxnTransaction, TransactionTopic, TransactionTopicResult,
};
use crate::server::Context;
use crate::server::access::{Operation, Target};
use crate::txn::Producer;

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
            verify_only: false,
            topics: request.v3_and_below_topics,
        };
        response.results_by_topic_v3_and_below = add(context, transaction).await;
    } else {
        (context.access()).permit(Operation::ClusterAction, Target::Cluster)?;
        let serve = async |transaction: AddPartitionsToTxnTransaction| AddPartitionsToTxnResult {
            transactional_id: transaction.transactional_id.clone(),
            topic_results: match transaction.verify_only {
                true => verify(context, transaction).await,
                false => add(context, transaction).await,
            },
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
    if let Err(code) = context.permit_transaction(Operation::Write, &id) {
        return answer(&topics, repeat(code));
    }
    let (access, mut refusals) = (context.access(), Vec::new());
    for topic in &topics {
        let mut permitted = access.permit(Operation::Write, Target::Topic(&topic.name));
        if topic.name == TRANSACTIONS_TOPIC {
            permitted = permitted.and(Err(ErrorCode::INVALID_TOPIC_EXCEPTION));
        }
        refusals.extend(topic.partitions.iter().map(|&index| {
            (permitted.and_then(|()| context.shard().locate_by_name(&topic.name, index))).err()
        }));
    }
    if refusals.iter().any(Option::is_some) {
        let code = |refusal: Option<_>| refusal.unwrap_or(ErrorCode::OPERATION_NOT_ATTEMPTED);
        return answer(&topics, refusals.into_iter().map(code));
    }
    let producer = Producer {
        id: transaction.producer_id,
        epoch: transaction.producer_epoch,
    };
    let added = topics.clone();
    let shard = context.shard();
    let outcome = shard.on_transaction(id, move |coordinator, id, now_ms| {
        coordinator.add_partitions(id, producer, &added, now_ms)
    });
    let code = outcome.await.map_or_else(Into::into, |()| ErrorCode::NONE);
    answer(&topics, repeat(code))
}

async fn verify(
    context: &Context,
    transaction: AddPartitionsToTxnTransaction,
) -> Vec<TransactionTopicResult> {
    let topics = transaction.topics.clone();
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
