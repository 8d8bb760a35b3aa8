//! What a partition must hold, judged only by what its clients sent and were told.

use std::path::PathBuf;
use std::rc::Rc;

use bytes::Bytes;
use fastrand::Rng;
use uuid::Uuid;

use super::{DATA_DIR, describe};
use crate::batch::{self, BatchBuilder, Codec, Header};
use crate::config::TopicConfig;
use crate::ids::{Offset, ProducerEpoch, ProducerId, Timestamp};
use crate::storage::{Description, Durability, Error, Isolation, Log};

pub const PRODUCER_ID: ProducerId = ProducerId(7);
/// How the model begins its complaint about a broken promise.
pub const LOST: &str = "acknowledged records are lost";

/// A batch that the log has taken, with its offset and epoch stamped.
#[derive(Clone)]
pub struct Sent {
    pub bytes: Bytes,
    pub header: Header,
    pub timestamps: Vec<Timestamp>,
    pub durability: Durability,
}

pub struct Model {
    pub description: Description,
    /// Every batch since offset 0, deleted ones too.
    pub batches: Vec<Sent>,
    /// The offsets before these must survive a kill, and a power loss.
    pub written: Offset,
    pub synced: Offset,
    /// The log start offset must lie between these.
    pub start_at_least: Offset,
    pub start_at_most: Offset,
    /// Whether one of its files has been given an I/O error in this run.
    pub may_fail: bool,
    /// How many of `batches` are from earlier runs.
    pub recovered: usize,
}

impl Model {
    pub fn new(slot: usize, topic: Uuid, random: &mut Rng) -> Self {
        let mut choose = |choices: &[i64]| choices[random.usize(..choices.len())];
        let config = TopicConfig {
            segment_bytes: choose(&[3000, 12_000, 40_000, 1 << 30]) as u32,
            segment_ms: choose(&[60, i64::MAX, i64::MAX]),
            segment_index_bytes: choose(&[72, 10 << 20, 10 << 20]) as u32,
            index_interval_bytes: choose(&[0, 500, 4096]) as u32,
            retention_ms: choose(&[-1, -1, 30, 150]),
            retention_bytes: choose(&[-1, -1, 0, 15_000]),
            ..TopicConfig::default()
        };
        Self {
            description: describe(&format!("topic{slot}"), topic, config),
            batches: Vec::new(),
            written: Offset::ZERO,
            synced: Offset::ZERO,
            start_at_least: Offset::ZERO,
            start_at_most: Offset::ZERO,
            may_fail: false,
            recovered: 0,
        }
    }

    pub fn directory(&self) -> PathBuf {
        PathBuf::from(DATA_DIR).join(self.description.name())
    }

    pub fn end(&self) -> Offset {
        self.batches
            .last()
            .map_or(Offset::ZERO, |last| last.header.next_offset())
    }

    pub fn idempotent(&self) -> impl DoubleEndedIterator<Item = (usize, &Sent)> {
        let all = self.batches.iter().enumerate();
        all.filter(|(_, sent)| sent.header.producer_id() == PRODUCER_ID)
    }

    /// The batch that comes next. No two are alike, nor any two sectors of them.
    pub fn next_batch(&self, random: &mut Rng, size: usize, timestamps: Vec<Timestamp>) -> Sent {
        let mut builder = BatchBuilder::new(Codec::None);
        if random.bool() {
            let last = self.idempotent().next_back();
            let sequence = last.map_or(0, |(_, last)| last.header.last_sequence() + 1);
            builder.set_producer(PRODUCER_ID, ProducerEpoch::ZERO, sequence);
        }
        for &timestamp in &timestamps {
            let mut value = vec![1; size / timestamps.len() + 8];
            for part in value.chunks_mut(400) {
                random.fill(part.get_mut(..8).unwrap_or_default());
            }
            builder.push(timestamp, None, Some(&value));
        }
        let bytes = batch::stamped(&builder.finish(), self.end(), self.description.leader_epoch);
        Sent {
            header: *Header::read(&bytes).unwrap(),
            bytes: bytes.into(),
            timestamps,
            durability: [Durability::Written, Durability::Synced][random.usize(..2)],
        }
    }

    pub fn acknowledge(&mut self, next_offset: Offset, durability: Durability) {
        self.written = self.written.max(next_offset);
        if durability == Durability::Synced {
            self.synced = self.synced.max(next_offset);
        }
    }

    /// What consumers may read has been given its promise.
    pub fn see_high_watermark(&mut self, high_watermark: Offset) {
        for index in 0..self.index_of(high_watermark) {
            let sent = &self.batches[index];
            self.acknowledge(sent.header.next_offset(), sent.durability);
        }
    }

    /// Lets the log delete what retention may take by now.
    pub fn allow_retention(&mut self, now_ms: Timestamp) {
        let config = &self.description.config;
        let mut remaining: usize = self.batches.iter().map(|sent| sent.bytes.len()).sum();
        for Sent { header, .. } in &self.batches {
            remaining -= header.size();
            let is_too_old =
                (0..now_ms.since(header.max_timestamp())).contains(&config.retention_ms);
            let is_too_much = (0..=remaining as i64).contains(&config.retention_bytes);
            if is_too_old || is_too_much {
                self.start_at_most = self.start_at_most.max(header.next_offset());
            } else if header.next_offset() > self.start_at_most {
                break;
            }
        }
    }

    pub fn index_of(&self, offset: Offset) -> usize {
        (self.batches).partition_point(|sent| sent.header.next_offset() <= offset)
    }

    /// Checks that `read` is a run of whole batches from `offset`, and says where it ends.
    pub fn check_read(&self, mut offset: Offset, mut read: &[u8]) -> Offset {
        while !read.is_empty() {
            let expected = self.batches.get(self.index_of(offset));
            let expected = expected.unwrap_or_else(|| panic!("offset {offset} was never written"));
            read = (read.strip_prefix(&expected.bytes[..]))
                .unwrap_or_else(|| panic!("offset {offset} has the wrong bytes"));
            offset = expected.header.next_offset();
        }
        offset
    }

    /// The offset and time of the first record from `start` that is as late as `target`.
    pub fn find_timestamp(&self, start: Offset, target: Timestamp) -> Option<(Offset, Timestamp)> {
        let records = |it: &Sent| (it.header.base_offset().onwards()).zip(it.timestamps.clone());
        let mut records = self.batches[self.index_of(start)..]
            .iter()
            .flat_map(records);
        records.find(|&(offset, timestamp)| offset >= start && timestamp >= target)
    }

    /// Checks the extent of a log that has just been opened, which is the truth from now on.
    pub fn adopt(&mut self, log: &Log) {
        let offsets = log.offsets();
        let has = format!("{} has {offsets:?}", self.description.topic_name);
        let (written, least, most) = (self.written, self.start_at_least, self.start_at_most);
        assert!(offsets.end >= written, "{LOST}: {has}, not {written}");
        assert!(offsets.start <= most, "{LOST}: {has}, not {most}");
        assert!(offsets.start >= least, "deleted records are back: {has}");
        self.batches.truncate(self.index_of(offsets.end));
        assert_eq!([offsets.high_watermark, offsets.end], [self.end(); 2]);
        // Later appends are acknowledged on the strength of these.
        self.acknowledge(offsets.end, Durability::Synced);
        self.recovered = self.batches.len();
    }

    /// Reads a quiet log from end to end.
    pub async fn check_content(&self, log: &Rc<Log>) -> Result<(), Error> {
        let mut offset = log.offsets().start;
        while offset < self.end() {
            let reader = log.reader(Isolation::HighWatermark);
            let read = reader.read(offset, 1 << 20, true).await?.into_bytes();
            assert!(!read.is_empty(), "nothing is read at {offset}");
            let epoch = Header::read(&read).map(Header::leader_epoch);
            assert_eq!(log.epochs().epoch_at(offset), epoch, "at {offset}");
            offset = self.check_read(offset, &read);
        }
        Ok(())
    }
}
