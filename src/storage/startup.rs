//! What happens to the data directory as a whole, before the cores start and after they stop.

use std::io;
use std::path::Path;

use uuid::Uuid;

pub use super::ballast::release_ballast;
use super::checkpoint::{CheckpointFiles, CheckpointMap};
use super::files::{self, DELETED_SUFFIX, STRAY_SUFFIX};
use super::journal::{self, format};
use super::lifecycle::Description;
use super::names::{self, Kind, PartitionId};
use super::recovery_state::{RecoveryState, RecoveryStates};
pub use super::replay::ReplayMemory;
use super::strays::{self, SetAside};
use crate::host::disk::{Fs, if_found, is_shortage};
use crate::host::hash::HashMap;

pub(super) const CLEAN_SHUTDOWN: &str = "skidway-clean-shutdown";
const KEEPS_UNKNOWN: &str = "skidway-keep-unknown";

/// For metadata that may have lost changes: the next sweep takes no partition for a deleted one.
pub fn keep_unknown_partitions(fs: &dyn Fs, data_dir: &Path) -> io::Result<()> {
    fs.open_or_create(&data_dir.join(KEEPS_UNKNOWN))?;
    fs.sync_directory(data_dir)
}

pub fn was_shut_down_cleanly(fs: &dyn Fs, data_dir: &Path) -> io::Result<bool> {
    Ok(if_found(fs.open(&data_dir.join(CLEAN_SHUTDOWN)))?.is_some())
}

/// Says that every core has closed its store without an error.
pub fn mark_clean_shutdown(fs: &dyn Fs, data_dir: &Path) -> io::Result<()> {
    // With every partition in two files, the loss of either hides nothing. It may lack the room.
    if let Err(error) = CheckpointFiles::read(fs, data_dir).and_then(|all| all.save(fs, data_dir)) {
        tracing::warn!("cannot bring the shared checkpoint up to date: {error}");
    }
    fs.open_or_create(&data_dir.join(CLEAN_SHUTDOWN))?;
    fs.sync_directory(data_dir)
}

/// Tidies the directory, and gathers what the checkpoints and journals say of each partition.
pub fn gather_states(
    fs: &dyn Fs,
    data_dir: &Path,
    partitions: &[Description],
    memory: ReplayMemory,
    was_deleted: impl Fn(Uuid) -> bool,
) -> io::Result<HashMap<PartitionId, RecoveryState>> {
    let marker = data_dir.join(KEEPS_UNKNOWN);
    let keeps_unknown = fs.exists(&marker);
    let was_deleted = |topic| !keeps_unknown && was_deleted(topic);
    let set_aside = sweep_directories(fs, data_dir, partitions, was_deleted)?;
    let mut states = RecoveryStates::read_within(fs, data_dir, partitions, memory, &was_deleted)?;
    strays::keep(fs, data_dir, set_aside, std::mem::take(&mut states.strays))?;
    if keeps_unknown {
        fs.remove(&marker)?;
    }
    for path in (states.checkpoints.unusable.iter()).filter(|_| !partitions.is_empty()) {
        let path = path.display();
        tracing::warn!("{path} is missing or wrong; rebuilt from the logs");
    }
    for journal in &states.damaged_journals {
        tracing::error!("{}", journal.damage);
    }
    (states.checkpoints.entries).retain(|id, _| states.partitions.contains_key(id));
    for aside in states.store(fs, data_dir, partitions)? {
        tracing::warn!("the damaged journal is set aside in {}", aside.display());
    }
    fs.remove_if_present(&data_dir.join(CLEAN_SHUTDOWN))?;
    fs.sync_directory(data_dir)?;
    Ok(states.partitions)
}

/// Removes the journals of cores that no longer run. Every log must have taken its records from them.
pub fn remove_spare_journals(fs: &dyn Fs, data_dir: &Path, cores: usize) -> io::Result<()> {
    for core in format::cores(fs, data_dir)? {
        if core >= cores {
            journal::retire(fs, &format::path(data_dir, core), false)?;
        }
    }
    fs.sync_directory(data_dir)
}

/// Finishes interrupted deletions. Records that the metadata cannot account for are never removed.
fn sweep_directories(
    fs: &dyn Fs,
    data_dir: &Path,
    partitions: &[Description],
    was_deleted: impl Fn(Uuid) -> bool,
) -> io::Result<SetAside> {
    let mut set_aside = SetAside::new();
    let ids = HashMap::from_iter(partitions.iter().map(|it| (it.name(), it.id)));
    // The last run had these directories, and opening a partition checks whose it is anyway.
    let known = match was_shut_down_cleanly(fs, data_dir)? {
        true => CheckpointFiles::read(fs, data_dir)?.entries,
        false => CheckpointMap::default(),
    };
    for entry in fs.list(data_dir)?.iter().filter(|it| it.is_directory) {
        let (name, expected) = (&entry.name, ids.get(&entry.name));
        if expected.is_some_and(|id| known.contains_key(id)) {
            continue;
        }
        let directory = data_dir.join(name);
        if is_set_aside_for_deletion(name) {
            fs.remove_directory(&directory)?;
        }
        let Some((_, index)) = names::parse_directory_name(name) else {
            continue;
        };
        let owner = match files::owner_of(fs, &directory) {
            // Its recovery meets the same error, and takes only this partition offline.
            Err(_) if expected.is_some() => continue,
            owner => owner?,
        };
        let is_obsolete = match (owner, expected) {
            (found, Some(id)) if found.is_none_or(|found| found == id.topic) => continue,
            (Some(found), _) => was_deleted(found),
            (None, _) => is_unused_partition(fs, &directory)?,
        };
        if is_obsolete {
            match files::set_aside(fs, &directory, DELETED_SUFFIX) {
                Err(error) if is_shortage(&error) => fs.remove_directory(&directory)?,
                renamed => fs.remove_directory(&renamed?)?,
            }
        } else {
            let renamed = files::set_aside(fs, &directory, STRAY_SUFFIX)?;
            let (old, new) = (directory.display(), renamed.display());
            tracing::warn!("{old} belongs to no topic; moved to {new}");
            set_aside.extend(owner.map(|topic| (PartitionId { topic, index }, renamed)));
        }
    }
    Ok(set_aside)
}

fn is_set_aside_for_deletion(name: &str) -> bool {
    let parts = name
        .strip_suffix(DELETED_SUFFIX)
        .and_then(|rest| rest.rsplit_once('.'));
    parts.is_some_and(|(partition, unique)| {
        names::parse_directory_name(partition).is_some() && Uuid::try_parse(unique).is_ok()
    })
}

/// Whether the directory holds nothing but the files of a partition that never had a record.
fn is_unused_partition(fs: &dyn Fs, directory: &Path) -> io::Result<bool> {
    let indexes = [Kind::Index, Kind::TimeIndex];
    let small_files = [names::LEADER_EPOCHS, names::IDENTITY, names::MANIFEST];
    for entry in fs.list(directory)? {
        let name = entry.name.as_str();
        let is_disposable = match Kind::Log.parse(name) {
            Some(_) => fs.open(&directory.join(name))?.size()? == 0,
            None => {
                indexes.iter().any(|kind| kind.parse(name).is_some())
                    || small_files.iter().any(|prefix| name.starts_with(prefix))
            }
        };
        if !is_disposable {
            return Ok(false);
        }
    }
    Ok(true)
}
