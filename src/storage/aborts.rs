//! A segment's `.txnindex`: the aborted transactions whose markers it holds, in Kafka's format.
//!
//! A missing entry would show aborted records to consumers, and the format has neither a count
//! nor a checksum. So each producer snapshot carries an [`AbortChecksum`] for every index, and
//! memory keeps a checksum for each run of entries.

use std::io;
use std::ops::Range;
use std::path::Path;

use zerocopy::big_endian::{I16, I64};
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout, Unaligned};

use super::names::Kind;
use crate::checksum::{crc32c, crc32c_append};
use crate::host::disk::{Fs, if_found};
use crate::ids::{Offset, ProducerId};

const ENTRIES_PER_RUN: usize = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Aborted {
    pub producer_id: ProducerId,
    pub first_offset: Offset,
    pub marker_offset: Offset,
    /// The last stable offset once this transaction had ended.
    pub stable_offset: Offset,
}

#[derive(FromBytes, IntoBytes, KnownLayout, Immutable, Unaligned)]
#[repr(C)]
struct Entry {
    version: I16,
    producer_id: I64,
    first_offset: I64,
    marker_offset: I64,
    stable_offset: I64,
}
const _: () = assert!(size_of::<Entry>() == Aborted::SIZE);

impl Aborted {
    pub const SIZE: usize = 34;

    /// The whole entries in `bytes`.
    pub fn decode(bytes: &[u8]) -> impl Iterator<Item = Self> {
        let entries = bytes.chunks(Self::SIZE);
        let entries = entries.filter_map(|bytes| Entry::ref_from_bytes(bytes).ok());
        entries.map(|entry| Self {
            producer_id: ProducerId(entry.producer_id.get()),
            first_offset: Offset(entry.first_offset.get()),
            marker_offset: Offset(entry.marker_offset.get()),
            stable_offset: Offset(entry.stable_offset.get()),
        })
    }

    pub fn encode(all: &[Self]) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(all.len() * Self::SIZE);
        for aborted in all {
            bytes.extend_from_slice(aborted.entry().as_bytes());
        }
        bytes
    }

    fn entry(&self) -> Entry {
        Entry {
            version: 0.into(),
            producer_id: self.producer_id.0.into(),
            first_offset: self.first_offset.0.into(),
            marker_offset: self.marker_offset.0.into(),
            stable_offset: self.stable_offset.0.into(),
        }
    }

    fn overlaps(&self, offsets: &Range<Offset>) -> bool {
        self.marker_offset >= offsets.start && self.first_offset < offsets.end
    }
}

/// What the front of a segment's index must be.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct AbortChecksum {
    pub base_offset: Offset,
    pub count: u32,
    pub crc: u32,
}

/// Neighbouring entries in the file.
#[derive(Clone, Copy, Debug)]
pub struct Run {
    first_slot: u32,
    count: u32,
    crc: u32,
    least_first_offset: Offset,
    last_marker_offset: Offset,
}

#[derive(Clone, Debug, Default)]
pub struct AbortIndex {
    runs: Vec<Run>,
    /// Those that follow the file's.
    pending: Vec<Aborted>,
    /// Of all entries.
    crc: u32,
}

/// Entries on their way to the file.
pub struct Unstored {
    first_slot: u32,
    bytes: Vec<u8>,
}

impl AbortIndex {
    /// Takes the file's front. `None` unless that is what `checksum` says.
    pub fn load(
        fs: &dyn Fs,
        directory: &Path,
        checksum: AbortChecksum,
    ) -> io::Result<Option<Self>> {
        let path = Kind::TxnIndex.path(directory, checksum.base_offset);
        let Some(file) = if_found(fs.open(&path))? else {
            return Ok(None);
        };
        let mut index = Self::default();
        for slot in (0..checksum.count as usize).step_by(ENTRIES_PER_RUN) {
            let count = ENTRIES_PER_RUN.min(checksum.count as usize - slot);
            let mut bytes = vec![0; count * Aborted::SIZE];
            let filled = file.read_at(&mut bytes, (slot * Aborted::SIZE) as u64)?;
            Aborted::decode(&bytes).for_each(|aborted| index.push(aborted));
            if filled < bytes.len() || index.unstored().bytes != bytes {
                return Ok(None);
            }
            index.mark_stored(count);
        }
        Ok((index.crc == checksum.crc).then_some(index))
    }

    pub fn push(&mut self, aborted: Aborted) {
        self.crc = crc32c_append(self.crc, aborted.entry().as_bytes());
        self.pending.push(aborted);
    }

    fn stored(&self) -> u32 {
        self.runs.last().map_or(0, |run| run.first_slot + run.count)
    }

    pub fn is_empty(&self) -> bool {
        self.runs.is_empty() && self.pending.is_empty()
    }

    pub fn checksum(&self, base_offset: Offset) -> Option<AbortChecksum> {
        (!self.is_empty()).then(|| AbortChecksum {
            base_offset,
            count: self.stored() + self.pending.len() as u32,
            crc: self.crc,
        })
    }

    pub fn has_marker_from(&self, offset: Offset) -> bool {
        let stored = self.runs.last().map(|run| run.last_marker_offset);
        let pending = self.pending.last().map(|last| last.marker_offset);
        pending.or(stored) >= Some(offset)
    }

    /// Where the transactions that overlap `offsets` are: in these runs, and then these.
    pub fn find(&self, offsets: &Range<Offset>) -> (Vec<Run>, Vec<Aborted>) {
        let start = (self.runs).partition_point(|run| run.last_marker_offset < offsets.start);
        let runs = self.runs[start..].iter().copied();
        let start = (self.pending).partition_point(|one| one.marker_offset < offsets.start);
        let pending = self.pending[start..].iter().copied();
        (
            Vec::from_iter(runs.filter(|run| run.least_first_offset < offsets.end)),
            Vec::from_iter(pending.filter(|aborted| aborted.overlaps(offsets))),
        )
    }

    pub fn unstored(&self) -> Unstored {
        Unstored {
            first_slot: self.stored(),
            bytes: Aborted::encode(&self.pending),
        }
    }

    pub fn mark_stored(&mut self, count: usize) {
        let rest = self.pending.split_off(count);
        for aborted in std::mem::replace(&mut self.pending, rest) {
            if (self.runs.last()).is_none_or(|run| run.count as usize == ENTRIES_PER_RUN) {
                self.runs.push(Run {
                    first_slot: self.stored(),
                    count: 0,
                    crc: 0,
                    least_first_offset: Offset::MAX,
                    last_marker_offset: Offset::ZERO,
                });
            }
            let last = self.runs.len() - 1;
            let run = &mut self.runs[last];
            run.count += 1;
            run.crc = crc32c_append(run.crc, aborted.entry().as_bytes());
            run.least_first_offset = run.least_first_offset.min(aborted.first_offset);
            run.last_marker_offset = aborted.marker_offset;
        }
    }
}

impl Unstored {
    pub fn count(&self) -> usize {
        self.bytes.len() / Aborted::SIZE
    }

    /// Makes the file end with these entries, durably but for its name.
    pub fn write(&self, fs: &dyn Fs, directory: &Path, base_offset: Offset) -> io::Result<()> {
        let path = Kind::TxnIndex.path(directory, base_offset);
        let position = u64::from(self.first_slot) * Aborted::SIZE as u64;
        let size = position + self.bytes.len() as u64;
        if size == 0 {
            return fs.remove_if_present(&path);
        }
        let file = fs.open_or_create(&path)?;
        if self.bytes.is_empty() && file.size()? == size {
            return Ok(());
        }
        file.write_at(&self.bytes, position)?;
        file.set_size(size)?;
        file.sync()
    }
}

/// The transactions in `runs` that overlap `offsets`.
pub fn read_runs(
    fs: &dyn Fs,
    path: &Path,
    runs: &[Run],
    offsets: &Range<Offset>,
) -> io::Result<Vec<Aborted>> {
    let wrong = || {
        let path = path.display();
        let fault = format!("{path} is missing or wrong; a restart rebuilds it");
        io::Error::new(io::ErrorKind::InvalidData, fault)
    };
    let (file, mut found) = (if_found(fs.open(path))?.ok_or_else(wrong)?, Vec::new());
    for run in runs {
        let mut bytes = vec![0; run.count as usize * Aborted::SIZE];
        file.read_at(&mut bytes, u64::from(run.first_slot) * Aborted::SIZE as u64)?;
        if crc32c(&bytes) != run.crc {
            return Err(wrong());
        }
        found.extend(Aborted::decode(&bytes).filter(|aborted| aborted.overlaps(offsets)));
    }
    Ok(found)
}
