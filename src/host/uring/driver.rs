//! The task that does a core's I/O between the turns of the others, and sleeps when none can run.

use std::cell::Cell;
use std::rc::Rc;
use std::time::{Duration, Instant};

use futures_lite::future::yield_now;
use io_uring::opcode;
use io_uring::types::{Fd, Timespec};

use super::purge::Purge;
use super::ring::Ring;
use super::tasks::{Spare, Tasks};
use super::{deadlines, handoff, senders};
use crate::host::disk::Priority;

/// A request wakes a writer, which should queue its write before more requests are read.
const PASSES_PER_TURN: usize = 3;
/// No further pass begins after this long.
const LONG_TURN: Duration = Duration::from_micros(100);

pub(super) async fn drive(ring: &'static Ring, tasks: &'static Tasks, is_done: &Cell<bool>) {
    let (alarm, mut spare) = (Rc::new(Cell::new(None)), Spare::default());
    let mut purge = Purge::new();
    await_event(ring, tasks);
    deadlines::note_activity();
    while !is_done.get() {
        tasks.wake_other_cores();
        let sleeps = !senders::are_waiting() && tasks.prepare_to_sleep();
        if sleeps {
            set_alarm(ring, &alarm, deadlines::next_tick());
        }
        ring.enter(sleeps);
        if !sleeps && handoff::yield_if_due() {
            ring.enter(false);
        }
        // glommio counts the sleep as work. A queue that wakes after this gets no credit for it.
        glommio::executor().yield_task_queue_now().await;

        ring.complete();
        tasks.schedule_woken(&mut spare);
        let now = Instant::now();
        deadlines::tick_if_due(now);
        purge.run_if_due(now);
        for pass in 0..PASSES_PER_TURN {
            let is_due = || ring.has_unsubmitted() || now.elapsed() > LONG_TURN;
            if !tasks.has_runnable(Priority::Normal) || pass > 0 && is_due() {
                break;
            }
            yield_now().await;
        }
        if !tasks.has_runnable(Priority::Normal) && tasks.has_runnable(Priority::Background) {
            tasks.stand_back().await;
        }
        senders::end_turn(now);
    }
    tasks.wake_other_cores();
}

/// Keeps a read of the inbox's event on the ring, so that a write to it ends a sleep.
fn await_event(ring: &'static Ring, tasks: &'static Tasks) {
    let mut count = vec![0; size_of::<u64>()];
    let read = opcode::Read::new(Fd(tasks.event()), count.as_mut_ptr(), count.len() as u32);
    let again = move |_| {
        drop(count);
        await_event(ring, tasks);
    };
    // SAFETY: the closure owns the buffer, and the event is never closed.
    unsafe { ring.start(read.build(), again) };
}

/// `alarm` is when the earliest timeout on the ring is due, if one is known to be there.
fn set_alarm(ring: &Ring, alarm: &Rc<Cell<Option<Instant>>>, due: Instant) {
    if alarm.get().is_some_and(|set| set <= due) {
        return;
    }
    alarm.set(Some(due));
    let left = Rc::new(Timespec::from(
        due.saturating_duration_since(Instant::now()),
    ));
    let (timeout, alarm) = (opcode::Timeout::new(Rc::as_ptr(&left)), alarm.clone());
    let forget = move |_| {
        drop(left);
        alarm.update(|set| set.filter(|&set| set != due));
    };
    // SAFETY: the closure owns the time that the entry points to.
    unsafe { ring.start(timeout.build(), forget) };
}
