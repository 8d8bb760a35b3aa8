//! Keeps the journaled batches of partitions that the metadata does not account for.
//!
//! A start empties the journals, and after a crash they may hold the only copy of those records.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use bytes::Bytes;

use super::directory::Directory;
use super::files::STRAY_SUFFIX;
use super::names::{PartitionId, UNREPLAYED};
use crate::host::disk::Fs;

/// The new names of the directories that this start has set aside.
pub type SetAside = BTreeMap<PartitionId, PathBuf>;
pub type StrayBatches = BTreeMap<PartitionId, Vec<Bytes>>;

pub fn keep(
    fs: &dyn Fs,
    data_dir: &Path,
    mut set_aside: SetAside,
    strays: StrayBatches,
) -> io::Result<()> {
    for (id, batches) in strays {
        // A directory says whose it is only from its first write on, and a journal has no names.
        let unnamed = || format!("unknown-{}.{}{STRAY_SUFFIX}", id.index, id.topic.simple());
        let directory = (set_aside.remove(&id)).unwrap_or_else(|| data_dir.join(unnamed()));
        if !fs.exists(&directory) {
            fs.create_directory(&directory)?;
        }
        Directory::keep_unreplayed(fs, &directory, batches)?;
        let file = directory.join(UNREPLAYED);
        tracing::warn!(
            "a journal has records that belong to no topic; kept in {}",
            file.display()
        );
    }
    Ok(())
}
