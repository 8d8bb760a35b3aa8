//! When the quorum's leader last heard from each node. It is never stored: a new leader starts
//! everyone afresh.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use crate::ids::NodeId;

#[derive(Debug)]
pub struct Sessions {
    timeout: Duration,
    /// `None` once a session is closed.
    deadlines: BTreeMap<NodeId, Option<Instant>>,
    /// For the nodes that have not been heard from yet.
    first_deadline: Instant,
    last_look: Instant,
    /// The nodes whose disk has no room for producers.
    full: BTreeSet<NodeId>,
}

impl Sessions {
    /// How often [`Self::expire`] should be called.
    pub const LOOK_INTERVAL: Duration = Duration::from_millis(50);

    pub fn new(timeout: Duration, now: Instant) -> Self {
        Self {
            timeout,
            deadlines: BTreeMap::new(),
            first_deadline: now + timeout,
            last_look: now,
            full: BTreeSet::new(),
        }
    }

    /// For the previous leader, whose silence began before the election did.
    pub fn backdate(&mut self, id: NodeId, silence: Duration) {
        let deadline = self.first_deadline - silence.min(self.timeout * 2 / 3);
        self.deadlines.insert(id, Some(deadline));
    }

    /// Says whether the session was still open. If not, the node may be about to be fenced.
    pub fn renew(&mut self, id: NodeId, now: Instant) -> bool {
        self.deadlines.insert(id, Some(now + self.timeout)) != Some(None)
    }

    pub fn note_space(&mut self, id: NodeId, is_full: bool) {
        match is_full {
            true => self.full.insert(id),
            false => self.full.remove(&id),
        };
    }

    pub fn full_nodes(&self) -> Vec<NodeId> {
        self.full.iter().copied().collect()
    }

    pub fn close(&mut self, id: NodeId) {
        self.deadlines.insert(id, None);
    }

    /// Whether the node's process may be running.
    pub fn is_open(&self, id: NodeId, now: Instant) -> bool {
        let deadline = self.deadlines.get(&id).copied();
        deadline.unwrap_or(Some(self.first_deadline)) > Some(now)
    }

    /// Whether nothing is known of the node, since this leader is new.
    pub fn is_presumed(&self, id: NodeId) -> bool {
        !self.deadlines.contains_key(&id)
    }

    pub fn is_closed(&self, id: NodeId) -> bool {
        self.deadlines.get(&id) == Some(&None)
    }

    /// Closes the sessions that have run out. Time in which the leader itself stood still, and
    /// so could hear nobody, does not count.
    pub fn expire(&mut self, ids: impl Iterator<Item = NodeId>, now: Instant) {
        let due = std::mem::replace(&mut self.last_look, now) + 2 * Self::LOOK_INTERVAL;
        let stall = now.saturating_duration_since(due);
        let deadlines = self.deadlines.values_mut().flatten();
        for deadline in deadlines.chain([&mut self.first_deadline]) {
            *deadline = (*deadline + stall).min(now + self.timeout);
        }
        for id in ids {
            if !self.is_open(id, now) {
                self.close(id);
            }
        }
    }
}
