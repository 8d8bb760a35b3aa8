//! Spreads a scrub's reads evenly over time.

use std::time::{Duration, Instant};

use crate::host;

/// A smaller segment counts as this much, so that thousands of them are not opened in a burst.
pub const LEAST_SEGMENT_BYTES: u64 = 64 << 10;
/// Time that was not used is saved up to this, which is a little more than an idle core's tick.
const SLACK: Duration = Duration::from_millis(25);
const STEP_BYTES: (u64, u64) = (256 << 10, 8 << 20);

/// The default never waits.
#[derive(Clone, Copy, Default)]
pub struct Pace {
    /// In bytes a second.
    pub rate: Option<u64>,
    due: Option<Instant>,
}

impl Pace {
    pub fn at(rate: Option<u64>) -> Self {
        Self { rate, due: None }
    }

    /// What takes half a second, so that another node reads as much while its answer is awaited.
    pub(super) fn step_bytes(&self) -> u64 {
        (self.rate.unwrap_or(u64::MAX) / 2).clamp(STEP_BYTES.0, STEP_BYTES.1)
    }

    pub(super) async fn spend(&mut self, bytes: u64) {
        if let Some(rate) = self.rate {
            let now = host::now();
            let saved = now.checked_sub(SLACK).unwrap_or(now);
            let due = self.due.map_or(now, |due| due.max(saved))
                + Duration::from_secs_f64(bytes as f64 / rate.max(1) as f64);
            self.due = Some(due);
            if due > now {
                host::sleep_until(due).await;
            }
        }
    }
}
