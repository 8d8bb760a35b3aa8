//! What the broker did besides serving. Any thread may tell of it, but not once for each request.

use std::fmt::Display;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use serde::{Deserialize, Serialize};

use crate::host::clock::system_ms;
use crate::host::side::lock;
use crate::ids::Timestamp;

/// In one frame. Further ones of the kind are only counted.
pub(super) const EVENTS_OF_A_KIND: usize = 3;
const MAX_CHARACTERS: usize = 200;

static IS_RECORDING: AtomicBool = AtomicBool::new(false);
static PENDING: Mutex<Vec<Event>> = Mutex::new(Vec::new());

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum EventKind {
    Start,
    /// Of a partition's leader, or of the quorum's.
    Election,
    Fencing,
    InSync,
    /// Replicas were created.
    Creation,
    Roll,
    Cleaning,
    Retention,
    Rebalance,
    /// The controller has begun or given up a move of replicas.
    Move,
}

impl EventKind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Start => "start",
            Self::Election => "election",
            Self::Fencing => "fencing",
            Self::InSync => "in-sync set",
            Self::Creation => "creation",
            Self::Roll => "roll",
            Self::Cleaning => "cleaning",
            Self::Retention => "retention",
            Self::Rebalance => "rebalance",
            Self::Move => "move",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Event {
    pub kind: EventKind,
    pub start_ms: Timestamp,
    pub end_ms: Timestamp,
    pub what: String,
    /// How many later ones of its kind it stands for too.
    pub more: u64,
}

/// Tells of something that has just happened.
pub fn event(kind: EventKind, what: impl Display) {
    drop(during(kind, what));
}

/// Tells of something that lasts until the result is dropped.
#[must_use]
pub fn during(kind: EventKind, what: impl Display) -> Ongoing {
    Ongoing(IS_RECORDING.load(Relaxed).then(|| Event {
        kind,
        start_ms: system_ms(),
        end_ms: Timestamp::NONE,
        what: what.to_string().chars().take(MAX_CHARACTERS).collect(),
        more: 0,
    }))
}

pub struct Ongoing(Option<Event>);

impl Drop for Ongoing {
    fn drop(&mut self) {
        if let Some(mut event) = self.0.take() {
            event.end_ms = system_ms();
            push(&mut lock(&PENDING), event, EVENTS_OF_A_KIND);
        }
    }
}

pub(super) fn push(events: &mut Vec<Event>, event: Event, most_of_a_kind: usize) {
    let mut alike = events.iter_mut().filter(|known| known.kind == event.kind);
    match alike.nth(most_of_a_kind - 1) {
        Some(last) => last.more = last.more.saturating_add(event.more).saturating_add(1),
        None => events.push(event),
    }
}

pub(super) fn begin() {
    IS_RECORDING.store(true, Relaxed);
}

pub(super) fn take() -> Vec<Event> {
    std::mem::take(&mut lock(&PENDING))
}
