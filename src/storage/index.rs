//! A segment's sparse offset index and time index, in Kafka's formats.
//!
//! Both are derived from the segment. New entries wait in memory until the next recovery point,
//! so that no acknowledgement waits for them.

use std::io;
use std::marker::PhantomData;
use std::path::Path;

use bytes::Buf;

use super::names::Kind;
use crate::batch::Header;
use crate::host::disk::{File, Fs, if_found};
use crate::ids::{Offset, Timestamp};

pub trait Entry: Copy + Send + 'static {
    const KIND: Kind;
    const SIZE: usize;
    fn encode(self, base_offset: Offset, out: &mut Vec<u8>);
    /// `bytes` holds exactly `SIZE` bytes.
    fn decode(base_offset: Offset, bytes: &[u8]) -> Self;
    fn column(indexer: &Indexer) -> &Column<Self>;
}

/// The batch that starts at `position` ends with `offset`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct OffsetEntry {
    pub offset: Offset,
    pub position: u64,
}

/// The batch that ends with `offset` was the first to reach `timestamp`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TimeEntry {
    pub timestamp: Timestamp,
    pub offset: Offset,
}

impl Entry for OffsetEntry {
    const KIND: Kind = Kind::Index;
    const SIZE: usize = 8;

    fn encode(self, base_offset: Offset, out: &mut Vec<u8>) {
        out.extend((self.offset.since(base_offset) as u32).to_be_bytes());
        out.extend((self.position as u32).to_be_bytes());
    }

    fn decode(base_offset: Offset, mut bytes: &[u8]) -> Self {
        let offset = base_offset.saturating_add(bytes.get_u32().into());
        let position = bytes.get_u32().into();
        Self { offset, position }
    }

    fn column(indexer: &Indexer) -> &Column<Self> {
        &indexer.offsets
    }
}

impl Entry for TimeEntry {
    const KIND: Kind = Kind::TimeIndex;
    const SIZE: usize = 12;

    fn encode(self, base_offset: Offset, out: &mut Vec<u8>) {
        out.extend(self.timestamp.to_be_bytes());
        out.extend((self.offset.since(base_offset) as u32).to_be_bytes());
    }

    fn decode(base_offset: Offset, mut bytes: &[u8]) -> Self {
        let timestamp = Timestamp(bytes.get_i64());
        let offset = base_offset.saturating_add(bytes.get_u32().into());
        Self { timestamp, offset }
    }

    fn column(indexer: &Indexer) -> &Column<Self> {
        &indexer.times
    }
}

/// One index: `stored` entries in its file, then `pending` ones in memory.
#[derive(Clone, Debug)]
pub struct Column<E> {
    base_offset: Offset,
    pub stored: usize,
    pub last_stored: Option<E>,
    pub pending: Vec<E>,
}

impl<E: Entry> Column<E> {
    fn after(base_offset: Offset, stored: usize, last_stored: Option<E>) -> Self {
        Self {
            base_offset,
            stored,
            last_stored,
            pending: Vec::new(),
        }
    }

    pub fn len(&self) -> usize {
        self.stored + self.pending.len()
    }

    /// The pending entries, as the file holds them.
    pub fn encode(&self) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(self.pending.len() * E::SIZE);
        for entry in &self.pending {
            entry.encode(self.base_offset, &mut bytes);
        }
        bytes
    }

    fn write(&self, fs: &dyn Fs, directory: &Path, size: Size) -> io::Result<()> {
        let file = fs.open_or_create(&E::KIND.path(directory, self.base_offset))?;
        file.write_at(&self.encode(), (self.stored * E::SIZE) as u64)?;
        let used = (self.len() * E::SIZE) as u64;
        if size != Size::Unchanged {
            file.set_size(used)?;
        }
        if let Size::Preallocated(limit) = size {
            file.set_size(used.max(u64::from(limit) / E::SIZE as u64 * E::SIZE as u64))?;
        }
        if !self.pending.is_empty() {
            file.sync()?;
        }
        Ok(())
    }

    /// Notes that the first `count` pending entries are in the file now.
    pub fn mark_stored(&mut self, count: usize) {
        self.last_stored = self.pending[..count].last().copied().or(self.last_stored);
        self.pending = self.pending.split_off(count);
        self.stored += count;
    }
}

/// What becomes of an index file's size when entries are written.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Size {
    Unchanged,
    Trimmed,
    /// Zeros follow the entries, up to `segment.index.bytes`.
    Preallocated(u32),
}

/// Decides which batches get entries, by Kafka's rule.
#[derive(Clone, Debug)]
pub struct Indexer {
    pub offsets: Column<OffsetEntry>,
    pub times: Column<TimeEntry>,
    pub largest: TimeEntry,
    indexed_timestamp: Timestamp,
    bytes_since_entry: u64,
}

impl Indexer {
    pub fn new(base_offset: Offset) -> Self {
        Self::resume(base_offset, (0, 0), None)
    }

    /// Carries on after so many stored offset and time entries. The next batch is the one that the
    /// last offset entry names.
    pub fn resume(base: Offset, stored: (usize, usize), last_time: Option<TimeEntry>) -> Self {
        let largest = last_time.unwrap_or(TimeEntry {
            timestamp: Timestamp::NONE,
            offset: Offset::ZERO,
        });
        Self {
            offsets: Column::after(base, stored.0, None),
            times: Column::after(base, stored.1, last_time),
            largest,
            indexed_timestamp: largest.timestamp,
            bytes_since_entry: 0,
        }
    }

    pub fn add(&mut self, header: &Header, base_offset: Offset, position: u64, interval: u32) {
        let offset = base_offset + i64::from(header.last_offset_delta());
        let timestamp = record_time(header);
        if timestamp > self.largest.timestamp {
            self.largest = TimeEntry { timestamp, offset };
        }
        if self.bytes_since_entry > interval.into() {
            self.offsets.pending.push(OffsetEntry { offset, position });
            self.index_largest_timestamp();
            self.bytes_since_entry = 0;
        }
        self.bytes_since_entry += header.size() as u64;
    }

    /// A closed segment's time index ends with its largest timestamp.
    pub fn index_largest_timestamp(&mut self) {
        if self.largest.timestamp > self.indexed_timestamp {
            self.times.pending.push(self.largest);
            self.indexed_timestamp = self.largest.timestamp;
        }
    }

    pub fn is_full(&self, index_bytes: u32) -> bool {
        let limit = index_bytes as usize;
        // One slot is kept for the closing entry.
        self.offsets.len() >= limit / OffsetEntry::SIZE
            || self.times.len() + 1 >= limit / TimeEntry::SIZE
    }

    /// Writes the pending entries, and syncs the files that got any.
    pub fn write(&self, fs: &dyn Fs, directory: &Path, size: Size) -> io::Result<()> {
        // Recovery takes an offset entry to vouch for the time entries before it.
        self.times.write(fs, directory, size)?;
        self.offsets.write(fs, directory, size)
    }

    pub fn mark_all_stored(&mut self) {
        self.offsets.mark_stored(self.offsets.pending.len());
        self.times.mark_stored(self.times.pending.len());
    }
}

/// Comes before a rebuild, so that a crash cannot leave old offset entries to vouch for a
/// half-written time index.
pub fn discard(fs: &dyn Fs, directory: &Path, base_offset: Offset) -> io::Result<()> {
    let file = fs.open_or_create(&Kind::Index.path(directory, base_offset))?;
    if file.size()? > 0 {
        file.set_size(0)?;
        file.sync()?;
    }
    Ok(())
}

/// The largest timestamp of a batch's records. Compaction can leave a batch with none.
pub fn record_time(header: &Header) -> Timestamp {
    if header.record_count() > 0 {
        header.max_timestamp()
    } else {
        Timestamp::NONE
    }
}

/// An index file, read an entry at a time. Nothing in it is trusted.
pub struct IndexFile<E> {
    file: Box<dyn File>,
    base_offset: Offset,
    entries: PhantomData<E>,
}

impl<E: Entry> IndexFile<E> {
    pub fn open(fs: &dyn Fs, directory: &Path, base_offset: Offset) -> io::Result<Option<Self>> {
        let file = if_found(fs.open(&E::KIND.path(directory, base_offset)))?;
        Ok(file.map(|file| Self {
            file,
            base_offset,
            entries: PhantomData,
        }))
    }

    pub fn slots(&self) -> io::Result<usize> {
        Ok(self.file.size()? as usize / E::SIZE)
    }

    /// Slots past the end of the file read as zeros, like unused ones.
    pub fn get(&self, slot: usize) -> io::Result<E> {
        let mut bytes = [0; TimeEntry::SIZE];
        self.file
            .read_at(&mut bytes[..E::SIZE], (slot * E::SIZE) as u64)?;
        Ok(E::decode(self.base_offset, &bytes[..E::SIZE]))
    }

    /// How many of the first `count` entries come before the first that fails `is_before`, and
    /// the last of them.
    pub fn partition_point(
        &self,
        count: usize,
        is_before: impl Fn(&E) -> bool,
    ) -> io::Result<(usize, Option<E>)> {
        let (mut low, mut high, mut last) = (0, count, None);
        while low < high {
            let middle = low.midpoint(high);
            match self.get(middle)? {
                entry if is_before(&entry) => (low, last) = (middle + 1, Some(entry)),
                _ => high = middle,
            }
        }
        Ok((low, last))
    }

    /// Whether the file ends with exactly the pending entries of `column`.
    pub fn ends_with(&self, column: &Column<E>) -> io::Result<bool> {
        let expected = column.encode();
        let mut found = vec![0; expected.len() + 1];
        let position = (column.stored * E::SIZE) as u64;
        let filled = self.file.read_at(&mut found, position)?;
        Ok(found[..filled] == expected)
    }
}
