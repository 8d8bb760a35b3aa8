//! What a damaged segment should be, and where it is not.

use std::io;
use std::ops::Range;
use std::path::Path;

use crate::config::TopicConfig;
use crate::host::disk::{Fs, if_found};
use crate::ids::Offset;
use crate::storage::directory::Directory;
use crate::storage::epochs::Epochs;
use crate::storage::log::Log;
use crate::storage::manifest::Listed;
use crate::storage::names::Kind;
use crate::storage::recovery::{self, EpochCheck};
use crate::storage::recovery_state::RecoveryState;
use crate::storage::scan::{Damage, MISSING, Scanner, WRONG_EPOCH};
use crate::storage::segment::{Gaps, Segment};
use crate::storage::verify::{Extent, Finding, Hole, Salvaging, Survey};

/// Where the last hole of a segment ends whose size is not known. None is larger.
pub const OPEN_END: u64 = i32::MAX as u64;

#[derive(Clone)]
pub struct Target {
    pub base_offset: Offset,
    pub extent: Extent,
    pub size: Option<u64>,
    pub epochs: Epochs,
    pub is_compacted: bool,
}

fn sealed(listed: Listed, end: Offset, config: &TopicConfig) -> Extent {
    match listed.gaps {
        Some(Gaps::NONE) => Extent::Gapless(end),
        None if !config.compact => Extent::Sealed(end),
        _ => Extent::Compacted(end),
    }
}

impl Target {
    pub fn of_open(log: &Log, segment: &Segment) -> Self {
        let (state, listed) = (log.state.borrow(), Listed::of(&segment.summary.borrow()));
        let end = segment.end_offset();
        let (extent, size) = match state.is_being_written(segment) {
            true => {
                let end = end.min(state.progress.in_segments);
                (Extent::Active(end), Some(segment.stored.get()))
            }
            false => (sealed(listed, end, &state.config), listed.size),
        };
        Self {
            base_offset: segment.base_offset,
            extent,
            size,
            epochs: state.epochs.clone(),
            is_compacted: state.config.compact,
        }
    }

    /// The segment that recovery has stopped at, and all that are missing.
    pub fn of_closed(
        found: &Directory,
        damaged: &Path,
        config: &TopicConfig,
        recorded: &RecoveryState,
    ) -> io::Result<Vec<Self>> {
        let epochs = EpochCheck::open(found)?;
        let Some((epochs, _)) = epochs.verdict() else {
            return Ok(Vec::new());
        };
        let existing = found.offsets_of(Kind::Log);
        let listed = (found.manifest.whole().into_iter()).flat_map(|it| &it.segments);
        let mut bases = Vec::from_iter(listed.map(|it| it.base_offset).chain(existing.clone()));
        bases.sort_unstable();
        bases.dedup();
        let mut targets = Vec::new();
        for (index, &base_offset) in bases.iter().enumerate() {
            let (listed, exists) = (found.listed(base_offset), existing.contains(&base_offset));
            let extent = match bases.get(index + 1) {
                _ if exists && Kind::Log.path(found.path, base_offset) != damaged => continue,
                Some(&end) => sealed(listed, end, config),
                None => Extent::Active(end_of_active(found, listed, exists, config, recorded)?),
            };
            targets.push(Self {
                base_offset,
                extent,
                size: listed.size,
                epochs: epochs.clone(),
                is_compacted: config.compact,
            });
        }
        Ok(targets)
    }

    /// For the offsets of segments that are missing behind this one.
    pub fn missing(self, offsets: Range<Offset>) -> Self {
        Self {
            base_offset: offsets.start,
            extent: Extent::Sealed(offsets.end),
            size: None,
            ..self
        }
    }

    pub fn is_gapless(&self) -> bool {
        !matches!(self.extent, Extent::Compacted(_))
    }

    /// Whether the file is as long as it ever was, so that it is the next one that is missing.
    pub fn is_behind_end(&self, hole: &Hole) -> bool {
        Some(hole.bytes.start) == self.size && hole.offsets.start > self.base_offset
    }

    pub fn finding(&self, directory: &Path, hole: Hole) -> Finding {
        let (base_offset, reason) = match self.is_behind_end(&hole) {
            true => (hole.offsets.start, MISSING),
            false => (self.base_offset, hole.reason),
        };
        let path = Kind::Log.path(directory, base_offset);
        let lost = (reason != WRONG_EPOCH).then_some(hole.offsets);
        let damage = Damage::new(path, hole.bytes.start, reason);
        Finding::Damage(damage, Vec::from_iter(lost))
    }

    /// Those that hold offsets, in order.
    pub fn holes(&self, fs: &dyn Fs, directory: &Path) -> io::Result<Vec<Hole>> {
        let hole = |bytes, offsets, reason| Hole {
            bytes,
            offsets,
            reason,
            is_blank: false,
        };
        let mut holes = Vec::new();
        let scanner = Scanner::open(&Salvaging::new(fs), directory, self.base_offset);
        if let Some(scanner) = if_found(scanner)? {
            let mut survey = Survey::new(scanner, self.extent);
            while let Some((position, header)) = survey.next()? {
                if !self.epochs.agrees_with(&header) {
                    let offsets = header.base_offset()..header.next_offset();
                    holes.push(hole(
                        position..position + header.size() as u64,
                        offsets,
                        WRONG_EPOCH,
                    ));
                }
            }
            survey.scanner.file().forget_cached();
            holes.append(&mut survey.holes);
        } else {
            holes.push(hole(0..0, self.base_offset..self.extent.end(), MISSING));
        }
        let size = self.size.unwrap_or(OPEN_END);
        if let Some(last) = holes.last_mut() {
            last.bytes.end = size.max(last.bytes.start);
        }
        // What is behind that size is being written.
        let is_active = matches!(self.extent, Extent::Active(_));
        holes.retain(|it| !it.offsets.is_empty() && (it.bytes.start < size || !is_active));
        holes.sort_by_key(|it| it.bytes.start);
        Ok(holes)
    }
}

/// How far the last segment is to be filled. After a crash the checkpoint may be behind, and a log
/// that was filled only to there would pass for whole.
fn end_of_active(
    found: &Directory,
    listed: Listed,
    exists: bool,
    config: &TopicConfig,
    recorded: &RecoveryState,
) -> io::Result<Offset> {
    let point = found.offsets_of(Kind::Snapshot).pop().unwrap_or_default();
    let mut end = match recorded.has_newest_entry && !recorded.is_unclean {
        true => recorded.checkpoint.synced_end.max(point),
        false => Offset::ZERO,
    };
    if exists {
        let rules = (config.index_interval_bytes, true);
        let kept = recovery::inspect(found, listed, point, rules, |_| {})?;
        end = end.max(recovery::reached(&kept)?);
    }
    Ok(end.max(listed.base_offset))
}
