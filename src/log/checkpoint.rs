//! Records each partition's start offset and synced end, which tells damage from a torn tail.
//!
//! `skidway-checkpoint` holds every partition as of the last start. `skidway-checkpoint-N` holds
//! those of core N that have changed since, and overrides it. Each file is a CRC-32C of the rest,
//! then 36 bytes a partition: topic id, i32 partition, i64 start offset, i64 synced end.

use std::io;
use std::path::{Path, PathBuf};

use bytes::Buf;
use foldhash::HashMap;

use super::disk::Fs;
use super::names::PartitionId;

const NAME: &str = "skidway-checkpoint";
const ENTRY_SIZE: usize = PartitionId::SIZE + 16;
const MAX_FILE_BYTES: u64 = 256 << 20;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Marks {
    pub start_offset: i64,
    /// Every record before this offset was synced, in a segment or in a journal.
    pub synced_end: i64,
}

pub type AllMarks = HashMap<PartitionId, Marks>;

pub fn core_path(data_dir: &Path, core: usize) -> PathBuf {
    data_dir.join(format!("{NAME}-{core}"))
}

pub fn encode(marks: &AllMarks) -> Vec<u8> {
    let mut bytes = vec![0; 4];
    for (id, marks) in marks {
        bytes.extend(id.to_bytes());
        bytes.extend(marks.start_offset.to_be_bytes());
        bytes.extend(marks.synced_end.to_be_bytes());
    }
    let crc = crc32c::crc32c(&bytes[4..]);
    bytes[..4].copy_from_slice(&crc.to_be_bytes());
    bytes
}

fn decode(bytes: &[u8]) -> Option<impl Iterator<Item = (PartitionId, Marks)>> {
    let (crc, entries) = bytes.split_first_chunk()?;
    let is_whole =
        entries.len() % ENTRY_SIZE == 0 && u32::from_be_bytes(*crc) == crc32c::crc32c(entries);
    is_whole.then(|| {
        entries.chunks_exact(ENTRY_SIZE).filter_map(|entry| {
            let (id, mut offsets) = entry.split_first_chunk()?;
            let marks = Marks {
                start_offset: offsets.get_i64(),
                synced_end: offsets.get_i64(),
            };
            Some((PartitionId::from_bytes(id), marks))
        })
    })
}

/// The checkpoint files of a stopped broker, merged.
pub struct Checkpoints {
    pub marks: AllMarks,
    /// Files that are missing or wrong, and so say nothing.
    pub unusable: Vec<PathBuf>,
    core_files: Vec<PathBuf>,
}

impl Checkpoints {
    pub fn read(fs: &dyn Fs, data_dir: &Path) -> io::Result<Self> {
        let is_of_a_core = |name: &str| {
            name.strip_prefix(NAME)
                .and_then(|rest| rest.strip_prefix('-'))
                .is_some_and(|core| core.parse::<usize>().is_ok())
        };
        let names = fs.list(data_dir)?.into_iter().map(|entry| entry.name);
        let core_files: Vec<_> = names
            .filter(|name| is_of_a_core(name))
            .map(|name| data_dir.join(name))
            .collect();
        let (mut marks, mut unusable) = (AllMarks::default(), Vec::new());
        for path in [data_dir.join(NAME)].iter().chain(&core_files) {
            match decode(&fs.read(path, MAX_FILE_BYTES)?.unwrap_or_default()) {
                Some(entries) => marks.extend(entries),
                None => unusable.push(path.clone()),
            }
        }
        Ok(Self {
            marks,
            unusable,
            core_files,
        })
    }

    /// Folds the cores' files into the shared one, since partitions may change cores.
    pub fn consolidate(&self, fs: &dyn Fs, data_dir: &Path) -> io::Result<()> {
        fs.replace(&data_dir.join(NAME), &encode(&self.marks))?;
        fs.sync_directory(data_dir)?;
        self.core_files
            .iter()
            .try_for_each(|path| fs.remove(path))?;
        fs.sync_directory(data_dir)
    }
}
