//! All that a broker has recorded up to one moment, in a form that can leave its core.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::slowest::Slow;
use super::{Counter, Histogram, Moment, SlowRequest, Stage, clock, recorder};
use crate::ids::{NodeId, Timestamp};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Snapshot {
    pub cluster_id: String,
    pub node_id: NodeId,
    /// Snapshots compare only within one run of the broker.
    pub started_ms: Timestamp,
    /// By the machine's own clock, as the history is.
    pub taken_ms: Timestamp,
    pub cores: Vec<CoreSnapshot>,
}

impl Snapshot {
    pub fn withhold_users(&mut self) {
        let slowest = self.cores.iter_mut().flat_map(|core| &mut core.slowest);
        slowest.for_each(|(_, slow)| slow.user = None);
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CoreSnapshot {
    pub(super) taken: Moment,
    pub cpu_nanoseconds: u64,
    pub(super) counters: BTreeMap<Counter, u64>,
    pub stalls: Histogram,
    pub requests: BTreeMap<String, RequestSnapshot>,
    pub(super) slowest: Vec<(Moment, SlowRequest)>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct RequestSnapshot {
    pub total: Histogram,
    /// Each holds only the requests that spent time in it.
    pub stages: BTreeMap<Stage, Histogram>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub errors: BTreeMap<String, u64>,
}

pub(super) fn microseconds(nanoseconds: u64) -> f64 {
    nanoseconds as f64 / 1e3
}

impl CoreSnapshot {
    /// Of the calling thread, which is the core numbered `core`.
    pub fn take(core: usize, topic_name: impl Fn(Uuid) -> Option<String>) -> Self {
        let describe = |slow: &Slow| (slow.timeline.reached, slow.describe(core, &topic_name));
        recorder::with(|recorder| Self {
            taken: clock::now(),
            cpu_nanoseconds: clock::thread_cpu_nanoseconds(),
            counters: Counter::ALL.map(|counter| (counter, counter.read())).into(),
            stalls: recorder.stalls.read(),
            requests: recorder.read_requests(),
            slowest: recorder.slowest.snapshot().iter().map(describe).collect(),
        })
    }

    pub fn counter(&self, counter: Counter) -> u64 {
        self.counters.get(&counter).copied().unwrap_or(0)
    }

    pub fn connections(&self) -> u64 {
        self.counter(Counter::ConnectionsOpened)
            .saturating_sub(self.counter(Counter::ConnectionsClosed))
    }
}

impl RequestSnapshot {
    /// Whether the stages of requests with this name are shown apart.
    pub fn moves_records(name: &str) -> bool {
        matches!(name, "Produce" | "Fetch" | "FollowerFetch")
    }

    pub fn add(&mut self, other: &Self) {
        self.total.add(&other.total);
        for (&stage, histogram) in &other.stages {
            self.stages.entry(stage).or_default().add(histogram);
        }
        for (code, &more) in &other.errors {
            let count = self.errors.entry(code.clone()).or_default();
            *count = count.saturating_add(more);
        }
    }

    pub(super) fn subtract(&mut self, earlier: &Self) {
        self.total.subtract(&earlier.total);
        for (stage, histogram) in &mut self.stages {
            if let Some(earlier) = earlier.stages.get(stage) {
                histogram.subtract(earlier);
            }
        }
        self.errors.retain(|code, count| {
            *count = count.saturating_sub(earlier.errors.get(code).copied().unwrap_or(0));
            *count > 0
        });
    }
}
