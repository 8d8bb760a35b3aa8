//! JoinGroup (key 11). It is answered when the group's next generation begins.

use super::membership;
use crate::group::join_error;
use crate::protocol::ErrorCode;
use crate::protocol::messages::{JoinGroupRequest, JoinGroupResponse};
use crate::server::Context;

pub async fn handle(context: &Context, request: JoinGroupRequest) -> JoinGroupResponse {
    let (group_id, member_id) = (request.group_id.clone(), request.member_id.clone());
    let joiner = membership::request_context(context);
    let joined = membership::wait(context, group_id, move |coordinator, image, now| {
        coordinator.join(&request, &joiner, image, now)
    });
    joined.await.unwrap_or_else(|code| match code {
        ErrorCode::GROUP_AUTHORIZATION_FAILED => join_error("", code),
        _ => join_error(&member_id, code),
    })
}
