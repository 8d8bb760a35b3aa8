//! DescribeGroups (key 15).

use std::ops::RangeInclusive;

use super::admin::{self, Mention};
use crate::group::{Coordinator, Now};
use crate::metadata::Image;
use crate::protocol::ErrorCode;
use crate::protocol::messages::{DescribeGroupsRequest, DescribeGroupsResponse, DescribedGroup};
use crate::server::Context;
use crate::server::access::{Operation, Target};

pub const VERSIONS: RangeInclusive<i16> = 0..=6;
const FIRST_WITH_NOT_FOUND: i16 = 6;

pub async fn handle(context: &Context, request: DescribeGroupsRequest) -> DescribeGroupsResponse {
    let (shard, access) = (context.shard(), context.access());
    let mentions = admin::distinct(request.groups, String::clone);
    let steps = mentions.iter().map(|Mention { item: id, .. }| {
        let permitted = access.permit(Operation::Describe, Target::Group(id));
        let (location, id) = (permitted.and_then(|()| shard.locate_group(id)), id.clone());
        let step = move |coordinator: &mut Coordinator, _: &Image, _: Now| {
            coordinator
                .describe(&id)
                .ok_or_else(|| match coordinator.has_group(&id) {
                    true => "is not a classic group",
                    false => "not found",
                })
        };
        (location, step)
    });
    let found = shard.on_groups(steps).await;
    let answer = |(id, found): (Mention<String>, Result<Result<DescribedGroup, _>, _>)| match found
    {
        Ok(group) => {
            let mut group =
                group.unwrap_or_else(|reason| unknown(id.item, reason, context.version));
            group.authorized_operations = access.operations_if(
                request.include_authorized_operations && !group.error_code.is_error(),
                Target::Group(&group.group_id),
            );
            group
        }
        Err(error_code) => DescribedGroup {
            group_id: id.item,
            error_code,
            ..Default::default()
        },
    };
    DescribeGroupsResponse {
        groups: mentions.into_iter().zip(found).map(answer).collect(),
        ..Default::default()
    }
}

fn unknown(group_id: String, reason: &str, version: i16) -> DescribedGroup {
    let mut group = DescribedGroup {
        group_id,
        group_state: "Dead".into(),
        ..Default::default()
    };
    if version >= FIRST_WITH_NOT_FOUND {
        group.error_code = ErrorCode::GROUP_ID_NOT_FOUND;
        // Cut short, so that the message fits in a protocol string.
        group.error_message = Some(format!("Group {:.1000} {reason}.", group.group_id));
    }
    group
}
