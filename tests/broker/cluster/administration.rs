//! Changes through any node, and `skidway cluster`.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering};

use kafka_protocol::ResponseError;
use kafka_protocol::messages::alter_partition_reassignments_request::{
    ReassignablePartition, ReassignableTopic,
};
use kafka_protocol::messages::create_topics_request::CreatableTopic;
use kafka_protocol::messages::{
    AlterPartitionReassignmentsRequest, BrokerId, CreateTopicsRequest,
    ListPartitionReassignmentsRequest,
};

use crate::cli::Cli;
use crate::support::client::text;
use crate::support::requests::outcome;
use crate::support::{Batch, Client, Cluster, Partition, Topic};

#[test]
fn changes_through_every_node_at_once_each_happen_once() {
    let cluster = Cluster::start(4, &[]);
    let work = |mut client: Client| {
        let create = |number: &i32| {
            let name = format!("contested-{number}");
            let topic = CreatableTopic::default()
                .with_name(text(&name))
                .with_num_partitions(1);
            let request =
                CreateTopicsRequest::default().with_topics(vec![topic.with_replication_factor(1)]);
            let created = outcome(client.call(7, &request).topics[0].error_code);
            assert!(
                matches!(created, Ok(()) | Err(ResponseError::TopicAlreadyExists)),
                "{created:?}"
            );
            assert_eq!(client.describe_topic(&name).partitions.len(), 1);
            created.is_ok()
        };
        ((0..10).filter(create).count(), client.new_producer_id())
    };
    let clients = [0, 1, 2, 3].map(|id| cluster.client(id));
    let threads = clients.map(|client| std::thread::spawn(move || work(client)));
    let (created, ids): (Vec<_>, BTreeSet<_>) = threads
        .map(|thread| thread.join().unwrap())
        .into_iter()
        .unzip();
    assert_eq!((created.iter().sum::<usize>(), ids.len()), (10, 4));
}

#[test]
fn a_stream_of_changes_through_the_quorums_leader_starves_no_other_node() {
    let cluster = Cluster::start(3, &[]);
    let leader = cluster.quorum().leader;
    let create = |client: &mut Client| {
        let topic = CreatableTopic::default()
            .with_name(text(&Topic::unknown().name))
            .with_num_partitions(1)
            .with_replication_factor(1);
        let request = CreateTopicsRequest::default().with_topics(vec![topic]);
        outcome(client.call(7, &request).topics[0].error_code)
    };
    let streams = [leader; 3].map(|id| cluster.client(id));
    let mut other = cluster.client((leader + 1) % 3);
    let is_over = AtomicBool::new(false);
    let outcomes =
        std::thread::scope(|scope| {
            for mut client in streams {
                let is_over = &is_over;
                scope.spawn(move || {
                    while !is_over.load(Ordering::Relaxed) && create(&mut client).is_ok() {}
                });
            }
            let outcomes = [(); 5].map(|()| create(&mut other));
            is_over.store(true, Ordering::Relaxed);
            outcomes
        });
    assert_eq!(outcomes, [Ok(()); 5]);
}

fn reassign(
    client: &mut Client,
    partition: &Partition,
    replicas: Option<&[i32]>,
) -> Result<(), ResponseError> {
    let replicas = replicas.map(|ids| ids.iter().copied().map(BrokerId).collect());
    let topic = ReassignableTopic::default()
        .with_name(text(&partition.topic.name))
        .with_partitions(vec![
            ReassignablePartition::default().with_replicas(replicas),
        ]);
    let request = AlterPartitionReassignmentsRequest::default().with_topics(vec![topic]);
    outcome(client.call(1, &request).responses[0].partitions[0].error_code)
}

#[test]
fn a_move_to_a_node_that_is_down_is_listed_until_it_is_cancelled() {
    let mut cluster = Cluster::start(3, &[]);
    let partition = cluster.new_topic(&[&[0, 1]], &[]).partition(0);
    cluster.node(2).terminate();
    let client = &mut cluster.client(1);
    let list = ListPartitionReassignmentsRequest::default().with_topics(None);
    assert_eq!(
        reassign(client, &partition, Some(&[0, 7])),
        Err(ResponseError::InvalidReplicaAssignment)
    );
    assert_eq!(reassign(client, &partition, Some(&[0, 2])), Ok(()));
    let moving = &client.call(0, &list).topics[0].partitions[0];
    assert_eq!(
        (&moving.adding_replicas[..], &moving.removing_replicas[..]),
        (&[BrokerId(2)][..], &[BrokerId(1)][..])
    );
    let cli = Cli(cluster.node(1));
    // As in Kafka, a replica that is being added is not missed.
    assert_eq!(
        cli.ok("topics --describe --under-replicated-partitions"),
        ""
    );
    assert!(
        cli.ok("cluster --quorum-only")
            .contains("under-replicated: 0,")
    );
    let described = cli.ok("topics --describe");
    assert!(
        described.contains("Leader: 0\tReplicas: 0,2,1\tIsr: 0,1"),
        "{described}"
    );

    assert_eq!(reassign(client, &partition, None), Ok(()));
    assert_eq!(client.call(0, &list).topics, []);
    assert_eq!(client.state(&partition).unwrap().replicas, [0, 1]);
}

#[test]
fn a_new_node_takes_its_share_and_then_an_old_ones_place() {
    let mut cluster = Cluster::start(3, &[]);
    let topic = cluster.new_placed_topic(4, 2);
    let partitions = [0, 1, 2, 3].map(|index| topic.partition(index));
    for partition in &partitions {
        let leader = cluster
            .wait_for_state("it is known", partition, |_| true)
            .leader;
        cluster
            .client(leader)
            .produce(partition, &Batch::of(["kept"]));
    }
    cluster.add_node();
    let held_by = |client: &mut Client, id| {
        let states = partitions
            .iter()
            .map(|partition| client.state(partition).unwrap());
        states.filter(|state| state.replicas.contains(&id)).count()
    };
    let client = &mut cluster.client(3);
    let cli = Cli(cluster.node(3));
    assert!(
        cli.ok("cluster rebalance --dry-run")
            .contains("would change")
    );
    assert_eq!(held_by(client, 3), 0);
    assert!(
        cli.ok("cluster rebalance --at-once 1")
            .ends_with("The cluster is balanced.\n")
    );
    assert_eq!([0, 1, 2, 3].map(|id| held_by(client, id)), [2; 4]);

    cli.fails("cluster drain 9", "has no node 9");
    cli.fails("cluster remove 0", "node 0 is a voter");
    cli.fails(
        "cluster replace-voter --remove 3 --add 1",
        "not among the voters",
    );
    assert!(
        cli.ok("cluster replace-voter --remove 0 --add 3")
            .contains("The voters are 1, 2, 3.")
    );
    cli.fails("cluster remove 0", "drain it first");
    cli.ok("cluster drain 0");
    cli.fails("cluster remove 0", "stop it first");
    cluster.node(0).terminate();

    let cli = Cli(cluster.node(3));
    let status = cli.complaint("cluster");
    let row = |id| {
        status
            .lines()
            .map(|line| Vec::from_iter(line.split_whitespace()))
            .find(|row| row[0] == id)
            .unwrap()
    };
    assert_eq!(
        (&row("0")[3..5], &row("0")[6..]),
        (&["down", "learner"][..], &["0"; 3][..]),
        "{status}"
    );
    assert!(
        status.contains("Partitions: 4, under-replicated: 0"),
        "{status}"
    );
    cli.ok("cluster remove 0");
    for partition in &partitions {
        let leader = cluster
            .wait_for_state("all agree", partition, |_| true)
            .leader;
        assert_eq!(cluster.client(leader).read_values(partition), ["kept"]);
    }
}

#[test]
fn a_voter_that_took_any_free_port_is_found_after_all_have_restarted() {
    let mut cluster = Cluster::start(3, &[]);
    cluster.add_node();
    Cli(cluster.node(3)).ok("cluster replace-voter --remove 0 --add 3");
    let partition = cluster.new_topic(&[&[1, 3]], &[]).partition(0);
    cluster.kill(3);
    // Node 1 then has the better log, so it must get node 3's vote, and not the other way round.
    cluster.wait_for_isr(&partition, &[1]);
    (0..3).for_each(|id| cluster.kill(id));
    cluster.start_nodes(&[1, 3]);
    cluster.wait_for_isr(&partition, &[1, 3]);
}
