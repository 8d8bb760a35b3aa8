//! What is known in memory of one segment.

use std::cell::{Cell, RefCell};
use std::io;
use std::rc::Rc;

use async_lock::OnceCell;

use super::aborts::AbortIndex;
use super::damage::Condition;
use super::index::Indexer;
use super::log::Log;
use super::manifest::Listed;
use super::scan::Damage;
use crate::batch::Header;
use crate::checksum::crc32c_append;
use crate::config::TopicConfig;
use crate::host;
use crate::host::disk::{DirectFile, Priority};
use crate::ids::{Offset, Timestamp};

/// A checksum of the runs of offsets that compaction has left out between a segment's batches.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Gaps(pub u32);

impl Gaps {
    pub const NONE: Self = Self(0);

    /// Takes in a batch at `base_offset` that follows one which ends before `end_offset`.
    #[inline]
    pub fn and(self, end_offset: Offset, base_offset: Offset) -> Self {
        if end_offset == base_offset {
            return self;
        }
        let offsets = [end_offset, base_offset].map(Offset::to_be_bytes);
        Self(crc32c_append(self.0, offsets.as_flattened()).max(1))
    }
}

/// A segment's extent and indexes, counting batches that have not reached its file yet.
#[derive(Clone, Debug)]
pub struct Summary {
    pub base_offset: Offset,
    pub end_offset: Offset,
    pub size: u64,
    pub index: Indexer,
    pub aborts: AbortIndex,
    /// The largest timestamp of the first batch, from which `segment.ms` counts.
    pub first_timestamp: Timestamp,
    pub modified_ms: Timestamp,
    /// Not known of a sealed segment that no manifest has listed, until it is read through.
    pub gaps: Option<Gaps>,
    /// What the manifest says, if the file proved to be otherwise.
    pub disputed: Option<Listed>,
}

impl Summary {
    pub fn empty(base_offset: Offset, modified_ms: Timestamp) -> Self {
        Self {
            base_offset,
            end_offset: base_offset,
            size: 0,
            index: Indexer::new(base_offset),
            aborts: AbortIndex::default(),
            first_timestamp: Timestamp::NONE,
            modified_ms,
            gaps: Some(Gaps::NONE),
            disputed: None,
        }
    }

    /// Accounts for a batch at the segment's end.
    pub fn add(&mut self, header: &Header, base_offset: Offset, index_interval: u32) {
        if self.size == 0 {
            self.first_timestamp = header.max_timestamp();
        }
        self.index
            .add(header, base_offset, self.size, index_interval);
        self.gaps = self.gaps.map(|gaps| gaps.and(self.end_offset, base_offset));
        self.size += header.size() as u64;
        self.end_offset = base_offset + i64::from(header.last_offset_delta()) + 1;
    }

    /// The time from which retention counts.
    pub fn newest_ms(&self) -> Timestamp {
        match self.index.largest.timestamp {
            Timestamp(..0) => self.modified_ms,
            timestamp => timestamp,
        }
    }
}

pub struct Segment {
    pub base_offset: Offset,
    pub summary: RefCell<Summary>,
    /// How many bytes the file holds, and its size with the zeros after them.
    pub stored: Cell<u64>,
    pub allocated: Cell<u64>,
    /// Present while the core's handle cache holds the file open.
    pub file: RefCell<Option<Rc<dyn DirectFile>>>,
    /// Set by retention and compaction. From then on its file names may mean other files.
    retired: Cell<bool>,
    /// Why its indexes cannot be rebuilt, so that no further read tries.
    pub unindexable: RefCell<Option<Damage>>,
    /// What came of holding its gaps against the manifest, once that has been done.
    pub gaps_checked: OnceCell<Result<(), Damage>>,
    pub(super) condition: Cell<Condition>,
    /// How often it was suspect, and proved sound.
    pub false_alarms: Cell<u8>,
    opened_ms: Timestamp,
    /// In 0..1. Spreads the rolls of partitions that began together.
    jitter: f64,
}

impl Segment {
    pub fn new(summary: Summary, now_ms: Timestamp) -> Rc<Self> {
        Rc::new(Self {
            base_offset: summary.base_offset,
            stored: summary.size.into(),
            allocated: summary.size.into(),
            summary: summary.into(),
            file: None.into(),
            retired: false.into(),
            unindexable: None.into(),
            gaps_checked: OnceCell::new(),
            condition: Cell::default(),
            false_alarms: 0.into(),
            opened_ms: now_ms,
            jitter: host::random::fraction(),
        })
    }

    pub fn size(&self) -> u64 {
        self.summary.borrow().size
    }

    pub fn end_offset(&self) -> Offset {
        self.summary.borrow().end_offset
    }

    pub fn largest_timestamp(&self) -> Timestamp {
        self.summary.borrow().index.largest.timestamp
    }

    pub fn may_have_gaps(&self) -> bool {
        self.summary.borrow().gaps != Some(Gaps::NONE)
    }

    /// Brings its `.txnindex` up to date. The caller holds the log's maintenance lock.
    pub async fn store_aborts(&self, log: &Log) -> io::Result<()> {
        let unstored = self.summary.borrow().aborts.unstored();
        let (count, base_offset) = (unstored.count(), self.base_offset);
        if count > 0 {
            log.blocking(Priority::Normal, move |fs, directory| {
                unstored.write(fs, directory, base_offset)
            })
            .await?;
            self.summary.borrow_mut().aborts.mark_stored(count);
        }
        Ok(())
    }

    pub fn retire(&self) {
        self.retired.set(true);
        self.file.take();
    }

    pub fn is_retired(&self) -> bool {
        self.retired.get()
    }

    /// Whether the batch must go to a new segment.
    pub fn is_full_for(
        &self,
        header: &Header,
        config: &TopicConfig,
        segment_bytes: u32,
        now_ms: Timestamp,
    ) -> bool {
        let summary = self.summary.borrow();
        let mut limit_ms = config.segment_ms;
        if config.compact {
            limit_ms = limit_ms.min(config.max_compaction_lag_ms);
        }
        limit_ms -= (config.segment_jitter_ms.min(limit_ms) as f64 * self.jitter) as i64;
        let age_ms = match summary.first_timestamp {
            Timestamp(..0) => now_ms.since(self.opened_ms),
            first => header.max_timestamp().since(first),
        };
        let span =
            summary.end_offset.since(self.base_offset) + i64::from(header.last_offset_delta());
        summary.size > 0
            && (summary.size + header.size() as u64 > segment_bytes.into()
                || age_ms > limit_ms
                || summary.index.is_full(config.segment_index_bytes)
                || span > i32::MAX.into())
    }
}
