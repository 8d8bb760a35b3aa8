//! The live membership of a group that uses the classic protocol: JoinGroup, SyncGroup, Heartbeat.
//!
//! ```text
//! Empty -> PreparingRebalance -> CompletingRebalance -> Stable
//!   ^------------'      ^---------------'-----------------'
//! ```
//!
//! Only Stable and Empty are stored. A restart resumes the last of those, and members that had
//! moved on from it join again.

mod join;
mod members;
mod rebalance;
mod stored;
mod sync;
mod view;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

use futures_channel::oneshot::Sender;

pub use join::{RequestContext, copy_protocol, join_error, new_member_id};
use members::{MemberId, Members};
pub use sync::sync_error;

use super::deadlines::Deadlines;
use super::{Now, Step, timeout};
use crate::ids::Timestamp;
use crate::protocol::ErrorCode;
use crate::protocol::messages::{JoinGroupResponse, MemberIdentity, SyncGroupResponse};

/// An estimate of the memory behind an id that was handed out but not yet used.
const PENDING_BYTES: usize = 256;

/// `Debug` prints the names that clients are told.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum State {
    #[default]
    Empty,
    PreparingRebalance,
    CompletingRebalance,
    Stable,
}

#[derive(Default)]
pub struct Classic {
    state: State,
    /// The wall-clock time at which `state` began, if that is known.
    state_since: Option<Timestamp>,
    generation: i32,
    /// Empty if the group has never had a member.
    protocol_type: String,
    protocol: Option<String>,
    leader: Option<MemberId>,
    members: Members,
    /// When each member is dropped. One that waits for our answer cannot send heartbeats, so its
    /// session stands still.
    sessions: Deadlines,
    /// Ids handed out with MEMBER_ID_REQUIRED, whose owners have yet to join with them.
    pending: Deadlines,
    pending_bytes: usize,
    joining: BTreeMap<MemberId, Sender<JoinGroupResponse>>,
    syncing: BTreeMap<MemberId, Sender<SyncGroupResponse>>,
    /// Members that have not yet asked for this generation's assignment.
    unsynced: BTreeSet<MemberId>,
    /// When we stop waiting for joins or, after that, for syncs.
    phase_deadline: Option<Instant>,
    initial_delay: Option<InitialDelay>,
    /// The group has reached a state that must be stored.
    unsaved: bool,
}

/// An empty group's first rebalance waits for as long as members keep arriving.
struct InitialDelay {
    member_arrived: bool,
    limit: Instant,
}

impl Classic {
    pub fn heartbeat(
        &mut self,
        id: &str,
        instance_id: Option<&str>,
        generation: i32,
        now: Now,
    ) -> Result<(), ErrorCode> {
        let id = self.identify(id, instance_id, generation)?;
        self.renew_session(&id, now);
        match self.state {
            State::PreparingRebalance => Err(ErrorCode::REBALANCE_IN_PROGRESS),
            _ => Ok(()),
        }
    }

    /// Whether this client may commit offsets. A member's commit counts as a heartbeat.
    pub fn admit_commit(
        &mut self,
        id: &str,
        instance_id: Option<&str>,
        generation: i32,
        now: Now,
    ) -> Result<(), ErrorCode> {
        if generation < 0 && self.state == State::Empty {
            return Ok(());
        }
        let id = self.identify(id, instance_id, generation)?;
        // Members commit before they rejoin, but own nothing between then and their assignment.
        if self.state == State::CompletingRebalance {
            return Err(ErrorCode::REBALANCE_IN_PROGRESS);
        }
        self.renew_session(&id, now);
        Ok(())
    }

    /// Returns each leaver's outcome.
    pub fn leave(&mut self, leavers: &[MemberIdentity], step: &Step) -> Vec<ErrorCode> {
        let members_before = self.members.len();
        let outcomes = leavers.iter().map(|leaver| self.remove_leaver(leaver));
        let outcomes = outcomes
            .map(|outcome| outcome.err().unwrap_or_default())
            .collect();
        if self.members.len() < members_before {
            self.rebalance("a member left", step);
        } else {
            self.end_joining_if_all_joined(step);
        }
        outcomes
    }

    fn remove_leaver(&mut self, leaver: &MemberIdentity) -> Result<(), ErrorCode> {
        if self.remove_pending(&leaver.member_id) {
            return Ok(());
        }
        let id = match leaver.group_instance_id.as_deref() {
            // An administrator removes a static member by its instance id alone.
            Some(instance_id) if leaver.member_id.is_empty() => {
                let id = self.members.id_of_instance(instance_id);
                id.ok_or(ErrorCode::UNKNOWN_MEMBER_ID)?.clone()
            }
            instance_id => self.members.identify(&leaver.member_id, instance_id)?,
        };
        self.remove_member(&id, ErrorCode::UNKNOWN_MEMBER_ID);
        Ok(())
    }

    pub fn next_deadline(&self) -> Option<Instant> {
        let deadlines = [
            self.pending.earliest(),
            self.sessions.earliest(),
            self.phase_deadline,
        ];
        deadlines.into_iter().flatten().min()
    }

    /// Acts on the deadlines that have come.
    pub fn tick(&mut self, step: &Step) {
        let now = step.now.instant;
        while let Some(id) = self.pending.due(now) {
            self.remove_pending(&id);
        }
        let members_before = self.members.len();
        while let Some(id) = self.sessions.due(now) {
            tracing::info!(group = ?step.group_id, member = ?id, "a member's session timed out");
            self.remove_member(&id, ErrorCode::UNKNOWN_MEMBER_ID);
        }
        if self.members.len() < members_before {
            self.rebalance("a member's session timed out", step);
        } else {
            self.end_joining_if_all_joined(step);
        }
        if self.phase_deadline.take_if(|at| *at <= now).is_some() {
            self.on_phase_deadline(step);
        }
    }

    /// The group has changed protocol. Those who wait for an answer are told to join again.
    pub fn dissolve(self) {
        for (id, answer) in self.joining {
            _ = answer.send(join_error(&id, ErrorCode::REBALANCE_IN_PROGRESS));
        }
        for answer in self.syncing.into_values() {
            _ = answer.send(sync_error(ErrorCode::REBALANCE_IN_PROGRESS));
        }
    }

    pub fn state(&self) -> State {
        self.state
    }

    /// No member, and nobody about to become one.
    pub fn is_idle(&self) -> bool {
        self.state == State::Empty && self.pending.is_empty()
    }

    pub fn bytes(&self) -> usize {
        self.members.bytes()
            + self.pending_bytes
            + self.protocol_type.len()
            + self.protocol.as_ref().map_or(0, String::len)
    }

    fn identify(
        &self,
        id: &str,
        instance_id: Option<&str>,
        generation: i32,
    ) -> Result<MemberId, ErrorCode> {
        let id = self.members.identify(id, instance_id)?;
        if generation != self.generation {
            return Err(ErrorCode::ILLEGAL_GENERATION);
        }
        Ok(id)
    }

    fn enter(&mut self, state: State, now: Now) {
        self.state = state;
        self.state_since = Some(now.timestamp);
    }

    fn renew_session(&mut self, id: &MemberId, now: Now) {
        let waiting = self.joining.contains_key(id) || self.syncing.contains_key(id);
        if let Some(member) = self.members.get(id).filter(|_| !waiting) {
            self.sessions.set(id, now.instant + member.session_timeout);
        }
    }

    fn remove_pending(&mut self, id: &str) -> bool {
        let removed = self.pending.remove(id);
        if removed {
            self.pending_bytes -= PENDING_BYTES + id.len();
        }
        removed
    }

    /// A request of the member's that still waits is answered with `error`.
    fn remove_member(&mut self, id: &str, error: ErrorCode) -> Option<members::Member> {
        if let Some(answer) = self.joining.remove(id) {
            _ = answer.send(join_error(id, error));
        }
        if let Some(answer) = self.syncing.remove(id) {
            _ = answer.send(sync_error(error));
        }
        self.sessions.remove(id);
        self.unsynced.remove(id);
        self.leader.take_if(|leader| **leader == *id);
        self.members.remove(id)
    }
}
