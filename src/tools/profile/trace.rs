//! A report in the Trace Event format, which Perfetto opens. Each node is a process.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::node::Seen;
use super::report::Report;
use super::text::describe;
use crate::host::kernel::Measure;
use crate::ids::Timestamp;
use crate::metrics::flight::Frame;
use crate::metrics::{Histogram, RequestSnapshot, SlowRequest, Stage};

/// Something that took time, with the parts of that time in their order.
struct Slice {
    name: String,
    start_us: i64,
    length_us: i64,
    details: Value,
    parts: Vec<(&'static str, i64)>,
}

struct Process<'a> {
    id: i64,
    threads: i64,
    events: &'a mut Vec<Value>,
}

fn microseconds(time: Timestamp) -> i64 {
    time.0.saturating_mul(1000)
}

fn slice(name: &str, start: Timestamp, end: Timestamp, details: Value) -> Slice {
    Slice {
        name: name.into(),
        start_us: microseconds(start),
        length_us: end.since(start).saturating_mul(1000).max(1),
        details,
        parts: Vec::new(),
    }
}

pub fn trace(report: &Report, seen: &[Seen]) -> String {
    let mut events = Vec::new();
    for node in seen {
        let mut process = Process {
            // Process 0 is the kernel's idle task to Perfetto.
            id: i64::from(node.node_id.0) + 1,
            threads: 0,
            events: &mut events,
        };
        process.name("process_name", 0, &format!("Skidway node {}", node.node_id));
        let spikes = report.spikes.iter().filter(|it| it.node_id == node.node_id);
        process.track(
            "Spikes",
            spikes.map(|it| slice(&it.explanation, it.start_ms, it.end_ms, json!(it))),
        );
        let frames = || node.within().iter();
        process.track(
            "Events",
            frames().flat_map(|frame| &frame.events).map(|it| {
                slice(
                    it.kind.name(),
                    it.start_ms,
                    it.end_ms,
                    json!({ "what": describe(it) }),
                )
            }),
        );
        let mut stalls = BTreeMap::<usize, Vec<Slice>>::new();
        for stall in frames().flat_map(|frame| &frame.stalls) {
            let slice = slice("stall", stall.start_ms(), stall.end_ms, json!(stall));
            stalls.entry(stall.core).or_default().push(slice);
        }
        for (core, stalls) in stalls {
            process.track(&format!("Stalls of core {core}"), stalls.into_iter());
        }
        process.track(
            "Slowest requests",
            frames().flat_map(|frame| &frame.slowest).map(request),
        );
        process.counters(node.within());
    }
    json!({ "displayTimeUnit": "ms", "traceEvents": events }).to_string()
}

fn request(slow: &SlowRequest) -> Slice {
    let stages = slow
        .stages_us
        .iter()
        .filter(|(stage, _)| **stage != Stage::Wait);
    let parts = Vec::from_iter(stages.map(|(stage, spent)| (stage.name(), *spent as i64)));
    let length_us = parts
        .iter()
        .fold(0_i64, |sum, part| sum.saturating_add(part.1));
    Slice {
        name: slow.request.clone(),
        start_us: microseconds(slow.end_ms).saturating_sub(length_us),
        length_us,
        details: json!({
            "client": slow.client_id,
            "address": slow.client_address,
            "user": slow.user,
            "partition": slow.partition,
            "follower": slow.follower,
            "core": slow.core,
        }),
        parts,
    }
}

fn figures(frame: &Frame) -> BTreeMap<String, f64> {
    let (mut figures, span_us) = (BTreeMap::new(), frame.covered_ms.max(1) as f64 * 1e3);
    let mut latency = |name: &str, all: &Histogram| {
        figures.insert(
            format!("{name} a second"),
            all.count() as f64 * 1e6 / span_us,
        );
        figures.insert(
            format!("{name} p99, ms"),
            all.quantile(0.99, all.count()) as f64 / 1e6,
        );
        figures.insert(format!("{name} max, ms"), all.max() as f64 / 1e6);
    };
    let requests = frame
        .requests
        .iter()
        .filter(|it| RequestSnapshot::moves_records(it.0));
    requests.for_each(|(name, request)| latency(name, &request.total));
    latency("Disk operations", &frame.disk);
    for (core, activity) in &frame.cores {
        let busy = 100.0 * activity.ran_us as f64 / activity.elapsed_us.max(1) as f64;
        figures.insert(format!("Core {core} busy, %"), busy);
    }
    for (measure, name) in [
        (Measure::CpuPressureUs, "CPU pressure, %"),
        (Measure::IoPressureUs, "I/O pressure, %"),
        (Measure::ThrottledUs, "Throttled, %"),
    ] {
        let share = frame
            .kernel
            .get(&measure)
            .map(|&it| 100.0 * it as f64 / span_us);
        figures.extend(share.map(|share| (name.into(), share)));
    }
    figures
}

impl Process<'_> {
    fn name(&mut self, what: &str, thread: i64, name: &str) {
        let args = json!({ "name": name });
        (self.events)
            .push(json!({ "ph": "M", "name": what, "pid": self.id, "tid": thread, "args": args }));
    }

    /// A thread's slices must nest, so those that overlap go to further threads.
    fn track(&mut self, name: &str, slices: impl Iterator<Item = Slice>) {
        let (mut slices, mut lanes) = (Vec::from_iter(slices), Vec::<(i64, i64)>::new());
        slices.sort_by_key(|slice| slice.start_us);
        for slice in slices {
            let free = lanes.iter().position(|&(_, end)| end <= slice.start_us);
            let lane = free.unwrap_or_else(|| {
                self.threads += 1;
                // Threads' ids must differ from every process's.
                let thread = self.id % 10_000 * 100_000 + 50_000 + self.threads;
                self.name("thread_name", thread, name);
                lanes.push((thread, 0));
                lanes.len() - 1
            });
            lanes[lane].1 = slice.start_us.saturating_add(slice.length_us);
            let mut push = |name: &str, start: i64, length: i64, args: &Value| {
                self.events.push(json!({
                    "ph": "X", "name": name, "pid": self.id, "tid": lanes[lane].0,
                    "ts": start, "dur": length, "args": args,
                }));
            };
            push(&slice.name, slice.start_us, slice.length_us, &slice.details);
            let mut reached = slice.start_us;
            for (name, length) in slice.parts {
                push(name, reached, length, &json!({}));
                reached = reached.saturating_add(length);
            }
        }
    }

    /// A counter keeps its value, so one that a frame lacks goes back to 0.
    fn counters(&mut self, frames: &[Frame]) {
        let mut shown = BTreeMap::<String, f64>::new();
        for frame in frames {
            let mut now = figures(frame);
            shown
                .keys()
                .for_each(|name| _ = now.entry(name.clone()).or_default());
            for (name, value) in now
                .iter()
                .filter(|(name, value)| shown.get(*name) != Some(value))
            {
                // Perfetto joins the two with a space.
                let (name, last_word) = name.rsplit_once(' ').unwrap_or_default();
                self.events.push(json!({
                    "ph": "C", "name": name, "pid": self.id,
                    "ts": microseconds(frame.start_ms), "args": { last_word: value },
                }));
            }
            shown = now;
        }
    }
}
