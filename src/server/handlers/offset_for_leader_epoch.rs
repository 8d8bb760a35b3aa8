//! OffsetForLeaderEpoch (key 23): how a consumer learns that the log was cut under it.

use std::rc::Rc;

use crate::ids::{LeaderEpoch, Offset};
use crate::partition::Partition;
use crate::protocol::ErrorCode;
use crate::protocol::messages::{
    EpochEndOffset, OffsetForLeaderEpochRequest, OffsetForLeaderEpochResponse,
    OffsetForLeaderPartition, OffsetForLeaderTopicResult,
};
use crate::server::Context;
use crate::server::access::{Operation, Target};

pub async fn handle(
    context: &Context,
    request: OffsetForLeaderEpochRequest,
) -> OffsetForLeaderEpochResponse {
    let is_node = (context.access()).may(Operation::ClusterAction, Target::Cluster);
    let topics = request.topics.into_iter().map(|topic| {
        let partitions = topic.partitions.into_iter().map(|it| (it.partition, it));
        (topic.topic, partitions)
    });
    let operation = (!is_node).then_some(Operation::Describe);
    let topics = context.on_partitions(operation, topics, |_, _, _| Ok(()), end_of_epoch);
    let topics = topics.await.into_iter().map(|(topic, partitions)| {
        let partitions = partitions.into_iter().map(|(partition, result)| {
            let found = result.ok().flatten();
            let (leader_epoch, end_offset) = found.unwrap_or((LeaderEpoch::NONE, Offset::NONE));
            EpochEndOffset {
                error_code: result.err().unwrap_or_default(),
                partition,
                leader_epoch,
                end_offset,
            }
        });
        OffsetForLeaderTopicResult {
            topic,
            partitions: partitions.collect(),
        }
    });
    OffsetForLeaderEpochResponse {
        topics: topics.collect(),
        ..Default::default()
    }
}

async fn end_of_epoch(
    partition: Rc<Partition>,
    asked: OffsetForLeaderPartition,
) -> Result<Option<(LeaderEpoch, Offset)>, ErrorCode> {
    partition.log.check_readable()?;
    partition.check_leader_epoch(asked.current_leader_epoch)?;
    Ok(partition.end_of_epoch(asked.leader_epoch))
}
