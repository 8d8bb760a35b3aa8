//! Checks a partition's `.txnindex` files against a snapshot's seals, or derives them anew.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;

use super::scan_batches;
use crate::host::disk::Fs;
use crate::ids::Offset;
use crate::storage::aborts::{AbortIndex, Aborted, Seal};
use crate::storage::names::Kind;
use crate::storage::producers::Producers;
use crate::storage::scan::{Fault, Scanned};
use crate::storage::segment::Summary;

/// Each segment's index, by base offset.
pub struct Indexes(BTreeMap<Offset, AbortIndex>);

impl Indexes {
    fn empty(bases: &[Offset]) -> Self {
        let empty = |&base| (base, AbortIndex::default());
        Self(bases.iter().map(empty).collect())
    }

    /// The entries before `point`, where the snapshot with these `seals` was taken. `files` are
    /// the segments that have an index. `None` if any entry is in doubt.
    pub fn load(
        fs: &dyn Fs,
        directory: &Path,
        (bases, files): (&[Offset], &[Offset]),
        (seals, point): (&[Seal], Offset),
    ) -> io::Result<Option<Self>> {
        let mut indexes = Self::empty(bases);
        // Retention may have taken the first few.
        for &seal in seals
            .iter()
            .filter(|seal| Some(&seal.base_offset) >= bases.first())
        {
            let slot = indexes.0.get_mut(&seal.base_offset);
            let (Some(slot), Some(index)) = (slot, AbortIndex::load(fs, directory, seal)?) else {
                return Ok(None);
            };
            *slot = index;
        }
        // Kafka's snapshots have no seals.
        for base in files {
            if indexes.0.get(base).is_some_and(AbortIndex::is_empty) {
                let mut first = [0; Aborted::SIZE];
                let file = fs.open(&Kind::TxnIndex.path(directory, *base))?;
                let filled = file.read_at(&mut first, 0)?;
                if *base < point
                    && Aborted::decode(&first[..filled]).any(|it| it.marker_offset < point)
                {
                    return Ok(None);
                }
            }
        }
        Ok(Some(indexes))
    }

    /// The entries before `point`, from every batch of the log.
    pub fn rebuild(
        fs: &dyn Fs,
        directory: &Path,
        bases: &[Offset],
        point: Offset,
    ) -> Result<Self, Fault> {
        tracing::warn!(
            "{}: rebuilding the indexes of aborted transactions from the log",
            directory.display()
        );
        let (mut indexes, mut producers) = (Self::empty(bases), Producers::default());
        let mut visit = |batch: &Scanned| {
            if batch.header.is_transactional() {
                indexes.extend(producers.observe(
                    batch.header,
                    batch.bytes,
                    batch.header.base_offset(),
                ));
                producers.forget_markers_below(Offset::MAX);
            }
        };
        let ends = bases[1..].iter().copied().chain([point]);
        for (&base, end) in bases.iter().zip(ends).filter(|(base, _)| **base < point) {
            if let Some(damage) = scan_batches(fs, directory, base, end.min(point), &mut visit)? {
                return Err(Fault::Damage(damage));
            }
        }
        Ok(indexes)
    }

    pub fn extend(&mut self, aborted: Option<Aborted>) {
        if let Some(aborted) = aborted
            && let Some((_, index)) = self.0.range_mut(..=aborted.marker_offset).next_back()
        {
            index.push(aborted);
        }
    }

    /// Hands each segment its index, and makes the files match.
    pub fn store(
        self,
        fs: &dyn Fs,
        directory: &Path,
        segments: &mut [Summary],
        files: &[Offset],
    ) -> io::Result<()> {
        let mut has_written = false;
        for (summary, (base, mut index)) in segments.iter_mut().zip(self.0) {
            if !index.is_empty() || files.binary_search(&base).is_ok() {
                let unstored = index.unstored();
                unstored.write(fs, directory, base)?;
                index.mark_stored(unstored.count());
                has_written |= unstored.count() > 0;
            }
            summary.aborts = index;
        }
        if has_written {
            fs.sync_directory(directory)?;
        }
        Ok(())
    }
}
