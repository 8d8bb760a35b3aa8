//! Takes a core's unusable copies out of their in-sync sets, and has those refilled that cannot be
//! mended. It also tells the controller which are damaged, so that no move keeps only those.

use std::rc::Rc;

use super::interval::ReviewInterval;
use super::report;
use crate::controller::Controller;
use crate::host::hash::HashMap;
use crate::ids::NodeId;
use crate::metadata::Finding;
use crate::partition::ReplicaManager;
use crate::storage::{Log, PartitionId};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    AwaitsRefill,
    /// A second failure is likely the disk's, and more copies set aside would only fill it.
    Refilled,
    /// Left as it is until it is mended, or the next start.
    Offline,
    /// The metadata may still call it offline.
    Mended,
}

#[derive(Default)]
pub struct Faults(HashMap<PartitionId, Stage>);

impl Faults {
    pub async fn watch(mut self, replicas: Rc<ReplicaManager>, controller: Controller) {
        let mut interval = ReviewInterval::default();
        while !replicas.is_stopping() {
            self.report(&replicas, &controller).await;
            for (&id, stage) in &mut self.0 {
                if *stage == Stage::AwaitsRefill && replicas.refill(id).await {
                    *stage = Stage::Refilled;
                }
            }
            interval.wait(&replicas).await;
        }
    }

    pub async fn report(&mut self, replicas: &ReplicaManager, controller: &Controller) {
        // A replica that is taken away and given back starts with a clean record.
        self.0.retain(|id, _| replicas.holds(*id));
        let mut faults = Vec::new();
        for (id, partition) in replicas.held() {
            let log = partition.as_ref().map(|it| &*it.log);
            let news = log.and_then(|log| news_of_damage(replicas, id, log));
            let findings = news.into_iter().chain(self.examine(replicas, id, log));
            faults.extend(findings.map(|finding| report(id, finding)));
        }
        // It fails only when the node is stopping, and the next start reports them again.
        let _ = controller.report(faults).await;
    }

    fn examine(
        &mut self,
        replicas: &ReplicaManager,
        id: PartitionId,
        log: Option<&Log>,
    ) -> Option<Finding> {
        let is_unusable = log.is_none_or(Log::has_failed);
        let node = replicas.config.node_id;
        if !is_unusable && !log.is_some_and(Log::needs_refill) {
            *self.0.get_mut(&id).filter(|it| **it != Stage::Refilled)? = Stage::Mended;
            let state = replicas.state_of(id)?;
            let leader_epoch = state.leader_epoch;
            return (state.offline.contains(&node) && replicas.applied().allows_mending())
                .then_some(Finding::Mended { leader_epoch });
        }
        let state = replicas.state_of(id).filter(|it| it.replicas.len() > 1)?;
        let stage = self.0.get(&id).copied().filter(|it| *it != Stage::Mended);
        if stage == Some(Stage::AwaitsRefill) && state.leader == node && !is_unusable {
            // It was elected for want of a better one, so its case begins anew.
            self.0.remove(&id);
        }
        if stage.is_some_and(|stage| stage != Stage::Refilled) {
            return None;
        }
        let has_other = |nodes: &[NodeId]| nodes.iter().any(|&other| other != node);
        let is_dispensable = has_other(&state.isr) || has_other(&state.elr);
        // A damaged log still serves its other records, which is better than no leader.
        if !is_unusable && (!is_dispensable || state.isr == [node]) {
            return None;
        }
        let is_trusted = replicas.store.has_lacked_room(id)
            || (replicas.store.closed(id)).is_some_and(|closed| closed.is_for_repair());
        let (stage, finding) = match stage.is_none() && is_dispensable && !is_trusted {
            true if is_unusable => (Stage::AwaitsRefill, Finding::Emptied),
            true => (Stage::AwaitsRefill, Finding::Damaged),
            false => (Stage::Offline, Finding::Offline),
        };
        self.0.insert(id, stage);
        Some(finding)
    }
}

/// What the metadata has wrong about this copy's damage.
fn news_of_damage(replicas: &ReplicaManager, id: PartitionId, log: &Log) -> Option<Finding> {
    let image = replicas.applied();
    let state = image.topic_by_id(id.topic)?.partition(id.index)?;
    let partition_epoch = state.partition_epoch;
    let is_listed = state.damaged.contains(&replicas.config.node_id);
    match (log.is_damaged(), is_listed) {
        (true, false) if image.allows_mending() => Some(Finding::Unsound),
        (false, true) => Some(Finding::Sound { partition_epoch }),
        _ => None,
    }
}
