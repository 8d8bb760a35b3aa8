//! The task that does a core's I/O between the turns of the others, and sleeps when none can run.

use std::cell::Cell;
use std::rc::Rc;
use std::time::{Duration, Instant};

use super::purge::Purge;
use super::start::Main;
use super::tasks::{self, Spare, Tasks};
use super::{deadlines, senders};
use crate::host::disk::Priority;

/// A request wakes a writer, which should queue its write before more requests are read.
const PASSES_PER_TURN: usize = 3;
/// No further pass begins after this long.
const LONG_TURN: Duration = Duration::from_micros(100);

/// What the driver needs of a host.
pub trait Reactor {
    /// Gets the queued I/O going, and wakes the tasks whose I/O is ready. Given a time, it first
    /// sleeps until there are some, or the inbox's event is written to, or that time has come.
    async fn turn(&mut self, tasks: &Tasks, sleep_until: Option<Instant>);
    fn has_unsubmitted(&self) -> bool;
    /// Polls each runnable task of normal priority once.
    async fn run_tasks(&mut self);
    /// Follows a turn that leaves a background task runnable. Those get a sixth of a busy core.
    async fn run_background(&mut self, tasks: &Tasks);
}

/// Runs the core until `main` ends.
pub async fn drive(mut reactor: impl Reactor, tasks: &'static Tasks, main: Main) {
    let is_done = Rc::new(Cell::new(false));
    let has_ended = is_done.clone();
    tasks::spawn(Priority::Normal, async move {
        main().await;
        has_ended.set(true);
    });
    let (mut spare, mut purge) = (Spare::default(), Purge::new());
    deadlines::note_activity();
    while !is_done.get() {
        tasks.wake_other_cores();
        let sleeps = !senders::are_waiting() && tasks.prepare_to_sleep();
        (reactor.turn(tasks, sleeps.then(deadlines::next_tick))).await;

        tasks.schedule_woken(&mut spare);
        let now = Instant::now();
        deadlines::tick_if_due(now);
        purge.run_if_due(now);
        for pass in 0..PASSES_PER_TURN {
            let is_due = || reactor.has_unsubmitted() || now.elapsed() > LONG_TURN;
            if !tasks.has_runnable(Priority::Normal) || pass > 0 && is_due() {
                break;
            }
            reactor.run_tasks().await;
        }
        if tasks.has_runnable(Priority::Background) {
            reactor.run_background(tasks).await;
        }
        senders::end_turn(now);
    }
    tasks.wake_other_cores();
}
