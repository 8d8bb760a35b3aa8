//! Carries out what an examination found necessary. No sound batch of the log is rewritten.

use std::io;
use std::path::Path;

use anyhow::Result;
use uuid::Uuid;

use super::examine::{Examined, Segment, index_files};
use super::swaps::segment_of;
use super::walk::Ending;
use crate::batch;
use crate::host::disk::{Fs, if_found};
use crate::host::hash::HashSet;
use crate::ids::Offset;
use crate::storage::aborts::Aborted;
use crate::storage::names::{Kind, MANIFEST};
use crate::storage::{cleaner, files, recovery};

impl Examined {
    /// When this succeeds, all of the partition is durable.
    pub fn mend(&self, fs: &dyn Fs, topic: Uuid) -> Result<()> {
        let directory = &*self.directory;
        if if_found(fs.list(directory))?.is_none() {
            fs.create_directory(directory)?;
        }
        // Kafka would not keep it right. Skidway's next start writes a new one.
        fs.remove_if_present(&directory.join(MANIFEST))?;
        self.swaps.settle(fs, directory)?;
        self.sync_or_remove_each_file(fs)?;
        for segment in &self.segments {
            self.mend_segment(fs, segment)?;
        }
        for (offsets, epoch) in &self.fillers {
            let filler = batch::placeholder(offsets, *epoch);
            add_segment(fs, directory, offsets.start, &filler)?;
        }
        if self.needs_roll {
            add_segment(fs, directory, self.offsets.end, &[])?;
        }
        if let Some(epochs) = &self.epochs {
            epochs.save(fs, directory)?;
        }
        if files::read_identity(fs, directory)? != Some(topic) {
            files::make_durable(fs, directory, topic)?;
        }
        Ok(fs.sync_directory(directory)?)
    }

    /// Kafka leaves its writes to the page cache, and Skidway is about to vouch for them.
    fn sync_or_remove_each_file(&self, fs: &dyn Fs) -> io::Result<()> {
        let bases = HashSet::from_iter(self.segments.iter().map(|segment| segment.base_offset));
        for entry in fs.list(&self.directory)? {
            let (name, path) = (&*entry.name, self.directory.join(&entry.name));
            let is_orphan = segment_of(name).is_some_and(|base| !bases.contains(&base))
                && Kind::Log.parse(name).is_none();
            let is_ahead = Kind::Snapshot.parse(name) > Some(self.offsets.end);
            if is_orphan || is_ahead || name == cleaner::PROGRESS_FILE {
                fs.remove(&path)?;
            } else if !entry.is_directory {
                let file = fs.open(&path)?;
                if file.size()? > 0 {
                    file.sync()?;
                }
            }
        }
        Ok(())
    }

    fn mend_segment(&self, fs: &dyn Fs, segment: &Segment) -> Result<()> {
        let (directory, base_offset) = (&*self.directory, segment.base_offset);
        let path = Kind::Log.path(directory, base_offset);
        if let Ending::Torn(torn) = &segment.ending {
            recovery::set_tail_aside(fs, &*fs.open(&path)?, torn)?;
            fs.sync_directory(directory)?;
        }
        if !matches!(segment.ending, Ending::Nothing) {
            files::trim_segment(fs, directory, base_offset, segment.size)?;
        }
        if !segment.has_right_indexes {
            // Read again, since the indexes of a whole disk would not fit in memory.
            let summary = cleaner::summarise(fs, &path, base_offset, self.index_interval)?;
            for (kind, content) in index_files(&summary.index) {
                fs.replace(&kind.path(directory, base_offset), &content)?;
            }
        }
        let path = Kind::TxnIndex.path(directory, base_offset);
        match segment.aborts.as_deref() {
            None => {}
            Some([]) => fs.remove_if_present(&path)?,
            Some(aborted) => fs.replace(&path, &Aborted::encode(aborted))?,
        }
        Ok(())
    }
}

/// For a segment without records, whose indexes are therefore empty. It may replace an empty one.
fn add_segment(
    fs: &dyn Fs,
    directory: &Path,
    base_offset: Offset,
    content: &[u8],
) -> io::Result<()> {
    for kind in [Kind::TimeIndex, Kind::Index] {
        fs.open_or_create(&kind.path(directory, base_offset))?;
    }
    fs.sync_directory(directory)?;
    fs.replace(&Kind::Log.path(directory, base_offset), content)
}
