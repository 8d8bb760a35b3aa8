//! The files of deleted segments, which `file.delete.delay.ms` keeps for a while as `*.deleted`.
//! They are no part of a log, and a start removes those that are left.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::io;
use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;

use super::cleaner::Stage;
use super::log::Log;
use super::names::Kind;
use super::store::Store;
use crate::host::disk::{File, Fs, Priority, if_found};
use crate::host::now_ms;
use crate::ids::{Offset, Timestamp};

#[derive(Default)]
pub(super) struct DelayedDeletions {
    /// When each is due, its directory and its base offset.
    waiting: RefCell<BTreeSet<(Timestamp, Arc<Path>, Offset)>>,
    is_removing: Cell<bool>,
}

impl Log {
    /// No producer is ever refused for the sake of deleted files.
    pub(super) fn delays_deletion(&self) -> bool {
        self.config().file_delete_delay_ms > 0 && self.store.space.is_plentiful()
    }

    /// For a segment whose files have been renamed.
    pub(super) fn delete_later(&self, base_offset: Offset) {
        let due = now_ms().saturating_add(self.config().file_delete_delay_ms as i64);
        let mut waiting = self.store.delayed.waiting.borrow_mut();
        waiting.insert((due, self.directory.clone(), base_offset));
    }
}

impl Store {
    pub(super) fn remove_due_files(self: &Rc<Self>) {
        if !self.has_due_files() || self.delayed.is_removing.replace(true) {
            return;
        }
        let store = self.clone();
        let remove_all = async move {
            while store.has_due_files() {
                let first = store.delayed.waiting.borrow_mut().pop_first();
                if let Some((_, directory, base_offset)) = first {
                    store.remove_files(directory, base_offset).await;
                }
            }
            store.delayed.is_removing.set(false);
        };
        self.disk.spawn(Priority::Normal, Box::pin(remove_all));
    }

    fn has_due_files(&self) -> bool {
        let is_due = |it: &(Timestamp, _, _)| it.0 <= now_ms() || !self.space.is_plentiful();
        self.delayed.waiting.borrow().first().is_some_and(is_due) && !self.is_closing.get()
    }

    async fn remove_files(&self, directory: Arc<Path>, base_offset: Offset) {
        let path = directory.clone();
        let job = move |fs: &dyn Fs| {
            let file = if_found(remove(fs, &path, base_offset))?;
            file.flatten().into_iter().for_each(|it| it.free_in_steps());
            Ok(())
        };
        if let Err(error) = self.disk.blocking(Priority::Normal, job).await {
            let shown = directory.display();
            tracing::warn!("{shown}: cannot remove the deleted segment {base_offset}: {error}");
        }
    }
}

/// Gives the segment, still open, so that it can be freed gently.
fn remove(fs: &dyn Fs, directory: &Path, base: Offset) -> io::Result<Option<Box<dyn File>>> {
    let path = |kind| Stage::Deleted.path(kind, directory, base);
    let log = path(Kind::Log);
    let file = (fs.open(&log).map(drop)).and_then(|()| fs.open_or_create(&log));
    for kind in [Kind::Index, Kind::TimeIndex, Kind::Log] {
        fs.remove_if_present(&path(kind))?;
    }
    fs.sync_directory(directory).map(|()| file.ok())
}
