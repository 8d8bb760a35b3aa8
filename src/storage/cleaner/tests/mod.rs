//! Compaction of a real log on the simulated disk.

mod faults;
mod histories;
mod rules;
mod transactions;

use std::fmt::Debug;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;

use bytes::Bytes;
use futures_lite::future::zip;

use super::Cleaner;
use crate::batch::{self, BatchBuilder, Codec, Header, Records};
use crate::config::TopicConfig;
use crate::host::disk::Fs;
use crate::host::disk::simulated::{Process, SimulatedFs};
use crate::ids::{LeaderEpoch, Offset, Timestamp};
use crate::partition::Partition;
use crate::storage::directory::Directory;
use crate::storage::names::Kind;
use crate::storage::simulation::{DATA_DIR, Node, Single, new_disk, small_settings};
use crate::storage::{Append, Description, Durability, Isolation, Log, Settings};

const DIRECTORY: &str = "/data/single-0";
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
    log: Rc<Log>,
    cleaner: Cleaner,
    partition: Rc<Partition>,
    description: Description,
    process: Process,
}

impl Broker {
    /// `None` if the disk crashes first.
    fn try_start(fs: &SimulatedFs, config: TopicConfig, map_bytes: usize) -> Option<Self> {
        Self::try_start_within(fs, config, map_bytes, batch::MAX_DECOMPRESSED_BYTES)
    }

    fn try_start_within(
        fs: &SimulatedFs,
        config: TopicConfig,
        map_bytes: usize,
        max_expanded_bytes: usize,
    ) -> Option<Self> {
        let process = Process::start(fs);
        let description = Description {
            config: Arc::new(config),
            ..Single::description()
        };
        let settings = Settings {
            journal_bytes: 256 << 10,
            cache_bytes: 2000,
            max_open_files: 16,
            max_expanded_bytes,
            ..small_settings()
        };
        let starting = Node::start(
            process.disk(),
            &settings,
            std::slice::from_ref(&description),
            &[],
        );
        let (_, mut logs) = process.block_on(starting)?.unwrap();
        let log = logs.remove(0).expect("the partition is online");
        Some(Self {
            partition: Partition::new(log.clone()),
            log,
            cleaner: Cleaner::new(map_bytes),
            description,
            process,
        })
    }

    fn start(fs: &SimulatedFs, config: TopicConfig) -> Self {
        Self::try_start(fs, config, LARGE_MAP).unwrap()
    }

    /// For work that neither crashes nor fails.
    fn run<T, E: Debug>(&self, work: impl Future<Output = Result<T, E>>) -> T {
        self.process.block_on(work).unwrap().unwrap()
    }

    /// One pass at most, while `other` runs.
    fn clean_during(&mut self, now_ms: Timestamp, other: impl Future) {
        let logs = [self.log.clone()];
        let both = zip(self.cleaner.clean(&logs, || now_ms), other);
        self.process.block_on(both).unwrap();
    }

    fn close(self) {
        self.run(self.log.store.close(std::slice::from_ref(&self.log)));
    }

    /// Gives the batch's base offset, once it is durable.
    fn append_batch(&self, batch: Bytes, now_ms: Timestamp) -> Offset {
        let appended = self
            .partition
            .append(Append::synced(batch), now_ms)
            .unwrap();
        self.run(self.partition.acknowledged(appended));
        appended.base_offset
    }

    /// Appends one batch. A lower-case letter is a key with a value; its capital, a tombstone.
    fn append(&self, keys: &str, now_ms: Timestamp) {
        let batch = batch_of(&mut BatchBuilder::new(Codec::None), keys, now_ms);
        self.append_batch(batch, now_ms);
    }

    fn seal(&self) {
        {
            let state = &mut *self.log.state.borrow_mut();
            if state.active().size() > 0 {
                state.roll(START_MS);
            }
            self.log.start_writer(state);
        }
        self.run(self.log.reach(|state| state.writer.unsealed.is_empty()));
    }

    /// One pass at most. `None` if the disk crashes first.
    fn try_clean(&mut self, now_ms: Timestamp) -> Option<bool> {
        let logs = [self.log.clone()];
        self.process.block_on(self.cleaner.clean(&logs, || now_ms))
    }

    /// Gives the number of rounds that it took.
    fn clean(&mut self, now_ms: Timestamp) -> usize {
        (1..2000)
            .find(|_| !self.try_clean(now_ms).unwrap())
            .expect("compaction ends")
    }

    fn batches(&self) -> Vec<Bytes> {
        self.process.block_on(read_batches(&self.log)).unwrap()
    }

    fn records(&self) -> Vec<Stored> {
        records_in(&self.batches())
    }

    /// The records in the notation of [`Self::append`], each followed by its offset.
    fn contents(&self) -> String {
        let show = |record: &Stored| {
            let key = match record.value {
                Some(_) => record.key,
                None => record.key.to_ascii_uppercase(),
            };
            format!("{}{}", char::from(key), record.offset)
        };
        Vec::from_iter(self.records().iter().map(show)).join(" ")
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
async fn read_batches(log: &Rc<Log>) -> Vec<Bytes> {
    let mut batches = Vec::new();
    let mut offset = log.offsets().start;
    while offset < log.offsets().high_watermark {
        let read = log.reader(Isolation::HighWatermark).read(offset, 300, true);
        let bytes = read.await.expect("the log is readable").into_bytes();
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
        let records = Records::decode(batch).unwrap();
        stored.extend(records.iter().map(Result::unwrap).map(|record| Stored {
            offset: record.offset,
            timestamp: record.timestamp,
            key: record.key.map_or(b'?', |key| key[0]),
            value: record.value.map(<[u8]>::to_vec),
        }));
    }
    stored
}

fn directory(fs: &SimulatedFs) -> Directory<'_> {
    Directory::list(fs, Path::new(DIRECTORY)).unwrap()
}

fn segment_bases(fs: &SimulatedFs) -> Vec<Offset> {
    directory(fs).offsets_of(Kind::Log)
}

fn segment_path(base_offset: i64) -> PathBuf {
    Kind::Log.path(Path::new(DIRECTORY), Offset(base_offset))
}

fn temporary_files(fs: &SimulatedFs) -> Vec<String> {
    let (mut names, suffixes) = (directory(fs).names, [".cleaned", ".swap", ".deleted"]);
    names.retain(|name| suffixes.iter().any(|suffix| name.ends_with(suffix)));
    names
}
