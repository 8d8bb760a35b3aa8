//! OffsetCommit (key 8). A connection's commits are pipelined, so that they share syncs.

use std::ops::RangeInclusive;

use crate::protocol::messages::{
    OffsetCommitRequest, OffsetCommitRequestTopic, OffsetCommitResponse,
    OffsetCommitResponsePartition, OffsetCommitResponseTopic,
};
use crate::server::Context;

pub const VERSIONS: RangeInclusive<i16> = 0..=10;

pub async fn handle(context: &Context, request: OffsetCommitRequest) -> OffsetCommitResponse {
    let (shard, version) = (context.shard(), context.version);
    let mut topics: Vec<_> = request.topics.iter().map(blank_answer).collect();
    let queued = shard.locate_group(&request.group_id).map(|location| {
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
            Err(code) => *code,
        };
    }
    OffsetCommitResponse {
        topics,
        ..Default::default()
    }
}

fn blank_answer(topic: &OffsetCommitRequestTopic) -> OffsetCommitResponseTopic {
    let partitions = topic
        .partitions
        .iter()
        .map(|partition| OffsetCommitResponsePartition {
            partition_index: partition.partition_index,
            ..Default::default()
        });
    OffsetCommitResponseTopic {
        name: topic.name.clone(),
        topic_id: topic.topic_id,
        partitions: partitions.collect(),
    }
}
