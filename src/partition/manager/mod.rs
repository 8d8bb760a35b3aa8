//! The replicas that one core holds, kept in step with the metadata.

mod assignment;
mod extents;
mod housekeeping;
mod mending;
mod opening;
mod roles;
mod unopened;

use std::cell::{Cell, OnceCell, RefCell};
use std::io;
use std::rc::Rc;
use std::sync::Arc;

use async_lock::RwLock;

use super::Partition;
use crate::config::{BrokerConfig, MemoryUse};
use crate::host::hash::HashMap;
use crate::host::{Notify, disk};
use crate::metadata::{Image, Lease};
use crate::storage::{self, PartitionId, Store};
pub use assignment::{hosted, owner};
pub use roles::{Correction, Followed};
use unopened::Unopened;

pub struct ReplicaManager {
    pub core: usize,
    pub cores: usize,
    pub config: Arc<BrokerConfig>,
    pub store: Rc<Store>,
    applied: RefCell<Arc<Image>>,
    /// `None` for a partition that is offline.
    partitions: RefCell<HashMap<PartitionId, Option<Rc<Partition>>>>,
    /// These are not among `partitions` yet.
    unopened: Unopened,
    is_node_opening: Cell<bool>,
    is_stopping: Cell<bool>,
    /// Held alone while an image is applied, and shared while a log is replaced.
    changing: RwLock<()>,
    /// Rises when a partition's role or log may have changed.
    version: Cell<u64>,
    changed: Notify,
    settings_changed: Notify,
    can_expand: Cell<bool>,
    became_expandable: Notify,
    /// How often a follower has left and joined the in-sync set of a partition led here.
    pub shrinks: Cell<u64>,
    pub expansions: Cell<u64>,
    /// In a cluster, once the logs are open.
    pub lease: OnceCell<Arc<Lease>>,
}

impl ReplicaManager {
    /// It holds nothing until partitions are opened.
    pub fn new(
        core: usize,
        cores: usize,
        config: &Arc<BrokerConfig>,
        image: &Arc<Image>,
        max_open_files: usize,
    ) -> Rc<Self> {
        let memory = config.memory_budget(cores);
        let settings = storage::Settings {
            data_dir: config.data_dir.clone(),
            core,
            cores,
            journal_bytes: config.journal_bytes,
            cache_bytes: memory.bytes(MemoryUse::Cache),
            read_ahead_bytes: memory.bytes(MemoryUse::ReadAhead),
            max_open_files,
            max_producers: config.max_producers,
            reserve_bytes: config.disk_reserve_bytes,
            max_expanded_bytes: config.stored_decompression_limit(cores),
        };
        Rc::new(Self {
            core,
            cores,
            config: config.clone(),
            store: Store::new(disk::of_this_core(), settings),
            applied: image.clone().into(),
            partitions: RefCell::default(),
            unopened: Unopened::default(),
            is_node_opening: false.into(),
            is_stopping: false.into(),
            changing: Default::default(),
            version: Default::default(),
            changed: Default::default(),
            settings_changed: Default::default(),
            can_expand: Default::default(),
            became_expandable: Default::default(),
            shrinks: Default::default(),
            expansions: Default::default(),
            lease: Default::default(),
        })
    }

    /// Starts the journal and the background work. Every core must have opened or deferred its
    /// partitions.
    pub async fn start(self: Rc<Self>) -> io::Result<()> {
        self.store.start().await?;
        self.start_housekeeping();
        Ok(())
    }

    /// Refuses further work, and leaves every partition whole in its segments.
    pub async fn stop(&self) -> io::Result<()> {
        self.is_stopping.set(true);
        self.note_change();
        let _changing = self.changing.write().await;
        self.stop_opening().await;
        self.store.close(&self.logs()).await
    }

    /// What the partitions follow. No core has announced a newer one to clients.
    pub fn applied(&self) -> Arc<Image> {
        self.applied.borrow().clone()
    }

    pub fn version(&self) -> u64 {
        self.version.get()
    }

    pub async fn changed_since(&self, version: u64) {
        self.changed.until_true(|| self.version() != version).await;
    }

    fn note_change(&self) {
        self.version.set(self.version() + 1);
        self.changed.notify();
    }

    pub fn note_expandable(&self) {
        self.can_expand.set(true);
        self.became_expandable.notify();
    }

    /// Waits until some follower may join its in-sync set, or a set must be confirmed.
    pub async fn expandable(&self) {
        (self.became_expandable.until_true(|| self.can_expand.take())).await;
    }
}
