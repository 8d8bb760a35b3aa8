//! A core's journal: the small appends of all its partitions share one write to a reused file.
//!
//! The journal is only a shortcut to durability. Every batch also goes to its segment, so when
//! the journal cannot help, appends wait for their segments instead.

mod contents;
pub mod format;
mod format1;
mod open;
mod overload;
mod reclaim;
mod rescue;
mod ring;
mod sector;
mod void;
mod writer;

use std::cell::{Cell, RefCell, RefMut};
use std::collections::VecDeque;
use std::rc::{Rc, Weak};

use bytes::Bytes;

use super::log::{Log, State};
use super::names::PartitionId;
use crate::host::Notify;
use crate::host::disk::{DirectFile, Disk};
use crate::ids::{LeaderEpoch, Offset};
pub use contents::{Contents, retire};
use format::{Content, Entry, MAX_FRAME_BYTES};

/// Between two ticks, this many syncs of segments get a write of their own to tell of them.
const NOTES_PER_TICK: u32 = 32;

struct Ring {
    /// What is written here survives the process, and needs a sync to survive a power loss.
    cached: Rc<dyn DirectFile>,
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
    /// The sequence of the newest frame. The first is 1.
    last_opened: Cell<u64>,
    writer: writer::Writer,
    /// Byte counts that never wrap. The ring holds `tail..head`.
    head: Cell<u64>,
    tail: Cell<u64>,
    /// The logs whose segments lack what the journal has, each with where that begins. A log is
    /// dropped only once it is closed, and then needs nothing here.
    pins: RefCell<VecDeque<(u64, Weak<Log>)>>,
    is_reclaiming: Cell<bool>,
    /// Space cannot be reclaimed, because a partition cannot write its segment.
    is_stuck: Cell<bool>,
    /// It takes no entries while it is being read.
    is_paused: Cell<bool>,
    /// Fires when more of the ring may be overwritten, and when a wait for the writer may be over.
    reclaimed: Notify,
    notes_left: Cell<u32>,
    voids: void::Voids,
    pub overload: overload::Overload,
}

impl Journal {
    pub fn new(disk: Rc<dyn Disk>) -> Rc<Self> {
        Rc::new(Self {
            disk,
            ring: None.into(),
            queue: RefCell::default(),
            last_opened: 0.into(),
            writer: Default::default(),
            head: 0.into(),
            tail: 0.into(),
            pins: RefCell::default(),
            is_reclaiming: false.into(),
            is_stuck: false.into(),
            is_paused: false.into(),
            reclaimed: Notify::default(),
            notes_left: NOTES_PER_TICK.into(),
            voids: Default::default(),
            overload: Default::default(),
        })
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
        let sequence = frame.sequence;
        drop(frame);
        self.start_writer();
        Some(sequence)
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
        self.writer.tick();
        self.overload.tick();
        self.start_reclaiming();
    }

    /// Gives the frame that took the entry, if the journal can take it.
    fn enqueue(&self, entry: Entry) -> Option<RefMut<'_, Frame>> {
        // A frame and the gap that it may leave at the ring's end fit in a quarter of the ring.
        let capacity = self.ring.borrow().as_ref()?.capacity as usize;
        let room = format::room_in(MAX_FRAME_BYTES.min(capacity / 8));
        let cost = entry.cost();
        if self.is_stuck.get() || self.is_paused.get() || cost > room {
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
}
