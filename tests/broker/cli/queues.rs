//! `consume --share`, and share groups and Streams groups in `groups` and `configs`.

use std::collections::BTreeSet;
use std::io::{BufRead, BufReader, Read};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use super::groups::{Running, rows};
use super::{Cli, assert_failure};
use crate::support::{Batch, Broker, Cluster, streams, wait_for, wait_until};

const SETTINGS: [(&str, &str); 3] = [
    ("offsets.topic.num.partitions", "1"),
    ("share.coordinator.state.topic.num.partitions", "1"),
    ("group.share.assignment.interval.ms", "0"),
];
const CONSUME: &str = "consume --share --group g --topic t";
const REWIND: &str = "groups --reset-offsets --share --group g --topic t --to-earliest --execute";

fn described(cli: &Cli) -> Value {
    cli.json("groups --describe --group g")[0].take()
}

#[test]
fn a_record_is_accepted_only_once_it_is_printed() {
    let broker = Broker::start_with(&SETTINGS);
    let (cli, mut client) = (Cli(&broker), broker.client());
    let partition = client.create_topic("t", 1, &[]).partition(0);
    client.produce(
        &partition,
        &Batch::of(["a", "b", "c", "d", "four", "e", "f"]),
    );
    let output = cli.feed(&format!("{CONSUME} --timeout-ms 0"), b"");
    let said = String::from_utf8(output.stderr).unwrap();
    assert!(
        output.status.success() && output.stdout.is_empty(),
        "{said}"
    );
    assert!(
        said.contains("from now on") && said.contains(REWIND),
        "{said}"
    );
    cli.ok(REWIND);

    // What is not asked for is not acquired, so it loses none of its deliveries.
    assert_eq!(
        cli.ok(&format!("{CONSUME} --max-messages 1 --format %s:%D")),
        "a:1"
    );
    let line = cli.ok(&format!("{CONSUME} --max-messages 1 --json"));
    assert!(line.contains(r#""offset":1,"delivery_count":1,"#), "{line}");

    let mut unread = cli.command(&format!("{CONSUME} --max-messages 2"));
    let pipe = std::io::pipe().unwrap().1;
    assert!(unread.stdout(pipe).status().unwrap().success());
    assert_eq!(
        rows(&cli.ok("groups --describe --group g")),
        [["g", "t", "0", "2", "5", "7"]]
    );
    let counted = format!("{CONSUME} --max-messages 2 --property print.delivery=true");
    assert_eq!(cli.ok(&counted), "Delivery:2\tc\nDelivery:2\td\n");

    let numbers = format!("{CONSUME} --value-deserializer IntegerDeserializer");
    let output = cli.feed(&numbers, b"");
    assert_eq!(
        output.stdout,
        format!("{}\n", i32::from_be_bytes(*b"four")).as_bytes()
    );
    assert_failure(output, "cannot print offset 5");
    assert_eq!(
        cli.ok(&format!(
            "{numbers} --skip-message-on-error --max-messages 1"
        )),
        ""
    );
    assert_eq!(
        cli.ok(&format!("{CONSUME} --max-messages 1 --format %s:%D")),
        "f:2"
    );
    let group = described(&cli);
    assert_eq!(
        json!([group["type"], group["state"], group["offsets"][0]["lag"]]),
        json!(["share", "Empty", 0])
    );

    for (flag, cause) in [
        ("--from-beginning", REWIND),
        ("--exit-at-end", "--exit-at-end does not go with --share"),
        ("--isolation-level read_committed", "share.isolation.level"),
    ] {
        cli.fails(&format!("{CONSUME} {flag}"), cause);
    }
    cli.fails("consume --share --topic t", "--share needs --group");
    cli.fails("consume --share --group g --topic absent", "does not exist");
}

#[test]
fn a_slow_reader_keeps_its_records_and_an_interrupt_gives_back_the_rest() {
    let short_locks = [
        ("group.share.min.record.lock.duration.ms", "1000"),
        ("group.share.record.lock.duration.ms", "6000"),
    ];
    let broker = Broker::start_with(&[&SETTINGS[..], &short_locks].concat());
    let (cli, mut client) = (Cli(&broker), broker.client());
    let partition = client.create_topic("t", 1, &[]).partition(0);
    client.produce(&partition, &Batch::of(vec![[b'x'; 2000]; 400]));
    cli.ok(REWIND);
    let mut member = Running(
        cli.command(&format!(r"{CONSUME} --format %o:%s\n"))
            .spawn()
            .unwrap(),
    );
    let mut stdout = BufReader::new(member.0.stdout.take().unwrap());
    let mut printed = String::new();
    stdout.read_line(&mut printed).unwrap();

    let members = cli.ok("groups --describe --group g --members");
    assert_eq!(rows(&members)[0][4..], ["1", "t:0"]);
    cli.fails(REWIND, "stop its members");
    // It is stuck in a write, and a second member waits for longer than the locks would last.
    assert_eq!(cli.ok(&format!("{CONSUME} --timeout-ms 6500")), "");

    kill_process(Pid::from_child(&member.0), Signal::INT).unwrap();
    stdout.read_to_string(&mut printed).unwrap();
    assert!(member.0.wait().unwrap().success());
    let count = printed.lines().count();
    assert!(count < 400);
    let group = described(&cli);
    assert_eq!(
        json!([group["state"], group["offsets"][0]["start_offset"]]),
        json!(["Empty", count])
    );
}

#[test]
fn a_member_follows_leaders_that_move() {
    let mut cluster = Cluster::start(3, &SETTINGS);
    let topic = cluster.new_topic(&[&[0, 1, 2], &[1, 2, 0]], &[]);
    let (name, partitions) = (&topic.name, [0, 1].map(|index| topic.partition(index)));
    let cli = Cli(cluster.node(2));
    cli.ok("configs --alter --group g --add-config share.auto.offset.reset=earliest");
    let mut member = Running(
        cli.command(&format!(
            "consume --share --group g --topic {name} --timeout-ms 60000"
        ))
        .spawn()
        .unwrap(),
    );
    let mut lines = BufReader::new(member.0.stdout.take().unwrap()).lines();
    cluster
        .client(0)
        .produce(&partitions[0], &Batch::of(["before"]));
    assert_eq!(lines.next().unwrap().unwrap(), "before");

    cluster.node(0).terminate();
    let mut awaited = BTreeSet::from(["0", "1"].map(String::from));
    for (partition, value) in partitions.iter().zip(&awaited) {
        let batch = Batch::of([value]);
        wait_for("a leader takes the record", || {
            [1, 2]
                .into_iter()
                .find(|&id| cluster.client(id).try_produce(partition, &batch).is_ok())
        });
    }
    while !awaited.is_empty() {
        awaited.remove(&lines.next().unwrap().unwrap());
    }
}

#[test]
fn groups_and_configs_know_every_type_of_group() {
    let undelayed = [
        ("group.streams.initial.rebalance.delay.ms", "0"),
        ("group.streams.assignment.interval.ms", "0"),
    ];
    let broker = Broker::start_with(&[&SETTINGS[..], &undelayed].concat());
    let (cli, mut client) = (Cli(&broker), broker.client());
    let topic = client.create_topic("t", 2, &[]);
    client.produce(&topic.partition(1), &Batch::of(["a", "b", "c"]));
    cli.ok(REWIND);
    cli.ok("groups --reset-offsets --group plain --topic t --to-earliest --execute");
    cli.fails(
        &REWIND.replace("--group g", "--group plain"),
        "is not a share group",
    );
    cli.fails(
        "consume --share --group plain --topic t",
        "cannot join share group 'plain'",
    );
    cli.ok("groups --reset-offsets --group g --topic t:1 --shift-by 2 --execute");
    assert_eq!(
        rows(&cli.ok("groups --describe --group g")),
        [
            ["g", "t", "0", "0", "0", "0"],
            ["g", "t", "1", "2", "1", "3"]
        ]
    );

    wait_until("the member has its tasks", || {
        client.call(1, &streams::join("app", "t", "app-changelog"));
        let table = cli
            .feed("groups --describe --group app --members", b"")
            .stdout;
        String::from_utf8(table).unwrap().contains(" 0:0,1 ")
    });
    let app = cli.json("groups --describe --group app")[0].take();
    assert_eq!(app["type"], "streams");
    assert_eq!(
        app["members"][0]["tasks"]["active"][1],
        json!({"subtopology": "0", "partition": 1})
    );
    let offset = &app["offsets"][1];
    assert_eq!(
        json!([offset["log_end_offset"], offset["member_id"]]),
        json!([3, "member"])
    );
    assert_eq!(
        rows(&cli.ok("groups --list --type")),
        [["app", "Streams"], ["g", "Share"], ["plain", "Classic"]]
    );
    assert_eq!(rows(&cli.ok("groups --list --type share")).len(), 1);

    cli.fails(
        "groups --delete-offsets --group g --topic t:0",
        "in whole topics",
    );
    assert_eq!(
        rows(&cli.ok("groups --delete-offsets --group g --topic t")),
        [["t", "Successful"]]
    );
    assert_eq!(described(&cli)["offsets"], json!([]));
    cli.ok("groups --delete --group g");
    cli.fails("groups --describe --group g", "does not exist");

    cli.ok("configs --alter --entity-type groups --entity-name g --add-config share.delivery.count.limit=3");
    let listed = cli.json("configs --describe --entity-type groups");
    let setting = &listed[0]["configs"][0];
    assert_eq!(
        json!([
            listed[0]["entity_name"],
            setting["value"],
            setting["source"]
        ]),
        json!(["g", "3", "DYNAMIC_GROUP_CONFIG"])
    );
    cli.fails(
        "configs --alter --group g --add-config share.delivery.count.limit=99",
        "cannot change the settings of group 'g'",
    );
    cli.ok("configs --alter --group g --delete-config share.delivery.count.limit");
    assert_eq!(
        cli.ok("configs --describe --group g"),
        "Dynamic configs for group g are:\n"
    );
}
