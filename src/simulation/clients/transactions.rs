//! A transactional producer. It writes to several partitions and commits an offset, and then
//! commits, aborts, or dies and leaves the transaction to its successor. Each incarnation speaks
//! `transaction.version` 1 or 2.

use super::client::Role;
use super::groups::committed_offset;
use super::producer::Producer;
use super::{AGING, KEPT, Shift, TRUNCATED};
use crate::host::simulated::elapsed;
use crate::ids::Offset;
use crate::protocol::ErrorCode;
use crate::protocol::messages::{
    AddOffsetsToTxnRequest, AddPartitionsToTxnRequest, EndTxnRequest, InitProducerIdRequest,
    TransactionTopic, TxnOffsetCommitRequest, TxnOffsetCommitRequestPartition,
    TxnOffsetCommitRequestTopic,
};
use crate::simulation::checks::{Fate, Outcome, Place};
use crate::simulation::{between, one_in, rest};

const TIMEOUT_MS: i32 = 6000;
/// Its group is named as it is.
const COMMITTED_PLACE: Place = (KEPT, 0);

pub async fn run(shift: &mut Shift) {
    loop {
        let mut producer = take_over(shift).await;
        if !shift.goes_on() {
            return;
        }
        // In version 1, a request that got no answer could join a later transaction, so then it
        // takes a new epoch.
        shift.client.has_request_astray = false;
        while shift.goes_on() && (producer.adds_partitions || !shift.client.has_request_astray) {
            match transact(shift, &mut producer).await {
                Ok(()) => shift.note_round(),
                Err(ErrorCode::NONE) => break,
                Err(
                    code @ (ErrorCode::PRODUCER_FENCED
                    | ErrorCode::INVALID_PRODUCER_EPOCH
                    | ErrorCode::INVALID_TXN_STATE),
                ) => {
                    tracing::debug!("{}: the producer is fenced: {code}", shift.name);
                    break;
                }
                Err(code) => panic!("{} gets {code}", shift.name),
            }
            // Or else the next transaction's first write meets this one's markers.
            if !one_in(3) {
                committed_offset(shift, &shift.name.clone(), COMMITTED_PLACE).await;
                rest(0..=600).await;
            }
        }
    }
}

async fn take_over(shift: &mut Shift) -> Producer {
    let request = InitProducerIdRequest {
        transactional_id: Some(shift.name.clone()),
        transaction_timeout_ms: TIMEOUT_MS,
        ..Default::default()
    };
    let coordinator = (Role::Transaction, &*shift.name);
    let answer = shift
        .client
        .insist(coordinator, 4, request, |answer| answer.error_code)
        .await;
    assert_eq!(
        answer.error_code,
        ErrorCode::NONE,
        "{} gets no id",
        shift.name
    );
    let mut producer = Producer::new(answer.producer_id, answer.producer_epoch);
    producer.adds_partitions = one_in(2);
    producer
}

fn accepted(code: ErrorCode) -> Result<(), ErrorCode> {
    (code == ErrorCode::NONE).then_some(()).ok_or(code)
}

/// It fails with `NONE` if the producer dies.
async fn transact(shift: &mut Shift, producer: &mut Producer) -> Result<(), ErrorCode> {
    let (name, ledger) = (shift.name.clone(), shift.ledger.clone());
    let number = ledger.records.borrow().transactions.len();
    ledger.records.borrow_mut().transactions.push(Outcome::Open);
    tracing::debug!(
        "{name}: transaction {number} begins in epoch {}",
        producer.epoch
    );
    for _ in 0..between(1..=3) {
        let place = shift.any_place();
        if !producer.adds_partitions {
            add_partition(shift, producer, place).await?;
        }
        match producer.send(shift, place, Some(number)).await {
            // As in Kafka, a replica that was filled after the producer's records had been deleted
            // may know it only by a marker. Clients then take a new epoch.
            Err(ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER)
                if [(AGING, 0), TRUNCATED].contains(&place) =>
            {
                Err(ErrorCode::NONE)
            }
            sent => sent,
        }?;
    }
    let commit = ledger
        .commits
        .borrow_mut()
        .begin(&name, COMMITTED_PLACE, Offset(number as i64));
    let settle = |fate| {
        ledger
            .commits
            .borrow_mut()
            .settle(&name, COMMITTED_PLACE, commit, fate)
    };
    settle(Fate::Aborted);
    send_offset(shift, producer, number, commit).await?;
    rest(0..=50).await;
    if one_in(12) {
        tracing::debug!("{name}: transaction {number} is abandoned");
        return Err(ErrorCode::NONE);
    }

    let committed = !one_in(3);
    if committed {
        let outcome = &mut ledger.records.borrow_mut().transactions[number];
        // A consumer may have seen it time out already.
        if *outcome == Outcome::Open {
            *outcome = Outcome::InDoubt;
        }
        settle(Fate::Unknown);
    }
    let request = EndTxnRequest {
        transactional_id: name.clone(),
        producer_id: producer.id,
        producer_epoch: producer.epoch,
        committed,
    };
    let version = if producer.adds_partitions { 5 } else { 3 };
    let answer = shift
        .client
        .insist((Role::Transaction, &name), version, request, |answer| {
            answer.error_code
        })
        .await;
    tracing::debug!(
        "{name}: transaction {number} ends with committed={committed}: {}",
        answer.error_code
    );
    accepted(answer.error_code)?;
    if producer.adds_partitions {
        tracing::debug!("a transaction ends with a new epoch");
        assert_eq!(answer.producer_epoch, producer.epoch.next());
        *producer = Producer::new(answer.producer_id, answer.producer_epoch);
        producer.adds_partitions = true;
    }
    ledger.records.borrow_mut().settle(number, committed);
    if committed {
        settle(Fate::Acknowledged(elapsed()));
    }
    Ok(())
}

async fn add_partition(
    shift: &mut Shift,
    producer: &Producer,
    place: Place,
) -> Result<(), ErrorCode> {
    let request = AddPartitionsToTxnRequest {
        v3_and_below_transactional_id: shift.name.clone(),
        v3_and_below_producer_id: producer.id,
        v3_and_below_producer_epoch: producer.epoch,
        v3_and_below_topics: vec![TransactionTopic {
            name: place.0.into(),
            partitions: vec![place.1],
        }],
        ..Default::default()
    };
    let code = |answer: &crate::protocol::messages::AddPartitionsToTxnResponse| {
        match answer.results_by_topic_v3_and_below[0].partitions[0].error_code {
            // The coordinator has yet to hear of a new partition.
            ErrorCode::UNKNOWN_TOPIC_OR_PARTITION => ErrorCode::COORDINATOR_NOT_AVAILABLE,
            code => code,
        }
    };
    accepted(code(
        &shift
            .client
            .insist((Role::Transaction, &shift.name), 3, request, code)
            .await,
    ))
}

async fn add_group(shift: &mut Shift, producer: &Producer) -> Result<(), ErrorCode> {
    let name = &shift.name;
    let request = AddOffsetsToTxnRequest {
        transactional_id: name.clone(),
        producer_id: producer.id,
        producer_epoch: producer.epoch,
        group_id: name.clone(),
    };
    accepted(
        shift
            .client
            .insist((Role::Transaction, name), 3, request, |answer| {
                answer.error_code
            })
            .await
            .error_code,
    )
}

async fn send_offset(
    shift: &mut Shift,
    producer: &Producer,
    number: usize,
    commit: usize,
) -> Result<(), ErrorCode> {
    if !producer.adds_partitions {
        add_group(shift, producer).await?;
    }
    let (name, version) = (&shift.name, if producer.adds_partitions { 5 } else { 3 });
    let request = TxnOffsetCommitRequest {
        transactional_id: name.clone(),
        group_id: name.clone(),
        producer_id: producer.id,
        producer_epoch: producer.epoch,
        topics: vec![TxnOffsetCommitRequestTopic {
            name: COMMITTED_PLACE.0.into(),
            partitions: vec![TxnOffsetCommitRequestPartition {
                partition_index: COMMITTED_PLACE.1,
                committed_offset: Offset(number as i64),
                committed_metadata: Some(commit.to_string()),
                ..Default::default()
            }],
            ..Default::default()
        }],
        ..Default::default()
    };
    let code = |answer: &crate::protocol::messages::TxnOffsetCommitResponse| {
        answer.topics[0].partitions[0].error_code
    };
    accepted(code(
        &shift
            .client
            .insist((Role::Group, name), version, request, code)
            .await,
    ))
}
