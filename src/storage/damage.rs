//! What a running log knows of its own damage, and how that reaches whoever mends it.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::io;
use std::ops::Range;
use std::path::Path;
use std::rc::Rc;

use super::log::Log;
use super::names::{DAMAGED, Kind, PartitionId};
use super::scan::Fault;
use super::segment::Segment;
use super::verify::Finding;
use crate::host::Notify;
use crate::host::disk::{Fs, Priority};
use crate::ids::Offset;

/// If reads keep failing in a segment whose batches are sound, another file is at fault.
const MOST_FALSE_ALARMS: u8 = 3;
const MOST_DISPUTES: usize = 16;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Condition {
    #[default]
    Sound,
    /// Something failed on it, and it has not been read through since.
    Suspect,
    Damaged,
}

/// One core's news of damage, and its counts.
#[derive(Default)]
pub struct Alarms {
    raised: RefCell<BTreeSet<PartitionId>>,
    changed: Notify,
    pub scrubbed_bytes: Cell<u64>,
    /// In segments.
    pub found: Cell<u64>,
    pub mended: Cell<u64>,
}

impl Alarms {
    pub fn raise(&self, id: PartitionId) {
        self.raised.borrow_mut().insert(id);
        self.changed.notify();
    }

    pub async fn wait(&self) {
        (self.changed.until_true(|| !self.raised.borrow().is_empty())).await;
    }

    pub fn dismiss(&self, id: PartitionId) {
        self.raised.borrow_mut().remove(&id);
    }

    pub fn take(&self) -> BTreeSet<PartitionId> {
        self.raised.take()
    }
}

/// What one log knows, beside its segments' conditions.
#[derive(Default)]
pub(super) struct DamageState {
    /// Its memory or its records are wrong in a way that only a new copy puts right.
    is_beyond_mending: Cell<bool>,
    /// Whether `skidway-damaged` exists.
    is_marked: Cell<bool>,
    needs_refill: Cell<bool>,
    disputes: RefCell<Vec<Range<Offset>>>,
}

/// What recovery has met in a log that it could still open.
#[derive(Default)]
pub(super) struct Met {
    /// `skidway-damaged` does not say where.
    pub is_marked: bool,
    /// Their base offsets.
    pub segments: Vec<Offset>,
    /// The producers' state lacks batches that could not be read.
    pub has_skipped: bool,
}

impl Log {
    pub(super) fn take_in(&self, met: &Met) {
        for segment in &self.state.borrow().segments {
            if met.is_marked && segment.stored.get() > 0
                || met.segments.contains(&segment.base_offset)
            {
                self.suspect(segment);
            }
        }
        self.damage.is_marked.set(met.is_marked);
        self.damage.is_beyond_mending.set(met.has_skipped);
        if met.is_marked || met.has_skipped {
            self.sound_alarm();
        }
    }

    /// Says whether that is news.
    pub(super) fn suspect(&self, segment: &Segment) -> bool {
        let is_news = segment.condition.get() == Condition::Sound;
        if is_news {
            segment.condition.set(Condition::Suspect);
            self.sound_alarm();
        }
        is_news
    }

    /// For a fault of compaction's, which may not name its segment.
    pub(super) fn suspect_for(&self, fault: &Fault) {
        let state = self.state.borrow();
        for segment in state.segments.range(..state.sealed_count()) {
            let path = Kind::Log.path(&self.directory, segment.base_offset);
            if !matches!(fault, Fault::Damage(damage) if damage.file != path) {
                self.suspect(segment);
            }
        }
    }

    /// Reading a segment through has met `fault`.
    pub(super) fn note_damaged(&self, segment: &Segment, fault: &Fault) {
        if segment.condition.replace(Condition::Damaged) != Condition::Damaged {
            tracing::error!("{fault}");
            self.store.alarms.found.update(|count| count + 1);
            self.sound_alarm();
        }
    }

    /// Reading a segment through has met no fault, although one was known before.
    pub(super) fn note_sound(&self, segment: &Segment) {
        segment.false_alarms.update(|count| count.saturating_add(1));
        if segment.false_alarms.get() < MOST_FALSE_ALARMS {
            segment.condition.set(Condition::Sound);
            // Its name may mean another file by now.
            segment.file.take();
        } else {
            segment.condition.set(Condition::Damaged);
        }
    }

    pub(super) fn sound_alarm(&self) {
        self.is_damaged.set(true);
        self.store.alarms.raise(self.id);
    }

    /// Those in this condition that hold records which have not been deleted.
    pub(super) fn segments_in(&self, condition: Condition) -> Vec<Rc<Segment>> {
        let state = self.state.borrow();
        let is_wanted = |it: &&Rc<Segment>| {
            it.condition.get() == condition && it.end_offset() > state.start_offset
        };
        state.segments.iter().filter(is_wanted).cloned().collect()
    }

    /// Brings [`Self::is_damaged`] up to date, and records it. A start reads little, and would
    /// otherwise take the log for sound.
    pub async fn review_damage(&self) {
        let is_damaged = self.damage.is_beyond_mending.get()
            || !self.segments_in(Condition::Suspect).is_empty()
            || !self.segments_in(Condition::Damaged).is_empty();
        self.is_damaged.set(is_damaged);
        (self.damage.needs_refill).update(|needs| needs && is_damaged);
        if self.damage.is_marked.get() == is_damaged {
            return;
        }
        let mark = move |fs: &dyn Fs, directory: &Path| -> io::Result<()> {
            match is_damaged {
                true => fs.open_or_create(&directory.join(DAMAGED))?.sync()?,
                false => fs.remove_if_present(&directory.join(DAMAGED))?,
            }
            fs.sync_directory(directory)
        };
        match self.blocking(Priority::Normal, mark).await {
            Ok(()) => self.damage.is_marked.set(is_damaged),
            Err(_) if self.check_readable().is_err() => {}
            Err(error) => {
                let path = self.directory.join(DAMAGED);
                tracing::warn!("cannot change {}: {error}", path.display());
            }
        }
    }

    /// Whether mending it has been given up.
    pub fn needs_refill(&self) -> bool {
        self.damage.needs_refill.get()
    }

    pub fn give_up_mending(&self) {
        self.damage.needs_refill.set(self.is_damaged());
    }

    /// Most replicas agree on other records than this one has.
    pub fn note_outvoted(&self) {
        self.damage.is_beyond_mending.set(true);
        self.sound_alarm();
    }

    /// The committed offsets at which another replica seems to hold other records.
    pub fn disputes(&self) -> Vec<Range<Offset>> {
        self.damage.disputes.borrow().clone()
    }

    pub fn has_disputes(&self) -> bool {
        !self.damage.disputes.borrow().is_empty()
    }

    pub fn dispute(&self, offsets: Range<Offset>) {
        let mut disputes = self.damage.disputes.borrow_mut();
        let overlaps = |it: &Range<Offset>| it.start < offsets.end && offsets.start < it.end;
        if disputes.len() < MOST_DISPUTES && !disputes.iter().any(overlaps) {
            tracing::error!(
                "{}",
                Finding::Difference(self.directory.to_path_buf(), offsets.clone())
            );
            disputes.push(offsets);
            self.store.alarms.raise(self.id);
        }
    }

    pub fn end_dispute(&self, offsets: &Range<Offset>) {
        self.damage.disputes.borrow_mut().retain(|it| it != offsets);
    }
}
