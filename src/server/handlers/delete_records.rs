//! DeleteRecords (key 21). The start offset moves at once, and retention then frees the segments.

use std::ops::RangeInclusive;

use crate::metadata;
use crate::protocol::ErrorCode;
use crate::protocol::messages::{
    DeleteRecordsPartitionResult, DeleteRecordsRequest, DeleteRecordsResponse, DeleteRecordsTopic,
    DeleteRecordsTopicResult,
};
use crate::server::Context;
use crate::server::access::{Operation, Target};

pub const VERSIONS: RangeInclusive<i16> = 0..=2;

pub async fn handle(context: &Context, request: DeleteRecordsRequest) -> DeleteRecordsResponse {
    let shard = context.shard();
    let access = context.access();
    let items = request.topics.iter().flat_map(|topic| {
        let permitted = access.permit(Operation::Delete, Target::Topic(&topic.name));
        topic
            .partitions
            .iter()
            .map(move |asked| match metadata::is_internal(&topic.name) {
                true => (
                    permitted.and(Err(ErrorCode::INVALID_TOPIC_EXCEPTION)),
                    asked.offset,
                ),
                false => (
                    permitted
                        .and_then(|()| shard.locate_by_name(&topic.name, asked.partition_index)),
                    asked.offset,
                ),
            })
    });
    let deletion = shard.on_logs(items, |log, offset| async move {
        log.delete_records(offset).await
    });
    let mut results = deletion.await.into_iter();
    let answer_topic = |topic: &DeleteRecordsTopic| {
        let partitions = topic
            .partitions
            .iter()
            .zip(results.by_ref())
            .map(|(asked, result)| DeleteRecordsPartitionResult {
                partition_index: asked.partition_index,
                low_watermark: result.unwrap_or(-1),
                error_code: result.err().unwrap_or(ErrorCode::NONE),
            });
        DeleteRecordsTopicResult {
            name: topic.name.clone(),
            partitions: partitions.collect(),
        }
    };
    DeleteRecordsResponse {
        topics: request.topics.iter().map(answer_topic).collect(),
        ..Default::default()
    }
}
