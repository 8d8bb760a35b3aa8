//! Gathers what the checkpoints and the journals say of each partition, for a start or for `verify`.

use std::io;
use std::path::{Path, PathBuf};

use bytes::Bytes;

use super::checkpoint::{Checkpoints, Marks};
use super::directory::Directory;
use super::journal::{Contents, format, retire};
use super::lifecycle::Description;
use super::names::{self, Kind, LOST, PartitionId};
use super::{files, startup};
use crate::batch::Header;
use crate::host::disk::Fs;
use crate::host::hash::HashMap;
use crate::ids::Offset;

/// What the broker's own files say of one partition.
#[derive(Clone, Default)]
pub struct Leftovers {
    pub marks: Marks,
    /// Whether the checkpoints are whole, and say something of it.
    pub has_newest_marks: bool,
    /// Its batches in the journals, in any order. The segments may have them too.
    pub journaled: Vec<Bytes>,
    /// Whether the last run ended without syncing everything.
    pub is_unclean: bool,
    /// Why records may be gone that no file knows the offsets of.
    pub doubt: Option<String>,
}

pub struct DamagedJournal {
    pub path: PathBuf,
    pub damage: String,
}

pub struct Gathered {
    pub partitions: HashMap<PartitionId, Leftovers>,
    pub checkpoints: Checkpoints,
    pub damaged_journals: Vec<DamagedJournal>,
}

impl Gathered {
    /// Writes nothing.
    pub fn read(fs: &dyn Fs, data_dir: &Path, partitions: &[Description]) -> io::Result<Self> {
        let is_unclean = !startup::was_shut_down_cleanly(fs, data_dir)?;
        let checkpoints = Checkpoints::read(fs, data_dir)?;
        let leftovers_of = |partition: &Description| {
            let marks = checkpoints
                .marks
                .get(&partition.id)
                .copied()
                .unwrap_or_default();
            Leftovers {
                marks,
                has_newest_marks: checkpoints.unusable.is_empty() && marks != Marks::default(),
                is_unclean,
                ..Leftovers::default()
            }
        };
        let mut gathered = Self {
            partitions: (partitions.iter().map(|one| (one.id, leftovers_of(one)))).collect(),
            checkpoints,
            damaged_journals: Vec::new(),
        };
        let cores = format::cores(fs, data_dir)?;
        let mut unknown_loss = None;
        for &core in &cores {
            let path = format::path(data_dir, core);
            let mut contents = Contents::read(fs, &path).map_err(|error| {
                io::Error::new(error.kind(), format!("{}: {error}", path.display()))
            })?;
            if let Some(damage) = contents.damage.take() {
                // After a clean shutdown the segments hold everything.
                if contents.has_unknown_loss && is_unclean {
                    unknown_loss = Some(damage.clone());
                }
                (gathered.damaged_journals).push(DamagedJournal { path, damage });
            }
            gathered.take(contents);
        }

        // A directory that has never been started on has no checkpoint yet.
        let lacks_marks = gathered.checkpoints.is_lost && !(is_unclean && cores.is_empty());
        for partition in partitions {
            let directory = directory_of(data_dir, partition);
            let leftovers = gathered.partitions.entry(partition.id).or_default();
            if let Some(damage) = &unknown_loss
                && (leftovers.marks.synced_end > Offset::ZERO
                    || files::owner_of(fs, &directory)? == Some(partition.id.topic))
            {
                leftovers.expect_all_journaled();
                leftovers.doubt = Some(format!("{damage}, so the newest records may be gone"));
            } else if lacks_marks && !has_segments(&Directory::read(fs, &directory)?) {
                let doubt =
                    "its segments are missing, and so is the checkpoint that knew their offsets";
                leftovers.doubt = Some(doubt.into());
            }
        }
        Ok(gathered)
    }

    fn take(&mut self, contents: Contents) {
        for (id, batch) in contents.batches {
            if let Some(leftovers) = self.partitions.get_mut(&id) {
                leftovers.journaled.push(batch);
            }
        }
        for &(id, end) in contents.synced.iter().chain(&contents.lost) {
            if let Some(Leftovers { marks, .. }) = self.partitions.get_mut(&id) {
                marks.synced_end = marks.synced_end.max(end);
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
            let Some(leftovers) = self.partitions.get(&partition.id) else {
                continue;
            };
            if leftovers.marks != Marks::default() {
                self.checkpoints.marks.insert(partition.id, leftovers.marks);
            }
            let must_keep = !self.damaged_journals.is_empty() && !leftovers.journaled.is_empty();
            if !must_keep && leftovers.doubt.is_none() {
                continue;
            }
            let directory = directory_of(data_dir, partition);
            Directory::claim(fs, &directory, partition.id.topic)?;
            if let Some(doubt) = &leftovers.doubt {
                fs.replace(&directory.join(LOST), doubt.as_bytes())?;
            }
            Directory::keep_unreplayed(fs, &directory, leftovers.journaled.clone())?;
        }
        self.checkpoints.consolidate(fs, data_dir)?;
        let damaged = self.damaged_journals.iter();
        let aside = damaged.filter_map(|journal| retire(fs, &journal.path, true).transpose());
        aside.collect()
    }
}

impl Leftovers {
    /// A gap between its batches may be damage, so it no longer passes for a power loss.
    fn expect_all_journaled(&mut self) {
        let headers = self
            .journaled
            .iter()
            .filter_map(|batch| Header::read(batch));
        let ends = headers.map(Header::next_offset);
        self.marks.synced_end = ends.fold(self.marks.synced_end, Offset::max);
    }
}

pub fn directory_of(data_dir: &Path, partition: &Description) -> PathBuf {
    let name = names::directory_name(&partition.topic_name, partition.id.index);
    data_dir.join(name)
}

fn has_segments(directory: &Directory) -> bool {
    !directory.offsets_of(Kind::Log).is_empty() || !directory.swaps().is_empty()
}
