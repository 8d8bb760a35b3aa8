//! The monotonic clock. A reading costs more than all else that is recorded, so it is shared.

use std::cell::Cell;

use rustix::time::{ClockId, clock_gettime};

/// Nanoseconds since the machine started, the same on every core.
pub type Moment = u64;

thread_local! {
    static LATEST: Cell<Moment> = const { Cell::new(0) };
}

#[inline]
pub fn now() -> Moment {
    let now = read(ClockId::Monotonic);
    LATEST.set(now);
    now
}

/// This thread's latest reading. A connection takes one whenever it wakes.
#[inline]
pub fn recent() -> Moment {
    LATEST.get()
}

pub(super) fn thread_cpu_nanoseconds() -> u64 {
    read(ClockId::ThreadCPUTime)
}

#[inline]
fn read(clock: ClockId) -> u64 {
    let time = clock_gettime(clock);
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}
