//! Counts and latency histograms, for each interval of the measured window.

use std::ops::{AddAssign, Range};

use hdrhistogram::Histogram;
use serde::{Deserialize, Serialize};

use super::pacing::SECOND;

/// Nanoseconds, to three significant figures.
pub type Latencies = Histogram<u64>;

pub fn empty_latencies() -> Latencies {
    Histogram::new(3).expect("three significant figures are supported")
}

pub fn merge(total: &mut Latencies, part: &Latencies) {
    total.add(part).expect("the histograms grow as needed");
}

/// A histogram as its buckets' values and counts, so that an agent's merges without loss.
mod buckets {
    use serde::{Deserialize, Deserializer, Serializer, de::Error};

    use super::{Latencies, empty_latencies};

    pub fn serialize<S: Serializer>(latencies: &Latencies, output: S) -> Result<S::Ok, S::Error> {
        let buckets = latencies.iter_recorded();
        output.collect_seq(buckets.map(|it| (it.value_iterated_to(), it.count_at_value())))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(input: D) -> Result<Latencies, D::Error> {
        let mut latencies = empty_latencies();
        for (value, count) in Vec::<(u64, u64)>::deserialize(input)? {
            latencies.record_n(value, count).map_err(D::Error::custom)?;
        }
        Ok(latencies)
    }
}

/// Bytes are those of the records' values.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Volume {
    pub records: u64,
    pub batches: u64,
    pub bytes: u64,
}

impl AddAssign for Volume {
    fn add_assign(&mut self, other: Self) {
        self.records += other.records;
        self.batches += other.batches;
        self.bytes += other.bytes;
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Interval {
    pub produced: Volume,
    pub consumed: Volume,
    #[serde(with = "buckets")]
    pub publish: Latencies,
    #[serde(with = "buckets")]
    pub end_to_end: Latencies,
}

/// What groups and transactions did in the window.
#[derive(Serialize, Deserialize)]
pub struct Coordination {
    pub rebalances: u64,
    /// For each member and rebalance, how long it went without partitions.
    #[serde(with = "buckets")]
    pub rejoins: Latencies,
    #[serde(with = "buckets")]
    pub offset_commits: Latencies,
    /// Fetched again after a rebalance, because their offsets had not been committed.
    pub reread_records: u64,
    #[serde(with = "buckets")]
    pub transaction_commits: Latencies,
    pub aborted_transactions: u64,
    /// For each record that a share consumer accepted.
    #[serde(with = "buckets")]
    pub acknowledgements: Latencies,
    /// Of the whole run: those whose acknowledgement failed, or got no answer.
    pub unconfirmed_records: u64,
}

/// A record adds to throughput if it completes within the window, and to latency if it was due
/// within it, however late it completes. So a stall across the window's end is not left out.
#[derive(Serialize, Deserialize)]
pub struct Recorder {
    pub window: Range<u64>,
    interval_length: u64,
    pub intervals: Vec<Interval>,
    /// How long after its time the generator came to each request.
    #[serde(with = "buckets")]
    pub lateness: Latencies,
    pub coordination: Coordination,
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
            coordination: Coordination {
                rebalances: 0,
                rejoins: empty_latencies(),
                offset_commits: empty_latencies(),
                reread_records: 0,
                transaction_commits: empty_latencies(),
                aborted_transactions: 0,
                acknowledgements: empty_latencies(),
                unconfirmed_records: 0,
            },
            all_produced: 0,
            all_consumed: 0,
            unsent: 0,
        }
    }

    /// Only counts.
    pub fn unmeasured() -> Self {
        Self::new(0..0, 0)
    }

    pub fn produced(&mut self, now: u64, volume: Volume) {
        self.all_produced += volume.records;
        if self.window.contains(&now) {
            self.interval_at(now).produced += volume;
        }
    }

    /// Records a publish latency. For what was never sent, the wait so far is a lower bound.
    pub fn waited(&mut self, due: u64, now: u64, records: u64) {
        if self.window.contains(&due) {
            record(&mut self.interval_at(now).publish, due..now, records);
        }
    }

    pub fn consumed(&mut self, now: u64, volume: Volume) {
        self.all_consumed += volume.records;
        if self.window.contains(&now) {
            self.interval_at(now).consumed += volume;
        }
    }

    /// Records an end-to-end latency.
    pub fn arrived(&mut self, due: u64, now: u64, records: u64) {
        if self.window.contains(&due) {
            record(&mut self.interval_at(now).end_to_end, due..now, records);
        }
    }

    pub fn noticed(&mut self, due: u64, now: u64, turns: u64) {
        if self.window.contains(&due) {
            record(&mut self.lateness, due..now, turns);
        }
    }

    /// Where to count something that a group or a transaction did at `time`, if it is measured.
    pub fn coordination_at(&mut self, time: u64) -> Option<&mut Coordination> {
        self.window
            .contains(&time)
            .then_some(&mut self.coordination)
    }

    /// Ends the window, if it is still open at `time`.
    pub fn close(&mut self, time: u64) {
        self.window.end = time.clamp(self.window.start, self.window.end);
    }

    /// The publish p99 of the latest interval that is over.
    pub fn recent_p99(&self) -> Option<u64> {
        let interval = self.intervals.iter().nth_back(1)?;
        Some(interval.publish.value_at_quantile(0.99))
    }

    /// Adds another thread's measurements of the same window, which may be by another machine's clock.
    pub fn absorb(&mut self, other: &Self) {
        let length = other.window.end.saturating_sub(other.window.start);
        self.window.end = self.window.end.max(self.window.start + length);
        let (ours, theirs) = (&mut self.coordination, &other.coordination);
        ours.rebalances += theirs.rebalances;
        ours.reread_records += theirs.reread_records;
        ours.aborted_transactions += theirs.aborted_transactions;
        ours.unconfirmed_records += theirs.unconfirmed_records;
        merge(&mut ours.acknowledgements, &theirs.acknowledgements);
        merge(&mut ours.rejoins, &theirs.rejoins);
        merge(&mut ours.offset_commits, &theirs.offset_commits);
        merge(&mut ours.transaction_commits, &theirs.transaction_commits);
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
            .min(self.window.end.saturating_sub(1))
            .saturating_sub(self.window.start);
        let index = (elapsed / self.interval_length) as usize;
        if index >= self.intervals.len() {
            self.intervals.resize_with(index + 1, || Interval {
                produced: Volume::default(),
                consumed: Volume::default(),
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

pub fn record(latencies: &mut Latencies, wait: Range<u64>, count: u64) {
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
        for (due, now, records) in [
            (SECOND - 1, SECOND + 5, 10),
            (2 * SECOND - 1, 5 * SECOND, 1),
        ] {
            recorder.produced(
                now,
                Volume {
                    records,
                    ..Volume::default()
                },
            );
            recorder.waited(due, now, records);
        }
        // As it would come from an agent, whose clock differs.
        let json = serde_json::to_string(&recorder).unwrap();
        let mut merged = Recorder::new(7 * SECOND..8 * SECOND, SECOND);
        merged.absorb(&serde_json::from_str(&json).unwrap());
        let [first, .., last] = &merged.intervals[..] else {
            panic!()
        };
        assert_eq!((merged.intervals.len(), merged.all_produced), (10, 11));
        assert_eq!((first.produced.records, first.publish.len()), (10, 0));
        assert_eq!((last.produced.records, last.publish.len()), (0, 1));
        assert!(last.publish.equivalent(last.publish.max(), 3 * SECOND));
    }
}
