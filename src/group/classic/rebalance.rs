//! The phases of a rebalance, and what happens when each runs out of time.

use std::time::Duration;

use bytes::Bytes;

use super::{Classic, InitialDelay, State, Step, sync_error};
use crate::metrics::{EventKind, event};
use crate::protocol::ErrorCode;

/// The least time between looks at a group whose members are all static and all absent.
const ABSENT_RETRY_MIN: Duration = Duration::from_secs(1);

impl Classic {
    /// Starts a rebalance, or moves on the one that is under way.
    pub fn rebalance(&mut self, reason: &str, step: &Step) {
        if self.state != State::PreparingRebalance {
            tracing::info!(group = ?step.group_id, generation = self.generation, "rebalancing: {reason}");
            event(
                EventKind::Rebalance,
                format_args!("group {}: {reason}", step.group_id),
            );
            self.begin_joining(step);
        }
        self.end_joining_if_all_joined(step);
    }

    fn begin_joining(&mut self, step: &Step) {
        for (id, answer) in std::mem::take(&mut self.syncing) {
            _ = answer.send(sync_error(ErrorCode::REBALANCE_IN_PROGRESS));
            self.renew_session(&id, step.now);
        }
        self.unsynced.clear();
        let limit = step.now.instant + self.members.longest_rebalance_timeout();
        let delay = step.settings.initial_rebalance_delay;
        if self.state == State::Empty && !delay.is_zero() {
            self.initial_delay = Some(InitialDelay {
                member_arrived: false,
                limit,
            });
            self.phase_deadline = Some(step.now.instant + delay);
        } else {
            self.phase_deadline = Some(limit);
        }
        self.enter(State::PreparingRebalance, step.now);
    }

    pub(super) fn end_joining_if_all_joined(&mut self, step: &Step) {
        if self.state == State::PreparingRebalance
            && self.initial_delay.is_none()
            && self.joining.len() == self.members.len()
            && self.pending.is_empty()
        {
            self.end_joining(step);
        }
    }

    pub(super) fn on_phase_deadline(&mut self, step: &Step) {
        let now = step.now.instant;
        if self.state != State::PreparingRebalance {
            for id in std::mem::take(&mut self.unsynced) {
                self.remove_member(&id, ErrorCode::UNKNOWN_MEMBER_ID);
            }
            self.rebalance("a member did not ask for its assignment in time", step);
        } else if let Some(delay) = &mut self.initial_delay
            && delay.member_arrived
            && now < delay.limit
        {
            delay.member_arrived = false;
            self.phase_deadline =
                Some(delay.limit.min(now + step.settings.initial_rebalance_delay));
        } else {
            self.end_joining(step);
        }
    }

    fn end_joining(&mut self, step: &Step) {
        self.initial_delay = None;
        // Static members keep their place until their sessions end.
        let absent = self.members.iter();
        let absent = absent
            .filter(|(id, member)| member.instance_id.is_none() && !self.joining.contains_key(*id));
        for id in absent.map(|(id, _)| id.clone()).collect::<Vec<_>>() {
            tracing::info!(group = ?step.group_id, member = ?id, "a member did not join again in time");
            self.remove_member(&id, ErrorCode::UNKNOWN_MEMBER_ID);
        }
        let timeout = self.members.longest_rebalance_timeout();
        if self.joining.is_empty() && !self.members.is_empty() {
            self.phase_deadline = Some(step.now.instant + timeout.max(ABSENT_RETRY_MIN));
            return;
        }
        if !self.joining.keys().any(|id| self.is_leader(id)) {
            self.leader = self.joining.keys().next().cloned();
        }
        self.generation = self.generation.checked_add(1).unwrap_or(1);
        self.protocol = self.members.vote();
        if self.members.is_empty() {
            self.enter(State::Empty, step.now);
            self.phase_deadline = None;
            self.unsaved = true;
            return;
        }
        self.enter(State::CompletingRebalance, step.now);
        self.phase_deadline = Some(step.now.instant + timeout);
        self.members.assign(|_| Bytes::new());
        self.unsynced = self.members.iter().map(|(id, _)| id.clone()).collect();
        for (id, answer) in std::mem::take(&mut self.joining) {
            _ = answer.send(self.join_response(&id));
            self.renew_session(&id, step.now);
        }
    }
}
