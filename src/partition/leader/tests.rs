use std::time::{Duration, Instant};

use super::{FollowerState, Leader, LeaderAndIsr, Member, SessionClock};
use crate::ids::{LeaderEpoch, NodeId, Offset};

const MAX_LAG_MS: u64 = 1000;
const BROKER_EPOCH: i64 = 5;

/// A leader of followers 1 and 2, whose epoch began at offset 100.
struct Story {
    leader: Leader,
    now: Instant,
    end: i64,
    asked: u64,
    min_in_sync: usize,
}

fn assignment(in_sync: &[i32], fenced: &[i32], min_in_sync: usize) -> LeaderAndIsr {
    let member = |node| Member {
        node: NodeId(node),
        is_in_sync: in_sync.contains(&node),
        active_epoch: Some(BROKER_EPOCH).filter(|_| !fenced.contains(&node)),
    };
    LeaderAndIsr {
        leader_epoch: LeaderEpoch(3),
        partition_epoch: 7,
        min_in_sync,
        has_eligible: false,
        max_lag: Duration::from_millis(MAX_LAG_MS),
        max_fetch_wait: Duration::from_millis(500),
        followers: vec![member(1), member(2)],
    }
}

impl Story {
    fn new(in_sync: &[i32], min_in_sync: usize) -> Self {
        let now = Instant::now();
        Self {
            leader: Leader::new(assignment(in_sync, &[], min_in_sync), Offset(100), now),
            now,
            end: 100,
            asked: 0,
            min_in_sync,
        }
    }

    fn pass(&mut self, milliseconds: u64) {
        self.now += Duration::from_millis(milliseconds);
    }

    fn fetch(&mut self, node: i32, end: i64) {
        self.fetch_as(node, BROKER_EPOCH, end, end);
    }

    fn fetch_as(&mut self, node: i32, broker_epoch: i64, safe_end: i64, end: i64) {
        let state = FollowerState {
            node: NodeId(node),
            broker_epoch,
            start: Offset::ZERO,
            safe_end: Offset(safe_end),
            end: Offset(end),
        };
        (self.leader).fetched(state, None, Offset(self.end), self.asked, self.now);
    }

    /// Says whether another session's word was replaced.
    fn fetch_in(&mut self, session: &SessionClock, node: i32, end: i64) -> bool {
        let state = FollowerState {
            node: NodeId(node),
            broker_epoch: BROKER_EPOCH,
            start: Offset::ZERO,
            safe_end: Offset(end),
            end: Offset(end),
        };
        self.leader.leave_session(session);
        let has_replaced =
            (self.leader).fetched(state, Some(session), Offset(self.end), self.asked, self.now);
        session.set(self.now);
        has_replaced
    }

    fn propose(&mut self, high_watermark: i64) -> Option<Vec<i32>> {
        let proposal = (self.leader).propose(Offset(high_watermark), Offset(self.end), self.now)?;
        Some(proposal.followers.iter().map(|&(node, _)| node.0).collect())
    }

    fn commit(&mut self, in_sync: &[i32], fenced: &[i32]) -> (u64, u64) {
        let assignment = assignment(in_sync, fenced, self.min_in_sync);
        let changes = self.leader.update(assignment, self.now);
        self.leader.settle();
        changes
    }
}

#[test]
fn the_watermark_waits_for_every_in_sync_follower() {
    let mut story = Story::new(&[1, 2], 2);
    story.fetch(1, 100);
    assert_eq!(story.leader.watermark_limit(), None);
    story.fetch(2, 90);
    assert_eq!(story.leader.watermark_limit(), Some(Offset(90)));
    assert_eq!(story.leader.lag(Offset(0), Offset(0), Offset(100)), 10);
}

#[test]
fn the_watermark_stands_still_below_the_minimum() {
    let mut story = Story::new(&[], 2);
    story.fetch(1, 100);
    assert!(story.leader.is_below_minimum());
    assert_eq!(story.propose(80), Some(vec![1]));
    assert_eq!(story.leader.watermark_limit(), None);
    assert_eq!(story.commit(&[1], &[]), (0, 1));
    assert_eq!(story.leader.watermark_limit(), Some(Offset(100)));
    let alone = Story::new(&[], 1);
    assert_eq!(alone.leader.watermark_limit(), Some(Offset::MAX));
}

#[test]
fn a_silent_follower_leaves_but_counts_until_that_is_committed() {
    let mut story = Story::new(&[1, 2], 2);
    story.fetch(2, 100);
    story.end = 110;
    story.pass(MAX_LAG_MS);
    story.fetch(1, 110);
    assert_eq!(story.propose(100), None);
    story.pass(1);
    assert_eq!(story.propose(100), Some(vec![1]));
    assert_eq!(story.propose(100), None);
    assert_eq!(story.leader.watermark_limit(), Some(Offset(100)));
    assert_eq!(story.commit(&[1], &[]), (1, 0));
    assert_eq!(story.leader.watermark_limit(), Some(Offset(110)));
    assert_eq!(story.propose(110), None);
}

#[test]
fn an_idle_follower_that_has_everything_stays() {
    let mut story = Story::new(&[1], 1);
    story.fetch(1, 100);
    story.pass(10 * MAX_LAG_MS);
    assert_eq!(story.propose(100), None);
}

#[test]
fn under_load_a_follower_stays_if_it_reaches_the_previous_end() {
    let mut story = Story::new(&[1, 2], 1);
    for round in 0..4 {
        story.end += 10;
        story.fetch(1, story.end - 10);
        story.fetch(2, 100 + round);
        story.pass(MAX_LAG_MS / 3);
    }
    assert_eq!(story.propose(103), Some(vec![1]));
}

#[test]
fn a_follower_that_fetches_ahead_of_its_disk_keeps_up_but_vouches_only_for_what_is_safe() {
    let mut story = Story::new(&[1], 1);
    for _ in 0..6 {
        story.end += 10;
        story.fetch_as(1, BROKER_EPOCH, story.end - 20, story.end - 10);
        story.pass(MAX_LAG_MS / 3);
    }
    assert_eq!(story.leader.watermark_limit(), Some(Offset(140)));
    assert_eq!(story.propose(140), None);
}

#[test]
fn a_follower_joins_only_with_all_that_may_be_committed() {
    let mut story = Story::new(&[1], 1);
    story.end = 120;
    story.fetch(1, 120);
    story.fetch(2, 99);
    assert!(!story.leader.can_expand(Offset(50)));
    story.fetch(2, 110);
    assert!(!story.leader.can_expand(Offset(111)));
    assert!(story.leader.can_expand(Offset(110)));
    assert_eq!(story.leader.watermark_limit(), Some(Offset(120)));

    assert_eq!(story.propose(110), Some(vec![1, 2]));
    assert_eq!(story.leader.watermark_limit(), Some(Offset(110)));
    // The controller refuses it.
    story.commit(&[1], &[]);
    assert_eq!(story.leader.watermark_limit(), Some(Offset(120)));
}

#[test]
fn the_watermark_waits_for_a_follower_that_keeps_up_outside_the_set() {
    let mut story = Story::new(&[], 1);
    story.fetch(1, 90);
    story.end = 110;
    story.fetch(1, 100);
    assert_eq!(story.leader.watermark_limit(), Some(Offset(100)));
    story.pass(MAX_LAG_MS + 1);
    assert_eq!(story.propose(110), None);
    assert_eq!(story.leader.watermark_limit(), Some(Offset::MAX));
}

#[test]
fn a_fenced_follower_or_its_earlier_process_cannot_join() {
    let mut story = Story::new(&[], 1);
    story.commit(&[], &[1]);
    story.fetch(1, 100);
    story.fetch_as(2, BROKER_EPOCH - 1, 100, 100);
    assert_eq!(story.propose(100), None);
    assert_eq!(story.leader.watermark_limit(), Some(Offset::MAX));

    story.fetch(2, 0);
    story.fetch_as(2, BROKER_EPOCH - 1, 100, 100);
    assert_eq!(story.leader.lag(Offset(0), Offset(0), Offset(100)), 100);
}

#[test]
fn a_follower_that_lost_records_leaves_at_once_and_must_fetch_again() {
    let mut story = Story::new(&[1, 2], 1);
    story.fetch(1, 100);
    story.fetch(2, 0);
    assert_eq!(story.propose(100), Some(vec![1]));
    story.commit(&[], &[]);
    assert_eq!(story.propose(100), None);
}

#[test]
fn tombstones_wait_for_every_follower() {
    let mut story = Story::new(&[1], 1);
    story.fetch(1, 100);
    assert_eq!(story.leader.held_by_all(), 0);
    story.fetch(2, 40);
    story.commit(&[1], &[2]);
    assert_eq!(story.leader.held_by_all(), 40);
}

#[test]
fn nothing_is_committed_while_a_replica_outside_the_set_may_be_elected() {
    let mut story = Story::new(&[1, 2], 2);
    let after_a_fencing = LeaderAndIsr {
        has_eligible: true,
        ..assignment(&[1], &[2], 2)
    };
    story.leader.update(after_a_fencing, story.now);
    story.fetch(1, 100);
    assert_eq!(story.leader.watermark_limit(), None);
    let proposal = story.leader.propose(Offset(100), Offset(100), story.now);
    assert_eq!(proposal.unwrap().followers, [(NodeId(1), BROKER_EPOCH)]);
    story.leader.update(assignment(&[1], &[2], 2), story.now);
    assert_eq!(story.leader.watermark_limit(), Some(Offset(100)));
}

#[test]
fn a_leader_is_confirmed_only_by_later_fetches_of_all_that_could_succeed_it() {
    let mut story = Story::new(&[1, 2], 2);
    story.fetch(1, 100);
    // The clock stands still throughout.
    story.asked = 1;
    story.fetch(2, 100);
    assert!(!story.leader.is_followed_since(1));
    story.fetch(1, 100);
    assert!(story.leader.is_followed_since(1) && !story.leader.is_followed_since(2));
}

#[test]
fn a_sessions_fetches_keep_an_idle_follower_caught_up_until_the_log_grows() {
    let mut story = Story::new(&[1], 1);
    let session = SessionClock::new(story.now);
    story.fetch_in(&session, 1, 100);
    story.pass(10 * MAX_LAG_MS);
    session.set(story.now);
    story.end = 110;
    assert_eq!(story.propose(100), None);

    story.pass(MAX_LAG_MS);
    story.fetch_in(&session, 1, 100);
    assert_eq!(story.propose(100), None);
    story.pass(1);
    session.set(story.now);
    assert_eq!(story.leader.watermark_limit(), Some(Offset(100)));
    assert_eq!(story.propose(100), Some(vec![]));
}

#[test]
fn a_session_counts_for_nothing_in_a_partition_that_it_has_left() {
    let mut story = Story::new(&[1, 2], 1);
    let sessions = [(); 2].map(|()| SessionClock::new(story.now));
    story.fetch_in(&sessions[0], 1, 100);
    story.fetch_in(&sessions[1], 2, 100);
    story.leader.leave_session(&sessions[1]);
    story.pass(MAX_LAG_MS + 1);
    sessions.iter().for_each(|session| session.set(story.now));
    story.end = 110;
    assert_eq!(story.propose(100), Some(vec![1]));
}

#[test]
fn a_late_fetch_from_an_old_session_makes_the_new_one_speak_again() {
    let mut story = Story::new(&[1], 1);
    let [old, new] = [(); 2].map(|()| SessionClock::new(story.now));
    assert!(!story.fetch_in(&new, 1, 100));
    assert!(!story.fetch_in(&new, 1, 100));
    assert!(story.fetch_in(&old, 1, 90));
}

#[test]
fn a_consumer_is_sent_only_to_a_follower_that_is_in_sync_has_its_offset_and_fetches() {
    let mut story = Story::new(&[1], 2);
    let serves = |story: &Story, node, offset| {
        (story.leader).can_serve(NodeId(node), Offset(offset), story.now)
    };
    assert!(!serves(&story, 1, 50));
    story.fetch(1, 100);
    story.fetch(2, 100);
    assert_eq!([1, 2].map(|node| serves(&story, node, 50)), [true, false]);
    assert_eq!([100, 101].map(|at| serves(&story, 1, at)), [true, false]);
    story.pass(1001);
    assert!(!serves(&story, 1, 50));
}
