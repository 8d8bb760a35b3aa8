//! The results of a run, as `--json` writes them and `skidway report` reads them.

use serde::{Deserialize, Serialize};

use super::check::Faults;
use super::findings::Findings;
use super::outage::Outage;
use super::recorder::{Latencies, Volume, empty_latencies, merge};
use super::units::{MIB, figure};
use super::workload::Workload;
use crate::metrics::Profile;

/// Above this share of its core, the generator is in the way.
const SATURATED: f64 = 0.9;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Outcome {
    pub label: String,
    pub generator_version: String,
    pub started_at: String,
    pub workload: Workload,
    /// The length of the measured window.
    pub seconds: f64,
    pub produced: Throughput,
    pub consumed: Option<Throughput>,
    /// Counts the warm-up and late answers too, to divide a whole run's costs by.
    pub all_produced_records: u64,
    pub all_consumed_records: u64,
    /// Due, but given up because the broker was too far behind.
    pub unsent_records: u64,
    pub publish_latency: Option<Latency>,
    pub end_to_end_latency: Option<Latency>,
    pub timeline: Vec<Moment>,
    pub check: Option<Check>,
    pub generator: Generator,
    pub search: Option<Search>,
    /// Why the run ended early, if it did. The figures are then those of the part that ran.
    #[serde(default)]
    pub ended_by: Option<String>,
    #[serde(default)]
    pub outages: Vec<Outage>,
    #[serde(default)]
    pub groups: Option<Groups>,
    #[serde(default)]
    pub transactions: Option<Transactions>,
    #[serde(default)]
    pub queue: Option<Queue>,
    /// The fewest and the most that any partition took in the whole run.
    #[serde(default)]
    pub records_per_partition: [u64; 2],
    /// Of each leader of the topic that is Skidway.
    #[serde(default)]
    pub broker_profiles: Vec<Profile>,
}

/// Bytes are those of the records' values, before compression.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Throughput {
    pub records: u64,
    pub records_per_second: f64,
    pub batches_per_second: f64,
    pub mib_per_second: f64,
}

/// What the members of groups did in the window.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Groups {
    pub rebalances: u64,
    /// How long a member went without partitions in each.
    pub rejoin_latency: Option<Latency>,
    pub commit_latency: Option<Latency>,
    /// Fetched again after a rebalance, because their offsets had not been committed.
    pub reread_records: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Transactions {
    /// In the window.
    pub committed: u64,
    pub aborted: u64,
    /// In the whole run. They count as produced, and no consumer may see them.
    pub all_aborted_records: u64,
    pub commit_latency: Option<Latency>,
}

/// What share consumers did. A record counts as consumed once its acceptance is confirmed.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Queue {
    pub acknowledge_latency: Option<Latency>,
    /// In the whole run: those whose acknowledgement failed, or got no answer.
    pub unconfirmed_records: u64,
}

/// In milliseconds.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Latency {
    pub records: u64,
    pub mean: f64,
    pub p50: f64,
    pub p90: f64,
    pub p99: f64,
    pub p99_9: f64,
    pub p99_99: f64,
    pub max: f64,
    /// Pairs of percentile and latency, ever closer towards the tail.
    pub curve: Vec<(f64, f64)>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Moment {
    /// When the interval ended.
    pub second: f64,
    pub produced_mib_per_second: f64,
    pub consumed_mib_per_second: f64,
    pub publish_p99: Option<f64>,
    pub end_to_end_p99: Option<f64>,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Check {
    /// Summed over the groups.
    pub records_read: u64,
    /// Read twice or late because they were sent again without idempotence, which is no fault.
    #[serde(default)]
    pub resent_records: u64,
    /// Delivered again in a share group before they were accepted, which is no fault either.
    #[serde(default)]
    pub redelivered_records: u64,
    pub faults: Faults,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Generator {
    /// Of all generators.
    pub threads: usize,
    #[serde(default)]
    pub agents: usize,
    /// Of the busiest thread, from 0 to 1.
    pub busy_share: f64,
    pub lateness_p99: Option<f64>,
    /// Why the figures say more about the generator than about the broker, if they do.
    pub limit: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Search {
    pub p99_limit: f64,
    pub highest_records_per_second: Option<f64>,
    pub trials: Vec<Trial>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Trial {
    pub records_per_second: f64,
    pub p99: f64,
    pub held: bool,
}

pub fn milliseconds(nanoseconds: u64) -> f64 {
    (nanoseconds as f64 / 100.0).round() / 1e4
}

fn p99(latencies: &Latencies) -> Option<f64> {
    (!latencies.is_empty()).then(|| milliseconds(latencies.value_at_quantile(0.99)))
}

/// What the threads of a run measured, merged.
pub struct Measurements {
    pub started_at: jiff::Timestamp,
    pub findings: Findings,
    pub error: Option<String>,
    pub broker_profiles: Vec<Profile>,
}

impl Outcome {
    pub fn new(label: &str, workload: &Workload, measurements: &Measurements) -> Self {
        let findings = &measurements.findings;
        let (recorder, coordination) = (&findings.recorder, &findings.recorder.coordination);
        let seconds = (recorder.window.end - recorder.window.start) as f64 / 1e9;
        let throughput = |volume: Volume, seconds: f64| {
            // A run that fails in its warm-up has an empty window.
            let rate = |amount: f64| (amount / seconds.max(1e-9) * 1e3).round() / 1e3;
            Throughput {
                records: volume.records,
                records_per_second: rate(volume.records as f64),
                batches_per_second: rate(volume.batches as f64),
                mib_per_second: rate(volume.bytes as f64 / MIB),
            }
        };
        let (mut publish, mut end_to_end) = (empty_latencies(), empty_latencies());
        let (mut produced, mut consumed) = (Volume::default(), Volume::default());
        let mut timeline = Vec::new();
        for (bounds, interval) in recorder.timeline() {
            merge(&mut publish, &interval.publish);
            merge(&mut end_to_end, &interval.end_to_end);
            produced += interval.produced;
            consumed += interval.consumed;
            let length = bounds.end - bounds.start;
            timeline.push(Moment {
                second: bounds.end,
                produced_mib_per_second: throughput(interval.produced, length).mib_per_second,
                consumed_mib_per_second: throughput(interval.consumed, length).mib_per_second,
                publish_p99: p99(&interval.publish),
                end_to_end_p99: p99(&interval.end_to_end),
            });
        }
        Self {
            label: label.to_owned(),
            generator_version: env!("CARGO_PKG_VERSION").to_owned(),
            started_at: format!("{:.3}", measurements.started_at),
            workload: workload.without_secrets(),
            seconds,
            produced: throughput(produced, seconds),
            consumed: (workload.consumers > 0).then(|| throughput(consumed, seconds)),
            all_produced_records: recorder.all_produced,
            all_consumed_records: recorder.all_consumed,
            unsent_records: recorder.unsent,
            publish_latency: Latency::new(&publish),
            end_to_end_latency: Latency::new(&end_to_end),
            timeline,
            check: findings.check,
            generator: Generator::new(
                &findings.busy_shares,
                p99(&recorder.lateness),
                p99(&publish),
            ),
            search: None,
            ended_by: measurements.error.clone(),
            outages: findings.outages.list(),
            groups: workload.has_members().then(|| Groups {
                rebalances: coordination.rebalances,
                rejoin_latency: Latency::new(&coordination.rejoins),
                commit_latency: Latency::new(&coordination.offset_commits),
                reread_records: coordination.reread_records,
            }),
            transactions: workload.has_transactions().then(|| Transactions {
                committed: coordination.transaction_commits.len(),
                aborted: coordination.aborted_transactions,
                all_aborted_records: findings.aborted_records,
                commit_latency: Latency::new(&coordination.transaction_commits),
            }),
            queue: workload.share.then(|| Queue {
                acknowledge_latency: Latency::new(&coordination.acknowledgements),
                unconfirmed_records: coordination.unconfirmed_records,
            }),
            records_per_partition: findings.records_per_partition,
            broker_profiles: measurements.broker_profiles.clone(),
        }
    }

    /// The faults that the check found, or else why the run ended early, if either.
    pub fn failure(&self) -> Option<String> {
        self.faults().or_else(|| self.ended_by.clone())
    }

    pub fn faults(&self) -> Option<String> {
        let stamped = if self.workload.accumulates() {
            "records"
        } else {
            "batches"
        };
        self.check.and_then(|check| check.faults.describe(stamped))
    }

    /// Each kind of latency that was measured, by name.
    pub fn latencies(&self) -> impl Iterator<Item = (&'static str, &Latency)> {
        [
            ("publish", &self.publish_latency),
            ("end to end", &self.end_to_end_latency),
        ]
        .into_iter()
        .filter_map(|(name, latency)| Some((name, latency.as_ref()?)))
    }
}

impl Latency {
    pub const COLUMNS: [&str; 6] = ["p50", "p90", "p99", "p99.9", "p99.99", "max"];

    fn new(latencies: &Latencies) -> Option<Self> {
        let at = |percentile| milliseconds(latencies.value_at_percentile(percentile));
        // Eight points for each further nine, up to 99.999.
        let percentiles = (0..=40).map(|step| 100.0 - 100.0 * 10f64.powf(f64::from(-step) / 8.0));
        (!latencies.is_empty()).then(|| Self {
            records: latencies.len(),
            mean: milliseconds(latencies.mean() as u64),
            p50: at(50.0),
            p90: at(90.0),
            p99: at(99.0),
            p99_9: at(99.9),
            p99_99: at(99.99),
            max: milliseconds(latencies.max()),
            curve: percentiles
                .map(|percentile| ((percentile * 1e5).round() / 1e5, at(percentile)))
                .collect(),
        })
    }

    pub fn columns(&self) -> [f64; 6] {
        [
            self.p50,
            self.p90,
            self.p99,
            self.p99_9,
            self.p99_99,
            self.max,
        ]
    }
}

impl Generator {
    fn new(busy_shares: &[f64], lateness_p99: Option<f64>, publish_p99: Option<f64>) -> Self {
        let busy_share =
            (busy_shares.iter().copied().fold(0.0, f64::max).min(1.0) * 1e3).round() / 1e3;
        let limit = match (lateness_p99, publish_p99) {
            _ if busy_share > SATURATED => Some(format!(
                "it was busy {:.0}% of the time; give it more --cores",
                busy_share * 100.0
            )),
            (Some(lateness), Some(publish)) if lateness > publish / 3.0 => Some(format!(
                "its own p99 delay in sending was {} ms, of the {} ms measured",
                figure(lateness),
                figure(publish)
            )),
            _ => None,
        };
        Self {
            threads: busy_shares.len(),
            agents: 0,
            busy_share,
            lateness_p99,
            limit,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_generator_owns_up_when_it_is_busy_or_late() {
        let limit = |busy: &[f64], lateness| Generator::new(busy, lateness, Some(3.0)).limit;
        assert_eq!(limit(&[0.5, 0.6], Some(0.1)), None);
        assert!(limit(&[0.2, 0.97], None).unwrap().contains("busy 97%"));
        assert!(
            limit(&[0.2], Some(2.0))
                .unwrap()
                .contains("2.00 ms, of the 3.00 ms")
        );
    }
}
