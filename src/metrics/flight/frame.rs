//! All that is kept of one second or one minute of a node.
//!
//! It is stored as compressed JSON, and each field has a default, so that later releases read it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::events::{self, EVENTS_OF_A_KIND};
use super::stalls::{LISTED_STALLS, keep_longest};
use super::usage::ROWS;
use super::{Breakdown, Event, Stall};
use crate::host::kernel::Measure;
use crate::ids::Timestamp;
use crate::metrics::slowest::LISTED;
use crate::metrics::{Counter, Histogram, Kind, RequestSnapshot, SlowRequest};

const MAX_JSON_BYTES: usize = 256 << 10;
const COMPRESSION_LEVEL: i32 = 3;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Frame {
    pub start_ms: Timestamp,
    pub end_ms: Timestamp,
    /// Less than the time between the two, if the broker was down meanwhile.
    pub covered_ms: u64,
    /// Those that ended in it.
    pub requests: BTreeMap<String, RequestSnapshot>,
    pub cores: BTreeMap<usize, CoreActivity>,
    /// The writes and syncs of journals and segments.
    pub disk: Histogram,
    pub kernel: BTreeMap<Measure, u64>,
    pub clients: Breakdown,
    pub users: Breakdown,
    pub topics: Breakdown,
    pub partitions: Breakdown,
    /// By node id. Its times are those that requests waited for that follower.
    pub followers: Breakdown,
    pub slowest: Vec<SlowRequest>,
    pub stalls: Vec<Stall>,
    pub events: Vec<Event>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct CoreActivity {
    pub elapsed_us: u64,
    /// The time that its thread ran, that it waited for its CPU, and that a hypervisor took.
    pub ran_us: u64,
    pub waited_us: u64,
    pub stolen_us: u64,
    /// At the end.
    pub cpu: usize,
    pub connections: u64,
    pub requests: u64,
    pub counters: BTreeMap<Counter, u64>,
    pub stalls: Histogram,
}

impl CoreActivity {
    pub fn add(&mut self, later: &Self) {
        self.elapsed_us = self.elapsed_us.saturating_add(later.elapsed_us);
        self.ran_us = self.ran_us.saturating_add(later.ran_us);
        self.waited_us = self.waited_us.saturating_add(later.waited_us);
        self.stolen_us = self.stolen_us.saturating_add(later.stolen_us);
        (self.cpu, self.connections) = (later.cpu, later.connections);
        self.requests = self.requests.saturating_add(later.requests);
        add_counts(&mut self.counters, &later.counters);
        self.stalls.add(&later.stalls);
    }
}

fn add_counts<K: Ord + Copy>(counts: &mut BTreeMap<K, u64>, more: &BTreeMap<K, u64>) {
    for (&key, &more) in more {
        let count = counts.entry(key).or_default();
        *count = count.saturating_add(more);
    }
}

/// How much a stored frame keeps.
struct Detail {
    rows: usize,
    slowest: usize,
    events_of_a_kind: usize,
    /// How many buckets become one: in the stages of Produce and fetches, and in those of the rest.
    buckets: (u16, u16),
}

const fn detail(rows: usize, slowest: usize, events: usize, buckets: (u16, u16)) -> Detail {
    Detail {
        rows,
        slowest,
        events_of_a_kind: events,
        buckets,
    }
}

/// A frame is stored in the first of these that fits its slot.
const DETAILS: [Detail; 6] = [
    detail(ROWS, LISTED, EVENTS_OF_A_KIND, (1, 8)),
    detail(ROWS, LISTED, EVENTS_OF_A_KIND, (4, 32)),
    detail(16, LISTED, 2, (4, 32)),
    detail(6, 5, 1, (8, 64)),
    detail(4, 3, 1, (16, 512)),
    detail(0, 1, 1, (512, 512)),
];

impl Frame {
    /// Takes in another core's part, or a later time. Nothing is left out before [`Self::trim`].
    pub fn add(&mut self, other: &Self) {
        if self.covered_ms == 0 {
            self.start_ms = other.start_ms;
        }
        self.end_ms = self.end_ms.max(other.end_ms);
        self.covered_ms = self.covered_ms.saturating_add(other.covered_ms);
        for (name, request) in &other.requests {
            self.requests.entry(name.clone()).or_default().add(request);
        }
        for (&core, activity) in &other.cores {
            self.cores.entry(core).or_default().add(activity);
        }
        self.disk.add(&other.disk);
        add_counts(&mut self.kernel, &other.kernel);
        self.clients.add(&other.clients);
        self.users.add(&other.users);
        self.topics.add(&other.topics);
        self.partitions.add(&other.partitions);
        self.followers.add(&other.followers);
        self.slowest.extend_from_slice(&other.slowest);
        self.stalls.extend_from_slice(&other.stalls);
        self.events.extend_from_slice(&other.events);
    }

    pub fn sum<'a>(frames: impl IntoIterator<Item = &'a Self>, rows: usize) -> Self {
        let mut sum = Self::default();
        for frame in frames {
            sum.add(frame);
            sum.trim(rows);
        }
        sum
    }

    /// Bounds its lists, and each breakdown to this many rows.
    pub fn trim(&mut self, rows: usize) {
        self.trim_to(rows, LISTED, EVENTS_OF_A_KIND);
    }

    fn trim_to(&mut self, rows: usize, slowest: usize, events_of_a_kind: usize) {
        self.clients.trim(rows);
        self.users.trim(rows);
        self.topics.trim(rows);
        self.partitions.trim(rows);
        self.followers.trim(rows);
        let mut all = std::mem::take(&mut self.slowest);
        all.sort_by(|one, other| other.total_us.total_cmp(&one.total_us));
        // Spikes are found from the urgent ones, so a few of those stay however slow the rest were.
        let mut urgent_places = slowest / 3;
        for slow in all {
            let is_urgent = Kind::URGENT.contains(&&*slow.request);
            let has_place = self.slowest.len() < slowest || is_urgent && urgent_places > 0;
            let is_alike = |kept: &SlowRequest| {
                (&kept.client_address, &kept.request) == (&slow.client_address, &slow.request)
            };
            if has_place && !self.slowest.iter().any(is_alike) {
                urgent_places = urgent_places.saturating_sub(is_urgent.into());
                self.slowest.push(slow);
            }
        }
        keep_longest(&mut self.stalls, slowest.min(LISTED_STALLS));
        for event in std::mem::take(&mut self.events) {
            events::push(&mut self.events, event, events_of_a_kind);
        }
    }

    pub fn withhold_users(&mut self) {
        self.users = Breakdown::default();
        (self.slowest.iter_mut()).for_each(|slow| slow.user = None);
    }

    /// In at most `room` bytes, with as much detail as fits.
    pub(super) fn encode(mut self, room: usize) -> Option<Vec<u8>> {
        let fitted = |frame: &Self| {
            let json = serde_json::to_vec(frame).ok()?;
            let packed = zstd::bulk::compress(&json, COMPRESSION_LEVEL).ok()?;
            (packed.len() <= room && json.len() <= MAX_JSON_BYTES).then_some(packed)
        };
        for detail in DETAILS {
            self.trim_to(detail.rows, detail.slowest, detail.events_of_a_kind);
            for (name, request) in &mut self.requests {
                let width = match RequestSnapshot::moves_records(name) {
                    true => detail.buckets.0,
                    false => detail.buckets.1,
                };
                (request.stages.values_mut()).for_each(|stage| stage.coarsen(width));
            }
            if let Some(packed) = fitted(&self) {
                return Some(packed);
            }
        }
        (self.requests).retain(|name, _| RequestSnapshot::moves_records(name));
        fitted(&self).or_else(|| {
            (self.cores, self.events) = Default::default();
            fitted(&self)
        })
    }

    /// With the size of its JSON.
    pub(super) fn decode(packed: &[u8]) -> Option<(Self, usize)> {
        let json = zstd::bulk::decompress(packed, MAX_JSON_BYTES).ok()?;
        Some((serde_json::from_slice(&json).ok()?, json.len()))
    }
}
