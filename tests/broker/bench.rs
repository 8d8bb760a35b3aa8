//! `skidway bench` and `skidway report`.

mod outages;
mod queue;
mod real_work;

use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::path::Path;
use std::process::{Child, ChildStderr, Command, Output, Stdio};
use std::time::Duration;

use hdrhistogram::Histogram;
use hdrhistogram::serialization::interval_log::{IntervalLogIterator, LogEntry};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::support::broker::{peer, usable_cores};
use crate::support::{Batch, Broker, Topic, scratch_directory, wait_until};

/// Says "waiting", and holds the run until the test writes a line.
const HOLD: &str = "echo waiting; read -r line";

fn skidway(arguments: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_skidway"));
    command.args(arguments.split_whitespace());
    command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    command
}

fn bench(broker: &Broker, arguments: &str) -> Command {
    skidway(&format!(
        "bench --bootstrap-server {} --json {arguments}",
        broker.address
    ))
}

/// With no delay, the first member would join alone, and hear of the others a heartbeat later.
const QUICK_GROUPS: (&str, &str) = ("group.initial.rebalance.delay.ms", "100");

fn broker_for_groups() -> Broker {
    match peer() {
        Some(_) => Broker::start(),
        None => Broker::start_with(&[QUICK_GROUPS]),
    }
}

fn errors(output: &Output) -> String {
    String::from_utf8_lossy(&output.stderr).into_owned()
}

#[track_caller]
fn results(command: &mut Command) -> Value {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {}", errors(&output));
    serde_json::from_slice(&output.stdout).unwrap()
}

#[track_caller]
fn refusal(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert_eq!(output.status.code(), Some(1), "{command:?}");
    errors(&output)
}

fn number(value: &Value) -> f64 {
    value.as_f64().unwrap()
}

struct Running(Child, BufReader<ChildStderr>);

impl Running {
    #[track_caller]
    fn until(command: &mut Command, line_start: &str) -> Self {
        let mut child = command.spawn().unwrap();
        let mut stderr = BufReader::new(child.stderr.take().unwrap());
        let mut said = String::new();
        while !said.lines().any(|line| line.starts_with(line_start)) {
            assert_ne!(stderr.read_line(&mut said).unwrap(), 0, "{said}");
        }
        Self(child, stderr)
    }

    /// Ends a hold.
    fn go_on(&mut self) {
        self.0.stdin.as_mut().unwrap().write_all(b"\n").unwrap();
    }

    fn finish(self) -> Output {
        let Self(mut child, mut stderr) = self;
        // Only a run that is held reads this.
        let _ = child.stdin.take().unwrap().write_all(b"\n");
        let mut output = child.wait_with_output().unwrap();
        stderr.read_to_end(&mut output.stderr).unwrap();
        output
    }
}

#[test]
fn every_shape_of_workload_sends_what_is_due_and_reads_it_all() {
    let broker = broker_for_groups();
    let cores = usable_cores();
    let two_threads = format!(
        "--cores {},{} --consumers 2",
        cores[0],
        cores[cores.len() - 1]
    );
    let shapes = [
        ("", 1),
        ("--consumers 3 --groups 2 --keys 7", 2),
        (
            "--partitions 11 --batches-per-request 10 --acks all --idempotent",
            1,
        ),
        ("--acks 0 --record-size 16", 1),
        (
            "--compression zstd --record-size 64KiB --compressibility 0.9",
            1,
        ),
        (
            "--compression lz4 --topic-config message.timestamp.type=LogAppendTime",
            1,
        ),
        ("--compression gzip --consumers 1", 1),
        ("--compression snappy", 1),
        (&two_threads, 1),
        ("--topics 2 --consumers 2 --join-groups=false", 1),
    ];
    let runs = shapes.map(|(shape, _)| {
        let arguments =
            format!("--rate 1000 --batch-records 2 --warmup 100ms --duration 200ms {shape}");
        bench(&broker, &arguments).spawn().unwrap()
    });
    let outputs = runs.map(|run| run.wait_with_output().unwrap());
    for ((shape, groups), output) in shapes.into_iter().zip(outputs) {
        let run = real_work::outcome(&output, 0);
        assert_eq!(run["publish_latency"]["records"], 200, "{shape}");
        let sent = 300 - run["unsent_records"].as_u64().unwrap();
        assert_eq!(run["all_produced_records"], sent, "{shape}");
        assert_eq!(run["check"]["records_read"], sent * groups, "{shape}");
    }
}

#[test]
fn flat_out_with_large_batches_and_the_topic_goes_afterwards() {
    let broker = Broker::start();
    let topic = Topic::unknown().name;
    let run = results(&mut bench(
        &broker,
        &format!("bulk --warmup 0 --duration 50ms --topic {topic}"),
    ));
    assert!(number(&run["all_produced_records"]) >= 512.0);
    assert_eq!(run["check"]["records_read"], run["all_produced_records"]);
    wait_until("the topic is gone", || {
        broker.client().describe_topic(&topic).error_code != 0
    });
}

#[test]
fn a_backlog_is_measured_until_it_is_read() {
    let broker = broker_for_groups();
    let run = results(&mut bench(
        &broker,
        "reread --backlog 4MiB --groups 2 --duration 1h",
    ));
    assert_eq!(run["consumed"]["records"], 2 * 4096);
    assert_eq!(run["produced"]["records"], 0);
    assert_eq!(run["check"]["records_read"], 2 * 4096);
}

/// With one request in flight, a closed loop would record a single slow request.
#[test]
fn a_paused_broker_delays_every_record_that_was_due() {
    let broker = Broker::start_with(&[]);
    let process = Pid::from_raw(broker.statistic("status", "Pid") as i32).unwrap();
    let arguments = "--producers 1 --in-flight 1 --batch-records 1 --consumers 1 --join-groups=false --rate 200 --warmup 0 --duration 1s";
    // The run first asks the paused broker for its profile, and need not wait long for that.
    let impatient =
        ["request", "default.api"].map(|it| format!("--command-property={it}.timeout.ms=5000"));
    let mut running = Running::until(
        bench(&broker, arguments)
            .args(impatient)
            .args(["--before", HOLD]),
        "waiting",
    );
    kill_process(process, Signal::STOP).unwrap();
    running.go_on();
    running.1.read_line(&mut String::new()).unwrap();
    // The pause itself: it outlasts the window, so the records waited from 0.2 to 1.2 s or longer.
    std::thread::sleep(Duration::from_millis(1300));
    kill_process(process, Signal::CONT).unwrap();

    let output = running.finish();
    assert!(output.status.success(), "{}", errors(&output));
    let run: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!(run["publish_latency"]["records"], 200);
    for latency in [&run["publish_latency"], &run["end_to_end_latency"]] {
        assert!(number(&latency["p50"]) >= 700.0, "{latency}");
        assert!(number(&latency["max"]) >= 1200.0, "{latency}");
    }
}

/// Between the writing and the check, the topic is replaced by a faulty copy.
#[test]
fn the_check_fails_when_the_log_is_not_what_was_acknowledged() {
    let broker = Broker::start();
    type Fault = fn(&mut Vec<Batch>);
    let faults: [(Fault, &str); 5] = [
        (|_| {}, ""),
        (|log| drop(log.pop()), "batches lost: 1\n"),
        (|log| log.push(log[3].clone()), "batches duplicated: 1\n"),
        (|log| log.swap(4, 5), "batches out of order: 1\n"),
        (
            |log| log.insert(2, Batch::filler(1024)),
            "batches altered: 1\n",
        ),
    ];
    for (fault, complaint) in faults {
        let name = Topic::unknown().name;
        let arguments = format!(
            "--topic {name} --partitions 1 --producers 1 --batch-records 1 --rate 100 --warmup 0 --duration 100ms"
        );
        let running = Running::until(
            bench(&broker, &arguments).args(["--after", HOLD]),
            "waiting",
        );

        let mut client = broker.client();
        let topic = Topic {
            id: client.describe_topic(&name).topic_id,
            name,
        };
        let mut log = client.read_batches(&topic.partition(0));
        assert_eq!(log.len(), 10);
        fault(&mut log);
        client.delete_topic(&topic);
        let copy = client.create_topic(&topic.name, 1, &[]).partition(0);
        for batch in log {
            let at_offset_zero = [&[0; 8], &batch.0[8..]].concat();
            client.produce(&copy, &Batch(at_offset_zero.into()));
        }

        let output = running.finish();
        assert_eq!(
            output.status.success(),
            complaint.is_empty(),
            "{}",
            errors(&output)
        );
        assert!(errors(&output).ends_with(complaint), "{}", errors(&output));
    }
}

#[test]
fn a_rate_out_of_reach_ends_in_time_and_says_so() {
    let broker = Broker::start();
    let run = results(&mut bench(
        &broker,
        "small --producers 1 --in-flight 1 --rate 1e9 --warmup 0 --duration 100ms --no-check",
    ));
    assert_eq!(
        number(&run["unsent_records"]) + number(&run["all_produced_records"]),
        1e8
    );
    assert!(number(&run["publish_latency"]["p50"]) >= 2000.0);
}

#[test]
fn the_search_reports_a_rate_only_if_one_held() {
    let broker = Broker::start();
    let arguments = "latency --rate 2000 --warmup 0 --duration 100ms --max-p99";
    let run = results(&mut bench(&broker, &format!("{arguments} 1m")));
    assert_eq!(run["search"]["highest_records_per_second"], 2000.0);

    let output = bench(&broker, &format!("{arguments} 1us"))
        .output()
        .unwrap();
    assert_eq!(output.status.code(), Some(1));
    let search = &serde_json::from_slice::<Value>(&output.stdout).unwrap()["search"];
    assert_eq!(search["highest_records_per_second"], Value::Null);
    assert_eq!(search["trials"][2]["records_per_second"], 1000.0);
}

#[test]
fn refusals_name_their_cause_and_spare_an_existing_topic() {
    let broker = Broker::start();
    let topic = broker.client().new_topic(1, &[]);
    for (arguments, cause) in [
        (&format!("--topic {}", topic.name)[..], "already exists"),
        (
            "bulk --topic-config max.message.bytes=1000",
            "MESSAGE_TOO_LARGE",
        ),
        ("--batches-per-request 5", "as many partitions"),
        ("--cores 99999", "core 99999"),
        ("--topics 5000 --consumers 4", "share it among 4"),
        ("--output /proc/nowhere.json", "cannot write"),
        ("--before false", "--before command failed"),
        ("no-such-workload", "bulk, small"),
    ] {
        let said = refusal(&mut bench(&broker, arguments));
        assert!(said.contains(cause), "{arguments}: {said}");
    }
    assert_eq!(broker.client().describe_topic(&topic.name).error_code, 0);
    broker.client().delete_topic(&topic);
}

#[test]
fn its_own_broker_leaves_nothing_behind_even_when_interrupted() {
    let directory = scratch_directory();
    let entries = || fs::read_dir(&directory).unwrap().count();
    let own = |duration| {
        let mut command = skidway(&format!(
            "bench latency --rate 100 --warmup 0 --duration {duration}"
        ));
        command.env("TMPDIR", directory.path());
        command
    };
    let output = own("100ms").output().unwrap();
    let table = String::from_utf8_lossy(&output.stdout);
    assert!(
        table.contains("p99.99") && table.contains("Check passed: 10 records"),
        "{table}{}",
        errors(&output)
    );
    assert_eq!(entries(), 0);

    let running = Running::until(&mut own("1h"), "Measuring");
    assert_eq!(entries(), 1);
    kill_process(Pid::from_child(&running.0), Signal::INT).unwrap();
    // The broker shares this pipe, so its end shows that the broker is gone too.
    assert!(errors(&running.finish()).contains("interrupted"));
    assert_eq!(entries(), 0);
}

#[test]
fn saved_results_become_a_report_in_which_text_stays_text() {
    let broker = Broker::start();
    let directory = scratch_directory();
    let arguments =
        "tail --rate 1MiB --warmup 0 --duration 250ms --output a.json --histogram-log a.hlog";
    let mut run = results(bench(&broker, arguments).current_dir(&directory));
    assert_eq!(logged_records(&directory.path().join("a.hlog")), [256, 256]);

    let markup = "<script>\"&\u{1}</svg>";
    run["label"] = json!(markup);
    run["started_at"] = json!(markup);
    run["generator"]["limit"] = json!(markup);
    run["workload"] =
        json!({"name": markup, "description": markup, "topic_config": {markup: markup}});
    fs::write(
        directory.path().join("b.json"),
        format!("\u{feff}{run:#}").replace('\n', "\r\n"),
    )
    .unwrap();
    let output = skidway("report a.json b.json --title <script>")
        .current_dir(&directory)
        .output()
        .unwrap();
    assert!(output.status.success(), "{}", errors(&output));

    let read = |name| fs::read_to_string(directory.path().join("report").join(name)).unwrap();
    for name in ["index.html", "publish-latency.svg", "end-to-end-p99.svg"] {
        let text = read(name);
        assert!(
            text.contains("&lt;script&gt;&quot;&amp;\u{fffd}&lt;/svg&gt;"),
            "{name}"
        );
        assert!(!text.contains("<script") && !text.contains("NaN"), "{name}");
    }
    assert!(read("index.html").contains(&read("publish-latency.svg")));
    let said = refusal(skidway("report a.hlog").current_dir(&directory));
    assert!(said.contains("is not a result of"), "{said}");
}

/// The records in the untagged histograms of a log, and in the tagged ones.
fn logged_records(path: &Path) -> [u64; 2] {
    use base64::Engine;
    let mut records = [0; 2];
    for entry in IntervalLogIterator::new(&fs::read(path).unwrap()) {
        if let LogEntry::Interval(interval) = entry.unwrap() {
            let bytes = base64::engine::general_purpose::STANDARD
                .decode(interval.encoded_histogram())
                .unwrap();
            let mut deserializer = hdrhistogram::serialization::Deserializer::new();
            let histogram: Histogram<u64> = deserializer.deserialize(&mut &bytes[..]).unwrap();
            records[usize::from(interval.tag().is_some())] += histogram.len();
        }
    }
    records
}
