//! Topics' sizes and rates, deleting their records, and JSON. Those that call `start` also run against Kafka.

use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::json;

use super::{Cli, assert_failure, stdout_of_success};
use crate::support::{Batch, Broker, Record, now, wait_until};

const HOUR: i64 = 3_600_000;

#[test]
fn topics_are_measured_and_sorted() {
    let broker = Broker::start();
    let (cli, mut client) = (Cli(&broker), broker.client());
    let (many, large) = (client.new_topic(2, &[]), client.new_topic(1, &[]));
    let (small, filler) = (Batch::of(["a", "b", "c"]), Batch::filler(5000));
    client.produce(&many.partition(1), &small);
    client.produce(&large.partition(0), &filler);
    let stats = format!("topics --stats --topic {},{}", many.name, large.name);

    let by_size = cli.json(&format!("{stats} --interval 0 --sort size"));
    assert_eq!(by_size[0]["topic"], large.name);
    assert_eq!(by_size[0]["size_bytes"], filler.size());
    assert_eq!(
        by_size[1]["partitions"][1],
        json!({
            "partition": 1, "leader": 0, "low_watermark": 0, "high_watermark": 3, "records": 3,
            "size_bytes": small.size(), "disk_bytes": small.size(),
            "records_per_second": null, "bytes_per_second": null,
        })
    );
    let table = cli.ok(&format!(
        "{stats} --interval 1ms --sort records --by-partition"
    ));
    let first = Vec::from_iter(table.lines().nth(1).unwrap().split_whitespace());
    let size = format!("{}B", small.size());
    let expected = [&many.name, "1", "0", "0", "3", "3", &size, &size, "0", "0B"];
    assert_eq!(first, expected);

    let is_seen = AtomicBool::new(false);
    std::thread::scope(|scope| {
        let deadline = std::time::Instant::now() + crate::support::PATIENCE;
        let (is_seen, busy) = (&is_seen, large.partition(0));
        scope.spawn(move || {
            while !is_seen.load(Ordering::Relaxed) && std::time::Instant::now() < deadline {
                client.produce(&busy, &small);
            }
        });
        wait_until("the busy topic has a rate", || {
            let rows = cli.json(&format!("{stats} --interval 100ms --sort rate"));
            assert_eq!(rows[1]["records_per_second"], 0.0);
            let rates = ["records_per_second", "bytes_per_second"].map(|it| rows[0][it].as_f64());
            rows[0]["topic"] == large.name && rates.iter().all(|&rate| rate > Some(0.0))
        });
        is_seen.store(true, Ordering::Relaxed);
    });
}

#[test]
fn records_go_only_as_shown_and_only_when_confirmed() {
    let broker = Broker::start();
    let (cli, mut client) = (Cli(&broker), broker.client());
    let topic = client.new_topic(2, &[]);
    let aged = [9, 7, 5, 3, 1].map(|hours| Record::new("x").at(now() - hours * HOUR));
    client.produce(&topic.partition(0), &Batch::new(&aged));
    client.produce(&topic.partition(1), &Batch::new(&aged[4..]));
    let compacted = client.new_topic(1, &[("cleanup.policy", "compact")]);
    let mut starts = || [0, 1].map(|index| client.offsets(&topic.partition(index)).start);
    let [trim, purge, delete] = ["trim", "purge", "delete"]
        .map(|action| format!("topics --{action} --topic {}", topic.name));

    let plan = cli.json(&format!("{trim} --before 4h --dry-run"));
    assert_eq!(plan[0]["new_low_watermark"], 3);
    assert_eq!(plan[1]["deleted_records"], 0);
    let doomed = json!([{"topic": topic.name, "partitions": 2, "records": 6}]);
    assert_eq!(cli.json(&format!("{delete} --dry-run")), doomed);
    cli.fails(&purge, "Delete 6 records of 2 partitions for good?");
    assert_failure(cli.feed(&purge, b"n\n"), "nothing has changed");
    cli.fails(
        &format!("{purge},{} --force", compacted.name),
        "only compacted",
    );
    cli.fails(&format!("{purge} --partition 2 --force"), "0 to 1, not 2");
    cli.fails(
        &format!("{purge} --before 1 --force"),
        "cannot be used with",
    );
    cli.fails(&format!("{delete} --partition 1"), "cannot be used with");
    cli.fails(&format!("{trim} --force"), "--before");
    cli.fails(&format!("{trim} --before 2 --force"), "-1 ends at offset 1");
    cli.fails(
        &format!("{trim} --before 2999-01-01 --force"),
        "in the future",
    );
    assert_eq!(starts(), [0, 0]);

    cli.ok(&format!("{trim} --before 2 --partition 0 --force"));
    assert_eq!(starts(), [2, 0]);
    stdout_of_success(cli.feed(&format!("{trim} --before 4h"), b"y\r\n"));
    assert_eq!(starts(), [3, 0]);
    cli.ok(&format!("{purge} --force"));
    assert_eq!(starts(), [5, 1]);
}

#[test]
fn json_has_what_the_tables_have() {
    let broker = Broker::start_with(&[("offsets.topic.num.partitions", "1")]);
    let cli = Cli(&broker);
    cli.ok("topics --create --topic t --config retention.ms=5000000");
    stdout_of_success(cli.feed("produce --topic t", b"a\nb\nc"));
    assert_eq!(cli.json("topics --list"), json!(["t"]));
    let topic = &cli.json("topics --describe")[0];
    assert_eq!(topic["configs"], json!({"retention.ms": "5000000"}));
    let partition = json!({"partition": 0, "leader": 0, "replicas": [0], "isr": [0]});
    assert_eq!(topic["partitions"], json!([partition]));
    assert_eq!(
        cli.json("topics --describe --unavailable-partitions"),
        json!([])
    );
    let setting = &cli.json("configs --describe --topic t")[0]["configs"][0];
    assert_eq!(setting["source"], "DYNAMIC_TOPIC_CONFIG");

    assert_eq!(
        cli.json("groups --reset-offsets --group g --topic t --to-offset 1 --execute"),
        json!([{"group": "g", "topic": "t", "partition": 0, "new_offset": 1}])
    );
    assert_eq!(cli.json("groups --list --state Empty")[0]["group"], "g");
    let offset = &cli.json("groups --describe --group g")[0]["offsets"][0];
    assert_eq!([&offset["current_offset"], &offset["lag"]], [1, 2]);
    assert!(offset["time_lag_ms"].as_i64() > Some(0));
    cli.fails("topics --purge --topic .* --force", "is internal");

    cli.ok("users --alter --user u --add-config SCRAM-SHA-256=[password=p]");
    let credentials = json!([{"mechanism": "SCRAM-SHA-256", "iterations": 4096}]);
    let users = json!([{"user": "u", "credentials": credentials}]);
    assert_eq!(cli.json("users --describe"), users);
    assert_eq!(cli.json("configs --describe --entity-type users"), users);
}

#[test]
fn a_purge_that_cannot_show_its_plan_does_not_pass_for_done() {
    let broker = Broker::start();
    let partition = broker.client().new_partition(&[]);
    broker.client().produce(&partition, &Batch::of(["a"]));
    let (_, closed) = std::io::pipe().unwrap();
    let purge = format!("topics --purge --force --topic {}", partition.topic.name);
    let output = Cli(&broker)
        .command(&purge)
        .stdout(closed)
        .output()
        .unwrap();
    // Another test's child may hold the pipe open for a moment.
    let is_purged = broker.client().offsets(&partition).is_empty();
    assert_eq!(output.status.success(), is_purged, "{output:?}");
}
