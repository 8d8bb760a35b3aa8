//! `skidway-manifest`: what a partition's other files must be, where Kafka's formats cannot say.
//!
//! Without it a missing oldest segment would look like retention, missing batches like compaction,
//! and a short time index like records out of time order. It may lag behind the log's growth, but
//! it is changed, durably, before anything that it lists is removed or replaced.
//!
//! The file is a CRC-32C of the rest, a [`Front`], and a [`Stored`] for each segment.

use std::io;
use std::path::Path;

use uuid::Uuid;
use zerocopy::big_endian::{I64, U32};
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout, Unaligned};

use super::directory::Directory;
use super::epochs::Epochs;
use super::files;
use super::index::TimeEntry;
use super::log::Log;
use super::names::MANIFEST;
use super::scan::{Damage, Scanner};
use super::segment::{Gaps, Summary};
use crate::host::disk::{Fs, Priority, if_found, is_shortage};
use crate::ids::{Offset, Timestamp};

const MAX_FILE_BYTES: u64 = 256 << 20;

#[derive(FromBytes, IntoBytes, KnownLayout, Immutable, Unaligned)]
#[repr(C)]
struct Front {
    topic: [u8; 16],
    epochs_end: I64,
    epochs_crc: U32,
}

/// What is not known is -1.
#[derive(FromBytes, IntoBytes, KnownLayout, Immutable, Unaligned)]
#[repr(C)]
struct Stored {
    base_offset: I64,
    size: I64,
    gaps: I64,
    time_entries: U32,
    last_timestamp: I64,
}

/// One segment.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Listed {
    pub base_offset: Offset,
    /// Absent while it may grow.
    pub size: Option<u64>,
    pub gaps: Option<Gaps>,
    /// Its time index has at least this many entries, and the last of them has this time.
    pub times: (u32, Timestamp),
}

impl Listed {
    /// Says only that the segment exists.
    pub fn unknown(base_offset: Offset) -> Self {
        Self {
            base_offset,
            size: None,
            gaps: None,
            times: (0, Timestamp::NONE),
        }
    }

    /// A damaged segment keeps its entry, or the next start would take it for whole.
    pub fn of(summary: &Summary) -> Self {
        let times = &summary.index.times;
        let last = times.last_stored.map_or(Timestamp::NONE, |it| it.timestamp);
        summary.disputed.unwrap_or(Self {
            base_offset: summary.base_offset,
            size: Some(summary.size),
            gaps: summary.gaps,
            times: (times.stored as u32, last),
        })
    }

    /// What is wrong with the segment, if its batches have this size and these gaps.
    pub fn objection(&self, size: u64, gaps: Option<Gaps>) -> Option<&'static str> {
        if self.size.is_some_and(|listed| listed != size) {
            Some("the file is not the size that it was, so batches are missing from there on")
        } else if self.gaps.is_some() && gaps.is_some() && self.gaps != gaps {
            Some("from there on, offsets are skipped that compaction did not remove")
        } else {
            None
        }
    }

    /// Walks the whole segment, and gives its gaps. Readers meet bad bytes by themselves, so those
    /// are an error here only if the file's size has changed too.
    pub fn check_gaps(
        &self,
        fs: &dyn Fs,
        directory: &Path,
    ) -> io::Result<Result<Option<Gaps>, Damage>> {
        let mut scanner = Scanner::open(fs, directory, self.base_offset)?;
        let gaps = match scanner.summarise(u64::MAX, u32::MAX) {
            Ok(summary) => summary.gaps,
            Err(fault) => fault.into_damage().map(|_| None)?,
        };
        let objection = self.objection(scanner.size(), gaps);
        Ok(objection.map_or(Ok(gaps), |reason| Err(Damage::new(scanner.path, 0, reason))))
    }

    pub fn has_its_times(&self, found: &Directory) -> io::Result<bool> {
        let Some(slot) = self.times.0.checked_sub(1) else {
            return Ok(true);
        };
        let file = found.index::<TimeEntry>(self.base_offset)?;
        let entry = file.map(|file| file.get(slot as usize)).transpose()?;
        Ok(entry.is_some_and(|entry| entry.timestamp == self.times.1))
    }
}

#[derive(Clone, Debug)]
pub struct Manifest {
    pub topic: Uuid,
    /// An offset, and the checksum of the leader epochs that began before it.
    pub epochs: (Offset, u32),
    /// Rising, and never empty.
    pub segments: Vec<Listed>,
}

pub enum Found {
    Whole(Manifest),
    /// A full disk had no room for a new one, so the old one was emptied.
    Withdrawn,
    /// Missing, as in data of format 1, or wrong.
    Unusable,
}

impl Found {
    pub fn whole(&self) -> Option<&Manifest> {
        match self {
            Self::Whole(manifest) => Some(manifest),
            Self::Withdrawn | Self::Unusable => None,
        }
    }
}

impl Manifest {
    pub fn new(topic: Uuid, mut segments: Vec<Listed>, epochs: &Epochs, end: Offset) -> Self {
        if let Some(active) = segments.last_mut() {
            active.size = None;
        }
        Self {
            topic,
            epochs: (end, epochs.checksum_before(end)),
            segments,
        }
    }

    pub fn read(fs: &dyn Fs, directory: &Path) -> io::Result<Found> {
        Ok(match fs.read(&directory.join(MANIFEST), MAX_FILE_BYTES)? {
            Some(bytes) if bytes.is_empty() => Found::Withdrawn,
            bytes => {
                (bytes.as_deref().and_then(Self::decode)).map_or(Found::Unusable, Found::Whole)
            }
        })
    }

    fn decode(bytes: &[u8]) -> Option<Self> {
        let (front, stored) = Front::ref_from_prefix(files::checked(bytes)?).ok()?;
        let stored = <[Stored]>::ref_from_bytes(stored).ok()?;
        let listed = |stored: &Stored| Listed {
            base_offset: Offset(stored.base_offset.get()),
            size: stored.size.get().try_into().ok(),
            gaps: stored.gaps.get().try_into().ok().map(Gaps),
            times: (
                stored.time_entries.get(),
                Timestamp(stored.last_timestamp.get()),
            ),
        };
        (!stored.is_empty()).then(|| Self {
            topic: Uuid::from_bytes(front.topic),
            epochs: (Offset(front.epochs_end.get()), front.epochs_crc.get()),
            segments: stored.iter().map(listed).collect(),
        })
    }

    fn encode(&self) -> Vec<u8> {
        let front = Front {
            topic: self.topic.into_bytes(),
            epochs_end: self.epochs.0.0.into(),
            epochs_crc: self.epochs.1.into(),
        };
        let stored = Vec::from_iter(self.segments.iter().map(|listed| Stored {
            base_offset: listed.base_offset.0.into(),
            size: listed.size.map_or(-1, u64::cast_signed).into(),
            gaps: listed.gaps.map_or(-1, |gaps| gaps.0.into()).into(),
            time_entries: listed.times.0.into(),
            last_timestamp: listed.times.1.0.into(),
        }));
        files::with_checksum(&[front.as_bytes(), stored.as_bytes()].concat())
    }

    /// The names of the segments must be durable. Once the directory is synced, nothing counts
    /// that only the old manifest said.
    pub fn save(&self, fs: &dyn Fs, directory: &Path) -> io::Result<()> {
        let path = directory.join(MANIFEST);
        match fs.replace(&path, &self.encode()) {
            // Retention must go on, and it writes a new one once it has made room.
            Err(error) if is_shortage(&error) => fs.write(&path, &[])?.sync(),
            saved => saved,
        }
    }

    /// Changes the file durably, if there is one.
    pub fn amend(fs: &dyn Fs, directory: &Path, change: impl FnOnce(&mut Self)) -> io::Result<()> {
        let Found::Whole(mut manifest) = Self::read(fs, directory)? else {
            // It may have been emptied by a process that was killed before its sync.
            let file = if_found(fs.open(&directory.join(MANIFEST)))?;
            return file.map_or(Ok(()), |file| file.sync());
        };
        change(&mut manifest);
        manifest.save(fs, directory)?;
        files::sync_directory(fs, directory)
    }

    /// Lists a rewritten segment in the place of those that it covers.
    pub fn replace(&mut self, new: &Summary) {
        let after = |offset| (self.segments).partition_point(|old| old.base_offset < offset);
        let end = new.end_offset.max(new.base_offset + 1);
        let covered = after(new.base_offset)..after(end);
        self.segments.splice(covered, [Listed::of(new)]);
    }

    /// Makes the segment at `base_offset` the last, which is to end at `end_offset`.
    pub fn cut(&mut self, base_offset: Offset, end_offset: Offset) {
        let gaps = self.listed(base_offset).gaps;
        self.segments.retain(|old| old.base_offset < base_offset);
        self.segments.push(Listed {
            gaps: gaps.filter(|&gaps| gaps == Gaps::NONE),
            ..Listed::unknown(base_offset)
        });
        if end_offset < self.epochs.0 {
            self.epochs = (Offset(0), Epochs::default().checksum_before(Offset(0)));
        }
    }

    pub fn last_base(&self) -> Offset {
        self.segments[self.segments.len() - 1].base_offset
    }

    /// What is known of the segment at `base_offset`.
    pub fn listed(&self, base_offset: Offset) -> Listed {
        let mut listed = Listed::unknown(base_offset);
        match (self.segments).binary_search_by_key(&base_offset, |one| one.base_offset) {
            Ok(index) => listed = self.segments[index],
            // Appends have made it since, and they leave no gaps.
            Err(index) if index == self.segments.len() => listed.gaps = Some(Gaps::NONE),
            Err(_) => {}
        }
        listed.size.take_if(|_| base_offset >= self.last_base());
        listed
    }

    /// Whether it is true of a log that is now as `current` says, and lacks only the time entries
    /// after the snapshot at `point`. A start rebuilds those, so they are not worth three syncs.
    pub fn holds_for(&self, found: &Directory, current: &Self, point: Offset) -> io::Result<bool> {
        let (Some((old, old_sealed)), Some((new, sealed))) =
            (self.segments.split_last(), current.segments.split_last())
        else {
            return Ok(false);
        };
        let times = old.times;
        Ok(old_sealed == sealed
            && (old == new
                || *old == Listed { times, ..*new }
                    && times.0 < new.times.0
                    && self.epochs.0 >= point
                    && old.has_its_times(found)?))
    }

    pub fn vouches_for(&self, epochs: &Epochs) -> bool {
        epochs.checksum_before(self.epochs.0) == self.epochs.1
    }
}

fn current(log: &Log) -> Manifest {
    let state = log.state.borrow();
    let segments = state.segments.range(..=state.sealed_count());
    let listed = segments.map(|segment| Listed::of(&segment.summary.borrow()));
    let end = state.progress.synced_in_segments;
    Manifest::new(log.id.topic, listed.collect(), &state.epochs, end)
}

/// For a log that has grown, whose directory has just been synced. The older manifest still
/// holds if this fails. The caller holds the maintenance lock.
pub async fn extend(log: &Log) {
    let manifest = current(log).encode();
    let save =
        move |fs: &dyn Fs, directory: &Path| fs.replace(&directory.join(MANIFEST), &manifest);
    if let Err(error) = log.blocking(Priority::Normal, save).await
        && log.check_readable().is_ok()
    {
        let directory = log.directory.display();
        tracing::warn!("{directory}: cannot save {MANIFEST}: {error}");
    }
}

/// Writes it again if a full disk had no room for it. This one takes the lock itself.
pub async fn restore(log: &Log) {
    let found = log.blocking(Priority::Normal, Manifest::read).await;
    if matches!(found, Ok(Found::Withdrawn)) {
        let _maintenance = log.maintenance.lock().await;
        extend(log).await;
    }
}

/// The first one, which no acknowledgement should wait for a sync of. The caller holds the lock.
pub async fn begin(log: &Log) -> io::Result<()> {
    let manifest = current(log).encode();
    log.blocking(Priority::Normal, move |fs, directory| {
        fs.write(&directory.join(MANIFEST), &manifest).map(drop)
    })
    .await
}

/// The caller holds the lock, or is the only one to have the log.
pub async fn save_durably(log: &Log) -> io::Result<()> {
    let manifest = current(log);
    log.blocking(Priority::Normal, move |fs, directory| {
        files::sync_directory(fs, directory)?;
        manifest.save(fs, directory)?;
        files::sync_directory(fs, directory)
    })
    .await
}
