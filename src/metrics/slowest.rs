//! A core's slowest requests, between any earlier snapshot and now.

use std::cmp::Reverse;
use std::net::SocketAddr;
use std::rc::Rc;

use super::Timeline;
use crate::protocol::ApiKey;

/// How many a profile lists.
pub(super) const LISTED: usize = 10;
/// Only requests that get faster snapshot after snapshot fill it. Then the oldest go.
const MAX_KEPT: usize = 256;

pub(super) struct Client {
    pub id: String,
    pub address: SocketAddr,
}

pub(super) struct Slow {
    pub key: ApiKey,
    pub timeline: Timeline,
    pub client: Rc<Client>,
}

#[derive(Default)]
pub(super) struct Slowest {
    /// Since the last snapshot, slowest first.
    latest: Vec<Slow>,
    /// What a request must exceed to be among those.
    floor: u64,
    /// From before, newest first.
    earlier: Vec<Slow>,
}

impl Slowest {
    #[inline]
    pub fn admits(&self, total: u64) -> bool {
        total > self.floor
    }

    #[cold]
    pub fn insert(&mut self, slow: Slow) {
        self.latest.push(slow);
        self.latest
            .sort_by_key(|slow| Reverse(slow.timeline.total()));
        self.latest.truncate(LISTED);
        let last = self.latest.get(LISTED - 1);
        self.floor = last.map_or(0, |slow| slow.timeline.total());
    }

    /// Every window starts at a snapshot and ends at a later one. So a request is of no more
    /// use once enough slower ones have come with it or after it.
    pub fn snapshot(&mut self) -> &[Slow] {
        self.floor = 0;
        self.earlier.splice(..0, self.latest.drain(..));
        let mut newer = Vec::new();
        self.earlier.retain(|slow| {
            let total = slow.timeline.total();
            let place = newer.partition_point(|&other| other >= total);
            newer.insert(place, total);
            place < LISTED
        });
        self.earlier.truncate(MAX_KEPT);
        &self.earlier
    }
}
