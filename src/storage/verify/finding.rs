//! What a check or a repair has to say.

use std::fmt;
use std::ops::Range;
use std::path::PathBuf;

use crate::batch::Marker;
use crate::ids::{Offset, ProducerId};
use crate::storage::scan::{Damage, Fault, MISSING};

pub enum Finding {
    Note(PathBuf, &'static str),
    /// What this has cost is found with each partition.
    DamagedJournal(String),
    /// With the offsets that no other file holds.
    Damage(Damage, Vec<Range<Offset>>),
    /// Nothing is known yet of what it costs.
    Met(Damage),
    /// Batches are missing or moved somewhere among these offsets.
    Unplaced(Damage, Range<Offset>),
    /// Why this partition may have lost records whose offsets are not known.
    Doubt(PathBuf, String),
    /// Nothing tells how this producer's transaction at these offsets of this partition ended.
    Undecided(PathBuf, ProducerId, Range<Offset>),
    /// This compacted partition has lost records that may have superseded others.
    OlderValues(PathBuf),
    /// Repair has moved damaged bytes to this file.
    SetAside(PathBuf),
    /// Repair has left these offsets of this partition without records.
    Gone(PathBuf, Range<Offset>),
    /// Repair has put this marker at this offset of this partition.
    Marked(PathBuf, Offset, Marker),
    /// Other replicas have made up for this partition's damage.
    Mended(PathBuf),
    /// Another replica holds other records than this one at these offsets.
    Difference(PathBuf, Range<Offset>),
    /// This partition could not be checked or repaired.
    Failure(PathBuf, Fault),
}

pub fn describe(offsets: &Range<Offset>) -> String {
    match offsets.end.since(offsets.start) {
        1 => format!("offset {}", offsets.start),
        _ => format!("offsets {} to {}", offsets.start, offsets.end - 1),
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Note(path, text) => write!(out, "note: {} {text}", path.display()),
            Self::DamagedJournal(damage) => write!(out, "note: {damage}"),
            Self::Damage(damage, lost) if lost.is_empty() && damage.reason == MISSING => {
                write!(out, "damage: {damage}")
            }
            Self::Damage(damage, lost) if lost.is_empty() => {
                write!(out, "damage: {damage}; a repair loses no record")
            }
            Self::Damage(damage, lost) => {
                let lost = Vec::from_iter(lost.iter().map(describe)).join(", ");
                write!(out, "damage: {damage}; a repair loses {lost}")
            }
            Self::Met(damage) => write!(out, "damage: {damage}"),
            Self::Unplaced(damage, offsets) => write!(
                out,
                "damage: {damage}; a repair accepts that batches among {} are gone or have moved",
                describe(offsets)
            ),
            Self::Doubt(directory, doubt) => write!(
                out,
                "damage: {}: {doubt}; a repair accepts that, and their offsets may be given out again",
                directory.display()
            ),
            Self::Undecided(directory, producer, offsets) => write!(
                out,
                "undecided: the marker of producer {producer}'s transaction at {} of {} may be gone",
                describe(offsets),
                directory.display()
            ),
            Self::OlderValues(directory) => write!(
                out,
                "warning: {} is compacted, so a key whose newest record or tombstone is gone \
                 has an older value again, or none",
                directory.display()
            ),
            Self::SetAside(path) => write!(out, "set aside: {}", path.display()),
            Self::Gone(directory, offsets) => {
                let offsets = describe(offsets);
                write!(out, "gone: {offsets} of {}", directory.display())
            }
            Self::Marked(directory, offset, marker) => {
                let kind = if marker.is_commit {
                    "a commit"
                } else {
                    "an abort"
                };
                let (producer, directory) = (marker.producer_id, directory.display());
                write!(
                    out,
                    "written: {kind} marker of producer {producer} at offset {offset} of {directory}"
                )
            }
            Self::Mended(directory) => {
                write!(out, "mended: {}, from other replicas", directory.display())
            }
            Self::Difference(directory, offsets) => write!(
                out,
                "difference: another replica holds other records than {} among {}",
                directory.display(),
                describe(offsets)
            ),
            Self::Failure(directory, Fault::Damage(damage)) => {
                write!(out, "failed: {}: {damage}", directory.display())
            }
            Self::Failure(directory, error) => {
                write!(out, "failed: {}: {error}", directory.display())
            }
        }
    }
}
