//! Workloads as applications have them: records, transactions, groups and agents.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::process::Output;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

use super::{HOLD, Running, bench, broker_for_groups, errors, number, refusal, results, skidway};
use crate::support::broker::usable_cores;
use crate::support::{Broker, Partition, Topic, scratch_directory};

pub fn count(value: &Value) -> u64 {
    value.as_u64().unwrap()
}

fn partition(broker: &Broker, name: &str, index: i32) -> Partition {
    let id = broker.client().describe_topic(name).topic_id;
    Topic {
        id,
        name: name.into(),
    }
    .partition(index)
}

#[track_caller]
pub fn outcome(output: &Output, exit_code: i32) -> Value {
    assert_eq!(output.status.code(), Some(exit_code), "{}", errors(output));
    serde_json::from_slice(&output.stdout).unwrap()
}

/// Every record that was due was sent or given up, and each group read all that was committed.
#[track_caller]
pub fn assert_whole(run: &Value, due: u64, groups: u64) {
    let produced = count(&run["all_produced_records"]);
    assert_eq!(produced + count(&run["unsent_records"]), due, "{run}");
    let aborted = run["transactions"]["all_aborted_records"]
        .as_u64()
        .unwrap_or(0);
    assert_eq!(
        run["check"]["records_read"],
        (produced - aborted) * groups,
        "{run}"
    );
}

pub fn groups_of(broker: &Broker, topic: &str) -> Vec<String> {
    let output = skidway(&format!(
        "groups --list --bootstrap-server {}",
        broker.address
    ))
    .output()
    .unwrap();
    assert!(output.status.success(), "{}", errors(&output));
    let listed = String::from_utf8(output.stdout).unwrap();
    listed
        .lines()
        .filter(|it| it.starts_with(topic))
        .map(String::from)
        .collect()
}

fn agent() -> String {
    format!("'{}' bench-agent", env!("CARGO_BIN_EXE_skidway"))
}

#[test]
fn records_have_the_values_sizes_keys_and_headers_that_were_asked_for() {
    let broker = Broker::start();
    let name = Topic::unknown().name;
    let run = results(&mut bench(
        &broker,
        &format!(
            "--topic {name} --keep-topic --topics 2 --partitions 3 --payload json --record-size 300 --size-spread 0.5 --distinct-values 200 \
         --key-space 50 --key-distribution zipf:1.5 --header source=test --batch-size 4KiB --compression lz4 \
         --rate 4000 --warmup 0 --duration 250ms"
        ),
    ));
    assert_whole(&run, 1000, 1);
    for topic in [0, 1].map(|number| format!("{name}-{number}")) {
        let (mut sizes, mut keys) = (BTreeSet::new(), BTreeMap::<_, Vec<i32>>::new());
        for index in 0..3 {
            for (_, record) in broker
                .client()
                .read_records(&partition(&broker, &topic, index))
            {
                let value = record.value.unwrap();
                assert!(serde_json::from_slice::<Value>(&value).unwrap().is_object());
                assert_eq!(record.headers, [("source".to_owned(), Some("test".into()))]);
                sizes.insert(value.len());
                keys.entry(record.key.unwrap()).or_default().push(index);
            }
        }
        assert!(sizes.len() > 50, "{sizes:?}");
        assert!(
            keys.values()
                .all(|places| places.iter().all(|it| *it == places[0]))
        );
        let (hottest, all) = (
            keys[&b"key-000000"[..]].len(),
            keys.values().flatten().count(),
        );
        assert!(hottest > all / 4 && keys.len() > 10, "{hottest} of {all}");
    }
}

#[test]
fn each_record_of_a_batch_waits_for_its_own_time() {
    let broker = Broker::start();
    let batches = |arguments: &str| {
        let name = Topic::unknown().name;
        let run = results(&mut bench(
            &broker,
            &format!(
                "--topic {name} --keep-topic --producers 1 --partitions 1 --rate 100 --warmup 0 --duration 600ms --distinct-values 9 {arguments}"
            ),
        ));
        assert_whole(&run, 60, 1);
        (
            run,
            broker.client().read_batches(&partition(&broker, &name, 0)),
        )
    };
    let (run, log) = batches("--linger 400ms --batch-size 1MB");
    let latency = &run["publish_latency"];
    assert!(log.len() <= 2 && latency["records"] == 60, "{}", log.len());
    assert!(number(&latency["max"]) >= 400.0, "{latency}");
    assert!(
        number(&latency["max"]) >= number(&latency["p50"]) + 50.0,
        "{latency}"
    );

    // 15 records of 1 KiB fit the Java producer's batch.
    let (_, log) = batches("--linger 1m");
    assert_eq!(log.len(), 4);
    assert!(
        log.iter()
            .all(|batch| (15_500..=16_384).contains(&batch.0.len()))
    );
}

#[test]
fn values_come_from_a_file_beside_the_workload_also_for_an_agent() {
    let broker = Broker::start();
    let (directory, name) = (scratch_directory(), Topic::unknown().name);
    fs::write(directory.path().join("values.txt"), "\u{feff}a\r\nbcd\r\n").unwrap();
    let workload = directory.path().join("mine.toml");
    fs::write(
        &workload,
        "description = 'Mine'\npayload_lines = 'values.txt'\npartitions = 2",
    )
    .unwrap();
    let arguments = format!("--topic {name} --keep-topic --rate 1000 --warmup 0 --duration 100ms");
    let run = results(
        bench(&broker, &arguments)
            .arg(&workload)
            .args(["--agent", &agent()]),
    );
    assert_whole(&run, 100, 1);
    assert_eq!(run["workload"]["description"], "Mine");
    assert_eq!(run["workload"]["record_size"], 2);
    let values = BTreeSet::from_iter(broker.client().read_values(&partition(&broker, &name, 1)));
    assert_eq!(values, ["a".to_owned(), "bcd".into()].into());
}

#[test]
fn consumers_see_what_transactions_commit_and_nothing_that_they_abort() {
    let broker = broker_for_groups();
    let runs = [(0.0, 1), (0.5, 2), (1.0, 0)].map(|(share, consumers)| {
        let arguments = format!(
            "--acks all --transaction-interval 20ms --abort-share {share} --consumers {consumers} --producers 2 --key-space 20 \
             --record-size 100 --distinct-values 9 --rate 1000 --warmup 0 --duration 300ms"
        );
        (share, bench(&broker, &arguments).spawn().unwrap())
    });
    for (share, output) in runs.map(|(share, run)| (share, run.wait_with_output().unwrap())) {
        let run = outcome(&output, 0);
        assert_whole(&run, 300, 1);
        let aborted = &run["transactions"]["all_aborted_records"];
        assert_eq!(*aborted == run["all_produced_records"], share == 1.0);
        assert!(share > 0.0 || *aborted == 0);
    }
}

#[test]
fn groups_join_commit_and_rebalance_and_are_deleted() {
    let broker = broker_for_groups();
    let (name, cores) = (Topic::unknown().name, usable_cores());
    let arguments = format!(
        "--topic {name} --groups 2 --consumers 3 --commit-interval 0 --rebalance-every 200ms --cores {0},{0} \
         --batch-records 1 --rate 200 --warmup 0 --duration 2s",
        cores[0]
    );
    let running = Running::until(
        bench(&broker, &arguments).args(["--after", HOLD]),
        "waiting",
    );
    assert_eq!(groups_of(&broker, &name).len(), 2);
    let run = outcome(&running.finish(), 0);
    assert_whole(&run, 400, 2);
    assert!(
        count(&run["groups"]["rebalances"]) >= 2,
        "{}",
        run["groups"]
    );
    assert!(count(&run["groups"]["commit_latency"]["records"]) >= 2);
    assert_eq!(groups_of(&broker, &name), [""; 0]);
}

#[test]
fn an_omb_workload_runs_with_its_payload_file_and_its_driver() {
    let broker = broker_for_groups();
    let directory = scratch_directory();
    let write = |name: &str, text: &str| {
        let path = directory.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, text).unwrap();
        path
    };
    write("payload/small.data", &"x".repeat(100));
    let workload = write(
        "workloads/two.yaml",
        "name: Two topics\ntopics: 2\npartitionsPerTopic: 1\nmessageSize: 100\npayloadFile: payload/small.data\n\
         subscriptionsPerTopic: 1\nconsumerPerSubscription: 2\nproducersPerTopic: 2\nproducerRate: 1000\n\
         consumerBacklogSizeGB: 1\ntestDurationMinutes: 5\ncolour: blue\n",
    );
    let driver = write(
        "driver.yaml",
        "driverClass: KafkaBenchmarkDriver\nreplicationFactor: 1\nproducerConfig: |\n  linger.ms=1\n  send.buffer.bytes=1\n",
    );
    let mut command = bench(&broker, "--warmup 0 --duration 100ms --pause-backlog 30KB");
    let output = command
        .arg(workload)
        .arg("--omb-driver")
        .arg(driver)
        .output()
        .unwrap();
    let run = outcome(&output, 0);
    for said in [errors(&output), run["workload"]["not_honoured"].to_string()] {
        assert!(
            said.contains("colour") && said.contains("send.buffer.bytes"),
            "{said}"
        );
    }
    assert_eq!(run["check"]["records_read"], run["all_produced_records"]);
    assert_eq!(run["workload"]["linger"], "1ms");
    // The consumers paused for 300 records.
    assert!(
        number(&run["seconds"]) >= 0.39 && number(&run["end_to_end_latency"]["max"]) >= 290.0,
        "{run}"
    );
}

#[test]
fn a_sustainable_rate_loses_no_turn_as_it_changes_and_results_keep_no_secret() {
    let broker = Broker::start();
    let common = "--rate sustainable --record-size 100 --consumers 1 --join-groups=false --warmup 0 --duration 350ms";
    for shape in ["", "--distinct-values 9 --header Authorization=hunter2"] {
        let run = results(&mut bench(&broker, &format!("{common} {shape}")));
        let produced = count(&run["all_produced_records"]);
        let due = count(&run["publish_latency"]["records"]);
        assert_whole(&run, due, 1);
        assert!(
            produced > 0 && !run.to_string().contains("hunter2"),
            "{run}"
        );
    }
}

#[test]
fn agents_share_the_load_and_their_figures_merge() {
    let broker = broker_for_groups();
    let arguments = "--partitions 6 --producers 3 --consumers 3 --batch-records 1 --rate 600 --warmup 100ms --duration 200ms";
    let run = results(bench(&broker, arguments).args(["--agent", &agent(), "--agent", &agent()]));
    assert_whole(&run, 180, 1);
    assert_eq!(run["generator"]["threads"], 3);
    assert_eq!(run["publish_latency"]["records"], 120);

    for (command, cause) in [
        ("true".to_owned(), "agent 1 has ended"),
        ("echo Welcome".into(), "Welcome"),
        (format!("{} --cores 99999", agent()), "core 99999"),
    ] {
        let said = refusal(bench(&broker, arguments).args(["--agent", &command]));
        assert!(said.contains(cause), "{command}: {said}");
    }

    // Its figures are kept when the run is interrupted.
    let name = Topic::unknown().name;
    let mut command = bench(
        &broker,
        &format!("--topic {name} --rate 200 --batch-records 1 --warmup 0 --duration 1h"),
    );
    let running = Running::until(command.args(["--agent", &agent()]), "Measuring");
    kill_process(Pid::from_child(&running.0), Signal::INT).unwrap();
    assert_eq!(outcome(&running.finish(), 1)["generator"]["threads"], 2);
}
