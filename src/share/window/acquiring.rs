//! Handing records out. The window is shown the headers of the log's batches, and never a record.

use std::ops::Range;
use std::time::Instant;

use super::{Holder, Record, Rules, State, Window, length};
use crate::ids::Offset;
use crate::protocol::messages::AcquiredRecords;
use crate::share::WINDOW_OFFSETS_MAX;

/// One batch of the log.
#[derive(Clone, Debug)]
pub struct Extent {
    pub offsets: Range<Offset>,
    pub bytes: usize,
    /// False for a marker, an empty batch, and one that was aborted if that matters to the group.
    pub is_deliverable: bool,
}

/// What one fetch may still take from a partition, and what it has taken.
pub struct Taking {
    pub holder: Holder,
    pub until: Instant,
    pub records_left: usize,
    pub bytes_left: usize,
    /// The answer is empty so far, so its first batch may exceed the bytes.
    pub is_first: bool,
    /// Whether it stops within a batch rather than exceed the records.
    pub is_exact: bool,
    /// How many offsets the member would like in one range.
    pub range_size: usize,
    pub ranges: Vec<AcquiredRecords>,
    /// Ranges ascend, so it takes nothing before this.
    pub after: Offset,
    /// If it has taken suspect records: their count of deliveries, and how many more may join them.
    pub suspects: Option<(i16, u64)>,
}

impl Taking {
    pub fn new(holder: Holder, until: Instant, records: usize, bytes: usize) -> Self {
        Self {
            holder,
            until,
            records_left: records,
            bytes_left: bytes,
            is_first: true,
            is_exact: false,
            range_size: i32::MAX as usize,
            ranges: Vec::new(),
            after: Offset::ZERO,
            suspects: None,
        }
    }

    /// How many records with this count may join those taken. Suspects go only with their like.
    fn room_among(&mut self, count: i16, together: Option<u64>) -> u64 {
        if self.ranges.is_empty() {
            self.suspects = together.map(|most| (count, most));
        }
        match (self.suspects, together) {
            (None, None) => u64::MAX,
            (Some((theirs, room)), _) if theirs == count => room,
            _ => 0,
        }
    }

    fn stop(&mut self) {
        self.after = Offset::MAX;
    }

    fn add(&mut self, offsets: &Range<Offset>, delivery_count: i16) {
        self.records_left = self.records_left.saturating_sub(length(offsets) as usize);
        if let Some((_, room)) = &mut self.suspects {
            *room -= length(offsets);
        }
        match self.ranges.last_mut() {
            Some(last)
                if (last.last_offset + 1, last.delivery_count)
                    == (offsets.start, delivery_count)
                    && (self.is_exact
                        || offsets.start.since(last.first_offset) < self.range_size as i64) =>
            {
                last.last_offset = offsets.end - 1;
            }
            _ => self.ranges.push(AcquiredRecords {
                first_offset: offsets.start,
                last_offset: offsets.end - 1,
                delivery_count,
            }),
        }
    }
}

/// A record that has failed often may be what crashes its members. So that it does not take its
/// neighbours with it, ever fewer go out together, and at last each alone.
fn most_together(count: i16, neighbours: u64, rules: &Rules) -> Option<u64> {
    let suspect = ((rules.count_limit + 1) / 2).max(2);
    if count < suspect {
        None
    } else if count >= rules.count_limit - 1 {
        Some(1)
    } else {
        Some((neighbours >> (count - suspect + 1).min(63)).max(1))
    }
}

impl Window {
    /// The next offset that could be handed out, if the log has it.
    pub fn next_offset(&self, rules: &Rules) -> Option<Offset> {
        self.unless_full(self.first_available, rules)
    }

    /// As [`Self::next_offset`], for a fetch that may have begun taking.
    pub fn next_offset_for(&self, taking: &Taking, rules: &Rules) -> Option<Offset> {
        if taking.records_left == 0 || taking.after == Offset::MAX {
            return None;
        }
        let offset = match taking.after <= self.first_available {
            true => self.first_available,
            false => self.available_from(taking.after),
        };
        self.unless_full(offset, rules)
    }

    fn unless_full(&self, offset: Offset, rules: &Rules) -> Option<Offset> {
        (offset < self.end || self.room(rules.locks_max as i64) > 0).then_some(offset)
    }

    fn room(&self, most: i64) -> i64 {
        most.min(WINDOW_OFFSETS_MAX) - self.end.since(self.start)
    }

    /// `offset` is from [`Self::next_offset_for`], and `batch` is the log's first that ends after it.
    /// Says whether the member needs that batch.
    pub fn offer(
        &mut self,
        offset: Offset,
        batch: &Extent,
        taking: &mut Taking,
        rules: &Rules,
    ) -> bool {
        // Compaction has removed what lay before the batch.
        if offset < batch.offsets.start {
            self.skip(offset..batch.offsets.start);
            return false;
        } else if !batch.is_deliverable {
            self.skip(offset..batch.offsets.end);
            return false;
        } else if batch.bytes > taking.bytes_left && !taking.is_first {
            taking.stop();
            return false;
        }
        let mut is_needed = false;
        taking.after = batch.offsets.end;
        for (offsets, record) in self.available_in(offset..batch.offsets.end) {
            let mut most = length(&offsets);
            if taking.is_exact {
                most = most.min(taking.records_left as u64);
            }
            if offsets.start == self.end {
                let limit = if taking.is_exact {
                    rules.locks_max as i64
                } else {
                    i64::MAX
                };
                most = most.min(self.room(limit).max(0) as u64);
            }
            let run = self.records.get_key_value(&offsets.start);
            let neighbours = run.map_or(0, |(run, _)| length(run));
            let together =
                most_together(record.count, neighbours.max(length(&batch.offsets)), rules);
            most = most.min(taking.room_among(record.count, together));
            if most > 0 {
                let (taken, count) = (
                    offsets.start..offsets.start + most as i64,
                    record.count.saturating_add(1),
                );
                taking.add(&taken, count);
                self.set_in_memory(taken, State::Acquired(taking.holder, taking.until), count);
                is_needed = true;
            }
            if most < length(&offsets) {
                taking.stop();
                break;
            }
        }
        if is_needed {
            taking.bytes_left = taking.bytes_left.saturating_sub(batch.bytes);
            taking.is_first = false;
            self.first_available = self.available_from(self.first_available);
        }
        is_needed
    }

    /// With what lies beyond the end.
    fn available_in(
        &self,
        offsets: Range<Offset>,
    ) -> impl Iterator<Item = (Range<Offset>, Record)> + use<> {
        let new = offsets.start.max(self.end)..offsets.end;
        let known = match offsets.start < self.end {
            true => self.select(offsets, |state| state == State::Available),
            false => Vec::new(),
        };
        known
            .into_iter()
            .chain((!new.is_empty()).then_some((new, Record::NEW)))
    }

    /// Archives offsets that have nothing to deliver. A member that holds one may still answer for it.
    fn skip(&mut self, offsets: Range<Offset>) {
        for (offsets, record) in self.available_in(offsets) {
            self.set(offsets, State::Archived, record.count);
        }
        self.tidy();
    }

    /// Retention or DeleteRecords has removed the records before `log_start`.
    pub fn skip_to(&mut self, log_start: Offset) {
        if self.first_available < log_start {
            self.skip(self.first_available..log_start);
        }
    }
}
