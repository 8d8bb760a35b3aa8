//! The `sustainable` rate: it rises while the broker and the consumers keep up, and falls when not.

use crate::tools::loadgen::pacing::SECOND;
use crate::tools::loadgen::workload::Workload;

// These are OpenMessaging Benchmark's, so that its results can be repeated.
pub const FIRST_RATE: f64 = 10_000.0;
const LONGEST_PERIOD: u64 = 3 * SECOND;
const ALLOWED_BACKLOG: f64 = 1000.0;
const LEAST_STEP: f64 = 0.01;

const LEAST_RATE: f64 = 100.0;
const SHORTEST_PERIOD: u64 = SECOND / 10;
/// A short run adjusts more often, to have this many periods.
const PERIODS: u64 = 100;

/// Records so far, as if every thread had fared like this one.
#[derive(Clone, Copy, Default)]
pub struct Counts {
    pub sent: f64,
    pub acknowledged: f64,
    /// By each group. Without consumers, those that were acknowledged.
    pub read: f64,
}

pub struct RateControl {
    /// What is thought to be sustainable. While a backlog is cleared, `rate` is below it.
    estimate: f64,
    rate: f64,
    /// The share by which the estimate last rose.
    step: f64,
    allowed_backlog: f64,
    /// The seconds for which a record may go unacknowledged and be no backlog.
    allowed_wait: f64,
    period: u64,
    /// When the rate was set.
    since: (u64, Counts),
}

impl RateControl {
    /// `weight` is this thread's part of the run.
    pub fn new(workload: &Workload, weight: f64, start: u64) -> Self {
        let length = workload.warmup.nanoseconds() + workload.duration.nanoseconds();
        let period = (length / PERIODS).clamp(SHORTEST_PERIOD, LONGEST_PERIOD);
        Self {
            estimate: FIRST_RATE,
            rate: FIRST_RATE,
            step: 1.0,
            // A request may fall on either side of each end of a period.
            allowed_backlog: ALLOWED_BACKLOG.max(2.0 * workload.request_records() as f64 / weight),
            allowed_wait: (workload.linger().nanoseconds() + period / 10) as f64 / 1e9,
            period,
            since: (start, Counts::default()),
        }
    }

    pub fn is_due(&self, now: u64) -> bool {
        now >= self.since.0 + self.period
    }

    /// Returns the rate from now on.
    pub fn adjust(&mut self, now: u64, counts: Counts) -> f64 {
        let (then, before) = std::mem::replace(&mut self.since, (now, counts));
        let seconds = (now - then) as f64 / 1e9;
        let backlogs = [
            counts.acknowledged - counts.read,
            self.rate * seconds - (counts.acknowledged - before.acknowledged),
            counts.sent - counts.acknowledged - self.rate * self.allowed_wait,
        ];
        if backlogs.iter().any(|it| *it > self.allowed_backlog) {
            let reached = (counts.read - before.read) / seconds;
            self.step = LEAST_STEP.max(self.step / 4.0);
            self.estimate = self.estimate.min(reached).max(LEAST_RATE);
            // A backlog that is not cleared would stay in every latency.
            let clearing = (counts.sent - counts.read) / seconds;
            self.rate = (self.estimate - clearing).max(self.estimate / 2.0);
        } else {
            self.step = (self.step * 2.0).min(1.0);
            self.estimate *= 1.0 + self.step;
            self.rate = self.estimate;
        }
        self.rate
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tools::loadgen::Span;

    #[test]
    fn the_rate_settles_at_that_of_the_slower_side_with_little_backlog() {
        let workload = Workload {
            duration: Span(std::time::Duration::from_secs(99)),
            ..Workload::default()
        };
        for (writes, reads) in [(3e3, 1e9), (4e5, 1e9), (1e9, 7e4), (2e6, 1e6)] {
            let mut control = RateControl::new(&workload, 1.0, 0);
            let (mut rate, mut counts) = (FIRST_RATE, Counts::default());
            let (capacity, mut read_early) = (f64::min(writes, reads), 0.0);
            for second in 1..=200 {
                counts.sent += rate;
                counts.acknowledged = counts.sent.min(counts.acknowledged + writes);
                counts.read = counts.acknowledged.min(counts.read + reads);
                rate = control.adjust(second * SECOND, counts);
                match second {
                    ..=100 => read_early = counts.read,
                    _ => assert!(counts.sent - counts.read < 5000.0 + capacity / 20.0),
                }
            }
            let reached = (counts.read - read_early) / 100.0;
            assert!(reached > 0.95 * capacity, "{reached} of {capacity}");
        }
    }
}
