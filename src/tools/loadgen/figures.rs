//! The figures by which trials are summed up and compared, and their spread.

use std::fmt;

use serde::Serialize;

use super::outcome::Outcome;
use super::units::figure;

pub struct Figure {
    /// In JSON and in `--threshold`.
    pub key: &'static str,
    pub name: &'static str,
    pub unit: &'static str,
    pub more_is_better: bool,
    /// Whether a threshold that names no figure holds for it.
    pub is_main: bool,
    pub of: fn(&Outcome) -> Option<f64>,
}

macro_rules! latency {
    ($key:literal, $name:literal, $kind:ident.$percentile:ident, $is_main:literal) => {
        Figure {
            key: $key,
            name: $name,
            unit: "ms",
            more_is_better: false,
            is_main: $is_main,
            of: |run| Some(run.$kind.as_ref()?.$percentile),
        }
    };
}

#[rustfmt::skip]
pub static FIGURES: [Figure; 10] = [
    Figure {
        key: "produced",
        name: "Produced",
        unit: "records/s",
        more_is_better: true,
        is_main: true,
        of: |run| (run.produced.records > 0 || run.consumed.is_none()).then_some(run.produced.records_per_second),
    },
    Figure {
        key: "consumed",
        name: "Consumed",
        unit: "records/s",
        more_is_better: true,
        is_main: true,
        of: |run| Some(run.consumed?.records_per_second),
    },
    latency!("publish_p50", "Publish p50", publish_latency.p50, false),
    latency!("publish_p99", "Publish p99", publish_latency.p99, true),
    latency!("publish_p99_9", "Publish p99.9", publish_latency.p99_9, false),
    latency!("end_to_end_p50", "End-to-end p50", end_to_end_latency.p50, false),
    latency!("end_to_end_p99", "End-to-end p99", end_to_end_latency.p99, true),
    latency!("end_to_end_p99_9", "End-to-end p99.9", end_to_end_latency.p99_9, false),
    Figure {
        key: "acknowledge_p99",
        name: "Acknowledge p99",
        unit: "ms",
        more_is_better: false,
        is_main: false,
        of: |run| Some(run.queue.as_ref()?.acknowledge_latency.as_ref()?.p99),
    },
    Figure {
        key: "broker_cpu",
        name: "Broker's CPU",
        unit: "µs/record",
        more_is_better: false,
        is_main: false,
        of: broker_cpu,
    },
];

/// The answer of a search, which no single trial has.
pub static HIGHEST_RATE: Figure = Figure {
    key: "highest_rate",
    name: "Highest rate",
    unit: "records/s",
    more_is_better: true,
    is_main: true,
    of: |run| run.search.as_ref()?.highest_records_per_second,
};

fn broker_cpu(run: &Outcome) -> Option<f64> {
    let cores = run.broker_profiles.iter().flat_map(|it| &it.cores);
    let busy: f64 = cores.map(|core| core.busy).sum();
    let rate = run.produced.records_per_second;
    // After an outage a node's profile may be missing, or cover more than the window.
    (busy > 0.0 && rate > 0.0 && run.outages.is_empty()).then(|| 1e6 * busy / rate)
}

impl Figure {
    pub fn heading(&self) -> String {
        format!("{}, {}", self.name, self.unit)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Spread {
    pub median: f64,
    pub lowest: f64,
    pub highest: f64,
}

impl Spread {
    pub fn of(mut values: Vec<f64>) -> Option<Self> {
        values.sort_by(f64::total_cmp);
        let (lowest, highest) = (*values.first()?, *values.last()?);
        Some(Self {
            median: values[values.len() / 2].midpoint(values[(values.len() - 1) / 2]),
            lowest,
            highest,
        })
    }
}

impl fmt::Display for Spread {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [median, lowest, highest] = [self.median, self.lowest, self.highest].map(figure);
        match lowest == highest {
            true => write!(out, "{median}"),
            false => write!(out, "{median} ({lowest} to {highest})"),
        }
    }
}

#[test]
fn a_spread_is_the_median_between_the_extremes() {
    let written = |values: &[f64]| Spread::of(values.into()).map(|it| it.to_string());
    assert_eq!(written(&[]), None);
    assert_eq!(written(&[2.0]).unwrap(), "2.00");
    assert_eq!(written(&[900.0, 1.0, 2.0]).unwrap(), "2.00 (1.00 to 900)");
    assert_eq!(written(&[4.0, 1.0]).unwrap(), "2.50 (1.00 to 4.00)");
}
