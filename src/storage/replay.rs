//! Keeps a recovery inside the memory, when the journals were written by a broker that had more.
//!
//! Most of what a journal holds has long reached the segments. So where the journals are too large
//! to be read whole, each partition's end is found first, and only the batches after it are kept.

use std::io;
use std::path::Path;

use uuid::Uuid;

use super::directory::Directory;
use super::journal::format;
use super::lifecycle::Description;
use super::names::{Kind, PartitionId};
use super::recovery;
use crate::batch::Header;
use crate::host::disk::{Fs, if_found};
use crate::host::hash::HashMap;
use crate::ids::Offset;

/// What a batch takes in the lists that lead to it.
const BYTES_PER_BATCH: u64 = 128;

#[derive(Clone, Copy)]
pub struct ReplayMemory {
    /// Journals of up to this size, together, are read whole.
    pub whole: u64,
    /// What the batches that are kept of larger ones may take.
    pub most: u64,
}

impl ReplayMemory {
    pub const UNLIMITED: Self = Self::within(u64::MAX);

    /// For a process that may have this much.
    pub const fn within(memory: u64) -> Self {
        Self {
            whole: memory / 8,
            most: memory / 2,
        }
    }
}

/// Tells which of the journals' batches the segments lack.
pub(super) struct ReplayFilter<'a> {
    fs: &'a dyn Fs,
    data_dir: &'a Path,
    /// Each with the end of its segments, once that is known.
    partitions: HashMap<PartitionId, (&'a Description, Option<Offset>)>,
    /// The batches of any other partition are all kept, unless this holds for its topic.
    was_deleted: &'a dyn Fn(Uuid) -> bool,
    bytes_left: u64,
}

impl<'a> ReplayFilter<'a> {
    /// `None` if the journals can be read whole.
    pub fn if_needed(
        fs: &'a dyn Fs,
        data_dir: &'a Path,
        (cores, partitions): (&[usize], &'a [Description]),
        memory: ReplayMemory,
        was_deleted: &'a dyn Fn(Uuid) -> bool,
    ) -> io::Result<Option<Self>> {
        let mut size = 0;
        for &core in cores {
            let journal = if_found(fs.open(&format::path(data_dir, core)))?;
            size += journal.map_or(Ok(0), |file| file.size())?;
        }
        Ok((size > memory.whole).then(|| Self {
            fs,
            data_dir,
            partitions: partitions.iter().map(|it| (it.id, (it, None))).collect(),
            was_deleted,
            bytes_left: memory.most,
        }))
    }

    pub fn needs(&mut self, id: PartitionId, header: &Header) -> io::Result<bool> {
        let end = match self.partitions.get_mut(&id) {
            Some((_, Some(end))) => *end,
            Some((partition, end)) => *end.insert(durable_end(self.fs, self.data_dir, partition)?),
            None if (self.was_deleted)(id.topic) => return Ok(false),
            None => Offset::ZERO,
        };
        if header.next_offset() <= end {
            return Ok(false);
        }
        let left = (self.bytes_left).checked_sub(header.size() as u64 + BYTES_PER_BATCH);
        self.bytes_left = left.ok_or_else(|| {
            io::Error::other(
                "a crash has left more records in the journals than the memory holds; \
                 start the broker once with as much memory as it had then, and stop it cleanly",
            )
        })?;
        Ok(true)
    }
}

/// An offset that recovery will find the segments to reach. They are synced up to it, since the
/// journals are emptied even if the partition then fails to open.
fn durable_end(fs: &dyn Fs, data_dir: &Path, partition: &Description) -> io::Result<Offset> {
    let path = data_dir.join(partition.name());
    let inspect = || {
        let found = Directory::read(fs, &path).ok()?;
        let base = found.offsets_of(Kind::Log).pop();
        let base = base.filter(|_| !found.is_of_another(partition.id.topic))?;
        // As recovery will, since the cache may hold pages that the disk refused.
        (fs.open(&Kind::Log.path(&path, base)).ok()?).forget_cached();
        // From an earlier snapshot than recovery's, the scan can only end sooner.
        let newest = found.offsets_of(Kind::Snapshot).pop();
        let point = newest.filter(|&offset| matches!(found.snapshot(offset), Ok(Ok(_))));
        let rules = (partition.config.index_interval_bytes, true);
        recovery::inspect(
            &found,
            found.listed(base),
            point.unwrap_or(base),
            rules,
            |_| {},
        )
        .ok()
    };
    // Its recovery meets the same fault, and keeps all its batches for later.
    let Some(active) = inspect() else {
        return Ok(Offset::ZERO);
    };
    active.scanner.file().sync()?;
    Ok(active.summary.end_offset)
}
