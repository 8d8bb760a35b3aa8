//! The choice of a host, and what must be the same on both, with direct I/O and without it.

use std::fs;
use std::process::Command;

use rustix::process::Resource;

use crate::monitoring::{admin_of, metric};
use crate::support::broker::{HOSTS, host_under_test};
use crate::support::requests::{PRODUCE_VERSION, SolePartition};
use crate::support::seccomp::Denial;
use crate::support::{Batch, Broker, Partition, scratch_directory};

#[track_caller]
fn assert_runs_on(broker: &Broker, host: &str, reason: &str) {
    let labels = [format!("io=\"{host}\""), format!("io_reason=\"{reason}\"")];
    let found = metric(admin_of(broker), "skidway_info", &[&labels[0], &labels[1]]);
    assert_eq!(found, 1.0, "{labels:?}");
    broker.wait_for_log(&format!("running on the {host} host: "));
}

/// A partition, and every value that it has acknowledged.
struct Ledger {
    partition: Partition,
    values: Vec<String>,
    random: fastrand::Rng,
}

impl Ledger {
    fn new(broker: &Broker) -> Self {
        let small_segments = [("segment.bytes", "1048576")];
        Self {
            partition: broker.client().new_partition(&small_segments),
            values: Vec::new(),
            random: fastrand::Rng::with_seed(17),
        }
    }

    /// With both promises, through the journal and past it. It wraps the ring and rolls a segment.
    fn append(&mut self, broker: &Broker) {
        let mut client = broker.client();
        for number in 0..48 {
            let largest = if number % 16 == 3 { 300_000 } else { 60_000 };
            let filler = "x".repeat(self.random.usize(..largest));
            let value = format!("{} {filler}", self.values.len());
            let acks = if self.random.bool() { 1 } else { -1 };
            let request = self.partition.produce_request(acks, &Batch::of([&value]));
            let offset = client.call(PRODUCE_VERSION, &request).sole().base_offset;
            assert_eq!(offset, self.values.len() as i64);
            self.values.push(value);
        }
    }

    #[track_caller]
    fn check(&self, broker: &Broker) {
        assert!(broker.client().read_values(&self.partition) == self.values);
    }
}

/// The flags with which the broker has segments open.
fn segment_flags(broker: &Broker) -> Vec<i32> {
    let process = format!("/proc/{}", broker.pid().as_raw_nonzero());
    let flags = |entry: fs::DirEntry| {
        let path = fs::read_link(entry.path()).ok()?;
        path.extension().filter(|extension| *extension == "log")?;
        let number = entry.file_name().into_string().ok()?;
        let info = fs::read_to_string(format!("{process}/fdinfo/{number}")).ok()?;
        let flags = info.lines().find_map(|line| line.strip_prefix("flags:"))?;
        i32::from_str_radix(flags.trim(), 8).ok()
    };
    let open = fs::read_dir(format!("{process}/fd")).unwrap();
    open.flatten().filter_map(flags).collect()
}

#[test]
fn the_suite_runs_on_the_host_that_its_variable_names() {
    let broker = Broker::start_with(&[]);
    match host_under_test() {
        Some(host) => assert_runs_on(&broker, &host, "setting"),
        None => assert_runs_on(&broker, "uring", "available"),
    }
}

#[test]
fn auto_falls_back_wherever_io_uring_cannot_work_and_says_why() {
    let (setup, enter) = (libc::SYS_io_uring_setup, libc::SYS_io_uring_enter);
    for (denial, reason, words) in [
        (Some(Denial::of(setup, libc::EPERM)), "seccomp", "seccomp"),
        (Some(Denial::of(setup, libc::ENOSYS)), "seccomp", "seccomp"),
        (Some(Denial::of(enter, libc::EPERM)), "seccomp", "seccomp"),
        (None, "memlock", "ulimit -l"),
    ] {
        let mut broker = Broker::stopped();
        broker.set("skidway.io", "auto");
        match denial {
            Some(denial) => broker.denials.push(denial),
            None => broker.limits.push((Resource::Memlock, 64 << 10)),
        }
        broker.run();
        assert_runs_on(&broker, "portable", reason);
        broker.wait_for_log(words);
        let mut client = broker.client();
        let partition = client.new_partition(&[]);
        client.produce(&partition, &Batch::of(["served"]));
        assert_eq!(client.read_values(&partition), ["served"]);
        broker.terminate();
    }
}

#[test]
fn a_directory_moves_between_hosts_after_a_kill_and_after_a_stop() {
    let mut broker = Broker::start_with(&[("skidway.io", "uring")]);
    let mut ledger = Ledger::new(&broker);
    for (next, is_killed) in [
        ("portable", true),
        ("uring", true),
        ("portable", false),
        ("uring", false),
    ] {
        ledger.append(&broker);
        let is_direct = |flags: &i32| flags & libc::O_DIRECT != 0;
        assert!(segment_flags(&broker).iter().any(is_direct));
        broker.set("skidway.io", next);
        match is_killed {
            true => broker.kill_and_restart(),
            false => broker.restart(),
        }
        broker.wait_for_log(&format!("skidway.io is {next}"));
        ledger.check(&broker);
    }
}

#[test]
fn without_direct_io_files_are_buffered_and_keep_every_record() {
    for host in HOSTS {
        let mut broker = Broker::stopped();
        broker.set("skidway.io", host);
        broker.denials.push(Denial::of_direct_io());
        broker.run();
        broker.wait_for_log("no direct I/O, so files are buffered");
        let mut ledger = Ledger::new(&broker);
        ledger.append(&broker);
        let modes = segment_flags(&broker).into_iter();
        let modes = Vec::from_iter(modes.map(|flags| flags & (libc::O_DIRECT | libc::O_DSYNC)));
        assert!(modes.contains(&libc::O_DSYNC) && !modes.contains(&libc::O_DIRECT));
        broker.kill_and_restart();
        ledger.check(&broker);

        ledger.append(&broker);
        broker.denials.clear();
        broker.kill_and_restart();
        ledger.check(&broker);
    }
}

/// Some profiles kill for a call that they lack, so `portable` must not even try.
#[test]
fn the_portable_host_and_the_tools_never_ask_for_io_uring() {
    let fatal = Denial::fatal(libc::SYS_io_uring_setup);
    let mut broker = Broker::stopped();
    broker.set("skidway.io", "portable");
    broker.denials.push(fatal.clone());
    broker.run();
    let mut ledger = Ledger::new(&broker);
    ledger.append(&broker);
    broker.terminate();

    let (scratch, data) = (scratch_directory(), broker.data_dir());
    let kafkas = "process.roles=broker,controller\nnode.id=0\ncontroller.listener.names=CONTROLLER\n\
        controller.quorum.voters=0@localhost:9093\n\
        listeners=PLAINTEXT://:9092,CONTROLLER://localhost:9093\n";
    fs::write(scratch.path().join("kafka.properties"), kafkas).unwrap();
    std::os::unix::fs::symlink(data, scratch.path().join("data")).unwrap();
    let segment = format!("data/{}-0/{:020}.log", ledger.partition.topic.name, 0);
    for line in [
        "verify --data-dir data",
        &format!("dump {segment}"),
        "release data --config kafka.properties",
        "adopt data --config kafka.properties",
    ] {
        let mut command = Command::new(env!("CARGO_BIN_EXE_skidway"));
        command.args(line.split(' ')).current_dir(scratch.path());
        fatal.clone().impose(&mut command);
        let output = command.output().unwrap();
        assert!(output.status.success(), "{line}: {output:?}");
    }
    broker.run();
    ledger.check(&broker);
}

#[test]
fn a_benchmark_runs_where_io_uring_is_denied_and_its_results_say_so() {
    let directory = scratch_directory();
    let mut command = Command::new(env!("CARGO_BIN_EXE_skidway"));
    command.args("bench latency --rate 100 --warmup 0 --duration 100ms --json".split(' '));
    command.env("TMPDIR", directory.path());
    Denial::of_io_uring().impose(command.env("SKIDWAY_IO", "auto"));
    let output = command.output().unwrap();
    assert!(output.status.success(), "{output:?}");
    let results: serde_json::Value = serde_json::from_slice(&output.stdout).unwrap();
    let broker = &results["setup"]["brokers"][0];
    assert_eq!(broker["io"], "portable");
    assert_eq!(broker["io_reason"], "seccomp");
}
