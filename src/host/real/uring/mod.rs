//! A core on io_uring, and the only importer of glommio.
//!
//! glommio runs the core's tasks. Its reactor makes a dozen system calls for each sleep, so it is
//! left unused: the driver submits all I/O to a ring of our own and sleeps there.

pub mod file;
mod handoff;
pub mod obstacle;
mod queues;
mod ring;

use std::cell::Cell;
use std::os::fd::AsRawFd;
use std::rc::Rc;
use std::time::{Duration, Instant};

use futures_lite::future::yield_now;
use glommio::{LocalExecutorBuilder, Placement, PoolPlacement};
use io_uring::opcode;
use io_uring::types::{Fd, Timespec};

use super::driver::{Reactor, drive};
use super::start::Main;
use super::tasks::{self, Inbox, Tasks};
use crate::host::disk::Priority;
use obstacle::Obstacle;
pub use queues::Queues;
use ring::Ring;
pub use ring::Watch;

/// glommio's own rings carry nothing but its timers.
const IDLE_RING_DEPTH: usize = 16;
/// When its timer has fired, glommio may park although tasks are runnable.
const NEVER: Duration = Duration::from_secs(100 * 365 * 24 * 3600);

/// Sets the core up, and then runs what `await_main` gives.
pub fn run(inbox: Inbox, await_main: impl FnOnce() -> Option<Main>) -> Result<(), Obstacle> {
    obstacle::check_kernel()?;
    let ring = Ring::for_this_thread().map_err(Obstacle::of)?;
    obstacle::check_locked_memory()?;
    let executor = LocalExecutorBuilder::new(Placement::Unbound)
        .io_memory(0)
        .ring_depth(IDLE_RING_DEPTH)
        .preempt_timer(NEVER)
        .blocking_thread_pool_placement(PoolPlacement::Unbound(1))
        .make()
        .map_err(|error| Obstacle::of(error.into()))?;
    let Some(main) = await_main() else {
        return Ok(());
    };
    executor.run(async {
        let (ring, queues) = (ring.make_current(), &*Box::leak(Box::new(Queues::new())));
        let tasks = Tasks::install(inbox, tasks::Queues::Uring(queues));
        await_event(ring, tasks);
        let alarm = Rc::default();
        let reactor = Uring {
            ring,
            queues,
            alarm,
        };
        drive(reactor, tasks, main).await;
    });
    // The process is about to exit. Dropping the executor would run the destructors of its
    // unfinished tasks, which expect a live core.
    std::mem::forget(executor);
    Ok(())
}

struct Uring {
    ring: &'static Ring,
    queues: &'static Queues,
    /// When the earliest timeout on the ring is due, if one is known to be there.
    alarm: Rc<Cell<Option<Instant>>>,
}

impl Reactor for Uring {
    async fn turn(&mut self, _: &Tasks, sleep_until: Option<Instant>) {
        if let Some(due) = sleep_until {
            self.set_alarm(due);
        }
        self.ring.enter(sleep_until.is_some());
        if sleep_until.is_none() && handoff::yield_if_due() {
            self.ring.enter(false);
        }
        // glommio counts the sleep as work. A queue that wakes after this gets no credit for it.
        glommio::executor().yield_task_queue_now().await;
        self.ring.complete();
    }

    fn has_unsubmitted(&self) -> bool {
        self.ring.has_unsubmitted()
    }

    async fn run_tasks(&mut self) {
        yield_now().await;
    }

    /// On a busy core they get their share from glommio, whenever the driver yields its queue.
    async fn run_background(&mut self, tasks: &Tasks) {
        if !tasks.has_runnable(Priority::Normal) {
            self.queues.stand_back().await;
        }
    }
}

impl Uring {
    fn set_alarm(&self, due: Instant) {
        if self.alarm.get().is_some_and(|set| set <= due) {
            return;
        }
        self.alarm.set(Some(due));
        let left = Rc::new(Timespec::from(
            due.saturating_duration_since(Instant::now()),
        ));
        let (timeout, alarm) = (opcode::Timeout::new(Rc::as_ptr(&left)), self.alarm.clone());
        let forget = move |_| {
            drop(left);
            alarm.update(|set| set.filter(|&set| set != due));
        };
        // SAFETY: the closure owns the time that the entry points to.
        unsafe { self.ring.start(timeout.build(), forget) };
    }
}

/// Keeps a read of the inbox's event on the ring, so that a write to it ends a sleep.
fn await_event(ring: &'static Ring, tasks: &'static Tasks) {
    let (event, mut count) = (Fd(tasks.event().as_raw_fd()), vec![0; size_of::<u64>()]);
    let read = opcode::Read::new(event, count.as_mut_ptr(), count.len() as u32);
    let again = move |_| {
        drop(count);
        await_event(ring, tasks);
    };
    // SAFETY: the closure owns the buffer, and the event is never closed.
    unsafe { ring.start(read.build(), again) };
}
