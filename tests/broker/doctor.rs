//! `skidway doctor`, on a machine that is fit and on ones that are not.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use rustix::process::{Resource, Rlimit, setrlimit};

use crate::startup::unprivileged;
use crate::support::scratch_directory;
use crate::support::seccomp::Denial;

fn doctor(data_dir: &Path, arguments: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_skidway"));
    command.args(["doctor", "--data-dir"]).arg(data_dir);
    command.args(arguments);
    command
}

fn limited(mut command: Command, resource: Resource, limit: u64) -> Command {
    let (current, maximum) = (Some(limit), Some(limit));
    // SAFETY: the closure makes one system call and allocates nothing.
    unsafe { command.pre_exec(move || Ok(setrlimit(resource, Rlimit { current, maximum })?)) };
    command
}

/// The exit code, and the report with single spaces between its columns.
fn run(mut command: Command) -> (Option<i32>, Vec<String>) {
    let output = command.output().unwrap();
    let report = String::from_utf8(output.stdout).unwrap();
    let squeeze = |line: &str| Vec::from_iter(line.split_whitespace()).join(" ");
    (output.status.code(), report.lines().map(squeeze).collect())
}

#[track_caller]
fn assert_line(report: &[String], start: &str, word: &str) {
    let matches = |line: &String| line.starts_with(start) && line.contains(word);
    assert!(report.iter().any(matches), "{start}, {word}: {report:#?}");
}

#[test]
fn a_fit_machine_is_measured_and_left_as_it_was() {
    let directory = scratch_directory();
    let most_of_the_memory = (crate::sizing::usable_memory() / 8 * 7).to_string();
    let command = doctor(
        &directory.path().join("new/data"),
        &["--memory", &most_of_the_memory],
    );
    let (code, report) = run(limited(command, Resource::Nofile, 1024));
    assert_eq!(code, Some(0), "{report:#?}");
    assert_line(&report, "ok io the ", " host: ");
    assert_line(&report, "warn memory", "--memory");
    assert_line(&report, "warn open files", "LimitNOFILE");
    assert_line(&report, "", "MiB/s");
    assert_line(&report, "", "sync time median");
    assert_eq!(fs::read_dir(directory.path()).unwrap().count(), 0);
}

#[test]
fn a_machine_without_io_uring_and_direct_io_is_fit_with_warnings() {
    let directory = scratch_directory();
    let mut command = doctor(directory.path(), &["--override", "skidway.io=auto"]);
    Denial::of_io_uring().impose(&mut command);
    Denial::of_direct_io().impose(&mut command);
    let (code, report) = run(command);
    assert_eq!(code, Some(0), "{report:#?}");
    assert_line(&report, "warn io the portable host", "seccomp");
    assert_line(&report, "warn file system", "buffered");
    assert_line(&report, "", "sync time median");
}

#[test]
fn missing_keys_and_secrets_fail() {
    let directory = scratch_directory();
    let mut command = doctor(directory.path(), &["--listen", "SSL://127.0.0.1:0"]);
    // Too many cores end the checks before the disk is measured.
    command.args(["--cores", "999"]).current_dir(&directory);
    for setting in [
        "ssl.keystore.location",
        "skidway.cluster.secret.file",
        "skidway.users.dir",
    ] {
        command.args(["--override", &format!("{setting}=absent")]);
    }
    let (code, report) = run(command);
    for subject in ["listener", "secret", "users"] {
        assert_line(&report, &format!("FAIL {subject}"), "absent");
    }
    assert_eq!(code, Some(1));
}

#[test]
fn memory_is_no_place_for_the_data() {
    let small = ["--override", "skidway.disk.reserve.bytes=0"];
    let mut command = doctor(Path::new("/dev/shm/skidway-absent"), &small);
    command.args(["--override", "skidway.journal.bytes=1M"]);
    assert_line(&run(command).1, "warn file system tmpfs", "ext4 or XFS");
}

#[test]
fn whatever_would_stop_the_broker_fails_with_its_remedy() {
    let (directory, read_only) = (scratch_directory(), scratch_directory());
    fs::set_permissions(read_only.path(), Permissions::from_mode(0o555)).unwrap();
    let with = |arguments: &[&str]| doctor(directory.path(), arguments);
    let no_room = ["--override", "skidway.disk.reserve.bytes=9000T"];
    let uring = ["--override", "skidway.io=uring"];
    let little_locked = limited(with(&uring), Resource::Memlock, 64 << 10);
    let few_files = limited(with(&no_room), Resource::Nofile, 60);
    let not_ours = unprivileged(doctor(read_only.path(), &[]));
    let mut no_io_uring = with(&uring);
    Denial::of_io_uring().impose(&mut no_io_uring);
    for (command, subject, remedy) in [
        (with(&["--cores", "999"]), "cores", "--cores"),
        (with(&["--memory", "900T"]), "memory", "--memory"),
        (with(&no_room), "volume", "skidway.disk.reserve.bytes"),
        (with(&no_room), "space", "skidway.disk.reserve.bytes"),
        (little_locked, "io", "ulimit -l"),
        (few_files, "open files", "ulimit -n"),
        (not_ours, "directory", "--data-dir"),
        (no_io_uring, "io", "seccomp"),
    ] {
        let (code, report) = run(command);
        assert_line(&report, &format!("FAIL {subject}"), remedy);
        assert_eq!(code, Some(1), "{report:#?}");
    }
}
