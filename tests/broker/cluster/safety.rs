//! `skidway cluster` and `wait`, `/can-stop`, and the metrics of single partitions.

use serde_json::{Value, json};

use super::readiness::health;
use crate::cli::Cli;
use crate::monitoring::{admin_of, get, metric};
use crate::support::{Batch, Broker, Cluster, wait_until};

fn parsed(text: &str) -> Value {
    serde_json::from_str(text).unwrap()
}

#[test]
fn a_node_that_has_just_fallen_silent_is_not_counted_on() {
    // So that the metadata shows it as up and in sync throughout.
    let patient = [
        ("broker.session.timeout.ms", "600000"),
        ("replica.lag.time.max.ms", "600000"),
    ];
    let mut cluster = Cluster::start(4, &patient);
    let topic = cluster.new_topic(&[&[0, 1, 3]], &[]);
    let admin = admin_of(cluster.node(0));
    let cli = Cli(cluster.node(0));
    assert_eq!(cli.ok("cluster wait"), "Nothing is wrong.\n");
    assert_eq!(
        cli.ok("cluster wait --can-stop 0"),
        "Node 0 may be stopped.\n"
    );
    cli.fails("cluster wait --can-stop 9", "has no node 9");
    assert_eq!(get(admin, "/can-stop?nod=1").0, 400);
    wait_until("the route agrees", || get(admin, "/can-stop").0 == 200);

    cluster.pause(3);
    let cli = Cli(cluster.node(0));
    cli.fails("cluster wait --can-stop 0 --timeout 0s", "gave up waiting");
    wait_until("the route names what is missing", || {
        let (status, why) = get(admin, "/can-stop?node=1");
        assert_eq!(status, 503);
        why.starts_with(&format!("{}-0 would have too few", topic.name)) && why.contains("3 must")
    });
    cli.ok("cluster wait --can-stop 2");
    cluster.resume(3);
    Cli(cluster.node(0)).ok("cluster wait --can-stop 0");

    cluster.node(1).terminate();
    cluster.wait_for_isr(&topic.partition(0), &[0, 3]);
    let cli = Cli(cluster.node(0));
    let answer = parsed(&cli.complaint("cluster wait --can-stop 2 --timeout 0s --json"));
    assert_eq!(answer["loses_majority"], true);
    assert!(
        cli.complaint("cluster")
            .contains("Node 1 is down.\nOut of sync on node 1: ")
    );
    let status = parsed(&cli.complaint("cluster --json"));
    assert_eq!(
        (
            &status["nodes"][1]["is_up"],
            &status["problems"][0]["nodes"]
        ),
        (&json!(false), &json!([1]))
    );
    assert_eq!(
        status["problems"][1]["partitions"],
        json!([format!("{}-0", topic.name)])
    );
    cli.ok("cluster status --quorum-only");
}

#[test]
fn a_node_alone_cannot_be_spared_and_has_metrics_for_the_chosen_partitions() {
    let broker = Broker::start_with(&[("skidway.metrics.partitions", "audit, ord*")]);
    let mut client = broker.client();
    let topic = client.create_topic("orders", 2, &[]);
    client.create_topic("auditors", 1, &[]);
    client.produce(&topic.partition(1), &Batch::of(["a", "b", "c"]));
    let cli = Cli(&broker);
    assert_eq!(
        parsed(&cli.ok("cluster status --json"))["problems"],
        json!([])
    );
    cli.fails("cluster wait --can-stop 0", "--accept-outage");
    cli.ok("cluster wait --can-stop 0 --accept-outage");
    let admin = admin_of(&broker);
    assert_eq!(get(admin, "/can-stop").0, 503);
    assert_eq!(get(admin, "/can-stop?accept-outage").0, 200);
    let refusal = health(&broker, &["--can-stop", "--wait", "300ms", "--json"]).unwrap_err();
    assert!(
        refusal.contains("not safe to stop: no replica"),
        "{refusal}"
    );
    let answer = health(&broker, &["--can-stop", "--accept-outage", "--json"]).unwrap();
    assert_eq!(parsed(&answer), json!({"is_ok": true, "reason": null}));
    assert_eq!(
        cli.json("cluster id")["cluster_id"],
        cli.json("cluster status")["cluster_id"]
    );
    let served = cli.json("cluster api-versions")[0]["requests"].to_string();
    assert!(served.contains(r#""name":"Produce""#), "{served}");

    cli.ok("groups --reset-offsets --group g --topic orders:1 --to-offset 1 --execute");
    let of = |name: &str| {
        metric(
            admin,
            &format!("skidway_partition_{name}"),
            &["orders", "partition=\"1\""],
        )
    };
    let names = ["end_offset", "high_watermark", "leader", "in_sync_replicas"];
    assert_eq!(names.map(of), [3.0, 3.0, 1.0, 1.0]);
    wait_until("the group's lag shows", || of("group_lag_records") == 2.0);
    let text = get(admin, "/metrics").1;
    assert!(!text.contains("topic=\"auditors\",partition"), "{text}");
}
