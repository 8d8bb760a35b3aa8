//! Deciding on what nodes say about their replicas.

use super::election::{Draft, insert, remove};
use super::{Change, Finding, IsrChange, Refusal, ReplicaReport};
use crate::ids::NodeId;
use crate::protocol::ErrorCode;

impl Change {
    /// Gives a code for each of the leader's proposals.
    pub fn alter_isr(&mut self, leader: NodeId, changes: &[IsrChange]) -> Vec<ErrorCode> {
        let items = changes.iter().map(|one| (Ok((one.topic, one.index)), one));
        let outcomes = self.revise_each(items, |draft, change| Ok(alter(draft, leader, change)));
        let code = |outcome: Result<_, Refusal>| outcome.unwrap_or_else(|refusal| refusal.code);
        outcomes.into_iter().map(code).collect()
    }

    pub fn take_reports(&mut self, node: NodeId, reports: &[ReplicaReport]) {
        let items = (reports.iter()).map(|one| (Ok((one.topic, one.index)), one.finding));
        self.revise_each(items, |draft, finding| {
            if draft.state.replicas.contains(&node) {
                take_report(draft, node, finding);
            }
            Ok(())
        });
    }
}

fn take_report(draft: &mut Draft, node: NodeId, finding: Finding) {
    let state = &mut draft.state;
    // The node chose by an image that may not have shown the others' faults yet.
    let is_dispensable = state.isr.iter().chain(&state.elr).any(|id| *id != node);
    match finding {
        Finding::Emptied | Finding::Damaged if is_dispensable => {
            draft.distrust(node);
            insert(&mut draft.state.emptied, node);
            // So that the leader forgets how far this replica had come.
            draft.state.leader_epoch = draft.state.leader_epoch.saturating_add(1);
        }
        Finding::Damaged => {}
        Finding::Emptied | Finding::Offline => insert(&mut state.offline, node),
        Finding::LogEnd { leader_epoch, .. }
        | Finding::Mended { leader_epoch }
        | Finding::LeaderLacksRecords { leader_epoch }
        | Finding::TombstoneLimit { leader_epoch, .. }
            if leader_epoch != state.leader_epoch => {}
        Finding::Mended { .. } => remove(&mut state.offline, node),
        Finding::Unsound => insert(&mut state.damaged, node),
        Finding::Sound { partition_epoch } if partition_epoch != state.partition_epoch => {}
        Finding::Sound { .. } => remove(&mut state.damaged, node),
        Finding::LogEnd { end, .. } => {
            if state.leader == NodeId::NONE && state.log_end_of(node).is_none() {
                state.log_ends.push((node, end));
            }
        }
        Finding::LeaderLacksRecords { .. } => {
            // Those in sync with it hold no more than it does.
            for id in std::mem::take(&mut state.isr) {
                insert(&mut state.emptied, id);
            }
            if state.elr.is_empty() {
                state.elr.push(node);
            }
        }
        Finding::TombstoneLimit { offset, .. } => {
            state.tombstone_limit = state.tombstone_limit.max(Some(offset));
        }
    }
}

fn alter(draft: &mut Draft, leader: NodeId, change: &IsrChange) -> ErrorCode {
    let state = &draft.state;
    let isr = Vec::from_iter(change.isr.iter().map(|(id, _)| *id));
    let is_well_formed = || {
        let is_listed_once = |id: &&NodeId| isr.iter().filter(|other| other == id).count() == 1;
        isr.contains(&leader) && state.replicas.iter().filter(is_listed_once).count() == isr.len()
    };
    let may_be_in = |&(id, epoch): &(NodeId, i64)| {
        let is_same_run = draft.image.registered(id, epoch).is_ok();
        state.isr.contains(&id) || (is_same_run && draft.can_serve(id))
    };
    if change.leader_epoch != state.leader_epoch {
        ErrorCode::FENCED_LEADER_EPOCH
    } else if state.leader != leader {
        ErrorCode::NOT_LEADER_OR_FOLLOWER
    } else if change.partition_epoch != state.partition_epoch {
        ErrorCode::INVALID_UPDATE_VERSION
    } else if !is_well_formed() {
        ErrorCode::INVALID_REQUEST
    } else if change.isr.iter().all(may_be_in) {
        draft.set_isr(isr);
        if draft.state.isr.len() >= draft.topic.min_isr(&draft.state) {
            draft.state.forget_eligible();
        }
        ErrorCode::NONE
    } else {
        // A delayed copy of the proposal must not succeed once the leader has given it up.
        draft.state.partition_epoch = state.partition_epoch.saturating_add(1);
        ErrorCode::INELIGIBLE_REPLICA
    }
}
