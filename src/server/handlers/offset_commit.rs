//! OffsetCommit (key 8). A connection's commits are pipelined, so that they share syncs.

use crate::protocol::ErrorCode;
use crate::protocol::messages::{
    OffsetCommitRequest, OffsetCommitRequestTopic, OffsetCommitResponse,
    OffsetCommitResponsePartition, OffsetCommitResponseTopic,
};
use crate::server::Context;
use crate::server::access::{Operation, Target};

pub async fn handle(context: &Context, mut request: OffsetCommitRequest) -> OffsetCommitResponse {
    let (shard, version) = (context.shard(), context.version);
    let access = context.access();
    let permitted = access.permit(Operation::Read, Target::Group(&request.group_id));
    let mut refused = Vec::new();
    if permitted.is_ok() {
        let image = context.image();
        request.topics.retain(|topic| {
            let outcome = access.permit_topic(Operation::Read, &image, &topic.name, topic.topic_id);
            outcome
                .map_err(|code| refused.push(answer(topic, code)))
                .is_ok()
        });
    }
    let mut topics = Vec::from_iter(request.topics.iter().map(|it| answer(it, ErrorCode::NONE)));
    let location = permitted
        .map_err(Into::into)
        .and_then(|()| shard.locate_group(&request.group_id));
    let queued = location.map(|location| {
        shard.on_group(location, move |coordinator, image, now| {
            coordinator.commit(&request, version, image, now)
        })
    });
    context.pass().await;
    let outcomes = async { queued?.await }.await;
    let partitions = topics.iter_mut().flat_map(|topic| &mut topic.partitions);
    for (slot, partition) in partitions.enumerate() {
        partition.error_code = match &outcomes {
            Ok(codes) => codes[slot],
            Err(error) => (*error).into(),
        };
    }
    topics.append(&mut refused);
    OffsetCommitResponse {
        topics,
        ..Default::default()
    }
}

fn answer(topic: &OffsetCommitRequestTopic, error_code: ErrorCode) -> OffsetCommitResponseTopic {
    let partitions = (topic.partitions.iter()).map(|asked| OffsetCommitResponsePartition {
        partition_index: asked.partition_index,
        error_code,
    });
    OffsetCommitResponseTopic {
        name: topic.name.clone(),
        topic_id: topic.topic_id,
        partitions: partitions.collect(),
    }
}
