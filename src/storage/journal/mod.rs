//! A core's journal: the small appends of all its partitions share one write to a reused file.
//!
//! The journal is only a shortcut to durability. Every batch also goes to its segment, so when
//! the journal cannot help, appends wait for their segments instead.

mod contents;
pub mod format;
mod format1;
mod open;
mod reclaim;
mod ring;
mod sector;
mod void;

use std::cell::{Cell, RefCell, RefMut};
use std::collections::VecDeque;
use std::io;
use std::rc::{Rc, Weak};

use bytes::Bytes;

use super::log::{Log, State};
use super::names::PartitionId;
use super::timing::Span;
use crate::host::Notify;
use crate::host::disk::{DirectFile, Disk, Priority};
use crate::ids::{LeaderEpoch, Offset};
use crate::metrics;
pub use contents::{Contents, retire};
use format::{Content, Entry, MAX_FRAME_BYTES, RING_START};

/// Between two ticks, this many syncs of segments get a write of their own to tell of them.
const NOTES_PER_TICK: u32 = 32;

struct Ring {
    file: Rc<dyn DirectFile>,
    /// The same file. One write through it costs less than a write and a sync.
    write_through: Rc<dyn DirectFile>,
    generation: u64,
    capacity: u64,
}

/// Entries that wait to be written together.
struct Frame {
    sequence: u64,
    cost: usize,
    entries: Vec<Entry>,
    logs: Vec<Weak<Log>>,
}

pub(super) struct Journal {
    disk: Rc<dyn Disk>,
    /// Absent before start-up ends, and after a failed write.
    ring: RefCell<Option<Rc<Ring>>>,
    queue: RefCell<VecDeque<Frame>>,
    /// Frame sequence numbers. The first frame is 1.
    last_opened: Cell<u64>,
    last_written: Cell<u64>,
    last_synced: Cell<u64>,
    sync_target: Cell<u64>,
    /// The logs with frames that are written but not synced.
    awaiting_sync: RefCell<Vec<Weak<Log>>>,
    /// Byte counts that never wrap. The ring holds `tail..head`.
    head: Cell<u64>,
    tail: Cell<u64>,
    /// The logs whose segments lack what the journal has, each with where that begins. A log is
    /// dropped only once it is closed, and then needs nothing here.
    pins: RefCell<VecDeque<(u64, Weak<Log>)>>,
    is_writing: Cell<bool>,
    is_reclaiming: Cell<bool>,
    /// Space cannot be reclaimed, because a partition cannot write its segment.
    is_stuck: Cell<bool>,
    reclaimed: Notify,
    notes_left: Cell<u32>,
    voids: void::Voids,
}

impl Journal {
    pub fn new(disk: Rc<dyn Disk>) -> Rc<Self> {
        Rc::new(Self {
            disk,
            ring: None.into(),
            queue: RefCell::default(),
            last_opened: 0.into(),
            last_written: 0.into(),
            last_synced: 0.into(),
            sync_target: 0.into(),
            awaiting_sync: RefCell::default(),
            head: 0.into(),
            tail: 0.into(),
            pins: RefCell::default(),
            is_writing: false.into(),
            is_reclaiming: false.into(),
            is_stuck: false.into(),
            reclaimed: Notify::default(),
            notes_left: NOTES_PER_TICK.into(),
            voids: Default::default(),
        })
    }

    /// The last frame that is written, and the last that is synced.
    pub fn frames_done(&self) -> (u64, u64) {
        (self.last_written.get(), self.last_synced.get())
    }

    /// Queues a copy of a batch, and says in which frame. `None` if the journal cannot take it.
    pub fn push(
        self: &Rc<Self>,
        log: &Rc<Log>,
        state: &mut State,
        batch: &Bytes,
        base_offset: Offset,
        leader_epoch: LeaderEpoch,
    ) -> Option<u64> {
        let mut frame = self.enqueue(Entry {
            partition: log.id,
            offset: base_offset,
            content: Content::Batch {
                bytes: batch.clone(),
                leader_epoch,
            },
        })?;
        if state.progress.last_frame != frame.sequence {
            frame.logs.push(Rc::downgrade(log));
        }
        if !std::mem::replace(&mut state.pins_journal, true) {
            self.pins
                .borrow_mut()
                .push_back((self.head.get(), Rc::downgrade(log)));
        }
        self.start_writer();
        Some(frame.sequence)
    }

    /// Records that a partition's segments are synced, sooner than the checkpoint will. Nothing
    /// waits for this: it only helps a start to tell damage from a torn tail.
    pub fn note_synced(self: &Rc<Self>, partition: PartitionId, offset: Offset) {
        if self.queue.borrow().is_empty() {
            let Some(left) = self.notes_left.get().checked_sub(1) else {
                return;
            };
            self.notes_left.set(left);
        }
        let entry = Entry {
            partition,
            offset,
            content: Content::Synced,
        };
        if self.enqueue(entry).is_some() {
            self.start_writer();
        }
    }

    pub fn tick(self: &Rc<Self>) {
        self.notes_left.set(NOTES_PER_TICK);
        self.start_reclaiming();
    }

    /// Gives the frame that took the entry, if the journal can take it.
    fn enqueue(&self, entry: Entry) -> Option<RefMut<'_, Frame>> {
        // A frame and the gap that it may leave at the ring's end fit in a quarter of the ring.
        let capacity = self.ring.borrow().as_ref()?.capacity as usize;
        let room = format::room_in(MAX_FRAME_BYTES.min(capacity / 8));
        let cost = entry.cost();
        if self.is_stuck.get() || cost > room {
            return None;
        }
        let mut queue = self.queue.borrow_mut();
        if queue.back().is_none_or(|last| last.cost + cost > room) {
            self.last_opened.set(self.last_opened.get() + 1);
            queue.push_back(Frame {
                sequence: self.last_opened.get(),
                cost: 0,
                entries: Vec::new(),
                logs: Vec::new(),
            });
        }
        let mut frame = RefMut::filter_map(queue, VecDeque::back_mut).ok()?;
        frame.cost += cost;
        frame.entries.push(entry);
        Some(frame)
    }

    pub fn request_sync(self: &Rc<Self>, frame: u64) {
        if frame > self.sync_target.get() {
            self.sync_target.set(frame);
            self.start_writer();
        }
    }

    fn start_writer(self: &Rc<Self>) {
        if !self.is_writing.replace(true) {
            self.disk
                .spawn(Priority::Normal, Box::pin(self.clone().run_writer()));
        }
    }

    async fn run_writer(self: Rc<Self>) {
        let ring = self.ring.borrow().clone();
        if let Some(ring) = ring
            && let Err(error) = self.write_while_needed(&ring).await
        {
            tracing::error!(
                "cannot write the journal ({error}); appends now wait for their segments"
            );
            self.ring.take();
            self.queue.take();
            self.sync_all_segments();
        }
        self.is_writing.set(false);
        self.reclaimed.notify();
    }

    async fn write_while_needed(self: &Rc<Self>, ring: &Ring) -> io::Result<()> {
        loop {
            let (written, synced) = self.frames_done();
            let wants_sync = self.sync_target.get() > synced;
            let through = wants_sync && written == synced;
            // A sync that is wanted for queued frames waits for one more write, which it then covers.
            let next = self.queue.borrow_mut().pop_front();
            match next {
                Some(frame) => self.write(ring, frame, through).await?,
                None if wants_sync && written > synced => {}
                None => return Ok(()),
            }
            let (written, synced) = self.frames_done();
            if wants_sync && written > synced {
                let began = metrics::now();
                ring.file.sync().await?;
                let span = Span::since(began);
                self.last_synced.set(written);
                for log in self.awaiting_sync.take().iter().filter_map(Weak::upgrade) {
                    log.state.borrow_mut().awaits_journal_sync = false;
                    log.advance_after(span);
                }
            }
        }
    }

    async fn write(self: &Rc<Self>, ring: &Ring, frame: Frame, through: bool) -> io::Result<()> {
        let buffer = format::frame(ring.generation, frame.sequence, &frame.entries);
        drop(frame.entries);
        let size = buffer.len() as u64;
        let mut start = self.head.get();
        if start % ring.capacity + size > ring.capacity {
            start = start.next_multiple_of(ring.capacity);
        }
        let has_room = || start + size - self.tail.get() <= ring.capacity;
        if !has_room() {
            self.start_reclaiming();
            self.reclaimed.until_true(has_room).await;
        }
        let began = metrics::now();
        let file = if through {
            &ring.write_through
        } else {
            &ring.file
        };
        file.write_at(buffer, RING_START + start % ring.capacity)
            .await?;
        let span = Span::since(began);

        self.head.set(start + size);
        let is_all_synced = self.last_written.replace(frame.sequence) == self.last_synced.get();
        // Notes alone need no sync, and must not cost the next frame one.
        if through || is_all_synced && frame.logs.is_empty() {
            self.last_synced.set(frame.sequence);
        }
        for log in frame.logs.iter().filter_map(Weak::upgrade) {
            log.advance_after(span);
            if !through && !std::mem::replace(&mut log.state.borrow_mut().awaits_journal_sync, true)
            {
                self.awaiting_sync.borrow_mut().push(Rc::downgrade(&log));
            }
        }
        self.start_reclaiming();
        Ok(())
    }
}
