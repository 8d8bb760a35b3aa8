//! DeleteRecords (key 21). The start offset moves at once, and retention then frees the segments.
//! The metadata records it too, so that no replica, restart or lost file brings the records back.

use std::rc::Rc;

use super::admin;
use crate::ids::Offset;
use crate::metadata::{self, Change, Deletion, EpochOffset, Refusal};
use crate::partition::Partition;
use crate::protocol::ErrorCode;
use crate::protocol::messages::{
    DeleteRecordsPartitionResult, DeleteRecordsRequest, DeleteRecordsResponse,
    DeleteRecordsTopicResult,
};
use crate::server::Context;
use crate::server::access::Operation;

pub async fn handle(context: &Context, request: DeleteRecordsRequest) -> DeleteRecordsResponse {
    let topics = request.topics.into_iter().map(|topic| {
        let partitions = (topic.partitions.into_iter()).map(|it| (it.partition_index, it.offset));
        (topic.name, partitions)
    });
    let check = |name: &str, _, _: &_| match metadata::is_internal(name) {
        true => Err(ErrorCode::INVALID_TOPIC_EXCEPTION),
        false => Ok(()),
    };
    let topics = (context.on_partitions(Some(Operation::Delete), topics, check, delete)).await;
    let deleted = topics.iter().flat_map(|(_, partitions)| partitions);
    let deletions = deleted.filter_map(|(_, result)| result.ok()).collect();
    let mut recorded = record(context, deletions).await.map(Vec::into_iter);
    let mut answer = |(partition_index, deleted): (i32, Result<Deletion, ErrorCode>)| {
        let start = deleted.and_then(|deletion| {
            let outcome = recorded.as_mut().map_err(|refusal| refusal.code)?.next();
            outcome.transpose().map_err(|refusal| refusal.code)?;
            Ok(deletion.before.offset)
        });
        DeleteRecordsPartitionResult {
            partition_index,
            low_watermark: start.unwrap_or(Offset::NONE),
            error_code: start.err().unwrap_or_default(),
        }
    };
    let topics = (topics.into_iter()).map(|(name, partitions)| DeleteRecordsTopicResult {
        name,
        partitions: partitions.into_iter().map(&mut answer).collect(),
    });
    DeleteRecordsResponse {
        topics: topics.collect(),
        ..Default::default()
    }
}

async fn delete(partition: Rc<Partition>, offset: Offset) -> Result<Deletion, ErrorCode> {
    // "Up to the high watermark" must not mean less than it did under the last leader.
    if !partition.is_watermark_current() {
        return Err(ErrorCode::LEADER_NOT_AVAILABLE);
    }
    let before = EpochOffset {
        leader_epoch: partition.leader_epoch(),
        offset: partition.delete_records(offset).await?,
    };
    Ok(Deletion {
        topic: partition.log.id.topic,
        index: partition.log.id.index,
        before,
    })
}

/// Gives each deletion's outcome, once the metadata has them.
async fn record(
    context: &Context,
    deletions: Vec<Deletion>,
) -> Result<Vec<Result<(), Refusal>>, Refusal> {
    if deletions.is_empty() {
        return Ok(Vec::new());
    }
    let decide = move |change: &mut Change| change.delete_records(&deletions);
    admin::change(context, false, decide).await
}
