//! The workers of one generator, and their pinned threads.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use core_affinity::CoreId;

use super::findings::Findings;
use super::plan::Plan;
use super::progress::Reading;
use super::worker::{Step, Worker};
use crate::tools::client::Options;

pub const WATCH_PERIOD: Duration = Duration::from_millis(250);
/// After a failure, members get this long to leave their groups, so that those can be deleted.
const LEAVING_TIME: Duration = Duration::from_secs(5);

pub struct WorkerPool {
    /// Each with its core.
    workers: Vec<(Worker, usize)>,
    halt: Arc<AtomicBool>,
}

impl WorkerPool {
    /// Its threads are those of the plan from `first_thread` on.
    pub fn new(
        plan: &Arc<Plan>,
        first_thread: u32,
        cores: &[usize],
        options: &Options,
    ) -> Result<Self> {
        let halt = Arc::new(AtomicBool::new(false));
        let worker = |(thread, &core)| {
            Ok((
                Worker::new(plan.clone(), thread, options, halt.clone())?,
                core,
            ))
        };
        let workers = (first_thread..)
            .zip(cores)
            .map(worker)
            .collect::<Result<_>>()?;
        Ok(Self { workers, halt })
    }

    pub fn reading(&self) -> Reading {
        self.workers
            .iter()
            .map(|(worker, _)| worker.gauge.get())
            .sum()
    }

    /// Takes the step with each worker on its core. One failure stops all, as does one of `watch`,
    /// which is told of their progress.
    pub fn take_step(
        &mut self,
        step: Step,
        mut watch: impl FnMut(Reading) -> Result<()>,
    ) -> Result<()> {
        let gauges = Vec::from_iter(self.workers.iter().map(|(worker, _)| worker.gauge.clone()));
        let (sender, results) = mpsc::channel();
        thread::scope(|scope| {
            for (worker, id) in &mut self.workers {
                let (sender, id) = (sender.clone(), *id);
                scope.spawn(move || {
                    let pinned = core_affinity::set_for_current(CoreId { id }).then_some(());
                    let pinned = pinned.with_context(|| format!("cannot run on core {id}"));
                    let _ = sender.send(pinned.and_then(|()| worker.take_step(step)));
                });
            }
            drop(sender);
            loop {
                let result = match results.recv_timeout(WATCH_PERIOD) {
                    Ok(result) => result,
                    Err(mpsc::RecvTimeoutError::Timeout) => {
                        watch(gauges.iter().map(|it| it.get()).sum())
                    }
                    Err(mpsc::RecvTimeoutError::Disconnected) => return Ok(()),
                };
                result.inspect_err(|_| self.halt.store(true, Relaxed))?;
            }
        })
    }

    /// `None` if the run did not come to measure.
    pub fn finish(self) -> Option<Findings> {
        let finished = self.workers.into_iter().map(|(worker, _)| worker.finish());
        let (findings, members): (Vec<_>, Vec<_>) = finished.unzip();
        let deadline = Instant::now() + LEAVING_TIME;
        while members.iter().flatten().any(|it| !it.is_finished()) && Instant::now() < deadline {
            thread::sleep(Duration::from_millis(5));
        }
        findings.into_iter().flatten().reduce(Findings::merge)
    }
}
