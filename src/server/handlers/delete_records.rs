//! DeleteRecords (key 21). The start offset moves at once, and retention then frees the segments.
//! The metadata records it too, so that no replica, restart or lost file brings the records back.

use std::ops::RangeInclusive;
use std::rc::Rc;

use crate::ids::Offset;
use crate::metadata::{self, Change, Deletion, EpochOffset};
use crate::partition::Partition;
use crate::protocol::ErrorCode;
use crate::protocol::messages::{
    DeleteRecordsPartitionResult, DeleteRecordsRequest, DeleteRecordsResponse,
    DeleteRecordsTopicResult,
};
use crate::server::Context;
use crate::server::access::Operation;

pub const VERSIONS: RangeInclusive<i16> = 0..=2;

pub async fn handle(context: &Context, request: DeleteRecordsRequest) -> DeleteRecordsResponse {
    let topics = request.topics.into_iter().map(|topic| {
        let partitions = topic.partitions.into_iter();
        (
            topic.name,
            partitions.map(|asked| (asked.partition_index, asked.offset)),
        )
    });
    let check = |name: &str, _, _: &_| match metadata::is_internal(name) {
        true => Err(ErrorCode::INVALID_TOPIC_EXCEPTION),
        false => Ok(()),
    };
    let topics = (context.on_partitions(Some(Operation::Delete), topics, check, delete)).await;
    let deleted = topics.iter().flat_map(|(_, partitions)| partitions);
    let mut results = record(context, deleted.map(|(_, result)| *result).collect())
        .await
        .into_iter();
    let topics = topics.into_iter().map(|(name, partitions)| {
        let partitions = partitions.into_iter().zip(&mut results);
        let partitions =
            partitions.map(
                |((partition_index, _), result)| DeleteRecordsPartitionResult {
                    partition_index,
                    low_watermark: result.unwrap_or(Offset::NONE),
                    error_code: result.err().unwrap_or_default(),
                },
            );
        DeleteRecordsTopicResult {
            name,
            partitions: partitions.collect(),
        }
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

/// Gives each partition's start offset, once the metadata has it.
async fn record(
    context: &Context,
    deleted: Vec<Result<Deletion, ErrorCode>>,
) -> Vec<Result<Offset, ErrorCode>> {
    let deletions = Vec::from_iter(deleted.iter().flatten().copied());
    let mut recorded = Ok(Vec::new().into_iter());
    if !deletions.is_empty() {
        let decide = move |image: &_| Change::on(image, |change| change.delete_records(&deletions));
        recorded = context
            .controller()
            .change(decide)
            .await
            .map(Vec::into_iter);
    }
    let outcome = |deletion: Result<Deletion, ErrorCode>| {
        let start = deletion?.before.offset;
        let refusal = recorded
            .as_mut()
            .map_err(|code| *code)?
            .next()
            .and_then(Result::err);
        refusal.map_or(Ok(start), |refusal| Err(refusal.code))
    };
    deleted.into_iter().map(outcome).collect()
}
