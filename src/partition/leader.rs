//! What a leader knows of its followers: who is in sync, and how far the high watermark may go.
//! No I/O, and it is handed the time.

#[cfg(test)]
mod tests;

use std::cell::Cell;
use std::rc::Rc;
use std::time::{Duration, Instant};

use crate::ids::{LeaderEpoch, NodeId, Offset};

/// A partition that this node leads, as the metadata describes it.
#[derive(Clone, Debug)]
pub struct LeaderAndIsr {
    pub leader_epoch: LeaderEpoch,
    pub partition_epoch: i32,
    /// Counting the leader.
    pub min_in_sync: usize,
    /// The controller may elect a replica outside the set, until this leader proposes a set that
    /// reaches the minimum.
    pub has_eligible: bool,
    /// A follower that has not caught up for this long is out of sync.
    pub max_lag: Duration,
    /// An idle follower fetches at least this often.
    pub max_fetch_wait: Duration,
    pub followers: Vec<Member>,
}

#[derive(Clone, Copy, Debug)]
pub struct Member {
    pub node: NodeId,
    pub is_in_sync: bool,
    /// Its broker epoch, unless it is fenced or shutting down.
    pub active_epoch: Option<i64>,
}

/// What a follower's fetch says of its log.
#[derive(Clone, Copy, Debug)]
pub struct FollowerState {
    pub node: NodeId,
    pub broker_epoch: i64,
    pub start: Offset,
    /// What it vouches for. It may fetch ahead of that while its disk works.
    pub safe_end: Offset,
    pub end: Offset,
}

/// When a follower's fetch session last fetched. One store then counts for all its idle partitions.
#[derive(Clone)]
pub struct SessionClock(Rc<Cell<Instant>>);

impl SessionClock {
    pub fn new(now: Instant) -> Self {
        Self(Rc::new(now.into()))
    }

    /// Each partition that has grown must first have been told [`Leader::leave_session`].
    pub fn set(&self, now: Instant) {
        self.0.set(now);
    }
}

/// A new in-sync set for the controller to commit.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Proposal {
    pub leader_epoch: LeaderEpoch,
    pub partition_epoch: i32,
    /// Without the leader. Each has the broker epoch that it last fetched under.
    pub followers: Vec<(NodeId, i64)>,
}

#[derive(Clone, Copy)]
struct Fetch {
    state: FollowerState,
    at: Instant,
    leader_end: Offset,
    /// How many the partition had asked for by then.
    confirmations: u64,
}

struct Follower {
    member: Member,
    last_fetch: Option<Fetch>,
    /// The last moment at which the leader had nothing that this follower lacks now.
    caught_up_at: Option<Instant>,
    /// A session in which it has everything. Each fetch of that session finds it caught up again.
    session: Option<SessionClock>,
    /// Outside the set but keeping up. The watermark waits for it, or it might never get in.
    is_near: bool,
    /// The pending proposal adds it. The controller may already count it, so we must too.
    is_joining: bool,
}

impl Follower {
    fn new(member: Member, now: Instant) -> Self {
        Self {
            member,
            last_fetch: None,
            caught_up_at: member.is_in_sync.then_some(now),
            session: None,
            is_near: false,
            is_joining: false,
        }
    }

    fn safe_end(&self) -> Option<Offset> {
        self.last_fetch.map(|fetch| fetch.state.safe_end)
    }

    fn broker_epoch(&self) -> Option<i64> {
        self.last_fetch.map(|fetch| fetch.state.broker_epoch)
    }

    /// What an earlier run of its process said counts for nothing.
    fn is_eligible(&self) -> bool {
        self.member.active_epoch.is_some() && self.member.active_epoch == self.broker_epoch()
    }

    fn last_caught_up(&self) -> Option<Instant> {
        (self.caught_up_at).max(self.session.as_ref().map(|clock| clock.0.get()))
    }

    /// Says whether it was in one.
    fn leave_session(&mut self) -> bool {
        self.caught_up_at = self.last_caught_up();
        self.session.take().is_some()
    }

    fn keeps_up(&self, now: Instant, max_lag: Duration) -> bool {
        self.last_caught_up()
            .is_some_and(|then| now.saturating_duration_since(then) <= max_lag)
    }
}

pub struct Leader {
    assignment: LeaderAndIsr,
    /// The log's end when this epoch began. An earlier leader may have committed all of that.
    pub epoch_start: Offset,
    followers: Vec<Follower>,
    is_proposing: bool,
}

impl Leader {
    pub fn new(assignment: LeaderAndIsr, epoch_start: Offset, now: Instant) -> Self {
        let members = assignment.followers.iter();
        Self {
            followers: members.map(|&member| Follower::new(member, now)).collect(),
            assignment,
            epoch_start,
            is_proposing: false,
        }
    }

    /// Takes in newer metadata of the same leader epoch. Says how many left and joined the set.
    pub fn update(&mut self, assignment: LeaderAndIsr, now: Instant) -> (u64, u64) {
        self.assignment = assignment;
        let mut before = std::mem::take(&mut self.followers);
        let (mut left, mut joined) = (0, 0);
        for &member in &self.assignment.followers {
            let known = before.iter().position(|old| old.member.node == member.node);
            let mut follower = known.map_or_else(
                || Follower::new(member, now),
                |found| before.swap_remove(found),
            );
            if follower.member.is_in_sync && !member.is_in_sync {
                // It may have left because it lost records, so it must show its log afresh.
                follower = Follower::new(member, now);
                left += 1;
            } else if member.is_in_sync && !follower.member.is_in_sync {
                follower.caught_up_at = Some(now);
                joined += 1;
            }
            follower.member = member;
            follower.is_near &= follower.is_eligible();
            self.followers.push(follower);
        }
        (left, joined)
    }

    pub fn has_follower(&self, node: NodeId) -> bool {
        self.followers.iter().any(|it| it.member.node == node)
    }

    /// Whether a consumer at `offset` would find its records on this follower, and soon get new ones.
    /// One that has stopped fetching stays in the in-sync set for much longer.
    pub fn can_serve(&self, node: NodeId, offset: Offset, now: Instant) -> bool {
        let holds = |fetch: Fetch| (fetch.state.start..=fetch.state.safe_end).contains(&offset);
        self.followers.iter().any(|follower| {
            follower.member.node == node
                && follower.member.is_in_sync
                && follower.is_eligible()
                && follower.last_fetch.is_some_and(holds)
                && follower.keeps_up(now, 2 * self.assignment.max_fetch_wait)
        })
    }

    pub fn is_below_minimum(&self) -> bool {
        let in_sync = self.followers.iter().filter(|it| it.member.is_in_sync);
        1 + in_sync.count() < self.assignment.min_in_sync
    }

    /// Notes a fetch from a log that is a prefix of the leader's. Says whether that replaces what a
    /// session has said, which must then say it again: this fetch may be an old one that came late.
    pub fn fetched(
        &mut self,
        state: FollowerState,
        session: Option<&SessionClock>,
        leader_end: Offset,
        confirmations: u64,
        now: Instant,
    ) -> bool {
        let is_current = |follower: &&mut Follower| {
            follower.member.node == state.node
                && follower.broker_epoch() <= Some(state.broker_epoch)
        };
        let Some(follower) = self.followers.iter_mut().find(is_current) else {
            return false;
        };
        let was_in_session = follower.leave_session();
        follower.session = session.filter(|_| state.end >= leader_end).cloned();
        let fetch = Fetch {
            state,
            at: now,
            leader_end,
            confirmations,
        };
        // Under load a follower never sees the very end, but it does reach the one before.
        let reached = [Some(fetch), follower.last_fetch.replace(fetch)]
            .into_iter()
            .flatten()
            .find(|then| state.end >= then.leader_end);
        follower.caught_up_at = follower.caught_up_at.max(reached.map(|then| then.at));
        follower.is_near = reached.is_some() && follower.is_eligible();
        was_in_session
    }

    /// The session's later fetches say nothing of this partition, unless they are noted here.
    pub fn leave_session(&mut self, session: &SessionClock) {
        for follower in &mut self.followers {
            if (follower.session.as_ref()).is_some_and(|own| Rc::ptr_eq(&own.0, &session.0)) {
                follower.leave_session();
            }
        }
    }

    pub fn max_fetch_wait(&self) -> Duration {
        self.assignment.max_fetch_wait
    }

    fn counted(&self) -> impl Iterator<Item = &Follower> {
        let counts = |follower: &&Follower| {
            follower.member.is_in_sync || follower.is_joining || follower.is_near
        };
        self.followers.iter().filter(counts)
    }

    /// Whether every replica that could succeed this leader has fetched from it since the
    /// confirmation with this number was asked for.
    pub fn is_followed_since(&self, asked: u64) -> bool {
        let is_later = |fetch: Fetch| fetch.confirmations >= asked;
        let has_fetched = |it: &Follower| it.last_fetch.is_some_and(is_later);
        !self.assignment.has_eligible && self.counted().all(has_fetched)
    }

    /// How far the followers let the high watermark go. `None` while it must stand still.
    pub fn watermark_limit(&self) -> Option<Offset> {
        let least = self.counted().try_fold(Offset::MAX, |least, follower| {
            Some(least.min(follower.safe_end()?))
        });
        least.filter(|_| !self.assignment.has_eligible && !self.is_below_minimum())
    }

    /// The follower that holds the high watermark back, after how far it is known to be.
    pub fn hindmost(&self) -> Option<(Option<Offset>, NodeId)> {
        self.counted()
            .map(|it| (it.safe_end(), it.member.node))
            .min()
    }

    fn may_join(&self, follower: &Follower, high_watermark: Offset) -> bool {
        !follower.member.is_in_sync
            && follower.is_eligible()
            && follower.safe_end() >= Some(high_watermark.max(self.epoch_start))
    }

    /// Whether [`Self::propose`] would add a follower.
    pub fn can_expand(&self, high_watermark: Offset) -> bool {
        let may_join = |follower| self.may_join(follower, high_watermark);
        !self.is_proposing && self.followers.iter().any(may_join)
    }

    /// The set as it should be, if that differs or must be confirmed. No other is proposed until [`Self::settle`].
    pub fn propose(
        &mut self,
        high_watermark: Offset,
        end: Offset,
        now: Instant,
    ) -> Option<Proposal> {
        let max_lag = self.assignment.max_lag;
        for follower in &mut self.followers {
            follower.is_near &= follower.keeps_up(now, max_lag);
        }
        let belongs = |follower: &Follower| {
            let has_lost_records = follower.safe_end().is_some_and(|end| end < high_watermark);
            let is_current = follower.safe_end() == Some(end) || follower.keeps_up(now, max_lag);
            let stays = follower.member.is_in_sync && is_current && !has_lost_records;
            stays || self.may_join(follower, high_watermark)
        };
        let is_settled = |follower: &Follower| belongs(follower) == follower.member.is_in_sync;
        let must_confirm = self.assignment.has_eligible && !self.is_below_minimum();
        if self.is_proposing || !must_confirm && self.followers.iter().all(is_settled) {
            return None;
        }
        let chosen = self.followers.iter().filter(|follower| belongs(follower));
        let followers: Vec<_> = chosen
            .map(|follower| (follower.member.node, follower.broker_epoch().unwrap_or(-1)))
            .collect();
        for follower in &mut self.followers {
            follower.is_joining = !follower.member.is_in_sync
                && (followers.iter()).any(|&(node, _)| node == follower.member.node);
        }
        self.is_proposing = true;
        Some(Proposal {
            leader_epoch: self.assignment.leader_epoch,
            partition_epoch: self.assignment.partition_epoch,
            followers,
        })
    }

    /// The metadata now shows what came of the pending proposal.
    pub fn settle(&mut self) {
        self.is_proposing = false;
        for follower in &mut self.followers {
            follower.is_joining = false;
        }
    }

    /// The end of the records that every follower is known to have, in sync or not.
    pub fn held_by_all(&self) -> Offset {
        let ends = (self.followers.iter()).map(|one| one.safe_end().unwrap_or_default());
        ends.min().unwrap_or(Offset::MAX)
    }

    /// How many records the slowest follower may lack. Until one fetches, all that is known of it
    /// is that it has the committed records if it is in sync.
    pub fn lag(&self, start: Offset, high_watermark: Offset, end: Offset) -> i64 {
        let reached = |follower: &Follower| match follower.safe_end() {
            Some(safe_end) => safe_end.max(start),
            None if follower.member.is_in_sync => high_watermark,
            None => start,
        };
        let least = self.followers.iter().map(reached).min();
        least.map_or(0, |least| end.since(least).max(0))
    }
}
