//! The reads of a segment that are under way for one consumer, before their batches are checked.
//!
//! Where a batch begins is known only from the one before it. These reads do not wait for that, so
//! the disk is never idle, and a batch that lies across two of them is copied together.

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::VecDeque;
use std::ops::Range;
use std::rc::Rc;

use bytes::Bytes;

use super::log::Log;
use super::read_ahead::Budget;
use super::reader::{Isolation, Place};
use crate::batch::HEADER_SIZE;
use crate::host::Notify;
use crate::host::disk::Priority;

const PIECES: usize = 2;

struct Piece {
    range: Range<u64>,
    /// With the header that follows the range. Empty if the read has failed.
    bytes: OnceCell<Bytes>,
    loaded: Notify,
    budget: Budget,
}

impl Drop for Piece {
    fn drop(&mut self) {
        let size = self.range.end - self.range.start;
        self.budget.update(|left| left + size as isize);
    }
}

#[derive(Default)]
pub(super) struct Prefetch {
    /// End to end.
    pieces: RefCell<VecDeque<Rc<Piece>>>,
    /// Of the last batch whose size was seen.
    batch_size: Cell<usize>,
}

impl Prefetch {
    /// Starts reads of about `size` bytes each from `place` on, as far as memory allows.
    pub fn extend(&self, log: &Rc<Log>, place: &Place, size: usize) {
        self.skip_to(place.position);
        self.batch_size.update(|last| place.size.unwrap_or(last));
        // Neighbouring batches are often alike, so whole multiples leave the least to copy.
        let batch = self.batch_size.get().max(1);
        let size = batch * (size / batch).max(1);
        let (mut pieces, budget) = (self.pieces.borrow_mut(), &log.store.read_ahead);
        while pieces.len() < PIECES && budget.get() > size as isize {
            let start = pieces.back().map_or(place.position, |last| last.range.end);
            let end = (start + size as u64).min(place.segment.stored.get());
            if end <= start {
                break;
            }
            budget.update(|left| left - (end - start) as isize);
            let piece = Rc::new(Piece {
                range: start..end,
                bytes: OnceCell::new(),
                loaded: Notify::default(),
                budget: budget.clone(),
            });
            pieces.push_back(piece.clone());
            let (own, segment) = (log.clone(), place.segment.clone());
            let load = async move {
                let size = (end - start) as usize + HEADER_SIZE;
                let read = own.reader(Isolation::End).read_span(&segment, start, size);
                // The reader meets the same fault when it reads for itself, and reports it.
                let _ = piece.bytes.set(read.await.unwrap_or_default());
                piece.loaded.notify();
            };
            log.store.disk.spawn(Priority::Normal, Box::pin(load));
        }
    }

    fn skip_to(&self, position: u64) {
        let mut pieces = self.pieces.borrow_mut();
        while (pieces.pop_front_if(|it| it.range.end <= position)).is_some() {}
    }

    /// The bytes from `place` on, if they hold what is known of its batch, and the next header.
    pub async fn span(&self, place: &Place) -> Option<Bytes> {
        self.skip_to(place.position);
        let remaining = place.segment.stored.get().checked_sub(place.position)?;
        let least = (place.size.unwrap_or(0) + HEADER_SIZE).min(remaining as usize);
        let mut joined = Vec::new();
        for index in 0.. {
            let piece = self.pieces.borrow().get(index)?.clone();
            let bytes = piece.loaded.until(|| piece.bytes.get()).await;
            let from = (place.position + joined.len() as u64).checked_sub(piece.range.start)?;
            let rest = bytes.get(from as usize..)?;
            if index == 0 && rest.len() >= least {
                return Some(bytes.slice_ref(rest));
            }
            joined.reserve_exact(least - joined.len());
            joined.extend_from_slice(&rest[..rest.len().min(least - joined.len())]);
            if joined.len() == least {
                break;
            }
        }
        Some(joined.into())
    }
}
