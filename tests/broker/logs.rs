//! The broker's own log lines, and what it tells systemd.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::net::{SocketAddr, TcpStream};
use std::os::unix::net::UnixDatagram;
use std::process::Stdio;

use kafka_protocol::messages::MetadataRequest;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

use crate::support::{Batch, Broker, Client, PATIENCE, scratch_directory, wait_for};

/// Makes the broker log one line about a closed connection.
fn send_a_bad_frame(address: SocketAddr) {
    let mut stream = TcpStream::connect(address).unwrap();
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    stream.write_all(&(-5_i32).to_be_bytes()).unwrap();
    std::io::copy(&mut stream, &mut std::io::sink()).unwrap();
}

#[test]
fn every_line_of_a_flood_is_written_or_counted() {
    let mut broker = Broker::start_with(&[("skidway.log.format", "json")]);
    for _ in 0..200 {
        send_a_bad_frame(broker.address);
    }
    broker.terminate();
    let (log, mut written, mut dropped) = (broker.stderr(), 0, 0);
    for line in log.lines() {
        let line: Value = serde_json::from_str(line).unwrap();
        written += u64::from(line["message"].to_string().contains("closed the conn"));
        dropped += line["dropped"].as_u64().unwrap_or(0);
    }
    assert!(dropped > 0 && written + dropped == 200, "{log}");
}

#[test]
fn start_up_names_every_rebuilt_index_and_no_record() {
    let mut broker = Broker::start_with(&[]);
    let mut client = broker.client();
    let topic = client.new_topic(30, &[]);
    let partitions = Vec::from_iter((0..30).map(|index| topic.partition(index)));
    for partition in &partitions {
        client.produce(partition, &Batch::of(["confidential"]));
    }
    broker.terminate();
    for partition in &partitions {
        fs::remove_file(broker.segment_file(partition, 0, "index")).unwrap();
    }
    broker.run();
    for partition in &partitions {
        broker.wait_for_log(&format!(
            "{}: rebuilt",
            broker.partition_dir(partition).display()
        ));
    }
    let log = broker.stderr();
    assert!(!log.contains("confidential"), "{log}");
}

#[test]
fn text_cannot_forge_a_line_or_drive_a_terminal() {
    for format in ["text", "json"] {
        let mut broker = Broker::stopped();
        let data_dir = broker.data_dir().join("a\nforged\u{1b}[2J\u{9b}\u{202e}b");
        broker.set("log.dirs", data_dir.to_str().unwrap());
        broker.set("skidway.log.format", format);
        broker.set("zookeeper.ssl.keystore.password", "confidential");
        broker.run();
        broker.terminate();
        fs::create_dir(data_dir.join("stray-0")).unwrap();
        fs::write(data_dir.join("stray-0/00000000000000000000.log"), "x").unwrap();
        broker.run();
        let log = broker.stderr();
        let is_obeyed = |c: char| (c.is_control() && c != '\n') || c == '\u{202e}';
        assert!(log.contains(r"a\nforged"), "{log}");
        assert!(!log.contains(is_obeyed), "{log}");
        assert!(!log.contains("confidential"), "{log}");
        let is_json = |line| serde_json::from_str::<Value>(line).is_ok();
        assert_eq!(log.lines().all(is_json), format == "json", "{log}");
    }
}

#[test]
fn a_blocked_full_or_closed_standard_error_stops_nothing() {
    let (_unread, mut blocked) = std::io::pipe().unwrap();
    rustix::io::ioctl_fionbio(&blocked, true).unwrap();
    while blocked.write(&[0; 4096]).is_ok() {}
    rustix::io::ioctl_fionbio(&blocked, false).unwrap();
    let full = File::create("/dev/full").unwrap();
    let closed = std::io::pipe().unwrap().1;
    for stderr in [Stdio::from(blocked), full.into(), closed.into()] {
        let broker = Broker::stopped();
        let mut command = broker.command();
        let process = command.stdout(Stdio::piped()).stderr(stderr).spawn();
        let mut process = process.unwrap();
        let mut ready = String::new();
        let mut stdout = BufReader::new(process.stdout.take().unwrap());
        stdout.read_line(&mut ready).unwrap();
        let address = ready.split(' ').find_map(|word| word.parse().ok()).unwrap();
        for _ in 0..4 {
            send_a_bad_frame(address);
            let answer = Client::connect(address).call(12, &MetadataRequest::default());
            assert_eq!(answer.brokers.len(), 1);
        }
        kill_process(Pid::from_child(&process), Signal::TERM).unwrap();
        let status = wait_for("the broker has exited", || process.try_wait().unwrap());
        assert!(status.success(), "{status}");
    }
}

#[test]
fn a_reason_not_to_start_is_json_too() {
    let mut broker = Broker::stopped();
    broker.set("skidway.log.format", "json");
    broker.cores.push(999);
    let output = broker.command().output().unwrap();
    let line: Value = serde_json::from_slice(&output.stderr).unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert!(line["message"].to_string().contains("core 999"), "{line}");
}

#[test]
fn systemd_hears_of_recovery_readiness_and_shutdown() {
    let directory = scratch_directory();
    let path = directory.path().join("notify");
    let systemd = UnixDatagram::bind(&path).unwrap();
    systemd.set_nonblocking(true).unwrap();
    let mut broker = Broker::stopped();
    let variable = ("NOTIFY_SOCKET".into(), path.to_str().unwrap().into());
    broker.environment.push(variable);
    broker.run();
    broker.terminate();

    let (mut buffer, mut heard) = ([0; 256], String::new());
    while let Ok(size) = systemd.recv(&mut buffer) {
        heard += str::from_utf8(&buffer[..size]).unwrap();
    }
    let mut states = Vec::from_iter(heard.lines().filter(|line| !line.starts_with("STATUS=")));
    states.dedup();
    assert_eq!(
        states,
        ["EXTEND_TIMEOUT_USEC=30000000", "READY=1", "STOPPING=1"]
    );
}
