//! A core without io_uring: tokio's epoll tells it of sockets, and threads wait for the disk.

mod disk_threads;
pub mod file;
mod queues;
mod watch;

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::task::Poll;
use std::time::{Duration, Instant};

use anyhow::Context;
use futures_lite::future::poll_fn;
use rustix::time::{
    Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, Timespec, timerfd_create,
    timerfd_settime,
};
use tokio::io::Interest;
use tokio::task::coop::unconstrained;

use super::driver::{Reactor, drive};
use super::start::Main;
use super::tasks::{self, Inbox, Tasks};
use crate::host::disk::Priority;
use disk_threads::{DiskThreads, Handoff};
pub use queues::Queues;
pub use watch::Watch;

/// A wait that ends sooner found its events there already, and let no other thread run.
const SHORTEST_SLEEP: Duration = Duration::from_micros(30);
/// A busy core spends this many times as long on other tasks as on those in the background.
const BACKGROUND_RATIO: u32 = 5;

/// Sets the core up, and then runs what `await_main` gives.
pub fn run(inbox: Inbox, await_main: impl FnOnce() -> Option<Main>) -> anyhow::Result<()> {
    let runtime = (tokio::runtime::Builder::new_current_thread().enable_io())
        .build()
        .context("cannot use epoll")?;
    let threads = DiskThreads::start().context("cannot start a core's disk threads")?;
    let _entered = runtime.enter();
    let alarm = Alarm::new().context("cannot make a core's timer")?;
    // SAFETY: the inbox is dropped after this, or never.
    let event = unsafe { Watch::new(inbox.event(), Interest::READABLE) }?;
    let Some(main) = await_main() else {
        return Ok(());
    };
    let queues = &*Box::leak(Box::default());
    let tasks = Tasks::install(inbox, tasks::Queues::Portable(queues));
    let reactor = Epoll {
        queues,
        threads: threads.make_current(),
        handoff: Handoff::new(),
        event,
        alarm,
        background_due: Instant::now(),
    };
    // tokio sees the whole core as one task, and must not make it yield after so many sockets.
    runtime.block_on(unconstrained(drive(reactor, tasks, main)));
    Ok(())
}

struct Epoll {
    queues: &'static Queues,
    threads: &'static DiskThreads,
    handoff: Handoff,
    /// The inbox's. Each write to it is an edge, so it is never read.
    event: Watch,
    alarm: Alarm,
    background_due: Instant,
}

impl Epoll {
    async fn sleep_until(&mut self, tasks: &Tasks, due: Instant) {
        self.alarm.set(due);
        let sleep = poll_fn(|context| {
            // A socket's event wakes its task, and that wakes the driver.
            if tasks.has_runnable(Priority::Normal) || tasks.has_runnable(Priority::Background) {
                return Poll::Ready(());
            }
            if self.alarm.watch.poll_readable(context).is_ready() {
                self.alarm.due = None;
                return Poll::Ready(());
            }
            self.queues.driver.set(Some(context.waker().clone()));
            self.event.poll_readable(context).map(drop)
        });
        sleep.await;
        self.queues.driver.take();
    }
}

impl Reactor for Epoll {
    async fn turn(&mut self, tasks: &Tasks, sleep_until: Option<Instant>) {
        let began = Instant::now();
        match sleep_until {
            Some(due) => self.sleep_until(tasks, due).await,
            // This makes tokio ask epoll once, without waiting.
            None => tokio::task::yield_now().await,
        }
        let now = Instant::now();
        if sleep_until.is_some() && now - began > SHORTEST_SLEEP {
            self.handoff.note_sleep(now);
        }
        if self.handoff.is_due(self.threads, now) {
            tasks.note_awake();
            self.handoff.run(now);
        }
    }

    fn has_unsubmitted(&self) -> bool {
        self.threads.have_queued()
    }

    async fn run_tasks(&mut self) {
        self.queues.run_all(Priority::Normal);
    }

    async fn run_background(&mut self, tasks: &Tasks) {
        let began = Instant::now();
        if !tasks.has_runnable(Priority::Normal) || began >= self.background_due {
            self.queues.run_first(Priority::Background);
            let ended = Instant::now();
            self.background_due = ended + (ended - began) * BACKGROUND_RATIO;
        }
    }
}

/// Ends a sleep at the core's next tick. tokio's timers would be up to 2 ms late, and would have the
/// kernel set one for each sleep, where this is set once for each tick.
struct Alarm {
    watch: Watch,
    timer: OwnedFd,
    /// Present from when it is set until it is seen to have rung.
    due: Option<Instant>,
}

impl Alarm {
    fn new() -> io::Result<Self> {
        let timer = timerfd_create(TimerfdClockId::Monotonic, TimerfdFlags::CLOEXEC)?;
        // SAFETY: the watch's field is dropped before the timer's.
        let watch = unsafe { Watch::new(timer.as_fd(), Interest::READABLE) }?;
        let due = None;
        Ok(Self { watch, timer, due })
    }

    fn set(&mut self, due: Instant) {
        if self.due.is_some_and(|set| set <= due) {
            return;
        }
        self.due = Some(due);
        // Zero would turn it off.
        let left = (due.saturating_duration_since(Instant::now())).max(Duration::from_nanos(1));
        let once = Itimerspec {
            it_interval: Timespec::default(),
            it_value: left.try_into().expect("a tick is near"),
        };
        timerfd_settime(&self.timer, TimerfdTimerFlags::empty(), &once).expect("the time is valid");
    }
}
