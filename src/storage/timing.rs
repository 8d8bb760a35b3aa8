//! Tells an append when the disk worked for it, and the flight recorder what else it did.

use super::{Appended, Durability, Log};
use crate::metrics::{self, AppendTimes, EventKind, Moment};

/// When a write or a sync began and ended.
#[derive(Clone, Copy)]
pub(super) struct Span(Moment, Moment);

impl Span {
    pub fn since(began: Moment) -> Self {
        let ended = metrics::now();
        metrics::count_disk_operation(ended - began);
        Self(began, ended)
    }
}

impl Log {
    /// Tells the flight recorder of work on this log, which lasts until the result is dropped.
    pub(super) fn during(&self, kind: EventKind) -> impl Sized + use<> {
        metrics::during(
            kind,
            self.directory.file_name().unwrap_or_default().display(),
        )
    }

    /// Takes in what the segments and the journal have achieved in a span, and wakes who waits.
    pub(super) fn advance_after(&self, Span(began, ended): Span) {
        let state = &mut *self.state.borrow_mut();
        let (written, synced) = self.store.journal.frames_done();
        state.progress.advance(written, synced);
        self.changed.notify();
        let written = state.progress.reached(Durability::Written);
        let synced = state.progress.reached(Durability::Synced);
        state.disk_history.note(written, synced, began, ended);
    }

    /// For an append that has just been acknowledged, and that `arrived` from another core if so.
    pub fn append_times(&self, appended: Appended, arrived: Option<Moment>) -> AppendTimes {
        let awaits_sync = appended.durability == Durability::Synced;
        let history = &self.state.borrow().disk_history;
        AppendTimes {
            partition: (self.id.topic, self.id.index),
            visit: arrived.map(|arrived| (arrived, metrics::now())),
            disk: history.times(appended.next_offset, awaits_sync),
            replicated: 0,
            follower: None,
        }
    }
}
