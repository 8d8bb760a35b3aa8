//! A replica is the only copy, or it leads, or it follows.

use std::task::Waker;
use std::time::{Duration, Instant};

use futures_lite::FutureExt;

use super::leader::{FollowerState, Leader, LeaderAndIsr, Proposal, SessionClock};
use super::{Error, Partition};
use crate::host::{self, Listener, Notify};
use crate::ids::{LeaderEpoch, NodeId, Offset};

/// How long a confirmation waits for followers, beyond `replica.fetch.wait.max.ms`.
const CONFIRMATION_GRACE: Duration = Duration::from_millis(1500);

pub enum Role {
    /// It has just been opened, and acts as the only copy.
    Unassigned,
    Alone,
    /// With what wakes the followers' fetches on each append.
    Leader(Box<Leader>, Notify),
    Follower,
}

impl Partition {
    /// Leads the partition, or takes in what has changed. Says how many followers have left and
    /// joined the in-sync set.
    pub fn lead(&self, state: LeaderAndIsr, now: Instant) -> (u64, u64) {
        let epoch = state.leader_epoch;
        let mut changes = None;
        if state.followers.is_empty() {
            self.take_role(Role::Alone, epoch);
        } else if epoch == self.leader_epoch() && self.ask_leader(|_| ()).is_some() {
            changes = self.change_leader(|leader| leader.update(state, now));
        } else {
            let leader = Box::new(Leader::new(state, self.offsets().end, now));
            self.take_role(Role::Leader(leader, Notify::default()), epoch);
        }
        self.log.changed.notify();
        changes.unwrap_or_default()
    }

    /// Stops serving clients. Appends that still wait are refused.
    pub fn follow(&self, leader_epoch: LeaderEpoch) {
        self.take_role(Role::Follower, leader_epoch);
        self.log.changed.notify();
    }

    fn take_role(&self, role: Role, leader_epoch: LeaderEpoch) {
        self.leader_epoch.set(leader_epoch);
        if !matches!(role, Role::Follower) {
            self.log.begin_epoch(leader_epoch);
        }
        self.log.hold_watermark(match self.role.replace(role) {
            Role::Unassigned => self.log.recorded_watermark.max(self.offsets().start),
            _ => Offset::MAX,
        });
        self.limit_log();
        self.role_changed.notify();
    }

    /// Tells the log how far the other replicas let its high watermark and its compaction go.
    pub(super) fn limit_log(&self) {
        let (watermark, held) = match &*self.role.borrow() {
            Role::Alone => (Some(Offset::MAX), Offset::MAX),
            Role::Leader(leader, _) => (
                leader.watermark_limit().or(Some(Offset::ZERO)),
                leader.held_by_all(),
            ),
            Role::Unassigned | Role::Follower => (None, Offset::MAX),
        };
        (self.log.tombstone_limit).set(held.min(self.tombstone_limit.get()));
        if let Some(limit) = watermark {
            self.log.release_watermark(limit);
        }
    }

    pub(super) fn ask_leader<T>(&self, question: impl FnOnce(&Leader) -> T) -> Option<T> {
        match &*self.role.borrow() {
            Role::Leader(leader, _) => Some(question(leader)),
            _ => None,
        }
    }

    fn change_leader<T>(&self, change: impl FnOnce(&mut Leader) -> T) -> Option<T> {
        let outcome = match &mut *self.role.borrow_mut() {
            Role::Leader(leader, _) => {
                let (before, outcome) = (leader.hindmost(), change(leader));
                let has_moved = |(end, _): &_| leader.hindmost().is_none_or(|now| now.0 > *end);
                if let Some((_, node)) = before.filter(has_moved) {
                    self.last_awaited.set(Some(node));
                }
                outcome
            }
            _ => return None,
        };
        self.limit_log();
        self.role_changed.notify();
        Some(outcome)
    }

    /// While suspended it refuses clients as a follower does, but keeps its role.
    pub fn set_suspended(&self, is_suspended: bool) {
        if self.is_suspended.replace(is_suspended) != is_suspended {
            self.log.changed.notify();
        }
    }

    pub fn is_alone(&self) -> bool {
        matches!(*self.role.borrow(), Role::Unassigned | Role::Alone)
    }

    pub fn check_leads(&self) -> Result<(), Error> {
        match self.is_suspended.get() || matches!(*self.role.borrow(), Role::Follower) {
            true => Err(Error::NotLeader),
            false => Ok(()),
        }
    }

    /// Succeeds if no other replica led when it was called, whatever metadata this node has missed.
    pub async fn confirm_leadership(&self) -> Result<(), Error> {
        let epoch = self.leader_epoch();
        if let Some(max_wait) = self.ask_leader(Leader::max_fetch_wait) {
            // A fetch that is answered is followed by another, in which even an idle slot is noted.
            let asked = self.confirmations.get() + 1;
            self.confirmations.set(asked);
            self.wake_followers();
            let is_followed = |leader: &Leader| leader.is_followed_since(asked);
            let outcome = || (self.ask_leader(is_followed) != Some(false)).then_some(Ok(()));
            let time_out = async {
                host::sleep(max_wait.saturating_add(CONFIRMATION_GRACE)).await;
                Err(Error::TimedOut)
            };
            self.role_changed.until(outcome).or(time_out).await?;
        }
        match self.leader_epoch() == epoch {
            true => self.check_leads(),
            false => Err(Error::NotLeader),
        }
    }

    /// Comes before an append that will wait for [`Self::replicated`].
    pub fn check_enough_replicas(&self) -> Result<(), Error> {
        match self.ask_leader(Leader::is_below_minimum) {
            Some(true) => Err(Error::NotEnoughReplicas),
            _ => Ok(()),
        }
    }

    /// False while an earlier leader may have shown clients a higher watermark than this one's.
    pub fn is_watermark_current(&self) -> bool {
        self.ask_leader(|leader| leader.epoch_start) <= Some(self.offsets().high_watermark)
    }

    pub fn has_follower(&self, node: NodeId) -> bool {
        self.ask_leader(|leader| leader.has_follower(node)) == Some(true)
    }

    pub fn listen_for_appends(&self, waker: &Waker) -> Option<Listener> {
        match &*self.role.borrow() {
            Role::Leader(_, appended) => Some(appended.listen(waker)),
            _ => None,
        }
    }

    fn wake_followers(&self) {
        if let Role::Leader(_, appended) = &*self.role.borrow() {
            appended.notify();
        }
    }

    /// Notes how far a follower is, whose history does not diverge from this one. Says whether the
    /// in-sync set can grow.
    pub(super) fn note_follower(
        &self,
        follower: FollowerState,
        session: Option<&SessionClock>,
        now: Instant,
    ) -> bool {
        let at = self.offsets();
        if !(at.start..=at.end).contains(&follower.end) {
            return false;
        }
        let asked = self.confirmations.get();
        let note = |leader: &mut Leader| leader.fetched(follower, session, at.end, asked, now);
        if self.change_leader(note) == Some(true) {
            self.wake_followers();
        }
        self.ask_leader(|leader| leader.can_expand(self.offsets().high_watermark)) == Some(true)
    }

    pub(super) fn leave_session(&self, session: &SessionClock) {
        if let Role::Leader(leader, _) = &mut *self.role.borrow_mut() {
            leader.leave_session(session);
        }
    }

    /// A change of the in-sync set, if one is due. [`Self::settle_proposal`] must follow it.
    pub fn propose(&self, now: Instant) -> Option<Proposal> {
        self.log.check_readable().ok()?;
        let at = self.offsets();
        self.change_leader(|leader| leader.propose(at.high_watermark, at.end, now))?
    }

    /// The partition has been given the metadata that shows what came of its proposal.
    pub fn settle_proposal(&self) {
        self.change_leader(Leader::settle);
    }

    /// How many records the slowest follower lacks, if this replica leads others.
    pub fn follower_lag(&self) -> Option<i64> {
        let at = self.offsets();
        self.ask_leader(|leader| leader.lag(at.start, at.high_watermark, at.end))
    }
}
