//! Runs `skidway serve` as a child process.

use std::fs::{self, File};
use std::net::{Ipv4Addr, SocketAddr};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus};
use std::sync::atomic::{AtomicU32, Ordering};

use rustix::process::{Pid, Resource, Rlimit, Signal};
use tempfile::TempDir;

use super::seccomp::Denial;
use super::{Client, scratch_directory, wait_for};

/// Names a running Apache Kafka that `Broker::start` uses instead, to check a test's expectations.
const PEER_VARIABLE: &str = "SKIDWAY_TEST_PEER";

/// Names the host that brokers run on. It is the variable of the setting `skidway.io`, so it also
/// reaches those that `skidway bench` starts.
const HOST_VARIABLE: &str = "SKIDWAY_IO";
pub const HOSTS: [&str; 2] = ["uring", "portable"];

pub fn host_under_test() -> Option<String> {
    (std::env::var(HOST_VARIABLE).ok()).filter(|host| host != "auto")
}

pub fn peer() -> Option<SocketAddr> {
    let address = std::env::var(PEER_VARIABLE).ok()?;
    Some(address.parse().expect("the peer is given as IP:PORT"))
}

/// A data directory, and the process that serves it while there is one. Dropping it removes both.
///
/// The public fields take effect at the next start.
pub struct Broker {
    pub cores: Vec<usize>,
    pub limits: Vec<(Resource, u64)>,
    pub denials: Vec<Denial>,
    pub arguments: Vec<String>,
    pub environment: Vec<(String, String)>,
    pub address: SocketAddr,
    overrides: Vec<(String, String)>,
    directory: TempDir,
    process: Option<Child>,
}

impl Broker {
    pub fn start() -> Self {
        match peer() {
            Some(address) => {
                let mut broker = Self::stopped();
                broker.address = address;
                broker
            }
            None => Self::start_with(&[]),
        }
    }

    pub fn start_with(overrides: &[(&str, &str)]) -> Self {
        let mut broker = Self::stopped();
        for (key, value) in overrides {
            broker.set(key, value);
        }
        broker.run();
        broker
    }

    /// A broker that has never run, on two cores so that requests cross between them.
    pub fn stopped() -> Self {
        let mut broker = Self {
            cores: usable_cores().into_iter().take(2).collect(),
            limits: Vec::new(),
            denials: Vec::new(),
            arguments: Vec::new(),
            environment: Vec::new(),
            address: (private_loopback_address(), 0).into(),
            overrides: Vec::new(),
            directory: scratch_directory(),
            process: None,
        };
        broker.set("skidway.journal.bytes", "1048576");
        broker
    }

    /// Sets an `--override` for the next start.
    pub fn set(&mut self, key: &str, value: &str) {
        self.overrides.retain(|(known, _)| known != key);
        self.overrides.push((key.to_owned(), value.to_owned()));
    }

    /// The command that `run` runs, for tests of start-up errors.
    pub fn command(&self) -> Command {
        let cores: Vec<_> = self.cores.iter().map(usize::to_string).collect();
        let mut command = Command::new(env!("CARGO_BIN_EXE_skidway"));
        command.arg("serve").arg("--data-dir").arg(self.data_dir());
        command.args(["--listen", &self.address.to_string()]);
        command.args(["--cores", &cores.join(",")]);
        command.args(&self.arguments).envs(self.environment.clone());
        for (key, value) in &self.overrides {
            command.args(["--override", &format!("{key}={value}")]);
        }
        for denial in self.denials.clone() {
            denial.impose(&mut command);
        }
        let limits = self.limits.clone();
        let confine = move || {
            for &(resource, limit) in &limits {
                let (current, maximum) = (Some(limit), Some(limit));
                rustix::process::setrlimit(resource, Rlimit { current, maximum })?;
            }
            // An interrupted test run leaves no broker behind.
            Ok(rustix::process::set_parent_process_death_signal(Some(
                Signal::KILL,
            ))?)
        };
        // SAFETY: the closure only makes system calls; it neither allocates nor locks.
        unsafe { command.pre_exec(confine) };
        command
    }

    /// Starts the process and waits until it is ready. Later starts keep the first one's port.
    #[track_caller]
    pub fn run(&mut self) {
        self.spawn();
        self.wait_until_ready();
    }

    pub fn is_running(&self) -> bool {
        self.process.is_some()
    }

    /// Waits for a process that stops by itself.
    #[track_caller]
    pub fn wait_for_exit(&mut self) -> ExitStatus {
        let process = self.process.as_mut().expect("the broker is running");
        let status = wait_for("the broker has exited", || process.try_wait().unwrap());
        self.process = None;
        status
    }

    #[track_caller]
    pub fn spawn(&mut self) {
        assert!(self.process.is_none(), "the broker is already running");
        let stdout = self.directory.path().join("stdout");
        let stderr = File::options()
            .create(true)
            .append(true)
            .open(self.stderr_path());
        let mut command = self.command();
        command
            .stdout(File::create(&stdout).unwrap())
            .stderr(stderr.unwrap());
        self.process = Some(command.spawn().unwrap());
    }

    #[track_caller]
    pub fn wait_until_ready(&mut self) {
        let stdout = self.directory.path().join("stdout");
        let process = self.process.as_mut().expect("the broker is running");
        let line = wait_for("the broker is ready", || {
            assert_eq!(
                process.try_wait().unwrap(),
                None,
                "the broker did not start"
            );
            Some(fs::read_to_string(&stdout).unwrap()).filter(|text| text.ends_with('\n'))
        });
        let address = line
            .split_once(" is ready on ")
            .and_then(|(_, rest)| rest.split([',', ' ']).next());
        self.address = address
            .expect("the ready line names an address")
            .parse()
            .unwrap();
    }

    /// Sends SIGTERM and expects a clean exit.
    #[track_caller]
    pub fn terminate(&mut self) {
        let status = self.stop(Signal::TERM);
        assert!(status.success(), "after SIGTERM: {status}");
    }

    /// `kill -9`.
    #[track_caller]
    pub fn kill(&mut self) {
        self.stop(Signal::KILL);
    }

    #[track_caller]
    pub fn restart(&mut self) {
        self.terminate();
        self.run();
    }

    #[track_caller]
    pub fn kill_and_restart(&mut self) {
        self.kill();
        self.run();
    }

    #[track_caller]
    fn stop(&mut self, signal: Signal) -> ExitStatus {
        let process = self.process.as_mut().expect("the broker is running");
        assert_eq!(
            process.try_wait().unwrap(),
            None,
            "the broker had stopped by itself"
        );
        rustix::process::kill_process(Pid::from_child(process), signal).unwrap();
        self.wait_for_exit()
    }

    pub fn client(&self) -> Client {
        Client::connect(self.address)
    }

    pub fn data_dir(&self) -> PathBuf {
        self.directory.path().join("data")
    }

    /// What the latest run has printed.
    pub fn stdout(&self) -> String {
        fs::read_to_string(self.directory.path().join("stdout")).unwrap()
    }

    /// What all runs have logged.
    pub fn stderr(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.stderr_path()).unwrap_or_default()).into_owned()
    }

    /// A line reaches the log a little after the answer that it belongs to.
    #[track_caller]
    pub fn wait_for_log(&self, text: &str) {
        let what = format!("the log holds {text:?}");
        wait_for(&what, || self.stderr().contains(text).then_some(()));
    }

    fn stderr_path(&self) -> PathBuf {
        self.directory.path().join("stderr")
    }

    pub fn pid(&self) -> Pid {
        Pid::from_child(self.process.as_ref().expect("the broker is running"))
    }

    /// A number that the kernel keeps for the process, such as `("io", "read_bytes")`.
    pub fn statistic(&self, file: &str, name: &str) -> u64 {
        let pid = self.process.as_ref().expect("the broker is running").id();
        let text = fs::read_to_string(format!("/proc/{pid}/{file}")).unwrap();
        let value = text
            .lines()
            .find_map(|line| line.strip_prefix(name)?.strip_prefix(':'));
        value
            .unwrap()
            .split_whitespace()
            .next()
            .unwrap()
            .parse()
            .unwrap()
    }
}

impl Drop for Broker {
    fn drop(&mut self) {
        let mut early_exit = None;
        if let Some(mut process) = self.process.take() {
            early_exit = process.try_wait().unwrap();
            process.kill().unwrap();
            process.wait().unwrap();
        }
        let log = self.stderr();
        if std::thread::panicking() {
            eprintln!("--- the broker's log (exit: {early_exit:?}) ---\n{log}");
        } else {
            assert_eq!(early_exit, None, "the broker stopped by itself:\n{log}");
            assert!(!log.contains("panicked"), "the broker panicked:\n{log}");
        }
    }
}

pub fn usable_cores() -> Vec<usize> {
    let cores = core_affinity::get_core_ids().unwrap();
    cores.into_iter().map(|core| core.id).collect()
}

/// With an address of its own, no other test can take a broker's port while it restarts.
fn private_loopback_address() -> Ipv4Addr {
    static STARTED: AtomicU32 = AtomicU32::new(0);
    let serial = STARTED.fetch_add(1, Ordering::Relaxed);
    let process = std::process::id() % 250 + 1;
    Ipv4Addr::new(
        127,
        process as u8,
        (serial / 250) as u8,
        (serial % 250 + 1) as u8,
    )
}
