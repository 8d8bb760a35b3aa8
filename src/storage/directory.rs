//! The one reader of a partition's directory. A start, `verify` and a handover learn from it which
//! files there are, which there should be, and what the small ones say.

use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};

use bytes::Bytes;
use uuid::Uuid;

use super::aborts::AbortChecksum;
use super::cleaner::Stage;
use super::files;
use super::index::{Entry, IndexFile};
use super::manifest::{Found, Listed, Manifest};
use super::names::{Kind, LEADER_EPOCHS, LOST, UNREPLAYED};
use super::producers::{Producers, SnapshotError};
use super::recovery_state::RecoveryState;
use super::scan::{Damage, Scanner};
use crate::batch;
use crate::host::disk::{Fs, if_found};
use crate::ids::Offset;

const MAX_SNAPSHOT_BYTES: u64 = 256 << 20;
const MAX_EPOCHS_BYTES: u64 = 16 << 20;
const MAX_DOUBT_BYTES: u64 = 8 << 10;
const MAX_UNREPLAYED_BYTES: u64 = 4 << 30;

/// As it was when it was read.
pub struct Directory<'a> {
    pub fs: &'a dyn Fs,
    pub path: &'a Path,
    pub names: Vec<String>,
    pub manifest: Found,
    /// The topic id in `partition.metadata`.
    pub identity: Option<Uuid>,
}

/// A sound snapshot. The segments were synced up to its offset.
#[derive(Default)]
pub struct Snapshot {
    pub offset: Offset,
    pub producers: Producers,
    pub checksums: Vec<AbortChecksum>,
}

/// The segments that are missing at a log's two ends. One in the middle shows as a short predecessor.
pub struct Missing {
    /// The first one's base offset, and the offsets that had not been deleted.
    pub oldest: Option<(Offset, Range<Offset>)>,
    pub newest: Vec<Offset>,
}

impl<'a> Directory<'a> {
    pub fn empty(fs: &'a dyn Fs, path: &'a Path) -> Self {
        Self {
            fs,
            path,
            names: Vec::new(),
            manifest: Found::Unusable,
            identity: None,
        }
    }

    /// One that is missing is empty. It has only the names, so no unreadable file makes it fail.
    pub fn list(fs: &'a dyn Fs, path: &'a Path) -> io::Result<Self> {
        let mut found = Self::empty(fs, path);
        let entries = if_found(fs.list(path))?.unwrap_or_default();
        found.names = entries.into_iter().map(|entry| entry.name).collect();
        Ok(found)
    }

    /// As [`Self::list`], with the manifest and the topic id.
    pub fn read(fs: &'a dyn Fs, path: &'a Path) -> io::Result<Self> {
        let mut found = Self::list(fs, path)?;
        if !found.names.is_empty() {
            found.manifest = Manifest::read(fs, path)?;
            found.identity = files::read_identity(fs, path)?;
        }
        Ok(found)
    }

    /// As [`Self::read`], but it makes sure that the directory exists and is not another topic's.
    pub fn claim(fs: &'a dyn Fs, path: &'a Path, topic: Uuid) -> io::Result<Self> {
        let found = Self::read(fs, path)?;
        if found.is_of_another(topic) {
            let renamed = files::set_aside(fs, path, files::STRAY_SUFFIX)?;
            let (old, new) = (path.display(), renamed.display());
            tracing::warn!("{old} belongs to another topic; moved to {new}");
        } else if !found.names.is_empty() || if_found(fs.list(path))?.is_some() {
            return Ok(found);
        }
        fs.create_directory(path)?;
        Ok(Self::empty(fs, path))
    }

    /// The manifest has a checksum, so its word comes first.
    pub fn is_of_another(&self, topic: Uuid) -> bool {
        let owner = self.manifest.whole().map(|it| it.topic).or(self.identity);
        owner.is_some_and(|owner| owner != topic)
    }

    pub fn has(&self, name: &str) -> bool {
        self.names.iter().any(|other| other == name)
    }

    /// The offsets that the files of one kind are named after, rising.
    pub fn offsets_of(&self, kind: Kind) -> Vec<Offset> {
        let mut offsets = Vec::from_iter(self.names.iter().filter_map(|name| kind.parse(name)));
        offsets.sort_unstable();
        offsets
    }

    /// The base offsets of the segments that an interrupted compaction has left under `.swap` names.
    pub fn swaps(&self) -> Vec<Offset> {
        let base_of = |name: &String| Stage::Swap.parse(Kind::Log, name);
        self.names.iter().filter_map(base_of).collect()
    }

    /// The segments that give way to a swap of these offsets.
    pub fn covered_by(&self, swap: &Range<Offset>) -> Vec<Offset> {
        let mut bases = self.offsets_of(Kind::Log);
        bases.retain(|base| *base == swap.start || swap.contains(base));
        bases
    }

    /// The files that make up the log once these swaps are in place, by rising base offset.
    pub fn segments(&self, swaps: &[Range<Offset>]) -> Vec<(Offset, PathBuf)> {
        let covered = Vec::from_iter(swaps.iter().flat_map(|swap| self.covered_by(swap)));
        let kept = (self.offsets_of(Kind::Log).into_iter()).filter(|it| !covered.contains(it));
        let mut segments = Vec::from_iter(kept.map(|base| (base, Kind::Log.path(self.path, base))));
        let swapped = |base| (base, Stage::Swap.path(Kind::Log, self.path, base));
        segments.extend(swaps.iter().map(|swap| swapped(swap.start)));
        segments.sort();
        segments
    }

    /// What the manifest knows of a segment.
    pub fn listed(&self, base_offset: Offset) -> Listed {
        (self.manifest.whole()).map_or(Listed::unknown(base_offset), |it| it.listed(base_offset))
    }

    /// `bases` are those of the segments that exist, rising.
    pub fn missing(&self, bases: &[Offset], recorded: &RecoveryState) -> Missing {
        let checkpoint = recorded.checkpoint;
        let listed = (self.manifest.whole().into_iter()).flat_map(|it| &it.segments);
        let listed = Vec::from_iter(listed.map(|listed| listed.base_offset));
        let has_records = checkpoint.synced_end > checkpoint.start_offset;
        let first = match self.manifest {
            Found::Unusable if has_records && recorded.has_newest_entry => {
                Some(checkpoint.start_offset)
            }
            _ => listed.first().copied(),
        };
        let oldest = (first.zip(bases.first()))
            .map(|(first, &found)| (first, first.max(checkpoint.start_offset)..found))
            .filter(|(_, offsets)| !offsets.is_empty());
        let is_newer = |base: &Offset| Some(base) > bases.last();
        let mut newest = Vec::from_iter(listed.into_iter().filter(is_newer));
        if bases.is_empty() && newest.is_empty() && has_records {
            newest.push(checkpoint.start_offset.max(Offset::ZERO));
        }
        Missing { oldest, newest }
    }

    /// Fails for the first segment that is [`Self::missing`].
    pub fn check_complete(&self, bases: &[Offset], recorded: &RecoveryState) -> Result<(), Damage> {
        let Missing { oldest, newest } = self.missing(bases, recorded);
        match oldest.map(|oldest| oldest.0).or(newest.first().copied()) {
            Some(base) => Err(Damage::missing(Kind::Log.path(self.path, base))),
            None => Ok(()),
        }
    }

    pub fn scanner(&self, base_offset: Offset) -> io::Result<Scanner> {
        Scanner::open(self.fs, self.path, base_offset)
    }

    pub fn index<E: Entry>(&self, base_offset: Offset) -> io::Result<Option<IndexFile<E>>> {
        IndexFile::open(self.fs, self.path, base_offset)
    }

    /// A file that is not there is empty.
    fn content(&self, name: &str, limit: u64) -> io::Result<Vec<u8>> {
        match self.has(name) {
            true => Ok((self.fs.read(&self.path.join(name), limit)?).unwrap_or_default()),
            false => Ok(Vec::new()),
        }
    }

    /// What an earlier start has left in `skidway-lost`.
    pub fn doubt(&self) -> io::Result<Option<String>> {
        let text = self.content(LOST, MAX_DOUBT_BYTES)?;
        Ok((self.has(LOST)).then(|| String::from_utf8_lossy(&text).into_owned()))
    }

    pub fn epochs_text(&self) -> io::Result<Vec<u8>> {
        self.content(LEADER_EPOCHS, MAX_EPOCHS_BYTES)
    }

    pub fn snapshot(&self, offset: Offset) -> io::Result<Result<Snapshot, SnapshotError>> {
        let path = Kind::Snapshot.path(self.path, offset);
        let content = self.fs.read(&path, MAX_SNAPSHOT_BYTES)?.unwrap_or_default();
        let decoded = Producers::from_sealed_snapshot(&content);
        Ok(decoded.map(|(producers, checksums)| Snapshot {
            offset,
            producers,
            checksums,
        }))
    }

    /// The sound batches from a journal that wait for the log to open.
    pub fn unreplayed(&self) -> io::Result<Vec<Bytes>> {
        let batches = batch::split(self.content(UNREPLAYED, MAX_UNREPLAYED_BYTES)?.into());
        Ok(batches.filter(|batch| batch::crc_matches(batch)).collect())
    }

    /// Adds to those, and syncs the directory. It needs no other file to be readable.
    pub fn keep_unreplayed(fs: &dyn Fs, path: &Path, mut batches: Vec<Bytes>) -> io::Result<()> {
        if !batches.is_empty() {
            let mut directory = Directory::empty(fs, path);
            directory.names.push(UNREPLAYED.into());
            batches.extend(directory.unreplayed()?);
            batches.sort();
            batches.dedup();
            fs.replace(&path.join(UNREPLAYED), &batches.concat())?;
        }
        fs.sync_directory(path)?;
        (path.parent()).map_or(Ok(()), |parent| fs.sync_directory(parent))
    }
}
