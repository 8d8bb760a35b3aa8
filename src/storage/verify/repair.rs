//! Rewrites damaged segments without their bad bytes, which are kept in files beside them.
//!
//! A batch with no records takes the place of those that are gone, as after compaction. So no
//! offset is ever given out twice, and consumers pass over the gap. The new segment is swapped in
//! as compaction's are, so an interrupted repair can simply be run again.

use std::io;
use std::ops::Range;
use std::path::Path;

use super::derived::MAX_INDEX_BYTES;
use super::examine::{DamagedSegment, Diagnosis};
use super::finding::describe;
use super::patch::{BadRange, Patch, marker_batch, stand_ins};
use super::{Check, Finding};
use crate::batch;
use crate::host::disk::{File, Fs};
use crate::ids::{LeaderEpoch, Offset, Timestamp};
use crate::storage::cleaner::{self, Output, Stage};
use crate::storage::directory::Directory;
use crate::storage::epochs::Epochs;
use crate::storage::files;
use crate::storage::index::{self, Size};
use crate::storage::lifecycle::Description;
use crate::storage::manifest::{Listed, Manifest};
use crate::storage::names::{Kind, LEADER_EPOCHS, LOST};
use crate::storage::scan::{Fault, Scanner};
use crate::storage::segment::Summary;

const COPY_STEP: usize = 1 << 20;

impl Check<'_> {
    pub(super) fn repair(
        &mut self,
        partition: &Description,
        directory: &Path,
        diagnosis: Diagnosis,
    ) -> Result<(), Fault> {
        let (fs, interval) = (self.fs, partition.config.index_interval_bytes);
        if let Some((producer, offsets)) = diagnosis.markers.unmendable.first() {
            let offsets = describe(offsets);
            let refusal = format!(
                "the marker of producer {producer}'s transaction at {offsets} has no offset to go to"
            );
            return Err(io::Error::other(refusal).into());
        }
        for path in &diagnosis.unreadable {
            self.rename_aside(path)?;
        }
        if diagnosis.has_wrong_epoch_file {
            // A start reads too little to be sure of noticing.
            fs.remove_if_present(&directory.join(LEADER_EPOCHS))?;
        }
        for &base_offset in &diagnosis.misindexed {
            let path = Kind::Log.path(directory, base_offset);
            match cleaner::summarise(fs, &path, base_offset, interval) {
                Ok(summary) => {
                    index::discard(fs, directory, base_offset)?;
                    summary.index.write(fs, directory, Size::Trimmed)?;
                }
                // It ends in zeros, so the next start scans it anyway.
                Err(Fault::Damage(_)) => index::discard(fs, directory, base_offset)?,
                Err(error) => return Err(error),
            }
        }
        if !diagnosis.is_damaged() {
            return Ok(());
        }
        let names = Directory::claim(fs, directory, partition.id.topic)?.names;
        files::make_durable(fs, directory, partition.id.topic)?;
        for (path, wrong) in &diagnosis.wrong_epochs {
            let (file, mut front) = (fs.open_or_create(path)?, [0; 16]);
            file.read_at(&mut front, wrong.position)?;
            let epoch = (diagnosis.epochs.epoch_at(wrong.offset)).unwrap_or_default();
            batch::stamp(&mut front, wrong.offset, epoch);
            file.write_at(&front, wrong.position)?;
            file.sync()?;
        }
        self.resolve_swaps(directory, &names, &diagnosis.bad_swaps)?;
        finish_swaps(fs, directory, interval)?;
        for segment in &diagnosis.segments {
            self.replace_segment(directory, segment, interval, &diagnosis)?;
        }
        if let Some(offsets) = diagnosis.missing_oldest.clone() {
            start_at(&Directory::read(fs, directory)?, partition, offsets.end)?;
            (self.observer).found(Finding::Gone(directory.into(), offsets));
        }
        let mut markers = diagnosis.markers.markers;
        let mut appended = Vec::new();
        let offsets = diagnosis.end_offset.onwards();
        for (marker, offset) in diagnosis.markers.appended.into_iter().zip(offsets) {
            let epoch = (diagnosis.epochs.epoch_at(offset)).unwrap_or(partition.leader_epoch);
            appended.push(marker_batch(marker, offset, epoch).into());
            markers.insert(offset, marker);
        }
        Directory::keep_unreplayed(fs, directory, appended)?;
        for (offset, marker) in markers {
            (self.observer).found(Finding::Marked(directory.into(), offset, marker));
        }
        if diagnosis.doubt.is_some() {
            let bases = Directory::list(fs, directory)?.offsets_of(Kind::Log);
            if bases.is_empty() {
                let index_bytes = partition.config.segment_index_bytes;
                files::create_segment(fs, directory, Offset::ZERO, index_bytes)?;
            }
            fs.remove_if_present(&directory.join(LOST))?;
        }
        Ok(fs.sync_directory(directory)?)
    }

    fn replace_segment(
        &mut self,
        directory: &Path,
        segment: &DamagedSegment,
        interval: u32,
        diagnosis: &Diagnosis,
    ) -> Result<(), Fault> {
        let fs = self.fs;
        self.rewrite(directory, segment, interval, diagnosis)?;
        // It still holds, and may be all that tells how transactions in other segments ended.
        let path = Kind::TxnIndex.path(directory, segment.base_offset);
        let aborts = fs.read(&path, MAX_INDEX_BYTES)?;
        cleaner::commit(fs, directory, segment.base_offset)?;
        finish_swaps(fs, directory, interval)?;
        aborts.map_or(Ok(()), |aborts| fs.replace(&path, &aborts))?;
        let gone = segment.ranges.iter().flat_map(BadRange::gone);
        for offsets in gone.filter(|_| segment.is_placed) {
            (self.observer).found(Finding::Gone(directory.into(), offsets));
        }
        Ok(())
    }

    /// A damaged swap gives way to its original, or else becomes the segment to repair.
    fn resolve_swaps(
        &mut self,
        directory: &Path,
        names: &[String],
        bad_swaps: &[(Offset, bool)],
    ) -> io::Result<()> {
        // The segments that it had begun to replace may hold what it has lost.
        let is_replaced = |name: &&String| Stage::Deleted.parse(Kind::Log, name).is_some();
        let replaced = names.iter().filter(|_| !bad_swaps.is_empty());
        for name in replaced.filter(is_replaced) {
            self.rename_aside(&directory.join(name))?;
        }
        for &(base_offset, has_original) in bad_swaps {
            let swap = Stage::Swap.path(Kind::Log, directory, base_offset);
            Manifest::amend(self.fs, directory, |manifest| {
                let listed = manifest.segments.iter_mut();
                let own = listed.filter(|listed| listed.base_offset == base_offset);
                own.for_each(|listed| *listed = Listed::unknown(base_offset));
            })?;
            match has_original {
                true => self.rename_aside(&swap)?,
                false => (self.fs).rename(&swap, &Kind::Log.path(directory, base_offset))?,
            }
        }
        self.fs.sync_directory(directory)
    }

    fn rename_aside(&mut self, path: &Path) -> io::Result<()> {
        let aside = files::unused_name(self.fs, |n| {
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
        segment: &DamagedSegment,
        interval: u32,
        diagnosis: &Diagnosis,
    ) -> Result<(), Fault> {
        let (fs, base_offset) = (self.fs, segment.base_offset);
        let path = Kind::Log.path(directory, base_offset);
        fs.open_or_create(&path)?;
        let mut scanner = Scanner::open(fs, directory, base_offset)?;
        let summary = Summary::empty(base_offset, Timestamp::ZERO);
        let mut output = Output::create(fs, directory, summary, interval)?;
        let (mut position, mut epoch) = (0, LeaderEpoch::ZERO);
        for BadRange { hole, patches, .. } in &segment.ranges {
            scanner.seek(position);
            while position < hole.bytes.start {
                let batch = scanner.next()?;
                let batch = batch.ok_or_else(|| io::Error::other("the segment has changed"))?;
                output.append(batch.bytes)?;
                position += batch.bytes.len() as u64;
                epoch = batch.header.leader_epoch();
            }
            if !hole.is_blank {
                let name = |n| path.with_extension(format!("{position}-{n}.damaged"));
                let aside = files::unused_name(fs, name)?;
                copy(scanner.file(), &hole.bytes, &*fs.open_or_create(&aside)?)?;
                self.observer.found(Finding::SetAside(aside));
            }
            for patch in patches {
                match patch {
                    Patch::Restored(batch) => output.append(batch)?,
                    Patch::Gone(offsets) => {
                        let (markers, epochs) = (&diagnosis.markers.markers, &diagnosis.epochs);
                        for batch in stand_ins(offsets.clone(), markers, epochs, epoch) {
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

/// Accepts that no segment precedes the one at `base_offset`.
fn start_at(found: &Directory, partition: &Description, base_offset: Offset) -> io::Result<()> {
    let first = vec![Listed::unknown(base_offset)];
    let mut manifest = Manifest::new(partition.id.topic, first, &Epochs::default(), Offset::ZERO);
    match found.manifest.whole() {
        Some(old) if old.last_base() >= base_offset => {
            manifest = old.clone();
            manifest.segments.retain(|it| it.base_offset >= base_offset);
        }
        _ => {
            let bases = found.offsets_of(Kind::Log).into_iter();
            manifest.segments = bases.map(Listed::unknown).collect();
        }
    }
    manifest.save(found.fs, found.path)
}

fn finish_swaps(fs: &dyn Fs, directory: &Path, interval: u32) -> Result<(), Fault> {
    cleaner::finish_swaps(&mut Directory::read(fs, directory)?, interval)
}

fn copy(from: &dyn File, bytes: &Range<u64>, to: &dyn File) -> io::Result<()> {
    for position in bytes.clone().step_by(COPY_STEP) {
        let mut buffer = vec![0; (bytes.end - position).min(COPY_STEP as u64) as usize];
        from.read_at(&mut buffer, position)?;
        to.write_at(&buffer, position - bytes.start)?;
    }
    to.sync()
}
