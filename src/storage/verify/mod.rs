//! Checks every byte of logs that are not open, and repairs them on request.
//!
//! Only harm to acknowledged records is damage. Whatever the next start puts right by itself,
//! such as a torn tail or a wrong index, is a note.

mod derived;
mod examine;
mod finding;
mod line;
mod markers;
mod parts;
mod patch;
mod repair;
mod salvage;
mod survey;
mod transactions;

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use serde::{Deserialize, Serialize};

use super::lifecycle::Description;
use super::names::{self, Kind, PartitionId};
use super::recovery_state::{RecoveryState, RecoveryStates};
use super::scan::Fault;
use crate::host::disk::{Fs, if_found};
use crate::host::hash::{HashMap, HashSet};
use crate::storage::directory::Directory;
pub use finding::{Finding, describe};
pub use line::Line;
pub(super) use salvage::Salvaging;
pub(super) use survey::{Extent, Hole, Survey};

/// What is done about a partition's damage.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Remedy {
    None,
    Repair,
    /// A repair that also ends each transaction whose outcome is lost.
    RepairAndCommit,
    RepairAndAbort,
    /// The next start has it mended from another node.
    Refill,
}

pub trait Observer {
    /// `done` of `total` bytes of segments have been checked.
    fn progress(&mut self, done: u64, total: u64);
    fn found(&mut self, finding: Finding);
}

impl Observer for Vec<Finding> {
    fn progress(&mut self, done: u64, total: u64) {
        debug_assert!(done <= total);
    }

    fn found(&mut self, finding: Finding) {
        self.push(finding);
    }
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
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
    /// The same as `salvaging`.
    fs: &'a dyn Fs,
    salvaging: &'a Salvaging<'a>,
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
    let salvaging = &Salvaging::new(fs);
    let directories = Vec::from_iter(partitions.iter().map(|it| data_dir.join(it.name())));
    // What cannot be read is reported when its turn comes.
    let sizes = (directories.iter()).filter_map(|directory| segment_bytes(fs, directory).ok());
    let mut check = Check {
        fs: salvaging,
        salvaging,
        observer,
        totals: Totals::default(),
        expected_bytes: sizes.sum(),
    };
    check.note_strays(data_dir, &directories)?;
    let repairs = partitions.iter().any(|it| remedy(it) != Remedy::None);
    let mut recorded = check.read_states(data_dir, partitions, repairs)?;
    for (partition, directory) in partitions.iter().zip(directories) {
        let recorded = recorded.remove(&partition.id).unwrap_or_default();
        check.report((partition, &directory, recorded), remedy(partition));
    }
    Ok(check.totals)
}

/// A partition, its directory, and what the broker's own files say of it.
type Subject<'a> = (&'a Description, &'a Path, RecoveryState);

/// For one closed partition of a running broker. It fails at its next read once `stop` is raised.
pub(super) fn verify_one(
    fs: &dyn Fs,
    subject: Subject,
    remedy: Remedy,
    stop: Arc<AtomicBool>,
    observer: &mut dyn Observer,
) -> Totals {
    let mut salvaging = Salvaging::new(fs);
    salvaging.stop = stop;
    let mut check = Check {
        fs: &salvaging,
        salvaging: &salvaging,
        observer,
        totals: Totals::default(),
        expected_bytes: 0,
    };
    check.report(subject, remedy);
    check.totals
}

impl Check<'_> {
    fn report(&mut self, (partition, directory, recorded): Subject, remedy: Remedy) {
        if let Err(fault) = self.partition(partition, directory, recorded, remedy) {
            self.totals.damaged += 1;
            self.observer
                .found(Finding::Failure(directory.into(), fault));
        }
    }

    fn partition(
        &mut self,
        partition: &Description,
        directory: &Path,
        recorded: RecoveryState,
        remedy: Remedy,
    ) -> Result<(), Fault> {
        let commits_undecided = remedy == Remedy::RepairAndCommit;
        let examined = self.examine(partition, directory, recorded, commits_undecided);
        if remedy == Remedy::Refill && examined.as_ref().is_err_and(Fault::is_damage) {
            self.mark_damaged(directory, true)?;
        }
        let diagnosis = examined?;
        let is_damaged = usize::from(diagnosis.is_damaged());
        let needs_refill = remedy == Remedy::Refill && diagnosis.is_damaged();
        let repairs = !matches!(remedy, Remedy::None | Remedy::Refill);
        if remedy == Remedy::Repair && !diagnosis.markers.undecided.is_empty() {
            let refusal = "nothing is changed, since it is not known how a transaction ended; \
                           find that out, and add --undecided commit or --undecided abort";
            return Err(io::Error::other(refusal).into());
        } else if repairs {
            self.repair(partition, directory, diagnosis)?;
        }
        if remedy != Remedy::None {
            self.mark_damaged(directory, needs_refill)?;
        }
        match repairs {
            true => self.totals.repaired += is_damaged,
            false => self.totals.damaged += is_damaged,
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

    fn read_states(
        &mut self,
        data_dir: &Path,
        partitions: &[Description],
        repairs: bool,
    ) -> io::Result<HashMap<PartitionId, RecoveryState>> {
        let mut states = RecoveryStates::read(self.fs, data_dir, partitions)?;
        for path in (states.checkpoints.unusable.iter()).filter(|_| !partitions.is_empty()) {
            self.note(path.clone(), derived::REBUILT);
        }
        for journal in &states.damaged_journals {
            (self.observer).found(Finding::DamagedJournal(journal.damage.clone()));
        }
        let unreadable = self.salvaging.unreadable_in(data_dir);
        for path in &unreadable {
            let text = "gives read errors, so a start needs a repair first";
            self.note(path.clone(), text);
        }
        if repairs && !(states.damaged_journals.is_empty() && unreadable.is_empty()) {
            for aside in states.store(self.fs, data_dir, partitions)? {
                self.observer.found(Finding::SetAside(aside));
            }
        }
        Ok(states.partitions)
    }
}

pub fn segment_bytes(fs: &dyn Fs, directory: &Path) -> io::Result<u64> {
    let bases = Directory::list(fs, directory)?.offsets_of(Kind::Log);
    let size_of = |base| fs.open(&Kind::Log.path(directory, base))?.size();
    bases.into_iter().map(size_of).sum()
}
