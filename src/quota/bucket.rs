//! One allowance. Every core charges it directly, so it is fair wherever its connections are.

use std::sync::atomic::{AtomicI64, Ordering::Relaxed};
use std::time::{Duration, Instant};

/// The longest wait that an answer can name.
const LONGEST_WAIT: Duration = Duration::from_millis(i32::MAX as u64);

/// A token bucket, kept as the time by which all use so far has been earned. A client must wait
/// while that lies ahead. Its wait is then Kafka's: its excess, divided by its quota.
pub struct Bucket {
    origin: Instant,
    per_second: f64,
    /// How much unused time it saves up, and how far ahead it may get. All three in nanoseconds.
    burst: i64,
    longest_wait: i64,
    /// Since `origin`.
    earned_at: AtomicI64,
    /// The same, for the first requests of connections alone.
    next_turn: AtomicI64,
}

fn nanoseconds(time: Duration) -> i64 {
    time.min(LONGEST_WAIT).as_nanos() as i64
}

impl Bucket {
    /// It starts full. Use that would mean a wait beyond `longest_wait` is forgotten.
    pub fn new(per_second: f64, burst: Duration, longest_wait: Duration, now: Instant) -> Self {
        Self {
            origin: now,
            per_second,
            burst: nanoseconds(burst),
            longest_wait: nanoseconds(longest_wait),
            earned_at: (-nanoseconds(burst)).into(),
            next_turn: (-nanoseconds(burst)).into(),
        }
    }

    pub fn per_second(&self) -> f64 {
        self.per_second
    }

    /// Gives how long its user must now wait.
    pub fn charge(&self, amount: f64, now: Instant) -> Duration {
        let now = self.clock(now);
        let after = |earned_at| (self.after(earned_at, amount, now)).min(now + self.longest_wait);
        let earlier = self.earned_at.update(Relaxed, Relaxed, after);
        wait(after(earlier), now)
    }

    /// As [`Self::charge`], unless the wait would be over `patience`. Then nothing is charged.
    pub fn try_charge(&self, amount: f64, patience: Duration, now: Instant) -> Option<Duration> {
        let now = self.clock(now);
        let after = |earned_at| {
            Some(self.after(earned_at, amount, now)).filter(|&it| wait(it, now) <= patience)
        };
        let earlier = self.earned_at.try_update(Relaxed, Relaxed, after).ok()?;
        Some(wait(after(earlier)?, now))
    }

    /// How long a connection's first request must wait before it is served and charged. `None`, and
    /// no turn is taken, if that is over `patience`.
    ///
    /// These wait only for each other. Older connections may keep the whole debt above any
    /// client's timeout, and they make room by waiting longer.
    pub fn take_turn(&self, amount: f64, patience: Duration, now: Instant) -> Option<Duration> {
        let now = self.clock(now);
        let after = |turn| (wait(turn, now) <= patience).then(|| self.after(turn, amount, now));
        let turn = self.next_turn.try_update(Relaxed, Relaxed, after).ok()?;
        Some(wait(turn, now))
    }

    pub fn wait(&self, now: Instant) -> Duration {
        wait(self.earned_at.load(Relaxed), self.clock(now))
    }

    /// What may be used without a wait. It is negative during one.
    pub fn balance(&self, now: Instant) -> f64 {
        self.saved(now) as f64 / 1e9 * self.per_second
    }

    /// Whether a new one would be no different.
    pub(super) fn is_full(&self, now: Instant) -> bool {
        self.saved(now) == self.burst
    }

    fn saved(&self, now: Instant) -> i64 {
        (self.clock(now) - self.earned_at.load(Relaxed)).min(self.burst)
    }

    fn after(&self, earned_at: i64, amount: f64, now: i64) -> i64 {
        let cost = (amount / self.per_second * 1e9) as i64;
        earned_at.max(now - self.burst).saturating_add(cost)
    }

    fn clock(&self, now: Instant) -> i64 {
        now.saturating_duration_since(self.origin).as_nanos() as i64
    }
}

fn wait(earned_at: i64, now: i64) -> Duration {
    Duration::from_nanos(earned_at.saturating_sub(now).max(0) as u64)
}
