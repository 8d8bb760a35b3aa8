//! Elections, registrations and moves, by example.

use std::time::{Duration, Instant};

use super::Election::{Preferred, Unclean};
use super::*;
use crate::ids::{LeaderEpoch, Offset};

/// A cluster's metadata, with one topic whose first partition the tests look at.
pub struct Fixture(pub Change);

pub fn nodes(ids: &[i32]) -> Vec<NodeId> {
    ids.iter().copied().map(NodeId).collect()
}

pub fn numbers(ids: &[NodeId]) -> Vec<i32> {
    ids.iter().map(|id| id.0).collect()
}

impl Fixture {
    /// A running node for each rack; an empty name is no rack.
    pub fn with_racks(racks: &[&str]) -> Self {
        let mut fixture = Self(empty(&[("controller.quorum.voters", "0@one:1,1@two:1")]));
        for (rack, id) in racks.iter().zip(0..) {
            let broker = Broker {
                id: NodeId(id),
                rack: Some(rack.to_string()).filter(|rack| !rack.is_empty()),
                ..Broker::local(&BrokerConfig::default())
            };
            fixture.0.register(broker, Startup::default());
            fixture.0.unfence(NodeId(id));
        }
        fixture
    }

    /// Five nodes, and a partition on the first three.
    pub fn new(min_isr: &str) -> Self {
        let mut fixture = Self::with_racks(&[""; 5]);
        let topic = NewTopic {
            assignments: vec![(0, nodes(&[0, 1, 2]))],
            settings: vec![("min.insync.replicas".into(), Some(min_isr.into()))],
            ..NewTopic::with_defaults("t")
        };
        fixture.0.create_topic(topic).unwrap();
        fixture
    }

    pub fn topic(&self) -> &Topic {
        self.0.image().topic("t").unwrap()
    }

    pub fn state(&self) -> PartitionState {
        self.topic().partitions[0].clone()
    }

    fn summary(&self) -> (i32, Vec<i32>, Vec<i32>) {
        let state = self.state();
        (state.leader.0, numbers(&state.isr), numbers(&state.elr))
    }

    /// After a kill. It comes back fenced.
    pub fn register(&mut self, id: i32, edit: impl FnOnce(&mut Broker)) {
        let mut broker = self.0.image().broker(NodeId(id)).unwrap().clone();
        broker.epoch += 1;
        edit(&mut broker);
        self.0.register(broker, Startup::default());
    }

    fn restart(&mut self, id: i32) {
        self.register(id, |_| {});
        self.0.unfence(NodeId(id));
    }

    pub fn report(&mut self, id: i32, finding: Finding) {
        let report = ReplicaReport {
            topic: self.topic().id,
            index: 0,
            finding,
        };
        self.0.take_reports(NodeId(id), &[report]);
    }

    pub fn report_end(&mut self, id: i32, leader_epoch: i32, offset: i64) {
        let end = EpochOffset {
            leader_epoch: LeaderEpoch(leader_epoch),
            offset: Offset(offset),
        };
        let leader_epoch = self.state().leader_epoch;
        self.report(id, Finding::LogEnd { leader_epoch, end });
    }

    fn restart_wiped(&mut self, id: i32) {
        self.register(id, |broker| broker.directory = id::random());
        self.0.unfence(NodeId(id));
    }

    pub fn proposal(&self, isr: &[i32]) -> IsrChange {
        let with_epoch = |id| (id, self.0.image().broker(id).unwrap().epoch);
        IsrChange {
            topic: self.topic().id,
            index: 0,
            leader_epoch: self.state().leader_epoch,
            partition_epoch: self.state().partition_epoch,
            isr: nodes(isr).into_iter().map(with_epoch).collect(),
        }
    }

    pub fn propose(&mut self, isr: &[i32]) -> ErrorCode {
        let (leader, proposal) = (self.state().leader, self.proposal(isr));
        self.0.alter_isr(leader, &[proposal])[0]
    }

    pub fn reassign(&mut self, replicas: Option<&[i32]>) -> ErrorCode {
        let replicas = replicas.map(nodes);
        let one = Move {
            topic: "t",
            index: 0,
            replicas: replicas.as_deref(),
        };
        code(self.0.reassign([one].into_iter(), true).remove(0))
    }

    pub fn set(&mut self, name: &str, value: &str) {
        set(&mut self.0, Resource::Topic("t"), name, value).unwrap();
    }

    pub fn elect(&mut self, election: Election) -> ErrorCode {
        let mut outcomes = self.0.elect_leaders(election, [("t", 0)].into_iter());
        code(outcomes.remove(0))
    }
}

#[test]
fn when_the_in_sync_set_shrinks_to_a_leader_that_dies_only_the_eligible_take_over() {
    let mut cluster = Fixture::new("2");
    cluster.propose(&[0, 2]);
    cluster.propose(&[0]);
    assert_eq!(cluster.summary(), (0, vec![0], vec![2]));
    assert_eq!(cluster.state().leader_epoch, LeaderEpoch(0));
    cluster.0.fence(&[NodeId(0)]);
    assert_eq!(cluster.summary(), (2, vec![2], vec![0]));

    let mut cluster = Fixture::new("1");
    cluster.propose(&[0]);
    cluster.0.fence(&[NodeId(0)]);
    assert_eq!(cluster.summary(), (-1, vec![], vec![0]));
    cluster.restart(0);
    (0..3).for_each(|id| cluster.report_end(id, 0, 10));
    assert_eq!(cluster.summary(), (0, vec![0], vec![]));
    assert_eq!(cluster.state().leader_epoch, LeaderEpoch(2));
}

#[test]
fn a_last_replica_that_lost_its_disk_leads_only_if_an_operator_says_so() {
    let mut cluster = Fixture::new("1");
    cluster.propose(&[0]);
    cluster.restart_wiped(0);
    assert_eq!(cluster.summary(), (-1, vec![], vec![]));
    assert_eq!(cluster.elect(Unclean), ErrorCode::NONE);
    assert_eq!(cluster.state().leader, 1);
    assert_eq!(cluster.elect(Unclean), ErrorCode::ELECTION_NOT_NEEDED);

    cluster.restart_wiped(1);
    assert_eq!(cluster.state().leader, NodeId::NONE);
    cluster.restart_wiped(2);
    assert!(cluster.state().awaits_operator());
    assert_eq!(cluster.elect(Unclean), ErrorCode::NONE);
    let state = cluster.state();
    assert_eq!(state.leader, 0);
    assert_eq!(state.unclean_epoch, Some(state.leader_epoch));
}

#[test]
fn a_leader_that_never_saw_the_set_shrink_is_not_its_only_eligible_replica() {
    let mut cluster = Fixture::new("1");
    (0..2).for_each(|id| cluster.restart(id));
    assert_eq!(cluster.summary(), (2, vec![2], vec![0, 1]));
    cluster.restart_wiped(2);
    (0..2).for_each(|id| cluster.report_end(id, 0, 10));
    assert_eq!(cluster.summary(), (0, vec![0], vec![1]));
    assert_eq!(cluster.state().unclean_epoch, None);
    cluster.propose(&[0]);
    assert_eq!(cluster.summary(), (0, vec![0], vec![]));
}

#[test]
fn a_copy_of_a_directory_waits_for_the_replica_that_could_show_it_to_be_old() {
    let mut cluster = Fixture::new("1");
    cluster.0.fence(&[NodeId(1), NodeId(2)]);
    cluster.propose(&[0]);
    let broker = cluster.0.image().broker(NodeId(0)).unwrap().clone();
    let startup = Startup {
        is_copy: true,
        ..Startup::default()
    };
    cluster.0.register(broker, startup);
    cluster.restart(0);
    cluster.report_end(0, 0, 3);
    cluster.0.elect_without(nodes(&[1, 2]));
    assert_eq!(cluster.state().leader, NodeId::NONE);
    for id in [1, 2] {
        cluster.restart(id);
        cluster.report_end(id, 0, 9);
    }
    assert_eq!(cluster.state().leader, 1);
}

/// Node 0 had left the set when all three were killed, so 1 and 2 are eligible.
fn after_a_power_loss() -> Fixture {
    let mut cluster = Fixture::new("2");
    cluster.0.fence(&[NodeId(0)]);
    cluster.propose(&[1, 2]);
    (0..3).for_each(|id| cluster.register(id, |_| {}));
    (0..3).for_each(|id| cluster.0.unfence(NodeId(id)));
    assert_eq!(cluster.summary(), (-1, vec![], vec![1, 2]));
    cluster
}

#[test]
fn after_restarts_the_longest_log_of_the_running_replicas_leads() {
    for (ends, leader) in [
        ([(0, 9), (0, 9), (0, 9)], 1),
        ([(0, 9), (0, 3), (0, 9)], 2),
        ([(0, 9), (0, 3), (0, 5)], 0),
        ([(0, 9), (0, 9), (1, 5)], 2),
        ([(0, 9), (-1, 0), (-1, 0)], 0),
        // Retention has left the eligible ones no record to tell their epoch by.
        ([(0, 9), (-1, 5), (0, 3)], 1),
    ] {
        let mut cluster = after_a_power_loss();
        for ((epoch, offset), id) in ends.into_iter().zip(0..) {
            assert_eq!(cluster.state().leader, NodeId::NONE);
            cluster.report_end(id, epoch, offset);
        }
        assert_eq!(cluster.state().leader, leader, "{ends:?}");
        assert_eq!(cluster.state().unclean_epoch, None);
    }
}

#[test]
fn a_replica_that_does_not_run_is_not_waited_for() {
    let mut cluster = after_a_power_loss();
    cluster.0.fence(&[NodeId(1)]);
    cluster.report_end(2, 0, 3);
    cluster.0.elect_without(vec![NodeId(1)]);
    assert_eq!(cluster.state().leader, NodeId::NONE);
    cluster.report_end(0, 0, 9);
    assert_eq!(cluster.summary(), (0, vec![0], vec![1, 2]));
}

#[test]
fn a_leader_that_lacks_committed_records_gives_way() {
    let mut cluster = after_a_power_loss();
    cluster.0.fence(&[NodeId(0), NodeId(1)]);
    cluster.0.elect_without(nodes(&[0, 1]));
    let leader_epoch = cluster.state().leader_epoch;
    assert_eq!(cluster.summary(), (2, vec![2], vec![1]));
    cluster.0.unfence(NodeId(1));
    for stale in [1, 0] {
        assert_eq!(cluster.state().leader, 2);
        let leader_epoch = leader_epoch - stale;
        cluster.report(1, Finding::LeaderLacksRecords { leader_epoch });
    }
    cluster.0.elect_without(vec![NodeId(0)]);
    assert_eq!(cluster.summary(), (1, vec![1], vec![]));
    assert_eq!(cluster.state().emptied, [2]);
}

#[test]
fn when_all_copies_are_damaged_the_last_serves_what_it_can() {
    let mut cluster = Fixture::new("2");
    (0..3).for_each(|id| cluster.report(id, Finding::Damaged));
    assert_eq!(cluster.summary(), (2, vec![2], vec![]));
}

#[test]
fn when_all_copies_fail_together_the_last_is_waited_for() {
    let mut cluster = Fixture::new("2");
    (0..3).for_each(|id| cluster.report(id, Finding::Emptied));
    assert_eq!(cluster.summary(), (-1, vec![], vec![2]));
    cluster.restart(2);
    assert_eq!(cluster.summary(), (2, vec![2], vec![]));
}

#[test]
fn allowing_unclean_elections_elects_at_once() {
    let mut cluster = Fixture::new("1");
    cluster.propose(&[0]);
    cluster.0.fence(&[NodeId(0)]);
    cluster.set("unclean.leader.election.enable", "true");
    assert_eq!(cluster.summary(), (1, vec![1], vec![]));
}

#[test]
fn an_unclean_election_during_a_move_prefers_an_old_replica_to_a_new_one() {
    let mut cluster = Fixture::new("1");
    assert_eq!(cluster.reassign(Some(&[3, 1, 2])), ErrorCode::NONE);
    cluster.propose(&[0]);
    cluster.0.fence(&[NodeId(0)]);
    assert_eq!(cluster.elect(Unclean), ErrorCode::NONE);
    assert_eq!(cluster.state().leader, 1);
}

#[test]
fn a_node_that_does_not_sync_gives_way_after_a_kill() {
    let mut cluster = Fixture::new("2");
    cluster.register(0, |broker| broker.syncs = false);
    cluster.0.unfence(NodeId(0));
    cluster.propose(&[1, 0]);
    cluster.0.fence(&[NodeId(0), NodeId(1)]);
    cluster.restart(0);
    assert_eq!(cluster.summary(), (-1, vec![], vec![1]));
    assert_eq!(cluster.state().last_known_elr, vec![NodeId(0)]);
    cluster.restart_wiped(1);
    assert_eq!(cluster.state().leader, 0);
}

#[test]
fn a_stale_or_malformed_proposal_is_refused() {
    let mut cluster = Fixture::new("1");
    let before_the_pause = cluster.proposal(&[0]);
    cluster.0.fence(&[NodeId(0)]);
    cluster.0.unfence(NodeId(0));
    let codes = cluster.0.alter_isr(NodeId(0), &[before_the_pause]);
    assert_eq!(codes, [ErrorCode::FENCED_LEADER_EPOCH]);
    let codes = cluster.0.alter_isr(NodeId(0), &[cluster.proposal(&[0])]);
    assert_eq!(codes, [ErrorCode::NOT_LEADER_OR_FOLLOWER]);
    for malformed in [&[2][..], &[1, 1], &[1, 4]] {
        assert_eq!(cluster.propose(malformed), ErrorCode::INVALID_REQUEST);
    }

    cluster.propose(&[1, 2]);
    let before_the_restart = cluster.proposal(&[1, 2, 0]);
    cluster.restart(0);
    let twice = [before_the_restart.clone(), before_the_restart];
    let codes = cluster.0.alter_isr(NodeId(1), &twice);
    assert_eq!(codes[0], ErrorCode::INELIGIBLE_REPLICA);
    assert_eq!(codes[1], ErrorCode::INVALID_UPDATE_VERSION);
    let refusal = cluster.elect(Preferred);
    assert_eq!(refusal, ErrorCode::PREFERRED_LEADER_NOT_AVAILABLE);
    assert_eq!(cluster.propose(&[1, 2, 0]), ErrorCode::NONE);
    cluster.0.restore_preferred_leaders(&[]);
    assert_eq!(cluster.state().leader, 0);
}

#[test]
fn a_move_ends_when_the_new_replicas_are_in_sync() {
    let mut cluster = Fixture::new("2");
    let refusal = cluster.reassign(None);
    assert_eq!(refusal, ErrorCode::NO_REASSIGNMENT_IN_PROGRESS);
    for wrong in [&[][..], &[1, 1], &[9]] {
        let refusal = cluster.reassign(Some(wrong));
        assert_eq!(refusal, ErrorCode::INVALID_REPLICA_ASSIGNMENT);
    }
    assert_eq!(cluster.reassign(Some(&[3, 4, 2])), ErrorCode::NONE);
    cluster.propose(&[0, 1, 2, 3]);
    let state = cluster.state();
    assert_eq!(state.replicas, [3, 4, 2, 0, 1]);
    assert_eq!(state.adding, [3, 4]);
    assert_eq!(state.removing, [0, 1]);
    cluster.propose(&[0, 1, 2, 3, 4]);
    assert_eq!(cluster.state().replicas, [3, 4, 2]);
    assert_eq!(cluster.summary(), (3, vec![2, 3, 4], vec![]));
    assert!(!cluster.state().is_moving());
}

#[test]
fn a_move_is_not_cancelled_once_only_its_new_replicas_hold_every_record() {
    let mut cluster = Fixture::new("1");
    assert_eq!(cluster.reassign(Some(&[3, 4])), ErrorCode::NONE);
    cluster.propose(&[0, 3]);
    cluster.0.fence(&[NodeId(0)]);
    cluster.propose(&[3]);
    let refusal = cluster.reassign(None);
    assert_eq!(refusal, ErrorCode::INVALID_REPLICA_ASSIGNMENT);
    cluster.propose(&[3, 1]);
    assert_eq!(cluster.reassign(None), ErrorCode::NONE);
    assert_eq!(cluster.state().replicas, [0, 1, 2]);
    assert_eq!(cluster.state().leader, 1);
}

#[test]
fn replicas_spread_over_racks_and_a_dead_nodes_partitions_over_the_rest() {
    let mut cluster = Fixture::with_racks(&["a", "a", "b", "b", "c", "c"]);
    let topic = NewTopic {
        replication_factor: 3,
        ..new_topic("t", 60)
    };
    cluster.0.create_topic(topic).unwrap();
    let led_by = |cluster: &Fixture, id| {
        let partitions = cluster.topic().partitions.iter();
        partitions.filter(|state| state.leader == id).count()
    };
    for state in &cluster.topic().partitions {
        let mut racks = Vec::from_iter(state.replicas.iter().map(|id| id.0 / 2));
        racks.sort();
        assert_eq!(racks, [0, 1, 2]);
    }
    assert!((0..6).all(|id| led_by(&cluster, id) == 10));
    cluster.0.fence(&[NodeId(0)]);
    assert!((2..6).all(|id| led_by(&cluster, id) > 10));
}

#[test]
fn a_fenced_node_gets_a_new_replica_only_if_it_must_and_is_not_in_sync() {
    let mut cluster = Fixture::with_racks(&[""; 3]);
    cluster.0.fence(&[NodeId(1)]);
    for (name, replication_factor) in [("two", 2), ("three", 3)] {
        let topic = NewTopic {
            replication_factor,
            ..new_topic(name, 4)
        };
        for state in &cluster.0.create_topic(topic).unwrap().partitions {
            assert_eq!(state.isr, state.replicas[..2]);
            assert_eq!(state.replicas.contains(&NodeId(1)), replication_factor == 3);
        }
    }
}

#[test]
fn a_stall_of_the_leader_itself_fences_nobody() {
    let (start, ms) = (Instant::now(), Duration::from_millis);
    let mut sessions = Sessions::new(ms(2000), start);
    sessions.backdate(NodeId(2), ms(900));
    let mut look = |times: std::ops::Range<u64>| {
        times
            .step_by(50)
            .for_each(|time| sessions.expire((0..3).map(NodeId), start + ms(time)));
        Vec::from_iter((0..3).filter(|id| sessions.is_closed(NodeId(*id))))
    };
    assert_eq!(look(0..1100), [0; 0]);
    assert_eq!(look(1100..1200), [2]);
    assert_eq!(look(9000..9700), [2]);
    assert_eq!(look(9700..9900), [0, 1, 2]);
    assert!(!sessions.renew(NodeId(0), start + ms(9900)));
    assert!(sessions.renew(NodeId(0), start + ms(9900)));
}
