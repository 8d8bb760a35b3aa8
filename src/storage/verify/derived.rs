//! Checks the files that the broker can rebuild from the segments.

use std::collections::VecDeque;
use std::io;
use std::path::Path;

use super::Check;
use super::transactions::are_aborts_complete;
use crate::batch::Header;
use crate::host::disk::if_found;
use crate::ids::{Offset, Timestamp};
use crate::storage::cleaner;
use crate::storage::directory::{Directory, Snapshot};
use crate::storage::index::{Entry, OffsetEntry, TimeEntry, record_time};
use crate::storage::manifest::Listed;
use crate::storage::names::Kind;

pub const REBUILT: &str = "is missing or wrong; the broker rebuilds it";
pub const MAX_INDEX_BYTES: u64 = i32::MAX as u64;

/// The entries of a segment's indexes that no batch has matched yet.
pub struct IndexCheck {
    offsets: Option<VecDeque<OffsetEntry>>,
    times: Option<VecDeque<TimeEntry>>,
    /// The largest time of the batches so far, and of the time entries that they have matched.
    largest: Timestamp,
    indexed: Timestamp,
    lacks_times: bool,
}

impl IndexCheck {
    pub fn open(found: &Directory, listed: Listed) -> io::Result<Self> {
        Ok(Self {
            offsets: load(found, listed.base_offset)?,
            times: load(found, listed.base_offset)?,
            largest: Timestamp::NONE,
            indexed: Timestamp::NONE,
            lacks_times: !listed.has_its_times(found)?,
        })
    }

    pub fn see(&mut self, position: u64, header: &Header) {
        let (offset, timestamp) = (header.last_offset(), record_time(header));
        self.largest = self.largest.max(timestamp);
        if let Some(entries) = &mut self.times
            && (entries.pop_front_if(|entry| *entry == TimeEntry { timestamp, offset })).is_some()
        {
            self.indexed = timestamp;
        }
        // Each offset entry comes with a time entry, if time has advanced.
        if let Some(entries) = &mut self.offsets
            && (entries.pop_front_if(|entry| *entry == OffsetEntry { offset, position })).is_some()
        {
            self.lacks_times |= self.indexed < self.largest;
        }
    }

    /// The indexes that are missing, lack an entry, or name a batch that the segment does not have.
    pub fn wrong(&self, is_sealed: bool) -> impl Iterator<Item = Kind> + use<> {
        let offsets = self.offsets.as_ref().is_none_or(|left| !left.is_empty());
        let times = self.times.as_ref().is_none_or(|left| !left.is_empty())
            || self.lacks_times
            || is_sealed && self.indexed < self.largest;
        let kinds = [(offsets, Kind::Index), (times, Kind::TimeIndex)];
        (kinds.into_iter()).filter_map(|(is_wrong, kind)| is_wrong.then_some(kind))
    }
}

/// The entries up to the first unused slot. `None` if the file is missing or ends inside one.
fn load<E: Entry>(found: &Directory, base_offset: Offset) -> io::Result<Option<VecDeque<E>>> {
    const SLOTS_AT_ONCE: usize = 1024;
    let path = E::KIND.path(found.path, base_offset);
    let Some(file) = if_found(found.fs.open(&path))? else {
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
    /// Gives the newest sound one.
    pub(super) fn check_snapshots(&mut self, directory: &Directory) -> io::Result<Snapshot> {
        let mut newest = Snapshot::default();
        for offset in directory.offsets_of(Kind::Snapshot) {
            match directory.snapshot(offset)? {
                Ok(snapshot) => newest = snapshot,
                Err(_) => self.note(Kind::Snapshot.path(directory.path, offset), REBUILT),
            }
        }
        if !are_aborts_complete(directory, &newest)? {
            let text = "has a .txnindex that is missing or not vouched for; the broker rebuilds it";
            self.note(directory.path.into(), text);
        }
        Ok(newest)
    }

    pub(super) fn check_compaction_progress(&mut self, directory: &Path) -> io::Result<()> {
        if cleaner::Progress::read(self.fs, directory)?.is_none() {
            let path = directory.join(cleaner::PROGRESS_FILE);
            self.note(path, "is wrong; compaction starts from the beginning");
        }
        Ok(())
    }
}
