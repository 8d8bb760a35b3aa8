//! Gathers what the checkpoints and the journals say of each partition, for a start or for `verify`.

use std::io;
use std::path::{Path, PathBuf};

use bytes::Bytes;
use uuid::Uuid;

use super::checkpoint::{Checkpoint, CheckpointFiles};
use super::directory::Directory;
use super::journal::{Contents, format, retire};
use super::lifecycle::Description;
use super::names::{Kind, LOST, PartitionId};
use super::replay::{ReplayFilter, ReplayMemory};
use super::strays::StrayBatches;
use super::{files, startup};
use crate::batch::Header;
use crate::host::disk::Fs;
use crate::host::hash::HashMap;
use crate::ids::Offset;

/// What the broker's own files say of one partition.
#[derive(Clone, Default)]
pub struct RecoveryState {
    pub checkpoint: Checkpoint,
    /// Whether the checkpoints are whole, and say something of it.
    pub has_newest_entry: bool,
    pub has_whole_checkpoints: bool,
    /// Its batches in the journals, in any order. The segments may have them too.
    pub journaled: Vec<Bytes>,
    /// Whether the last run ended without syncing everything.
    pub is_unclean: bool,
    /// Why records may be gone that no file knows the offsets of.
    pub doubt: Option<String>,
}

impl From<Checkpoint> for RecoveryState {
    fn from(checkpoint: Checkpoint) -> Self {
        Self {
            checkpoint,
            ..Self::default()
        }
    }
}

pub struct DamagedJournal {
    pub path: PathBuf,
    pub damage: String,
}

pub struct RecoveryStates {
    pub partitions: HashMap<PartitionId, RecoveryState>,
    pub checkpoints: CheckpointFiles,
    pub damaged_journals: Vec<DamagedJournal>,
    pub(super) strays: StrayBatches,
}

impl RecoveryStates {
    /// Writes nothing.
    pub fn read(fs: &dyn Fs, data_dir: &Path, partitions: &[Description]) -> io::Result<Self> {
        Self::read_within(fs, data_dir, partitions, ReplayMemory::UNLIMITED, &|_| true)
    }

    pub(super) fn read_within(
        fs: &dyn Fs,
        data_dir: &Path,
        partitions: &[Description],
        memory: ReplayMemory,
        was_deleted: &dyn Fn(Uuid) -> bool,
    ) -> io::Result<Self> {
        let is_unclean = !startup::was_shut_down_cleanly(fs, data_dir)?;
        let checkpoints = CheckpointFiles::read(fs, data_dir)?;
        let state_of = |partition: &Description| {
            let checkpoint = checkpoints.entries.get(&partition.id).copied();
            let checkpoint = checkpoint.unwrap_or_default();
            RecoveryState {
                has_newest_entry: checkpoints.unusable.is_empty()
                    && checkpoint != Checkpoint::default(),
                has_whole_checkpoints: checkpoints.unusable.is_empty(),
                is_unclean,
                ..checkpoint.into()
            }
        };
        let mut states = Self {
            partitions: (partitions.iter().map(|one| (one.id, state_of(one)))).collect(),
            checkpoints,
            damaged_journals: Vec::new(),
            strays: StrayBatches::new(),
        };
        let cores = format::cores(fs, data_dir)?;
        let mut filter =
            ReplayFilter::if_needed(fs, data_dir, (&cores, partitions), memory, was_deleted)?;
        let mut unknown_loss = None;
        for &core in &cores {
            let path = format::path(data_dir, core);
            let needs = (filter.as_mut())
                .map(|it| move |id: PartitionId, header: &Header| it.needs(id, header));
            let contents = Contents::read_filtered(fs, &path, needs);
            let mut contents = contents.map_err(|it| files::naming(&path, it))?;
            if let Some(damage) = contents.damage.take() {
                // After a clean shutdown the segments hold everything.
                if contents.has_unknown_loss && is_unclean {
                    unknown_loss = Some(damage.clone());
                }
                (states.damaged_journals).push(DamagedJournal { path, damage });
            }
            states.take(contents, was_deleted);
        }

        // A directory that has never been started on has no checkpoint yet.
        let lacks_checkpoint = states.checkpoints.is_lost && !(is_unclean && cores.is_empty());
        for partition in partitions {
            let directory = data_dir.join(partition.name());
            let recorded = states.partitions.entry(partition.id).or_default();
            if let Some(damage) = &unknown_loss
                && (recorded.checkpoint.synced_end > Offset::ZERO
                    || files::owner_of(fs, &directory)? == Some(partition.id.topic))
            {
                recorded.expect_all_journaled();
                recorded.doubt = Some(format!("{damage}, so the newest records may be gone"));
            } else if lacks_checkpoint && !has_segments(&Directory::list(fs, &directory)?) {
                let doubt =
                    "its segments are missing, and so is the checkpoint that knew their offsets";
                recorded.doubt = Some(doubt.into());
            }
        }
        Ok(states)
    }

    fn take(&mut self, contents: Contents, was_deleted: &dyn Fn(Uuid) -> bool) {
        for (id, batch) in contents.batches {
            if let Some(recorded) = self.partitions.get_mut(&id) {
                recorded.journaled.push(batch);
            } else if !was_deleted(id.topic) {
                self.strays.entry(id).or_default().push(batch);
            }
        }
        for &(id, end) in contents.synced.iter().chain(&contents.lost) {
            if let Some(RecoveryState { checkpoint, .. }) = self.partitions.get_mut(&id) {
                checkpoint.synced_end = checkpoint.synced_end.max(end);
            }
        }
    }

    /// Puts all that was learned where the next reading finds it too, and then sets the damaged
    /// journals aside. Gives their new names.
    pub fn store(
        &mut self,
        fs: &dyn Fs,
        data_dir: &Path,
        partitions: &[Description],
    ) -> io::Result<Vec<PathBuf>> {
        for partition in partitions {
            let Some(recorded) = self.partitions.get(&partition.id) else {
                continue;
            };
            if recorded.checkpoint != Checkpoint::default() {
                self.checkpoints
                    .entries
                    .insert(partition.id, recorded.checkpoint);
            }
            let must_keep = !self.damaged_journals.is_empty() && !recorded.journaled.is_empty();
            if !must_keep && recorded.doubt.is_none() {
                continue;
            }
            let directory = data_dir.join(partition.name());
            Directory::claim(fs, &directory, partition.id.topic)?;
            if let Some(doubt) = &recorded.doubt {
                fs.replace(&directory.join(LOST), doubt.as_bytes())?;
            }
            Directory::keep_unreplayed(fs, &directory, recorded.journaled.clone())?;
        }
        self.checkpoints.consolidate(fs, data_dir)?;
        let damaged = self.damaged_journals.iter();
        let aside = damaged.filter_map(|journal| retire(fs, &journal.path, true).transpose());
        aside.collect()
    }
}

impl RecoveryState {
    /// Whether the partition may stay unopened, through any stop or crash. A start empties the
    /// journals and vouches for the checkpoint, so it must need nothing from either.
    pub fn may_defer(&self) -> bool {
        !self.is_unclean
            && self.has_whole_checkpoints
            && self.journaled.is_empty()
            && self.doubt.is_none()
    }

    /// A gap between its batches may be damage, so it no longer passes for a power loss.
    fn expect_all_journaled(&mut self) {
        let headers = self.journaled.iter().filter_map(|it| Header::read(it));
        let ends = headers.map(Header::next_offset);
        self.checkpoint.synced_end = ends.fold(self.checkpoint.synced_end, Offset::max);
    }
}

fn has_segments(directory: &Directory) -> bool {
    !directory.offsets_of(Kind::Log).is_empty() || !directory.swaps().is_empty()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_partition_that_was_closed_and_recorded_may_be_deferred() {
        let may_defer_after = |change: fn(&mut RecoveryState)| {
            let mut state = RecoveryState::default();
            (state.checkpoint.synced_end, state.has_whole_checkpoints) = (Offset(7), true);
            change(&mut state);
            state.may_defer()
        };
        assert!(may_defer_after(|_| {}));
        assert!(may_defer_after(|it| it.checkpoint = Checkpoint::default()));
        assert!(!may_defer_after(|it| it.is_unclean = true));
        assert!(!may_defer_after(|it| it.has_whole_checkpoints = false));
        assert!(!may_defer_after(|it| it.journaled.push(Bytes::new())));
        assert!(!may_defer_after(|it| it.doubt = Some(String::new())));
    }
}
