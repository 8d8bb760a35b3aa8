//! A core's slowest requests, between any earlier snapshot and now.

use std::cell::RefCell;
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::rc::Rc;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::flight::Account;
use super::snapshot::microseconds;
use super::{Kind, Stage, Timeline, clock};
use crate::ids::{NodeId, Timestamp};

/// How many a profile lists.
pub(super) const LISTED: usize = 10;
/// Only requests that get faster snapshot after snapshot fill it. Then the oldest go.
const MAX_KEPT: usize = 256;

/// One connection's.
pub struct Client {
    pub id: String,
    pub user: String,
    pub address: SocketAddr,
    pub account: RefCell<Account>,
}

impl Client {
    pub fn new(address: SocketAddr, user: String) -> Self {
        Self {
            id: String::new(),
            user,
            address,
            account: RefCell::default(),
        }
    }
}

pub(super) struct Slow {
    pub kind: Kind,
    pub timeline: Timeline,
    pub client: Rc<Client>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct SlowRequest {
    pub request: String,
    pub node_id: NodeId,
    pub core: usize,
    /// When its answer was out.
    pub end_ms: Timestamp,
    pub total_us: f64,
    pub stages_us: BTreeMap<Stage, f64>,
    pub partition: Option<String>,
    /// The one that it waited for most.
    pub follower: Option<NodeId>,
    pub user: Option<String>,
    pub client_id: String,
    pub client_address: String,
}

impl Slow {
    pub fn describe(
        &self,
        core: usize,
        topic_name: impl Fn(Uuid) -> Option<String>,
    ) -> SlowRequest {
        let (timeline, client) = (&self.timeline, &self.client);
        let stages = Stage::ALL.into_iter().zip(timeline.stages);
        SlowRequest {
            request: self.kind.name(),
            node_id: NodeId::default(),
            core,
            end_ms: clock::time_of_day(timeline.reached),
            total_us: microseconds(timeline.total()),
            stages_us: stages
                .filter(|&(_, elapsed)| elapsed > 0)
                .map(|(stage, elapsed)| (stage, microseconds(elapsed)))
                .collect(),
            partition: (timeline.partition)
                .and_then(|(topic, index)| Some(format!("{}-{index}", topic_name(topic)?))),
            follower: timeline.follower,
            user: Some(client.user.clone()),
            client_id: client.id.clone(),
            client_address: client.address.to_string(),
        }
    }
}

impl SlowRequest {
    /// As if any long poll had come first.
    pub fn start_ms(&self) -> Timestamp {
        self.end_ms.saturating_sub((self.total_us / 1e3) as i64)
    }

    pub fn spent_us(&self, stage: Stage) -> f64 {
        self.stages_us.get(&stage).copied().unwrap_or(0.0)
    }

    pub fn largest_stage(&self) -> Option<Stage> {
        let stages = self.stages_us.iter().filter(|it| *it.0 != Stage::Wait);
        stages
            .max_by(|one, other| one.1.total_cmp(other.1))
            .map(|it| *it.0)
    }

    /// To whole microseconds, which take less room.
    pub(super) fn rounded(mut self) -> Self {
        self.total_us = self.total_us.round();
        self.stages_us
            .values_mut()
            .for_each(|spent| *spent = spent.round());
        self.stages_us.retain(|_, spent| *spent > 0.0);
        self
    }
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
