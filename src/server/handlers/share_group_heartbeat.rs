//! ShareGroupHeartbeat (key 76).

use super::{membership, share};
use crate::group::check_share_heartbeat;
use crate::protocol::Refusal;
use crate::protocol::messages::{ShareGroupHeartbeatRequest, ShareGroupHeartbeatResponse};
use crate::server::Context;
use crate::server::access::{Operation, Target};

pub async fn handle(
    context: &Context,
    request: ShareGroupHeartbeatRequest,
) -> Result<ShareGroupHeartbeatResponse, Refusal> {
    let (shard, access) = (context.shard(), context.access());
    share::check_served(context)?;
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
    let answer = answer.await;
    shard.do_share_work(location).await;
    answer?
}
