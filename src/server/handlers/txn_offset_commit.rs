//! TxnOffsetCommit (key 28): offsets that count once their transaction commits.

use super::verification::{Write, guards};
use crate::metadata::{OFFSETS_TOPIC, Topic};
use crate::protocol::ErrorCode;
use crate::protocol::messages::{
    OffsetCommitRequest, OffsetCommitRequestPartition, OffsetCommitRequestTopic,
    TransactionPartitionResult, TxnOffsetCommitRequest, TxnOffsetCommitRequestPartition,
    TxnOffsetCommitRequestTopic, TxnOffsetCommitResponse, TxnOffsetCommitResponseTopic,
};
use crate::server::Context;
use crate::server::access::{Operation, Target};
use crate::server::pipeline::TopicKey;
use crate::txn::{Producer, TransactionVersion};

const FIRST_THAT_ADDS_PARTITION: i16 = 5;
const FIRST_WITH_TOPIC_IDS: i16 = 6;

pub async fn handle(context: &Context, request: TxnOffsetCommitRequest) -> TxnOffsetCommitResponse {
    let (access, image) = (context.access(), context.image());
    let id = Target::TransactionalId(&request.transactional_id);
    let permitted = (access.permit(Operation::Write, id))
        .and_then(|()| access.permit(Operation::Read, Target::Group(&request.group_id)));
    let is_by_id = context.version >= FIRST_WITH_TOPIC_IDS;
    let found = Vec::from_iter(request.topics.iter().map(|topic| {
        let key = TopicKey::new(is_by_id, &topic.name, topic.topic_id);
        permitted.and_then(|()| key.authorize(&access, Operation::Read, &image))
    }));
    let known = (request.topics.iter().zip(&found))
        .filter_map(|(given, found)| plain_topic(given, found.ok()?));
    let known = Vec::from_iter(known);
    let outcome = match known.is_empty() {
        true => Ok(Vec::new()),
        false => commit(context, &request, known).await,
    };
    let mut outcome = outcome.map(Vec::into_iter);
    let topics = request.topics.iter().zip(found).map(|(topic, found)| {
        let result = |given: &TxnOffsetCommitRequestPartition| TransactionPartitionResult {
            partition_index: given.partition_index,
            error_code: match (
                found.map(|it| it.partition(given.partition_index)),
                &mut outcome,
            ) {
                (Ok(None), _) => ErrorCode::UNKNOWN_TOPIC_OR_PARTITION,
                (Err(code), _) | (_, &mut Err(code)) => code,
                (Ok(_), Ok(codes)) => codes.next().unwrap_or(ErrorCode::UNKNOWN_SERVER_ERROR),
            },
        };
        TxnOffsetCommitResponseTopic {
            name: topic.name.clone(),
            topic_id: topic.topic_id,
            partitions: topic.partitions.iter().map(result).collect(),
        }
    });
    TxnOffsetCommitResponse {
        topics: topics.collect(),
        ..Default::default()
    }
}

async fn commit(
    context: &Context,
    request: &TxnOffsetCommitRequest,
    topics: Vec<OffsetCommitRequestTopic>,
) -> Result<Vec<ErrorCode>, ErrorCode> {
    let location = context.shard().locate_group(&request.group_id)?;
    let producer = Producer {
        id: request.producer_id,
        epoch: request.producer_epoch,
    };
    let write = Write {
        topic: OFFSETS_TOPIC,
        location,
        sequence: 0,
    };
    let version = TransactionVersion::of_request(context.version, FIRST_THAT_ADDS_PARTITION);
    let id = &request.transactional_id;
    let guard = (guards(context, id, producer, version, &[write]).await).remove(0)?;
    let plain = OffsetCommitRequest {
        group_id: request.group_id.clone(),
        generation_id_or_member_epoch: request.generation_id,
        member_id: request.member_id.clone(),
        group_instance_id: request.group_instance_id.clone(),
        topics,
        ..Default::default()
    };
    let shard = context.shard();
    let committed = shard.on_group_in_transaction(location, guard, move |groups, image, now| {
        groups.commit_in_transaction(&plain, (producer.id, producer.epoch), image, now)
    });
    Ok(committed.await?)
}

/// The partitions that exist, if any does.
fn plain_topic(
    given: &TxnOffsetCommitRequestTopic,
    topic: &Topic,
) -> Option<OffsetCommitRequestTopic> {
    let known =
        (given.partitions.iter()).filter(|it| topic.partition(it.partition_index).is_some());
    let partitions = known.map(|partition| OffsetCommitRequestPartition {
        partition_index: partition.partition_index,
        committed_offset: partition.committed_offset,
        committed_leader_epoch: partition.committed_leader_epoch,
        committed_metadata: partition.committed_metadata.clone(),
        ..Default::default()
    });
    let plain = OffsetCommitRequestTopic {
        name: given.name.clone(),
        topic_id: given.topic_id,
        partitions: partitions.collect(),
    };
    Some(plain).filter(|it| !it.partitions.is_empty())
}
