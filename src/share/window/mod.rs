//! The records that a share partition has in flight, on the partition's leader.
//!
//! Memory is ahead of the store. Each change that must be stored raises a version, and a write
//! carries all that is not yet known to be stored. So any write that succeeds makes up for every
//! earlier one, and several may be under way.

mod acquiring;
mod settling;

use std::ops::Range;
use std::time::{Duration, Instant};

use rangemap::RangeMap;

use super::dead_letters::Cause;
use super::deliveries::{ACKNOWLEDGED, ARCHIVED, ARCHIVING, AVAILABLE, offsets_from, state_batch};
use crate::ids::Offset;
use crate::protocol::messages::StateBatch;
pub use acquiring::{Extent, Taking};

/// The group's settings.
#[derive(Clone, Copy, Debug)]
pub struct Rules {
    pub lock_duration: Duration,
    pub count_limit: i16,
    pub locks_max: usize,
    pub may_renew: bool,
    pub has_dead_letters: bool,
}

/// A member, for as long as it keeps its session.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Holder(pub u64);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum State {
    Available,
    Acquired(Holder, Instant),
    Acknowledged,
    /// It waits for its dead letter to be stored.
    Archiving(Cause),
    Archived,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Record {
    state: State,
    /// How often it has been acquired.
    count: i16,
}

impl Record {
    const NEW: Self = Self {
        state: State::Available,
        count: 0,
    };
}

/// Counts of records, for metrics.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tally {
    pub delivered: u64,
    pub accepted: u64,
    pub released: u64,
    pub rejected: u64,
    pub expired: u64,
    pub exhausted: u64,
    pub dead_lettered: u64,
}

pub struct Window {
    /// All before it is done with.
    start: Offset,
    /// Nothing from here on has been handed out.
    end: Offset,
    /// Covers all between those two.
    records: RangeMap<Offset, Record>,
    /// The first available record, or `end`.
    first_available: Offset,
    /// No lock expires before this.
    next_expiry: Option<Instant>,
    may_have_dead_letters: bool,
    version: u64,
    stored_version: u64,
    /// The version at which each record last changed, if that is above the stored one.
    changed: RangeMap<Offset, u64>,
}

fn length(offsets: &Range<Offset>) -> u64 {
    offsets.end.since(offsets.start) as u64
}

fn common(left: &Range<Offset>, right: &Range<Offset>) -> Range<Offset> {
    left.start.max(right.start)..left.end.min(right.end)
}

impl Window {
    /// From what was stored.
    pub fn new(start: Offset, batches: &[StateBatch], rules: &Rules) -> Self {
        let known = batches.iter().filter_map(|batch| {
            let count = batch.delivery_count.max(0);
            let state = match batch.delivery_state {
                ACKNOWLEDGED => State::Acknowledged,
                // The cause is not stored.
                ARCHIVING if count >= rules.count_limit => State::Archiving(Cause::Exhausted),
                ARCHIVING => State::Archiving(Cause::Rejected),
                ARCHIVED => State::Archived,
                _ => State::Available,
            };
            Some((offsets_from(start, batch)?, Record { state, count }))
        });
        let mut records = RangeMap::from_iter(known);
        let end = (records.last_range_value()).map_or(start, |(last, _)| last.end);
        let gaps = Vec::from_iter(records.gaps(&(start..end)));
        records.extend(gaps.into_iter().map(|gap| (gap, Record::NEW)));
        let mut window = Self {
            start,
            end,
            records,
            first_available: start,
            next_expiry: None,
            may_have_dead_letters: true,
            version: 0,
            stored_version: 0,
            changed: RangeMap::new(),
        };
        window.tidy();
        window
    }

    pub fn start(&self) -> Offset {
        self.start
    }

    pub fn end(&self) -> Offset {
        self.end
    }

    pub fn range_count(&self) -> usize {
        self.records.len() + self.changed.len()
    }

    /// How many records are acquired, and how many wait for their dead letters.
    pub fn pending(&self) -> (u64, u64) {
        let mut counts = (0, 0);
        for (offsets, record) in self.records.iter() {
            match record.state {
                State::Acquired(..) => counts.0 += length(offsets),
                State::Archiving(_) => counts.1 += length(offsets),
                _ => {}
            }
        }
        counts
    }

    pub fn version(&self) -> u64 {
        self.version
    }

    pub fn stored_version(&self) -> u64 {
        self.stored_version
    }

    /// Calls for a write even if nothing has changed.
    pub fn touch(&mut self) {
        self.version += 1;
    }

    /// What a write of this version says beside the start offset.
    pub fn unstored(&self) -> Vec<StateBatch> {
        let changed = self.changed.iter().flat_map(|(changed, _)| {
            self.records.overlapping(changed).map(|(offsets, record)| {
                let (state, count) = match record.state {
                    State::Available => (AVAILABLE, record.count),
                    State::Acquired(..) => (AVAILABLE, record.count - 1),
                    State::Acknowledged => (ACKNOWLEDGED, record.count),
                    State::Archiving(_) => (ARCHIVING, record.count),
                    State::Archived => (ARCHIVED, record.count),
                };
                state_batch(common(offsets, changed), state, count)
            })
        });
        changed.collect()
    }

    pub fn note_stored(&mut self, version: u64) {
        self.stored_version = self.stored_version.max(version);
        let later = self.changed.iter().filter(|(_, at)| **at > version);
        self.changed = later.map(|(range, at)| (range.clone(), *at)).collect();
    }

    /// The parts of `offsets` whose records are `chosen`.
    fn select(
        &self,
        offsets: Range<Offset>,
        is_chosen: impl Fn(State) -> bool,
    ) -> Vec<(Range<Offset>, Record)> {
        let found = self.records.overlapping(&offsets);
        let found = found.filter(|(_, record)| is_chosen(record.state));
        Vec::from_iter(found.map(|(range, record)| (common(range, &offsets), *record)))
    }

    /// A change that must be stored. [`Self::tidy`] follows the last one.
    fn set(&mut self, offsets: Range<Offset>, state: State, count: i16) {
        self.version += 1;
        self.changed.insert(offsets.clone(), self.version);
        self.set_in_memory(offsets, state, count);
    }

    fn set_in_memory(&mut self, offsets: Range<Offset>, state: State, count: i16) {
        match state {
            State::Available => self.first_available = self.first_available.min(offsets.start),
            State::Acquired(_, until) => {
                self.next_expiry = Some(self.next_expiry.map_or(until, |next| next.min(until)));
            }
            State::Archiving(_) => self.may_have_dead_letters = true,
            State::Acknowledged | State::Archived => {}
        }
        self.end = self.end.max(offsets.end);
        self.records.insert(offsets, Record { state, count });
    }

    /// Moves the start past what is done with.
    fn tidy(&mut self) {
        let is_done =
            |record: &Record| matches!(record.state, State::Acknowledged | State::Archived);
        let open = self.records.iter().find(|(_, record)| !is_done(record));
        let start = open.map_or(self.end, |(offsets, _)| offsets.start);
        if start > self.start {
            self.records.remove(self.start..start);
            self.changed.remove(self.start..start);
            self.start = start;
            self.version += 1;
        }
        self.first_available = self.available_from(self.first_available.max(start));
    }

    /// The first available record from `offset` on, or else the end.
    fn available_from(&self, offset: Offset) -> Offset {
        if offset >= self.end {
            return self.end;
        }
        let mut later = self.records.overlapping(offset..self.end);
        let found = later.find(|(_, record)| record.state == State::Available);
        found.map_or(self.end, |(offsets, _)| offsets.start.max(offset))
    }
}
