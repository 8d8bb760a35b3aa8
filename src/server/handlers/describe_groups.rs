//! DescribeGroups (key 15).

use crate::protocol::messages::{DescribeGroupsRequest, DescribeGroupsResponse, DescribedGroup};
use crate::protocol::{ErrorCode, Refusal};
use crate::server::Context;
use crate::server::access::{Operation, Target};

const FIRST_WITH_NOT_FOUND: i16 = 6;

pub async fn handle(context: &Context, request: DescribeGroupsRequest) -> DescribeGroupsResponse {
    let locate = |id: &str| context.locate_group(Operation::Describe, id);
    let found = context.on_groups(request.groups, locate, |id, groups, _, _| {
        groups
            .describe(id)
            .ok_or_else(|| match groups.has_group(id) {
                true => "is not a classic group",
                false => "not found",
            })
    });
    let groups = found.await.map(|(group_id, found)| match found {
        Ok(group) => {
            let mut group =
                group.unwrap_or_else(|reason| unknown(group_id, reason, context.version));
            group.authorized_operations = context.access().operations_if(
                request.include_authorized_operations && !group.error_code.is_error(),
                Target::Group(&group.group_id),
            );
            group
        }
        Err(error) => {
            let (error_code, error_message) = Refusal::from(error).into_parts();
            DescribedGroup {
                group_id,
                error_code,
                error_message,
                ..Default::default()
            }
        }
    });
    DescribeGroupsResponse {
        groups: groups.collect(),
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
