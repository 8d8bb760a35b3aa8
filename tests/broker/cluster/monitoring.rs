//! The metrics and `skidway cluster`, with more nodes than replicas.

use crate::cli::Cli;
use crate::monitoring::{admin_of, get, metric};
use crate::support::{Batch, Broker, Cluster, Record, now, wait_until};

fn of(node: &Broker, name: &str, labels: &[&str]) -> f64 {
    metric(admin_of(node), &format!("skidway_{name}"), labels)
}

fn sum(cluster: &mut Cluster, nodes: &[i32], name: &str) -> f64 {
    nodes
        .iter()
        .map(|&id| of(cluster.node(id), name, &[]))
        .sum()
}

#[test]
fn lag_is_whole_wherever_the_partitions_are_and_absent_when_a_leader_is_silent() {
    let directory = crate::support::scratch_directory();
    let secret = directory.path().join("secret");
    std::fs::write(&secret, "what only the nodes of this test know").unwrap();
    let mut cluster = Cluster::start(
        4,
        &[("skidway.cluster.secret.file", secret.to_str().unwrap())],
    );
    let copied = cluster.new_topic(&[&[0, 1], &[1, 2], &[2, 0]], &[]);
    let topic = cluster.new_topic(&[&[0], &[1], &[2], &[3]], &[]);
    for (topic, partitions) in [(&copied, 3), (&topic, 4)] {
        for index in 0..partitions {
            for hours in [9, index + 1, 0] {
                let record = Record::new("x").at(now() - i64::from(hours) * 3_600_000);
                let batch = Batch::new(&[record]);
                (cluster.client(index)).produce(&topic.partition(index), &batch);
            }
        }
    }
    // These ids fall on different partitions of __consumer_offsets.
    Cli(cluster.node(0)).ok(&format!(
        "groups --reset-offsets --group a --group b --group c --topic {} --topic {} \
         --to-offset 1 --execute",
        copied.name, topic.name
    ));
    let all = [0, 1, 2, 3];
    wait_until("each group lags by 6 + 8 records and 3 + 4 hours", || {
        sum(&mut cluster, &all, "group_lag_records") == 3.0 * 14.0
            && (sum(&mut cluster, &all, "group_lag_seconds") / 3600.0).round() == 3.0 * 7.0
            && sum(&mut cluster, &all, "group_lag_complete") == 4.0
    });
    assert_eq!(sum(&mut cluster, &all, "topic_records_total"), 21.0);

    cluster.pause(3);
    let rest = [0, 1, 2];
    for id in rest {
        assert_eq!(of(cluster.node(id), "group_lag_", &[&topic.name]), 0.0);
    }
    assert!(sum(&mut cluster, &rest, "group_lag_complete") < 3.0);
    cluster.kill(3);
    for id in rest {
        let node = &*cluster.node(id);
        wait_until("every node counts the partition without a leader", || {
            of(node, "leaderless_partitions", &[]) == 1.0
        });
        assert_eq!(of(node, "lost_partitions", &[]), 0.0);
        assert_eq!(of(node, "nodes", &["down"]), 1.0);
        wait_until("it has a lease", || of(node, "quorum_lease", &[]) == 1.0);
    }
    let (cli, name) = (Cli(cluster.node(0)), &topic.name);
    let status = cli.complaint("cluster");
    assert!(status.contains(&format!("Waiting for node 3: {name}-3\n")));
    cli.fails(
        &format!("cluster accept-loss --topic {name}"),
        "no leader for 1 partition",
    );
}

#[test]
fn a_follower_that_has_not_fetched_from_this_leader_lags() {
    let mut cluster = Cluster::start(4, &[]);
    let topic = cluster.new_topic(&[&[3, 0]], &[("min.insync.replicas", "1")]);
    let partition = topic.partition(0);
    cluster.kill(3);
    cluster.wait_for_isr(&partition, &[0]);
    (cluster.client(0)).produce(&partition, &Batch::of(["a", "b"]));
    assert_eq!(of(cluster.node(0), "follower_lag_records", &[]), 2.0);
    assert_eq!(sum(&mut cluster, &[0, 1, 2], "under_replicated_"), 1.0);

    cluster.kill(1);
    cluster.kill(2);
    let admin = admin_of(cluster.node(0));
    wait_until("a node without a quorum is not ready", || {
        get(admin, "/readyz") == (503, "the quorum does not answer\n".into())
    });
    assert_eq!(get(admin, "/healthz").0, 200);
}

#[test]
fn a_topics_counter_takes_each_record_once_and_never_falls() {
    let broker = Broker::start_with(&[]);
    let mut client = broker.client();
    let count = || of(&broker, "topic_records_total", &["orders"]);
    let topic = client.create_topic("orders", 1, &[]);
    let batch = Batch::of(["a", "b", "c"]).sequenced(client.new_producer_id(), 0, 0);
    for _retry in 0..2 {
        client.produce(&topic.partition(0), &batch);
        assert_eq!(count(), 3.0);
    }
    client.delete_topic(&topic);
    let topic = client.create_topic("orders", 1, &[]);
    assert_eq!(count(), 3.0);
    client.produce(&topic.partition(0), &Batch::of(["d"]));
    assert_eq!(count(), 4.0);
}

#[test]
fn a_partition_whose_only_copy_is_gone_is_counted_and_named_until_the_loss_is_accepted() {
    let mut cluster = Cluster::start(4, &[]);
    let topic = cluster.new_topic(&[&[3], &[0]], &[]);
    let (partition, name) = (topic.partition(0), &topic.name);
    cluster.client(3).produce(&partition, &Batch::of(["a"]));
    cluster.kill(3);
    cluster.wipe(3);
    cluster.start_all();
    let node = cluster.any_node();
    let lost = || of(node, "lost_partitions", &[]);
    wait_until("it counts as lost", || lost() == 1.0);
    assert_eq!(of(node, "leaderless_partitions", &[]), 1.0);
    let cli = Cli(node);
    let status = cli.complaint("cluster");
    assert!(status.contains(&format!("No whole copy of {name}-0: ")));

    let accept = format!("cluster accept-loss --topic {name}");
    cli.fails(&format!("{accept} --partition 2"), "0 to 1, not 2");
    cli.fails("cluster accept-loss --topic none", "does not exist");
    let plan = cli.ok(&format!("{accept} --dry-run"));
    assert!(plan.contains("lost for good"), "{plan}");
    assert_eq!(lost(), 1.0);
    let done = cli.ok(&accept);
    assert!(done.ends_with(&format!("Node 3 now leads {name}-0.\n")));
    wait_until("none counts as lost", || lost() == 0.0);
    assert!(cli.ok(&accept).contains("no loss to accept"));
}

#[test]
fn a_whole_copy_on_a_stopped_node_is_given_up_only_by_its_partitions_number() {
    let mut cluster = Cluster::start(4, &[]);
    let topic = cluster.new_topic(&[&[3, 0]], &[("min.insync.replicas", "1")]);
    let partition = topic.partition(0);
    cluster.client(3).produce(&partition, &Batch::of(["kept"]));
    cluster.node(0).terminate();
    cluster.wait_for_isr(&partition, &[3]);
    cluster.client(3).produce(&partition, &Batch::of(["lost"]));
    cluster.node(3).terminate();
    cluster.start_nodes(&[0]);
    cluster.wait_for_isr(&partition, &[]);

    let cli = Cli(cluster.any_node());
    let accept = format!("cluster accept-loss --topic {}", topic.name);
    cli.fails(&accept, "no leader for 1 partition");
    let done = cli.ok(&format!("{accept} --partition 0"));
    assert!(done.contains("Node 3 may still hold"), "{done}");
    let consume = format!(
        "consume --topic {} --from-beginning --exit-at-end",
        topic.name
    );
    assert_eq!(cli.ok(&consume), "kept\n");
}
