//! DeleteRecords (key 21). The start offset moves at once, and retention then frees the segments.

use std::ops::RangeInclusive;

use futures_lite::FutureExt;

use crate::metadata;
use crate::protocol::ErrorCode;
use crate::protocol::messages::{
    DeleteRecordsPartitionResult, DeleteRecordsRequest, DeleteRecordsResponse, DeleteRecordsTopic,
    DeleteRecordsTopicResult,
};
use crate::runtime;
use crate::server::Context;
use crate::server::access::{Operation, Target};
use crate::shard::time_out_at;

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
    let items: Vec<_> = items.collect();
    let deletion = shard.on_logs(items.clone(), |log, offset| async move {
        // "Up to the high watermark" must not mean less than it did under the last leader.
        if !log.is_watermark_current() {
            return Err(ErrorCode::LEADER_NOT_AVAILABLE);
        }
        log.delete_records(offset).await
    });
    let deadline_ms = runtime::now_ms() + i64::from(request.timeout_ms);
    let deleted = items.into_iter().zip(deletion.await);
    let items = deleted
        .map(|((location, _), start)| (start.and(location), (start.unwrap_or(-1), deadline_ms)));
    let followed = shard.on_logs(items, |log, (start, deadline_ms)| async move {
        let everywhere = log.deleted_everywhere(start).or(time_out_at(deadline_ms));
        everywhere.await.map(|()| start)
    });
    let mut results = followed.await.into_iter();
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
