//! Holds a pass to its share of `log.cleaner.io.max.bytes.per.second`.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::{Duration, Instant};

use crate::host;

/// Seconds. Debt builds up to this, so that pauses are few, and a stop is seen this soon.
const PAUSE: f64 = 0.02;

/// Bytes a second, if there is a limit. It may change during a pass.
#[derive(Clone, Default)]
pub struct Rate(Arc<AtomicU64>);

impl Rate {
    pub fn set(&self, bytes_per_second: Option<f64>) {
        let bits = bytes_per_second.map_or(0, f64::to_bits);
        self.0.store(bits, Ordering::Relaxed);
    }

    /// How many seconds so many bytes are worth.
    fn seconds(&self, bytes: f64) -> f64 {
        self.get().map_or(0.0, |rate| bytes / rate)
    }

    fn get(&self) -> Option<f64> {
        Some(f64::from_bits(self.0.load(Ordering::Relaxed))).filter(|rate| *rate > 0.0)
    }
}

pub struct Throttle {
    rate: Rate,
    /// Bytes that the work is ahead of the rate. Time spent below it is not saved up.
    debt: f64,
    as_of: Instant,
}

impl Throttle {
    pub fn new(rate: Rate) -> Self {
        Self {
            rate,
            debt: 0.0,
            as_of: host::now(),
        }
    }

    /// Counts bytes that were read or written, and blocks if they are far ahead of the rate.
    pub fn charge(&mut self, bytes: usize, stop: &AtomicBool) {
        self.debt = self.rate.get().map_or(0.0, |_| self.debt + bytes as f64);
        if self.rate.seconds(self.debt) > PAUSE {
            self.repay(stop);
        }
    }

    /// It counts its own pauses, so it also ends on a simulated clock, which stands still meanwhile.
    pub fn repay(&mut self, stop: &AtomicBool) {
        let mut passed = host::since(self.as_of).as_secs_f64();
        loop {
            let repaid = |rate: f64| (self.debt - passed * rate).max(0.0);
            self.debt = self.rate.get().map_or(0.0, repaid);
            if self.debt < 1.0 || stop.load(Ordering::Relaxed) {
                break;
            }
            passed = self.rate.seconds(self.debt).min(PAUSE);
            std::thread::sleep(Duration::from_secs_f64(passed));
        }
        self.as_of = host::now();
    }
}
