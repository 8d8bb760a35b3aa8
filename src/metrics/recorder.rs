//! What one core has recorded since it started.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::arrival::{LONG_STALL, note_long_stall};
use super::flight::Tally;
use super::histogram::Recording;
use super::slowest::{Client, Slow, Slowest};
use super::{Histogram, Kind, RequestSnapshot, Stage, Timeline};
use crate::protocol::ErrorCode;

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
struct RequestRecording {
    total: Recording,
    /// A stage that took no time is not recorded.
    stages: [Recording; Stage::ALL.len()],
    /// Each count, and the part of it that the flight recorder has taken.
    errors: BTreeMap<ErrorCode, (u64, u64)>,
}

#[derive(Default)]
pub(super) struct Recorder {
    /// By [`Kind`].
    requests: Vec<Option<Box<RequestRecording>>>,
    pub stalls: Recording,
    pub slowest: Slowest,
    /// Unless the flight recorder is off.
    pub tally: Option<Box<Tally>>,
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

/// Counts a write or a sync that took this many nanoseconds.
pub fn count_disk_operation(nanoseconds: u64) {
    count(Counter::DiskOperations, 1);
    with(|recorder| (recorder.tally.as_mut()).map(|it| it.record_disk_operation(nanoseconds)));
}

/// Counts a request by the first error in its answer.
#[cold]
pub fn count_error(kind: Kind, code: ErrorCode) {
    with(|recorder| recorder.request(kind).errors.entry(code).or_default().0 += 1);
}

/// Takes note of how late the core was for its tick.
pub fn note_lateness(lateness: Duration) {
    let stall = (lateness >= STALL).then_some(lateness.as_nanos() as u64);
    with(|recorder| {
        stall.inspect(|&stall| recorder.stalls.record(stall));
        if let Some(tally) = &mut recorder.tally {
            tally.tick(stall);
            if lateness >= LONG_STALL {
                note_long_stall();
            }
        }
    });
}

#[inline]
pub(super) fn with<T>(work: impl FnOnce(&mut Recorder) -> T) -> T {
    RECORDER.with_borrow_mut(work)
}

impl Recorder {
    #[inline]
    fn request(&mut self, kind: Kind) -> &mut RequestRecording {
        let index = usize::from(kind.0);
        if self.requests.len() <= index {
            self.requests.resize_with(index + 1, || None);
        }
        self.requests[index].get_or_insert_default()
    }

    /// Gives the request's total.
    #[inline]
    pub fn record(&mut self, kind: Kind, timeline: &Timeline, client: &Rc<Client>) -> u64 {
        let total = timeline.total();
        let request = self.request(kind);
        request.total.record(total);
        for (recording, &elapsed) in request.stages.iter_mut().zip(&timeline.stages) {
            if elapsed > 0 {
                recording.record(elapsed);
            }
        }
        if self.slowest.admits(total) {
            self.slowest.insert(Slow {
                kind,
                timeline: timeline.clone(),
                client: client.clone(),
            });
        }
        if let Some(tally) = &mut self.tally {
            tally.record(kind, total, timeline, client);
        }
        total
    }

    /// Since the start.
    pub fn read_requests(&mut self) -> BTreeMap<String, RequestSnapshot> {
        self.requests(|recording| recording.read(), |(count, _)| *count)
    }

    /// Since the last call.
    pub fn take_new_requests(&mut self) -> BTreeMap<String, RequestSnapshot> {
        let new = |(count, taken): &mut (u64, u64)| *count - std::mem::replace(taken, *count);
        self.requests(Recording::take_new, new)
    }

    fn requests(
        &mut self,
        read: impl Fn(&mut Recording) -> Histogram,
        count: impl Fn(&mut (u64, u64)) -> u64,
    ) -> BTreeMap<String, RequestSnapshot> {
        let snapshot = |(index, recording): (u16, &mut Option<Box<RequestRecording>>)| {
            let recording = &mut **recording.as_mut()?;
            let stages = Stage::ALL
                .into_iter()
                .zip(recording.stages.iter_mut().map(&read));
            let errors =
                (recording.errors.iter_mut()).map(|(code, it)| (code.to_string(), count(it)));
            let request = RequestSnapshot {
                total: read(&mut recording.total),
                stages: stages.filter(|(_, stage)| stage.count() > 0).collect(),
                errors: errors.filter(|&(_, count)| count > 0).collect(),
            };
            (request != RequestSnapshot::default()).then(|| (Kind(index).name(), request))
        };
        (0..).zip(&mut self.requests).filter_map(snapshot).collect()
    }
}
