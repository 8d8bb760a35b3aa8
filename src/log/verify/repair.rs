//! Rewrites damaged segments without their bad bytes, which are kept in files beside them.
//!
//! A batch with no records takes the place of those that are gone, as after compaction. So no
//! offset is ever given out twice, and consumers pass over the gap. The new segment is swapped in
//! as compaction's are, so an interrupted repair can simply be run again.

use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};

use foldhash::HashMap;

use super::aborts::stand_ins;
use super::examine::{Diagnosis, Patch, Wound};
use super::{Check, Finding};
use crate::log::cleaner::{self, Output, Stage};
use crate::log::disk::{File, Fs, if_found};
use crate::log::epochs::Epochs;
use crate::log::index::{self, Size};
use crate::log::lifecycle::Description;
use crate::log::names::Kind;
use crate::log::scan::{Fault, Scanner};
use crate::log::segment::Summary;
use crate::log::{files, recovery};

const COPY_STEP: usize = 1 << 20;

impl Check<'_> {
    pub(super) fn repair(
        &mut self,
        partition: &Description,
        directory: &Path,
        diagnosis: Diagnosis,
    ) -> Result<(), Fault> {
        let (fs, interval) = (self.fs, partition.config.index_interval_bytes);
        for &base_offset in &diagnosis.misindexed {
            let path = Kind::Log.path(directory, base_offset);
            match cleaner::summarise(fs, &path, base_offset, interval) {
                Ok(summary) => {
                    index::discard(fs, directory, base_offset)?;
                    (summary.index).write(fs, directory, base_offset, Size::Trimmed)?;
                }
                // It ends in zeros, so the next start scans it anyway.
                Err(Fault::Damage(_)) => index::discard(fs, directory, base_offset)?,
                Err(error) => return Err(error),
            }
        }
        if !diagnosis.is_damaged() {
            return Ok(());
        }
        let (names, _) = recovery::claim_directory(fs, directory, partition.id)?;
        files::make_durable(fs, directory, partition.id.topic)?;
        self.resolve_swaps(directory, &names, &diagnosis.bad_swaps)?;
        finish_swaps(fs, directory, interval)?;
        for (base_offset, wounds) in &diagnosis.segments {
            self.rewrite(directory, *base_offset, wounds, interval, &diagnosis.epochs)?;
            cleaner::commit(fs, directory, *base_offset)?;
            finish_swaps(fs, directory, interval)?;
            for offsets in wounds.iter().flat_map(Wound::gone) {
                (self.observer).found(Finding::Gone(directory.into(), offsets));
            }
        }
        Ok(())
    }

    /// A damaged swap gives way to its original, or else becomes the segment to repair.
    fn resolve_swaps(
        &mut self,
        directory: &Path,
        names: &[String],
        bad_swaps: &[(i64, bool)],
    ) -> io::Result<()> {
        // The segments that it had begun to replace may hold what it has lost.
        let is_replaced = |name: &&String| Stage::Deleted.parse(Kind::Log, name).is_some();
        let replaced = names.iter().filter(|_| !bad_swaps.is_empty());
        for name in replaced.filter(is_replaced) {
            self.rename_aside(&directory.join(name))?;
        }
        for &(base_offset, has_original) in bad_swaps {
            let swap = Stage::Swap.path(Kind::Log, directory, base_offset);
            match has_original {
                true => self.rename_aside(&swap)?,
                false => (self.fs).rename(&swap, &Kind::Log.path(directory, base_offset))?,
            }
        }
        self.fs.sync_directory(directory)
    }

    fn rename_aside(&mut self, path: &Path) -> io::Result<()> {
        let aside = unused_name(self.fs, |n| {
            path.with_added_extension(format!("{n}.damaged"))
        })?;
        self.fs.rename(path, &aside)?;
        self.observer.found(Finding::SetAside(aside));
        Ok(())
    }

    /// Leaves the new segment under its `.cleaned` name.
    fn rewrite(
        &mut self,
        directory: &Path,
        base_offset: i64,
        wounds: &[Wound],
        interval: u32,
        epochs: &Epochs,
    ) -> Result<(), Fault> {
        let fs = self.fs;
        let is_too_far = |wound: &Wound| wound.hole.offsets.end - 1 - base_offset > i32::MAX.into();
        if wounds.iter().any(is_too_far) {
            return Err(
                io::Error::other("more offsets are missing than a segment can span").into(),
            );
        }
        let path = Kind::Log.path(directory, base_offset);
        fs.open_or_create(&path)?;
        let mut scanner = Scanner::open(fs, directory, base_offset)?;
        let mut output = Output::create(fs, directory, Summary::empty(base_offset, 0), interval)?;
        let (mut position, mut epoch) = (0, 0);
        let mut producer_epochs = HashMap::default();
        for Wound { hole, patches } in wounds {
            scanner.seek(position);
            while position < hole.bytes.start {
                let batch = scanner.next()?;
                let batch = batch.ok_or_else(|| io::Error::other("the segment has changed"))?;
                output.append(batch.bytes)?;
                position += batch.bytes.len() as u64;
                epoch = batch.header.leader_epoch();
                producer_epochs.insert(batch.header.producer_id(), batch.header.producer_epoch());
            }
            if !hole.is_blank {
                let name = |n| path.with_extension(format!("{position}-{n}.damaged"));
                let aside = unused_name(fs, name)?;
                copy(scanner.file(), &hole.bytes, &*fs.open_or_create(&aside)?)?;
                self.observer.found(Finding::SetAside(aside));
            }
            for patch in patches {
                match patch {
                    Patch::Restored(batch) => output.append(batch)?,
                    Patch::Gone(offsets) => {
                        let epoch = epochs.epoch_at(offsets.start).unwrap_or(epoch);
                        let epoch_of = |id| producer_epochs.get(&id).copied().unwrap_or(0);
                        let segment = (directory, base_offset);
                        for batch in stand_ins(fs, segment, offsets.clone(), epoch, epoch_of)? {
                            output.append(&batch)?;
                        }
                    }
                }
            }
            position = hole.bytes.end;
        }
        output.finish(fs, directory)?;
        // The copies are durable before the original can go.
        Ok(fs.sync_directory(directory)?)
    }
}

fn finish_swaps(fs: &dyn Fs, directory: &Path, interval: u32) -> Result<(), Fault> {
    let names = fs.list(directory)?.into_iter().map(|entry| entry.name);
    cleaner::finish_swaps(fs, directory, interval, &mut names.collect())
}

fn unused_name(fs: &dyn Fs, name: impl Fn(u64) -> PathBuf) -> io::Result<PathBuf> {
    let mut attempt = 0;
    while if_found(fs.open(&name(attempt)))?.is_some() {
        attempt += 1;
    }
    Ok(name(attempt))
}

fn copy(from: &dyn File, bytes: &Range<u64>, to: &dyn File) -> io::Result<()> {
    for position in bytes.clone().step_by(COPY_STEP) {
        let mut buffer = vec![0; (bytes.end - position).min(COPY_STEP as u64) as usize];
        from.read_at(&mut buffer, position)?;
        to.write_at(&buffer, position - bytes.start)?;
    }
    to.sync()
}
