//! SyncGroup: the leader's assignment goes to the log and to the members.

use std::collections::HashMap;

use bytes::Bytes;
use futures_channel::oneshot::{Receiver, channel};

use super::members::MemberId;
use super::{Classic, State, Step};
use crate::group::budget::Growth;
use crate::protocol::ErrorCode;
use crate::protocol::messages::{SyncGroupRequest, SyncGroupResponse};

pub fn sync_error(error_code: ErrorCode) -> SyncGroupResponse {
    SyncGroupResponse {
        error_code,
        ..Default::default()
    }
}

impl Classic {
    /// `held_bytes` is what the last stable generation took in this group's stored state.
    pub fn sync(
        &mut self,
        request: &SyncGroupRequest,
        held_bytes: usize,
        step: &Step,
    ) -> Receiver<SyncGroupResponse> {
        let (answer, receiver) = channel();
        let id = match self.admit_sync(request) {
            Ok(id) => id,
            Err(error) => {
                _ = answer.send(sync_error(error));
                return receiver;
            }
        };
        self.unsynced.remove(&id);
        if self.unsynced.is_empty() {
            self.phase_deadline = None;
        }
        self.sessions.remove(&id);
        if let Some(superseded) = self.syncing.insert(id.clone(), answer) {
            _ = superseded.send(sync_error(ErrorCode::REBALANCE_IN_PROGRESS));
        }
        if self.state == State::Stable {
            self.answer_syncs(Ok(()), step);
        } else if self.is_leader(&id) {
            let outcome = self.take_assignment(request, held_bytes, step);
            self.answer_syncs(outcome, step);
            if outcome.is_err() {
                self.rebalance("the assignment could not be stored", step);
            }
        }
        receiver
    }

    fn admit_sync(&self, request: &SyncGroupRequest) -> Result<MemberId, ErrorCode> {
        let instance_id = request.group_instance_id.as_deref();
        let id = self.identify(&request.member_id, instance_id, request.generation_id)?;
        if request
            .protocol_type
            .as_ref()
            .is_some_and(|given| *given != self.protocol_type)
            || (request.protocol_name.is_some() && request.protocol_name != self.protocol)
        {
            return Err(ErrorCode::INCONSISTENT_GROUP_PROTOCOL);
        }
        match self.state {
            State::PreparingRebalance => Err(ErrorCode::REBALANCE_IN_PROGRESS),
            _ => Ok(id),
        }
    }

    fn take_assignment(
        &mut self,
        request: &SyncGroupRequest,
        held_bytes: usize,
        step: &Step,
    ) -> Result<(), ErrorCode> {
        let assignments = request.assignments.iter();
        let assignments: HashMap<&str, &[u8]> = assignments
            .map(|given| (&*given.member_id, &*given.assignment))
            .collect();
        self.members
            .assign(|id| Bytes::copy_from_slice(assignments.get(id).copied().unwrap_or_default()));
        let outcome = if self.fits_a_batch(step) {
            // An assignment counts twice: as live state and as stored state.
            let growth = self.snapshot().size().saturating_sub(held_bytes);
            step.budget.admit(Growth::Existing, 2 * growth)
        } else {
            tracing::error!(
                group = ?step.group_id,
                "the group's members and assignment exceed max.message.bytes of __consumer_offsets"
            );
            Err(ErrorCode::UNKNOWN_SERVER_ERROR)
        };
        if outcome.is_ok() {
            self.enter(State::Stable, step.now);
            self.unsaved = true;
        } else {
            self.members.assign(|_| Bytes::new());
        }
        outcome
    }

    fn answer_syncs(&mut self, outcome: Result<(), ErrorCode>, step: &Step) {
        for (id, answer) in std::mem::take(&mut self.syncing) {
            let assignment = self
                .members
                .get(&id)
                .map(|member| member.assignment.clone());
            _ = answer.send(outcome.map_or_else(sync_error, |()| SyncGroupResponse {
                protocol_type: Some(self.protocol_type.clone()),
                protocol_name: self.protocol.clone(),
                assignment: assignment.unwrap_or_default(),
                ..Default::default()
            }));
            self.renew_session(&id, step.now);
        }
    }
}
