//! Appending: a batch gets its offset at once, in memory, and is acknowledged later.

use std::rc::Rc;

use bytes::Bytes;

use super::error::Error;
use super::log::{Log, State};
use super::progress::Durability;
use super::segment::{Segment, Summary};
use crate::batch::Header;
use crate::ids::{LeaderEpoch, Offset, Timestamp};

/// Smaller batches share the journal's writes. Larger ones are worth a write of their own.
const JOURNAL_BELOW: usize = 64 << 10;
const STREAMING_BYTES_PER_TICK: u64 = 4 << 20;
/// A `flush.ms` below this cannot be left to the periodic sync.
const PERIODIC_SYNC_MS: i64 = 1000;

pub struct Append {
    /// One batch that has passed `batch::check`, or that the broker built.
    pub batch: Bytes,
    pub durability: Durability,
    /// The broker's own records may use the disk's reserve.
    pub is_internal: bool,
    /// Whether `batch` is nearly all of its allocation, so that the cache may keep it uncopied.
    pub owns_allocation: bool,
}

impl Append {
    /// A producer's batch that is to be synced, and copied if it is kept.
    pub(super) fn synced(batch: Bytes) -> Self {
        Self {
            batch,
            durability: Durability::Synced,
            is_internal: false,
            owns_allocation: false,
        }
    }
}

/// A batch's place in the log. It is a promise only once it has its `durability`.
#[derive(Clone, Copy, Debug)]
pub struct Appended {
    pub base_offset: Offset,
    pub next_offset: Offset,
    pub max_timestamp: Timestamp,
    pub durability: Durability,
}

impl State {
    /// Starts a new segment in memory. The writer seals the old one before it creates the files.
    pub fn roll(&mut self, now_ms: Timestamp) {
        let full = &self.active().summary;
        full.borrow_mut().index.index_largest_timestamp();
        self.writer.unsealed.push_back(self.snapshot());
        let empty = Summary::empty(self.progress.end, now_ms);
        self.segments.push_back(Segment::new(empty, now_ms));
        self.flusher.bytes_since_recovery_point = 0;
    }
}

impl Log {
    /// Queues a batch at the log's end, in the epoch that was begun last. Gives the new end.
    /// [`Self::submit`] must follow it, or the last of several.
    pub fn append(
        self: &Rc<Self>,
        append: Append,
        header: &Header,
        may_journal: bool,
        now_ms: Timestamp,
    ) -> Offset {
        let state = &mut *self.state.borrow_mut();
        let (base_offset, epoch) = (state.progress.end, state.epochs.last());
        // The first append goes to the segment, whose writer creates `partition.metadata`.
        let frame = (std::mem::replace(&mut state.writer.has_identity, true) && may_journal)
            .then(|| (self.store.journal).push(self, state, &append.batch, base_offset, epoch))
            .flatten();
        self.add(state, append, header, epoch, frame, now_ms);
        state.progress.end
    }

    /// Starts the disk work that gives all appends so far this durability.
    pub fn submit(self: &Rc<Self>, durability: Durability) {
        {
            let state = &mut *self.state.borrow_mut();
            if durability == Durability::Synced {
                self.request_sync(state);
            }
            self.start_writer(state);
        }
        self.store.cache.shrink_to_budget();
    }

    /// Asks at once for the whole log to be as safe as `durability`, and waits until the part
    /// before `offset` is.
    pub fn flush(
        self: &Rc<Self>,
        offset: Offset,
        durability: Durability,
    ) -> impl Future<Output = Result<(), Error>> + use<> {
        let state = &mut *self.state.borrow_mut();
        let end = state.progress.end;
        if durability == Durability::Synced && state.progress.reached(durability) < end {
            self.request_sync(state);
        }
        let log = self.clone();
        async move {
            log.reach(|state| state.progress.safe_end(durability) >= end.min(offset))
                .await?;
            log.check_readable()
        }
    }

    /// Later batches belong to `epoch`. The writer stores that first, so this waits for no disk.
    pub fn begin_epoch(&self, epoch: LeaderEpoch) {
        let state = &mut *self.state.borrow_mut();
        state.has_unsaved_epochs |= state.epochs.observe(epoch, state.progress.end);
    }

    /// A partition that streams can fill writes of its own. Unless it waits for syncs, it does so
    /// while the disk cannot keep up with writing its bytes twice.
    pub fn suits_journal(&self, header: &Header, durability: Durability) -> bool {
        let is_streaming = self.state.borrow().flusher.bytes_last_tick >= STREAMING_BYTES_PER_TICK;
        let makes_way = is_streaming && durability == Durability::Written;
        header.size() < JOURNAL_BELOW && !(makes_way && self.store.journal.overload.lasts())
    }

    /// `flush.messages` and `flush.ms` can ask for more than the producer did. So does a
    /// transaction: its commit would otherwise outlive some of its records in a power loss.
    pub fn durability_for(&self, header: &Header, asked: Durability) -> Durability {
        let state = self.state.borrow();
        let synced = state.progress.reached(Durability::Synced);
        let unsynced = state.progress.end.since(synced) + i64::from(header.record_count());
        if header.is_transactional()
            || unsynced >= state.config.flush_messages
            || state.config.flush_ms < PERIODIC_SYNC_MS
        {
            Durability::Synced
        } else {
            asked
        }
    }

    /// Rolls although no append asks for it.
    pub(super) fn roll_now(self: &Rc<Self>, state: &mut State, now_ms: Timestamp) {
        state.roll(now_ms);
        self.start_writer(state);
        self.schedule_tick(state);
    }

    pub(super) fn add(
        self: &Rc<Self>,
        state: &mut State,
        append: Append,
        header: &Header,
        leader_epoch: LeaderEpoch,
        frame: Option<u64>,
        now_ms: Timestamp,
    ) {
        let segment_bytes = self.segment_bytes(&state.config);
        if (state.active()).is_full_for(header, &state.config, segment_bytes, now_ms) {
            state.roll(now_ms);
        }
        let base_offset = state.progress.end;
        let (place, next_offset) = {
            let mut summary = state.active().summary.borrow_mut();
            let place = (summary.base_offset, summary.size);
            summary.add(header, base_offset, state.config.index_interval_bytes);
            summary.modified_ms = now_ms;
            (place, summary.end_offset)
        };
        let known_producers = state.producers.len();
        if let Some(aborted) = state.producers.observe(header, &append.batch, base_offset) {
            state.active().summary.borrow_mut().aborts.push(aborted);
        }
        self.store
            .count_producers(known_producers, state.producers.len());
        if header.is_control() {
            (state.producers).forget_markers_below(state.progress.high_watermark());
        }

        let (offsets, durability) = (base_offset..next_offset, append.durability);
        state.progress.append(next_offset, frame, durability);
        if let Some(cost) = state.tail.push(append, place, offsets, leader_epoch) {
            self.store.cache.admit(self, cost);
        }

        let size = header.size() as u64;
        self.store.space.appended(size);
        self.store.journal.overload.appended(size);
        if frame.is_none() || durability == Durability::Synced {
            self.store.cold_reads.appended(size);
        }
        if frame.is_none() && state.writer.is_held_back {
            self.changed.notify();
        }
        state.writer.appended(size, next_offset, frame.is_none());
        state.flusher.appended(size);
        self.schedule_tick(state);
    }

    /// Asks for everything appended so far to be synced, wherever that is cheapest.
    pub(super) fn request_sync(self: &Rc<Self>, state: &mut State) {
        self.store.journal.write_through(state.progress.last_frame);
        self.request_late_sync(state);
    }

    /// As [`Self::request_sync`], but it leaves out the batches that the journal has yet to write.
    pub(super) fn request_late_sync(self: &Rc<Self>, state: &mut State) {
        if let Some(frame) = state.progress.frame_to_sync() {
            self.store.journal.request_sync(frame);
        }
        self.request_segment_sync(state, state.progress.last_direct);
    }
}
