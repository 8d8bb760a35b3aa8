//! Keeps a consumer of old records supplied: while it handles one fetch, the next is read.
//!
//! Read-ahead has a budget of its own, so it never evicts a partition's tail.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::rc::Rc;

use bytes::Bytes;

use super::log::Log;
use super::prefetch::Prefetch;
use super::reader::{Isolation, Place, Reader};
use super::scan::Fault;
use super::segment::Segment;
use super::store::Store;
use super::tail::Wanted;
use crate::host::Notify;
use crate::host::disk::Priority;
use crate::ids::Offset;
use crate::protocol::Records;

const CURSORS_PER_LOG: usize = 8;
const MAX_IDLE_TICKS: u32 = 20;
const PIECE_BYTES: usize = 1 << 20;
const MAX_AHEAD_BYTES: usize = 4 << 20;

/// What is left of a core's memory for read-ahead. It dips below zero by at most the reads in flight.
pub(super) type Budget = Rc<Cell<isize>>;

/// Batches that a reader keeps for later. They count as read-ahead until this is dropped.
pub struct ReadAheadCharge(Budget, isize);

impl Store {
    /// `None` if there is no room.
    pub fn charge_read_ahead(&self, bytes: usize) -> Option<ReadAheadCharge> {
        let (budget, bytes) = (&self.read_ahead, bytes as isize);
        (budget.get() > bytes).then(|| {
            budget.update(|left| left - bytes);
            ReadAheadCharge(budget.clone(), bytes)
        })
    }
}

impl Drop for ReadAheadCharge {
    fn drop(&mut self) {
        self.0.update(|left| left + self.1);
    }
}

/// One consumer's place in one segment.
pub(super) struct Cursor {
    /// The offset that its next fetch will name.
    expected: Cell<Offset>,
    /// Checked batches from that offset up to `next`.
    runs: RefCell<VecDeque<Bytes>>,
    next: RefCell<Place>,
    prefetch: Prefetch,
    held: Cell<usize>,
    budget: Budget,
    is_loading: Cell<bool>,
    loaded: Notify,
    idle_ticks: Cell<u32>,
}

impl Cursor {
    pub fn survives_tick(&self) -> bool {
        self.idle_ticks.replace(self.idle_ticks.get() + 1) < MAX_IDLE_TICKS
    }

    fn hold(&self, change: isize) {
        self.held.set(self.held.get().saturating_add_signed(change));
        self.budget.set(self.budget.get() - change);
    }

    fn push(&self, batches: Bytes) {
        self.hold(batches.len() as isize);
        self.runs.borrow_mut().push_back(batches);
    }

    fn take(&self, mut wanted: Wanted) -> Records {
        let mut records = Records::default();
        let mut runs = self.runs.borrow_mut();
        while let Some(run) = runs.front_mut() {
            let range = wanted.select(run);
            self.hold(-(range.end as isize));
            if !range.is_empty() {
                records.push(run.slice(range.clone()));
            }
            *run = run.slice(range.end..);
            if !run.is_empty() {
                break;
            }
            runs.pop_front();
        }
        self.expected.set(wanted.offset);
        self.idle_ticks.set(0);
        records
    }

    fn is_at_end(&self) -> bool {
        let next = self.next.borrow();
        next.position >= next.segment.stored.get() || next.segment.is_retired()
    }
}

impl Drop for Cursor {
    fn drop(&mut self) {
        self.hold(-(self.held.get() as isize));
    }
}

impl Reader<'_> {
    pub(super) async fn read_ahead(
        self,
        segment: &Rc<Segment>,
        wanted: Wanted,
    ) -> Result<Records, Fault> {
        // Only a reader's second fetch shows that it reads on.
        let (cursor, reads_on) = match self.take_cursor(segment, wanted.offset) {
            Some(cursor) => {
                let has_batches = || !cursor.runs.borrow().is_empty();
                let is_ready = || has_batches() || !cursor.is_loading.get();
                cursor.loaded.until_true(is_ready).await;
                if !has_batches() {
                    self.load(&cursor, wanted.max_bytes).await?;
                }
                (cursor, true)
            }
            None => {
                let run = self
                    .read_by_index(segment, wanted.offset, wanted.max_bytes)
                    .await?;
                let cursor = Rc::new(Cursor {
                    expected: wanted.offset.into(),
                    runs: RefCell::default(),
                    next: run.next.into(),
                    prefetch: Prefetch::default(),
                    held: 0.into(),
                    budget: self.log.store.read_ahead.clone(),
                    is_loading: false.into(),
                    loaded: Notify::default(),
                    idle_ticks: 0.into(),
                });
                cursor.push(run.batches);
                (cursor, false)
            }
        };
        let records = cursor.take(wanted);
        if reads_on && !cursor.is_loading.replace(true) {
            let goal = wanted.max_bytes.min(MAX_AHEAD_BYTES);
            let task = Box::pin(fill(self.log.clone(), cursor.clone(), goal));
            self.log.store.disk.spawn(Priority::Background, task);
        }
        if cursor.budget.get() > 0 || cursor.held.get() == 0 {
            let state = &mut *self.log.state.borrow_mut();
            if state.cursors.len() == CURSORS_PER_LOG {
                state.cursors.remove(0);
            }
            state.cursors.push(cursor);
            self.log.schedule_tick(state);
        }
        Ok(records)
    }

    fn take_cursor(self, segment: &Rc<Segment>, offset: Offset) -> Option<Rc<Cursor>> {
        let cursors = &mut self.log.state.borrow_mut().cursors;
        let fits = |cursor: &Rc<Cursor>| {
            cursor.expected.get() == offset && Rc::ptr_eq(&cursor.next.borrow().segment, segment)
        };
        let found = cursors.iter().position(fits)?;
        Some(cursors.remove(found))
    }

    async fn load(self, cursor: &Cursor, size: usize) -> Result<(), Fault> {
        let place = cursor.next.borrow().clone();
        let offset = place.offset;
        let run = self.read_run(place, offset, size, &cursor.prefetch).await?;
        cursor.next.replace(run.next);
        cursor.push(run.batches);
        Ok(())
    }
}

async fn fill(log: Rc<Log>, cursor: Rc<Cursor>, goal: usize) {
    let (reader, piece) = (log.reader(Isolation::End), goal.min(PIECE_BYTES));
    let prefetch =
        || (cursor.prefetch).extend(&log, &cursor.next.borrow(), reader.read_size(piece));
    prefetch();
    while cursor.held.get() < goal && cursor.budget.get() > piece as isize && !cursor.is_at_end() {
        cursor.hold(piece as isize);
        let loaded = reader.load(&cursor, piece).await;
        cursor.hold(-(piece as isize));
        cursor.loaded.notify();
        // The consumer meets the same fault when it gets there, and it is reported then.
        if loaded.is_err() {
            break;
        }
        prefetch();
    }
    cursor.is_loading.set(false);
    cursor.loaded.notify();
}
