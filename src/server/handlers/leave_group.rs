//! LeaveGroup (key 13).

use crate::protocol::ErrorCode;
use crate::protocol::messages::{
    LeaveGroupRequest, LeaveGroupResponse, MemberIdentity, MemberResponse,
};
use crate::server::Context;
use crate::server::access::Operation;

const FIRST_WITH_MANY_MEMBERS: i16 = 3;

pub async fn handle(
    context: &Context,
    mut request: LeaveGroupRequest,
) -> Result<LeaveGroupResponse, ErrorCode> {
    let location = context.locate_members(Operation::Read, &request.group_id)?;
    if context.version < FIRST_WITH_MANY_MEMBERS {
        request.members = vec![MemberIdentity {
            member_id: request.member_id,
            ..Default::default()
        }];
    }
    let answers = (context.shard()).on_group(location, move |coordinator, _, now| {
        let outcomes = coordinator.leave(&request.group_id, &request.members, now);
        let answer = |(leaver, error_code): (MemberIdentity, _)| MemberResponse {
            member_id: leaver.member_id,
            group_instance_id: leaver.group_instance_id,
            error_code,
        };
        Vec::from_iter(request.members.into_iter().zip(outcomes).map(answer))
    });
    let members = answers.await?;
    Ok(LeaveGroupResponse {
        error_code: match context.version {
            ..FIRST_WITH_MANY_MEMBERS => members[0].error_code,
            _ => ErrorCode::NONE,
        },
        members,
        ..Default::default()
    })
}
