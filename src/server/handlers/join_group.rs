//! JoinGroup (key 11). It is answered when the group's next generation begins.

use std::ops::RangeInclusive;

use super::membership;
use crate::group::{Joiner, join_error};
use crate::protocol::ErrorCode;
use crate::protocol::messages::{JoinGroupRequest, JoinGroupResponse};
use crate::server::Context;
use crate::server::access::Operation;

pub const VERSIONS: RangeInclusive<i16> = 0..=9;

pub async fn handle(context: &Context, request: JoinGroupRequest) -> JoinGroupResponse {
    let member_id = request.member_id.clone();
    let joined = join(context, request).await;
    joined.unwrap_or_else(|code| join_error(&member_id, code))
}

async fn join(
    context: &Context,
    request: JoinGroupRequest,
) -> Result<JoinGroupResponse, ErrorCode> {
    let location = membership::locate(context, &request.group_id, Operation::Read)?;
    let joiner = Joiner {
        version: context.version,
        client_id: context.client_id.to_string(),
        // The slash is Java's way of printing an address, which tools expect.
        client_host: format!("/{}", context.peer.address.ip().to_canonical()),
    };
    membership::wait(context, location, move |coordinator, now| {
        coordinator.join(&request, &joiner, now)
    })
    .await
}
