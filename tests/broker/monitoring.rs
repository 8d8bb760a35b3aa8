//! The admin listener, `skidway profile`, and the profile in `skidway bench`.

use std::fs;
use std::io::{Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::process::{Command, Output, Stdio};
use std::time::Duration;
use std::{io, thread};

use kafka_protocol::messages::FindCoordinatorRequest;
use kafka_protocol::messages::offset_commit_request::{
    OffsetCommitRequest, OffsetCommitRequestPartition, OffsetCommitRequestTopic,
};
use rustix::fs::{CWD, Mode, mkfifoat};
use rustix::process::{Signal, kill_process};
use serde_json::Value;

use crate::support::client::text;
use crate::support::{Batch, Broker, PATIENCE, Record, now, wait_for, wait_until};

/// Where the broker's latest run has said that it is.
pub fn admin_of(broker: &Broker) -> SocketAddr {
    wait_for("the log names the admin listener", || {
        let log = broker.stderr();
        log.rsplit_once("http://")?
            .1
            .split_once('\n')?
            .0
            .parse()
            .ok()
    })
}

fn exchange(admin: SocketAddr, request: &[u8]) -> (u16, String) {
    let mut stream = TcpStream::connect(admin).unwrap();
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    stream.write_all(request).unwrap();
    let mut answer = String::new();
    stream.read_to_string(&mut answer).unwrap();
    let (head, body) = answer.split_once("\r\n\r\n").unwrap();
    (head[9..12].parse().unwrap(), body.to_owned())
}

pub fn get(admin: SocketAddr, path: &str) -> (u16, String) {
    exchange(admin, format!("GET {path} HTTP/1.1\r\n\r\n").as_bytes())
}

/// The sum of the samples that start with `name` and have all the `labels`.
pub fn metric(admin: SocketAddr, name: &str, labels: &[&str]) -> f64 {
    let (status, body) = get(admin, "/metrics");
    assert_eq!(status, 200, "{body}");
    let chosen = |line: &&str| line.starts_with(name) && labels.iter().all(|it| line.contains(it));
    let value = |line: &str| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap();
    body.lines().filter(chosen).map(value).sum()
}

fn skidway(line: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_skidway"));
    command.args(line.split(' '));
    command.stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

#[track_caller]
fn printed(output: Output) -> String {
    let errors = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{errors}");
    String::from_utf8(output.stdout).unwrap()
}

#[track_caller]
fn assert_fails(command: &mut Command, cause: &str) {
    let output = command.output().unwrap();
    let errors = String::from_utf8_lossy(&output.stderr);
    assert_eq!(output.status.code(), Some(1), "{errors}");
    assert!(errors.contains(cause), "{errors}");
}

#[test]
fn metrics_count_what_clients_did_and_stages_add_up() {
    let mut broker = Broker::start_with(&[]);
    let (admin, mut client) = (admin_of(&broker), broker.client());
    let topic = client.create_topic("orders", 2, &[]);
    let batch = Batch::of(["a", "b", "c"]);
    for index in [0, 1, 0, 1] {
        client.produce(&topic.partition(index), &batch);
    }
    assert!(client.try_produce(&topic.partition(9), &batch).is_err());
    client.call(11, &topic.fetch_request(&[(0, 0)]));
    let at_the_end = topic.fetch_request(&[(0, 6)]).with_min_bytes(1);
    client.call(11, &at_the_end.with_max_wait_ms(300));

    let of = |name: &str, labels: &[&str]| metric(admin, &format!("skidway_{name}"), labels);
    assert_eq!(of("request_seconds_count", &["Produce"]), 5.0);
    assert_eq!(of("produced_records_total", &[]), 12.0);
    assert_eq!(of("topic_records_total", &["orders"]), 12.0);
    assert_eq!(of("topic_size_bytes", &[]), 4.0 * batch.0.len() as f64);
    assert_eq!(of("request_errors_total", &[]), 1.0);
    assert_eq!(
        of(
            "request_errors_total",
            &["Produce", "UNKNOWN_TOPIC_OR_PARTITION"]
        ),
        1.0
    );
    assert_eq!(of("cache_hits_total", &[]), 1.0);
    assert_eq!(of("connections{", &[]), 1.0);
    let hops = if broker.cores.len() > 1 { 2.0 } else { 0.0 };
    assert_eq!(of("stage_seconds_count", &["Produce", "hop"]), hops);
    assert_eq!(of("stage_seconds_count", &["Produce", "sync"]), 4.0);
    assert_eq!(of("stage_seconds_count", &["replicas"]), 0.0);
    assert!(of("stage_seconds_sum", &["Fetch", "wait"]) > 0.1);
    for request in ["Produce", "Fetch"] {
        let stages =
            of("stage_seconds_sum", &[request]) - of("stage_seconds_sum", &[request, "wait"]);
        assert!((stages - of("request_seconds_sum", &[request])).abs() < 1e-9);
    }

    broker.restart();
    broker.client().call(11, &topic.fetch_request(&[(0, 0)]));
    wait_until("the log has the second start", || {
        broker.stderr().matches("http://").count() == 2
    });
    let admin = admin_of(&broker);
    assert_eq!(metric(admin, "skidway_cache_misses_total", &[]), 1.0);
    assert_eq!(
        metric(admin, "skidway_stage_seconds_count", &["disk_read"]),
        1.0
    );
}

#[test]
fn lag_is_told_in_records_and_in_the_age_of_the_oldest() {
    let broker = Broker::start_with(&[]);
    let (admin, mut client) = (admin_of(&broker), broker.client());
    let topic = client.new_topic(2, &[]);
    for (index, hours) in [(0, &[9, 5, 0][..]), (1, &[8, 2]), (1, &[1])] {
        let record = |hours: &i64| Record::new("x").at(now() - hours * 3_600_000);
        let records = Vec::from_iter(hours.iter().map(record));
        client.produce(&topic.partition(index), &Batch::new(&records));
    }
    let group = "a\"b\\c\nd\x1b";
    let mut commit = |offsets: [i64; 2]| {
        let partitions = (0..).zip(offsets).map(|(index, offset)| {
            OffsetCommitRequestPartition::default()
                .with_partition_index(index)
                .with_committed_offset(offset)
        });
        let topic = OffsetCommitRequestTopic::default()
            .with_name(text(&topic.name))
            .with_partitions(partitions.collect());
        let request = OffsetCommitRequest::default()
            .with_group_id(text(group))
            .with_topics(vec![topic]);
        wait_until("the commit is taken", || {
            client.call(3, &FindCoordinatorRequest::default().with_key(text(group)));
            client.call(8, &request).topics[0].partitions[0].error_code == 0
        });
    };
    let lag = |unit| {
        let label = r#"group="a\"b\\c\nd\\u001b""#;
        metric(admin, &format!("skidway_group_lag_{unit}"), &[label])
    };
    for (offsets, records, hours) in [([1, 1], 4.0, 5.0), ([3, 2], 1.0, 1.0), ([3, 99], 0.0, 0.0)] {
        commit(offsets);
        assert_eq!(lag("records"), records);
        assert_eq!((lag("seconds") / 3600.0).round(), hours);
    }
    assert_eq!(metric(admin, "skidway_group_lag_complete", &[]), 1.0);
}

#[test]
fn a_recovering_broker_is_healthy_but_not_ready() {
    let mut broker = Broker::start_with(&[]);
    let admin = admin_of(&broker);
    let topic = broker.client().create_topic("held", 1, &[]);
    broker
        .client()
        .produce(&topic.partition(0), &Batch::of(["a"]));
    assert_eq!(get(admin, "/readyz"), (200, "ok\n".into()));
    broker.kill();

    // Recovery waits at a pipe in the place of a file.
    let path = broker.data_dir().join("held-0/leader-epoch-checkpoint");
    fs::remove_file(&path).unwrap();
    mkfifoat(CWD, &path, Mode::RWXU).unwrap();
    let mut command = broker.command();
    command.args(["--admin", &admin.to_string()]);
    let mut process = command.stderr(Stdio::null()).spawn().unwrap();
    wait_until("it listens", || TcpStream::connect(admin).is_ok());
    let answers = ["/healthz", "/readyz", "/metrics"].map(|path| get(admin, path));
    process.kill().unwrap();
    process.wait().unwrap();
    assert_eq!(
        answers,
        [200, 503, 503].map(|status| (status, "recovering\n".to_owned()))
    );
}

#[test]
fn a_pause_counts_as_a_stall() {
    let broker = Broker::start_with(&[]);
    let admin = admin_of(&broker);
    let stalled = || metric(admin, "skidway_core_stall_seconds_sum", &[r#"core="0""#]);
    let before = stalled();
    kill_process(broker.pid(), Signal::STOP).unwrap();
    thread::sleep(Duration::from_secs(2));
    kill_process(broker.pid(), Signal::CONT).unwrap();
    let mut last = before;
    wait_until("one stall is as long as most of the pause", || {
        let earlier = std::mem::replace(&mut last, stalled());
        last - earlier > 1.0
    });
}

#[test]
fn a_partition_that_cannot_be_opened_counts_as_offline() {
    let mut broker = Broker::start_with(&[]);
    let mut client = broker.client();
    let topic = client.create_topic("orders", 3, &[]);
    client.produce(&topic.partition(1), &Batch::of(["a"]));
    let counts = |admin| {
        ["skidway_offline_partitions", "skidway_topic_partitions"].map(|it| metric(admin, it, &[]))
    };
    assert_eq!(counts(admin_of(&broker)), [0.0, 3.0]);
    broker.terminate();

    let segment = broker.segment_file(&topic.partition(1), 0, "log");
    fs::remove_file(&segment).unwrap();
    fs::create_dir(&segment).unwrap();
    broker.run();
    wait_until("the log has the second start", || {
        broker.stderr().matches("http://").count() == 2
    });
    let admin = admin_of(&broker);
    wait_until("all are opened", || counts(admin) == [1.0, 2.0]);
    assert_eq!(get(admin, "/readyz").0, 200);
}

#[test]
fn a_partition_with_an_unreadable_batch_counts_as_damaged() {
    let mut broker = Broker::start_with(&[]);
    // Damage in a segment that a start reads would take the partition offline.
    let partition = broker.client().new_partition(&[("segment.ms", "9")]);
    let began = now();
    for age in 0..20 {
        let record = Record::new("x".repeat(3000)).at(began + age);
        broker.client().produce(&partition, &Batch::new(&[record]));
    }
    let damaged = |broker: &Broker| metric(admin_of(broker), "skidway_damaged_partitions", &[]);
    assert_eq!(damaged(&broker), 0.0);
    broker.terminate();
    let segment = broker.segment_file(&partition, 0, "log");
    let mut bytes = fs::read(&segment).unwrap();
    bytes[1000] ^= 1;
    fs::write(&segment, bytes).unwrap();
    broker.run();
    wait_until("the log has the second start", || {
        broker.stderr().matches("http://").count() == 2
    });
    broker.client().call(11, &partition.fetch_request(0));
    assert_eq!(damaged(&broker), 1.0);
}

/// Stops the broker's threads of this name, as a debugger would, until the calling thread ends.
fn hold_threads(broker: &Broker, name: &str) {
    let tasks = format!("/proc/{}/task", broker.pid().as_raw_nonzero());
    for task in fs::read_dir(tasks).unwrap().map(Result::unwrap) {
        if fs::read_to_string(task.path().join("comm")).is_ok_and(|it| it.trim_end() == name) {
            let id: libc::pid_t = task.file_name().to_str().unwrap().parse().unwrap();
            for request in [libc::PTRACE_SEIZE, libc::PTRACE_INTERRUPT] {
                // SAFETY: neither request reads or writes memory.
                let result = unsafe { libc::ptrace(request, id, 0usize, 0usize) };
                assert_eq!(result, 0, "ptrace: {}", io::Error::last_os_error());
            }
        }
    }
}

#[test]
fn a_stuck_core_fails_both_probes_until_it_runs_again() {
    let broker = Broker::start_with(&[]);
    let (admin, core) = (admin_of(&broker), broker.cores.len() - 1);
    thread::scope(|scope| {
        scope.spawn(|| {
            hold_threads(&broker, &format!("core-{}", broker.cores[core]));
            for path in ["/healthz", "/readyz"] {
                let refusal = (503, format!("core {core} has not answered in 3s\n"));
                wait_until("the probe names the core", || get(admin, path) == refusal);
            }
        });
    });
    wait_until("it is healthy again", || get(admin, "/healthz").0 == 200);
}

#[test]
fn bad_and_silent_http_clients_cost_the_others_nothing_lasting() {
    let broker = Broker::start_with(&[]);
    let admin = admin_of(&broker);
    assert_eq!(get(admin, "/nothing").0, 404);
    for query in ["seconds=0", "seconds=NaN", "seconds=1e99", "minutes=1"] {
        assert_eq!(get(admin, &format!("/profile?{query}")).0, 400);
    }
    assert_eq!(exchange(admin, b"POST /metrics HTTP/1.1\r\n\r\n").0, 405);
    assert_eq!(
        exchange(admin, b"HEAD /healthz HTTP/1.1\r\n\r\n"),
        (200, String::new())
    );
    assert_eq!(exchange(admin, b"\0\0\0\x0a\0\x12").0, 400);
    let mut endless = b"GET /".to_vec();
    endless.resize(8 << 10, b'a');
    assert_eq!(exchange(admin, &endless).0, 431);

    let silent = [(); 10].map(|()| TcpStream::connect(admin).unwrap());
    let (status, profile) = get(admin, "/profile?seconds=0.01");
    let profile: Value = serde_json::from_str(&profile).unwrap();
    assert_eq!(
        (status, profile["cores"].as_array().unwrap().len()),
        (200, broker.cores.len())
    );
    assert_eq!((&silent[0]).read(&mut [0]).unwrap(), 0);
}

#[test]
fn the_default_port_gives_way_and_a_chosen_one_does_not() {
    let first = Broker::start_with(&[]);
    let mut second = Broker::stopped();
    second.address.set_ip(first.address.ip());
    let taken = admin_of(&first).to_string();
    assert_eq!(taken, format!("{}:9644", first.address.ip()));
    assert_fails(second.command().args(["--admin", &taken]), "already in use");
    second.run();
    assert_ne!(admin_of(&second), admin_of(&first));
    printed(
        skidway(&format!(
            "profile --duration 10ms --bootstrap-server {}",
            second.address
        ))
        .output()
        .unwrap(),
    );

    second.set("skidway.admin.listener", "");
    second.restart();
    let line = format!(
        "profile --duration 1ms --bootstrap-server {}",
        second.address
    );
    printed(skidway(&line).output().unwrap());
    assert_fails(
        &mut skidway(&format!("profile --admin {}", first.address)),
        "admin listener at",
    );
    let closed = TcpListener::bind((first.address.ip(), 0))
        .unwrap()
        .local_addr()
        .unwrap();
    assert_fails(
        &mut skidway(&format!("profile --admin {closed}")),
        "cannot reach",
    );
    assert_fails(
        &mut skidway(&format!("top --admin {taken}")),
        "needs a terminal",
    );
}

#[test]
fn profile_goes_through_no_proxy() {
    let broker = Broker::start_with(&[]);
    let proxy = TcpListener::bind((broker.address.ip(), 0)).unwrap();
    let mut profile = skidway(&format!(
        "profile --duration 1ms --admin {}",
        admin_of(&broker)
    ));
    profile.env_clear();
    profile.env(
        "ALL_PROXY",
        format!("http://{}", proxy.local_addr().unwrap()),
    );
    printed(profile.output().unwrap());
}

#[test]
fn profile_names_the_partition_and_client_of_slow_requests() {
    let broker = Broker::start_with(&[]);
    let topic = broker.client().create_topic("orders", 1, &[]);
    let mut client = broker.client();
    let mut watch = |flags: &str| {
        let mut child = skidway(&format!("profile --duration 500ms {flags}"))
            .spawn()
            .unwrap();
        wait_until("the profile is taken", || {
            client.produce(&topic.partition(0), &Batch::of(["a"]));
            child.try_wait().unwrap().is_some()
        });
        printed(child.wait_with_output().unwrap())
    };
    let table = wait_for("a request falls within a profile", || {
        Some(watch(&format!("--bootstrap-server {}", broker.address)))
            .filter(|table| table.contains("Stages of Produce"))
    });
    assert!(
        table.contains("  sync ") && table.contains(" orders-0 "),
        "{table}"
    );

    let slow = wait_for("a request falls within a profile", || {
        let json = watch(&format!("--json --admin {}", admin_of(&broker)));
        serde_json::from_str::<Value>(&json).unwrap()["slowest"]
            .get(0)
            .cloned()
    });
    assert_eq!(
        (&slow["request"], &slow["partition"]),
        (&"Produce".into(), &"orders-0".into())
    );
    assert_ne!(slow["client_id"], "");
    let stages = slow["stages_us"].as_object().unwrap().values();
    let sum: f64 = stages.map(|spent| spent.as_f64().unwrap()).sum();
    assert!(
        (sum - slow["total_us"].as_f64().unwrap()).abs() < 1e-3,
        "{slow}"
    );
}

#[test]
fn bench_reports_the_brokers_side_of_the_run() {
    let broker = Broker::start_with(&[]);
    let [json, report] = ["run.json", "report"].map(|name| broker.data_dir().with_file_name(name));
    let line = format!(
        "bench --bootstrap-server {} --rate 100 --batch-records 1 --warmup 0 --duration 500ms --output",
        broker.address
    );
    let table = printed(skidway(&line).arg(&json).output().unwrap());
    assert!(table.contains("Stages of Produce"), "{table}");

    let mut outcome: Value = serde_json::from_slice(&fs::read(&json).unwrap()).unwrap();
    let produce = &outcome["broker_profiles"][0]["requests"][0];
    assert_eq!(produce["count"], outcome["all_produced_records"]);
    outcome["broker_profiles"][0]["slowest"][0]["client_id"] = "<script>".into();
    fs::write(&json, outcome.to_string()).unwrap();
    printed(
        skidway("report --output")
            .args([&report, &json])
            .output()
            .unwrap(),
    );
    let page = fs::read_to_string(report.join("index.html")).unwrap();
    assert!(page.contains("Stages of Produce") && page.contains("&lt;script"));
    assert!(!page.contains("<script"));
}
