//! All that a profile says of a cluster. This is the JSON of `skidway profile`.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::Duration;

use serde::Serialize;

use super::diagnosis::{Spike, diagnose};
use super::node::{ROWS, Seen};
use crate::host::kernel::Measure;
use crate::ids::{NodeId, Timestamp};
use crate::metrics::flight::{Breakdown, Event, Frame, Usage};
use crate::metrics::{Durations, Profile, RequestProfile};

#[derive(Serialize)]
pub struct Report {
    #[serde(flatten)]
    pub profile: Profile,
    pub start_ms: Timestamp,
    pub end_ms: Timestamp,
    /// What is missing, and why.
    pub notes: Vec<String>,
    pub nodes: Vec<NodeReport>,
    /// What the flight recorder has of the time, which all that follows rests on.
    pub recorded_seconds: f64,
    pub spikes: Vec<Spike>,
    pub events: Vec<NodeEvent>,
    pub clients: Vec<Row>,
    pub users: Vec<Row>,
    pub topics: Vec<Row>,
    pub partitions: Vec<Row>,
}

#[derive(Serialize)]
pub struct NodeReport {
    pub node_id: NodeId,
    pub requests: Vec<RequestProfile>,
    pub recorded_seconds: f64,
    /// Its writes and syncs.
    pub disk: Durations,
    pub kernel: BTreeMap<Measure, u64>,
    /// What a hypervisor took of its cores, together.
    pub stolen_us: u64,
    /// Each with the time that requests waited for it.
    pub followers: Vec<Row>,
}

#[derive(Serialize)]
pub struct NodeEvent {
    pub node_id: NodeId,
    #[serde(flatten)]
    pub event: Event,
}

#[derive(Serialize)]
pub struct Row {
    /// `None` for all the others together.
    pub name: Option<String>,
    pub requests: u64,
    pub bytes_in: u64,
    pub bytes_out: u64,
    pub mean_us: f64,
    pub max_us: f64,
    /// It was among the others for some of the time, so its counts are lower bounds.
    pub is_partial: bool,
}

impl Report {
    /// Spikes are looked for from `lead` before the window. `threshold` is what makes a request one.
    pub fn of(
        seen: &[Seen],
        notes: Vec<String>,
        lead: Duration,
        threshold: Option<Duration>,
    ) -> Self {
        let sums = Vec::from_iter(seen.iter().map(|node| Frame::sum(node.within(), ROWS)));
        let all = Frame::sum(&sums, ROWS);
        let start_ms = seen
            .iter()
            .map(|node| node.window.start)
            .min()
            .unwrap_or_default();
        let end_ms = seen
            .iter()
            .map(|node| node.window.end)
            .max()
            .unwrap_or_default();
        let nodes = Vec::from_iter(
            seen.iter()
                .zip(&sums)
                .map(|(node, sum)| NodeReport::of(node, sum)),
        );

        let histories = seen
            .iter()
            .filter_map(|node| Some((node.node_id, node.frames.as_deref()?)));
        let mut spikes = diagnose(&histories.collect(), threshold);
        let windows = BTreeMap::from_iter(seen.iter().map(|node| (node.node_id, &node.window)));
        spikes.retain(|spike| {
            let Range { start, end } = *windows[&spike.node_id];
            spike.end_ms >= start.saturating_sub(lead.as_millis() as i64) && spike.start_ms <= end
        });

        let mut report = Self {
            profile: Profile::of(&Vec::from_iter(seen.iter().map(|node| &node.totals))),
            start_ms,
            end_ms,
            notes,
            recorded_seconds: nodes
                .iter()
                .map(|it| it.recorded_seconds)
                .fold(0.0, f64::max),
            nodes,
            spikes,
            events: Vec::new(),
            clients: rows(&all.clients),
            users: rows(&all.users),
            topics: rows(&all.topics),
            partitions: rows(&all.partitions),
        };
        seen.iter()
            .for_each(|node| report.take_events_and_notes(node));
        report.events.sort_by_key(|it| it.event.start_ms);
        report
    }

    fn take_events_and_notes(&mut self, node: &Seen) {
        let node_id = node.node_id;
        let events = node.within().iter().flat_map(|frame| frame.events.clone());
        (self.events).extend(events.map(|event| NodeEvent { node_id, event }));
        if node.frames.is_none() {
            self.notes.push(format!(
                "node {node_id} has no spikes, events or breakdowns, since skidway.flight.recorder is false"
            ));
        } else if node.within().is_empty() {
            (self.notes).push(format!("node {node_id} has no history of that time"));
        }
    }
}

impl NodeReport {
    fn of(node: &Seen, sum: &Frame) -> Self {
        let stolen = sum.cores.values().map(|core| core.stolen_us);
        Self {
            node_id: node.node_id,
            requests: Profile::of(&[&node.totals]).requests,
            recorded_seconds: sum.covered_ms as f64 / 1e3,
            disk: Durations::of(&sum.disk, sum.disk.count()),
            kernel: sum.kernel.clone(),
            stolen_us: stolen.fold(0, u64::saturating_add),
            followers: rows(&sum.followers),
        }
    }
}

/// Those that requests spent most time for come first, and the others last.
fn rows(breakdown: &Breakdown) -> Vec<Row> {
    let mut named = Vec::from_iter(breakdown.rows.iter().map(|(name, it)| (Some(name), it)));
    named.sort_by_key(|(_, usage)| std::cmp::Reverse(usage.time));
    named.extend((breakdown.others.requests > 0).then_some((None, &breakdown.others)));
    let row = |(name, usage): (Option<&String>, &Usage)| Row {
        name: name.cloned(),
        requests: usage.requests,
        bytes_in: usage.bytes_in,
        bytes_out: usage.bytes_out,
        mean_us: usage.time as f64 / 1e3 / usage.requests.max(1) as f64,
        max_us: usage.slowest as f64 / 1e3,
        is_partial: usage.is_partial && name.is_some(),
    };
    named.into_iter().map(row).collect()
}
