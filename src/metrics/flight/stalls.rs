//! What a core's thread was doing while it stalled: running, waiting for its CPU, or neither.

use std::cmp::Reverse;

use serde::{Deserialize, Serialize};

use crate::host::kernel::RunQueue;
use crate::ids::Timestamp;
use crate::metrics::{Moment, clock};

pub(super) const LISTED_STALLS: usize = 10;
/// A reading is two system calls, so not every tick takes one.
const READ_EVERY_NANOSECONDS: u64 = 10_000_000;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Stall {
    pub core: usize,
    pub end_ms: Timestamp,
    pub length_us: u64,
    /// About the part of it in which the thread ran.
    pub ran_us: u64,
    /// About the part in which it was ready to run. `None` if the kernel does not say.
    pub waited_us: Option<u64>,
}

impl Stall {
    pub fn start_ms(&self) -> Timestamp {
        self.end_ms.saturating_sub((self.length_us / 1000) as i64)
    }
}

/// A thread's times in nanoseconds, since it started.
#[derive(Clone, Copy)]
pub(super) struct Times {
    pub at: Moment,
    pub ran: u64,
    pub waited: Option<u64>,
}

impl Times {
    fn read(run_queue: &RunQueue) -> Self {
        Self {
            at: clock::now(),
            ran: clock::thread_cpu_nanoseconds(),
            waited: run_queue.waited_nanoseconds(),
        }
    }

    pub fn since(self, earlier: Self) -> Self {
        Self {
            at: self.at.saturating_sub(earlier.at),
            ran: self.ran.saturating_sub(earlier.ran),
            waited: (self.waited.zip(earlier.waited)).map(|(now, then)| now.saturating_sub(then)),
        }
    }
}

pub(super) struct StallWatch {
    core: usize,
    run_queue: RunQueue,
    last: Times,
    /// The share of the time that the thread ran, between the last two readings without a stall.
    busy: f64,
    pub longest: Vec<Stall>,
}

impl StallWatch {
    pub fn on_this_thread(core: usize) -> Self {
        let run_queue = RunQueue::of_this_thread();
        Self {
            core,
            last: Times::read(&run_queue),
            run_queue,
            busy: 0.0,
            longest: Vec::new(),
        }
    }

    pub fn times(&self) -> Times {
        Times::read(&self.run_queue)
    }

    /// At each tick, with the nanoseconds of the stall that it ends, if any.
    pub fn tick(&mut self, stall: Option<u64>) {
        if stall.is_none() && clock::now() - self.last.at < READ_EVERY_NANOSECONDS {
            return;
        }
        let now = self.times();
        let spent = now.since(std::mem::replace(&mut self.last, now));
        if let Some(length) = stall {
            let before = (self.busy * spent.at.saturating_sub(length) as f64) as u64;
            self.longest.push(Stall {
                core: self.core,
                end_ms: clock::time_of_day(now.at),
                length_us: length / 1000,
                ran_us: spent.ran.saturating_sub(before).min(length) / 1000,
                waited_us: spent.waited.map(|waited| waited.min(length) / 1000),
            });
            keep_longest(&mut self.longest, LISTED_STALLS);
        } else {
            self.busy = spent.ran as f64 / spent.at.max(1) as f64;
        }
    }
}

pub(super) fn keep_longest(stalls: &mut Vec<Stall>, most: usize) {
    stalls.sort_by_key(|stall| Reverse(stall.length_us));
    stalls.truncate(most);
}
