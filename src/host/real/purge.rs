//! Gives freed memory back to the kernel.
//!
//! Left to itself the allocator does that only while it is being used, and so soon that each burst
//! of traffic pays for fresh pages.

use std::time::{Duration, Instant};

use mimalloc::sys::mi_option_purge_delay;

const INTERVAL: Duration = Duration::from_secs(15);
/// A longer gap between two turns means that the process was stopped, and not that it was idle.
const LONGEST_TURN: Duration = Duration::from_millis(100);
const HOUR_MS: libc::c_long = 3_600_000;

pub(super) struct Purge {
    last_turn: Instant,
    left: Duration,
}

impl Purge {
    pub fn new() -> Self {
        mimalloc::option_set(mi_option_purge_delay, HOUR_MS);
        Self {
            last_turn: Instant::now(),
            left: INTERVAL,
        }
    }

    pub fn run_if_due(&mut self, now: Instant) {
        let turn = now - std::mem::replace(&mut self.last_turn, now);
        self.left = self.left.saturating_sub(turn.min(LONGEST_TURN));
        if self.left.is_zero() {
            mimalloc::collect(true);
            self.left = INTERVAL;
        }
    }
}
