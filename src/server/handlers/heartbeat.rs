//! Heartbeat (key 12).

use crate::protocol::ErrorCode;
use crate::protocol::messages::{HeartbeatRequest, HeartbeatResponse};
use crate::server::Context;
use crate::server::access::Operation;

pub async fn handle(
    context: &Context,
    request: HeartbeatRequest,
) -> Result<HeartbeatResponse, ErrorCode> {
    let location = context.locate_members(Operation::Read, &request.group_id)?;
    let outcome = (context.shard()).on_group(location, move |coordinator, image, now| {
        coordinator.heartbeat(&request, image, now)
    });
    outcome.await??;
    Ok(Default::default())
}
