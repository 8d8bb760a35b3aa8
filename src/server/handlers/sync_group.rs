//! SyncGroup (key 14). It is answered when the leader's assignment is durable.

use std::ops::RangeInclusive;

use super::membership;
use crate::group::sync_error;
use crate::protocol::ErrorCode;
use crate::protocol::messages::{SyncGroupRequest, SyncGroupResponse};
use crate::server::Context;
use crate::server::access::Operation;

pub const VERSIONS: RangeInclusive<i16> = 0..=5;
const FIRST_WITH_PROTOCOL: i16 = 5;

pub async fn handle(context: &Context, request: SyncGroupRequest) -> SyncGroupResponse {
    match sync(context, request).await {
        Ok(response) => response,
        // Clients do not expect that error here. This one makes them join again.
        Err(ErrorCode::COORDINATOR_LOAD_IN_PROGRESS) => {
            sync_error(ErrorCode::REBALANCE_IN_PROGRESS)
        }
        Err(code) => sync_error(code),
    }
}

async fn sync(
    context: &Context,
    request: SyncGroupRequest,
) -> Result<SyncGroupResponse, ErrorCode> {
    if context.version >= FIRST_WITH_PROTOCOL
        && (request.protocol_type.is_none() || request.protocol_name.is_none())
    {
        return Err(ErrorCode::INCONSISTENT_GROUP_PROTOCOL);
    }
    let location = membership::locate(context, &request.group_id, Operation::Read)?;
    membership::wait(context, location, move |coordinator, image, now| {
        coordinator.sync(&request, image, now)
    })
    .await
}
