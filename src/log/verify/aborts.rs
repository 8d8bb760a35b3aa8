//! What verification and repair do about aborted transactions.

use std::io;
use std::ops::Range;
use std::path::Path;

use super::Check;
use crate::batch::{self, Marker};
use crate::log::aborts::{Aborted, Seal};
use crate::log::disk::Fs;
use crate::log::names::Kind;
use crate::log::recovery::AbortIndexes;

const MAX_INDEX_BYTES: u64 = i32::MAX as u64;

impl Check<'_> {
    /// `seals` are those of the snapshot at `point`.
    pub(super) fn check_abort_indexes(
        &mut self,
        directory: &Path,
        names: &[String],
        (seals, point): (&[Seal], i64),
    ) -> io::Result<()> {
        let [bases, files] = [Kind::Log, Kind::TxnIndex].map(|kind| {
            let mut offsets = Vec::from_iter(names.iter().filter_map(|name| kind.parse(name)));
            offsets.sort_unstable();
            offsets
        });
        if AbortIndexes::load(self.fs, directory, (&bases, &files), (seals, point))?.is_none() {
            let text = "has a .txnindex that is missing or not vouched for; the broker rebuilds it";
            self.note(directory.into(), text);
        }
        Ok(())
    }
}

/// The batches that stand for lost `offsets` of a segment. The abort markers among them are made
/// again from its index, since without one a transaction's records would count.
pub fn stand_ins(
    fs: &dyn Fs,
    (directory, base_offset): (&Path, i64),
    mut offsets: Range<i64>,
    leader_epoch: i32,
    producer_epoch_of: impl Fn(i64) -> i16,
) -> io::Result<Vec<Vec<u8>>> {
    let index = fs.read(
        &Kind::TxnIndex.path(directory, base_offset),
        MAX_INDEX_BYTES,
    )?;
    let mut batches = Vec::new();
    for aborted in Aborted::decode(&index.unwrap_or_default()) {
        let offset = aborted.marker_offset;
        if !offsets.contains(&offset) || !(0..offset).contains(&aborted.first_offset) {
            continue;
        } else if offsets.start < offset {
            batches.push(batch::placeholder(&(offsets.start..offset), leader_epoch));
        }
        let marker = Marker {
            producer_id: aborted.producer_id,
            producer_epoch: producer_epoch_of(aborted.producer_id),
            is_commit: false,
            coordinator_epoch: 0,
        };
        let mut marker = Vec::from(marker.to_batch(-1));
        batch::stamp(&mut marker, offset, leader_epoch);
        batches.push(marker);
        offsets.start = offset + 1;
    }
    batches.extend((!offsets.is_empty()).then(|| batch::placeholder(&offsets, leader_epoch)));
    Ok(batches)
}
