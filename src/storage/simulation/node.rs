//! A broker's storage, started and stopped in the order that the server uses.

use std::io;
use std::path::Path;
use std::rc::Rc;

use futures_util::future::join_all;
use uuid::Uuid;

use crate::config::TopicConfig;
use crate::host::disk::simulated::SimulatedFs;
use crate::host::disk::{Disk, Fs};
use crate::ids::{LeaderEpoch, Timestamp};
use crate::storage::verify::{self, Finding, Remedy, Totals};
use crate::storage::{Description, Log, PartitionId, Settings, Store, startup};

pub const DATA_DIR: &str = "/data";

/// A disk with an empty data directory.
pub fn new_disk(seed: u64) -> SimulatedFs {
    let fs = SimulatedFs::new(seed);
    fs.create_directory(Path::new(DATA_DIR)).unwrap();
    fs.sync_directory(Path::new("/")).unwrap();
    fs
}

/// The first partition of a new topic.
pub fn describe(name: &str, topic: Uuid, config: TopicConfig) -> Description {
    Description {
        id: PartitionId { topic, index: 0 },
        topic_name: name.into(),
        config: config.into(),
        leader_epoch: LeaderEpoch::ZERO,
    }
}

/// The journal wraps every eight writes, and takes batches of up to about 3400 bytes.
pub fn small_settings() -> Settings {
    Settings {
        data_dir: DATA_DIR.into(),
        core: 0,
        cores: 1,
        journal_bytes: 32 << 10,
        cache_bytes: 0,
        read_ahead_bytes: 1 << 20,
        max_open_files: 64,
        max_producers: 100,
        reserve_bytes: 0,
        max_expanded_bytes: 1 << 20,
    }
}

/// What `skidway verify` makes of the disk.
pub fn verify(
    fs: &SimulatedFs,
    partitions: &[Description],
    repairs: bool,
) -> io::Result<(Totals, Vec<Finding>)> {
    let mut findings = Vec::new();
    let remedy = |_: &_| [Remedy::None, Remedy::Repair][usize::from(repairs)];
    let totals = verify::verify(fs, Path::new(DATA_DIR), partitions, remedy, &mut findings)?;
    Ok((totals, findings))
}

pub struct Node {
    disk: Rc<dyn Disk>,
    stores: Vec<Rc<Store>>,
}

impl Node {
    /// Also gives each partition's log, unless it is offline.
    pub async fn start(
        disk: Rc<dyn Disk>,
        settings: &Settings,
        partitions: &[Description],
        deleted: &[Uuid],
    ) -> io::Result<(Self, Vec<Option<Rc<Log>>>)> {
        let (fs, data_dir) = (disk.fs(), Path::new(DATA_DIR));
        startup::release_ballast(&*fs, data_dir)?;
        let was_deleted = |topic| deleted.contains(&topic);
        let mut memory = startup::ReplayMemory::UNLIMITED;
        if settings.cores == 2 {
            memory.whole = 0;
        }
        let mut recorded = startup::gather_states(&*fs, data_dir, partitions, memory, was_deleted)?;
        let store = |core| {
            let mut settings = settings.clone();
            settings.core = core;
            Store::new(disk.clone(), settings)
        };
        let stores = (0..settings.cores).map(store).collect();
        let node = Self { disk, stores };
        let opening = partitions.iter().map(|partition| {
            let recorded = recorded.remove(&partition.id).unwrap_or_default();
            node.owner(partition.id)
                .open_log(partition, recorded, Timestamp::ZERO)
        });
        let opened = join_all(opening).await;
        let logs = opened.into_iter().collect::<io::Result<_>>()?;
        startup::remove_spare_journals(&*fs, data_dir, settings.cores)?;
        let started = join_all(node.stores.iter().map(|store| store.start())).await;
        started.into_iter().collect::<io::Result<()>>()?;
        Ok((node, logs))
    }

    pub fn owner(&self, id: PartitionId) -> &Rc<Store> {
        &self.stores[id.topic.as_u128() as usize % self.stores.len()]
    }

    #[cfg(test)]
    pub fn tick(&self) {
        self.stores.iter().for_each(Store::tick);
    }

    pub async fn close(&self, logs: &[Rc<Log>]) -> io::Result<()> {
        let close = async |store: &Rc<Store>| {
            let own = logs.iter().filter(|log| Rc::ptr_eq(&log.store, store));
            store.close(&own.cloned().collect::<Vec<_>>()).await
        };
        let closed = join_all(self.stores.iter().map(close)).await;
        closed.into_iter().collect::<io::Result<()>>()?;
        startup::mark_clean_shutdown(&*self.disk.fs(), Path::new(DATA_DIR))
    }
}
