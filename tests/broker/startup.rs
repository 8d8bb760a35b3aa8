//! The ready line, and the one line that each reason not to start gets.

use std::fs::{self, Permissions};
use std::io;
use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use rustix::process::Resource;

use crate::support::seccomp::Denial;
use crate::support::{Batch, Broker, wait_for};

#[track_caller]
pub fn assert_refuses_to_start(mut command: Command, words: &[&str]) {
    let mut process = command
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    wait_for("the broker has given up", || process.try_wait().unwrap());
    let output = process.wait_with_output().unwrap();
    let message = String::from_utf8(output.stderr).unwrap();
    assert!(
        matches!(output.status.code(), Some(1 | 2)),
        "{}: {message}",
        output.status
    );
    assert_eq!(
        (output.stdout.len(), message.lines().count()),
        (0, 1),
        "{message}"
    );
    for word in words {
        assert!(message.contains(word), "no {word:?} in: {message}");
    }
}

fn check(result: libc::c_int) -> io::Result<()> {
    if result == 0 {
        Ok(())
    } else {
        Err(io::Error::last_os_error())
    }
}

/// Holds root to file permissions and the locked-memory limit, like any other user.
pub fn unprivileged(mut command: Command) -> Command {
    const CAP_DAC_OVERRIDE: libc::c_ulong = 1;
    const CAP_IPC_LOCK: libc::c_ulong = 14;
    if rustix::process::geteuid().is_root() {
        // SAFETY: the closure only makes system calls, which take plain numbers.
        unsafe {
            command.pre_exec(|| {
                check(libc::prctl(libc::PR_CAPBSET_DROP, CAP_DAC_OVERRIDE))?;
                check(libc::prctl(libc::PR_CAPBSET_DROP, CAP_IPC_LOCK))
            })
        };
    }
    command
}

#[test]
fn one_line_on_stdout_says_that_it_is_ready() {
    let mut broker = Broker::stopped();
    broker.arguments = ["--node-id", "7"].map(String::from).into();
    broker.run();
    let mut client = broker.client();
    let partition = client.new_partition(&[]);
    client.produce(&partition, &Batch::of(["a"]));
    assert_eq!(
        client.describe_topic(&partition.topic.name).partitions[0].leader_id,
        7
    );
    broker.terminate();

    let (printed, version) = (broker.stdout(), env!("CARGO_PKG_VERSION"));
    let expected = format!(
        "Skidway {version} is ready on {} (node 7, 2 cores, data in {}",
        broker.address,
        broker.data_dir().display()
    );
    assert!(
        printed.starts_with(&expected) && printed.lines().count() == 1,
        "{printed}"
    );
}

#[test]
fn a_port_in_use() {
    let mut broker = Broker::stopped();
    let other_program = TcpListener::bind(broker.address).unwrap();
    broker.address = other_program.local_addr().unwrap();
    assert_refuses_to_start(
        broker.command(),
        &[&broker.address.to_string(), "in use", "--listen"],
    );
}

/// Both would set SO_REUSEPORT, and so could share the port without a word.
#[test]
fn a_port_in_use_by_another_broker() {
    let first = Broker::start_with(&[]);
    let mut second = Broker::stopped();
    second.address = first.address;
    assert_refuses_to_start(second.command(), &[&first.address.to_string(), "in use"]);
}

#[test]
fn a_data_directory_in_use() {
    let mut broker = Broker::start_with(&[]);
    let mut client = broker.client();
    let partition = client.new_partition(&[]);
    broker.address.set_port(0);
    assert_refuses_to_start(
        broker.command(),
        &[broker.data_dir().to_str().unwrap(), "--data-dir"],
    );
    assert_eq!(
        client.produce(&partition, &Batch::of(["the first broker carries on"])),
        0
    );
}

#[test]
fn an_unwritable_data_directory() {
    let broker = Broker::stopped();
    fs::create_dir(broker.data_dir()).unwrap();
    fs::set_permissions(broker.data_dir(), Permissions::from_mode(0o555)).unwrap();
    assert_refuses_to_start(
        unprivileged(broker.command()),
        &[broker.data_dir().to_str().unwrap(), "denied", "--data-dir"],
    );
}

#[test]
fn a_data_directory_that_is_a_file() {
    let broker = Broker::stopped();
    fs::write(broker.data_dir(), "precious").unwrap();
    assert_refuses_to_start(broker.command(), &[broker.data_dir().to_str().unwrap()]);
    assert_eq!(fs::read_to_string(broker.data_dir()).unwrap(), "precious");
}

#[test]
fn a_missing_core() {
    let mut broker = Broker::stopped();
    broker.cores.push(999);
    assert_refuses_to_start(broker.command(), &["999", "--cores"]);
}

#[test]
fn io_uring_demanded_and_denied() {
    let mut broker = Broker::stopped();
    broker.set("skidway.io", "uring");
    broker.denials.push(Denial::of_io_uring());
    assert_refuses_to_start(broker.command(), &["skidway.io", "io_uring", "seccomp"]);
}

#[test]
fn io_uring_demanded_with_too_little_locked_memory() {
    let mut broker = Broker::stopped();
    broker.set("skidway.io", "uring");
    broker.limits.push((Resource::Memlock, 64 << 10));
    assert_refuses_to_start(
        unprivileged(broker.command()),
        &["skidway.io", "locked memory", "ulimit -l"],
    );
}

#[test]
fn a_host_that_does_not_exist() {
    let mut broker = Broker::stopped();
    broker.set("skidway.io", "epoll");
    assert_refuses_to_start(broker.command(), &["skidway.io", "auto, uring, portable"]);
}
