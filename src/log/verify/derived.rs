//! Checks the files that the broker can rebuild from the segments.

use std::collections::VecDeque;
use std::io;
use std::path::Path;

use super::Check;
use crate::batch::Header;
use crate::log::cleaner;
use crate::log::disk::{Fs, if_found};
use crate::log::epochs::Epochs;
use crate::log::index::{Entry, OffsetEntry, TimeEntry, record_time};
use crate::log::names::{Kind, LEADER_EPOCHS};
use crate::log::producers::Producers;
use crate::log::recovery::{MAX_EPOCHS_BYTES, MAX_SNAPSHOT_BYTES};

pub const REBUILT: &str = "is missing or wrong; the broker rebuilds it";
const MAX_INDEX_BYTES: u64 = i32::MAX as u64;

/// The entries of a segment's indexes that no batch has matched yet.
pub struct IndexCheck {
    offsets: Option<VecDeque<OffsetEntry>>,
    times: Option<VecDeque<TimeEntry>>,
}

impl IndexCheck {
    pub fn open(fs: &dyn Fs, directory: &Path, base_offset: i64) -> io::Result<Self> {
        Ok(Self {
            offsets: load(fs, directory, base_offset)?,
            times: load(fs, directory, base_offset)?,
        })
    }

    pub fn see(&mut self, position: u64, header: &Header) {
        let (offset, timestamp) = (header.last_offset(), record_time(header));
        if let Some(entries) = &mut self.offsets {
            entries.pop_front_if(|entry| *entry == OffsetEntry { offset, position });
        }
        if let Some(entries) = &mut self.times {
            entries.pop_front_if(|entry| *entry == TimeEntry { timestamp, offset });
        }
    }

    /// The indexes that are missing, or name a batch that the segment does not have.
    pub fn wrong(&self) -> impl Iterator<Item = Kind> + use<> {
        let offsets = self.offsets.as_ref().is_none_or(|left| !left.is_empty());
        let times = self.times.as_ref().is_none_or(|left| !left.is_empty());
        let kinds = [(offsets, Kind::Index), (times, Kind::TimeIndex)];
        (kinds.into_iter()).filter_map(|(is_wrong, kind)| is_wrong.then_some(kind))
    }
}

/// The entries up to the first unused slot. `None` if the file is missing or ends inside one.
fn load<E: Entry>(
    fs: &dyn Fs,
    directory: &Path,
    base_offset: i64,
) -> io::Result<Option<VecDeque<E>>> {
    const SLOTS_AT_ONCE: usize = 1024;
    let path = E::KIND.path(directory, base_offset);
    let Some(file) = if_found(fs.open(&path))? else {
        return Ok(None);
    };
    let (size, mut entries) = (file.size()?, VecDeque::new());
    if size > MAX_INDEX_BYTES || size % E::SIZE as u64 != 0 {
        return Ok(None);
    }
    let mut buffer = vec![0; SLOTS_AT_ONCE * E::SIZE];
    for position in (0..size).step_by(buffer.len()) {
        let filled = file.read_at(&mut buffer, position)?;
        for slot in buffer[..filled].chunks_exact(E::SIZE) {
            if slot.iter().all(|&byte| byte == 0) {
                return Ok(Some(entries));
            }
            entries.push_back(E::decode(base_offset, slot));
        }
    }
    Ok(Some(entries))
}

impl Check<'_> {
    /// The offset of the newest sound snapshot, before which the segments were synced.
    pub(super) fn check_snapshots(
        &mut self,
        directory: &Path,
        names: &[String],
    ) -> io::Result<i64> {
        let (mut point, mut seals) = (0, Vec::new());
        for offset in names.iter().filter_map(|name| Kind::Snapshot.parse(name)) {
            let path = Kind::Snapshot.path(directory, offset);
            let content = self.fs.read(&path, MAX_SNAPSHOT_BYTES)?;
            match Producers::from_sealed_snapshot(&content.unwrap_or_default()) {
                Ok((_, newer)) if offset > point => (point, seals) = (offset, newer),
                Ok(_) => {}
                Err(_) => self.note(path, REBUILT),
            }
        }
        self.check_abort_indexes(directory, names, (&seals, point))?;
        Ok(point)
    }

    pub(super) fn check_small_files(&mut self, directory: &Path) -> io::Result<Epochs> {
        if let Some(path) = cleaner::Progress::wrong_file(self.fs, directory)? {
            self.note(path, "is wrong; compaction starts from the beginning");
        }
        let path = directory.join(LEADER_EPOCHS);
        let content = self.fs.read(&path, MAX_EPOCHS_BYTES)?;
        let epochs = content.and_then(|text| Epochs::parse(&text));
        if epochs.is_none() {
            self.note(path, REBUILT);
        }
        Ok(epochs.unwrap_or_default())
    }
}
