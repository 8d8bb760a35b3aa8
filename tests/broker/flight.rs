//! The flight recorder, and `skidway profile --since`. `scripts/soak.sh causes` plants the other causes.

use std::fs;
use std::thread::sleep;
use std::time::Duration;

use rustix::process::{Signal, kill_process};
use serde_json::Value;

use crate::cli::Cli;
use crate::monitoring::{admin_of, get, metric};
use crate::support::{Batch, Broker, Cluster, Record, now, wait_for, wait_until};

const FILE: &str = "skidway-history";

/// The first report of the last ten minutes in which `find` finds something.
#[track_caller]
fn look_back(broker: &Broker, what: &str, find: impl Fn(&Value) -> bool) -> Value {
    wait_until("a second is recorded", || {
        let (_, page) = get(
            admin_of(broker),
            &format!("/history?from={}&to={}", now() - 60_000, now()),
        );
        page.contains("covered_ms")
    });
    wait_for(what, || {
        let report = Cli(broker).ok("profile --since 10m --json");
        Some(serde_json::from_str(&report).unwrap()).filter(&find)
    })
}

fn item<'a>(list: &'a Value, field: &str, value: impl Into<Value>) -> &'a Value {
    let value = value.into();
    let found = list
        .as_array()
        .unwrap()
        .iter()
        .find(|it| it[field] == value);
    found.unwrap_or(&Value::Null)
}

fn freeze(broker: &Broker) {
    kill_process(broker.pid(), Signal::STOP).unwrap();
    let tasks = format!("/proc/{}/task", broker.pid().as_raw_nonzero());
    wait_until("the cores have stopped", || {
        let statuses = fs::read_dir(&tasks)
            .unwrap()
            .map(|it| fs::read_to_string(it.unwrap().path().join("stat")));
        (statuses.flatten()).all(|status| !status.contains("(core-") || status.contains(") T "))
    });
}

fn restart(broker: &mut Broker) {
    let starts = broker.stderr().matches("http://").count();
    broker.run();
    wait_until("the log has the new start", || {
        broker.stderr().matches("http://").count() > starts
    });
}

#[test]
fn a_freeze_is_timed_from_the_socket_explained_logged_and_drawn() {
    let broker = Broker::start_with(&[]);
    let partition = broker.client().create_topic("orders", 1, &[]).partition(0);
    let (mut client, request) = (
        broker.client(),
        partition.produce_request(1, &Batch::of(["a"])),
    );
    client.client_id = "<shop>\x1b";
    client.call(9, &request);
    // A core that is stopped as its write returns would count the freeze as that answer's `send`.
    wait_until("the first append is counted", || {
        metric(
            admin_of(&broker),
            "skidway_request_seconds_count",
            &["Produce"],
        ) == 1.0
    });
    freeze(&broker);
    let frozen_ms = now();
    // More than the kernel merges, so that the last request's stamp does not stand for the first.
    let mut pending = Vec::from_iter((0..40).map(|_| client.send(9, &request)));
    sleep(Duration::from_secs(2));
    pending.push(client.send(9, &request));
    kill_process(broker.pid(), Signal::CONT).unwrap();
    pending.into_iter().for_each(|it| drop(client.receive(it)));

    let is_freeze = |it: &Value| {
        it["cause"] == "frozen"
            && it["request"] == "Produce"
            && it["worst_us"].as_f64() > Some(1.9e6)
    };
    // Another core may tell of its stall a second later.
    let is_whole = |it: &Value| {
        item(&it["requests"], "request", "Produce")["count"] == 42
            && it["spikes"].as_array().unwrap().iter().any(is_freeze)
    };
    let report = look_back(
        &broker,
        "the requests and the freeze are recorded",
        is_whole,
    );
    let slow = item(&report["slowest"], "request", "Produce");
    assert!(
        slow["stages_us"]["socket"].as_f64() > Some(1.9e6),
        "{report:#}"
    );
    assert!((now() - 600_000..=now()).contains(&slow["end_ms"].as_i64().unwrap()));
    let mut spikes = report["spikes"].as_array().unwrap().iter();
    let spike = spikes.find(|it| is_freeze(it)).unwrap();
    assert_eq!(spike["partitions"][0], "orders-0");
    assert!(
        spike["clients"]
            .as_array()
            .unwrap()
            .contains(&client.client_id.into())
    );
    let [since, until] =
        [100, 200].map(|ms| jiff::Timestamp::from_millisecond(frozen_ms + ms).unwrap());
    let midst = Cli(&broker).ok(&format!("profile --since {since} --until {until}"));
    assert!(midst.contains("The process was frozen"), "{midst}");
    broker.wait_for_log("a core stalled");
    broker.wait_for_log("mostly=socket partition=\"orders-0\"");

    let [page, trace] = ["page", "trace"].map(|it| broker.data_dir().with_file_name(it));
    let line = format!(
        "profile --since 10m --html {} --trace {}",
        page.display(),
        trace.display()
    );
    let (text, page) = (Cli(&broker).ok(&line), fs::read_to_string(page).unwrap());
    for shown in [&text, &page] {
        assert!(
            shown.contains("The process was frozen") && !shown.contains('\x1b'),
            "{shown}"
        );
    }
    assert!(
        page.contains("Produce latency") && page.contains("&lt;shop") && !page.contains("<shop")
    );
    let trace: Value = serde_json::from_slice(&fs::read(trace).unwrap()).unwrap();
    let is_long = |it: &Value| it["name"] == "socket" && it["dur"].as_i64() > Some(1_900_000);
    assert!(trace["traceEvents"].as_array().unwrap().iter().any(is_long));

    let cli = Cli(&broker);
    cli.fails("profile --since 10m --html /dev/null/page", "cannot write");
    cli.fails("profile --since 1m --until 2m", "earlier than --until");
    cli.fails("profile --since 30d --until 2h", "nothing was recorded");
    for (query, status) in [
        ("from=1", 400),
        ("from=-9223372036854775808&to=9223372036854775807", 200),
    ] {
        assert_eq!(
            get(admin_of(&broker), &format!("/history?{query}")).0,
            status
        );
    }
}

#[test]
fn history_survives_a_crash_and_a_damaged_file_stops_nothing() {
    let mut broker = Broker::start_with(&[]);
    let mut client = broker.client();
    let topic = client.create_topic("orders", 2, &[("segment.ms", "1")]);
    let batches = [0, 9].map(|age| Batch::new(&[Record::new("a").at(now() + age)]));
    for batch in &batches {
        client.produce(&topic.partition(1), batch);
    }
    client.call(11, &topic.fetch_request(&[(0, 0), (1, 1)]));
    let has_all = |report: &Value| {
        let row = item(&report["partitions"], "name", "orders-1");
        (&row["bytes_in"], &row["bytes_out"])
            == (&(2 * batches[0].size()).into(), &batches[1].size().into())
            && item(&report["events"], "kind", "roll")["what"] == "orders-1"
    };
    look_back(&broker, "the requests and the roll are recorded", has_all);
    // The file is written in order, and a little after the memory.
    let path = broker.data_dir().join(FILE);
    let written = || fs::metadata(&path).and_then(|it| it.modified()).ok();
    for _ in 0..3 {
        sleep(Duration::from_millis(100));
        let before = written();
        wait_until("the file is written again", || written() > before);
    }
    broker.kill();
    restart(&mut broker);
    let report = look_back(&broker, "the first run's history is back", has_all);
    assert_eq!(item(&report["topics"], "name", "orders")["requests"], 3);
    assert!(item(&report["clients"], "name", "test")["requests"].as_u64() >= Some(4));
    assert_eq!(
        item(&report["events"], "kind", "creation")["what"],
        "orders"
    );

    broker.terminate();
    fs::write(&path, "something else").unwrap();
    restart(&mut broker);
    broker.wait_for_log("history begins anew");
    let report = look_back(&broker, "there is history again", |_| true);
    assert_eq!(report["topics"], Value::Array(Vec::new()));
    assert_eq!(broker.client().read_values(&topic.partition(1)), ["a", "a"]);
}

#[test]
fn without_the_recorder_there_is_only_the_live_profile() {
    let broker = Broker::start_with(&[("skidway.flight.recorder", "false")]);
    let partition = broker.client().new_partition(&[]);
    broker.client().produce(&partition, &Batch::of(["a"]));
    let (cli, off) = (Cli(&broker), "skidway.flight.recorder is false");
    cli.fails("profile --since 1m", off);
    let live = cli.ok("profile --duration 1100ms");
    assert!(live.contains(off) && live.contains("Node 0 over"), "{live}");
    assert_eq!(
        metric(
            admin_of(&broker),
            "skidway_stage_seconds_count",
            &["socket"]
        ),
        0.0
    );
    assert!(!broker.data_dir().join(FILE).exists());
}

#[test]
fn a_profile_covers_the_cluster_and_names_the_follower_that_was_waited_for() {
    let mut cluster = Cluster::start(3, &[]);
    let partition = cluster.new_topic(&[&[0, 1, 2]], &[]).partition(0);
    let (mut client, request) = (
        cluster.client(0),
        partition.produce_request(-1, &Batch::of(["a"])),
    );
    let is_held_up = |report: &Value| {
        let waits = item(
            &item(&report["nodes"], "node_id", 0)["followers"],
            "name",
            "2",
        );
        waits["max_us"].as_f64() > Some(300_000.0)
    };
    // On a slow machine the follower may have left the in-sync set, and nothing waits for it.
    wait_until("an append waits for the frozen follower", || {
        cluster.wait_for_isr(&partition, &[0, 1, 2]);
        freeze(cluster.node(2));
        let pending = client.send(9, &request);
        sleep(Duration::from_millis(600));
        kill_process(cluster.node(2).pid(), Signal::CONT).unwrap();
        client.receive(pending);
        let answered = now();
        let is_recorded = |report: &Value| {
            let page = get(admin_of(cluster.any_node()), "/history?from=0&to=0").1;
            let until = serde_json::from_str::<Value>(&page).unwrap()["recorded_until_ms"].as_i64();
            is_held_up(report) || until > Some(answered + 2000)
        };
        is_held_up(&look_back(
            cluster.any_node(),
            "the append is recorded",
            is_recorded,
        ))
    });
    let is_whole = |report: &Value| report["cores"].as_array().unwrap().len() >= 3;
    let report = look_back(cluster.node(1), "every node has answered", is_whole);
    assert_eq!(report["node_id"], -1);
    assert!(!item(&report["requests"], "request", "FollowerFetch").is_null());
    assert!(
        item(&report["requests"], "request", "Fetch").is_null(),
        "{report:#}"
    );

    cluster.node(0).terminate();
    cluster.wait_for_isr(&partition, &[1, 2]);
    look_back(cluster.node(1), "the election is recorded", |report| {
        let has_epoch = |event: &Value| event["what"].as_str().unwrap().contains("-0 in epoch");
        let mut events = report["events"].as_array().unwrap().iter();
        events.any(|event| event["kind"] == "election" && has_epoch(event))
    });
    let text = Cli(cluster.node(1)).ok("profile --duration 1ms");
    assert!(
        text.contains("2 nodes over") && text.contains("node 0"),
        "{text}"
    );
}
