//! Takes a core's unusable copies out of their in-sync sets, and has them refilled.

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
    /// Left as it is until the next start.
    Offline,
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
            let finding = self.examine(replicas, id, log).await;
            faults.extend(finding.map(|finding| report(id, finding)));
        }
        // It fails only when the node is stopping, and the next start reports them again.
        let _ = controller.report(faults).await;
    }

    async fn examine(
        &mut self,
        replicas: &ReplicaManager,
        id: PartitionId,
        log: Option<&Log>,
    ) -> Option<Finding> {
        let is_unusable = log.is_none_or(Log::has_failed);
        if !is_unusable && !log.is_some_and(Log::is_damaged) {
            return None;
        }
        let state = replicas.state_of(id).filter(|it| it.replicas.len() > 1)?;
        let node = replicas.config.node_id;
        let stage = self.0.get(&id).copied();
        if stage == Some(Stage::AwaitsRefill) && state.leader == node && !is_unusable {
            // It was elected for want of a better one, so its case begins anew.
            self.0.remove(&id);
        }
        if stage.is_some_and(|stage| stage != Stage::Refilled) {
            return None;
        }
        let has_other = |nodes: &[NodeId]| nodes.iter().any(|&other| other != node);
        let is_dispensable = has_other(&state.isr) || has_other(&state.elr);
        if let Some(log) = log.filter(|_| !is_unusable) {
            // A damaged log still serves its other records, which is better than no leader.
            if !is_dispensable || state.isr == [node] {
                return None;
            } else if let Err(error) = log.record_damage().await {
                let directory = log.directory.display();
                tracing::warn!("cannot mark {directory} as damaged: {error}");
            }
        }
        let has_lacked_room = replicas.store.has_lacked_room(id);
        let (stage, finding) = match stage.is_none() && is_dispensable && !has_lacked_room {
            true if is_unusable => (Stage::AwaitsRefill, Finding::Emptied),
            true => (Stage::AwaitsRefill, Finding::Damaged),
            false => (Stage::Offline, Finding::Offline),
        };
        self.0.insert(id, stage);
        Some(finding)
    }
}
