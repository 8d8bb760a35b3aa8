//! Has a transaction's coordinator add partitions to it, or in `transaction.version` 1 say whether
//! they were added. A write to any other would get no marker, and hold up the partition's
//! `read_committed` consumers for ever.

use std::rc::Rc;

use super::transactions::{Confirm, check_coordinates, is_final};
use crate::coordinator::Batchable;
use crate::ids::{LeaderEpoch, NodeId};
use crate::metrics::Stage;
use crate::partition::{Partition, VerificationGuard};
use crate::protocol::ErrorCode;
use crate::protocol::messages::{AddPartitionsToTxnTransaction, TransactionTopic};
use crate::server::Context;
use crate::shard::Location;
use crate::txn::{Producer, TransactionVersion};

/// A partition that a transaction is about to write to.
pub struct Write<'a> {
    pub topic: &'a str,
    pub location: Location,
    pub sequence: i32,
}

/// A guard for each write whose partition is in the producer's transaction, or else the code that
/// [`verify`] gives. The coordinator is asked only before a transaction's first write to one.
pub async fn guards(
    context: &Context,
    id: &str,
    producer: Producer,
    version: TransactionVersion,
    writes: &[Write<'_>],
) -> Vec<Result<VerificationGuard, ErrorCode>> {
    let adds_partition = version == TransactionVersion::Two;
    let take = move |partition: Rc<Partition>, sequence| async move {
        let mut guard = partition.start_verification(producer.id, producer.epoch, sequence)?;
        guard.adds_partition = adds_partition;
        Ok(guard)
    };
    let items = (writes.iter()).map(|write| (Ok(write.location), write.sequence));
    let mut guards = context.shard().on_partitions(items, take).await;
    let firsts = guards.iter_mut().zip(writes);
    let firsts = Vec::from_iter(firsts.filter(|(guard, _)| guard.is_ok_and(|it| !it.is_open)));
    if !firsts.is_empty() && (adds_partition || context.image().config().verifies_transactions) {
        let topics = firsts.chunk_by(|left, right| left.1.topic == right.1.topic);
        let topics = topics.map(|same| TransactionTopic {
            name: same[0].1.topic.into(),
            partitions: Vec::from_iter(same.iter().map(|(_, write)| write.location.id.index)),
        });
        let guards = firsts.iter().filter_map(|(guard, _)| guard.as_ref().ok());
        let coordinator_epoch = guards.map(|guard| guard.coordinator_epoch).max();
        let question = AddPartitionsToTxnTransaction {
            transactional_id: id.into(),
            producer_id: producer.id,
            producer_epoch: producer.epoch,
            verify_only: !adds_partition,
            topics: topics.collect(),
            coordinator_epoch: coordinator_epoch.unwrap_or(LeaderEpoch::NONE),
        };
        context.lap(Stage::Check);
        let codes = verify(context, question).await;
        // For the coordinator's record, and for the last transaction's markers.
        context.lap(Stage::Sync);
        for ((guard, _), code) in firsts.into_iter().zip(codes) {
            if code.is_error() {
                *guard = Err(code);
            }
        }
    }
    guards
}

/// A code for each partition, in their order: `TRANSACTION_ABORTABLE` if it was not added, and
/// `COORDINATOR_NOT_AVAILABLE` if there is no telling now.
async fn verify(context: &Context, question: AddPartitionsToTxnTransaction) -> Vec<ErrorCode> {
    let shard = context.shard();
    let location = shard.locate_transaction(&question.transactional_id).ok();
    let state = location.and_then(|location| shard.replicas.state_of(location.id));
    let outcomes = match state.map_or(NodeId::NONE, |state| state.leader) {
        NodeId::NONE => vec![ErrorCode::NOT_COORDINATOR; question.partition_count()],
        node if node == shard.config.node_id => verify_here(context, question).await,
        node => {
            let batcher = &shard.coordinators.verifications;
            (batcher.send(&shard.peers, shard.replicas.applied(), node, question)).await
        }
    };
    let for_the_producer = |code: ErrorCode| match code {
        ErrorCode::PRODUCER_FENCED => ErrorCode::INVALID_PRODUCER_EPOCH,
        ErrorCode::CLUSTER_AUTHORIZATION_FAILED => ErrorCode::INVALID_TXN_STATE,
        ErrorCode::CONCURRENT_TRANSACTIONS => code,
        // The coordinator has yet to hear of another of the partitions.
        ErrorCode::OPERATION_NOT_ATTEMPTED => ErrorCode::COORDINATOR_NOT_AVAILABLE,
        _ if code.is_retriable() => ErrorCode::COORDINATOR_NOT_AVAILABLE,
        _ => code,
    };
    outcomes.into_iter().map(for_the_producer).collect()
}

/// The coordinator's side.
pub async fn verify_here(
    context: &Context,
    question: AddPartitionsToTxnTransaction,
) -> Vec<ErrorCode> {
    let count = question.partition_count();
    let producer = Producer {
        id: question.producer_id,
        epoch: question.producer_epoch,
    };
    let (id, topics) = (question.transactional_id, question.topics);
    let answer = (context.shard()).on_transaction(id.clone(), move |coordinator, id, now_ms| {
        if !question.verify_only {
            coordinator.add_partitions(id, producer, &topics, TransactionVersion::Two, now_ms)?;
        }
        let added = coordinator.verify(id, producer, &topics)?;
        Ok((added, coordinator.has_batches()))
    });
    let code = |is_added| match is_added {
        true => ErrorCode::NONE,
        false => ErrorCode::TRANSACTION_ABORTABLE,
    };
    let (codes, has_written) = match answer.await {
        Ok((added, has_written)) => (Vec::from_iter(added.into_iter().map(code)), has_written),
        Err(error) => (vec![error.into(); count], false),
    };
    // A refusal ends the producer's transaction. An approval does harm only if a successor has ended
    // it: a later marker makes the asker's guard void, and of an earlier one it has told.
    let confirm = match codes.iter().copied().any(is_final) {
        true => Confirm::Always,
        false if has_written => Confirm::Never,
        false => Confirm::IfBefore(question.coordinator_epoch),
    };
    match check_coordinates(context, &id, confirm).await {
        Ok(()) => codes,
        Err(code) => vec![code; count],
    }
}
