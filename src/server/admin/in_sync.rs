//! `/in-sync`: whether this node has caught up, so that another may be stopped.

use super::cores::Cores;
use crate::controller::{Controller, Quorum};
use crate::ids::NodeId;
use crate::metadata::PartitionState;

/// The error says what the node still lacks.
pub fn check(cores: &Cores, controller: Option<&Controller>) -> Result<(), String> {
    let images = cores.ask(|shard| async move { shard.image() })?;
    let quorum = controller.and_then(Controller::quorum);
    if quorum.is_some_and(Quorum::awaits_its_vote) {
        return Err("this node has not got its vote back".into());
    }
    let node = images[0].config().node_id;
    let mut behind = images[0].topics().flat_map(|topic| {
        let partitions = topic.partitions.iter().enumerate();
        let behind = partitions.filter(|(_, state)| is_behind(state, node));
        behind.map(|(index, _)| (&topic.name, index))
    });
    let Some((topic, index)) = behind.next() else {
        return Ok(());
    };
    Err(match behind.count() {
        0 => format!("out of sync in {topic}-{index}"),
        others => format!("out of sync in {topic}-{index} and {others} more"),
    })
}

/// Without a leader there is nobody to catch up with, and waiting could keep the leader's node from
/// being restarted. Nothing counts yet on a replica that a move is filling.
fn is_behind(state: &PartitionState, node: NodeId) -> bool {
    state.leader != NodeId::NONE
        && state.replicas.contains(&node)
        && !state.adding.contains(&node)
        && !state.isr.contains(&node)
}
