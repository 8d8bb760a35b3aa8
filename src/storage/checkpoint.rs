//! Records each partition's start offset and synced end, which tells damage from a torn tail.
//!
//! `skidway-checkpoint` holds every partition as of the last start. `skidway-checkpoint-N` holds
//! those of core N that have changed since, and overrides it.
//!
//! Each half of a file is a slot, and the two are overwritten in turn: replacing a file several
//! times a second would put the file system's own writes in the way of appends. A slot holds a
//! CRC-32C, a u64 sequence number, the u32 size of its entries, the entries, and padding.
//! An entry has 44 bytes: topic id, i32 partition, i64 start offset, synced end and high watermark.

use std::io;
use std::path::{Path, PathBuf};

use bytes::Buf;

use super::files;
use super::names::PartitionId;
use crate::host::disk::{BLOCK, Fs, if_found};
use crate::host::hash::HashMap;
use crate::ids::Offset;

pub(super) const NAME: &str = "skidway-checkpoint";
const ENTRY_SIZE: usize = PartitionId::SIZE + 24;
const SLOT_HEADER_SIZE: usize = 16;
const MAX_FILE_BYTES: u64 = 256 << 20;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Checkpoint {
    pub start_offset: Offset,
    /// Every record before this offset was synced, in a segment or in a journal.
    pub synced_end: Offset,
    /// Every in-sync replica had the records before this offset.
    pub high_watermark: Offset,
}

pub type CheckpointMap = HashMap<PartitionId, Checkpoint>;

pub fn core_path(data_dir: &Path, core: usize) -> PathBuf {
    data_dir.join(format!("{NAME}-{core}"))
}

pub fn encode(entries: &CheckpointMap) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(entries.len() * ENTRY_SIZE);
    for (id, entry) in entries {
        bytes.extend(id.to_bytes());
        bytes.extend(entry.start_offset.to_be_bytes());
        bytes.extend(entry.synced_end.to_be_bytes());
        bytes.extend(entry.high_watermark.to_be_bytes());
    }
    bytes
}

fn decode(entries: &[u8]) -> impl Iterator<Item = (PartitionId, Checkpoint)> {
    entries.chunks_exact(ENTRY_SIZE).filter_map(|entry| {
        let (id, mut offsets) = entry.split_first_chunk()?;
        let checkpoint = Checkpoint {
            start_offset: Offset(offsets.get_i64()),
            synced_end: Offset(offsets.get_i64()),
            high_watermark: Offset(offsets.get_i64()),
        };
        Some((PartitionId::from_bytes(id), checkpoint))
    })
}

/// What this process has written to one checkpoint file. The default knows nothing of it.
#[derive(Default)]
pub struct Slots {
    size: usize,
    sequence: u64,
}

impl Slots {
    /// Stores [`encode`]d entries durably. A crash leaves these or the ones before.
    pub fn save(mut self, fs: &dyn Fs, path: &Path, entries: &[u8]) -> io::Result<Self> {
        self.sequence += 1;
        let (sequence, size) = (self.sequence.to_be_bytes(), entries.len() as u32);
        let mut slot =
            files::with_checksum(&[&sequence[..], &size.to_be_bytes(), entries].concat());
        // A file that was removed or cut meanwhile no longer has its slots where we left them.
        let found = if_found(fs.open(path).and_then(|file| file.size()))?;
        if slot.len() <= self.size && found == Some(2 * self.size as u64) {
            let file = fs.open_or_create(path)?;
            file.write_at(&slot, self.sequence % 2 * self.size as u64)?;
            file.sync()?;
        } else {
            self.size = slot.len().next_power_of_two().max(BLOCK);
            slot.resize(self.size, 0);
            fs.replace(path, &slot.repeat(2))?;
            fs.sync_directory(&path.with_file_name(""))?;
        }
        Ok(self)
    }
}

/// The sequence number and entries of a slot that is whole.
fn read_slot(slot: &[u8]) -> Option<(u64, &[u8])> {
    let size = slot.get(12..SLOT_HEADER_SIZE)?.get_u32() as usize;
    let mut content = files::checked(slot.get(..SLOT_HEADER_SIZE + size)?)?;
    Some((content.get_u64(), &content[4..]))
}

/// The checkpoint files of a stopped broker, merged.
pub struct CheckpointFiles {
    pub entries: CheckpointMap,
    /// Files that are missing or wrong, in whole or in part.
    pub unusable: Vec<PathBuf>,
    /// Whether nothing at all could be read of one of them.
    pub is_lost: bool,
    core_files: Vec<PathBuf>,
}

impl CheckpointFiles {
    pub fn read(fs: &dyn Fs, data_dir: &Path) -> io::Result<Self> {
        let core_of = |name: &str| {
            name.strip_prefix(NAME)?
                .strip_prefix('-')?
                .parse::<usize>()
                .ok()
        };
        let mut entries = fs.list(data_dir)?;
        entries.retain(|entry| core_of(&entry.name).is_some());
        let core_files = Vec::from_iter(entries.iter().map(|entry| data_dir.join(&entry.name)));
        let (mut entries, mut unusable) = (CheckpointMap::default(), Vec::new());
        let mut is_lost = false;
        for path in [data_dir.join(NAME)].iter().chain(&core_files) {
            let content = fs.read(path, MAX_FILE_BYTES)?.unwrap_or_default();
            let (first, second) = content.split_at(content.len() / 2);
            let slots = [read_slot(first), read_slot(second)];
            is_lost |= slots == [None, None];
            if slots.contains(&None) {
                unusable.push(path.clone());
            }
            if let Some((_, newest)) = slots.into_iter().flatten().max_by_key(|slot| slot.0) {
                entries.extend(decode(newest));
            }
        }
        Ok(Self {
            entries,
            unusable,
            is_lost,
            core_files,
        })
    }

    /// Brings the shared file up to date.
    pub fn save(&self, fs: &dyn Fs, data_dir: &Path) -> io::Result<()> {
        let saved = Slots::default().save(fs, &data_dir.join(NAME), &encode(&self.entries));
        saved.map(drop)
    }

    /// Folds the cores' files into the shared one, since partitions may change cores.
    pub fn consolidate(&self, fs: &dyn Fs, data_dir: &Path) -> io::Result<()> {
        self.save(fs, data_dir)?;
        self.core_files
            .iter()
            .try_for_each(|path| fs.remove(path))?;
        fs.sync_directory(data_dir)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::host::disk::RealFs;

    #[test]
    fn the_newest_whole_slot_counts() {
        let directory = tempfile::tempdir().unwrap();
        let path = core_path(directory.path(), 0);
        let read = || CheckpointFiles::read(&RealFs, directory.path()).unwrap();
        let entries_at = |count: i32| -> CheckpointMap {
            let checkpoint = Checkpoint {
                synced_end: Offset(count.into()),
                ..Checkpoint::default()
            };
            let topic = uuid::Uuid::max();
            (0..count)
                .map(|index| (PartitionId { topic, index }, checkpoint))
                .collect()
        };
        let save = |slots: Slots, n| slots.save(&RealFs, &path, &encode(&entries_at(n))).unwrap();
        let mut slots = Slots::default();
        for count in [1, 2, 3, 500, 501, 502] {
            slots = save(slots, count);
            assert_eq!(read().entries, entries_at(count));
            assert!(!read().unusable.contains(&path));
        }

        let mut content = std::fs::read(&path).unwrap();
        content[slots.sequence as usize % 2 * slots.size + 100] ^= 1;
        std::fs::write(&path, content).unwrap();
        assert_eq!(read().entries, entries_at(501));
        assert!(read().unusable.contains(&path));

        for count in [4, 5] {
            std::fs::remove_file(&path).unwrap();
            slots = save(slots, count);
            assert_eq!(read().entries, entries_at(count));
        }
    }
}
