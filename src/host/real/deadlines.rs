//! A core's deadline queue. It is looked at on each tick: often while the core is busy, and
//! seldom while it is idle.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::pin::Pin;
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

const BUSY_TICK: Duration = Duration::from_millis(1);
const SLOW_TICK: Duration = Duration::from_millis(20);
/// How many ticks without activity make a core idle.
const TICKS_UNTIL_IDLE: u32 = 200;

type Key = (Instant, u64);

#[derive(Default)]
struct Deadlines {
    queue: RefCell<BTreeMap<Key, Waker>>,
    next_id: Cell<u64>,
    busy_ticks_left: Cell<u32>,
    last_tick: Cell<Option<Instant>>,
    next_tick: Cell<Option<Instant>>,
    on_tick: Cell<Option<fn(Duration)>>,
}

thread_local! {
    static DEADLINES: Deadlines = Deadlines::default();
}

/// From now on `report` is told how late each of this core's ticks is.
pub fn report_lateness_to(report: fn(Duration)) {
    DEADLINES.with(|deadlines| deadlines.on_tick.set(Some(report)));
}

/// Says that clients are waiting on this core, so that it ticks quickly for a while.
pub fn note_activity() {
    DEADLINES.with(|deadlines| {
        if deadlines.busy_ticks_left.replace(TICKS_UNTIL_IDLE) == 0 {
            let soon = Instant::now() + BUSY_TICK;
            (deadlines.next_tick).update(|due| Some(due.map_or(soon, |due| due.min(soon))));
        }
    });
}

pub(super) fn next_tick() -> Instant {
    DEADLINES.with(|deadlines| deadlines.next_tick.get().unwrap_or_else(Instant::now))
}

pub(super) fn tick_if_due(now: Instant) {
    DEADLINES.with(|deadlines| {
        let due = deadlines.next_tick.get().unwrap_or(now);
        if due <= now {
            deadlines.tick(now, now - due);
        }
    });
}

impl Deadlines {
    fn tick(&self, now: Instant, lateness: Duration) {
        self.last_tick.set(Some(now));
        self.busy_ticks_left.update(|left| left.saturating_sub(1));
        let is_busy = self.busy_ticks_left.get() > 0;
        (self.next_tick).set(Some(now + if is_busy { BUSY_TICK } else { SLOW_TICK }));
        if let Some(report) = self.on_tick.get() {
            report(lateness);
        }
        let mut queue = self.queue.borrow_mut();
        while let Some(first) = queue.first_entry().filter(|first| first.key().0 <= now) {
            first.remove().wake();
        }
    }
}

pub struct Sleep {
    deadline: Instant,
    /// Its id in the queue, and the waker that is there.
    registered: Option<(u64, Waker)>,
}

pub fn sleep_until(deadline: Instant) -> Sleep {
    Sleep {
        deadline,
        registered: None,
    }
}

impl Future for Sleep {
    type Output = ();

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<()> {
        DEADLINES.with(|deadlines| {
            let (deadline, waker) = (self.deadline, context.waker());
            let id = match &self.registered {
                Some(_) if deadlines.last_tick.get() >= Some(deadline) => return Poll::Ready(()),
                // A busy connection polls its timer for each request.
                Some((_, known)) if known.will_wake(waker) => return Poll::Pending,
                Some((id, _)) => *id,
                None if deadline <= Instant::now() => return Poll::Ready(()),
                None => deadlines.next_id.replace(deadlines.next_id.get() + 1),
            };
            (deadlines.queue.borrow_mut()).insert((deadline, id), waker.clone());
            self.registered = Some((id, waker.clone()));
            Poll::Pending
        })
    }
}

impl Drop for Sleep {
    fn drop(&mut self) {
        if let Some((id, _)) = self.registered {
            let key = (self.deadline, id);
            let _ = DEADLINES.try_with(|deadlines| deadlines.queue.borrow_mut().remove(&key));
        }
    }
}
