//! ConsumerGroupDescribe (key 69).

use super::describe_modern_groups::{Described, describe};
use crate::protocol::ErrorCode;
use crate::protocol::messages::{
    ConsumerGroupDescribeRequest, ConsumerGroupDescribeResponse, DescribedConsumerGroup,
};
use crate::server::Context;

pub async fn handle(
    context: &Context,
    request: ConsumerGroupDescribeRequest,
) -> ConsumerGroupDescribeResponse {
    let groups = describe(
        context,
        context.image().serves_consumer_protocol(),
        request.group_ids,
        request.include_authorized_operations,
        |id, groups, image, _| groups.describe_consumers(id, image),
    );
    ConsumerGroupDescribeResponse {
        groups: groups.await,
        ..Default::default()
    }
}

impl Described for DescribedConsumerGroup {
    fn topics(&self) -> impl Iterator<Item = &String> {
        (self.members.iter())
            .flat_map(|member| [&member.assignment, &member.target_assignment])
            .flat_map(|assignment| &assignment.topic_partitions)
            .map(|topic| &topic.topic_name)
    }

    fn authorized_operations(&mut self) -> &mut i32 {
        &mut self.authorized_operations
    }

    fn refused(group_id: String, error_code: ErrorCode, error_message: Option<String>) -> Self {
        Self {
            group_id,
            error_code,
            error_message,
            ..Default::default()
        }
    }
}
