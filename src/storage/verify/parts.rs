//! Lists the segments that a partition's log should consist of.

use std::io;
use std::path::{Path, PathBuf};

use super::examine::Diagnosis;
use super::survey::{Extent, Survey};
use super::{Check, Finding};
use crate::host::disk::Fs;
use crate::ids::Offset;
use crate::storage::cleaner::{self, Stage};
use crate::storage::directory::Directory;
use crate::storage::manifest::Listed;
use crate::storage::names::Kind;
use crate::storage::scan::Scanner;
use crate::storage::segment::Gaps;

/// The most offsets that one segment can span.
const SPAN: i64 = 1 << 31;
/// A gap that takes more segments to fill is a wrong file name.
const MAX_FILLERS: i64 = 1000;

/// A base offset, and the file unless it is missing.
pub type Named = (Offset, Option<PathBuf>);

pub struct Part {
    pub base_offset: Offset,
    /// Absent if it is missing.
    pub file: Option<PathBuf>,
    pub extent: Extent,
    pub listed: Listed,
}

impl Part {
    /// A walk through `file`, which is this part's, that also reads each record.
    pub fn survey(&self, fs: &dyn Fs, file: &Path) -> io::Result<Survey> {
        let scanner = Scanner::open_path(fs, file.into(), self.base_offset)?;
        Ok(Survey::new(scanner, self.extent).decoding())
    }

    /// `synced_end` is for the last of them.
    pub fn all(
        segments: Vec<Named>,
        directory: &Directory,
        is_compacted: bool,
        synced_end: Offset,
    ) -> Vec<Self> {
        let successors = Vec::from_iter(segments.iter().skip(1).map(|next| Some(next.0)));
        let swapped = directory.swaps();
        let part = |((base_offset, file), successor): (Named, Option<Offset>)| {
            let listed = match swapped.contains(&base_offset) {
                true => Listed::unknown(base_offset),
                false => directory.listed(base_offset),
            };
            let extent = match successor {
                Some(end) if listed.gaps == Some(Gaps::NONE) => Extent::Gapless(end),
                Some(end) if is_compacted => Extent::Compacted(end),
                Some(end) => Extent::Sealed(end),
                None => Extent::Active(synced_end),
            };
            Self {
                base_offset,
                file,
                extent,
                listed,
            }
        };
        let successors = successors.into_iter().chain([None]);
        segments.into_iter().zip(successors).map(part).collect()
    }
}

/// Adds missing segments wherever one would otherwise have to span too many offsets, up to `end`.
pub fn split_wide_gaps(segments: &mut Vec<Named>, end: Offset) -> io::Result<()> {
    let ends = segments.iter().skip(1).map(|next| next.0).chain([end]);
    let mut fillers = Vec::new();
    for (&(base_offset, _), end) in segments.iter().zip(ends) {
        let count = (end.max(base_offset).since(base_offset) - 1) / SPAN;
        if count > MAX_FILLERS {
            return Err(io::Error::other(format!(
                "offset {end} cannot follow segment {base_offset}; a file must have a wrong name"
            )));
        }
        fillers.extend((1..=count).map(|index| (base_offset + index * SPAN, None)));
    }
    segments.extend(fillers);
    segments.sort();
    Ok(())
}

impl Check<'_> {
    /// The files that make up the log once interrupted compactions are completed, in order.
    pub(super) fn list_segments(
        &mut self,
        directory: &Directory,
        diagnosis: &mut Diagnosis,
    ) -> io::Result<Vec<Named>> {
        let mut swaps = Vec::new();
        for base_offset in directory.swaps() {
            let path = Stage::Swap.path(Kind::Log, directory.path, base_offset);
            match cleaner::summarise(self.fs, &path, base_offset, u32::MAX) {
                Ok(swap) => {
                    swaps.push(base_offset..swap.end_offset);
                    let text = "is from an interrupted compaction, which the next start completes";
                    self.note(path, text);
                }
                Err(fault) => {
                    let damage = fault.into_damage()?;
                    let has_original = directory.offsets_of(Kind::Log).contains(&base_offset);
                    diagnosis.bad_swaps.push((base_offset, has_original));
                    match has_original {
                        true => self.observer.found(Finding::Damage(damage, Vec::new())),
                        false => swaps.push(base_offset..base_offset),
                    }
                }
            }
        }
        let segments = directory.segments(&swaps).into_iter();
        Ok(segments.map(|(base, path)| (base, Some(path))).collect())
    }
}
