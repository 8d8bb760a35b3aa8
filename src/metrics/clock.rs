//! The monotonic clock. A reading costs more than all else that is recorded, so it is shared.

use std::cell::Cell;

use rustix::time::{ClockId, clock_gettime};

use crate::ids::Timestamp;

/// Nanoseconds since the machine started, the same on every core.
pub type Moment = u64;

thread_local! {
    static LATEST: Cell<Moment> = const { Cell::new(0) };
    /// How far the time of day was ahead of this clock, when they were last compared.
    static AHEAD: Cell<u64> = const { Cell::new(0) };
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

/// The moment of a stamp in nanoseconds since 1970, which was taken before `now`.
#[inline]
pub(super) fn moment_of(stamp: u64, now: Moment) -> Moment {
    const PLAUSIBLE_AGE: u64 = 2_000_000;
    match stamp.wrapping_sub(AHEAD.get()) {
        moment if now.wrapping_sub(moment) < PLAUSIBLE_AGE => moment,
        // The time of day may have been set.
        _ => stamp.saturating_sub(compare_clocks()).min(now),
    }
}

pub(super) fn time_of_day(moment: Moment) -> Timestamp {
    Timestamp((moment.wrapping_add(compare_clocks()) / 1_000_000) as i64)
}

/// Tries again if the thread lost its CPU between the readings.
#[cold]
fn compare_clocks() -> u64 {
    const CLOSE: u64 = 2000;
    for _ in 0..3 {
        let before = read(ClockId::Monotonic);
        AHEAD.set(read(ClockId::Realtime).wrapping_sub(before));
        if read(ClockId::Monotonic) - before < CLOSE {
            break;
        }
    }
    AHEAD.get()
}

pub(super) fn thread_cpu_nanoseconds() -> u64 {
    read(ClockId::ThreadCPUTime)
}

#[inline]
fn read(clock: ClockId) -> u64 {
    let time = clock_gettime(clock);
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}
