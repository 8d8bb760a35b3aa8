//! A broker with one partition, for stories that are told step by step.

use std::path::PathBuf;
use std::rc::Rc;

use bytes::Bytes;
use uuid::Uuid;

use super::{DATA_DIR, Node, describe, new_disk, small_settings};
use crate::batch::{self, BatchBuilder, Codec};
use crate::config::TopicConfig;
use crate::host::disk::simulated::{Process, SimulatedFs};
use crate::ids::{LeaderEpoch, Offset, Timestamp};
use crate::partition::Partition;
use crate::storage::{Append, Description, Isolation, Log};

pub struct Single {
    pub process: Process,
    pub node: Node,
    pub log: Rc<Log>,
    pub partition: Rc<Partition>,
}

impl Single {
    /// Every batch is indexed, and a segment spans ten milliseconds of record time.
    pub fn description() -> Description {
        let config = TopicConfig {
            segment_ms: 9,
            segment_index_bytes: 4096,
            index_interval_bytes: 0,
            ..TopicConfig::default()
        };
        describe("single", Uuid::from_u128(1), config)
    }

    pub fn directory() -> PathBuf {
        PathBuf::from(DATA_DIR).join("single-0")
    }

    pub fn file(base_offset: Offset, extension: &str) -> PathBuf {
        Self::directory().join(format!("{base_offset:020}.{extension}"))
    }

    /// A new disk, and a broker on it that has taken `count` batches.
    pub fn filled(seed: u64, count: usize) -> (SimulatedFs, Self) {
        let fs = new_disk(seed);
        let broker = Self::start(&fs).unwrap();
        for _ in 0..count {
            let appended = broker.partition.append(broker.next_append(), Timestamp(0));
            let acknowledged = broker.partition.acknowledged(appended.unwrap());
            assert_eq!(broker.process.block_on(acknowledged), Some(Ok(())));
        }
        (fs, broker)
    }

    /// The same disk after a clean shutdown.
    pub fn stopped(seed: u64, count: usize) -> SimulatedFs {
        let (fs, broker) = Self::filled(seed, count);
        let logs = [broker.log.clone()];
        let closed = broker.process.block_on(broker.node.close(&logs));
        closed.unwrap().unwrap();
        fs
    }

    /// `None` if it crashes, cannot start, or has its partition offline.
    pub fn start(fs: &SimulatedFs) -> Option<Self> {
        let (process, settings) = (Process::start(fs), small_settings());
        let partitions = [Self::description()];
        let starting = Node::start(process.disk(), &settings, &partitions, &[]);
        let (node, mut logs) = process.block_on(starting)?.ok()?;
        let log = logs.remove(0)?;
        Some(Self {
            process,
            node,
            partition: Partition::new(log.clone()),
            log,
        })
    }

    /// The batch of one record that belongs at `offset`. Its time is 1000 plus the offset.
    pub fn batch(offset: i64) -> Bytes {
        let mut builder = BatchBuilder::new(Codec::None);
        let value = format!("{offset:04}");
        builder.push(Timestamp(1000 + offset), None, Some(value.as_bytes()));
        batch::stamped(&builder.finish(), Offset(offset), LeaderEpoch(0)).into()
    }

    pub fn next_append(&self) -> Append {
        Append::synced(Self::batch(self.log.offsets().end.0))
    }

    /// The batch that holds `offset`, unless the read fails.
    pub fn read(&self, offset: i64) -> Option<Bytes> {
        let reader = self.log.reader(Isolation::HighWatermark);
        let read = self
            .process
            .block_on(reader.read(Offset(offset), 1, true))?;
        Some(read.ok()?.into_bytes())
    }

    /// The first offset whose time is `timestamp` or later, unless the search fails.
    pub fn find(&self, timestamp: i64) -> Option<i64> {
        let reader = self.log.reader(Isolation::HighWatermark);
        let finding = reader.find_timestamp(Timestamp(timestamp));
        Some(self.process.block_on(finding)?.ok()??.offset.0)
    }
}
