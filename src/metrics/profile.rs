//! What a broker did between two snapshots. This is the JSON that users read.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::slowest::LISTED;
use super::snapshot::{SlowRequest, microseconds};
use super::{CoreSnapshot, Counter, Histogram, RequestSnapshot, Snapshot, Stage};
use crate::ids::NodeId;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Profile {
    pub node_id: NodeId,
    pub seconds: f64,
    /// Over all cores, the most frequent first.
    pub requests: Vec<RequestProfile>,
    pub cores: Vec<CoreProfile>,
    pub slowest: Vec<SlowRequest>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CoreProfile {
    /// The share of the time that its thread ran.
    pub busy: f64,
    pub connections: u64,
    pub counters: BTreeMap<Counter, u64>,
    pub stalls: u64,
    pub longest_stall_us: f64,
    /// Those of its connections, wherever their partitions are.
    pub requests: Vec<RequestProfile>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RequestProfile {
    pub request: String,
    pub count: u64,
    pub errors: BTreeMap<String, u64>,
    pub total: Durations,
    /// Each over all the requests, so that the means but for `wait` add up to the total's.
    pub stages: BTreeMap<Stage, Durations>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Durations {
    pub mean_us: f64,
    pub p50_us: f64,
    pub p99_us: f64,
    pub p99_9_us: f64,
    pub max_us: f64,
}

#[derive(Debug, thiserror::Error)]
#[error("the broker restarted meanwhile")]
pub struct Restarted;

impl Profile {
    pub fn between(earlier: &Snapshot, later: &Snapshot) -> Result<Self, Restarted> {
        if (earlier.started_ms, earlier.cores.len()) != (later.started_ms, later.cores.len()) {
            return Err(Restarted);
        }
        let mut all = BTreeMap::<String, RequestSnapshot>::new();
        let (mut cores, mut slowest, mut elapsed) = (Vec::new(), Vec::new(), 1);
        for (before, after) in earlier.cores.iter().zip(&later.cores) {
            let mut requests = after.requests.clone();
            for (name, request) in &mut requests {
                if let Some(before) = before.requests.get(name) {
                    request.subtract(before);
                }
                all.entry(name.clone()).or_default().add(request);
            }
            cores.push(CoreProfile::between(before, after, requests));
            let within = after.slowest.iter().filter(|slow| slow.0 > before.taken);
            slowest.extend(within.map(|(_, request)| request.clone()));
            elapsed = after.taken.saturating_sub(before.taken).max(elapsed);
        }
        slowest.sort_by(|left, right| right.total_us.total_cmp(&left.total_us));
        slowest.truncate(LISTED);
        Ok(Self {
            node_id: later.node_id,
            seconds: elapsed as f64 / 1e9,
            requests: summarise(all),
            cores,
            slowest,
        })
    }
}

impl CoreProfile {
    fn between(
        before: &CoreSnapshot,
        after: &CoreSnapshot,
        requests: BTreeMap<String, RequestSnapshot>,
    ) -> Self {
        let mut stalls = after.stalls.clone();
        stalls.subtract(&before.stalls);
        let ran = after.cpu_nanoseconds.saturating_sub(before.cpu_nanoseconds);
        let increase = |counter| {
            let increase = after
                .counter(counter)
                .saturating_sub(before.counter(counter));
            (counter, increase)
        };
        Self {
            busy: ran as f64 / after.taken.saturating_sub(before.taken).max(1) as f64,
            connections: after.connections(),
            counters: Counter::ALL.map(increase).into(),
            stalls: stalls.count(),
            longest_stall_us: microseconds(stalls.quantile(1.0, stalls.count())),
            requests: summarise(requests),
        }
    }
}

fn summarise(requests: BTreeMap<String, RequestSnapshot>) -> Vec<RequestProfile> {
    let summary = |(name, request): (String, RequestSnapshot)| {
        let count = request.total.count();
        let stage = |stage| {
            let histogram = request.stages.get(&stage).cloned().unwrap_or_default();
            (stage, Durations::of(&histogram, count))
        };
        (count > 0).then(|| RequestProfile {
            request: name,
            count,
            total: Durations::of(&request.total, count),
            stages: Stage::ALL.map(stage).into(),
            errors: request.errors.clone(),
        })
    };
    let mut summaries: Vec<_> = requests.into_iter().filter_map(summary).collect();
    summaries.sort_by_key(|request| std::cmp::Reverse(request.count));
    summaries
}

impl Durations {
    fn of(histogram: &Histogram, requests: u64) -> Self {
        let quantile = |fraction| microseconds(histogram.quantile(fraction, requests));
        Self {
            mean_us: microseconds(histogram.sum) / requests as f64,
            p50_us: quantile(0.5),
            p99_us: quantile(0.99),
            p99_9_us: quantile(0.999),
            max_us: quantile(1.0),
        }
    }
}
