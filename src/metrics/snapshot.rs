//! All that a broker has recorded up to one moment, in a form that can leave its core.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::recorder::{self, RequestRecording};
use super::slowest::Slow;
use super::{Counter, Histogram, Moment, Stage, clock};
use crate::ids::{NodeId, Timestamp};
use crate::protocol::ApiKey;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Snapshot {
    pub cluster_id: String,
    pub node_id: NodeId,
    /// Snapshots compare only within one run of the broker.
    pub started_ms: Timestamp,
    pub cores: Vec<CoreSnapshot>,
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

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct RequestSnapshot {
    pub total: Histogram,
    /// Each holds only the requests that spent time in it.
    pub stages: BTreeMap<Stage, Histogram>,
    pub errors: BTreeMap<String, u64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SlowRequest {
    pub request: String,
    pub core: usize,
    pub total_us: f64,
    pub stages_us: BTreeMap<Stage, f64>,
    pub partition: Option<String>,
    pub client_id: String,
    pub client_address: String,
}

pub(super) fn microseconds(nanoseconds: u64) -> f64 {
    nanoseconds as f64 / 1e3
}

impl CoreSnapshot {
    /// Of the calling thread, which is the core numbered `core`.
    pub fn take(core: usize, topic_name: impl Fn(Uuid) -> Option<String>) -> Self {
        let describe = |slow: &Slow| {
            let stages = Stage::ALL.into_iter().zip(slow.timeline.stages);
            let partition = slow.timeline.partition;
            let request = SlowRequest {
                request: format!("{:?}", slow.key),
                core,
                total_us: microseconds(slow.timeline.total()),
                stages_us: stages
                    .filter(|&(_, elapsed)| elapsed > 0)
                    .map(|(stage, elapsed)| (stage, microseconds(elapsed)))
                    .collect(),
                partition: partition
                    .and_then(|(topic, index)| Some(format!("{}-{index}", topic_name(topic)?))),
                client_id: slow.client.id.clone(),
                client_address: slow.client.address.to_string(),
            };
            (slow.timeline.reached, request)
        };
        recorder::with(|recorder| Self {
            taken: clock::now(),
            cpu_nanoseconds: clock::thread_cpu_nanoseconds(),
            counters: Counter::ALL.map(|counter| (counter, counter.read())).into(),
            stalls: recorder.stalls.read(),
            requests: (0..)
                .zip(&recorder.requests)
                .filter_map(|(code, recording)| {
                    let name = format!("{:?}", ApiKey::from_code(code)?);
                    Some((name, RequestSnapshot::read(recording.as_ref()?)))
                })
                .collect(),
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
    fn read(recording: &RequestRecording) -> Self {
        let stages = Stage::ALL.into_iter().zip(&recording.stages);
        let errors = recording.errors.iter();
        Self {
            total: recording.total.read(),
            stages: stages
                .map(|(stage, recording)| (stage, recording.read()))
                .filter(|(_, histogram)| histogram.count() > 0)
                .collect(),
            errors: errors
                .map(|(code, &count)| (code.to_string(), count))
                .collect(),
        }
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
