//! Reads a running log's segments from the disk, a small piece at a time, and checks them.
//!
//! It has a file handle and buffers of its own, so it evicts nothing that clients use.

mod digest;
mod pace;
mod walk;

use std::io;
use std::rc::Rc;

use super::damage::Condition;
use super::files;
use super::log::Log;
use super::manifest::Listed;
use super::names::Kind;
use super::scan::{Damage, ENDS_EARLY, Fault};
use super::segment::Segment;
use crate::host::disk::{BLOCK, DirectFile, Writes, if_found};
use crate::ids::Offset;
pub use digest::Digest;
use pace::LEAST_SEGMENT_BYTES;
pub use pace::Pace;
use walk::{Expected, Walk};

/// A write that comes behind one of these in the disk's queue hardly notices.
const PIECE_BYTES: u64 = 128 << 10;
const UNPACED_PIECE_BYTES: u64 = 1 << 20;

/// One reading of one segment, as far as it was written when that began.
pub struct Scrub {
    log: Rc<Log>,
    segment: Rc<Segment>,
    condition: Condition,
    walk: Walk,
    file: Option<Rc<dyn DirectFile>>,
    /// How many bytes have been read.
    position: u64,
    is_over: bool,
    /// What it has found, once it is over.
    pub damage: Option<Damage>,
}

impl Log {
    /// Of the first segment that holds stored records from `offset` on.
    pub fn scrub_from(self: &Rc<Self>, offset: Offset) -> Option<Scrub> {
        self.check_readable().ok()?;
        let state = self.state.borrow();
        let offset = offset.max(state.start_offset);
        (offset < state.progress.in_segments).then(|| self.scrub(state.segment_holding(offset)))
    }

    /// Has what is in memory or in the journal written to the segments. Gives where that ends.
    pub async fn store_all(self: &Rc<Self>) -> Offset {
        let end = self.offsets().end;
        if self.check_writable().is_ok() {
            self.request_write(&mut self.state.borrow_mut());
            // The writer reports its own failures.
            let _ = self.reach(|state| state.progress.in_segments >= end).await;
        }
        end
    }

    /// What scrubbing it from `offset` on costs, in bytes.
    pub fn scrub_cost(&self, offset: Offset) -> u64 {
        let state = self.state.borrow();
        let later = state.segments.range(state.index_holding(offset)..);
        let sizes = (later.filter(|it| it.end_offset() > offset)).map(|it| it.size());
        (sizes
            .filter(|&size| size > 0)
            .map(|size| size.max(LEAST_SEGMENT_BYTES)))
        .sum()
    }

    pub(super) fn scrub(self: &Rc<Self>, segment: &Rc<Segment>) -> Scrub {
        let state = self.state.borrow();
        let is_sealed = !state.is_being_written(segment);
        let expected = Expected {
            size: segment.stored.get(),
            offsets: segment.base_offset..segment.end_offset().min(state.progress.in_segments),
            may_have_gaps: segment.may_have_gaps(),
            listed: is_sealed.then(|| Listed::of(&segment.summary.borrow())),
        };
        Scrub {
            log: self.clone(),
            segment: segment.clone(),
            condition: segment.condition.get(),
            walk: Walk::new(expected),
            file: None,
            position: 0,
            is_over: false,
            damage: None,
        }
    }

    /// Reads each suspect segment through, to learn whether it is damaged.
    pub async fn confirm_damage(self: &Rc<Self>) {
        for segment in self.segments_in(Condition::Suspect) {
            // It stays suspect, and the next attempt comes here again.
            let _ = self.scrub(&segment).finish().await;
        }
        self.review_damage().await;
    }
}

impl Scrub {
    pub fn end_offset(&self) -> Offset {
        self.walk.expected.offsets.end
    }

    pub fn bytes_read(&self) -> u64 {
        self.position
    }

    pub fn is_over(&self) -> bool {
        self.is_over
    }

    pub(super) async fn finish(mut self) -> io::Result<()> {
        while !self.is_over {
            self.step(&mut Pace::default()).await?;
        }
        Ok(())
    }

    /// Reads on for a moment. Gives the digest of committed batches among what it has read, if there
    /// are any that replicas can compare. An error says nothing of the segment.
    pub async fn step(&mut self, pace: &mut Pace) -> io::Result<Option<Digest>> {
        let mut digest = None;
        let read = self.read(pace, &mut digest).await;
        let (log, segment) = (&self.log, &self.segment);
        self.is_over = read.is_err() || self.position == self.walk.expected.size;
        match read {
            // Its file may have been removed or replaced on purpose.
            _ if segment.is_retired() => (self.is_over, digest) = (true, None),
            Err(fault) if fault.is_damage() => {
                log.note_damaged(segment, &fault);
                self.damage = fault.into_damage().ok();
            }
            Err(fault) => drop(fault.into_damage()?),
            // A fault that was met meanwhile may be behind this reading.
            Ok(()) if self.is_over && self.condition != Condition::Sound => {
                if self.condition == segment.condition.get() {
                    log.note_sound(segment);
                }
            }
            Ok(()) => {}
        }
        Ok(digest)
    }

    async fn read(&mut self, pace: &mut Pace, digest: &mut Option<Digest>) -> Result<(), Fault> {
        let (log, size) = (self.log.clone(), self.walk.expected.size);
        let path = Kind::Log.path(&log.directory, self.segment.base_offset);
        let damage = |position, reason| Fault::Damage(Damage::new(&path, position, reason));
        let file = match self.file.clone() {
            Some(file) => file,
            None => {
                pace.spend(LEAST_SEGMENT_BYTES.saturating_sub(size)).await;
                let file = log.store.disk.open_direct(path.clone(), Writes::Direct);
                let file = if_found(file.await)?;
                let file = file.ok_or_else(|| Fault::Damage(Damage::missing(path.clone())))?;
                self.file.insert(file).clone()
            }
        };
        let goal = size.min(self.position + pace.step_bytes());
        while self.position < goal && !self.segment.is_retired() {
            let wanted = match pace.rate.is_none() && log.store.cold_reads.limit().is_none() {
                true => UNPACED_PIECE_BYTES,
                false => PIECE_BYTES,
            };
            let wanted = wanted.min(size - self.position) as usize;
            let permit = log.store.cold_reads.admit(wanted as u64).await;
            let read = file.read_at(self.position, wanted.next_multiple_of(BLOCK));
            let mut bytes = read.await.map_err(|error| match Fault::Io(error) {
                fault if fault.is_damage() => damage(self.position, "the disk cannot read it"),
                Fault::Io(error) => files::naming(&path, error).into(),
                fault => fault,
            })?;
            drop(permit);
            bytes.truncate(wanted);
            let at = log.offsets();
            let fed = self.walk.feed(&bytes, &log.epochs(), |header| {
                if header.base_offset() >= at.start && header.next_offset() <= at.high_watermark {
                    *digest = Digest::and(*digest, header);
                }
            });
            self.position += bytes.len() as u64;
            fed.map_err(|reason| damage(self.walk.position, reason))?;
            if bytes.len() < wanted {
                return Err(damage(self.position, ENDS_EARLY));
            }
            (log.store.alarms.scrubbed_bytes).update(|sum| sum + wanted as u64);
            pace.spend(wanted as u64).await;
        }
        match self.position == size {
            true => (self.walk.finish()).map_err(|(position, reason)| damage(position, reason)),
            false => Ok(()),
        }
    }
}
