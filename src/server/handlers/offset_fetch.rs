//! OffsetFetch (key 9). The versions that name one group are served as a list of one.

use super::admin::{self, Mention};
use crate::group::{Coordinator, Now};
use crate::metadata::Image;
use crate::protocol::ErrorCode;
use crate::protocol::messages::{
    OffsetFetchRequest, OffsetFetchRequestGroup, OffsetFetchRequestTopic, OffsetFetchResponse,
    OffsetFetchResponseGroup, OffsetFetchResponsePartition, OffsetFetchResponseTopic,
};
use crate::server::Context;
use crate::server::access::{Access, Operation, Target};

const FIRST_WITH_GROUP_ERROR: i16 = 2;
const FIRST_WITH_MANY_GROUPS: i16 = 8;

pub async fn handle(context: &Context, request: OffsetFetchRequest) -> OffsetFetchResponse {
    if context.version >= FIRST_WITH_MANY_GROUPS {
        return OffsetFetchResponse {
            groups: fetch(context, request.groups, request.require_stable).await,
            ..Default::default()
        };
    }
    let group = OffsetFetchRequestGroup {
        group_id: request.group_id,
        topics: request.topics.clone(),
        ..Default::default()
    };
    let found = (fetch(context, vec![group], request.require_stable).await).remove(0);
    let topics = if found.error_code.is_error() && context.version < FIRST_WITH_GROUP_ERROR {
        let asked = request.topics.iter().flatten();
        asked.map(|topic| refuse(topic, found.error_code)).collect()
    } else {
        found.topics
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
    requires_stable: bool,
) -> Vec<OffsetFetchResponseGroup> {
    let mentions = admin::distinct(groups, |group| group.group_id.clone());
    let ids = Vec::from_iter(mentions.iter().map(|it| it.item.group_id.clone()));
    let steps = mentions.into_iter().map(|Mention { item, is_repeated }| {
        let location = match is_repeated {
            true => Err(ErrorCode::INVALID_REQUEST.into()),
            false => context.locate_group(Operation::Describe, &item.group_id),
        };
        // A coordinator that may have been replaced would give offsets older than the last commit.
        let location = location.and_then(|at| Ok(context.check_lease().map(|()| at)?));
        let access = context.access();
        let step = move |coordinator: &mut Coordinator, image: &Image, _: Now| {
            coordinator.admit_fetcher(&item)?;
            let stable_group = requires_stable.then(|| item.group_id.clone());
            let mut found = fetch_permitted(coordinator, item, &access, image);
            if let Some(id) = stable_group {
                coordinator.withhold_unstable(&id, &mut found, image);
            }
            Ok(found)
        };
        (location, step)
    });
    let found = context.shard().on_groups(steps).await;
    let found = found.into_iter().map(|found| found?);
    let answer = |(group_id, found): (_, Result<_, ErrorCode>)| OffsetFetchResponseGroup {
        group_id,
        error_code: found.as_ref().err().copied().unwrap_or_default(),
        topics: found.unwrap_or_default(),
    };
    ids.into_iter().zip(found).map(answer).collect()
}

fn fetch_permitted(
    coordinator: &Coordinator,
    group: OffsetFetchRequestGroup,
    access: &Access,
    image: &Image,
) -> Vec<OffsetFetchResponseTopic> {
    let Some(mut wanted) = group.topics else {
        let mut all = coordinator.fetch(&group.group_id, None, image);
        all.retain(|topic| access.may(Operation::Describe, Target::Topic(&topic.name)));
        return all;
    };
    let mut refused = Vec::new();
    wanted.retain(|topic| {
        let outcome = access.permit_topic(Operation::Describe, image, &topic.name, topic.topic_id);
        refused.extend(outcome.err().map(|code| refuse(topic, code)));
        outcome.is_ok()
    });
    let mut found = coordinator.fetch(&group.group_id, Some(&wanted), image);
    found.append(&mut refused);
    found
}

fn refuse(topic: &OffsetFetchRequestTopic, error_code: ErrorCode) -> OffsetFetchResponseTopic {
    let answer = |&index| OffsetFetchResponsePartition::absent(index, error_code);
    OffsetFetchResponseTopic {
        name: topic.name.clone(),
        topic_id: topic.topic_id,
        partitions: topic.partition_indexes.iter().map(answer).collect(),
    }
}
