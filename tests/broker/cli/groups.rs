use std::collections::BTreeSet;
use std::fs::{self, File};
use std::process::Child;

use rustix::process::{Pid, Signal, kill_process};

use super::{Cli, command, stdout_of_success};
use crate::support::{Batch, Broker, Record, now, scratch_directory, wait_until};

fn start() -> Broker {
    Broker::start_with(&[
        ("group.initial.rebalance.delay.ms", "0"),
        ("group.min.session.timeout.ms", "100"),
    ])
}

/// The cells of a table, without its titles.
pub fn rows(table: &str) -> Vec<Vec<&str>> {
    let lines = table.lines().filter(|line| !line.is_empty()).skip(1);
    lines
        .map(|line| line.split_whitespace().collect())
        .collect()
}

#[test]
fn a_group_carries_on_after_what_it_printed() {
    let broker = start();
    let (cli, mut client) = (Cli(&broker), broker.client());
    let partition = client.create_topic("t", 1, &[]).partition(0);
    let records = ["a", "b", "c"].map(|value| Record::new(value).at(now() - 7_200_000));
    client.produce(&partition, &Batch::new(&records));
    let consume = "consume --topic t --group my-group --from-beginning";
    assert_eq!(cli.ok(&format!("{consume} --max-messages 1")), "a\n");

    let table = cli.ok("groups --describe --group my-group");
    assert!(table.starts_with(
        "\nGROUP           TOPIC           PARTITION  CURRENT-OFFSET  LOG-END-OFFSET  LAG "
    ));
    assert_eq!(
        rows(&table),
        [[
            "my-group", "t", "0", "1", "3", "2", "-", "-", "-", "2h0m", "12"
        ]]
    );
    assert_eq!(cli.ok(&format!("{consume} --exit-at-end")), "b\nc\n");
    assert_eq!(
        rows(&cli.ok("groups --list --state empty")),
        [["my-group", "Empty"]]
    );
    assert!(rows(&cli.ok("groups --list --state stable")).is_empty());

    let key = r#"group="my-group" topic="t" partition=0"#;
    let decoded = cli.ok("consume --topic __consumer_offsets --from-beginning --exit-at-end");
    assert!(decoded.contains(&format!("{key}\toffset=3 ")), "{decoded}");

    assert!(
        cli.ok("groups --delete-offsets --group my-group --topic t:0")
            .contains("Successful")
    );
    assert!(rows(&cli.ok("groups --describe --group my-group")).is_empty());
    cli.ok(&format!("{consume} --exit-at-end"));
    cli.ok("groups --delete --group my-group");
    assert_eq!(cli.ok("groups --list"), "");
    cli.fails("groups --describe --group my-group", "does not exist");
    cli.fails("groups --delete --group my-group", "does not exist");

    let mut broker = broker;
    broker.terminate();
    let segment = broker
        .data_dir()
        .join("__consumer_offsets-12/00000000000000000000.log");
    let dumped = stdout_of_success(command("dump").arg(segment).output().unwrap());
    assert!(
        dumped.contains(&format!("key: {key} payload: offset=3 ")),
        "{dumped}"
    );
    assert!(
        dumped.contains(&format!("key: {key} payload: <DELETE>")),
        "{dumped}"
    );
}

#[test]
fn a_dump_of_the_offsets_topic_decodes_its_records() {
    let mut broker = start();
    let mut client = broker.client();
    let partition = client.create_topic("t", 1, &[]).partition(0);
    client.produce(&partition, &Batch::of(["a", "b"]));
    Cli(&broker).ok("consume --topic t --group my-group --from-beginning --exit-at-end");
    broker.terminate();
    let segment = format!("__consumer_offsets-12/{:020}.log", 0);
    let mut dump = command("dump --print-data-log");
    let dumped = dump.arg(broker.data_dir().join(segment)).output().unwrap();
    let dumped = stdout_of_success(dumped);
    let key = r#"group="my-group" topic="t" partition=0"#;
    let is_the_commit = |line: &str| line.contains(key) && line.contains("offset=2 ");
    assert!(dumped.lines().any(is_the_commit), "{dumped}");
}

#[test]
fn a_reset_changes_nothing_without_execute() {
    let broker = start();
    let (cli, mut client) = (Cli(&broker), broker.client());
    let partition = client.create_topic("t", 1, &[]).partition(0);
    let records = [9, 7, 5, 3, 1].map(|hours| Record::new("x").at(now() - hours * 3_600_000));
    client.produce(&partition, &Batch::new(&records));
    let reset = "groups --reset-offsets --group g";
    cli.fails(
        &format!("{reset} --topic t --shift-by 1"),
        "no offset in t-0 to shift",
    );
    cli.fails(
        &format!("{reset} --topic t:1 --to-latest"),
        "has partitions 0 to 0",
    );
    cli.fails(
        &format!("{reset} --to-latest"),
        "needs --topic or --all-topics",
    );
    assert_eq!(
        rows(&cli.ok(&format!("{reset} --topic t --to-offset 2 --execute"))),
        [["g", "t", "0", "2"]]
    );
    for (target, offset) in [
        ("--to-earliest", 0),
        ("--to-latest", 5),
        ("--to-offset 99", 5),
        ("--shift-by -1", 1),
        ("--shift-by -99", 0),
        ("--by-duration PT4H", 3),
        ("--to-datetime 2999-01-01T00:00:00.000", 5),
        ("--to-current", 2),
    ] {
        assert_eq!(
            cli.ok(&format!("{reset} --all-topics {target} --export")),
            format!("t,0,{offset}\n"),
            "{target}"
        );
    }

    let directory = scratch_directory();
    let plan = directory.path().join("plan.csv");
    fs::write(&plan, "\u{feff}g,t,0,4\r\n\"other,group\",t,0,1\r\n").unwrap();
    stdout_of_success(
        cli.command(&format!("{reset} --execute"))
            .arg("--from-file")
            .arg(plan)
            .output()
            .unwrap(),
    );
    assert_eq!(rows(&cli.ok("groups --describe --all-groups"))[0][3], "4");
}

#[test]
fn repeated_and_missing_names_do_not_hide_the_others() {
    let broker = start();
    let cli = Cli(&broker);
    broker.client().create_topic("t", 2, &[]);
    let reset = "groups --reset-offsets --group g --topic t --topic t:0 --to-earliest --execute";
    assert_eq!(
        rows(&cli.ok(reset)),
        [["g", "t", "0", "0"], ["g", "t", "1", "0"]]
    );

    let described = cli.feed("groups --describe --group absent --group g", b"");
    assert!(!described.status.success());
    assert_eq!(rows(str::from_utf8(&described.stdout).unwrap()).len(), 2);
    let complaint = String::from_utf8(described.stderr).unwrap();
    assert!(complaint.contains("group 'absent' does not exist"));

    assert_eq!(
        rows(&cli.ok("groups --list --type classic --state --timeout 60000")),
        [["g", "Classic", "Empty"]]
    );
    assert!(rows(&cli.ok("groups --list --type consumer")).is_empty());
    cli.ok("groups --delete --group g --group g");
}

/// Ends its process also when a test fails.
pub struct Running(pub Child);

impl Drop for Running {
    fn drop(&mut self) {
        self.0.kill().unwrap();
        self.0.wait().unwrap();
    }
}

#[test]
fn members_share_a_topic_and_take_over_from_a_dead_one() {
    let broker = start();
    let (cli, mut client) = (Cli(&broker), broker.client());
    let topic = client.create_topic("t", 2, &[]);
    let directory = scratch_directory();
    let paths = ["first", "second"].map(|name| directory.path().join(name));
    let [first, mut second] = paths.each_ref().map(|path| {
        let mut consume =
            cli.command("consume --topic t --group g --from-beginning --session-timeout-ms 2000");
        Running(consume.stdout(File::create(path).unwrap()).spawn().unwrap())
    });
    let printed = |member: usize| {
        BTreeSet::from_iter(
            fs::read_to_string(&paths[member])
                .unwrap()
                .lines()
                .map(String::from),
        )
    };
    let column = |flags: &str, index: usize| {
        let table = cli
            .feed(&format!("groups --describe --group g {flags}"), b"")
            .stdout;
        Vec::from_iter(
            rows(str::from_utf8(&table).unwrap())
                .iter()
                .map(|row| row[index].to_owned()),
        )
    };
    let mut produce =
        |value: &str, index| client.produce(&topic.partition(index), &Batch::of([value]));

    wait_until("each member has a partition", || {
        column("--members", 4) == ["1", "1"]
    });
    produce("a", 0);
    produce("b", 1);
    wait_until("both have committed", || {
        column("--offsets", 3) == ["1", "1"]
    });
    assert_eq!((printed(0).len(), printed(1).len()), (1, 1));
    cli.fails("groups --delete --group g", "still has members");
    cli.fails(
        "groups --reset-offsets --group g --all-topics --to-earliest --execute",
        "stop its members",
    );

    drop(first);
    produce("c", 0);
    produce("d", 1);
    cli.ok("topics --alter --topic t --partitions 3");
    produce("e", 2);
    wait_until("the survivor has read everything", || {
        (&printed(0) | &printed(1)).len() == 5
    });
    assert!(printed(0).is_disjoint(&printed(1)));

    kill_process(Pid::from_child(&second.0), Signal::INT).unwrap();
    assert!(second.0.wait().unwrap().success());
    assert_eq!(column("--offsets", 5), ["0", "0", "0"]);
    assert_eq!(column("--state", 4), ["Empty"]);
}

#[test]
fn columns_have_kafkas_least_widths_and_line_up_beside_wide_characters() {
    let broker = Broker::start_with(&[("offsets.topic.num.partitions", "1")]);
    broker.client().create_topic("t", 1, &[]);
    let plan = Cli(&broker)
        .ok("groups --reset-offsets --group a --group 消费者消费者消费者 --topic t --to-earliest");
    let expected = "
GROUP              TOPIC           PARTITION  NEW-OFFSET
a                  t               0          0
消费者消费者消费者 t               0          0
";
    assert_eq!(plan, expected);
}
