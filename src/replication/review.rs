//! Tells the controller what it needs from a core's sound copies: where they end, for an election,
//! and which tombstones may go. Tells the operator of partitions that have lost records.

use std::rc::Rc;

use super::interval::ReviewInterval;
use super::report;
use crate::controller::Controller;
use crate::host::hash::HashMap;
use crate::ids::{LeaderEpoch, NodeId};
use crate::metadata::{EpochOffset, Finding, PartitionState};
use crate::partition::{Partition, ReplicaManager};
use crate::storage::PartitionId;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Loss {
    AwaitsOperator,
    /// The replicas that held every record run, but cannot use their files.
    Unusable,
    Copied,
    AcceptedIn(LeaderEpoch),
}

/// With the losses that have been logged.
#[derive(Default)]
pub struct Review(HashMap<PartitionId, Loss>);

impl Review {
    pub async fn watch(mut self, replicas: Rc<ReplicaManager>, controller: Controller) {
        let mut interval = ReviewInterval::default();
        while !replicas.is_stopping() {
            self.report(&replicas, &controller).await;
            interval.wait(&replicas).await;
        }
    }

    pub async fn report(&mut self, replicas: &ReplicaManager, controller: &Controller) {
        let node = replicas.config.node_id;
        let (mut reports, logged) = (Vec::new(), std::mem::take(&mut self.0));
        replicas.for_each_replica(|id, topic, state, partition| {
            let usable = partition.filter(|partition| partition.log.check_readable().is_ok());
            let finding = usable.and_then(|partition| finding(node, state, partition));
            reports.extend(finding.map(|finding| report(id, finding)));
            if let Some(loss) = loss(node, state) {
                self.0.insert(id, loss);
                if logged.get(&id) != Some(&loss) {
                    log_loss(topic, id.index, loss);
                }
            }
        });
        // It fails only when the node is stopping.
        let _ = controller.report(reports).await;
    }
}

fn finding(node: NodeId, state: &PartitionState, partition: &Partition) -> Option<Finding> {
    let leader_epoch = state.leader_epoch;
    if state.leader != NodeId::NONE {
        let offset = partition.next_tombstone_limit()?;
        return Some(Finding::TombstoneLimit {
            leader_epoch,
            offset,
        });
    }
    let end = EpochOffset {
        leader_epoch: partition.last_epoch(),
        offset: partition.offsets().end,
    };
    (state.replicas.len() > 1 && state.log_end_of(node).is_none())
        .then_some(Finding::LogEnd { leader_epoch, end })
}

fn loss(node: NodeId, state: &PartitionState) -> Option<Loss> {
    if state.awaits_operator() {
        return Some(Loss::AwaitsOperator);
    }
    let are_all_in =
        |ids: &[NodeId]| !state.elr.is_empty() && state.elr.iter().all(|id| ids.contains(id));
    let is_leaderless = state.leader == NodeId::NONE;
    if is_leaderless && are_all_in(&state.offline) {
        return Some(Loss::Unusable);
    } else if is_leaderless && state.copied.contains(&node) && state.replicas.len() > 1 {
        return Some(Loss::Copied);
    }
    let is_elected = |epoch: &LeaderEpoch| state.leader == node && *epoch == state.leader_epoch;
    state.unclean_epoch.filter(is_elected).map(Loss::AcceptedIn)
}

fn log_loss(topic: &str, index: i32, loss: Loss) {
    match loss {
        Loss::AwaitsOperator => tracing::error!(
            "{topic}-{index} is offline: no replica is known to hold its committed records. To go on \
             with what is left, run `skidway cluster accept-loss --topic {topic} --partition {index}`"
        ),
        Loss::Unusable => tracing::error!(
            "{topic}-{index} is offline: the replicas that held its committed records cannot use their \
             files. Mend those and restart their nodes, or go on with what is left by running \
             `skidway cluster accept-loss --topic {topic} --partition {index}`"
        ),
        Loss::Copied => tracing::info!(
            "{topic}-{index} comes from a copy of the data directory, so it is compared with the other \
             replicas before it leads"
        ),
        Loss::AcceptedIn(epoch) => tracing::error!(
            "{topic}-{index}: this node was elected in epoch {epoch} although it may lack committed \
             records, and those that it lacks are lost"
        ),
    }
}
