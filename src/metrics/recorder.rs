//! What one core has recorded since it started.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::histogram::Recording;
use super::slowest::{Client, Slow, Slowest};
use super::{Stage, Timeline};
use crate::protocol::{ApiKey, ErrorCode};

/// A busy core's tick is late by a millisecond or two as a matter of course.
const STALL: Duration = Duration::from_millis(5);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Counter {
    BytesReceived,
    BytesSent,
    RecordsAppended,
    /// Reads of a partition that found records in memory, and those that went to its segments.
    CacheHits,
    CacheMisses,
    /// Writes and syncs of the journal and of segments.
    DiskOperations,
    ConnectionsOpened,
    ConnectionsClosed,
}

impl Counter {
    pub(super) const ALL: [Self; 8] = [
        Self::BytesReceived,
        Self::BytesSent,
        Self::RecordsAppended,
        Self::CacheHits,
        Self::CacheMisses,
        Self::DiskOperations,
        Self::ConnectionsOpened,
        Self::ConnectionsClosed,
    ];

    pub(super) fn read(self) -> u64 {
        COUNTERS.with(|counters| counters[self as usize].get())
    }
}

#[derive(Default)]
pub(super) struct RequestRecording {
    pub total: Recording,
    /// A stage that took no time is not recorded.
    pub stages: [Recording; Stage::ALL.len()],
    pub errors: BTreeMap<ErrorCode, u64>,
}

#[derive(Default)]
pub(super) struct Recorder {
    /// By API key.
    pub requests: Vec<Option<Box<RequestRecording>>>,
    pub stalls: Recording,
    pub slowest: Slowest,
}

thread_local! {
    static COUNTERS: [Cell<u64>; Counter::ALL.len()] =
        const { [const { Cell::new(0) }; Counter::ALL.len()] };
    static RECORDER: RefCell<Recorder> = RefCell::default();
}

#[inline]
pub fn count(counter: Counter, more: u64) {
    COUNTERS.with(|counters| counters[counter as usize].update(|count| count + more));
}

/// Counts a request by the first error in its answer.
#[cold]
pub fn count_error(key: ApiKey, code: ErrorCode) {
    with(|recorder| *recorder.request(key).errors.entry(code).or_default() += 1);
}

/// Takes note of how late the core was for its tick.
pub fn note_lateness(lateness: Duration) {
    if lateness >= STALL {
        with(|recorder| recorder.stalls.record(lateness.as_nanos() as u64));
    }
}

#[inline]
pub(super) fn with<T>(work: impl FnOnce(&mut Recorder) -> T) -> T {
    RECORDER.with_borrow_mut(work)
}

impl Recorder {
    #[inline]
    fn request(&mut self, key: ApiKey) -> &mut RequestRecording {
        let index = key as usize;
        if self.requests.len() <= index {
            self.requests.resize_with(index + 1, || None);
        }
        self.requests[index].get_or_insert_default()
    }

    #[inline]
    pub fn record(&mut self, key: ApiKey, timeline: &Timeline, client: &Rc<Client>) {
        let total = timeline.total();
        let request = self.request(key);
        request.total.record(total);
        for (recording, &elapsed) in request.stages.iter_mut().zip(&timeline.stages) {
            if elapsed > 0 {
                recording.record(elapsed);
            }
        }
        if self.slowest.admits(total) {
            self.slowest.insert(Slow {
                key,
                timeline: timeline.clone(),
                client: client.clone(),
            });
        }
    }
}
