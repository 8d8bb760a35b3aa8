//! What a node's calmer frames are like.

use crate::metrics::flight::{Frame, Usage};
use crate::metrics::{Histogram, Kind};

/// A request is slow at this many times the usual p99, within the two limits. A sound disk takes tens
/// of milliseconds now and then, and no load should get used to a quarter of a second.
const SLOW_FACTOR: f64 = 4.0;
const LEAST_LIMIT_US: f64 = 50_000.0;
const MOST_LIMIT_US: f64 = 250_000.0;
/// Fewer may all be a part of the spike.
const LEAST_FRAMES: usize = 4;

/// Each is 0 where too little is known.
pub struct Usual {
    request_p99_us: f64,
    pub disk_p99_us: f64,
    /// Over all clients, in a second.
    pub requests: f64,
    pub bytes: f64,
    pub check_nanoseconds: f64,
}

impl Usual {
    pub fn of(frames: &[Frame]) -> Self {
        let p99_us = |all: &Histogram| {
            (all.count() > 0).then(|| all.quantile(0.99, all.count()) as f64 / 1e3)
        };
        let urgent = |frame: &Frame| {
            let mut all = Histogram::default();
            let requests = Kind::URGENT.iter().filter_map(|&it| frame.requests.get(it));
            requests.for_each(|request| all.add(&request.total));
            all
        };
        // An idle second says nothing of the load that the node is used to.
        let loaded = Vec::from_iter(frames.iter().filter(|it| it.topics.total().requests > 0));
        let rate = |amount: fn(&Usage) -> u64| {
            let of = |it: &&Frame| {
                amount(&it.clients.total()) as f64 * 1e3 / it.covered_ms.max(1) as f64
            };
            lower_quartile(loaded.iter().map(of))
        };
        Self {
            request_p99_us: lower_quartile(frames.iter().filter_map(|it| p99_us(&urgent(it)))),
            disk_p99_us: lower_quartile(frames.iter().filter_map(|it| p99_us(&it.disk))),
            requests: rate(|usage| usage.requests),
            bytes: rate(Usage::bytes),
            check_nanoseconds: rate(|usage| usage.check),
        }
    }

    pub fn limit_us(&self) -> f64 {
        (SLOW_FACTOR * self.request_p99_us).clamp(LEAST_LIMIT_US, MOST_LIMIT_US)
    }
}

fn lower_quartile(values: impl Iterator<Item = f64>) -> f64 {
    let mut values = Vec::from_iter(values);
    values.sort_by(f64::total_cmp);
    match values.len() {
        ..LEAST_FRAMES => 0.0,
        count => values[(count - 1) / 4],
    }
}
