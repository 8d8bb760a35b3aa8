//! Tells a client that came to the wrong node where the leader is, which spares it a Metadata request.

use crate::protocol::ErrorCode;
use crate::protocol::messages::{LeaderIdAndEpoch, NodeEndpoint};
use crate::server::Context;
use crate::server::pipeline::TopicKey;

/// The hint for one partition's answer. The leader's address is added to `endpoints`.
pub fn leader_hint(
    context: &Context,
    error_code: ErrorCode,
    topic: TopicKey,
    index: i32,
    endpoints: &mut Vec<NodeEndpoint>,
) -> LeaderIdAndEpoch {
    let hint = || {
        let image = context.image();
        let state = topic.find(&image).ok()?.partition(index)?;
        let mut reachable = image.endpoints(context.listener_name());
        let (broker, address) = reachable.find(|(broker, _)| broker.id == state.leader)?;
        if endpoints.iter().all(|known| known.node_id != broker.id) {
            endpoints.push(NodeEndpoint {
                node_id: broker.id,
                host: address.host.clone(),
                port: address.port.into(),
                rack: broker.rack.clone(),
            });
        }
        Some(LeaderIdAndEpoch {
            leader_id: state.leader,
            leader_epoch: state.leader_epoch,
        })
    };
    let is_misdirected = matches!(
        error_code,
        ErrorCode::NOT_LEADER_OR_FOLLOWER | ErrorCode::FENCED_LEADER_EPOCH
    );
    is_misdirected.then(hint).flatten().unwrap_or_default()
}
