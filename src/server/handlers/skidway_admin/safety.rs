//! What is wrong on a node, and whether one may be stopped.

use serde::{Deserialize, Serialize};

use crate::ids::NodeId;
use crate::metadata::StopCheck;
use crate::metrics::Stage;
use crate::protocol::Refusal;
use crate::protocol::messages::AdminRequest;
use crate::server::Context;
use crate::server::access::{Operation, Target};

#[derive(Serialize, Deserialize)]
pub struct CheckStop {
    pub node: NodeId,
}

impl AdminRequest for CheckStop {
    const NAME: &str = "check whether a node may be stopped";
    type Answer = StopCheck;
}

pub async fn check_stop(context: &Context, request: CheckStop) -> Result<StopCheck, Refusal> {
    let checked = context.controller().check_stop(request.node).await;
    context.lap(Stage::Wait);
    checked
}

#[derive(Serialize, Deserialize)]
pub struct DescribeFaults {
    /// The node first waits until it has applied all that the quorum has committed.
    pub catches_up: bool,
}

/// What only the node itself knows. Partitions are named.
#[derive(Default, Serialize, Deserialize)]
pub struct Faults {
    /// Of those that it leads.
    pub below_minimum: Vec<String>,
    /// Its replicas that are not in sync, of the topics that the metadata hides from the user.
    #[serde(default)]
    pub hidden_out_of_sync: Vec<String>,
    pub offline: Vec<String>,
    pub damaged: Vec<String>,
    #[serde(default)]
    pub differing: Vec<String>,
    pub is_disk_full: bool,
    /// Listeners.
    pub expired_certificates: Vec<String>,
}

impl AdminRequest for DescribeFaults {
    const NAME: &str = "ask what is wrong";
    type Answer = Faults;
}

pub async fn describe_faults(
    context: &Context,
    request: DescribeFaults,
) -> Result<Faults, Refusal> {
    if request.catches_up {
        context.controller().describe_quorum().await?;
        context.lap(Stage::Wait);
    }
    let (shard, image, config) = (context.shard(), context.image(), context.config());
    let extents = (shard.shards).on_each(|shard| async move { shard.replicas.extents().await });
    let mut faults = Faults::default();
    for (id, extent) in extents.await.into_iter().flatten() {
        let topic = image.topic_by_id(id.topic);
        let Some((topic, state)) = topic.and_then(|it| Some((it, it.partition(id.index)?))) else {
            continue;
        };
        let name = || format!("{}-{}", topic.name, id.index);
        match extent {
            None => faults.offline.push(name()),
            Some(extent) if extent.is_damaged => faults.damaged.push(name()),
            Some(extent) if extent.differs => faults.differing.push(name()),
            Some(_) => {}
        }
        let node = &config.node_id;
        if !state.isr.contains(node)
            && !state.adding.contains(node)
            && !(context.access()).may(Operation::Describe, Target::Topic(&topic.name))
        {
            faults.hidden_out_of_sync.push(name());
        }
        if state.leader == config.node_id && state.isr.len() < topic.min_isr(state) {
            faults.below_minimum.push(name());
        }
    }
    for names in [
        &mut faults.below_minimum,
        &mut faults.hidden_out_of_sync,
        &mut faults.offline,
        &mut faults.damaged,
        &mut faults.differing,
    ] {
        names.sort();
    }
    let space = shard.replicas.store.measure_space().await;
    faults.is_disk_full = space.is_ok_and(|space| space.available <= config.disk_reserve_bytes);
    for (listener, expiries) in context.channel.server.authenticators.expiries() {
        if expiries.iter().any(|it| it.seconds_left() < 0) {
            faults.expired_certificates.push(listener.into());
        }
    }
    Ok(faults)
}
