//! Compaction of a real log on the simulated disk.

mod faults;
mod histories;
mod rules;
mod transactions;

use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;

use bytes::Bytes;
use uuid::Uuid;

use super::Cleaner;
use crate::batch::{self, BatchBuilder, Codec, Header, Records};
use crate::config::TopicConfig;
use crate::host::disk::Fs;
use crate::host::disk::simulated::{Process, SimulatedFs};
use crate::ids::{LeaderEpoch, Offset, Timestamp};
use crate::partition::Partition;
use crate::storage::names::Kind;
use crate::storage::{
    Append, Description, Durability, Isolation, Log, PartitionId, Settings, Store, startup,
};

const DIRECTORY: &str = "/topic-0";
const START_MS: Timestamp = Timestamp(1_700_000_000_000);
const DELETE_RETENTION_MS: i64 = 1000;
const LARGE_MAP: usize = 1 << 20;

#[derive(Clone, Debug, PartialEq, Eq)]
struct Stored {
    offset: Offset,
    timestamp: Timestamp,
    key: u8,
    /// `None` is a tombstone.
    value: Option<Vec<u8>>,
}

fn config() -> TopicConfig {
    TopicConfig {
        compact: true,
        delete: false,
        segment_bytes: 1024,
        segment_index_bytes: 1024,
        index_interval_bytes: 100,
        delete_retention_ms: DELETE_RETENTION_MS,
        min_cleanable_dirty_ratio: 0.0,
        ..TopicConfig::default()
    }
}

/// One run of a broker with one partition.
struct Broker {
    store: Rc<Store>,
    log: Rc<Log>,
    cleaner: Cleaner,
    partition: Rc<Partition>,
    description: Description,
    process: Process,
}

impl Broker {
    /// `None` if the disk crashes first.
    fn try_start(fs: &SimulatedFs, config: TopicConfig, map_bytes: usize) -> Option<Self> {
        let process = Process::start(fs);
        let id = PartitionId {
            topic: Uuid::from_u128(1),
            index: 0,
        };
        let partition = Description {
            id,
            topic_name: "topic".into(),
            config: Arc::new(config),
            leader_epoch: LeaderEpoch(0),
        };
        let settings = Settings {
            data_dir: "/".into(),
            core: 0,
            cores: 1,
            journal_bytes: 256 << 10,
            cache_bytes: 2000,
            read_ahead_bytes: 1 << 20,
            max_open_files: 16,
            max_producers: 100,
            reserve_bytes: 0,
        };
        let store = Store::new(process.disk(), settings);
        let log = process.block_on(async {
            let partitions = std::slice::from_ref(&partition);
            let mut leftovers =
                startup::gather_leftovers(fs, Path::new("/"), partitions, |_| false).ok()?;
            let log = store
                .open_log(&partition, leftovers.remove(&id)?, START_MS)
                .await
                .ok()?;
            store.start().await.ok().and(log)
        })?;
        let log = log.expect("the partition is online");
        Some(Self {
            store,
            partition: Partition::new(log.clone()),
            log,
            cleaner: Cleaner::new(map_bytes),
            description: partition,
            process,
        })
    }

    fn start(fs: &SimulatedFs, config: TopicConfig) -> Self {
        Self::try_start(fs, config, LARGE_MAP).unwrap()
    }

    /// Gives the batch's base offset, once it is durable.
    fn append_batch(&self, batch: Bytes, now_ms: Timestamp) -> Offset {
        let append = Append {
            batch,
            durability: Durability::Synced,
            is_internal: false,
            owns_allocation: true,
        };
        let appended = self.partition.append(append, now_ms).unwrap();
        self.process
            .block_on(self.partition.acknowledged(appended))
            .unwrap()
            .unwrap();
        appended.base_offset
    }

    /// Appends one batch. A lower-case letter is a key with a value; its capital, a tombstone.
    fn append(&self, keys: &str, now_ms: Timestamp) {
        self.append_batch(
            batch_of(&mut BatchBuilder::new(Codec::None), keys, now_ms),
            now_ms,
        );
    }

    fn seal(&self) {
        {
            let state = &mut *self.log.state.borrow_mut();
            if state.active().size() > 0 {
                state.roll(START_MS);
            }
            self.log.start_writer(state);
        }
        self.process
            .block_on(self.log.reach(|state| state.writer.unsealed.is_empty()))
            .unwrap()
            .unwrap();
    }

    /// One pass at most. `None` if the disk crashes first.
    fn try_clean(&mut self, now_ms: Timestamp) -> Option<bool> {
        self.process.block_on(
            self.cleaner
                .clean(std::slice::from_ref(&self.log), || now_ms),
        )
    }

    /// Gives the number of rounds that it took.
    fn clean(&mut self, now_ms: Timestamp) -> usize {
        (1..2000)
            .find(|_| !self.try_clean(now_ms).unwrap())
            .expect("compaction ends")
    }

    fn batches(&self) -> Vec<Bytes> {
        self.process
            .block_on(read_batches(self.log.clone()))
            .unwrap()
    }

    fn records(&self) -> Vec<Stored> {
        records_in(&self.batches())
    }

    /// The records in the notation of [`Self::append`], each followed by its offset.
    fn contents(&self) -> String {
        let show = |record: &Stored| {
            let key = if record.value.is_some() {
                record.key
            } else {
                record.key.to_ascii_uppercase()
            };
            format!("{}{}", char::from(key), record.offset)
        };
        self.records()
            .iter()
            .map(show)
            .collect::<Vec<_>>()
            .join(" ")
    }
}

fn batch_of(builder: &mut BatchBuilder, keys: &str, now_ms: Timestamp) -> Bytes {
    for key in keys.bytes() {
        let value = key.is_ascii_lowercase().then_some(&b"value"[..]);
        builder.push(now_ms, Some(&[key.to_ascii_lowercase()]), value);
    }
    builder.finish()
}

/// Reads the whole log in small steps, as a consumer does.
async fn read_batches(log: Rc<Log>) -> Vec<Bytes> {
    let mut batches = Vec::new();
    let mut offset = log.offsets().start;
    while offset < log.offsets().high_watermark {
        let bytes = log
            .reader(Isolation::HighWatermark)
            .read(offset, 300, true)
            .await
            .expect("the log is readable")
            .into_bytes();
        assert!(!bytes.is_empty(), "a consumer is stuck at {offset}");
        for batch in batch::split(bytes) {
            assert!(batch::crc_matches(&batch));
            offset = Header::read(&batch).unwrap().next_offset();
            batches.push(batch);
        }
    }
    batches
}

fn records_in(batches: &[Bytes]) -> Vec<Stored> {
    let mut stored = Vec::new();
    for batch in batches {
        stored.extend(
            Records::decode(batch)
                .unwrap()
                .iter()
                .map(Result::unwrap)
                .map(|record| Stored {
                    offset: record.offset,
                    timestamp: record.timestamp,
                    key: record.key.map_or(b'?', |key| key[0]),
                    value: record.value.map(<[u8]>::to_vec),
                }),
        );
    }
    stored
}

fn file_names(fs: &SimulatedFs) -> Vec<String> {
    fs.list(Path::new(DIRECTORY))
        .unwrap()
        .into_iter()
        .map(|entry| entry.name)
        .collect()
}

fn segment_bases(fs: &SimulatedFs) -> Vec<Offset> {
    let mut bases: Vec<_> = file_names(fs)
        .iter()
        .filter_map(|name| Kind::Log.parse(name))
        .collect();
    bases.sort_unstable();
    bases
}

fn segment_path(base_offset: i64) -> PathBuf {
    Kind::Log.path(Path::new(DIRECTORY), Offset(base_offset))
}

fn leftovers(fs: &SimulatedFs) -> Vec<String> {
    let mut names = file_names(fs);
    names.retain(|name| {
        [".cleaned", ".swap", ".deleted"]
            .iter()
            .any(|suffix| name.ends_with(suffix))
    });
    names
}
