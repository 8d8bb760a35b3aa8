//! Takes a core's unusable copies out of their in-sync sets, and has them refilled.

use std::rc::Rc;

use super::{REVIEW_INTERVAL, report};
use crate::controller::Controller;
use crate::host;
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

pub struct Faults {
    replicas: Rc<ReplicaManager>,
    controller: Controller,
    stages: HashMap<PartitionId, Stage>,
}

impl Faults {
    pub fn new(replicas: Rc<ReplicaManager>, controller: Controller) -> Self {
        Self {
            replicas,
            controller,
            stages: HashMap::default(),
        }
    }

    pub async fn watch(mut self) {
        while !self.replicas.is_stopping() {
            self.report().await;
            for (&id, stage) in &mut self.stages {
                if *stage == Stage::AwaitsRefill && self.replicas.refill(id).await {
                    *stage = Stage::Refilled;
                }
            }
            host::sleep(REVIEW_INTERVAL).await;
        }
    }

    pub async fn report(&mut self) {
        let held = self.replicas.held();
        // A replica that is taken away and given back starts with a clean record.
        (self.stages).retain(|id, _| held.iter().any(|(other, _)| other == id));
        let mut faults = Vec::new();
        for (id, partition) in held {
            let finding = self
                .examine(id, partition.as_ref().map(|it| &*it.log))
                .await;
            faults.extend(finding.map(|finding| report(id, finding)));
        }
        // It fails only when the node is stopping, and the next start reports them again.
        let _ = self.controller.report(faults).await;
    }

    async fn examine(&mut self, id: PartitionId, log: Option<&Log>) -> Option<Finding> {
        let is_unusable = log.is_none_or(Log::has_failed);
        if !is_unusable && !log.is_some_and(Log::is_damaged) {
            return None;
        }
        let state = (self.replicas.state_of(id)).filter(|state| state.replicas.len() > 1)?;
        let node = self.replicas.config.node_id;
        let stage = self.stages.get(&id).copied();
        if stage == Some(Stage::AwaitsRefill) && state.leader == node && !is_unusable {
            // It was elected for want of a better one, so its case begins anew.
            self.stages.remove(&id);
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
                tracing::warn!(
                    "cannot mark {} as damaged: {error}",
                    log.directory.display()
                );
            }
        }
        let has_lacked_room = self.replicas.store.has_lacked_room(id);
        let (stage, finding) = match stage.is_none() && is_dispensable && !has_lacked_room {
            true if is_unusable => (Stage::AwaitsRefill, Finding::Emptied),
            true => (Stage::AwaitsRefill, Finding::Damaged),
            false => (Stage::Offline, Finding::Offline),
        };
        self.stages.insert(id, stage);
        Some(finding)
    }
}
