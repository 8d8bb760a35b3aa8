//! OffsetFetch (key 9). The versions that name one group are served as a list of one.

use std::ops::RangeInclusive;

use super::admin::{self, Mention};
use crate::group::{Coordinator, Now};
use crate::metadata::Image;
use crate::protocol::ErrorCode;
use crate::protocol::messages::{
    OffsetFetchRequest, OffsetFetchRequestGroup, OffsetFetchRequestTopic, OffsetFetchRequestTopics,
    OffsetFetchResponse, OffsetFetchResponseGroup, OffsetFetchResponsePartition,
    OffsetFetchResponseTopic, OffsetFetchResponseTopics,
};
use crate::server::Context;

pub const VERSIONS: RangeInclusive<i16> = 0..=10;
const FIRST_WITH_GROUP_ERROR: i16 = 2;
const FIRST_WITH_MANY_GROUPS: i16 = 8;

pub async fn handle(context: &Context, request: OffsetFetchRequest) -> OffsetFetchResponse {
    if context.version >= FIRST_WITH_MANY_GROUPS {
        return OffsetFetchResponse {
            groups: fetch(context, request.groups).await,
            ..Default::default()
        };
    }
    let asked = request.topics.as_deref();
    let group = OffsetFetchRequestGroup {
        group_id: request.group_id,
        topics: asked.map(|topics| topics.iter().map(in_new_form).collect()),
        ..Default::default()
    };
    let found = fetch(context, vec![group]).await.remove(0);
    let topics = if found.error_code.is_error() && context.version < FIRST_WITH_GROUP_ERROR {
        let asked = asked.into_iter().flatten();
        asked.map(|topic| refuse(topic, found.error_code)).collect()
    } else {
        found.topics.into_iter().map(in_old_form).collect()
    };
    OffsetFetchResponse {
        topics,
        error_code: found.error_code,
        ..Default::default()
    }
}

async fn fetch(
    context: &Context,
    groups: Vec<OffsetFetchRequestGroup>,
) -> Vec<OffsetFetchResponseGroup> {
    let shard = context.shard();
    let mentions = admin::distinct(groups, |group| group.group_id.clone());
    let ids: Vec<_> = mentions
        .iter()
        .map(|mention| mention.item.group_id.clone())
        .collect();
    let steps = mentions.into_iter().map(|Mention { item, is_repeated }| {
        let location = match is_repeated {
            true => Err(ErrorCode::INVALID_REQUEST),
            false => shard.locate_group(&item.group_id),
        };
        let step = move |coordinator: &mut Coordinator, image: &Image, _: Now| {
            coordinator.fetch(&item.group_id, item.topics.as_deref(), image)
        };
        (location, step)
    });
    let found = shard.on_groups(steps).await;
    let answer = |(group_id, found): (_, Result<_, _>)| OffsetFetchResponseGroup {
        group_id,
        error_code: found.as_ref().err().copied().unwrap_or_default(),
        topics: found.unwrap_or_default(),
    };
    ids.into_iter().zip(found).map(answer).collect()
}

fn in_new_form(topic: &OffsetFetchRequestTopic) -> OffsetFetchRequestTopics {
    OffsetFetchRequestTopics {
        name: topic.name.clone(),
        partition_indexes: topic.partition_indexes.clone(),
        ..Default::default()
    }
}

fn in_old_form(topic: OffsetFetchResponseTopics) -> OffsetFetchResponseTopic {
    let partitions = topic
        .partitions
        .into_iter()
        .map(|found| OffsetFetchResponsePartition {
            partition_index: found.partition_index,
            committed_offset: found.committed_offset,
            committed_leader_epoch: found.committed_leader_epoch,
            metadata: found.metadata,
            error_code: found.error_code,
        });
    OffsetFetchResponseTopic {
        name: topic.name,
        partitions: partitions.collect(),
    }
}

fn refuse(topic: &OffsetFetchRequestTopic, error_code: ErrorCode) -> OffsetFetchResponseTopic {
    let refuse_partition = |&partition_index| OffsetFetchResponsePartition {
        partition_index,
        committed_offset: -1,
        metadata: Some(String::new()),
        error_code,
        ..Default::default()
    };
    OffsetFetchResponseTopic {
        name: topic.name.clone(),
        partitions: topic
            .partition_indexes
            .iter()
            .map(refuse_partition)
            .collect(),
    }
}
