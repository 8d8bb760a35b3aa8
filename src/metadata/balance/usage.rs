//! What the nodes hold, and how fast it grows. It is never stored: each tells a new controller again.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::ids::{NodeId, Offset};
use crate::metadata::Image;

/// Load is a mean over about this long, so that a burst moves nothing.
const LOAD_WINDOW: Duration = Duration::from_secs(3600);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Disk {
    pub total: u64,
    /// Beyond the reserve.
    pub available: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ReplicaUsage {
    pub index: i32,
    pub bytes: u64,
    /// The bytes written in a second.
    pub load: u64,
    /// For how long the load has been measured.
    pub seconds: u64,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct NodeUsage {
    pub disk: Option<Disk>,
    /// The replicas that are in sync and not empty, by topic.
    pub topics: BTreeMap<Uuid, Vec<ReplicaUsage>>,
}

/// Each node's last report, with the broker epoch of the run that made it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Usage(BTreeMap<NodeId, (i64, Arc<NodeUsage>)>);

impl Usage {
    pub fn note(&mut self, node: NodeId, epoch: i64, usage: Arc<NodeUsage>) {
        self.0.insert(node, (epoch, usage));
    }

    /// A running node that has not reported since its start.
    pub fn awaited(&self, image: &Image) -> Option<NodeId> {
        let running = image.brokers().iter().filter(|it| it.is_active());
        let mut silent = running.filter(|it| self.0.get(&it.id).is_none_or(|at| at.0 != it.epoch));
        silent.next().map(|broker| broker.id)
    }

    pub(super) fn disk(&self, node: NodeId) -> Option<Disk> {
        self.0.get(&node)?.1.disk
    }

    /// Each partition as the running replica that has watched it longest tells it.
    pub(super) fn by_partition(&self, image: &Image) -> BTreeMap<(Uuid, i32), ReplicaUsage> {
        let mut best = BTreeMap::new();
        for (_, (_, usage)) in self.0.iter().filter(|(id, _)| image.is_active(**id)) {
            for (topic, replicas) in &usage.topics {
                for replica in replicas {
                    let known = best.entry((*topic, replica.index)).or_insert(*replica);
                    if replica.seconds > known.seconds {
                        *known = *replica;
                    }
                }
            }
        }
        best
    }
}

/// Finds one replica's load from its high watermark, so that appends count nothing for it.
#[derive(Clone, Copy)]
pub struct LoadMeter {
    last: (Instant, Offset),
    /// Both fade with age.
    bytes: f64,
    seconds: f64,
}

impl LoadMeter {
    pub fn new(now: Instant, watermark: Offset) -> Self {
        Self {
            last: (now, watermark),
            bytes: 0.0,
            seconds: 0.0,
        }
    }

    pub fn note(&mut self, now: Instant, watermark: Offset, bytes_per_record: f64) {
        let (then, before) = std::mem::replace(&mut self.last, (now, watermark));
        let seconds = now.saturating_duration_since(then).as_secs_f64();
        let kept = (-seconds / LOAD_WINDOW.as_secs_f64()).exp();
        self.bytes = self.bytes * kept + watermark.since(before).max(0) as f64 * bytes_per_record;
        self.seconds = self.seconds * kept + seconds;
    }

    pub fn usage(&self, index: i32, bytes: u64) -> ReplicaUsage {
        ReplicaUsage {
            index,
            bytes,
            load: (self.bytes / self.seconds.max(1.0)) as u64,
            seconds: self.seconds as u64,
        }
    }
}
