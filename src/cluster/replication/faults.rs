//! Takes a core's unusable copies out of their in-sync sets, and has them refilled.

use std::rc::Rc;

use foldhash::HashMap;

use super::REVIEW_INTERVAL;
use crate::cluster::Controller;
use crate::log::{Log, PartitionId};
use crate::metadata::{FaultKind, ReplicaFault};
use crate::runtime;
use crate::shard::Shard;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    AwaitsRefill,
    /// A second failure is likely the disk's, and more copies set aside would only fill it.
    Refilled,
    /// Left as it is until the next start.
    Offline,
}

pub struct Faults {
    shard: Rc<Shard>,
    controller: Controller,
    stages: HashMap<PartitionId, Stage>,
}

impl Faults {
    pub fn new(shard: Rc<Shard>, controller: Controller) -> Self {
        Self {
            shard,
            controller,
            stages: HashMap::default(),
        }
    }

    pub async fn watch(mut self) {
        while !self.shard.is_stopping() {
            self.report().await;
            for (&id, stage) in &mut self.stages {
                if *stage == Stage::AwaitsRefill && self.shard.refill(id).await {
                    *stage = Stage::Refilled;
                }
            }
            runtime::sleep(REVIEW_INTERVAL).await;
        }
    }

    pub async fn report(&mut self) {
        let held = self.shard.held();
        // A replica that is taken away and given back starts with a clean record.
        (self.stages).retain(|id, _| held.iter().any(|(other, _)| other == id));
        let faults: Vec<_> = (held.into_iter())
            .filter_map(|(id, log)| self.examine(id, log.as_deref()))
            .collect();
        if !faults.is_empty() {
            // It fails only when the node is stopping, and the next start reports them again.
            let _ = self.controller.report_faults(faults).await;
        }
    }

    fn examine(&mut self, id: PartitionId, log: Option<&Log>) -> Option<ReplicaFault> {
        let is_unusable = log.is_none_or(Log::has_failed);
        let stage = self.stages.get(&id).copied();
        let is_reported = stage.is_some_and(|stage| stage != Stage::Refilled);
        if is_reported || !is_unusable && !log.is_some_and(Log::is_damaged) {
            return None;
        }
        let state = (self.shard.state_of(id)).filter(|state| state.replicas.len() > 1)?;
        let has_other = |nodes: &[i32]| nodes.iter().any(|&node| node != self.shard.config.node_id);
        if !is_unusable {
            // A damaged log still serves its other records, which is better than no log.
            log.filter(|_| has_other(&state.isr))?.give_up();
        }
        let (stage, kind) =
            match stage.is_none() && (has_other(&state.isr) || has_other(&state.elr)) {
                true => (Stage::AwaitsRefill, FaultKind::Emptied),
                false => (Stage::Offline, FaultKind::Offline),
            };
        self.stages.insert(id, stage);
        Some(ReplicaFault {
            topic: id.topic,
            index: id.index,
            kind,
        })
    }
}
