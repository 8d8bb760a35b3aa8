//! Fetch (key 1). Sessions are declined, so every request names all its partitions.

use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use futures_lite::FutureExt;

use super::leader_hint::leader_hint;
use super::leader_throttle::Throttled;
use crate::host;
use crate::ids::{LeaderEpoch, Offset};
use crate::metadata::{Image, Topic};
use crate::metrics::{Laps, Stage};
use crate::partition::{Fetched, FollowerState, LongPoll, Wanted};
use crate::protocol::ErrorCode;
use crate::protocol::messages::{
    AbortedTransaction, DivergingEpoch, FetchRequest, FetchResponse, FetchTopic,
    FetchableTopicResponse, PartitionData, ReplicaState,
};
use crate::server::Context;
use crate::server::access::{Access, Operation, Target};
use crate::server::pipeline::TopicKey;
use crate::shard::fetch::memory_class;
use crate::shard::{Class, Location, Shard};

const FIRST_WITH_TOPIC_IDS: i16 = 13;
pub const READ_COMMITTED: i8 = 1;
/// While wide requests wait for memory, a fetch must not sit on it.
const CROWDED_MAX_WAIT_MS: i32 = 100;
/// Answers shrink with the memory that is left for them, but not below this.
const LEAST_MAX_BYTES: usize = 1 << 20;

pub async fn handle(context: &Context, request: FetchRequest) -> FetchResponse {
    if !matches!(request.session_epoch, -1 | 0) {
        return FetchResponse {
            error_code: ErrorCode::FETCH_SESSION_ID_NOT_FOUND,
            ..Default::default()
        };
    }
    let shard = context.shard();
    let mut max_wait_ms = request.max_wait_ms.max(0);
    if !shard.wide_requests.has_room(Class::Small) {
        max_wait_ms = max_wait_ms.min(CROWDED_MAX_WAIT_MS);
    }
    let mut deadline = host::now() + Duration::from_millis(max_wait_ms as u64);
    let follower = follower_of(&request).filter(|_| context.may_be_a_node());
    let class = memory_class(follower.is_some());
    shard.responses.room(class).await;
    context.lap(Stage::Queue);

    let reads_committed = request.isolation_level == READ_COMMITTED;
    let (mut partitions, mut throttled) = (Vec::new(), Throttled::default());
    let image = context.image();
    let access = context.access();
    for named in &request.topics {
        let topic = authorize(context, &access, &image, &request, named);
        if let (Some(follower), Ok(topic)) = (follower, topic) {
            for (slot, asked) in (partitions.len()..).zip(&named.partitions) {
                throttled.note(context, slot, topic, asked.partition, follower.replica_id);
            }
        }
        partitions.extend(named.partitions.iter().map(|partition| {
            let wanted = Wanted {
                offset: partition.fetch_offset,
                max_bytes: partition.partition_max_bytes.max(0) as usize,
                current_leader_epoch: partition.current_leader_epoch.max(LeaderEpoch::NONE),
                last_fetched_epoch: partition.last_fetched_epoch,
                reads_committed,
                is_held_back: false,
                follower: follower.map(|replica| FollowerState {
                    node: replica.replica_id,
                    broker_epoch: replica.replica_epoch,
                    safe_end: partition.safe_offset.min(partition.fetch_offset),
                    end: partition.fetch_offset,
                }),
            };
            let location = topic.and_then(|topic| shard.locate(topic, partition.partition));
            (location, wanted)
        }));
    }
    drop(image);
    throttled.limit(context, &mut partitions, &mut deadline);

    let max_bytes = (request.max_bytes.max(0) as usize).min(context.config().fetch_max_bytes);
    let min_bytes = (request.min_bytes.max(0) as usize).min(max_bytes.max(1));
    let long_poll = LongPoll::new(shard.cores(), min_bytes, deadline);
    let end_on_hangup = async {
        context.hangup().await;
        long_poll.end();
        std::future::pending().await
    };
    let (mut results, laps) = fetch_within_memory(shard, &partitions, max_bytes, class, &long_poll)
        .or(end_on_hangup)
        .await;
    if context.access().differs_from(&access) {
        withhold_forbidden(context, &request, &mut results);
    }
    throttled.charge(context, &results);
    let size = |slot: &usize| results[*slot].as_ref().map_or(0, |it| it.records.len());
    let largest = (0..results.len()).max_by_key(size);
    let largest = largest.and_then(|slot| partitions[slot].0.ok());
    context.timeline(|timeline| {
        timeline.lap_all(&laps);
        timeline.partition = largest.map(|location| (location.id.topic, location.id.index));
    });
    if follower.is_some() && context.config().is_clustered() {
        context.channel.is_follower.set(true);
    }
    let mut results = results.into_iter();

    let mut node_endpoints = Vec::new();
    let answer_topic = |topic: FetchTopic| {
        let answers = topic.partitions.iter().zip(results.by_ref());
        let partitions = answers.map(|(asked, result)| {
            let (index, key) = (asked.partition, key_of(context, &topic));
            let code = result.as_ref().err().copied().unwrap_or_default();
            PartitionData {
                partition_index: index,
                current_leader: leader_hint(context, code, key, index, &mut node_endpoints),
                ..answer(result, reads_committed)
            }
        });
        FetchableTopicResponse {
            partitions: partitions.collect(),
            topic: topic.topic,
            topic_id: topic.topic_id,
        }
    };
    FetchResponse {
        responses: request.topics.into_iter().map(answer_topic).collect(),
        node_endpoints,
        ..Default::default()
    }
}

fn key_of<'a>(context: &Context, named: &'a FetchTopic) -> TopicKey<'a> {
    let is_by_id = context.version >= FIRST_WITH_TOPIC_IDS;
    TopicKey::new(is_by_id, &named.topic, named.topic_id)
}

#[inline]
fn authorize<'a>(
    context: &Context,
    access: &Access,
    image: &'a Image,
    request: &FetchRequest,
    named: &FetchTopic,
) -> Result<&'a Topic, ErrorCode> {
    let key = key_of(context, named);
    if request.replica_id.is_none() && follower_of(request).is_none() {
        return key.authorize(access, Operation::Read, image);
    }
    let permit = || access.permit(Operation::ClusterAction, Target::Cluster);
    match context.may_be_a_node() && permit().is_ok() {
        true => key.find(image),
        false => Err(ErrorCode::TOPIC_AUTHORIZATION_FAILED),
    }
}

/// A fetch may wait for days, and must not then bring what was written after its right had ended.
#[cold]
fn withhold_forbidden(
    context: &Context,
    request: &FetchRequest,
    results: &mut [Result<Fetched, ErrorCode>],
) {
    let (access, image, mut results) = (context.access(), context.image(), results.iter_mut());
    for named in &request.topics {
        let permitted = authorize(context, &access, &image, request, named);
        for result in results.by_ref().take(named.partitions.len()) {
            if let Err(code) = permitted {
                *result = Err(code);
            }
        }
    }
}

/// The node that sent the request, if it is a follower's.
fn follower_of(request: &FetchRequest) -> Option<&ReplicaState> {
    Some(&request.replica_state).filter(|replica| replica.replica_id.is_some())
}

/// An answer waits for its client on this core, whichever cores have read it.
async fn fetch_within_memory(
    shard: &Rc<Shard>,
    partitions: &[(Result<Location, ErrorCode>, Wanted)],
    max_bytes: usize,
    class: Class,
    long_poll: &Arc<LongPoll>,
) -> (Vec<Result<Fetched, ErrorCode>>, Laps) {
    let memory = &shard.responses;
    loop {
        // A few slow readers of large answers would otherwise take it all, and be cut off for that.
        let share = (memory.left(class) / 4).max(LEAST_MAX_BYTES);
        let (results, laps) = shard
            .fetch(partitions, max_bytes.min(share), long_poll)
            .await;
        let size: usize = results.iter().flatten().map(|it| it.records.len()).sum();
        if memory.has_room(class) || size <= memory.left(Class::Small) {
            return (results, laps);
        }
        // Other answers took the room meanwhile.
        drop(results);
        memory.room(class).await;
    }
}

fn answer(result: Result<Fetched, ErrorCode>, reads_committed: bool) -> PartitionData {
    match result {
        Ok(fetched) => PartitionData {
            error_code: match fetched.is_out_of_range {
                true => ErrorCode::OFFSET_OUT_OF_RANGE,
                false => ErrorCode::NONE,
            },
            high_watermark: fetched.high_watermark,
            last_stable_offset: fetched.stable_offset,
            aborted_transactions: reads_committed.then(|| {
                Vec::from_iter(fetched.aborted.iter().map(|aborted| AbortedTransaction {
                    producer_id: aborted.producer_id,
                    first_offset: aborted.first_offset,
                }))
            }),
            log_start_offset: fetched.log_start_offset,
            diverging_epoch: (fetched.diverging)
                .map(|(epoch, end_offset)| DivergingEpoch { epoch, end_offset })
                .unwrap_or_default(),
            records: fetched.records,
            ..Default::default()
        },
        Err(error_code) => PartitionData {
            error_code,
            high_watermark: Offset::NONE,
            aborted_transactions: reads_committed.then(Vec::new),
            ..Default::default()
        },
    }
}
