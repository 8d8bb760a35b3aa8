//! Lets the kernel's worker do a write to the page cache while the core is busy.
//!
//! The worker shares the core's CPU. It runs at once when the core sleeps, but otherwise only
//! when the core's time slice ends, which takes milliseconds.

use std::cell::Cell;
use std::time::{Duration, Instant};

const PATIENCE: Duration = Duration::from_micros(200);

thread_local! {
    /// Present while such a write is in flight.
    static NEXT_YIELD: Cell<Option<Instant>> = const { Cell::new(None) };
}

/// Lasts as long as the write.
pub(super) struct Handoff(());

impl Handoff {
    pub fn begin() -> Self {
        NEXT_YIELD.set(Some(Instant::now()));
        Self(())
    }
}

impl Drop for Handoff {
    fn drop(&mut self) {
        NEXT_YIELD.set(None);
    }
}

/// Follows a submission. Says whether the worker has had a chance to run.
pub(super) fn yield_if_due() -> bool {
    let is_due = NEXT_YIELD.get().is_some_and(|due| due <= Instant::now());
    if is_due {
        std::thread::yield_now();
        NEXT_YIELD.set(Some(Instant::now() + PATIENCE));
    }
    is_due
}
