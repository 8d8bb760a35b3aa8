//! A group that uses the consumer protocol (KIP-848), in which the broker assigns.
//!
//! ```text
//! group epoch    rises when members, subscriptions or their topics change
//! target epoch   catches up when the assignor has run
//! member epoch   catches up when the member has let go of all that is not in its target
//! ```
//!
//! Unlike a classic group, all of it but its deadlines is in the log: a step changes `stored` only
//! by writing records, so a restart carries on in mid-rebalance.

mod assignment;
mod assignor;
mod classic_members;
mod heartbeat;
mod migration;
mod pattern;
mod stored;
mod target;
mod update;
mod view;

use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::{Duration, Instant};

use uuid::Uuid;

pub use assignor::Assignor;
pub use heartbeat::{ConsumerHeartbeat, check_heartbeat};
pub use pattern::{Matches, Pattern};
pub use stored::StoredState;

use super::deadlines::Deadlines;
use super::record::{ConsumerRecord, StoredEpoch};
use super::{Step, TopicsVersion, timeout};
use crate::protocol::{ErrorCode, Refusal};
use assignment::MemberState;

/// A topic's id and a partition's index.
pub type Partition = (Uuid, i32);

#[derive(Clone, Copy, Debug)]
pub struct ConsumerSettings {
    pub session_timeout: Duration,
    pub heartbeat_interval_ms: i32,
    pub group_size_max: usize,
    /// The least time between two runs of a group's assignor, and between two of a pattern.
    pub assignment_interval: Duration,
    pub pattern_refresh_interval: Duration,
    pub default_assignor: Assignor,
    /// Whether a classic group with members may become a consumer group, and the other way round.
    pub may_upgrade: bool,
    pub may_downgrade: bool,
}

#[derive(Default)]
pub struct Consumer {
    pub stored: StoredState,
    /// Applied to the stored state, and not yet handed to the log.
    unsaved: Vec<ConsumerRecord>,
    sessions: Deadlines,
    /// When a member must have done what it was asked: to revoke or, if classic, to join or sync.
    rebalances: Deadlines,
    /// The topics that the stored hash was last checked against.
    topics_seen: Option<TopicsVersion>,
    assigned_at: Option<Instant>,
    /// What each pattern was last matched against, and when.
    matched: BTreeMap<String, (TopicsVersion, Instant)>,
}

impl Consumer {
    /// Ends a replay. Every member gets a whole session to find us again.
    pub fn resume(&mut self, step: &Step) {
        // A step that took several batches may have been cut short.
        for id in self.stored.ids_without_member() {
            self.forget(&id);
        }
        self.forget_unused_patterns();
        let mut ids = self.stored.members().keys();
        if !self.stored.is_target_stale() && ids.any(|id| !self.stored.has_target(id)) {
            self.raise_epoch(self.stored.topics_hash());
        }
        for id in self.stored.members().keys().cloned().collect::<Vec<_>>() {
            self.renew_session(&id, step);
            if self.stored.current(&id).state == MemberState::Revoking {
                self.start_rebalance_timer(&id, step);
            }
        }
    }

    pub fn take_unsaved(&mut self) -> Vec<ConsumerRecord> {
        std::mem::take(&mut self.unsaved)
    }

    pub fn next_deadline(&self) -> Option<Instant> {
        let deadlines = [self.sessions.earliest(), self.rebalances.earliest()];
        deadlines.into_iter().flatten().min()
    }

    pub fn tick(&mut self, step: &Step) {
        while let Some(id) = self.sessions.due(step.now.instant) {
            self.remove_member(&id, "its session timed out", step);
        }
        while let Some(id) = self.rebalances.due(step.now.instant) {
            self.remove_member(&id, "its rebalance timeout passed", step);
        }
    }

    pub fn is_empty(&self) -> bool {
        self.stored.members().is_empty()
    }

    fn write(&mut self, record: ConsumerRecord) {
        self.unsaved.push(record.clone());
        self.stored.apply(record);
    }

    fn raise_epoch(&mut self, topics_hash: i64) {
        self.write_epoch(self.stored.epoch().saturating_add(1), topics_hash);
    }

    fn write_epoch(&mut self, epoch: i32, topics_hash: i64) {
        let stored = StoredEpoch { epoch, topics_hash };
        self.write(ConsumerRecord::Epoch(Some(stored)));
    }

    fn remove_member(&mut self, id: &str, reason: &str, step: &Step) {
        tracing::info!(group = ?step.group_id, member = ?id, "a member is removed: {reason}");
        // The epoch goes first, so that no crash leaves a target that still counts on the member.
        // The hash would cost a look at every topic, and the next heartbeat sees to it.
        self.raise_epoch(self.stored.topics_hash());
        self.topics_seen = None;
        let had_pattern = (self.stored.members().get(id)).is_some_and(|it| it.pattern().is_some());
        self.forget(id);
        if had_pattern {
            self.forget_unused_patterns();
        }
    }

    fn forget(&mut self, id: &str) {
        self.sessions.remove(id);
        self.rebalances.remove(id);
        for record in stored::member_tombstones(id) {
            self.write(record);
        }
    }

    fn forget_unused_patterns(&mut self) {
        for pattern in self.stored.unused_patterns() {
            self.matched.remove(&pattern);
            self.write(ConsumerRecord::Pattern(pattern, None));
        }
    }

    fn renew_session(&mut self, id: &str, step: &Step) {
        if let Some((id, member)) = self.stored.members().get_key_value(id) {
            let own = (member.classic.as_ref()).and_then(|it| timeout(it.session_timeout_ms));
            let timeout = own.unwrap_or(step.settings.consumer.session_timeout);
            self.sessions.set(id, step.now.instant + timeout);
        }
    }

    /// Gives the member its rebalance timeout, unless that is running already.
    fn start_rebalance_timer(&mut self, id: &str, step: &Step) {
        if let Some((id, member)) = self.stored.members().get_key_value(id)
            && !self.rebalances.contains(id)
        {
            let timeout = timeout(member.rebalance_timeout_ms)
                .unwrap_or(step.settings.consumer.session_timeout);
            self.rebalances.set(id, step.now.instant + timeout);
        }
    }

    /// Checks the ids that a request came with. A static member that was replaced is fenced.
    fn identify(&self, id: &str, instance_id: Option<&str>) -> Result<Rc<str>, Refusal> {
        let unknown = |message| Err(Refusal::new(ErrorCode::UNKNOWN_MEMBER_ID, message));
        let Some(instance_id) = instance_id else {
            return match self.stored.members().get_key_value(id) {
                Some((id, _)) => Ok(id.clone()),
                None => unknown(format!("Member {id} is not a member of the group.")),
            };
        };
        match self.stored.id_of_instance(instance_id) {
            Some(known) if **known == *id => Ok(known.clone()),
            Some(known) => Err(Refusal::new(
                ErrorCode::FENCED_INSTANCE_ID,
                format!(
                    "Static member {id} with instance id {instance_id} was fenced by member {known}."
                ),
            )),
            None => unknown(format!("Instance id {instance_id} is unknown.")),
        }
    }
}
