//! What one node or several did in some time. This is the JSON that users read.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::flight::{CoreActivity, Frame};
use super::slowest::LISTED;
use super::snapshot::microseconds;
use super::{CoreSnapshot, Counter, Histogram, RequestSnapshot, SlowRequest, Snapshot, Stage};
use crate::ids::NodeId;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Profile {
    /// -1 if it covers several.
    pub node_id: NodeId,
    pub seconds: f64,
    /// Over all cores, the most frequent first.
    pub requests: Vec<RequestProfile>,
    pub cores: Vec<CoreProfile>,
    pub slowest: Vec<SlowRequest>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CoreProfile {
    #[serde(default)]
    pub node_id: NodeId,
    /// The share of the time that its thread ran.
    pub busy: f64,
    pub connections: u64,
    pub counters: BTreeMap<Counter, u64>,
    pub stalls: u64,
    pub longest_stall_us: f64,
    /// Those of its connections, wherever their partitions are. History keeps only their count.
    pub requests: Vec<RequestProfile>,
    #[serde(default)]
    pub request_count: Option<u64>,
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

/// What one node did, in a form that can still be added to another's.
pub struct Totals {
    node_id: NodeId,
    seconds: f64,
    requests: BTreeMap<String, RequestSnapshot>,
    cores: Vec<CoreProfile>,
    slowest: Vec<SlowRequest>,
}

impl Totals {
    pub fn between(earlier: &Snapshot, later: &Snapshot) -> Result<Self, Restarted> {
        if (earlier.started_ms, earlier.cores.len()) != (later.started_ms, later.cores.len()) {
            return Err(Restarted);
        }
        let (node_id, mut all) = (later.node_id, BTreeMap::<String, RequestSnapshot>::new());
        let (mut cores, mut slowest, mut elapsed) = (Vec::new(), Vec::new(), 1);
        for (before, after) in earlier.cores.iter().zip(&later.cores) {
            let mut requests = after.requests.clone();
            for (name, request) in &mut requests {
                if let Some(before) = before.requests.get(name) {
                    request.subtract(before);
                }
                all.entry(name.clone()).or_default().add(request);
            }
            cores.push(CoreProfile::between(node_id, before, after, requests));
            let within = after.slowest.iter().filter(|slow| slow.0 > before.taken);
            slowest.extend(within.map(|(_, request)| request.clone()));
            elapsed = after.taken.saturating_sub(before.taken).max(elapsed);
        }
        slowest.iter_mut().for_each(|slow| slow.node_id = node_id);
        Ok(Self {
            node_id,
            seconds: elapsed as f64 / 1e9,
            requests: all,
            cores,
            slowest,
        })
    }

    /// `sum` is that of the `frames`.
    pub fn recorded(node_id: NodeId, frames: &[Frame], sum: &Frame) -> Self {
        let core = |activity| CoreProfile::recorded(node_id, activity);
        let mut slowest = Vec::from_iter(frames.iter().flat_map(|frame| &frame.slowest));
        slowest.sort_by(|left, right| right.total_us.total_cmp(&left.total_us));
        Self {
            node_id,
            seconds: sum.covered_ms as f64 / 1e3,
            requests: sum.requests.clone(),
            cores: sum.cores.values().map(core).collect(),
            slowest: slowest.into_iter().take(LISTED).cloned().collect(),
        }
    }
}

impl Profile {
    pub fn between(earlier: &Snapshot, later: &Snapshot) -> Result<Self, Restarted> {
        Ok(Self::of(&[&Totals::between(earlier, later)?]))
    }

    pub fn of(nodes: &[&Totals]) -> Self {
        let mut requests = BTreeMap::<String, RequestSnapshot>::new();
        for (name, request) in nodes.iter().flat_map(|node| &node.requests) {
            requests.entry(name.clone()).or_default().add(request);
        }
        let mut slowest = Vec::from_iter(nodes.iter().flat_map(|node| node.slowest.clone()));
        slowest.sort_by(|left, right| right.total_us.total_cmp(&left.total_us));
        slowest.truncate(LISTED);
        Self {
            node_id: match nodes {
                [only] => only.node_id,
                _ => NodeId::NONE,
            },
            seconds: nodes.iter().map(|node| node.seconds).fold(1e-9, f64::max),
            requests: summarise(requests),
            cores: nodes.iter().flat_map(|node| node.cores.clone()).collect(),
            slowest,
        }
    }
}

impl CoreProfile {
    fn between(
        node_id: NodeId,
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
        let counts = requests.values().map(|request| request.total.count());
        Self {
            node_id,
            busy: ran as f64 / after.taken.saturating_sub(before.taken).max(1) as f64,
            connections: after.connections(),
            counters: Counter::ALL.map(increase).into(),
            stalls: stalls.count(),
            longest_stall_us: microseconds(stalls.max()),
            request_count: Some(counts.fold(0, u64::saturating_add)),
            requests: summarise(requests),
        }
    }

    fn recorded(node_id: NodeId, activity: &CoreActivity) -> Self {
        let counted = |counter| (counter, *activity.counters.get(&counter).unwrap_or(&0));
        Self {
            node_id,
            busy: activity.ran_us as f64 / activity.elapsed_us.max(1) as f64,
            connections: activity.connections,
            counters: Counter::ALL.map(counted).into(),
            stalls: activity.stalls.count(),
            longest_stall_us: microseconds(activity.stalls.max()),
            requests: Vec::new(),
            request_count: Some(activity.requests),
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
    /// Of `population` values, of which those that the histogram lacks are zero.
    pub fn of(histogram: &Histogram, population: u64) -> Self {
        let quantile = |fraction| microseconds(histogram.quantile(fraction, population));
        Self {
            mean_us: microseconds(histogram.sum) / population.max(1) as f64,
            p50_us: quantile(0.5),
            p99_us: quantile(0.99),
            p99_9_us: quantile(0.999),
            max_us: quantile(1.0),
        }
    }
}
