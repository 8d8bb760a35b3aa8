//! One pinned executor for each core.

use std::cell::Cell;
use std::fmt::Display;
use std::rc::Rc;
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use anyhow::{Context, anyhow, bail};
use glommio::{LocalExecutorBuilder, Placement, PoolPlacement};
use rustix::process::{Resource, getrlimit};

use super::ring::Ring;
use super::tasks::{self, Tasks};
use super::{driver, threads};
use crate::host::disk::Priority;

const MIN_LOCKED_MEMORY: u64 = 512 << 10;
/// glommio's own rings carry nothing but its timers.
const IDLE_RING_DEPTH: usize = 16;
/// When its timer has fired, glommio may park although tasks are runnable.
const NEVER: Duration = Duration::from_secs(100 * 365 * 24 * 3600);

/// The CPUs that this process may run on.
pub fn allowed_cpus() -> Vec<usize> {
    let cpus = core_affinity::get_core_ids().unwrap_or_default();
    cpus.into_iter().map(|cpu| cpu.id).collect()
}

pub fn start_core<F: Future<Output = ()> + 'static>(
    cpu: usize,
    main: impl FnOnce() -> F + Send + 'static,
) -> anyhow::Result<()> {
    check_locked_memory()?;
    let (report, started) = mpsc::channel();
    let run = move || {
        let on_start = || drop(report.send(Ok(())));
        if let Err(error) = run_core(cpu, on_start, main) {
            drop(report.send(Err(error)));
        }
    };
    thread::Builder::new()
        .name(format!("core-{cpu}"))
        .spawn(run)
        .context("cannot start a core's thread")?;
    started.recv().context("a core's thread ended early")?
}

fn run_core<F: Future<Output = ()> + 'static>(
    cpu: usize,
    on_start: impl FnOnce(),
    main: impl FnOnce() -> F + 'static,
) -> anyhow::Result<()> {
    if !core_affinity::set_for_current(core_affinity::CoreId { id: cpu }) {
        bail!("cannot pin a thread to core {cpu}; choose others with --cores");
    }
    let ring = Ring::install().map_err(unusable)?;
    let executor = LocalExecutorBuilder::new(Placement::Unbound)
        .io_memory(0)
        .ring_depth(IDLE_RING_DEPTH)
        .preempt_timer(NEVER)
        .blocking_thread_pool_placement(PoolPlacement::Unbound(1))
        .make()
        .map_err(unusable)?;
    threads::start_blocking_threads().context("cannot start a core's blocking threads")?;
    let outcome = executor.run(async {
        let tasks = Tasks::install().context("cannot start a core")?;
        on_start();
        let is_done = Rc::new(Cell::new(false));
        let has_ended = is_done.clone();
        tasks::spawn(Priority::Normal, async move {
            main().await;
            has_ended.set(true);
        });
        driver::drive(ring, tasks, &is_done).await;
        Ok(())
    });
    // The process is about to exit. Dropping the executor would run the destructors of its
    // unfinished tasks, which expect a live core.
    std::mem::forget(executor);
    outcome
}

pub fn check_locked_memory() -> anyhow::Result<()> {
    match getrlimit(Resource::Memlock).current {
        Some(limit) if limit < MIN_LOCKED_MEMORY => bail!(
            "io_uring needs {} KiB of locked memory and the limit is {} KiB; \
             raise it with `ulimit -l` or systemd's LimitMEMLOCK",
            MIN_LOCKED_MEMORY >> 10,
            limit >> 10
        ),
        _ => Ok(()),
    }
}

fn unusable(error: impl Display) -> anyhow::Error {
    anyhow!(
        "cannot use io_uring ({}); it needs Linux 5.10 or later, the sysctl \
         kernel.io_uring_disabled at 0, a seccomp profile that allows it, and enough \
         locked memory (`ulimit -l`)",
        error.to_string().lines().next().unwrap_or_default()
    )
}
