//! A broker with one partition, for stories that are told step by step.

use std::path::PathBuf;
use std::rc::Rc;
use std::sync::Arc;

use bytes::Bytes;
use uuid::Uuid;

use super::{DATA_DIR, Node, small_settings};
use crate::batch::{self, BatchBuilder, Codec};
use crate::config::TopicConfig;
use crate::host::disk::simulated::{Process, SimulatedFs};
use crate::ids::{LeaderEpoch, Offset, Timestamp};
use crate::partition::Partition;
use crate::storage::{Append, Description, Durability, Isolation, Log, PartitionId};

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
        Description {
            id: PartitionId {
                topic: Uuid::from_u128(1),
                index: 0,
            },
            topic_name: "single".into(),
            config: Arc::new(config),
            leader_epoch: LeaderEpoch(0),
        }
    }

    pub fn directory() -> PathBuf {
        PathBuf::from(DATA_DIR).join("single-0")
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
        let mut bytes = Vec::from(builder.finish());
        batch::stamp(&mut bytes, Offset(offset), LeaderEpoch(0));
        bytes.into()
    }

    pub fn next_append(&self) -> Append {
        Append {
            batch: Self::batch(self.log.offsets().end.0),
            durability: Durability::Synced,
            is_internal: false,
            owns_allocation: false,
        }
    }

    /// Appends that many batches, each acknowledged before the next.
    pub fn fill(&self, count: usize) {
        for _ in 0..count {
            let appended = self
                .partition
                .append(self.next_append(), Timestamp(0))
                .unwrap();
            let outcome = self.process.block_on(self.partition.acknowledged(appended));
            assert_eq!(outcome, Some(Ok(())));
        }
    }

    /// The batch that holds `offset`, unless the read fails.
    pub fn read(&self, offset: i64) -> Option<Bytes> {
        let read = self
            .process
            .block_on(
                self.log
                    .reader(Isolation::HighWatermark)
                    .read(Offset(offset), 1, true),
            )?;
        Some(read.ok()?.into_bytes())
    }

    /// The first offset whose time is `timestamp` or later, unless the search fails.
    pub fn find(&self, timestamp: i64) -> Option<i64> {
        let found = self.process.block_on(
            self.log
                .reader(Isolation::HighWatermark)
                .find_timestamp(Timestamp(timestamp)),
        )?;
        Some(found.ok()??.offset.0)
    }

    pub fn close(self) {
        let logs = [self.log.clone()];
        let closed = self.process.block_on(self.node.close(&logs));
        closed.unwrap().unwrap();
    }
}
