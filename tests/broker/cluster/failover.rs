//! Who leads when nodes die, pause, stop and return.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::ElectLeadersRequest;

use crate::support::requests::outcome;
use crate::support::{Broker, Cluster};

#[test]
fn a_cluster_outlives_the_quorums_leader_and_gives_its_partitions_back() {
    let giving_back = [
        ("auto.leader.rebalance.enable", "true"),
        ("leader.imbalance.check.interval.seconds", "1"),
    ];
    let mut cluster = Cluster::start(3, &giving_back);
    let first = cluster.quorum().leader;
    let replicas = [first, (first + 1) % 3, (first + 2) % 3];
    let partition = cluster.new_topic(&[&replicas], &[]).partition(0);

    cluster.kill(first);
    let state = cluster.wait_for_state("another leads", &partition, |state| state.leader != first);
    assert_eq!(
        (state.leader, state.leader_epoch, state.isr.len()),
        (replicas[1], 1, 2)
    );
    assert_ne!(cluster.quorum().leader, first);
    let mut client = cluster.client(replicas[1]);
    assert!(!client.broker_ids().contains(&first));
    assert_eq!(
        client.describe_topic(&partition.topic.name).partitions[0].offline_replicas,
        [first]
    );

    cluster.start_all();
    cluster.wait_for_state("it leads again", &partition, |state| state.leader == first);
}

#[test]
fn a_dead_process_is_replaced_without_waiting_for_its_session_to_end() {
    let mut cluster = Cluster::start(3, &[("broker.session.timeout.ms", "600000")]);
    for distance_from_the_quorums_leader in [1, 0] {
        let victim = (cluster.quorum().leader + distance_from_the_quorums_leader) % 3;
        let heir = (victim + 1) % 3;
        let partition = cluster.new_topic(&[&[victim, heir]], &[]).partition(0);
        cluster.kill(victim);
        assert_eq!(cluster.wait_for_isr(&partition, &[heir]).leader, heir);
        cluster.start_all();
    }
}

#[test]
fn sigterm_hands_over_without_waiting_for_a_timeout() {
    let mut cluster = Cluster::start(3, &[("broker.session.timeout.ms", "600000")]);
    let topic = cluster.new_placed_topic(3, 3);
    for id in 0..3 {
        cluster.node(id).terminate();
        for partition in (0..3).map(|index| topic.partition(index)) {
            cluster.wait_for_state("the others have it", &partition, |state| {
                state.isr.len() == 2 && state.leader != id
            });
        }
        cluster.start_all();
        (0..3).for_each(|index| drop(cluster.wait_for_isr(&topic.partition(index), &[0, 1, 2])));
    }
    for id in 0..3 {
        let log = cluster.node(id).stderr();
        assert!(!log.contains("is fenced") && !log.contains("without a handover"));
    }
}

#[test]
fn a_paused_node_is_fenced_and_rejoins_and_one_that_was_replaced_stops() {
    let mut cluster = Cluster::start(4, &[]);
    let partition = cluster.new_topic(&[&[3, 0]], &[]).partition(0);
    cluster.pause(3);
    cluster.wait_for_isr(&partition, &[0]);
    cluster.resume(3);
    assert_eq!(cluster.wait_for_isr(&partition, &[0, 3]).leader, 0);

    cluster.pause(3);
    cluster.wait_for_isr(&partition, &[0]);
    let mut successor = Broker::stopped();
    cluster.configure(&mut successor, 3);
    successor.run();
    cluster.resume(3);
    assert_eq!(cluster.node(3).wait_for_exit().code(), Some(1));
    assert!(
        cluster
            .node(3)
            .stderr()
            .contains("another process has registered as node 3")
    );
    cluster.wait_for_isr(&partition, &[0, 3]);
}

#[test]
fn a_partition_waits_for_its_last_replica_unless_the_operator_says_otherwise() {
    let mut cluster = Cluster::start(4, &[]);
    let partition = cluster.new_topic(&[&[3, 2]], &[]).partition(0);
    cluster.node(2).terminate();
    cluster.wait_for_isr(&partition, &[3]);
    cluster.kill(3);
    cluster.wipe(3);
    cluster.start_all();
    assert_eq!(cluster.wait_for_isr(&partition, &[]).leader, -1);
    let described = cluster.client(0).describe_topic(&partition.topic.name);
    assert_eq!(
        outcome(described.partitions[0].error_code),
        Err(ResponseError::LeaderNotAvailable)
    );

    let request = ElectLeadersRequest::default()
        .with_election_type(1)
        .with_topic_partitions(None);
    let results = cluster.client(0).call(2, &request).replica_election_results;
    assert_eq!(outcome(results[0].partition_result[0].error_code), Ok(()));
    assert_eq!(cluster.client(0).state(&partition).unwrap().leader, 2);
}
