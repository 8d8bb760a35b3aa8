//! What becomes of acquired records: their members answer for them, or lose them.

use std::ops::Range;
use std::time::Instant;

use super::{Holder, Rules, State, Tally, Window, length};
use crate::ids::Offset;
use crate::protocol::messages::AcquiredRecords;
use crate::protocol::messages::acknowledge_type::{ACCEPT, GAP, REJECT, RELEASE, RENEW};
use crate::protocol::{ErrorCode, Refusal};
use crate::share::Acknowledgements;
use crate::share::dead_letters::{Cause, DeadLetter};

impl State {
    fn is_held_by(self, holder: Holder) -> bool {
        matches!(self, Self::Acquired(by, _) if by == holder)
    }

    fn given_up(cause: Cause, rules: &Rules) -> Self {
        match rules.has_dead_letters {
            true => Self::Archiving(cause),
            false => Self::Archived,
        }
    }
}

impl Window {
    /// Takes all of them or none.
    pub fn acknowledge(
        &mut self,
        holder: Holder,
        given: &Acknowledgements,
        rules: &Rules,
        now: Instant,
        tally: &mut Tally,
    ) -> Result<(), Refusal> {
        for (offsets, kind) in given.runs() {
            self.check_held(&offsets, holder)?;
            if kind == RENEW && !rules.may_renew {
                let reason = "The group's share.renew.acknowledge.enable is false.";
                return Err(Refusal::new(ErrorCode::INVALID_RECORD_STATE, reason));
            }
        }
        for (offsets, kind) in given.runs() {
            for (offsets, record) in self.select(offsets, |_| true) {
                let (count, records) = (record.count, length(&offsets));
                match kind {
                    ACCEPT => {
                        tally.accepted += records;
                        self.set(offsets, State::Acknowledged, count);
                    }
                    RELEASE => {
                        tally.released += records;
                        self.give_back(offsets, count, rules, tally);
                    }
                    REJECT => {
                        tally.rejected += records;
                        self.set(offsets, State::given_up(Cause::Rejected, rules), count);
                    }
                    RENEW => {
                        let renewed = State::Acquired(holder, now + rules.lock_duration);
                        self.set_in_memory(offsets, renewed, count);
                    }
                    GAP => self.set(offsets, State::Archived, count),
                    _ => unreachable!("the types have been checked"),
                }
            }
        }
        self.tidy();
        Ok(())
    }

    fn check_held(&self, offsets: &Range<Offset>, holder: Holder) -> Result<(), Refusal> {
        let (first, last) = (offsets.start, offsets.end - 1);
        if first >= self.start && last >= self.end && self.start < self.end {
            let reason = format!("Offset {last} is past the records that have been acquired.");
            return Err(Refusal::new(ErrorCode::INVALID_REQUEST, reason));
        }
        let mut records = self.records.overlapping(offsets);
        if first >= self.start && last < self.end && records.all(|it| it.1.state.is_held_by(holder))
        {
            return Ok(());
        }
        let reason = format!(
            "The member does not hold all of offsets {first} to {last}. \
             Their locks may have expired, or the partition's leader may have changed."
        );
        Err(Refusal::new(ErrorCode::INVALID_RECORD_STATE, reason))
    }

    fn give_back(&mut self, offsets: Range<Offset>, count: i16, rules: &Rules, tally: &mut Tally) {
        if count < rules.count_limit {
            return self.set(offsets, State::Available, count);
        }
        tally.exhausted += length(&offsets);
        self.set(offsets, State::given_up(Cause::Exhausted, rules), count);
    }

    /// The member's session has ended.
    pub fn release(&mut self, holder: Holder, rules: &Rules, tally: &mut Tally) {
        for (offsets, record) in self.select(self.start..self.end, |it| it.is_held_by(holder)) {
            tally.released += length(&offsets);
            self.give_back(offsets, record.count, rules, tally);
        }
        self.tidy();
    }

    /// The member will never see these records, so their delivery does not count.
    pub fn undo(&mut self, holder: Holder, ranges: &[AcquiredRecords]) {
        for range in ranges {
            let offsets = range.first_offset..range.last_offset + 1;
            for (offsets, record) in self.select(offsets, |it| it.is_held_by(holder)) {
                self.set_in_memory(offsets, State::Available, record.count - 1);
            }
        }
    }

    pub fn next_expiry(&self) -> Option<Instant> {
        self.next_expiry
    }

    pub fn expire(&mut self, now: Instant, rules: &Rules, tally: &mut Tally) {
        if self.next_expiry.take_if(|next| *next <= now).is_none() {
            return;
        }
        for (offsets, record) in self.select(self.start..self.end, |_| true) {
            match record.state {
                State::Acquired(_, until) if until <= now => {
                    tally.expired += length(&offsets);
                    self.give_back(offsets, record.count, rules, tally);
                }
                State::Acquired(_, until) => {
                    self.next_expiry = self.next_expiry.into_iter().chain([until]).min();
                }
                _ => {}
            }
        }
        self.tidy();
    }

    pub fn may_have_dead_letters(&self) -> bool {
        self.may_have_dead_letters
    }

    /// The first records that wait for their dead letters, in order.
    pub fn dead_letters(&mut self, most: usize) -> Vec<DeadLetter> {
        let waiting = self.records.iter().filter_map(|(offsets, record)| {
            let State::Archiving(cause) = record.state else {
                return None;
            };
            let offsets = offsets.start.onwards().take(length(offsets) as usize);
            Some(offsets.map(move |offset| DeadLetter {
                offset,
                delivery_count: record.count,
                cause,
            }))
        });
        let letters = Vec::from_iter(waiting.flatten().take(most));
        self.may_have_dead_letters = !letters.is_empty();
        letters
    }

    /// Those letters are stored, or no longer wanted.
    pub fn archive(&mut self, letters: &[DeadLetter]) {
        for run in letters.chunk_by(|left, right| left.offset + 1 == right.offset) {
            let offsets = run[0].offset..run[0].offset + run.len() as i64;
            for (offsets, record) in self.select(offsets, |it| matches!(it, State::Archiving(_))) {
                self.set(offsets, State::Archived, record.count);
            }
        }
        self.tidy();
    }
}
