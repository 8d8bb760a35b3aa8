//! Going on after a recovery of the quorum, and what stopping a node would cost.

use super::cluster::{Fixture, nodes, numbers};
use super::*;
use crate::ids::LeaderEpoch;

fn start(cluster: &mut Fixture, id: i32) {
    cluster.register(id, |_| {});
    cluster.0.unfence(NodeId(id));
}

#[test]
fn after_a_recovery_the_longest_surviving_log_leads_in_an_epoch_that_nobody_has_used() {
    let mut cluster = Fixture::new("2");
    let prospects = cluster.0.go_on_with(&nodes(&[1, 2]));
    assert!(prospects.below_minimum.is_empty() && prospects.without_whole_copy.is_empty());
    assert!(cluster.0.image().brokers().iter().all(|it| it.is_fenced));
    // The lost leader is back first, and one survivor is slow.
    for (id, end) in [(0, 99), (1, 5)] {
        start(&mut cluster, id);
        cluster.report_end(id, 0, end);
    }
    cluster.0.elect_without(nodes(&[2]));
    assert_eq!(cluster.state().leader, NodeId::NONE);
    start(&mut cluster, 2);
    cluster.report_end(2, 0, 7);
    let state = cluster.state();
    assert_eq!((state.leader, state.unclean_epoch), (NodeId(2), None));
    assert!(state.leader_epoch > LeaderEpoch(1_000_000));
    assert!(Some(state.leader_epoch) > state.recovered_epoch && state.recovered_epoch.is_some());

    let (_, ids) = cluster.0.image().reserve_producer_ids();
    assert!(ids.start > ProducerId(100 * 365 * 86_400_000));
}

#[test]
fn a_partition_without_a_surviving_in_sync_copy_waits_for_a_lost_node() {
    let prospects = |survivors: &[i32]| {
        let mut cluster = Fixture::new("2");
        cluster.propose(&[0, 1]);
        let found = cluster.0.go_on_with(&nodes(survivors));
        let lists = [
            found.without_copy,
            found.without_whole_copy,
            found.below_minimum,
        ];
        (lists.map(|names| names.join(",")), cluster)
    };
    assert_eq!(prospects(&[3]).0, ["t-0", "", ""]);
    assert_eq!(prospects(&[1]).0, ["", "", "t-0"]);
    let (lists, mut cluster) = prospects(&[2]);
    assert_eq!(lists, ["", "t-0", ""]);
    start(&mut cluster, 2);
    cluster.report_end(2, 0, 3);
    let state = cluster.state();
    assert_eq!(
        (state.leader, numbers(&state.elr)),
        (NodeId::NONE, vec![0, 1])
    );
    for id in [0, 1] {
        start(&mut cluster, id);
        cluster.report_end(id, 0, 8 + i64::from(id));
    }
    assert_eq!(cluster.state().leader, NodeId(1));
}

fn check(cluster: &Fixture, node: i32, voters: &[i32], running: &[i32]) -> StopCheck {
    let set = |ids: &[i32]| nodes(ids).into_iter().collect();
    let attendance = Attendance {
        running: set(running),
        voters: set(voters),
        able_to_vote: set(running),
    };
    let checked = cluster.0.image().check_stop(NodeId(node), &attendance);
    checked.unwrap()
}

#[test]
fn a_node_may_stop_only_if_its_partitions_and_the_quorum_can_spare_it() {
    const ALL: &[i32] = &[0, 1, 2, 3, 4];
    let mut cluster = Fixture::new("2");
    assert_eq!(check(&cluster, 0, &[0, 1, 2], ALL), StopCheck::default());
    // Node 2 has died, and the metadata does not show it yet.
    let found = check(&cluster, 0, &[0, 3, 4], &[0, 1, 3, 4]);
    let expected = [
        "t-0 would have too few replicas in sync",
        "node 2 must first run and catch up",
    ];
    assert_eq!(found.obstacles(true), expected);
    assert!(!found.is_outage_certain());

    cluster.propose(&[0, 1]);
    assert_eq!(check(&cluster, 1, &[3], ALL).below_minimum, ["t-0"]);
    assert_eq!(check(&cluster, 2, &[0, 1, 2], ALL), StopCheck::default());
    assert!(check(&cluster, 3, &[2, 3, 4], &[0, 1, 2, 3]).loses_majority);
    assert!(!check(&cluster, 3, ALL, &[0, 1, 2, 3]).loses_majority);
    let unknown = cluster
        .0
        .image()
        .check_stop(NodeId(9), &Attendance::default());
    assert_eq!(code(unknown), ErrorCode::BROKER_ID_NOT_REGISTERED);
}

#[test]
fn an_outage_that_no_wait_avoids_can_be_accepted_but_not_made_worse() {
    let mut cluster = Fixture::new("3");
    let found = check(&cluster, 0, &[0, 1], &[0, 1, 2]);
    assert!(found.has_no_spare_voter && found.without_spare_replica == ["t-0"]);
    assert_eq!(
        (found.obstacles(false).len(), found.obstacles(true).len()),
        (2, 0)
    );
    cluster.propose(&[0, 1]);
    assert_eq!(
        check(&cluster, 0, &[3], &[0, 1, 2]).obstacles(true).len(),
        2
    );
}
