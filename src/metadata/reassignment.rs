//! Deciding on moves of replicas. A move adds the new replicas first, and takes the old ones away
//! once the new ones are in sync.

use super::election::Draft;
use super::placement::Placer;
use super::topics::{
    OFFSETS_TOPIC, SHARE_STATE_TOPIC, StateTopic, TRANSACTIONS_TOPIC, bad_assignment,
};
use super::{Change, PartitionState, Refusal, Topic};
use crate::ids::NodeId;
use crate::protocol::ErrorCode;

pub(super) fn without(ids: &[NodeId], unwanted: &[NodeId]) -> Vec<NodeId> {
    let ids = ids.iter().copied();
    ids.filter(|id| !unwanted.contains(id)).collect()
}

/// One partition of a request.
#[derive(Clone, Copy, Debug)]
pub struct Move<'a> {
    pub topic: &'a str,
    pub index: i32,
    /// `None` cancels the move that is under way.
    pub replicas: Option<&'a [NodeId]>,
}

impl Draft<'_> {
    pub(super) fn begin_move(&mut self, target: &[NodeId]) {
        let original = self.state.origin();
        let removing = without(&original, target);
        self.set_replicas([target, &removing].concat());
        self.state.adding = without(target, &original);
        self.state.removing = removing;
    }

    fn set_replicas(&mut self, replicas: Vec<NodeId>) {
        let state = &mut self.state;
        for ids in [
            &mut state.isr,
            &mut state.elr,
            &mut state.last_known_elr,
            &mut state.offline,
            &mut state.damaged,
            &mut state.emptied,
        ] {
            ids.retain(|id| replicas.contains(id));
        }
        state.replicas = replicas;
    }

    /// Ends a move, if that leaves as many in sync as there would be without it, and one of them
    /// sound. Says whether it did.
    pub(super) fn complete_reassignment(&mut self) -> bool {
        self.state.planned = self.state.planned.filter(|_| self.state.is_moving());
        let state = &self.state;
        if !state.is_moving() || !state.adding.iter().all(|id| state.isr.contains(id)) {
            return false;
        }
        let target = state.target();
        let needed = (without(&state.isr, &state.adding).len()).clamp(1, target.len());
        let staying = without(&state.isr, &state.removing);
        // Those that go may hold the only bytes that the others can be mended from.
        let are_damaged = staying.iter().all(|id| state.damaged.contains(id));
        if staying.len() < needed || (are_damaged && !state.removing.is_empty()) {
            return false;
        }
        self.set_replicas(target);
        self.state.adding.clear();
        self.state.removing.clear();
        self.state.planned = None;
        true
    }

    pub(super) fn reassign(
        &mut self,
        target: Option<&[NodeId]>,
        may_resize: bool,
    ) -> Result<(), Refusal> {
        let original = self.state.origin();
        if target.is_none() && !self.state.is_moving() {
            let reason = "The partition is not being reassigned.";
            return Err(Refusal::new(ErrorCode::NO_REASSIGNMENT_IN_PROGRESS, reason));
        }
        let target = target.unwrap_or(&original);
        let fault = self.image.assignment_fault(target, target.len());
        if let Some(fault) = fault.or_else(|| self.image.cordon_fault(&without(target, &original)))
        {
            return Err(bad_assignment(format!("The assignment includes {fault}.")));
        }
        let present = self.state.replicas.len() - self.state.removing.len();
        let wanted = target.len();
        if !may_resize && target != original && wanted != present {
            let reason = format!("The replication factor would change from {present} to {wanted}.");
            return Err(Refusal::new(ErrorCode::INVALID_REPLICATION_FACTOR, reason));
        }
        let trusted = |state: &PartitionState| [&state.isr[..], &state.elr[..]].concat();
        let before = trusted(&self.state);
        // This drops at once the new replicas of an earlier move.
        self.begin_move(target);
        let after = trusted(&self.state);
        if after.len() < before.len() && without(&after, &self.state.damaged).is_empty() {
            return Err(bad_assignment(
                "This would remove the only replicas that hold every record.",
            ));
        }
        Ok(())
    }
}

impl Change {
    /// An operator's own choice. It takes the place of any planned move, and pins the partition.
    pub fn reassign<'a>(
        &mut self,
        moves: impl Iterator<Item = Move<'a>>,
        may_resize: bool,
    ) -> Vec<Result<(), Refusal>> {
        let items = moves.map(|item| (self.target(item.topic, item.index), item.replicas));
        self.revise_each(Vec::from_iter(items), |draft, target| {
            draft.state.planned = None;
            draft.state.is_pinned = draft.image.plans_moves();
            draft.reassign(target, may_resize)
        })
    }

    /// Gives internal topics the replicas that the cluster was too small for when they were made.
    pub fn grow_internal_topics(&mut self) {
        let image = self.image.clone();
        let placer = Placer::new(&image);
        let names = [OFFSETS_TOPIC, TRANSACTIONS_TOPIC, SHARE_STATE_TOPIC];
        for topic in names.into_iter().filter_map(|name| image.topic(name)) {
            if let Some(state_topic) = StateTopic::named(&topic.name, &image.config) {
                let factor = state_topic.replication_factor.min(placer.active_count());
                self.grow(topic, &placer, factor);
            }
        }
    }

    fn grow(&mut self, topic: &Topic, placer: &Placer, factor: usize) {
        let is_short = |state: &PartitionState| !state.is_moving() && state.replicas.len() < factor;
        self.revise(std::iter::once(topic), is_short, |draft| {
            let turn = draft.index as usize;
            let mut target = placer.extend(draft.state.replicas.clone(), turn, factor);
            // Otherwise the first node would go on coordinating every group.
            target.sort_unstable();
            target.rotate_left(turn % factor);
            draft.begin_move(&target);
        });
    }
}
