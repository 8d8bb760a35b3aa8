//! Counts and latency histograms, for each interval of the measured window.

use std::ops::Range;

use hdrhistogram::Histogram;

use super::pacing::SECOND;

/// Nanoseconds, to three significant figures.
pub type Latencies = Histogram<u64>;

pub fn empty_latencies() -> Latencies {
    Histogram::new(3).expect("three significant figures are supported")
}

pub fn merge(total: &mut Latencies, part: &Latencies) {
    total.add(part).expect("the histograms grow as needed");
}

#[derive(Clone)]
pub struct Interval {
    pub produced: u64,
    pub consumed: u64,
    pub publish: Latencies,
    pub end_to_end: Latencies,
}

/// A record adds to throughput if it completes within the window, and to latency if it was due
/// within it, however late it completes. So a stall across the window's end is not left out.
pub struct Recorder {
    pub window: Range<u64>,
    interval_length: u64,
    pub intervals: Vec<Interval>,
    /// How long after its time the generator came to each request.
    pub lateness: Latencies,
    /// Records so far, inside the window or not.
    pub all_produced: u64,
    pub all_consumed: u64,
    /// Records that were due, and given up.
    pub unsent: u64,
}

impl Recorder {
    /// The intervals are sized for a window that lasts `duration`, though it may be cut short.
    pub fn new(window: Range<u64>, duration: u64) -> Self {
        let lengths =
            [100, 250, 500, 1000, 2000, 5000, 10_000].map(|milliseconds| milliseconds * 1_000_000);
        let round_length = lengths.into_iter().find(|length| duration / length <= 60);
        Self {
            window,
            interval_length: round_length.unwrap_or((duration / 180).max(10 * SECOND)),
            intervals: Vec::new(),
            lateness: empty_latencies(),
            all_produced: 0,
            all_consumed: 0,
            unsent: 0,
        }
    }

    /// Only counts.
    pub fn unmeasured() -> Self {
        Self::new(0..0, 0)
    }

    pub fn published(&mut self, due: u64, now: u64, records: u64) {
        self.all_produced += records;
        if self.window.contains(&now) {
            self.interval_at(now).produced += records;
        }
        self.waited(due, now, records);
    }

    /// Records a publish latency alone: for what was never sent, the wait so far is a lower bound.
    pub fn waited(&mut self, due: u64, now: u64, records: u64) {
        if self.window.contains(&due) {
            record(&mut self.interval_at(now).publish, due..now, records);
        }
    }

    pub fn consumed(&mut self, due: u64, now: u64, records: u64) {
        self.all_consumed += records;
        if self.window.contains(&now) {
            self.interval_at(now).consumed += records;
        }
        if self.window.contains(&due) {
            record(&mut self.interval_at(now).end_to_end, due..now, records);
        }
    }

    pub fn noticed(&mut self, due: u64, now: u64) {
        if self.window.contains(&due) {
            record(&mut self.lateness, due..now, 1);
        }
    }

    /// The publish p99 of the latest interval that is over.
    pub fn recent_p99(&self) -> Option<u64> {
        let interval = self.intervals.iter().nth_back(1)?;
        Some(interval.publish.value_at_quantile(0.99))
    }

    /// Adds another thread's measurements of the same window.
    pub fn absorb(&mut self, other: &Self) {
        self.window.end = self.window.end.max(other.window.end);
        self.all_produced += other.all_produced;
        self.all_consumed += other.all_consumed;
        self.unsent += other.unsent;
        merge(&mut self.lateness, &other.lateness);
        for (index, theirs) in other.intervals.iter().enumerate() {
            let ours = self.interval_at(self.window.start + index as u64 * self.interval_length);
            ours.produced += theirs.produced;
            ours.consumed += theirs.consumed;
            merge(&mut ours.publish, &theirs.publish);
            merge(&mut ours.end_to_end, &theirs.end_to_end);
        }
    }

    /// Times after the window fall in its last interval.
    fn interval_at(&mut self, time: u64) -> &mut Interval {
        let elapsed = time
            .min(self.window.end - 1)
            .saturating_sub(self.window.start);
        let index = (elapsed / self.interval_length) as usize;
        if index >= self.intervals.len() {
            self.intervals.resize_with(index + 1, || Interval {
                produced: 0,
                consumed: 0,
                publish: empty_latencies(),
                end_to_end: empty_latencies(),
            });
        }
        &mut self.intervals[index]
    }

    /// Each interval with its bounds, in seconds from the window's start.
    pub fn timeline(&self) -> impl Iterator<Item = (Range<f64>, &Interval)> {
        let bound = |index: usize| {
            (index as u64 * self.interval_length).min(self.window.end - self.window.start) as f64
                / 1e9
        };
        self.intervals
            .iter()
            .enumerate()
            .map(move |(index, interval)| (bound(index)..bound(index + 1), interval))
    }
}

fn record(latencies: &mut Latencies, wait: Range<u64>, count: u64) {
    latencies
        .record_n(wait.end.saturating_sub(wait.start), count)
        .expect("the histograms grow as needed");
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stall_across_the_end_of_the_window_counts_in_full() {
        let mut recorder = Recorder::new(SECOND..2 * SECOND, SECOND);
        recorder.published(SECOND - 1, SECOND + 5, 10);
        recorder.published(2 * SECOND - 1, 5 * SECOND, 1);
        let mut merged = Recorder::new(SECOND..2 * SECOND, SECOND);
        merged.absorb(&recorder);
        let [first, .., last] = &merged.intervals[..] else {
            panic!()
        };
        assert_eq!((merged.intervals.len(), merged.all_produced), (10, 11));
        assert_eq!((first.produced, first.publish.len()), (10, 0));
        assert_eq!((last.produced, last.publish.len()), (0, 1));
        assert!(last.publish.equivalent(last.publish.max(), 3 * SECOND));
    }
}
