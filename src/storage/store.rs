//! What the logs of one core share: the journal, the cache, open files, disk space and a checkpoint.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::io;
use std::path::PathBuf;
use std::rc::{Rc, Weak};
use std::time::Duration;

use async_lock::Mutex;
use futures_util::{StreamExt, stream};

use super::cache::Cache;
use super::checkpoint::{self, Checkpoint, CheckpointMap};
use super::closed::Closed;
use super::cold_reads::ColdReads;
use super::damage::Alarms;
use super::delayed::DelayedDeletions;
use super::error::Error;
use super::flusher::TickBudget;
use super::handles::Handles;
use super::in_flight::InFlight;
use super::journal::{self, Journal};
use super::log::Log;
use super::names::PartitionId;
use super::space::SpaceBudget;
use super::{ballast, lifecycle};
use super::{files, read_ahead};
use crate::host::disk::{Disk, Fs, Priority, Space};

/// How often [`Store::tick`] must run. One tick syncs and the next records it, within a second.
pub const TICK: Duration = Duration::from_millis(250);
const TICK_BUDGET: TickBudget = TickBudget {
    writes: 16,
    recovery_points: 4,
};
const CLOSED_AT_ONCE: usize = 32;

#[derive(Clone)]
pub struct Settings {
    pub data_dir: PathBuf,
    /// This core's number, and how many share the directory.
    pub core: usize,
    pub cores: usize,
    pub journal_bytes: u64,
    pub cache_bytes: usize,
    pub read_ahead_bytes: usize,
    pub max_open_files: usize,
    /// Counting a producer once for each partition that it writes to.
    pub max_producers: usize,
    pub reserve_bytes: u64,
    /// What a stored batch may take once it is decompressed.
    pub max_expanded_bytes: usize,
}

pub struct Store {
    pub(super) disk: Rc<dyn Disk>,
    pub(super) settings: Settings,
    pub(super) journal: Rc<Journal>,
    pub(super) cache: Cache,
    pub(super) read_ahead: read_ahead::Budget,
    pub(super) cold_reads: ColdReads,
    /// Writes of batches that the journal has.
    pub(super) write_back: InFlight,
    pub(super) handles: Handles,
    pub(super) space: SpaceBudget,
    pub(super) delayed: DelayedDeletions,
    producers: Cell<usize>,
    pub(super) lacked_room: RefCell<BTreeSet<PartitionId>>,
    pub(super) closed: RefCell<BTreeMap<PartitionId, Rc<Closed>>>,
    pub alarms: Alarms,
    pub(super) awaiting_tick: RefCell<VecDeque<Weak<Log>>>,
    checkpoints: RefCell<CheckpointMap>,
    has_unsaved_checkpoint: Cell<bool>,
    saving_checkpoint: Mutex<checkpoint::Slots>,
    is_measuring: Cell<bool>,
    /// The ballast's size, which the first core looks after once it has started.
    ballast_bytes: Cell<Option<u64>>,
    pub(super) is_closing: Cell<bool>,
}

impl Store {
    pub fn new(disk: Rc<dyn Disk>, settings: Settings) -> Rc<Self> {
        Rc::new(Self {
            journal: Journal::new(disk.clone()),
            cache: Cache::new(settings.cache_bytes),
            read_ahead: Rc::new(Cell::new(settings.read_ahead_bytes as isize)),
            cold_reads: ColdReads::default(),
            write_back: InFlight::default(),
            handles: Handles::new(settings.max_open_files),
            space: SpaceBudget::new(settings.reserve_bytes, settings.cores),
            delayed: DelayedDeletions::default(),
            producers: 0.into(),
            lacked_room: RefCell::default(),
            closed: RefCell::default(),
            alarms: Alarms::default(),
            awaiting_tick: RefCell::default(),
            checkpoints: RefCell::default(),
            has_unsaved_checkpoint: false.into(),
            saving_checkpoint: Mutex::default(),
            is_measuring: false.into(),
            ballast_bytes: None.into(),
            is_closing: false.into(),
            disk,
            settings,
        })
    }

    /// Empties this core's journal and starts using it. Every core must have opened its logs
    /// before this, and must have done this before any append.
    pub async fn start(&self) -> io::Result<()> {
        let path = journal::format::path(&self.settings.data_dir, self.settings.core);
        self.journal.open(path, self.settings.journal_bytes).await?;
        self.top_up_ballast().await?;
        self.measure_space().await.map(drop)
    }

    async fn top_up_ballast(&self) -> io::Result<()> {
        if self.settings.core == 0 {
            let (settings, held) = (self.settings.clone(), self.ballast_bytes.get());
            let top_up = move |fs: &dyn Fs| ballast::top_up(fs, &settings, held);
            let held = self.disk.blocking(Priority::Normal, top_up).await?;
            self.ballast_bytes.set(Some(held));
        }
        Ok(())
    }

    pub async fn measure_space(&self) -> io::Result<Space> {
        let data_dir = self.settings.data_dir.clone();
        let measure = move |fs: &dyn Fs| fs.space(&data_dir);
        let space = self.disk.blocking(Priority::Normal, measure).await?;
        self.space.measured(space);
        Ok(space)
    }

    /// Starts the periodic work: syncing, recording what is synced, and giving back memory.
    pub fn tick(self: &Rc<Self>) {
        let mut budget = TICK_BUDGET;
        let (mut waiting, mut served) = (VecDeque::new(), Vec::new());
        for entry in self.awaiting_tick.take() {
            let Some(log) = entry.upgrade() else { continue };
            self.note_checkpoint(&log);
            let before = (budget.writes, budget.recovery_points);
            match log.tick(&mut budget) {
                true if before == (budget.writes, budget.recovery_points) => {
                    waiting.push_back(entry)
                }
                true => served.push(entry),
                false => {}
            }
        }
        waiting.extend(served);
        self.awaiting_tick.replace(waiting);
        self.journal.tick();
        self.cache.tick();
        self.cold_reads.tick();
        self.remove_due_files();

        if self.has_unsaved_checkpoint.get() && self.saving_checkpoint.try_lock().is_some() {
            let store = self.clone();
            let save = async move { drop(store.save_checkpoint().await) };
            self.disk.spawn(Priority::Normal, Box::pin(save));
        }
        if !self.is_measuring.replace(true) {
            let store = self.clone();
            let measure = async move {
                // The last ballast and measurement stand if these fail.
                let _ = store.top_up_ballast().await;
                let _ = store.measure_space().await;
                store.is_measuring.set(false);
            };
            self.disk.spawn(Priority::Normal, Box::pin(measure));
        }
    }

    /// Closes `logs`, which must be all of this core's. On success the segments hold everything.
    pub async fn close(&self, logs: &[Rc<Log>]) -> io::Result<()> {
        // An append could otherwise be acknowledged from a journal that is then marked empty.
        self.is_closing.set(true);
        let closing = stream::iter(logs).map(|log| async move {
            let closed = lifecycle::close(log).await;
            self.note_checkpoint(log);
            closed.map_err(|error| files::naming(&log.directory, error))
        });
        let results: Vec<_> = closing.buffer_unordered(CLOSED_AT_ONCE).collect().await;
        self.awaiting_tick.take();
        self.save_checkpoint().await?;
        results.into_iter().collect::<io::Result<()>>()?;
        self.journal.close().await
    }

    fn note_checkpoint(&self, log: &Log) {
        if log.is_superseded.get() {
            return;
        }
        let checkpoint = log.checkpoint();
        let before = self.checkpoints.borrow_mut().insert(log.id, checkpoint);
        if before.unwrap_or_default() != checkpoint {
            self.has_unsaved_checkpoint.set(true);
        }
    }

    /// For a partition that this run never opened, so that it ends up in two files like the rest.
    pub fn keep_checkpoint(&self, id: PartitionId, checkpoint: Checkpoint) {
        self.checkpoints.borrow_mut().insert(id, checkpoint);
        self.has_unsaved_checkpoint.set(true);
    }

    pub(super) fn forget_checkpoint(&self, id: PartitionId) {
        self.checkpoints.borrow_mut().remove(&id);
    }

    pub(super) async fn save_checkpoint_of(&self, log: &Log) -> io::Result<()> {
        self.note_checkpoint(log);
        self.save_checkpoint().await
    }

    /// Records offsets that may be lower than those of the last start.
    pub(super) async fn replace_checkpoint(
        &self,
        id: PartitionId,
        checkpoint: Checkpoint,
    ) -> io::Result<()> {
        self.checkpoints.borrow_mut().insert(id, checkpoint);
        self.has_unsaved_checkpoint.set(true);
        self.save_checkpoint().await
    }

    async fn save_checkpoint(&self) -> io::Result<()> {
        let mut saved = self.saving_checkpoint.lock().await;
        if !self.has_unsaved_checkpoint.replace(false) {
            return Ok(());
        }
        let entries = checkpoint::encode(&self.checkpoints.borrow());
        let core = self.settings.core;
        let path = checkpoint::core_path(&self.settings.data_dir, core);
        // After a failure nothing is known of the file, so the next save replaces it.
        let slots = std::mem::take(&mut *saved);
        let save = move |fs: &dyn Fs| slots.save(fs, &path, &entries);
        let result = self.disk.blocking(Priority::Normal, save).await;
        *saved = result.inspect_err(|error| {
            tracing::warn!("cannot save the checkpoint of core {core}: {error}");
            self.has_unsaved_checkpoint.set(true);
        })?;
        Ok(())
    }

    pub fn count_producers(&self, before: usize, after: usize) {
        self.producers.set(self.producers.get() + after - before);
    }

    pub fn check_open(&self) -> Result<(), Error> {
        match self.is_closing.get() {
            true => Err(Error::ShuttingDown),
            false => Ok(()),
        }
    }

    /// Whether producers may append, as far as disk space goes.
    pub fn has_room(&self) -> bool {
        self.space.has_room()
    }

    /// The broker's own records may use the disk's reserve.
    pub fn check_room(&self, is_internal: bool) -> Result<(), Error> {
        match is_internal || self.has_room() {
            true => Ok(()),
            false => Err(Error::DiskFull),
        }
    }

    pub fn has_too_many_producers(&self) -> bool {
        self.producers.get() >= self.settings.max_producers
    }
}
