//! Starts one thread for each core, on the host that suits the machine.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, OnceLock, mpsc};
use std::thread;

use anyhow::{Context, Result, anyhow, bail};
use futures_util::future::LocalBoxFuture;

use super::tasks::Inbox;
use super::uring::obstacle::Obstacle;
use super::{Io, IoKind, Reason, portable, threads, uring};
use crate::host::side::lock;

/// A core's first task. The core stops when it ends.
pub type Main = Box<dyn FnOnce() -> LocalBoxFuture<'static, ()> + Send>;

static CHOSEN: OnceLock<Io> = OnceLock::new();
static ARE_PINNED: AtomicBool = AtomicBool::new(true);
static PREPARED: Mutex<Vec<Prepared>> = Mutex::new(Vec::new());

/// A core that has all that it needs, and waits for its first task. It ends if this is dropped.
struct Prepared {
    cpu: usize,
    main: mpsc::Sender<Main>,
}

/// The CPUs that this process may run on.
pub fn allowed_cpus() -> Vec<usize> {
    let cpus = core_affinity::get_core_ids().unwrap_or_default();
    cpus.into_iter().map(|cpu| cpu.id).collect()
}

/// Chooses this process's host, which is io_uring where that works unless another is `wanted`.
///
/// Limits apply to all cores together, so the only sure test is to set them all up.
/// Unless they `are_pinned`, `cpus` only tell the cores apart.
pub fn prepare_cores(
    cpus: &[usize],
    are_pinned: bool,
    wanted: Option<IoKind>,
) -> Result<&'static Io> {
    ARE_PINNED.store(are_pinned, Relaxed);
    let prepare_all = |kind| Result::from_iter(cpus.iter().map(|&cpu| prepare(cpu, kind)));
    let io = |kind, reason, cause| Io {
        kind,
        reason,
        cause,
    };
    let kind = wanted.unwrap_or(IoKind::Uring);
    let setting = format!("skidway.io is {}", kind.name());
    let (cores, io): (Vec<_>, _) = match (prepare_all(kind), wanted) {
        (Ok(cores), Some(_)) => (cores, io(kind, Reason::Setting, setting)),
        (Ok(cores), None) => {
            let cause = "io_uring is available".into();
            (cores, io(kind, Reason::Available, cause))
        }
        (Err(error), _) => {
            let Obstacle { reason, cause } = anyhow::Error::downcast(error)?;
            if wanted.is_some() {
                bail!("{setting}, but {cause}; with skidway.io=auto the broker runs without it");
            }
            let kind = IoKind::Portable;
            (prepare_all(kind)?, io(kind, reason, cause))
        }
    };
    *lock(&PREPARED) = cores;
    Ok(CHOSEN.get_or_init(|| io))
}

/// What [`prepare_cores`] chose. A simulation has neither host.
pub fn chosen_io() -> Option<&'static Io> {
    CHOSEN.get()
}

pub fn start_core<F: Future<Output = ()> + 'static>(
    cpu: usize,
    main: impl FnOnce() -> F + Send + 'static,
) -> Result<()> {
    let io = chosen_io().context("the cores have not been prepared")?;
    let prepared = lock(&PREPARED).extract_if(.., |it| it.cpu == cpu).next();
    let core = prepared.map_or_else(|| prepare(cpu, io.kind), Ok)?;
    let sent = core.main.send(Box::new(|| Box::pin(main())));
    sent.map_err(|_| anyhow!("a core's thread ended early"))
}

fn prepare(cpu: usize, kind: IoKind) -> Result<Prepared> {
    let ((report, outcome), (main, given)) = (mpsc::channel(), mpsc::channel());
    let run = move || {
        let await_main = || report.send(Ok(())).ok().and_then(|()| given.recv().ok());
        if let Err(error) = run_core(cpu, kind, await_main) {
            drop(report.send(Err(error)));
        }
    };
    thread::Builder::new()
        .name(format!("core-{cpu}"))
        .spawn(run)
        .context("cannot start a core's thread")?;
    outcome.recv().context("a core's thread ended early")??;
    Ok(Prepared { cpu, main })
}

fn run_core(cpu: usize, kind: IoKind, await_main: impl FnOnce() -> Option<Main>) -> Result<()> {
    if ARE_PINNED.load(Relaxed)
        && !core_affinity::set_for_current(core_affinity::CoreId { id: cpu })
    {
        bail!("cannot pin a thread to core {cpu}; choose others with --cores");
    }
    threads::start_blocking_threads().context("cannot start a core's blocking threads")?;
    let inbox = Inbox::new().context("cannot start a core")?;
    match kind {
        IoKind::Uring => Ok(uring::run(inbox, await_main)?),
        IoKind::Portable => portable::run(inbox, await_main),
    }
}
