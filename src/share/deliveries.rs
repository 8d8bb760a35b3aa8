//! The stored progress of a share partition.
//!
//! It only ever moves forward, so writes may be repeated, and may arrive in any order.

use std::ops::Range;

use rangemap::RangeMap;

use crate::ids::Offset;
use crate::protocol::messages::StateBatch;

/// Kafka's numbers for the states of a record. That it is acquired, which is 1, is never stored.
pub const AVAILABLE: i8 = 0;
pub const ACKNOWLEDGED: i8 = 2;
pub const ARCHIVING: i8 = 3;
pub const ARCHIVED: i8 = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Delivery {
    state: i8,
    count: i16,
}

impl Delivery {
    fn is_complete(self) -> bool {
        matches!(self.state, ACKNOWLEDGED | ARCHIVED)
    }

    /// Of two accounts of one record, the one that is further along holds.
    fn progress(self) -> impl Ord {
        let is_archiving = self.state == ARCHIVING;
        (self.is_complete(), is_archiving, self.count, self.state)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Deliveries {
    /// All before it is done with. None until the group first reads the partition.
    start: Offset,
    after: RangeMap<Offset, Delivery>,
}

/// `None` for a batch that has no offsets from `start` on.
pub fn offsets_from(start: Offset, batch: &StateBatch) -> Option<Range<Offset>> {
    let first = batch.first_offset.max(start).max(Offset::ZERO);
    Some(first..batch.last_offset.saturating_add(1)).filter(|range| !range.is_empty())
}

pub fn state_batch(offsets: Range<Offset>, state: i8, count: i16) -> StateBatch {
    StateBatch {
        first_offset: offsets.start,
        last_offset: offsets.end - 1,
        delivery_state: state,
        delivery_count: count,
    }
}

impl Deliveries {
    pub fn new(start: Offset, batches: &[StateBatch]) -> Self {
        let mut deliveries = Self {
            start: Offset::NONE,
            after: RangeMap::new(),
        };
        deliveries.merge(start, batches);
        deliveries
    }

    pub fn start(&self) -> Offset {
        self.start
    }

    pub fn range_count(&self) -> usize {
        self.after.len()
    }

    pub fn has_dead_letters(&self) -> bool {
        self.after.iter().any(|(_, it)| it.state == ARCHIVING)
    }

    pub fn merge(&mut self, start: Offset, batches: &[StateBatch]) {
        if start > self.start {
            self.after.remove(Offset::NONE..start);
            self.start = start;
        }
        for batch in batches {
            let Some(offsets) = offsets_from(self.start, batch) else {
                continue;
            };
            let new = Delivery {
                state: batch.delivery_state,
                count: batch.delivery_count,
            };
            let ahead = (self.after.overlapping(&offsets))
                .filter(|(_, known)| known.progress() > new.progress())
                .map(|(range, known)| (range.clone(), *known));
            let ahead = Vec::from_iter(ahead);
            self.after.insert(offsets, new);
            self.after.extend(ahead);
        }
    }

    /// The one step back, for records that the log has lost.
    pub fn truncate(&mut self, end: Offset) {
        self.start = self.start.min(end);
        if end < Offset::MAX {
            self.after.remove(end..Offset::MAX);
        }
    }

    pub fn batches(&self) -> Vec<StateBatch> {
        let batch = |(range, it): (&Range<Offset>, &Delivery)| {
            state_batch(range.clone(), it.state, it.count)
        };
        self.after.iter().map(batch).collect()
    }

    /// How many offsets after the start are done with, or -1 if there is no start.
    pub fn complete_count(&self) -> i32 {
        if self.start.is_none() {
            return -1;
        }
        let complete = self.after.iter().filter(|(_, it)| it.is_complete());
        let count: i64 = complete.map(|(it, _)| it.end.since(it.start)).sum();
        count.try_into().unwrap_or(i32::MAX)
    }
}
