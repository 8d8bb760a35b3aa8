//! Heartbeat (key 12).

use std::ops::RangeInclusive;

use super::membership;
use crate::protocol::ErrorCode;
use crate::protocol::messages::{HeartbeatRequest, HeartbeatResponse};
use crate::server::Context;
use crate::server::access::Operation;

pub const VERSIONS: RangeInclusive<i16> = 0..=4;

pub async fn handle(context: &Context, request: HeartbeatRequest) -> HeartbeatResponse {
    let error_code = match beat(context, request).await {
        // Sessions begin anew after the replay, so the member may carry on meanwhile.
        Err(ErrorCode::COORDINATOR_LOAD_IN_PROGRESS) => ErrorCode::NONE,
        Ok(code) | Err(code) => code,
    };
    HeartbeatResponse {
        error_code,
        ..Default::default()
    }
}

async fn beat(context: &Context, request: HeartbeatRequest) -> Result<ErrorCode, ErrorCode> {
    let location = membership::locate(context, &request.group_id, Operation::Read)?;
    let outcome = context
        .shard()
        .on_group(location, move |coordinator, image, now| {
            coordinator.heartbeat(&request, image, now)
        });
    outcome.await
}
