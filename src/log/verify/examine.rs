//! Judges one partition's directory as recovery would, but from every byte and without writing.

use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};

use bytes::Bytes;

use super::derived::{IndexCheck, REBUILT};
use super::survey::{Extent, Hole, Survey};
use super::{Check, Finding};
use crate::batch::{self, Header};
use crate::log::cleaner::{self, Stage};
use crate::log::disk::if_found;
use crate::log::epochs::Epochs;
use crate::log::files;
use crate::log::lifecycle::Description;
use crate::log::names::Kind;
use crate::log::recovery::{self, Leftovers};
use crate::log::scan::{Damage, Fault, Scanner};

#[derive(Default)]
pub struct Diagnosis {
    /// Damaged `.log.swap` files, and whether the segment that each was to replace is still there.
    pub bad_swaps: Vec<(i64, bool)>,
    /// The damaged segments, by base offset.
    pub segments: Vec<(i64, Vec<Wound>)>,
    /// Sound segments with a wrong index.
    pub misindexed: Vec<i64>,
    pub epochs: Epochs,
}

/// A hole, and what is to fill it.
pub struct Wound {
    pub hole: Hole,
    pub patches: Vec<Patch>,
}

pub enum Patch {
    /// A journal has a copy.
    Restored(Bytes),
    Gone(Range<i64>),
}

impl Diagnosis {
    pub fn is_damaged(&self) -> bool {
        !self.bad_swaps.is_empty() || !self.segments.is_empty()
    }
}

impl Wound {
    /// `copies` are sound batches, in order.
    fn new(hole: Hole, copies: &[Bytes]) -> Self {
        let (mut patches, mut offset) = (Vec::new(), hole.offsets.start);
        for copy in copies {
            if let Some(header) = Header::read(copy)
                && header.base_offset() >= offset
                && header.next_offset() <= hole.offsets.end
            {
                patches.push(Patch::Gone(offset..header.base_offset()));
                patches.push(Patch::Restored(copy.clone()));
                offset = header.next_offset();
            }
        }
        patches.push(Patch::Gone(offset..hole.offsets.end));
        patches.retain(|patch| !matches!(patch, Patch::Gone(offsets) if offsets.is_empty()));
        Self { hole, patches }
    }

    pub fn gone(&self) -> impl Iterator<Item = Range<i64>> {
        self.patches.iter().filter_map(|patch| match patch {
            Patch::Gone(offsets) => Some(offsets.clone()),
            Patch::Restored(_) => None,
        })
    }
}

impl Hole {
    /// Zeros may follow a segment's last batch.
    fn is_harmless(&self, is_last: bool) -> bool {
        is_last && self.is_blank && self.offsets.is_empty()
    }
}

impl Check<'_> {
    pub(super) fn examine(
        &mut self,
        partition: &Description,
        directory: &Path,
        leftovers: Leftovers,
    ) -> Result<Diagnosis, Fault> {
        let (marks, mut copies) = (leftovers.marks, leftovers.journaled);
        let mut diagnosis = Diagnosis::default();
        let names = self.own_files(partition, directory)?;
        if !names.is_empty() {
            self.totals.partitions += 1;
            diagnosis.epochs = self.check_small_files(directory)?;
            copies.extend(recovery::read_unreplayed(self.fs, directory)?);
        }
        copies.retain(|copy| batch::crc_matches(copy));
        copies.sort_by_key(|copy| Header::read(copy).map(Header::base_offset));
        let point = self.check_snapshots(directory, &names)?;
        let synced_end = marks.synced_end.max(point);

        let mut segments = self.list_segments(directory, &names, &mut diagnosis)?;
        let is_missing = segments.is_empty();
        if is_missing {
            let start = marks.start_offset.max(0);
            segments.push((start, Kind::Log.path(directory, start)));
        } else if (1..segments[0].0).contains(&marks.start_offset) {
            let text = "starts later than its checkpoint says; older segments have been removed";
            self.note(directory.into(), text);
        }
        for (index, (base_offset, path)) in segments.iter().cloned().enumerate() {
            let successor = segments.get(index + 1).map(|next| next.0);
            let extent = match successor {
                Some(end) if partition.config.compact => Extent::Compacted(end),
                Some(end) => Extent::Sealed(end),
                None => Extent::Active(synced_end),
            };
            let (holes, wrong_indexes) = match is_missing {
                true => (vec![missing(base_offset..synced_end)], Vec::new()),
                false => self.walk(directory, &path, base_offset, extent)?,
            };
            let first = &holes[0];
            let is_whole = first.is_harmless(holes.len() == 1);
            let mut is_torn = successor.is_none() && first.offsets.start >= point && {
                let (_, end) = recovery::batches_following(copies.clone(), first.offsets.start);
                end >= synced_end
            };
            let has_file = !is_missing && path == Kind::Log.path(directory, base_offset);
            if is_torn && !is_whole && has_file {
                // A start scans from the snapshot's place, and cuts off nothing before that.
                let rules = (partition.config.index_interval_bytes, true);
                let kept = recovery::inspect(self.fs, directory, base_offset, point, rules, |_| {});
                is_torn = kept?.summary.size <= first.bytes.start;
            }
            if is_torn && (holes.len() > 1 || !first.is_blank) {
                self.note(path, "has a torn tail, which the next start sets aside");
            } else if is_whole || is_torn {
                for kind in &wrong_indexes {
                    self.note(kind.path(directory, base_offset), REBUILT);
                }
                if is_whole && !wrong_indexes.is_empty() {
                    diagnosis.misindexed.push(base_offset);
                }
            } else {
                // A copy of a record that compaction has removed must not come back.
                let is_compacted = matches!(extent, Extent::Compacted(_));
                let copies = if is_compacted { &[] } else { &copies[..] };
                let wounds = self.report(&path, holes, copies);
                diagnosis.segments.push((base_offset, wounds));
            }
        }
        Ok(diagnosis)
    }

    /// No names if the directory is missing or another topic's.
    fn own_files(&mut self, partition: &Description, directory: &Path) -> io::Result<Vec<String>> {
        let Some(entries) = if_found(self.fs.list(directory))? else {
            return Ok(Vec::new());
        };
        let identity = files::read_identity(self.fs, directory)?;
        if identity.is_some_and(|topic| topic != partition.id.topic) {
            self.note(directory.into(), "is another topic's, and is not checked");
            return Ok(Vec::new());
        }
        Ok(entries.into_iter().map(|entry| entry.name).collect())
    }

    /// The files that make up the log once interrupted compactions are completed, in order.
    fn list_segments(
        &mut self,
        directory: &Path,
        names: &[String],
        diagnosis: &mut Diagnosis,
    ) -> io::Result<Vec<(i64, PathBuf)>> {
        let segment = |name: &String| Some((Kind::Log.parse(name)?, directory.join(name)));
        let mut segments: Vec<_> = names.iter().filter_map(segment).collect();
        for name in names {
            let Some(base_offset) = Stage::Swap.parse(Kind::Log, name) else {
                continue;
            };
            let path = directory.join(name);
            match cleaner::summarise(self.fs, &path, base_offset, u32::MAX) {
                Ok(swap) => {
                    let covered = base_offset..swap.end_offset.max(base_offset.saturating_add(1));
                    segments.retain(|old| !covered.contains(&old.0));
                    let text = "is from an interrupted compaction, which the next start completes";
                    self.note(path.clone(), text);
                }
                Err(Fault::Damage(damage)) => {
                    let has_original = segments.iter().any(|old| old.0 == base_offset);
                    diagnosis.bad_swaps.push((base_offset, has_original));
                    if has_original {
                        self.observer.found(Finding::Damage(damage, Vec::new()));
                        continue;
                    }
                }
                Err(Fault::Io(error)) => return Err(error),
            }
            segments.push((base_offset, path));
        }
        segments.sort();
        Ok(segments)
    }

    /// A segment's holes, of which there is at least one, and its wrong indexes.
    fn walk(
        &mut self,
        directory: &Path,
        path: &Path,
        base_offset: i64,
        extent: Extent,
    ) -> io::Result<(Vec<Hole>, Vec<Kind>)> {
        let scanner = Scanner::open_path(self.fs, path.into(), base_offset)?;
        let mut indexes = IndexCheck::open(self.fs, directory, base_offset)?;
        let (size, mut done) = (scanner.size(), 0);
        let mut survey = Survey::new(scanner, base_offset, extent);
        while let Some((position, header)) = survey.next()? {
            indexes.see(position, &header);
            if position - done >= 1 << 20 {
                self.advance(position - std::mem::replace(&mut done, position));
            }
        }
        self.advance(size - done);
        self.totals.segments += 1;
        // A swap gets new indexes when it is completed.
        let is_swap = path != Kind::Log.path(directory, base_offset);
        let wrong = indexes.wrong().filter(|_| !is_swap).collect();
        Ok((survey.holes, wrong))
    }

    fn report(&mut self, path: &Path, holes: Vec<Hole>, copies: &[Bytes]) -> Vec<Wound> {
        let wound = |hole| Wound::new(hole, copies);
        let wounds: Vec<_> = holes.into_iter().map(wound).collect();
        for (index, wound) in wounds.iter().enumerate() {
            if !wound.hole.is_harmless(index + 1 == wounds.len()) {
                let damage = Damage {
                    file: path.into(),
                    position: wound.hole.bytes.start,
                    reason: wound.hole.reason,
                };
                (self.observer).found(Finding::Damage(damage, wound.gone().collect()));
            }
        }
        wounds
    }
}

fn missing(offsets: Range<i64>) -> Hole {
    Hole {
        bytes: 0..0,
        offsets: offsets.start..offsets.end.max(offsets.start),
        reason: "the file is missing",
        is_blank: true,
    }
}
