//! DescribeShareGroupOffsets (key 90).

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use futures_util::future::join_all;

use super::{admin, share};
use crate::ids::{LeaderEpoch, NodeId, Offset};
use crate::metadata::{Image, SHARE_STATE_TOPIC};
use crate::protocol::Refusal;
use crate::protocol::messages::{
    DescribeShareGroupOffsetsRequest, DescribeShareGroupOffsetsRequestGroup,
    DescribeShareGroupOffsetsResponse, DescribeShareGroupOffsetsResponseGroup,
    DescribeShareGroupOffsetsResponsePartition, DescribeShareGroupOffsetsResponseTopic, LagAnswer,
    LagQuestion, ReadStateSummary, ReadStateSummaryResult,
};
use crate::server::access::{Operation, Target};
use crate::server::{Context, lag};
use crate::storage::PartitionId;

/// Each topic's partitions, by its name.
type Wanted = BTreeMap<String, BTreeSet<i32>>;

pub async fn handle(
    context: &Context,
    request: DescribeShareGroupOffsetsRequest,
) -> DescribeShareGroupOffsetsResponse {
    let mut groups = Vec::new();
    for named in admin::distinct(request.groups, |group| group.group_id.clone()) {
        let mut answer = DescribeShareGroupOffsetsResponseGroup {
            group_id: named.item.group_id.clone(),
            ..Default::default()
        };
        match describe(context, named.item).await {
            Ok(topics) => answer.topics = topics,
            Err(refusal) => (answer.error_code, answer.error_message) = refusal.into_parts(),
        }
        groups.push(answer);
    }
    DescribeShareGroupOffsetsResponse {
        groups,
        ..Default::default()
    }
}

async fn wanted(
    context: &Context,
    asked: DescribeShareGroupOffsetsRequestGroup,
) -> Result<Wanted, Refusal> {
    let (mut wanted, access) = (Wanted::new(), context.access());
    if let Some(topics) = asked.topics {
        for topic in topics {
            wanted
                .entry(topic.topic_name)
                .or_default()
                .extend(topic.partitions);
        }
        return Ok(wanted);
    }
    let (shard, id) = (context.shard(), asked.group_id);
    let at = shard.locate_group(&id)?;
    let known = shard.on_group(at, move |groups, _, _| groups.share_partitions(&id).ok());
    let (known, image) = (known.await?.into_iter(), context.image());
    for (id, indexes) in known.flat_map(|it| it.initialized) {
        let name = image.topic_by_id(id).map(|topic| &*topic.name);
        let name = name.filter(|name| access.may(Operation::Describe, Target::Topic(name)));
        wanted.extend(name.map(|name| (name.to_owned(), indexes)));
    }
    Ok(wanted)
}

async fn describe(
    context: &Context,
    asked: DescribeShareGroupOffsetsRequestGroup,
) -> Result<Vec<DescribeShareGroupOffsetsResponseTopic>, Refusal> {
    share::check_served(context)?;
    let (group, access) = (Arc::<str>::from(&*asked.group_id), context.access());
    access.require(Operation::Describe, Target::Group(&group))?;
    let wanted = wanted(context, asked).await?;
    let (shard, image) = (context.shard(), context.image());
    let (mut topics, mut places) = (Vec::new(), Vec::new());
    for (topic_name, indexes) in wanted {
        let permitted = access.permit(Operation::Describe, Target::Topic(&topic_name));
        let topic = image.topic(&topic_name).filter(|_| permitted.is_ok());
        let partitions = indexes
            .into_iter()
            .enumerate()
            .map(|(slot, partition_index)| {
                let at = topic.and_then(|topic| shard.locate(topic, partition_index).ok());
                places.extend(at.map(|at| (at.id, topics.len(), slot)));
                DescribeShareGroupOffsetsResponsePartition {
                    partition_index,
                    start_offset: Offset::NONE,
                    error_code: permitted.err().unwrap_or_default(),
                    ..Default::default()
                }
            });
        let partitions = partitions.collect();
        topics.push(DescribeShareGroupOffsetsResponseTopic {
            topic_id: topic.map(|topic| topic.id).unwrap_or_default(),
            topic_name,
            partitions,
        });
    }
    if image.topic(SHARE_STATE_TOPIC).is_none() {
        return Ok(topics);
    }
    let summaries = places.iter().map(|&(id, ..)| {
        let (partition, leader_epoch) = (id.index, LeaderEpoch::ZERO);
        shard.ask_share_coordinator_patiently(
            &group,
            id,
            ReadStateSummary {
                partition,
                leader_epoch,
            },
        )
    });
    let summaries = join_all(summaries).await;
    // The ends come second, so that no group seems to be ahead of its log.
    let ends = ends(context, &image, places.iter().map(|(id, ..)| *id)).await;
    for ((id, topic, slot), summary) in places.into_iter().zip(summaries) {
        fill(
            &mut topics[topic].partitions[slot],
            &summary?,
            ends.get(&id),
        );
    }
    Ok(topics)
}

/// Without a leader the lag is unknown, but the start offset is still worth having.
fn fill(
    answer: &mut DescribeShareGroupOffsetsResponsePartition,
    summary: &ReadStateSummaryResult,
    log: Option<&LagAnswer>,
) {
    let start = summary.start_offset;
    (answer.start_offset, answer.leader_epoch) = (start, summary.leader_epoch);
    if let Some(log) = log.filter(|log| log.high_watermark.is_some() && start.is_some()) {
        let open = log.high_watermark.since(start) - i64::from(summary.delivery_complete_count);
        answer.lag = open
            .min(log.high_watermark.since(log.log_start_offset))
            .max(0);
    }
}

async fn ends(
    context: &Context,
    image: &Image,
    ids: impl Iterator<Item = PartitionId>,
) -> BTreeMap<PartitionId, LagAnswer> {
    let mut by_leader = BTreeMap::<_, Vec<_>>::new();
    for id in ids {
        let state = image
            .topic_by_id(id.topic)
            .and_then(|it| it.partition(id.index));
        by_leader
            .entry(state.map_or(NodeId::NONE, |it| it.leader))
            .or_default()
            .push(id);
    }
    by_leader.remove(&NodeId::NONE);
    let ask = async |(leader, ids): (NodeId, Vec<PartitionId>)| {
        let questions = Vec::from_iter(ids.iter().map(|id| LagQuestion {
            topic_id: id.topic,
            partition_index: id.index,
            offset: Offset::NONE,
        }));
        let answers = lag::ask(context.shard(), context.controller(), leader, &questions).await;
        ids.into_iter().zip(answers)
    };
    join_all(by_leader.into_iter().map(ask))
        .await
        .into_iter()
        .flatten()
        .collect()
}
