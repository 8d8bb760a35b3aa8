//! A cluster that moves replicas unasked, and the commands that retire a node and change a factor.

use std::time::{Duration, Instant};

use serde_json::Value;

use crate::cli::Cli;
use crate::monitoring::{admin_of, metric};
use crate::support::{Batch, Cluster, Partition, Topic, wait_for, wait_until};

fn filled(cluster: &Cluster, topic: &Topic, count: i32) -> Vec<Partition> {
    let partitions = Vec::from_iter((0..count).map(|index| topic.partition(index)));
    for partition in &partitions {
        let state = cluster.wait_for_state("it has a leader", partition, |it| it.leader >= 0);
        (cluster.client(state.leader)).produce(partition, &Batch::of(["kept"]));
    }
    partitions
}

fn assert_kept(cluster: &Cluster, partitions: &[Partition]) {
    for partition in partitions {
        wait_until("a leader serves the record", || {
            let leader = cluster.any_node().client().state(partition).unwrap().leader;
            let batches = cluster
                .awake_client(leader)
                .map(|mut it| it.fetch(partition, 0));
            batches.is_some_and(|batches| batches.is_ok_and(|batches| batches.len() == 1))
        });
    }
}

/// How many of the partitions each of the nodes holds.
fn held(cluster: &Cluster, partitions: &[Partition], nodes: i32) -> Vec<usize> {
    let client = &mut cluster.any_node().client();
    let states = Vec::from_iter(partitions.iter().map(|it| client.state(it).unwrap()));
    let held = |id| states.iter().filter(|it| it.replicas.contains(&id)).count();
    (0..nodes).map(held).collect()
}

#[test]
fn a_new_node_takes_its_share_unasked_and_a_dead_ones_replicas_are_made_again() {
    let settings = [
        ("skidway.balance.enable", "true"),
        ("skidway.balance.delay.ms", "200"),
    ];
    let mut cluster = Cluster::start(3, &settings);
    let by_hand = filled(&cluster, &cluster.new_topic(&[&[0, 1], &[0, 1]], &[]), 2);
    let small = filled(&cluster, &cluster.new_placed_topic(3, 1), 3);
    let large = filled(&cluster, &cluster.new_placed_topic(4, 3), 4);
    cluster.add_node();
    wait_until("each node has its share", || {
        held(&cluster, &large, 4) == [3; 4]
    });
    wait_until("the controller finds it balanced", || {
        let leader = cluster.quorum().leader;
        metric(
            admin_of(cluster.node(leader)),
            "skidway_balancer_state",
            &["balanced"],
        ) == 1.0
    });
    assert_eq!(held(&cluster, &by_hand, 4), [2, 2, 0, 0]);
    assert!(held(&cluster, &small, 4).iter().all(|count| *count <= 1));
    assert_kept(&cluster, &small);

    let cli = Cli(cluster.node(0));
    cli.ok("configs --alter --entity-type brokers --entity-default --add-config skidway.heal.after.ms=500");
    let only_copies = held(&cluster, &small, 4)[1];
    cluster.kill(1);
    wait_until("node 1 is replaced", || {
        held(&cluster, &large, 4) == [4, 0, 4, 4] && held(&cluster, &by_hand, 4)[1] == 0
    });
    assert_eq!(held(&cluster, &small, 4)[1], only_copies);
    assert_kept(&cluster, &[large, by_hand].concat());
}

#[test]
fn a_higher_replication_factor_is_copied_at_the_throttle() {
    let mut cluster = Cluster::start(3, &[("skidway.balance.throttle.bytes", "1M")]);
    let topic = cluster.new_topic(&[&[0]], &[]);
    let (partition, name) = (topic.partition(0), &topic.name);
    let client = &mut cluster.client(0);
    (0..40).for_each(|_| _ = client.produce(&partition, &Batch::filler(32 << 10)));
    let cli = Cli(cluster.node(1));
    let alter = |factor| format!("topics --alter --topic {name} --replication-factor {factor}");
    cli.fails(&alter(4), "cannot have 4 replicas");
    cli.fails(
        &format!("topics --alter --topic {name}"),
        "--replication-factor",
    );
    let start = Instant::now();
    assert!(cli.ok(&alter(3)).ends_with(" is 3.\n"));
    // Only a fault could make it faster, however slow the machine.
    assert!(
        start.elapsed() > Duration::from_millis(1100),
        "{:?}",
        start.elapsed()
    );
    cluster.wait_for_isr(&partition, &[0, 1, 2]);

    let cli = Cli(cluster.node(1));
    cli.ok(&alter(2));
    cli.fails("cluster rebalance --throttle 5", "at least 1K");
    cli.fails("cluster rebalance --topic absent --unpin", "does not exist");
    cli.fails("cluster retire 0", "add --fewer-voters");
    let plan = wait_for("the plan knows the size", || {
        let plan: Value =
            serde_json::from_str(&cli.ok("cluster drain 0 --dry-run --json")).unwrap();
        (plan["moves"][0]["size_bytes"].as_u64() > Some(1 << 20)).then_some(plan)
    });
    assert_eq!(plan["nodes"][0]["after"]["replicas"], 0);
    cli.ok("cluster drain 0 --throttle none");
    let leader = cluster.wait_for_isr(&partition, &[1, 2]).leader;
    wait_until("it serves all", || {
        cluster.client(leader).list_offset(&partition, -1).offset >= 40
    });
    let cli = Cli(cluster.node(1));
    cli.fails(&alter(3), "on the 2 node(s)");
    cli.fails("cluster drain 1", "holds");
    assert!(
        cli.ok("cluster drain 0 --undo")
            .contains("takes replicas again")
    );
}

#[test]
fn every_node_that_the_voters_list_names_can_be_retired() {
    let mut cluster = Cluster::start(3, &[]);
    let partitions = filled(&cluster, &cluster.new_placed_topic(3, 2), 3);
    (0..3).for_each(|_| _ = cluster.add_node());
    // It sleeps through all the changes, and then knows of no voter that is left.
    let sleeper = cluster.add_node();
    cluster.node(sleeper).terminate();

    cluster.kill(0);
    cluster.wait_for_state("it is fenced", &partitions[0], |it| !it.isr.contains(&0));
    let cli = Cli(cluster.node(3));
    let dry_run = cli.ok("cluster retire 0 --dry-run");
    assert!(dry_run.contains("Node 3 would take its vote."), "{dry_run}");
    cli.fails("cluster retire 9", "has no node 9");
    cli.fails("cluster retire 0 --vote-to 6", "cannot take the vote");
    for _ in 0..2 {
        assert!(cli.ok("cluster retire 0").ends_with("has forgotten it.\n"));
    }
    for id in [1, 2] {
        let said = cli.ok(&format!("cluster retire {id}"));
        assert!(
            said.ends_with("Stop it, and the cluster forgets it.\n"),
            "{said}"
        );
    }
    cli.fails("cluster replace-voter --add 1", "is retired");
    assert_eq!(held(&cluster, &partitions, 6), [0, 0, 0, 2, 2, 2]);

    (1..6).for_each(|id| cluster.kill(id));
    cluster.start_nodes(&[3, 4, 5, sleeper]);
    assert_eq!(cluster.quorum().voters, [3, 4, 5]);
    assert_kept(&cluster, &partitions);

    wait_until("the retired nodes are forgotten", || {
        cluster.quorum().learners == [sleeper]
    });
    cluster.start_nodes(&[1]);
    let given = "topics --create --topic late --replica-assignment 1";
    Cli(cluster.node(3)).fails(given, "takes no replica");
    Cli(cluster.node(3)).ok("cluster retire 1 --undo");
    Cli(cluster.node(3)).ok(given);

    // With an empty disk it knows only the list, so the quorum's leader has to find it.
    cluster.kill(1);
    cluster.wipe(1);
    cluster.start_nodes(&[1]);
}
