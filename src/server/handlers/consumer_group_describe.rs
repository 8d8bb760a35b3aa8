//! ConsumerGroupDescribe (key 69).

use crate::protocol::messages::{
    ConsumerGroupDescribeRequest, ConsumerGroupDescribeResponse, DescribedConsumerGroup,
};
use crate::protocol::{ErrorCode, Refusal};
use crate::server::Context;
use crate::server::access::{Access, Operation, Target};

pub async fn handle(
    context: &Context,
    request: ConsumerGroupDescribeRequest,
) -> ConsumerGroupDescribeResponse {
    let access = context.access();
    let locate = |id: &str| match context.image().serves_consumer_protocol() {
        true => context.locate_members(Operation::Describe, id),
        false => Err(ErrorCode::UNSUPPORTED_VERSION.into()),
    };
    let found = context.on_groups(request.group_ids, locate, |id, groups, image, _| {
        groups.describe_consumers(id, image)
    });
    let wants_operations = request.include_authorized_operations;
    let groups = found.await.map(|(group_id, found)| {
        let found = found.unwrap_or_else(|error| Err(error.into()));
        let found = found.and_then(|group| check_topics(group, &access));
        match found.map_err(Refusal::into_parts) {
            Ok(group) => DescribedConsumerGroup {
                authorized_operations: access
                    .operations_if(wants_operations, Target::Group(&group_id)),
                ..group
            },
            Err((error_code, error_message)) => DescribedConsumerGroup {
                group_id,
                error_code,
                error_message,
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
