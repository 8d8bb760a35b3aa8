//! TxnOffsetCommit (key 28): offsets that count once their transaction commits.

use super::transactions::results;
use super::verification::{Write, guards};
use crate::metadata::OFFSETS_TOPIC;
use crate::protocol::ErrorCode;
use crate::protocol::messages::{
    OffsetCommitRequest, OffsetCommitRequestPartition, OffsetCommitRequestTopic,
    TxnOffsetCommitRequest, TxnOffsetCommitRequestTopic, TxnOffsetCommitResponse,
};
use crate::server::Context;
use crate::server::access::{Operation, Target};
use crate::txn::Producer;

pub async fn handle(context: &Context, request: TxnOffsetCommitRequest) -> TxnOffsetCommitResponse {
    let access = context.access();
    let id = Target::TransactionalId(&request.transactional_id);
    let permitted = (access.permit(Operation::Write, id))
        .and_then(|()| access.permit(Operation::Read, Target::Group(&request.group_id)));
    let permits = Vec::from_iter(request.topics.iter().map(|topic| {
        permitted.and_then(|()| access.permit(Operation::Read, Target::Topic(&topic.name)))
    }));
    let allowed = (request.topics.iter().zip(&permits)).filter(|(_, permit)| permit.is_ok());
    let allowed = Vec::from_iter(allowed.map(|(topic, _)| plain_topic(topic)));
    let outcome = match allowed.is_empty() {
        true => Ok(Vec::new()),
        false => commit(context, &request, allowed).await,
    };
    let mut outcome = outcome.map(Vec::into_iter);
    let topics = request.topics.iter().zip(permits).map(|(topic, permit)| {
        let is_unknown = |index| (context.shard().locate_by_name(&topic.name, index)).is_err();
        let indexes = topic.partitions.iter().map(|it| it.partition_index);
        let mut codes = indexes.clone().map(|index| match (permit, &mut outcome) {
            (Ok(()), Err(_)) if is_unknown(index) => ErrorCode::UNKNOWN_TOPIC_OR_PARTITION,
            (Err(code), _) | (_, &mut Err(code)) => code,
            (Ok(()), Ok(codes)) => codes.next().unwrap_or(ErrorCode::UNKNOWN_SERVER_ERROR),
        });
        results(&topic.name, indexes, &mut codes)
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
    let guard = (guards(context, &request.transactional_id, producer, &[write]).await).remove(0)?;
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

fn plain_topic(topic: &TxnOffsetCommitRequestTopic) -> OffsetCommitRequestTopic {
    let partitions = (topic.partitions.iter()).map(|partition| OffsetCommitRequestPartition {
        partition_index: partition.partition_index,
        committed_offset: partition.committed_offset,
        committed_leader_epoch: partition.committed_leader_epoch,
        committed_metadata: partition.committed_metadata.clone(),
        ..Default::default()
    });
    OffsetCommitRequestTopic {
        name: topic.name.clone(),
        partitions: partitions.collect(),
        ..Default::default()
    }
}
