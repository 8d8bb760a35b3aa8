//! ListOffsets (key 2).

use std::rc::Rc;

use super::fetch::READ_COMMITTED;
use crate::host::hash::HashMap;
use crate::ids::{LeaderEpoch, Timestamp};
use crate::partition::Partition;
use crate::protocol::ErrorCode;
use crate::protocol::messages::{
    ListOffsetsPartition, ListOffsetsPartitionResponse, ListOffsetsRequest, ListOffsetsResponse,
    ListOffsetsTopicResponse,
};
use crate::server::Context;
use crate::server::access::{Operation, Target};
use crate::server::lag;
use crate::storage::Isolation;

const LATEST: Timestamp = Timestamp(-1);
const EARLIEST: Timestamp = Timestamp(-2);
const LARGEST_TIMESTAMP: Timestamp = Timestamp(-3);
const EARLIEST_LOCAL: Timestamp = Timestamp(-4);
const LATEST_TIERED: Timestamp = Timestamp(-5);
const EARLIEST_PENDING_UPLOAD: Timestamp = Timestamp(-6);

pub async fn handle(context: &Context, request: ListOffsetsRequest) -> ListOffsetsResponse {
    if !request.lag_questions.is_empty() {
        return answer_coordinator(context, request).await;
    }
    let mut mentions = HashMap::<_, HashMap<_, u32>>::default();
    for topic in &request.topics {
        let mentions = mentions.entry(topic.name.as_str()).or_default();
        (topic.partitions.iter())
            .for_each(|asked| *mentions.entry(asked.partition_index).or_default() += 1);
    }
    let check = |name: &str, index, asked: &ListOffsetsPartition| match mentions[name][&index] {
        2.. => Err(ErrorCode::INVALID_REQUEST),
        _ if context.version < first_version_with(asked.timestamp) => {
            Err(ErrorCode::UNSUPPORTED_VERSION)
        }
        _ => Ok(()),
    };
    let topics = request.topics.iter().map(|topic| {
        let partitions = topic.partitions.iter();
        let partitions = partitions.map(|asked| (asked.partition_index, asked.clone()));
        (topic.name.clone(), partitions)
    });
    let reads_committed = request.isolation_level == READ_COMMITTED;
    let work = move |partition, asked| look_up(partition, asked, reads_committed);
    let topics = context.on_partitions(Some(Operation::Describe), topics, check, work);
    let answer = |(partition_index, result): (_, Result<_, _>)| ListOffsetsPartitionResponse {
        partition_index,
        error_code: result.as_ref().err().copied().unwrap_or_default(),
        ..result.unwrap_or_default()
    };
    let topics = (topics.await.into_iter()).map(|(name, partitions)| ListOffsetsTopicResponse {
        name,
        partitions: partitions.into_iter().map(answer).collect(),
    });
    ListOffsetsResponse {
        topics: topics.collect(),
        ..Default::default()
    }
}

/// Anyone but another node gets no answers.
async fn answer_coordinator(context: &Context, request: ListOffsetsRequest) -> ListOffsetsResponse {
    let mut response = ListOffsetsResponse::default();
    let permitted = (context.access()).permit(Operation::ClusterAction, Target::Cluster);
    if permitted.is_ok() && context.may_be_a_node() {
        let (shard, controller) = (context.shard(), context.controller());
        let (questions, time_ms) = (&request.lag_questions, request.timeout_ms);
        response.lag_answers = lag::answer(shard, controller, questions, time_ms).await;
    }
    response
}

fn first_version_with(timestamp: Timestamp) -> i16 {
    match timestamp {
        _ if timestamp >= EARLIEST => 0,
        LARGEST_TIMESTAMP => 7,
        EARLIEST_LOCAL => 8,
        LATEST_TIERED => 9,
        EARLIEST_PENDING_UPLOAD => 11,
        _ => i16::MAX,
    }
}

async fn look_up(
    partition: Rc<Partition>,
    asked: ListOffsetsPartition,
    reads_committed: bool,
) -> Result<ListOffsetsPartitionResponse, ErrorCode> {
    partition.log.check_readable()?;
    partition.check_leader_epoch(asked.current_leader_epoch)?;
    let was_watermark_current = partition.is_watermark_current();
    let found = match asked.timestamp {
        LATEST if reads_committed => Some((partition.log.stable_offset(), Timestamp::NONE)),
        LATEST => Some((partition.offsets().high_watermark, Timestamp::NONE)),
        EARLIEST | EARLIEST_LOCAL => Some((partition.offsets().start, Timestamp::NONE)),
        LATEST_TIERED | EARLIEST_PENDING_UPLOAD => None,
        target => {
            let reader = partition.log.reader(Isolation::HighWatermark);
            let found = match target {
                LARGEST_TIMESTAMP => reader.find_largest_timestamp().await?,
                _ => reader.find_timestamp(target).await?,
            };
            found.map(|found| (found.offset, found.timestamp))
        }
    };
    let is_search = asked.timestamp.is_some() || asked.timestamp == LARGEST_TIMESTAMP;
    let found = found
        .filter(|found| !(is_search && reads_committed) || found.0 < partition.log.stable_offset());
    // The answer could be lower than one that the previous leader gave.
    let needs_watermark = asked.timestamp == LATEST
        || asked.timestamp == LARGEST_TIMESTAMP
        || asked.timestamp.is_some() && found.is_none();
    if needs_watermark && !was_watermark_current {
        return Err(ErrorCode::OFFSET_NOT_AVAILABLE);
    }
    Ok(found.map_or_else(Default::default, |(offset, timestamp)| {
        ListOffsetsPartitionResponse {
            old_style_offsets: Vec::from_iter((asked.max_num_offsets > 0).then_some(offset)),
            timestamp,
            offset,
            leader_epoch: match asked.timestamp {
                LATEST => partition.leader_epoch(),
                _ => partition.epoch_at(offset).unwrap_or(LeaderEpoch::NONE),
            },
            ..Default::default()
        }
    }))
}
