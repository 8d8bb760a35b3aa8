//! One partition's log: its state, and the questions that need no disk.

use std::cell::{Cell, Ref, RefCell};
use std::collections::VecDeque;
use std::io;
use std::mem;
use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;

use async_lock::{Mutex, RwLock};

use super::cache::CacheUse;
use super::damage::DamageState;
use super::epochs::Epochs;
use super::error::{Cause, Error};
use super::flusher::Flusher;
use super::handles::Handle;
use super::names::PartitionId;
use super::producers::Producers;
use super::progress::Progress;
use super::read_ahead::Cursor;
use super::scan::Fault;
use super::segment::Segment;
use super::store::Store;
use super::tail::Tail;
use super::writer::Writer;
use crate::config::TopicConfig;
use crate::host::Notify;
use crate::host::disk::{Fs, Priority, is_shortage};
use crate::ids::Offset;
use crate::metrics::DiskHistory;

pub struct Log {
    pub id: PartitionId,
    pub directory: Arc<Path>,
    /// It refers to its logs only weakly.
    pub store: Rc<Store>,
    /// Fires when records get further, the high watermark moves, or the health changes.
    pub changed: Notify,
    /// The high watermark as the checkpoint had it when the log was opened.
    pub recorded_watermark: Offset,
    /// Compaction keeps the tombstones and markers from this offset on.
    pub tombstone_limit: Cell<Offset>,
    /// The end of the compacted records, if there have been tombstones or markers among them.
    pub tombstones_before: Cell<Offset>,
    pub(super) is_internal: bool,
    pub(super) state: RefCell<State>,
    /// What an append would meet.
    pub(super) health: RefCell<Result<(), Error>>,
    pub(super) is_damaged: Cell<bool>,
    pub(super) damage: DamageState,
    /// Its files belong to another log now, or to none, so its checkpoint must not be recorded.
    pub(super) is_superseded: Cell<bool>,
    /// Held while index files or the list of closed segments change.
    pub(super) maintenance: Mutex<()>,
    /// Shared by every blocking job, so that deletion can wait for them all.
    pub(super) directory_users: RwLock<()>,
}

pub(super) struct State {
    pub config: Arc<TopicConfig>,
    pub start_offset: Offset,
    /// Never empty. The last is the active one.
    pub segments: VecDeque<Rc<Segment>>,
    pub progress: Progress,
    pub tail: Tail,
    pub cache_use: CacheUse,
    pub producers: Producers,
    pub epochs: Epochs,
    pub has_unsaved_epochs: bool,
    pub writer: Writer,
    pub flusher: Flusher,
    pub cursors: Vec<Rc<Cursor>>,
    /// Whether the journal has it among those that it must sync before reusing space.
    pub pins_journal: bool,
    pub awaits_journal_sync: bool,
    pub disk_history: DiskHistory,
}

impl State {
    pub fn active(&self) -> &Rc<Segment> {
        &self.segments[self.segments.len() - 1]
    }

    /// How many segments are trimmed, synced and never written again.
    pub fn sealed_count(&self) -> usize {
        self.segments.len() - 1 - self.writer.unsealed.len()
    }

    /// The first that is not sealed.
    pub fn being_written(&self) -> &Rc<Segment> {
        &self.segments[self.sealed_count()]
    }

    pub fn is_being_written(&self, segment: &Segment) -> bool {
        segment.base_offset >= self.being_written().base_offset
    }

    pub fn segment_holding(&self, offset: Offset) -> &Rc<Segment> {
        &self.segments[self.index_holding(offset)]
    }

    pub fn index_holding(&self, offset: Offset) -> usize {
        let after = self.segments.partition_point(|it| it.base_offset <= offset);
        after.saturating_sub(1)
    }

    /// The producers' state, with the checksums of the abort indexes.
    pub fn snapshot(&self) -> Vec<u8> {
        let checksum = |segment: &Rc<Segment>| {
            segment
                .summary
                .borrow()
                .aborts
                .checksum(segment.base_offset)
        };
        let checksums: Vec<_> = self.segments.iter().filter_map(checksum).collect();
        self.producers.to_sealed_snapshot(&checksums)
    }
}

/// The range of a log that exists, and how much of it consumers may read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Offsets {
    pub start: Offset,
    pub high_watermark: Offset,
    pub end: Offset,
}

impl Log {
    pub fn offsets(&self) -> Offsets {
        let state = self.state.borrow();
        Offsets {
            start: state.start_offset,
            high_watermark: state.progress.high_watermark(),
            end: state.progress.end,
        }
    }

    /// The bytes in its segments.
    pub fn size(&self) -> u64 {
        let state = self.state.borrow();
        state.segments.iter().map(|segment| segment.size()).sum()
    }

    pub fn config(&self) -> Arc<TopicConfig> {
        self.state.borrow().config.clone()
    }

    /// What one of its batches may take once it is decompressed.
    pub fn max_expanded_bytes(&self) -> usize {
        self.store.settings.max_expanded_bytes
    }

    /// The size at which its segments roll.
    pub(super) fn segment_bytes(&self, config: &TopicConfig) -> u32 {
        (config.segment_bytes).min(self.store.space.largest_segment(self.is_internal))
    }

    pub fn set_config(&self, config: Arc<TopicConfig>) {
        self.state.borrow_mut().config = config;
    }

    /// Every transaction before this offset is decided.
    pub fn stable_offset(&self) -> Offset {
        let state = self.state.borrow();
        let high_watermark = state.progress.high_watermark();
        let stable = state.producers.stable_offset(high_watermark);
        stable.max(state.start_offset.min(high_watermark))
    }

    pub fn progress(&self) -> Ref<'_, Progress> {
        Ref::map(self.state.borrow(), |state| &state.progress)
    }

    pub fn epochs(&self) -> Ref<'_, Epochs> {
        Ref::map(self.state.borrow(), |state| &state.epochs)
    }

    pub fn producers(&self) -> Ref<'_, Producers> {
        Ref::map(self.state.borrow(), |state| &state.producers)
    }

    /// For what no batch records, such as a retry or the passing of time.
    pub fn change_producers(&self, change: impl FnOnce(&mut Producers)) {
        let producers = &mut self.state.borrow_mut().producers;
        let before = producers.len();
        change(producers);
        self.store.count_producers(before, producers.len());
    }

    /// Keeps the high watermark where it is, or at `at_most` if that is lower.
    pub fn hold_watermark(&self, at_most: Offset) {
        let progress = &mut self.state.borrow_mut().progress;
        progress.watermark_limit = progress.high_watermark().min(at_most);
    }

    /// Lets the high watermark rise as far as `limit`. It never goes back, whatever the limit.
    pub fn release_watermark(self: &Rc<Self>, limit: Offset) {
        let state = &mut *self.state.borrow_mut();
        let before = state.progress.high_watermark();
        state.progress.watermark_limit = before.max(limit);
        if state.progress.high_watermark() > before {
            self.schedule_tick(state);
            self.changed.notify();
        }
    }

    pub fn check_readable(&self) -> Result<(), Error> {
        match &*self.health.borrow() {
            Ok(()) | Err(Error::Stalled(_)) => Ok(()),
            Err(error) => Err(error.clone()),
        }
    }

    pub fn check_writable(&self) -> Result<(), Error> {
        self.health.borrow().clone()
    }

    pub fn has_failed(&self) -> bool {
        matches!(*self.health.borrow(), Err(Error::Failed(_)))
    }

    pub(super) fn is_stalled(&self) -> bool {
        matches!(*self.health.borrow(), Err(Error::Stalled(_)))
    }

    /// Whether damage is known. The log still serves the rest of its records.
    pub fn is_damaged(&self) -> bool {
        self.is_damaged.get()
    }

    /// Takes note of a write that failed.
    pub(super) fn stall_or_fail(&self, error: io::Error) {
        if !is_shortage(&error) {
            self.fail(error);
        } else if self.check_writable().is_ok() {
            let directory = self.directory.display();
            tracing::error!("{directory}: cannot write ({error}); retrying");
            *self.health.borrow_mut() = Err(Error::Stalled(Cause::new(error)));
            self.changed.notify();
        }
    }

    /// Takes the log offline, unless it is out of service already. Gives what its users now meet.
    pub(super) fn fail(&self, fault: impl Into<Fault>) -> Error {
        if let Err(earlier) = self.check_readable() {
            return earlier;
        }
        let fault = fault.into();
        if let Fault::Io(error) = &fault {
            self.store.note_failure(self.id, error);
        }
        let (directory, cause) = (self.directory.display(), Cause::new(fault));
        tracing::error!(
            "{directory}: cannot write ({cause}); offline until it is repaired or refilled, or the next start"
        );
        self.stop(Error::Failed(cause.clone()));
        Error::Failed(cause)
    }

    /// Ends all service, and gives back the log's share of the core's memory.
    pub(super) fn stop(&self, reason: Error) {
        *self.health.borrow_mut() = Err(reason);
        let (state, store) = (&mut *self.state.borrow_mut(), &self.store);
        self.evict_before(state, Offset::MAX);
        store
            .space
            .stored(mem::take(&mut state.writer.unstored_bytes));
        store.count_producers(mem::take(&mut state.producers).len(), 0);

        state.segments.iter().for_each(|segment| segment.retire());
        self.changed.notify();
    }

    /// Forgets what memory holds of the batches before `offset`, and all that was read ahead.
    pub(super) fn evict_before(&self, state: &mut State, offset: Offset) {
        while let Some(chunk) = state.tail.pop_before(offset) {
            self.store.cache.release(chunk.cost);
        }
        state.cursors.clear();
    }

    pub(super) async fn file(&self, segment: &Rc<Segment>) -> io::Result<Handle<'_>> {
        let Store { handles, disk, .. } = &*self.store;
        let handle = handles.get(&**disk, &self.directory, segment).await?;
        // After a deletion the path may name a file of a new topic.
        self.check_readable()?;
        Ok(handle)
    }

    /// Runs blocking work on the log's directory, unless the log has been closed.
    pub(super) async fn blocking<T: Send + 'static>(
        &self,
        priority: Priority,
        job: impl FnOnce(&dyn Fs, &Path) -> io::Result<T> + Send + 'static,
    ) -> io::Result<T> {
        let _user = self.directory_users.read().await;
        self.check_readable()?;
        let directory = self.directory.clone();
        let job = move |fs: &dyn Fs| job(fs, &directory);
        self.store.disk.blocking(priority, job).await
    }

    /// Gives up the files: closes the log, and waits until nothing of it touches them.
    pub(super) async fn quiesce(&self) {
        self.is_superseded.set(true);
        self.stop(Error::Closed);
        self.writer_idle().await;
        drop(self.directory_users.write().await);
    }
}
