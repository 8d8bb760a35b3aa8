//! ConsumerGroupDescribe (key 69).

use std::ops::RangeInclusive;

use super::admin::{self, Mention};
use super::membership;
use crate::group::{Coordinator, Now, Refusal};
use crate::metadata::Image;
use crate::protocol::ErrorCode;
use crate::protocol::messages::{
    ConsumerGroupDescribeRequest, ConsumerGroupDescribeResponse, DescribedConsumerGroup,
};
use crate::server::Context;
use crate::server::access::{Access, Operation, Target};

pub const VERSIONS: RangeInclusive<i16> = 0..=1;

pub async fn handle(
    context: &Context,
    request: ConsumerGroupDescribeRequest,
) -> ConsumerGroupDescribeResponse {
    let access = context.access();
    let mentions = admin::distinct(request.group_ids, String::clone);
    let steps = mentions.iter().map(|Mention { item: id, .. }| {
        let location = match context.config().serves_consumer_protocol() {
            true => membership::locate(context, id, Operation::Describe),
            false => Err(ErrorCode::UNSUPPORTED_VERSION),
        };
        let id = id.clone();
        let step = move |coordinator: &mut Coordinator, image: &Image, _: Now| {
            coordinator.describe_consumers(&id, image)
        };
        (location, step)
    });
    let found = context.shard().on_groups(steps).await;
    let groups = mentions.into_iter().zip(found).map(|(id, found)| {
        let found = found.unwrap_or_else(|code| Err(code.into()));
        match found.and_then(|group| check_topics(group, &access)) {
            Ok(group) => DescribedConsumerGroup {
                authorized_operations: access.operations_if(
                    request.include_authorized_operations,
                    Target::Group(&id.item),
                ),
                ..group
            },
            Err(Refusal { code, message }) => DescribedConsumerGroup {
                group_id: id.item,
                error_code: code,
                error_message: (!message.is_empty()).then_some(message),
                ..Default::default()
            },
        }
    });
    ConsumerGroupDescribeResponse {
        groups: groups.collect(),
        ..Default::default()
    }
}

fn check_topics(
    group: DescribedConsumerGroup,
    access: &Access,
) -> Result<DescribedConsumerGroup, Refusal> {
    let is_visible = (group.members.iter())
        .flat_map(|member| [&member.assignment, &member.target_assignment])
        .flat_map(|assignment| &assignment.topic_partitions)
        .all(|topic| access.may(Operation::Describe, Target::Topic(&topic.topic_name)));
    is_visible.then_some(group).ok_or_else(|| {
        Refusal::new(
            ErrorCode::TOPIC_AUTHORIZATION_FAILED,
            "The group has described topic(s) that the client is not authorized to describe.",
        )
    })
}
