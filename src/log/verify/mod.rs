//! Checks every byte of a stopped broker's logs, and repairs them on request.
//!
//! Only harm to acknowledged records is damage. Whatever the next start puts right by itself,
//! such as a torn tail or a wrong index, is a note.

mod aborts;
mod derived;
mod examine;
mod repair;
mod survey;

use std::fmt;
use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};

use foldhash::{HashMap, HashSet};

use super::checkpoint::Checkpoints;
use super::disk::{Fs, if_found};
use super::journal::format;
use super::lifecycle::Description;
use super::names::{self, Kind, PartitionId};
use super::recovery::Leftovers;
use super::scan::{Damage, Fault};
use super::startup::journal_cores;
pub(super) use survey::{Extent, Survey};

pub enum Finding {
    Note(PathBuf, &'static str),
    /// With the offsets that no other file holds.
    Damage(Damage, Vec<Range<i64>>),
    /// Repair has moved damaged bytes to this file.
    SetAside(PathBuf),
    /// Repair has left these offsets of this partition without records.
    Gone(PathBuf, Range<i64>),
    /// This partition could not be checked or repaired.
    Failure(PathBuf, Fault),
}

/// What is done about a partition's damage.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Remedy {
    None,
    Repair,
    /// The next start has the partition copied from another node.
    Refill,
}

pub trait Observer {
    /// `done` of `total` bytes of segments have been checked.
    fn progress(&mut self, done: u64, total: u64);
    fn found(&mut self, finding: Finding);
}

#[derive(Debug, Default)]
pub struct Totals {
    pub partitions: usize,
    pub segments: usize,
    pub bytes: u64,
    /// Partitions that are still damaged, or could not be checked.
    pub damaged: usize,
    pub repaired: usize,
}

/// One walk over a data directory.
struct Check<'a> {
    fs: &'a dyn Fs,
    observer: &'a mut dyn Observer,
    totals: Totals,
    expected_bytes: u64,
}

/// Writes only to the partitions that have a `remedy`.
pub fn verify(
    fs: &dyn Fs,
    data_dir: &Path,
    partitions: &[Description],
    remedy: impl Fn(&Description) -> Remedy,
    observer: &mut dyn Observer,
) -> io::Result<Totals> {
    let directory_of = |partition: &Description| {
        let name = names::directory_name(&partition.topic_name, partition.id.index);
        data_dir.join(name)
    };
    let directories: Vec<_> = partitions.iter().map(directory_of).collect();
    // What cannot be read is reported when its turn comes.
    let sizes = (directories.iter()).filter_map(|directory| segment_bytes(fs, directory).ok());
    let mut check = Check {
        fs,
        observer,
        totals: Totals::default(),
        expected_bytes: sizes.sum(),
    };
    check.note_strays(data_dir, &directories)?;
    let mut leftovers = check.read_leftovers(data_dir, !partitions.is_empty())?;
    for (partition, directory) in partitions.iter().zip(directories) {
        let leftovers = leftovers.remove(&partition.id).unwrap_or_default();
        if let Err(fault) = check.partition(partition, &directory, leftovers, remedy(partition)) {
            check.totals.damaged += 1;
            check.observer.found(Finding::Failure(directory, fault));
        }
    }
    Ok(check.totals)
}

impl Check<'_> {
    fn partition(
        &mut self,
        partition: &Description,
        directory: &Path,
        leftovers: Leftovers,
        remedy: Remedy,
    ) -> Result<(), Fault> {
        let examined = self.examine(partition, directory, leftovers);
        if remedy == Remedy::Refill && examined.as_ref().is_err_and(is_unreadable) {
            self.mark_damaged(directory, true)?;
        }
        let diagnosis = examined?;
        let is_damaged = usize::from(diagnosis.is_damaged());
        let needs_refill = remedy == Remedy::Refill && diagnosis.is_damaged();
        if remedy == Remedy::Repair {
            self.repair(partition, directory, diagnosis)?;
        }
        if remedy != Remedy::None {
            self.mark_damaged(directory, needs_refill)?;
        }
        match remedy {
            Remedy::Repair => self.totals.repaired += is_damaged,
            Remedy::None | Remedy::Refill => self.totals.damaged += is_damaged,
        }
        Ok(())
    }

    /// A start reads only the end of each segment, so it must be told of damage elsewhere.
    fn mark_damaged(&self, directory: &Path, is_damaged: bool) -> io::Result<()> {
        let path = directory.join(names::DAMAGED);
        let changed = match is_damaged {
            true => self.fs.open_or_create(&path).and_then(|file| file.sync()),
            false => self.fs.remove(&path),
        };
        if_found(changed)?.map_or(Ok(()), |()| self.fs.sync_directory(directory))
    }

    fn note(&mut self, path: PathBuf, text: &'static str) {
        self.observer.found(Finding::Note(path, text));
    }

    fn advance(&mut self, bytes: u64) {
        self.totals.bytes += bytes;
        let done = self.totals.bytes;
        self.observer.progress(done, self.expected_bytes.max(done));
    }

    fn note_strays(&mut self, data_dir: &Path, known: &[PathBuf]) -> io::Result<()> {
        let known: HashSet<_> = known.iter().collect();
        for entry in self.fs.list(data_dir)? {
            let path = data_dir.join(&entry.name);
            let is_partition = names::parse_directory_name(&entry.name).is_some();
            if entry.is_directory && is_partition && !known.contains(&path) {
                self.note(path, "belongs to no topic, and is not checked");
            }
        }
        Ok(())
    }

    fn read_leftovers(
        &mut self,
        data_dir: &Path,
        expects_checkpoints: bool,
    ) -> io::Result<HashMap<PartitionId, Leftovers>> {
        let mut leftovers = HashMap::<_, Leftovers>::default();
        let checkpoints = Checkpoints::read(self.fs, data_dir)?;
        for (id, marks) in checkpoints.marks {
            leftovers.entry(id).or_default().marks = marks;
        }
        for path in checkpoints.unusable {
            if expects_checkpoints {
                let text = "is missing or wrong, so damage at a log's end may pass for a torn tail";
                self.note(path, text);
            }
        }
        for core in journal_cores(self.fs, data_dir)? {
            let path = format::path(data_dir, core);
            let keep = |id, batch| leftovers.entry(id).or_default().journaled.push(batch);
            let is_readable = format::read(self.fs, &path, keep)
                .map_err(|error| io::Error::other(format!("{}: {error}", path.display())))?;
            if !is_readable {
                self.note(path, "has no readable header, so it cannot be replayed");
            }
        }
        Ok(leftovers)
    }
}

pub fn segment_bytes(fs: &dyn Fs, directory: &Path) -> io::Result<u64> {
    let entries = if_found(fs.list(directory))?.unwrap_or_default();
    let segments = (entries.iter()).filter(|entry| Kind::Log.parse(&entry.name).is_some());
    segments
        .map(|entry| fs.open(&directory.join(&entry.name))?.size())
        .sum()
}

/// As against a fault of this run, such as a lack of permission.
fn is_unreadable(fault: &Fault) -> bool {
    match fault {
        Fault::Damage(_) => true,
        Fault::Io(error) => error.raw_os_error() == Some(libc::EIO),
    }
}

fn describe(offsets: &Range<i64>) -> String {
    match offsets.end - offsets.start {
        1 => format!("offset {}", offsets.start),
        _ => format!("offsets {} to {}", offsets.start, offsets.end - 1),
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Note(path, text) => write!(formatter, "note: {} {text}", path.display()),
            Self::Damage(damage, lost) if lost.is_empty() => {
                write!(formatter, "damage: {damage}; a repair loses no record")
            }
            Self::Damage(damage, lost) => {
                let lost = Vec::from_iter(lost.iter().map(describe)).join(", ");
                write!(formatter, "damage: {damage}; a repair loses {lost}")
            }
            Self::SetAside(path) => write!(formatter, "set aside: {}", path.display()),
            Self::Gone(directory, offsets) => {
                let offsets = describe(offsets);
                write!(formatter, "gone: {offsets} of {}", directory.display())
            }
            Self::Failure(directory, Fault::Damage(damage)) => {
                write!(formatter, "failed: {}: {damage}", directory.display())
            }
            Self::Failure(directory, error) => {
                write!(formatter, "failed: {}: {error}", directory.display())
            }
        }
    }
}
