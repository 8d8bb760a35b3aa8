//! ShareGroupHeartbeat (key 76).

use super::membership;
use crate::group::check_share_heartbeat;
use crate::protocol::messages::{ShareGroupHeartbeatRequest, ShareGroupHeartbeatResponse};
use crate::protocol::{ErrorCode, Refusal};
use crate::server::Context;
use crate::server::access::{Operation, Target};

pub async fn handle(
    context: &Context,
    request: ShareGroupHeartbeatRequest,
) -> Result<ShareGroupHeartbeatResponse, Refusal> {
    let (shard, access) = (context.shard(), context.access());
    if !context.image().serves_share_groups() {
        let reason = "Share groups need share.version 1 or more, and skidway.version 2.";
        return Err(Refusal::new(ErrorCode::UNSUPPORTED_VERSION, reason));
    }
    access.permit(Operation::Read, Target::Group(&request.group_id))?;
    for name in request.subscribed_topic_names.iter().flatten() {
        access.permit(Operation::Describe, Target::Topic(name))?;
    }
    check_share_heartbeat(&request)?;
    let location = shard.locate_group(&request.group_id)?;
    let sender = membership::request_context(context);
    let answer = shard.on_group(location, move |coordinator, image, now| {
        coordinator.share_heartbeat(&request, &sender, image, now)
    });
    answer.await?
}
