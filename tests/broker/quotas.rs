//! Quotas on the real binary. Each rate is so low that a slow machine cannot earn it back, and a
//! wait is checked only from below.

use std::io::Write;
use std::time::{Duration, Instant};

use kafka_protocol::messages::create_topics_request::CreatableTopic;
use kafka_protocol::messages::{ApiVersionsRequest, CreateTopicsRequest, MetadataRequest};
use serde_json::{Value, json};

use crate::cli::Cli;
use crate::monitoring::{admin_of, metric};
use crate::support::client::{frame, text};
use crate::support::{Batch, Broker, Client, Cluster, wait_for, wait_until};

fn set(broker: &Broker, entity: &str, quotas: &str) {
    Cli(broker).ok(&format!("quotas --alter {entity} --add-config {quotas}"));
}

fn client_named(broker: &Broker, id: &'static str) -> Client {
    let mut client = broker.client();
    client.client_id = id;
    client
}

fn throttles(broker: &Broker, quota: &str) -> f64 {
    metric(admin_of(broker), "skidway_throttles_total", &[quota])
}

#[test]
fn quotas_are_set_listed_and_kept() {
    let mut broker = Broker::start_with(&[]);
    set(
        &broker,
        "--user ann --client-defaults",
        "producer_byte_rate=1MiB,request_percentage=12.5",
    );
    set(
        &broker,
        "--ip ::ffff:10.0.0.1",
        "connection_creation_rate=5",
    );
    broker.kill_and_restart();
    let cli = Cli(&broker);
    let listed = |filter: &str| -> Value {
        serde_json::from_str(&cli.ok(&format!("quotas --describe --json{filter}"))).unwrap()
    };
    let anns = json!({
        "entity": {"user": "ann", "client-id": null},
        "quotas": {"producer_byte_rate": 1048576.0, "request_percentage": 12.5},
    });
    assert_eq!(listed(" --user ann"), json!([anns]));
    assert_eq!(listed(" --user-defaults"), json!([]));
    let table = cli.ok("quotas --describe --ip 10.0.0.1");
    let words = Vec::from_iter(table.split_whitespace().skip(5));
    assert_eq!(
        words,
        ["-", "-", "10.0.0.1", "connection_creation_rate", "5"]
    );
    cli.ok("quotas --alter --ip 10.0.0.1 --delete-config connection_creation_rate");
    assert_eq!(listed(""), json!([anns]));
    for (flags, cause) in [
        ("--user a --add-config rate=1", "the quotas are"),
        ("--user a --add-config producer_byte_rate=0", "above 0"),
        (
            "--ip a.example --add-config connection_creation_rate=1",
            "not an IP address",
        ),
        ("--add-config producer_byte_rate=1", "--user"),
    ] {
        cli.fails(&format!("quotas --alter {flags}"), cause);
    }
}

#[test]
fn a_producer_that_ignores_its_throttle_time_is_held_and_the_broker_is_not_blamed() {
    let broker = Broker::start_with(&[]);
    let partition = broker.client().new_partition(&[]);
    let mut client = client_named(&broker, "shop");
    let large = partition.produce_request(1, &Batch::filler(11_000));
    assert_eq!(client.call(9, &large).throttle_time_ms, 0);
    set(&broker, "--client shop", "producer_byte_rate=1000");

    let (one, first) = client.encode(9, &large);
    let (next, second) = client.encode(9, &partition.produce_request(1, &Batch::filler(200_000)));
    let (both, began) = ([frame(&one), frame(&next)].concat(), Instant::now());
    client.stream.write_all(&both).unwrap();
    client.receive(first);
    let told = client.receive(second).throttle_time_ms;
    assert!(began.elapsed() >= Duration::from_secs(1));
    assert!((100_000..=201_000).contains(&told), "{told}");
    // The next connections are on every core, and share the debt.
    let small = partition.produce_request(1, &Batch::of(["x"]));
    for _ in &broker.cores {
        let answer = client_named(&broker, "shop").call(9, &small);
        assert!(answer.throttle_time_ms > 100_000);
    }
    assert_eq!(broker.client().call(9, &large).throttle_time_ms, 0);
    let stored = broker.client().offsets(&partition).end;
    assert_eq!(stored, 4 + broker.cores.len() as i64);
    assert_eq!(
        throttles(&broker, "producer"),
        2.0 + broker.cores.len() as f64
    );
    // Without the hold, no produce has anything in this stage.
    let waits = metric(
        admin_of(&broker),
        "skidway_stage_seconds_count",
        &["Produce", "wait"],
    );
    assert_eq!(waits, 1.0);

    set(&broker, "--client shop", "producer_byte_rate=1GiB");
    assert_eq!(
        client_named(&broker, "shop")
            .call(9, &large)
            .throttle_time_ms,
        0
    );
}

#[test]
fn a_producer_gains_nothing_by_connecting_anew_for_each_request() {
    let broker = Broker::start_with(&[("quota.window.num", "2")]);
    let partition = broker.client().new_partition(&[]);
    let request = |acks, bytes| partition.produce_request(acks, &Batch::filler(bytes));
    let stored = || broker.client().offsets(&partition).end;
    set(&broker, "--client shop", "producer_byte_rate=10000");
    let began = Instant::now();
    // A second's worth is free, and the last request waits for the twenty before it.
    for _ in 0..10 {
        client_named(&broker, "shop").call(9, &request(1, 1000));
    }
    for _ in 0..11 {
        client_named(&broker, "shop").send(9, &request(0, 1000));
    }
    wait_until("all are stored", || stored() == 21);
    assert!(began.elapsed() >= Duration::from_secs(1));

    set(&broker, "--client shop", "producer_byte_rate=100");
    client_named(&broker, "shop").call(9, &request(1, 100_000));
    let turned_away = client_named(&broker, "shop").try_call(9, &request(1, 1));
    assert!(turned_away.is_err());
    broker.wait_for_log("bring more than its producer_byte_rate");
    assert_eq!(stored(), 22);
}

#[test]
fn a_consumer_gets_small_answers_and_nothing_by_connecting_again() {
    let broker = Broker::start_with(&[]);
    let partition = broker.client().new_partition(&[]);
    for _ in 0..2 {
        broker.client().produce(&partition, &Batch::filler(200_000));
    }
    set(&broker, "--user ANONYMOUS", "consumer_byte_rate=1000");
    let fetch = || broker.client().call(12, &partition.fetch_request(0));
    let first = fetch();
    let records = first.responses[0].partitions[0].records.clone().unwrap();
    assert_eq!(Batch::split(records).len(), 1);
    assert!((100_000..=191_000).contains(&first.throttle_time_ms));
    let second = fetch();
    assert!(second.responses.is_empty() && second.throttle_time_ms > 100_000);
}

#[test]
fn time_on_a_core_is_charged_for_any_request_and_waits_a_window_at_most() {
    let broker = Broker::start_with(&[]);
    set(&broker, "--client busy", "request_percentage=0.0000001");
    let mut client = client_named(&broker, "busy");
    let told = wait_for("the client is throttled", || {
        Some(
            client
                .call(12, &MetadataRequest::default())
                .throttle_time_ms,
        )
        .filter(|&it| it > 0)
    });
    assert!(told <= 1000);
    assert!(throttles(&broker, "request_percentage") > 0.0);
}

#[test]
fn partitions_beyond_the_mutation_rate_are_refused_or_for_an_old_client_delayed() {
    let broker = Broker::start_with(&[]);
    set(
        &broker,
        "--client-defaults",
        "controller_mutation_rate=0.01",
    );
    let create = |version, names: &[&str], validate_only| {
        let topic = |name: &&str| {
            let topic = CreatableTopic::default().with_name(text(name));
            topic.with_num_partitions(3).with_replication_factor(1)
        };
        let request = CreateTopicsRequest::default().with_topics(names.iter().map(topic).collect());
        let answer = (broker.client()).call(version, &request.with_validate_only(validate_only));
        let codes = Vec::from_iter(answer.topics.iter().map(|it| it.error_code));
        (codes, answer.throttle_time_ms / 100_000)
    };
    assert_eq!(create(7, &["a", "b"], true), (vec![0, 0], 0));
    assert_eq!(create(7, &["a", "b"], false), (vec![0, 89], 2));
    assert_eq!(create(7, &["b"], false), (vec![89], 2));
    assert_eq!(create(5, &["b"], false), (vec![0], 5));
    let mut other = client_named(&broker, "other");
    other.new_topic(3, &[]);
}

#[test]
fn connections_beyond_their_addresss_rate_wait_and_are_then_closed() {
    let broker = Broker::start_with(&[("quota.window.num", "2")]);
    set(&broker, "--ip-defaults", "connection_creation_rate=1");
    wait_until("a connection is closed", || {
        let clients = [(); 6].map(|()| broker.client());
        let is_served = |mut it: Client| it.try_call(3, &ApiVersionsRequest::default()).is_ok();
        let served = clients.map(is_served);
        served.contains(&true) && served.contains(&false)
    });
    broker.wait_for_log("its connection_creation_rate is 1");
    assert!(throttles(&broker, "connection_creation_rate") > 0.0);
}

#[test]
fn every_node_knows_a_quota_and_no_follower_is_held_by_one() {
    let mut cluster = Cluster::start(3, &[]);
    let partition = cluster.new_topic(&[&[0, 1, 2]], &[]).partition(0);
    set(cluster.node(1), "--user-defaults", "consumer_byte_rate=1");
    wait_until("the leader has the quota", || {
        (Cli(cluster.node(0)).ok("quotas --describe")).contains("consumer_byte_rate")
    });
    let mut client = cluster.client(0);
    for _ in 0..3 {
        wait_until("a batch is replicated", || {
            client
                .try_produce(&partition, &Batch::filler(10_000))
                .is_ok()
        });
    }
    assert_eq!(throttles(cluster.node(0), "consumer"), 0.0);
    assert!(
        client
            .call(12, &partition.fetch_request(0))
            .throttle_time_ms
            > 0
    );
}
