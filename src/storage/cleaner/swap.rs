//! Exchanges old segment files for new ones, so that a crash leaves one set or the other, whole.
//!
//! | On disk | Meaning | The next start |
//! |---|---|---|
//! | `.log.cleaned` | Being written; the old segments are untouched | Removes it |
//! | `.log.swap` | Complete and synced; old segments may be missing | Removes those that it covers, and renames it |
//! | `.deleted` | An old file that is no longer part of the log | Removes it |

use std::io;
use std::path::{Path, PathBuf};

use crate::host::disk::{Fs, if_found, is_shortage};
use crate::ids::Offset;
use crate::storage::directory::Directory;
use crate::storage::files;
use crate::storage::index::Size;
use crate::storage::manifest::Manifest;
use crate::storage::names::Kind;
use crate::storage::scan::{Fault, Scanner};
use crate::storage::segment::Summary;

const INDEXES: [Kind; 2] = [Kind::Index, Kind::TimeIndex];
/// The segment itself is last, because its name is the one that counts.
const KINDS: [Kind; 3] = [Kind::Index, Kind::TimeIndex, Kind::Log];

/// Kafka's suffixes for a segment's files.
#[derive(Clone, Copy)]
pub enum Stage {
    Cleaned,
    Swap,
    Deleted,
}

impl Stage {
    fn extension(self) -> &'static str {
        match self {
            Self::Cleaned => "cleaned",
            Self::Swap => "swap",
            Self::Deleted => "deleted",
        }
    }

    pub fn path(self, kind: Kind, directory: &Path, base_offset: Offset) -> PathBuf {
        kind.path(directory, base_offset)
            .with_added_extension(self.extension())
    }

    pub fn parse(self, kind: Kind, name: &str) -> Option<Offset> {
        kind.parse(name.strip_suffix(self.extension())?.strip_suffix('.')?)
    }
}

/// Turns the `.cleaned` files into `.swap` files. [`install`] must follow, or else the next start.
pub fn commit(fs: &dyn Fs, directory: &Path, base_offset: Offset) -> io::Result<()> {
    let path = |stage: Stage, kind| stage.path(kind, directory, base_offset);
    KINDS
        .into_iter()
        .try_for_each(|kind| fs.rename(&path(Stage::Cleaned, kind), &path(Stage::Swap, kind)))
}

/// Sets the segments at `old_bases` aside, and gives the `.swap` files their final names.
pub fn install(
    fs: &dyn Fs,
    directory: &Path,
    new: &Summary,
    old_bases: &[Offset],
) -> io::Result<()> {
    let base_offset = new.base_offset;
    fs.sync_directory(directory)?;
    Manifest::amend(fs, directory, |manifest| manifest.replace(new))?;
    for &old in old_bases {
        // The new `.txnindex` is written afterwards. If it is not, the checksums show that it is missing.
        set_segment_aside(fs, directory, old)?;
    }
    let swap = |kind| Stage::Swap.path(kind, directory, base_offset);
    let rename = |kind: Kind| fs.rename(&swap(kind), &kind.path(directory, base_offset));
    INDEXES.into_iter().try_for_each(rename)?;
    // While any old file could come back, the `.swap` must be there to remove it again.
    fs.sync_directory(directory)?;
    rename(Kind::Log)?;
    fs.sync_directory(directory)
}

/// Gives a segment's files their `.deleted` names, and removes its `.txnindex`.
pub fn set_segment_aside(fs: &dyn Fs, directory: &Path, base_offset: Offset) -> io::Result<()> {
    fs.remove_if_present(&Kind::TxnIndex.path(directory, base_offset))?;
    (KINDS.into_iter()).try_for_each(|kind| set_aside(fs, kind, directory, base_offset))
}

/// Freeing a large file takes long, and readers are waiting, so that is left for later.
fn set_aside(fs: &dyn Fs, kind: Kind, directory: &Path, base_offset: Offset) -> io::Result<()> {
    let path = kind.path(directory, base_offset);
    match fs.rename(&path, &Stage::Deleted.path(kind, directory, base_offset)) {
        Err(error) if is_shortage(&error) => fs.remove(&path),
        renamed => if_found(renamed).map(drop),
    }
}

/// Removes every file of compaction's that is not a committed segment.
pub fn remove_temporary(fs: &dyn Fs, directory: &Path) -> io::Result<()> {
    remove_chosen(fs, directory, is_temporary)
}

/// The same, but for the `.deleted` ones.
pub fn remove_unfinished(fs: &dyn Fs, directory: &Path) -> io::Result<()> {
    let is_unfinished = |name: &str| is_temporary(name) && !name.ends_with(".deleted");
    remove_chosen(fs, directory, is_unfinished)
}

fn remove_chosen(fs: &dyn Fs, directory: &Path, is_chosen: fn(&str) -> bool) -> io::Result<()> {
    for entry in fs.list(directory)?.iter().filter(|it| is_chosen(&it.name)) {
        fs.remove_if_present(&directory.join(&entry.name))?;
    }
    Ok(())
}

fn is_temporary(name: &str) -> bool {
    let is =
        |stage: Stage, kinds: &[Kind]| kinds.iter().any(|&kind| stage.parse(kind, name).is_some());
    is(Stage::Cleaned, &KINDS) || is(Stage::Deleted, &KINDS) || is(Stage::Swap, &INDEXES)
}

/// Completes or undoes what a crash interrupted, and brings `found` up to date.
pub fn finish_swaps(found: &mut Directory, index_interval: u32) -> Result<(), Fault> {
    let (fs, directory, swaps) = (found.fs, found.path, found.swaps());
    if swaps.is_empty() && !found.names.iter().any(|name| is_temporary(name)) {
        return Ok(());
    }
    // After a kill, the names that we see may not be durable yet.
    fs.sync_directory(directory)?;
    remove_temporary(fs, directory)?;
    for base_offset in swaps {
        let path = Stage::Swap.path(Kind::Log, directory, base_offset);
        let summary = summarise(fs, &path, base_offset, index_interval)?;
        let mut new = summary.clone();
        new.index.mark_all_stored();
        Manifest::amend(fs, directory, |manifest| manifest.replace(&new))?;
        let old = (found.covered_by(&(base_offset..summary.end_offset))).into_iter();
        old.chain([base_offset])
            .try_for_each(|old| files::remove_segment(fs, directory, old))?;
        fs.sync_directory(directory)?;
        // The indexes that were there may have been the old segment's or the new one's.
        summary.index.write(fs, directory, Size::Trimmed)?;
        fs.sync_directory(directory)?;
        fs.rename(&path, &Kind::Log.path(directory, base_offset))?;
        let shown = directory.display();
        tracing::info!("{shown}: completed the interrupted compaction of segment {base_offset}");
    }
    fs.sync_directory(directory)?;
    *found = Directory::read(fs, directory)?;
    Ok(())
}

/// Checks the whole file, since old segments are about to be removed on its word.
pub fn summarise(
    fs: &dyn Fs,
    path: &Path,
    base_offset: Offset,
    index_interval: u32,
) -> Result<Summary, Fault> {
    let mut scanner = Scanner::open_path(fs, path.to_owned(), base_offset)?;
    let mut summary = scanner.summarise(u64::MAX, index_interval)?;
    summary.index.index_largest_timestamp();
    Ok(summary)
}
