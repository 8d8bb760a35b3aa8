//! The run's side of an agent: its process, its clock and its reports.

use std::io::BufReader;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail, ensure};
use rustix::process::{Pid, Signal, kill_process_group, setsid};

use super::{Order, Report, VERSION, receive, send};
use crate::tools::loadgen::findings::Findings;
use crate::tools::loadgen::pacing;
use crate::tools::loadgen::plan::Plan;
use crate::tools::loadgen::progress::Reading;
use crate::tools::loadgen::worker::Step;

const LONGEST_SILENCE: Duration = Duration::from_secs(60);
const WATCH_PERIOD: Duration = Duration::from_millis(100);
const CLOCK_READINGS: usize = 8;

/// Fails when the run is to stop.
type GoOn<'a> = &'a dyn Fn() -> Result<()>;

pub struct Agent {
    pub threads: u32,
    pub reading: Reading,
    /// The longest time that an order and its answer took.
    pub round_trip: u64,
    /// From 1, in the order of the flags. The command may hold secrets.
    number: usize,
    process: Child,
    orders: mpsc::Sender<Order>,
    reports: mpsc::Receiver<Result<Report>>,
    heard_at: Instant,
    /// Its clock less ours.
    clock_offset: i64,
    is_busy: bool,
    is_lost: bool,
}

impl Agent {
    /// [`Self::greet`] must follow.
    pub fn start(number: usize, shell_command: &str) -> Result<Self> {
        let mut command = Command::new("sh");
        command
            .args(["-c", shell_command])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped());
        // Ctrl-C must reach only us, so that we can still collect what it has measured.
        // SAFETY: the closure makes one system call and allocates nothing.
        unsafe { command.pre_exec(|| Ok(setsid().map(drop)?)) };
        let mut process = command
            .spawn()
            .with_context(|| format!("cannot start agent {number}"))?;
        let mut input = process.stdin.take().expect("the input is piped");
        let mut output = BufReader::new(process.stdout.take().expect("the output is piped"));
        let ((orders, unsent), (sender, reports)) = (mpsc::channel::<Order>(), mpsc::channel());
        // An agent that takes no orders shows by its silence.
        thread::spawn(move || unsent.iter().try_for_each(|order| send(&mut input, &order)));
        thread::spawn(move || {
            while let Some(report) = receive(&mut output).transpose()
                && sender.send(report).is_ok()
            {}
        });
        Ok(Self {
            threads: 0,
            reading: Reading::default(),
            round_trip: 0,
            number,
            process,
            orders,
            reports,
            heard_at: Instant::now(),
            clock_offset: 0,
            is_busy: false,
            is_lost: false,
        })
    }

    pub fn greet(&mut self, go_on: GoOn) -> Result<()> {
        let number = self.number;
        let Report::Hello {
            version,
            threads: threads @ 1..=10_000,
        } = self.next(go_on)?
        else {
            bail!("agent {number} did not greet");
        };
        ensure!(
            version == VERSION,
            "agent {number} is skidway {version}, and this is {VERSION}"
        );
        self.threads = threads;
        Ok(())
    }

    /// The quickest of several readings errs by at most half its round trip.
    pub fn read_clock(&mut self, go_on: GoOn) -> Result<()> {
        let mut quickest = u64::MAX;
        for _ in 0..CLOCK_READINGS {
            let asked = pacing::now();
            self.order(Order::ReadClock);
            let Report::Clock(theirs) = self.next(go_on)? else {
                bail!("agent {} did not read its clock", self.number);
            };
            let took = pacing::now() - asked;
            self.round_trip = self.round_trip.max(took);
            if took < quickest {
                (quickest, self.clock_offset) =
                    (took, theirs.wrapping_sub(asked + took / 2) as i64);
            }
        }
        Ok(())
    }

    pub fn prepare(&mut self, plan: &Arc<Plan>, first_thread: u32, bootstrap_servers: &[String]) {
        self.is_busy = true;
        self.order(Order::Prepare {
            plan: plan.clone(),
            first_thread,
            bootstrap_servers: bootstrap_servers.into(),
        });
    }

    pub fn begin(&mut self, step: Step) {
        self.is_busy = true;
        self.order(Order::Take(match step {
            Step::Measure { start } => Step::Measure {
                start: start.wrapping_add_signed(self.clock_offset),
            },
            step => step,
        }));
    }

    /// Takes in its reports, waiting a little if `may_wait`. Returns whether it is still busy.
    pub fn poll(&mut self, may_wait: bool) -> Result<bool> {
        let mut wait = if may_wait {
            WATCH_PERIOD
        } else {
            Duration::ZERO
        };
        while self.is_busy
            && let Some(report) = self.try_next(std::mem::take(&mut wait))?
        {
            match report {
                Report::Progress(reading) => self.reading = reading,
                Report::Done(result) => {
                    self.is_busy = false;
                    result.map_err(|error| anyhow!("agent {}: {error}", self.number))?;
                }
                _ => bail!("agent {} spoke out of turn", self.number),
            }
        }
        Ok(self.is_busy)
    }

    /// Ends its step, if it is in one. [`Self::findings`] must follow.
    pub fn finish(&mut self) {
        self.order(Order::Finish);
    }

    pub fn findings(mut self) -> Result<Option<Findings>> {
        ensure!(!self.is_lost, "agent {} has gone", self.number);
        loop {
            if let Report::Findings(findings) = self.next(&|| Ok(()))? {
                return Ok(findings.map(|boxed| *boxed));
            }
        }
    }

    fn order(&mut self, order: Order) {
        self.heard_at = Instant::now();
        let _ = self.orders.send(order);
    }

    fn next(&mut self, go_on: GoOn) -> Result<Report> {
        loop {
            go_on()?;
            if let Some(report) = self.try_next(WATCH_PERIOD)? {
                return Ok(report);
            }
        }
    }

    fn try_next(&mut self, wait: Duration) -> Result<Option<Report>> {
        let number = self.number;
        let failure = match self.reports.recv_timeout(wait) {
            Ok(Ok(report)) => {
                self.heard_at = Instant::now();
                return Ok(Some(report));
            }
            Ok(Err(error)) => error.context(format!("cannot understand agent {number}")),
            Err(mpsc::RecvTimeoutError::Timeout) if self.heard_at.elapsed() < LONGEST_SILENCE => {
                return Ok(None);
            }
            Err(mpsc::RecvTimeoutError::Timeout) => {
                anyhow!("agent {number} has been silent for {LONGEST_SILENCE:?}")
            }
            Err(mpsc::RecvTimeoutError::Disconnected) => anyhow!("agent {number} has ended"),
        };
        self.is_lost = true;
        Err(failure)
    }
}

impl Drop for Agent {
    /// An agent at the far end of the command stops when its input ends.
    fn drop(&mut self) {
        let _ = kill_process_group(Pid::from_child(&self.process), Signal::KILL);
        let _ = self.process.wait();
    }
}
