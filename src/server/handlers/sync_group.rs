//! SyncGroup (key 14). It is answered when the leader's assignment is durable.

use super::membership;
use crate::protocol::ErrorCode;
use crate::protocol::messages::{SyncGroupRequest, SyncGroupResponse};
use crate::server::Context;

const FIRST_WITH_PROTOCOL: i16 = 5;

pub async fn handle(
    context: &Context,
    request: SyncGroupRequest,
) -> Result<SyncGroupResponse, ErrorCode> {
    if context.version >= FIRST_WITH_PROTOCOL
        && (request.protocol_type.is_none() || request.protocol_name.is_none())
    {
        return Err(ErrorCode::INCONSISTENT_GROUP_PROTOCOL);
    }
    let group_id = request.group_id.clone();
    let synced = membership::wait(context, group_id, move |coordinator, image, now| {
        coordinator.sync(&request, image, now)
    });
    synced.await
}
