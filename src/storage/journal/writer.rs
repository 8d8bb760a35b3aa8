//! Writes the journal's frames in order, and syncs them.
//!
//! A frame that someone wants synced is written through to the disk, and several of those may be
//! in flight. Any other goes to the page cache, where it outlives the process, and is synced later.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::io;
use std::rc::{Rc, Weak};

use super::format::{self, RING_START};
use super::{Frame, Journal, Ring};
use crate::host::disk::Priority;
use crate::metrics;
use crate::storage::log::Log;
use crate::storage::recent::Recent;
use crate::storage::timing::Span;

const MAX_IN_FLIGHT: usize = 4;
/// A smaller frame costs less by waiting for the writes in flight, and growing meanwhile.
const WORTH_ANOTHER_WRITE: usize = 96 << 10;

/// The end of a frame.
#[derive(Clone, Copy, Default, PartialEq)]
struct Mark {
    sequence: u64,
    position: u64,
}

struct Write {
    end: Mark,
    is_through: bool,
    logs: Vec<Weak<Log>>,
    /// Present once it has completed.
    span: Option<Span>,
}

#[derive(Default)]
pub(super) struct Writer {
    /// Oldest first. A write counts only together with all before it.
    in_flight: RefCell<VecDeque<Write>>,
    /// Every frame up to these is written, and synced.
    written: Cell<Mark>,
    synced: Cell<Mark>,
    /// The queued frames up to this one are to be written through.
    through_target: Cell<u64>,
    sync_target: Cell<u64>,
    /// The logs with frames that are only in the page cache.
    awaiting_sync: RefCell<Vec<Weak<Log>>>,
    was_through: Cell<bool>,
    frames_through: Recent,
    /// How many tasks write, and whether one more is about to.
    tasks: Cell<usize>,
    is_starting: Cell<bool>,
    is_syncing: Cell<bool>,
}

impl Writer {
    pub fn tick(&self) {
        self.frames_through.tick();
    }

    fn begin(&self, frame: Frame, position: u64, is_through: bool) {
        let Frame { sequence, logs, .. } = frame;
        if is_through {
            self.frames_through.add(1);
        } else {
            for log in logs.iter().filter_map(Weak::upgrade) {
                log.state.borrow_mut().progress.last_cached_frame = sequence;
            }
        }
        self.was_through.set(is_through);
        self.in_flight.borrow_mut().push_back(Write {
            end: Mark { sequence, position },
            is_through,
            logs,
            span: None,
        });
    }

    fn needs_sync(&self) -> bool {
        let reachable = self.sync_target.get().min(self.written.get().sequence);
        self.synced.get().sequence < reachable
    }

    fn is_through(&self, frame: &Frame) -> bool {
        match frame.logs.is_empty() {
            // Notes alone reach the disk at once, or else with the cached frames before them.
            true => self.was_through.get() || self.synced.get() == self.written.get(),
            false => frame.sequence <= self.through_target.get(),
        }
    }

    fn may_begin(&self, frame: &Frame) -> bool {
        let in_flight = self.in_flight.borrow();
        in_flight.front().is_none_or(|oldest| {
            oldest.is_through
                && self.is_through(frame)
                && frame.cost >= WORTH_ANOTHER_WRITE
                && in_flight.len() < MAX_IN_FLIGHT
        })
    }
}

impl Journal {
    /// The last frame that is written, and the last that is synced, each with all before it.
    pub fn frames_done(&self) -> (u64, u64) {
        let Writer {
            written, synced, ..
        } = &self.writer;
        (written.get().sequence, synced.get().sequence)
    }

    /// Has the queued frames up to this one synced as they are written.
    pub fn write_through(self: &Rc<Self>, frame: u64) {
        (self.writer.through_target).update(|target| target.max(frame));
        self.start_writer();
    }

    /// Asks for a sync of a frame that went to the page cache.
    pub fn request_sync(self: &Rc<Self>, frame: u64) {
        self.writer.sync_target.update(|target| target.max(frame));
        self.start_syncer();
    }

    /// Whether producers are waiting for its writes to the disk, and not for its space.
    pub fn needs_the_disk(&self) -> bool {
        let used = self.head.get() - self.tail.get();
        let has_room = |ring: &Rc<Ring>| used < ring.capacity / 8 * 7;
        self.writer.frames_through.per_tick() > 0
            && self.ring.borrow().as_ref().is_some_and(has_room)
    }

    pub(super) fn start_writer(self: &Rc<Self>) {
        let may_begin = |frame| self.writer.may_begin(frame);
        if !self.writer.is_starting.get() && self.queue.borrow().front().is_some_and(may_begin) {
            self.writer.is_starting.set(true);
            (self.disk).spawn(Priority::Normal, Box::pin(self.clone().run_writer()));
        }
    }

    async fn run_writer(self: Rc<Self>) {
        self.writer.is_starting.set(false);
        self.writer.tasks.update(|count| count + 1);
        let next = || {
            let ring = self.ring.borrow().clone()?;
            let frame = (self.queue.borrow_mut()).pop_front_if(|it| self.writer.may_begin(it))?;
            Some((ring, frame))
        };
        while let Some((ring, frame)) = next() {
            match self.write(&ring, frame).await {
                Ok(()) => self.finish_writes(&ring),
                Err(error) => self.fail(&error),
            }
        }
        self.writer.tasks.update(|count| count - 1);
        if self.ring.borrow().is_none() || self.is_paused.get() {
            self.reclaimed.notify();
        }
    }

    /// Whether no frame is queued or being written.
    pub(super) fn is_idle(&self) -> bool {
        self.writer.tasks.get() == 0 && self.queue.borrow().is_empty()
    }

    /// Whether a frame waits for space in the ring.
    pub(super) fn lacks_room(&self) -> bool {
        let used = self.head.get() - self.tail.get();
        (self.ring.borrow().as_ref()).is_some_and(|ring| used > ring.capacity)
    }

    /// Waits for the writes in flight. The ring must have been taken away.
    pub(super) async fn stop_writer(&self) {
        self.reclaimed.notify();
        (self.reclaimed.until_true(|| self.writer.tasks.get() == 0)).await;
        self.writer.awaiting_sync.take();
    }

    async fn write(self: &Rc<Self>, ring: &Ring, frame: Frame) -> io::Result<()> {
        let (sequence, through) = (frame.sequence, self.writer.is_through(&frame));
        let buffer = format::frame(ring.generation, sequence, &frame.entries);
        let size = buffer.len() as u64;
        let mut start = self.head.get();
        if start % ring.capacity + size > ring.capacity {
            start = start.next_multiple_of(ring.capacity);
        }
        self.head.set(start + size);
        self.writer.begin(frame, start + size, through);
        self.start_writer();
        self.start_reclaiming();
        if !self.await_room(ring, start + size).await {
            return Ok(());
        }
        let began = metrics::now();
        let file = if through {
            &ring.write_through
        } else {
            &ring.cached
        };
        (file.write_at(buffer, RING_START + start % ring.capacity)).await?;
        let mut in_flight = self.writer.in_flight.borrow_mut();
        if let Some(write) = (in_flight.iter_mut()).find(|it| it.end.sequence == sequence) {
            write.span = Some(Span::since(began));
        }
        Ok(())
    }

    /// Waits until the ring may be written up to `position`. False if it goes out of use first.
    async fn await_room(&self, ring: &Ring, position: u64) -> bool {
        // A page that changes while the kernel writes it back could leave a sector torn. So only
        // what is synced is overwritten.
        let oldest = || self.tail.get().min(self.writer.synced.get().position);
        let is_in_use = || self.ring.borrow().is_some();
        let is_over = || position - oldest() <= ring.capacity || !is_in_use();
        if !is_over() {
            self.overload.note_full();
            if self.is_paused.get() {
                self.reclaimed.notify();
            }
            self.reclaimed.until_true(is_over).await;
        }
        is_in_use()
    }

    fn finish_writes(self: &Rc<Self>, ring: &Ring) {
        let writer = &self.writer;
        let next = || {
            let write = (writer.in_flight.borrow_mut()).pop_front_if(|it| it.span.is_some())?;
            write.span.map(|span| (write, span))
        };
        while let Some((write, span)) = next() {
            let before = writer.written.replace(write.end);
            if write.is_through && before == writer.synced.get() {
                writer.synced.set(write.end);
            }
            for log in write.logs.iter().filter_map(Weak::upgrade) {
                let mut state = log.state.borrow_mut();
                if write.is_through {
                    state.progress.frame_synced(write.end.sequence);
                } else if !std::mem::replace(&mut state.awaits_journal_sync, true) {
                    writer.awaiting_sync.borrow_mut().push(Rc::downgrade(&log));
                }
                drop(state);
                log.advance_after(span);
            }
            // Frames in flight and the gap at the ring's end take five eighths of it at most.
            if write.end.position - writer.synced.get().position > ring.capacity / 4 {
                (writer.sync_target).update(|target| target.max(write.end.sequence));
            }
        }
        self.start_syncer();
    }

    fn start_syncer(self: &Rc<Self>) {
        if self.writer.needs_sync() && !self.writer.is_syncing.replace(true) {
            (self.disk).spawn(Priority::Normal, Box::pin(self.clone().run_syncer()));
        }
    }

    async fn run_syncer(self: Rc<Self>) {
        let writer = &self.writer;
        let next = || self.ring.borrow().clone().filter(|_| writer.needs_sync());
        while let Some(ring) = next() {
            let (began, covered) = (metrics::now(), writer.written.get());
            if let Err(error) = ring.cached.sync().await {
                self.fail(&error);
                break;
            }
            let span = Span::since(began);
            writer.synced.set(covered);
            self.reclaimed.notify();
            for log in writer.awaiting_sync.take().iter().filter_map(Weak::upgrade) {
                log.advance_after(span);
                let state = &mut *log.state.borrow_mut();
                state.awaits_journal_sync = state.progress.last_cached_frame > covered.sequence;
                if state.awaits_journal_sync {
                    writer.awaiting_sync.borrow_mut().push(Rc::downgrade(&log));
                }
            }
        }
        writer.is_syncing.set(false);
    }

    fn fail(&self, error: &io::Error) {
        if self.ring.take().is_some() {
            tracing::error!(
                "cannot write the journal ({error}); appends now wait for their segments"
            );
            self.queue.take();
            self.writer.in_flight.take();
            self.sync_all_segments();
            self.reclaimed.notify();
        }
    }
}
