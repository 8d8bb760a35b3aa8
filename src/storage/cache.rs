//! Keeps the tails of a core's partitions within its memory budget, oldest out first.
//!
//! A partition that loses a chunk for want of room, while nobody reads it, keeps no more until
//! somebody does. Its buffers are then used again while the processor still has them cached.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::rc::{Rc, Weak};

use super::log::{Log, State};

/// Half a minute, by when a consumer at the tail has read a chunk. An idle partition holds nothing.
const MAX_AGE_TICKS: u64 = 120;
/// How many unwritten chunks one attempt passes over before it leaves the rest to the writers.
const MAX_SKIPPED: usize = 8;
/// A partition counts as read for ten seconds after a fetch.
const READ_TICKS: u64 = 40;

/// What the cache knows of one partition.
#[derive(Default)]
pub(super) struct CacheUse {
    read_until: Cell<u64>,
    is_bypassed: Cell<bool>,
    /// How many of its entries in the cache's list are for chunks that have gone.
    stale_entries: usize,
}

#[derive(Default)]
pub(super) struct Cache {
    budget: usize,
    used: Cell<usize>,
    tick: Cell<u64>,
    /// One entry for each chunk: its log, and the tick of its birth.
    chunks: RefCell<VecDeque<(Weak<Log>, u64)>>,
}

impl Cache {
    pub fn new(budget: usize) -> Self {
        Self {
            budget,
            ..Self::default()
        }
    }

    pub fn admit(&self, log: &Rc<Log>, cost: usize) {
        self.used.set(self.used.get() + cost);
        self.chunks
            .borrow_mut()
            .push_back((Rc::downgrade(log), self.tick.get()));
    }

    pub fn release(&self, cost: usize) {
        self.used.set(self.used.get() - cost);
    }

    pub fn note_read(&self, usage: &CacheUse) {
        usage.read_until.set(self.tick.get() + READ_TICKS);
        usage.is_bypassed.set(false);
    }

    /// Follows a write. The newest chunk stays, since the next write repeats its last block.
    pub fn drop_unwanted(&self, state: &mut State) {
        while state.cache_use.is_bypassed.get()
            && let Some(chunk) = state.tail.pop_before(state.progress.in_segments - 1)
        {
            self.release(chunk.cost);
            state.cache_use.stale_entries += 1;
        }
    }

    pub fn shrink_to_budget(&self) {
        self.evict_while(|_| self.used.get() > self.budget);
    }

    pub fn tick(&self) {
        let now = self.tick.get() + 1;
        self.tick.set(now);
        self.evict_while(|born| now - born > MAX_AGE_TICKS || self.used.get() > self.budget);
    }

    fn evict_while(&self, must_go: impl Fn(u64) -> bool) {
        let mut chunks = self.chunks.borrow_mut();
        let mut skipped = 0;
        while skipped < MAX_SKIPPED
            && let Some((weak, _)) = chunks.pop_front_if(|(_, born)| must_go(*born))
        {
            let Some(log) = weak.upgrade() else { continue };
            let state = &mut *log.state.borrow_mut();
            let usage = &mut state.cache_use;
            if usage.stale_entries > 0 {
                usage.stale_entries -= 1;
                continue;
            }
            // The writer needs a chunk until it is in the segment.
            if let Some(chunk) = state.tail.pop_before(state.progress.in_segments) {
                if self.used.get() > self.budget && usage.read_until.get() <= self.tick.get() {
                    usage.is_bypassed.set(true);
                }
                self.release(chunk.cost);
            } else if !state.tail.is_empty() {
                log.request_write(state);
                chunks.push_back((weak, self.tick.get()));
                skipped += 1;
            }
        }
    }
}
