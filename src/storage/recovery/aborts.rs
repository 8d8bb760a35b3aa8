//! Checks a partition's `.txnindex` files against a snapshot's checksums, or derives them anew.

use std::collections::BTreeMap;
use std::io;

use super::scan_batches;
use crate::ids::Offset;
use crate::storage::aborts::{AbortChecksum, AbortIndex, Aborted};
use crate::storage::directory::{Directory, Snapshot};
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

    /// The entries from before `snapshot` was taken. `None` if any entry is in doubt.
    pub fn load(
        found: &Directory,
        bases: &[Offset],
        snapshot: &Snapshot,
    ) -> io::Result<Option<Self>> {
        let (fs, directory, point) = (found.fs, found.path, snapshot.offset);
        let mut indexes = Self::empty(bases);
        // Retention may have taken the first few.
        let is_kept = |checksum: &&AbortChecksum| Some(&checksum.base_offset) >= bases.first();
        for &checksum in snapshot.checksums.iter().filter(is_kept) {
            let slot = indexes.0.get_mut(&checksum.base_offset);
            let (Some(slot), Some(index)) = (slot, AbortIndex::load(fs, directory, checksum)?)
            else {
                return Ok(None);
            };
            *slot = index;
        }
        // Kafka's snapshots have no checksums.
        for base in &found.offsets_of(Kind::TxnIndex) {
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
    pub fn rebuild(found: &Directory, bases: &[Offset], point: Offset) -> Result<Self, Fault> {
        let path = found.path.display();
        tracing::warn!("{path}: rebuilding the indexes of aborted transactions from the log");
        let (mut indexes, mut producers) = (Self::empty(bases), Producers::default());
        let mut visit =
            |it: &Scanned| indexes.extend(producers.follow_transaction(it.header, it.bytes));
        let ends = bases[1..].iter().copied().chain([point]);
        for (&base, end) in bases.iter().zip(ends).filter(|(base, _)| **base < point) {
            if let Some(damage) = scan_batches(found, base..end.min(point), &mut visit)? {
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
    pub fn store(self, found: &Directory, segments: &mut [Summary]) -> io::Result<()> {
        let (fs, directory, files) = (found.fs, found.path, found.offsets_of(Kind::TxnIndex));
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
