//! The subcommands that talk to a broker or read its files.

mod admin;
mod connections;
mod dump;
mod groups;
mod kafka_flags;
mod queues;
mod reading;
mod records;
mod sizes;

use std::io::Write;
use std::process::{Command, Output, Stdio};

use crate::support::Broker;

/// `skidway` with the words of `line` as its arguments.
fn command(line: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_skidway"));
    command
        .args(line.split(' '))
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    command
}

#[track_caller]
fn stdout_of_success(output: Output) -> String {
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    String::from_utf8(output.stdout).unwrap()
}

#[track_caller]
fn assert_failure(output: Output, cause: &str) {
    let stderr = String::from_utf8_lossy(&output.stderr);
    assert!(
        matches!(output.status.code(), Some(1 | 2)),
        "{}: {stderr}",
        output.status
    );
    assert!(stderr.contains(cause), "expected {cause:?} in: {stderr}");
}

pub struct Cli<'a>(pub &'a Broker);

impl Cli<'_> {
    fn command(&self, line: &str) -> Command {
        command(&format!("{line} --bootstrap-server {}", self.0.address))
    }

    fn feed(&self, line: &str, input: &[u8]) -> Output {
        let mut child = self.command(line).stdin(Stdio::piped()).spawn().unwrap();
        // A command that refuses its arguments reads nothing.
        let _ = child.stdin.take().unwrap().write_all(input);
        child.wait_with_output().unwrap()
    }

    #[track_caller]
    pub fn ok(&self, line: &str) -> String {
        stdout_of_success(self.feed(line, b""))
    }

    /// What a command prints that then exits with 1.
    #[track_caller]
    pub fn complaint(&self, line: &str) -> String {
        let output = self.feed(line, b"");
        assert_eq!(output.status.code(), Some(1), "{output:?}");
        String::from_utf8(output.stdout).unwrap()
    }

    #[track_caller]
    pub fn json(&self, line: &str) -> serde_json::Value {
        serde_json::from_str(&self.ok(&format!("{line} --json"))).unwrap()
    }

    #[track_caller]
    pub fn fails(&self, line: &str, cause: &str) {
        assert_failure(self.feed(line, b""), cause);
    }
}
