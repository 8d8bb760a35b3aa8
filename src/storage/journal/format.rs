//! The bytes of a journal file, `skidway-journal-N`. Integers are big-endian.
//!
//! Two blocks each hold a copy of the header, and a ring of frames follows. A frame starts on a
//! block, and has two parts, in [sectors](super::sector) of their own. The first holds its entries.
//! The second says how far they take each partition, and so tells what damage to the first has cost.
//!
//! Every run draws a new random generation, which disowns the frames of earlier runs. Generation 0
//! means that the journal is empty. Batches carry their offsets, so replay needs neither the
//! frames' order nor the ring's start.

use std::cmp::Reverse;
use std::io;
use std::path::{Path, PathBuf};

use bytes::Bytes;
use zerocopy::big_endian::{U32, U64};
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout, Unaligned};

use super::sector::{self, PART_OVERHEAD, PAYLOAD, Part, PartWriter, SECTOR};
use crate::batch::{self, HEADER_SIZE};
use crate::checksum::crc32c;
use crate::host::disk::{AlignedBuffer, BLOCK, File, Fs};
use crate::ids::{LeaderEpoch, Offset};
use crate::storage::names::PartitionId;

pub const NAME_PREFIX: &str = "skidway-journal-";
/// While a journal is in use, this file shows that it must be there. It has a copy of the header.
pub const IN_USE_PREFIX: &str = "skidway-in-use-";
const MAGIC: [u8; 8] = *b"SKIDJRN2";
pub(super) const BATCH_ENTRY: u8 = 1;
pub(super) const SYNCED_ENTRY: u8 = 2;
pub const RING_START: u64 = 2 * BLOCK as u64;
pub const MAX_FRAME_BYTES: usize = 1 << 20;
pub(super) const ENTRY_OVERHEAD: usize = 1 + PartitionId::SIZE;
/// A partition and an i64 offset.
pub(super) const END_SIZE: usize = PartitionId::SIZE + 8;

#[derive(Clone, Copy, FromBytes, IntoBytes, KnownLayout, Immutable, Unaligned)]
#[repr(C)]
pub struct FileHeader {
    /// Of the fields that follow.
    crc: U32,
    magic: [u8; 8],
    pub generation: U64,
    /// This much of the ring has sound sectors.
    pub capacity: U64,
    /// Set only in the copy in the in-use file, once there is a `.void` file.
    pub has_voids: u8,
}

impl FileHeader {
    pub fn new(generation: u64, capacity: u64, has_voids: bool) -> Self {
        let mut header = Self {
            crc: 0.into(),
            magic: MAGIC,
            generation: generation.into(),
            capacity: capacity.into(),
            has_voids: has_voids.into(),
        };
        header.crc = crc32c(&header.as_bytes()[4..]).into();
        header
    }

    pub fn parse(bytes: &[u8]) -> Option<Self> {
        let (header, _) = Self::read_from_prefix(bytes).ok()?;
        let is_whole = header.crc == crc32c(&header.as_bytes()[4..]);
        (is_whole && header.magic == MAGIC).then_some(header)
    }

    /// The first of a journal's two copies that is whole.
    pub fn read(journal: &dyn File) -> io::Result<Option<Self>> {
        let mut blocks = vec![0; RING_START as usize];
        journal.read_at(&mut blocks, 0)?;
        Ok(blocks.chunks(BLOCK).find_map(Self::parse))
    }

    pub fn blocks(self) -> AlignedBuffer {
        let mut blocks = AlignedBuffer::new(RING_START as usize);
        blocks.fill(0);
        for block in blocks.chunks_exact_mut(BLOCK) {
            block[..size_of::<Self>()].copy_from_slice(self.as_bytes());
        }
        blocks
    }

    /// The journal must be durable first.
    pub fn mark_in_use(self, fs: &dyn Fs, journal: &Path) -> io::Result<()> {
        fs.write(&in_use_path(journal), self.as_bytes())?.sync()
    }
}

pub enum Content {
    Batch {
        bytes: Bytes,
        leader_epoch: LeaderEpoch,
    },
    /// The partition's segments are synced up to the entry's offset.
    Synced,
}

pub struct Entry {
    pub partition: PartitionId,
    pub offset: Offset,
    pub content: Content,
}

impl Entry {
    fn size(&self) -> usize {
        match &self.content {
            Content::Batch { bytes, .. } => ENTRY_OVERHEAD + bytes.len(),
            Content::Synced => 1 + END_SIZE,
        }
    }

    /// The most that it adds to the two parts of a frame.
    pub fn cost(&self) -> usize {
        self.size() + END_SIZE
    }

    fn end(&self) -> Offset {
        let header = match &self.content {
            Content::Batch { bytes, .. } => batch::Header::read(bytes),
            Content::Synced => None,
        };
        self.offset + header.map_or(0, |header| i64::from(header.last_offset_delta()) + 1)
    }

    fn write(&self, part: &mut PartWriter) {
        match &self.content {
            Content::Batch {
                bytes,
                leader_epoch,
            } => {
                let mut header = [0; HEADER_SIZE];
                header.copy_from_slice(&bytes[..HEADER_SIZE]);
                batch::stamp(&mut header, self.offset, *leader_epoch);
                part.put(&[BATCH_ENTRY]);
                part.put(&self.partition.to_bytes());
                part.put(&header);
                part.put(&bytes[HEADER_SIZE..]);
            }
            Content::Synced => {
                part.put(&[SYNCED_ENTRY]);
                part.put(&self.partition.to_bytes());
                part.put(&self.offset.to_be_bytes());
            }
        }
    }
}

pub fn path(data_dir: &Path, core: usize) -> PathBuf {
    data_dir.join(format!("{NAME_PREFIX}{core}"))
}

pub fn in_use_path(journal: &Path) -> PathBuf {
    let name = journal.file_name().unwrap_or_default().to_string_lossy();
    journal.with_file_name(name.replace(NAME_PREFIX, IN_USE_PREFIX))
}

/// The cores that have a journal, or should have one.
pub fn cores(fs: &dyn Fs, data_dir: &Path) -> io::Result<Vec<usize>> {
    let core_of = |name: &str| {
        let digits = (name.strip_prefix(NAME_PREFIX)).or(name.strip_prefix(IN_USE_PREFIX));
        digits?.parse::<usize>().ok()
    };
    let entries = fs.list(data_dir)?;
    let mut cores = Vec::from_iter(entries.iter().filter_map(|entry| core_of(&entry.name)));
    cores.sort_unstable();
    cores.dedup();
    Ok(cores)
}

/// What entries may cost in a frame that must fit in `bytes`.
pub fn room_in(bytes: usize) -> usize {
    let sectors = bytes / BLOCK * BLOCK / SECTOR;
    (sectors.saturating_sub(1) * PAYLOAD).saturating_sub(2 * PART_OVERHEAD)
}

pub fn frame(generation: u64, sequence: u64, entries: &[Entry]) -> AlignedBuffer {
    let end_of = |entry: &Entry| (entry.partition, Reverse(entry.end()));
    let mut ends = Vec::from_iter(entries.iter().map(end_of));
    ends.sort_unstable();
    ends.dedup_by_key(|end| end.0);
    let sizes = [entries.iter().map(Entry::size).sum(), ends.len() * END_SIZE];
    let [first, second] = sizes.map(|size| sector::count(size) * SECTOR);
    let mut buffer = AlignedBuffer::new((first + second).next_multiple_of(BLOCK));
    // One sweep takes its cache lines far sooner than a copy to each sector would.
    buffer.fill(0);
    // The padding lies between the parts, so that one stretch of damage seldom takes both.
    let last = buffer.len() - second;

    let mut part = PartWriter::new(&mut buffer[..first], sizes[0]);
    entries.iter().for_each(|entry| entry.write(&mut part));
    part.finish(generation, sequence, Part::Entries);
    sector::pad(&mut buffer[first..last], generation, sequence);
    let mut part = PartWriter::new(&mut buffer[last..], sizes[1]);
    for (partition, Reverse(end)) in ends {
        part.put(&partition.to_bytes());
        part.put(&end.to_be_bytes());
    }
    part.finish(generation, sequence, Part::Ends);
    buffer
}
