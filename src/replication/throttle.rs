//! Limits how fast a node copies, or sends, the replicas that a reassignment has marked as throttled.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use crate::host::side::lock;

/// Shared by the cores. Only fetches for throttled replicas touch it.
#[derive(Default)]
pub struct Throttle(Mutex<Debt>);

/// Bytes that were copied ahead of the rate. Counting those rather than time lets a new rate apply
/// at once.
#[derive(Default)]
struct Debt {
    bytes: f64,
    as_of: Option<Instant>,
}

impl Throttle {
    /// Counts `bytes` as copied, and says how long it is until more may be, at `rate` a second.
    pub fn charge(&self, bytes: usize, rate: u64, now: Instant) -> Duration {
        let mut debt = lock(&self.0);
        let rate = rate.max(1) as f64;
        let elapsed = now.saturating_duration_since(debt.as_of.unwrap_or(now));
        debt.bytes = (debt.bytes - elapsed.as_secs_f64() * rate).max(0.0) + bytes as f64;
        debt.as_of = debt.as_of.max(Some(now));
        Duration::from_secs_f64(debt.bytes / rate)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bytes_are_repaid_at_the_present_rate_and_idle_time_is_not_saved_up() {
        let (throttle, start) = (Throttle::default(), Instant::now());
        let wait = |bytes, rate, second| {
            let now = start + Duration::from_secs(second);
            throttle.charge(bytes, rate, now).as_secs()
        };
        assert_eq!(wait(1000, 100, 60), 10);
        assert_eq!(wait(0, 100, 64), 6);
        assert_eq!(wait(0, 300, 64), 2);
        assert_eq!(wait(0, 300, 67), 0);
    }
}
