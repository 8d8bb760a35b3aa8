//! What happens to the data directory as a whole, before the cores start and after they stop.

use std::io;
use std::path::Path;

use foldhash::HashMap;
use uuid::Uuid;

pub use super::ballast::release_ballast;
use super::checkpoint::Checkpoints;
use super::disk::{Fs, if_found, is_shortage};
use super::files::{self, DELETED_SUFFIX, STRAY_SUFFIX};
use super::journal::{format, void};
use super::lifecycle::Description;
use super::names::{self, Kind, PartitionId};
use super::recovery::Leftovers;

pub(super) const CLEAN_SHUTDOWN: &str = "skidway-clean-shutdown";

pub fn was_shut_down_cleanly(fs: &dyn Fs, data_dir: &Path) -> io::Result<bool> {
    Ok(if_found(fs.open(&data_dir.join(CLEAN_SHUTDOWN)))?.is_some())
}

/// Says that every core has closed its store without an error.
pub fn mark_clean_shutdown(fs: &dyn Fs, data_dir: &Path) -> io::Result<()> {
    fs.open_or_create(&data_dir.join(CLEAN_SHUTDOWN))?;
    fs.sync_directory(data_dir)
}

/// Tidies the directory, and gathers what the checkpoints and journals say of each partition.
pub fn gather_leftovers(
    fs: &dyn Fs,
    data_dir: &Path,
    partitions: &[Description],
    was_deleted: impl Fn(Uuid) -> bool,
) -> io::Result<HashMap<PartitionId, Leftovers>> {
    let is_unclean = !was_shut_down_cleanly(fs, data_dir)?;
    fs.remove_if_present(&data_dir.join(CLEAN_SHUTDOWN))?;
    fs.sync_directory(data_dir)?;
    sweep_directories(fs, data_dir, partitions, was_deleted)?;

    let mut checkpoints = Checkpoints::read(fs, data_dir)?;
    let leftovers_of = |partition: &Description| {
        let marks = checkpoints
            .marks
            .get(&partition.id)
            .copied()
            .unwrap_or_default();
        (
            partition.id,
            Leftovers {
                marks,
                journaled: Vec::new(),
                is_unclean,
            },
        )
    };
    let mut leftovers: HashMap<_, _> = partitions.iter().map(leftovers_of).collect();
    for path in checkpoints
        .unusable
        .iter()
        .filter(|_| !partitions.is_empty())
    {
        tracing::warn!(
            "{} is missing or wrong; rebuilt from the logs",
            path.display()
        );
    }
    checkpoints.marks.retain(|id, _| leftovers.contains_key(id));
    checkpoints.consolidate(fs, data_dir)?;

    for core in journal_cores(fs, data_dir)? {
        let path = format::path(data_dir, core);
        let is_readable = format::read(fs, &path, |id, batch| {
            if let Some(leftovers) = leftovers.get_mut(&id) {
                leftovers.journaled.push(batch);
            }
        })?;
        if !is_readable {
            tracing::warn!(
                "{} has no readable header, and is started afresh",
                path.display()
            );
        }
    }
    Ok(leftovers)
}

/// Removes the journals of cores that no longer run. Every log must have been opened.
pub fn remove_spare_journals(fs: &dyn Fs, data_dir: &Path, cores: usize) -> io::Result<()> {
    let mut spare = journal_cores(fs, data_dir)?
        .into_iter()
        .filter(|&core| core >= cores);
    spare.try_for_each(|core| {
        let journal = format::path(data_dir, core);
        fs.remove(&journal)?;
        // While the journal could come back, so must the list of its frames that are void.
        fs.sync_directory(data_dir)?;
        fs.remove_if_present(&void::path(&journal))
    })?;
    fs.sync_directory(data_dir)
}

pub(super) fn journal_cores(fs: &dyn Fs, data_dir: &Path) -> io::Result<Vec<usize>> {
    Ok(fs
        .list(data_dir)?
        .iter()
        .filter_map(|entry| format::core_of(&entry.name))
        .collect())
}

/// Finishes interrupted deletions. Records that the metadata cannot account for are never removed.
fn sweep_directories(
    fs: &dyn Fs,
    data_dir: &Path,
    partitions: &[Description],
    was_deleted: impl Fn(Uuid) -> bool,
) -> io::Result<()> {
    let topics: HashMap<_, _> = partitions
        .iter()
        .map(|partition| {
            (
                (&*partition.topic_name, partition.id.index),
                partition.id.topic,
            )
        })
        .collect();
    for entry in fs
        .list(data_dir)?
        .into_iter()
        .filter(|entry| entry.is_directory)
    {
        let directory = data_dir.join(&entry.name);
        if is_set_aside_for_deletion(&entry.name) {
            fs.remove_directory(&directory)?;
        }
        let Some(name) = names::parse_directory_name(&entry.name) else {
            continue;
        };
        let is_obsolete = match (files::read_identity(fs, &directory)?, topics.get(&name)) {
            (found, Some(&topic)) if found.is_none_or(|found| found == topic) => continue,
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
            tracing::warn!(
                "{} belongs to no topic; moved to {}",
                directory.display(),
                renamed.display()
            );
        }
    }
    Ok(())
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
    for entry in fs.list(directory)? {
        let name = entry.name.as_str();
        let is_disposable = match Kind::Log.parse(name) {
            Some(_) => fs.open(&directory.join(name))?.size()? == 0,
            None => {
                Kind::Index
                    .parse(name)
                    .or(Kind::TimeIndex.parse(name))
                    .is_some()
                    || name.starts_with(names::LEADER_EPOCHS)
                    || name.starts_with(names::IDENTITY)
            }
        };
        if !is_disposable {
            return Ok(false);
        }
    }
    Ok(true)
}
