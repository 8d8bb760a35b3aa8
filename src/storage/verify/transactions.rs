//! Reads what a damaged partition still knows of its transactions.

use std::io;

use bytes::Bytes;

use super::derived::MAX_INDEX_BYTES;
use super::examine::Diagnosis;
use super::markers::{Outcomes, Plan, Planner};
use super::parts::Part;
use super::patch::{BadRange, Patch, Remains};
use crate::batch::{Header, Marker};
use crate::ids::Offset;
use crate::storage::aborts::{AbortIndex, Aborted};
use crate::storage::directory::{Directory, Snapshot};
use crate::storage::names::Kind;
use crate::storage::recovery::{self, AbortIndexes};

/// Whether the snapshot vouches for the abort indexes. Those of missing segments count too.
pub fn are_aborts_complete(directory: &Directory, snapshot: &Snapshot) -> io::Result<bool> {
    let [mut bases, files] = [Kind::Log, Kind::TxnIndex].map(|kind| directory.offsets_of(kind));
    let first = bases.first().copied().unwrap_or_default();
    bases.extend(files.iter().filter(|&&base| base > first));
    Ok(AbortIndexes::load(directory, &bases, snapshot)?.is_some())
}

fn read_outcomes(found: &Directory, snapshot: &Snapshot) -> io::Result<Outcomes> {
    let (mut outcomes, directory) = (Outcomes::default(), found.path);
    let is_complete = are_aborts_complete(found, snapshot)?;
    for base in found.offsets_of(Kind::TxnIndex) {
        // An index that its checksum contradicts could abort what was committed.
        let checksum = snapshot
            .checksums
            .iter()
            .find(|checksum| checksum.base_offset == base);
        if let Some(&checksum) = checksum
            && AbortIndex::load(found.fs, directory, checksum)?.is_none()
        {
            continue;
        }
        let path = Kind::TxnIndex.path(directory, base);
        let content = found.fs.read(&path, MAX_INDEX_BYTES)?;
        Aborted::decode(&content.unwrap_or_default()).for_each(|one| outcomes.add(one));
    }
    if is_complete {
        outcomes.complete_end = snapshot.offset;
        let views = snapshot.producers.views().into_iter();
        let open = views.filter(|view| view.transaction_start.is_some());
        outcomes.open = open.map(|view| (view.id, view.transaction_start)).collect();
    }
    Ok(outcomes)
}

/// Walks the log again, as it will be after the repair. Also gives the offset that it ends at.
pub fn plan_markers(
    directory: &Directory,
    snapshot: &Snapshot,
    parts: &[Part],
    diagnosis: &Diagnosis,
    copies: &[Bytes],
    commits_undecided: bool,
) -> io::Result<(Plan, Offset)> {
    let outcomes = read_outcomes(directory, snapshot)?;
    let mut planner = Planner::new(&outcomes, commits_undecided);
    let mut end = Offset::ZERO;
    for part in parts {
        let damaged = (diagnosis.segments.iter()).find(|it| it.base_offset == part.base_offset);
        let mut ranges = damaged.iter().flat_map(|it| &it.ranges).peekable();
        end = part.base_offset;
        if let Some(path) = &part.file {
            let mut survey = part.survey(directory.fs, path)?;
            // In a segment without damage, a hole is the start of a torn tail.
            while let Some((position, header)) = survey.next()?
                && (damaged.is_some() || survey.holes.is_empty())
            {
                while let Some(range) = ranges.next_if(|it| it.hole.bytes.end <= position) {
                    see_range(&mut planner, range);
                }
                planner.see(&header, survey.marker_at(position, &header)?);
                end = header.next_offset();
            }
        }
        for range in ranges {
            see_range(&mut planner, range);
            end = range.hole.offsets.end;
        }
    }
    let (following, end) = recovery::batches_following(copies.to_vec(), end);
    following.iter().for_each(|it| see_copy(&mut planner, it));
    Ok((planner.finish(diagnosis.doubt.is_some()), end))
}

fn see_range(planner: &mut Planner, range: &BadRange) {
    for patch in &range.patches {
        match patch {
            Patch::Restored(copy) => see_copy(planner, copy),
            Patch::Gone(offsets) if offsets.start == range.hole.offsets.start => {
                planner.see_lost(offsets.clone(), range.remains);
            }
            Patch::Gone(offsets) => planner.see_lost(offsets.clone(), Remains::Nothing),
        }
    }
}

fn see_copy(planner: &mut Planner, copy: &[u8]) {
    if let Some(header) = Header::read(copy) {
        planner.see(header, Marker::read(copy));
    }
}
