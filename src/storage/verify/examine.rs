//! Judges one partition's directory as recovery would, but from every byte and without writing.

use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};

use bytes::Bytes;

use super::derived::{IndexCheck, REBUILT};
use super::markers::Plan;
use super::parts::{Part, split_wide_gaps};
use super::patch::BadRange;
use super::survey::{Extent, Hole};
use super::transactions::plan_markers;
use super::{Check, Finding};
use crate::batch::{self, Header};
use crate::host::disk::if_found;
use crate::ids::Offset;
use crate::storage::directory::Directory;
use crate::storage::epochs::Epochs;
use crate::storage::lifecycle::Description;
use crate::storage::manifest::Found;
use crate::storage::names::{Kind, LEADER_EPOCHS, MANIFEST};
use crate::storage::recovery::{self, EpochCheck, WrongEpoch};
use crate::storage::recovery_state::RecoveryState;
use crate::storage::scan::{Damage, Fault, MISSING, WRONG_EPOCH};
use crate::storage::segment::Gaps;

#[derive(Default)]
pub struct Diagnosis {
    /// Damaged `.log.swap` files, and whether the segment that each was to replace is still there.
    pub bad_swaps: Vec<(Offset, bool)>,
    pub segments: Vec<DamagedSegment>,
    /// The offsets of missing segments that came before all others.
    pub missing_oldest: Option<Range<Offset>>,
    /// Why records may be gone from the log's end, if their offsets are not known.
    pub doubt: Option<String>,
    /// Batches with a wrong leader epoch, and their files.
    pub wrong_epochs: Vec<(PathBuf, WrongEpoch)>,
    /// Files that give read errors, other than segments.
    pub unreadable: Vec<PathBuf>,
    /// Sound segments with a wrong index.
    pub misindexed: Vec<Offset>,
    pub epochs: Epochs,
    pub has_wrong_epoch_file: bool,
    pub markers: Plan,
    /// Where the log ends after a repair, if it has transactions.
    pub end_offset: Offset,
}

pub struct DamagedSegment {
    pub base_offset: Offset,
    pub ranges: Vec<BadRange>,
    /// If false, the ranges are all of its gaps, and most of them are compaction's.
    pub is_placed: bool,
}

impl Diagnosis {
    pub fn is_damaged(&self) -> bool {
        !self.bad_swaps.is_empty()
            || !self.segments.is_empty()
            || !self.wrong_epochs.is_empty()
            || !self.unreadable.is_empty()
            || self.missing_oldest.is_some()
            || self.doubt.is_some()
    }

    fn loses_records(&self) -> bool {
        let loses = |segment: &DamagedSegment| {
            !segment.is_placed || segment.ranges.iter().any(|it| it.gone().next().is_some())
        };
        self.segments.iter().any(loses) || self.missing_oldest.is_some() || self.doubt.is_some()
    }
}

impl Hole {
    /// Zeros may follow a segment's last batch.
    fn is_harmless(&self, is_last: bool) -> bool {
        is_last && self.is_blank && self.offsets.is_empty() && self.reason != MISSING
    }
}

/// What is known of a partition while its segments are read.
struct Examination<'a, 'b> {
    check: &'a mut Check<'b>,
    diagnosis: &'a mut Diagnosis,
    directory: &'a Directory<'a>,
    /// Sound batches from journals, in order.
    copies: Vec<Bytes>,
    /// The newest snapshot's offset.
    point: Offset,
    index_interval: u32,
    epochs: EpochCheck,
    has_transactions: bool,
}

/// What a walk through a segment has found.
struct Walked {
    /// At least one.
    holes: Vec<Hole>,
    wrong_indexes: Vec<Kind>,
    gaps: Gaps,
    size: u64,
}

impl Check<'_> {
    pub(super) fn examine(
        &mut self,
        partition: &Description,
        directory: &Path,
        mut recorded: RecoveryState,
        commits_undecided: bool,
    ) -> Result<Diagnosis, Fault> {
        let (fs, mut diagnosis) = (self.fs, Diagnosis::default());
        let mut copies = std::mem::take(&mut recorded.journaled);
        let mut found = Directory::read(fs, directory)?;
        if found.is_of_another(partition.id.topic) {
            self.note(directory.into(), "is another topic's, and is not checked");
            found = Directory::empty(fs, directory);
        } else if !found.names.is_empty() {
            self.totals.partitions += 1;
            self.check_compaction_progress(directory)?;
            copies.extend(found.unreplayed()?);
        }
        if matches!(found.manifest, Found::Unusable) && found.has(MANIFEST) {
            self.note(directory.join(MANIFEST), REBUILT);
        }
        copies.retain(|copy| batch::crc_matches(copy));
        copies.sort_by_key(|copy| Header::read(copy).map(Header::base_offset));
        let snapshot = self.check_snapshots(&found)?;
        let (point, checkpoint) = (snapshot.offset, recorded.checkpoint);
        let synced_end = checkpoint.synced_end.max(point);
        diagnosis.doubt = found.doubt()?.or(recorded.doubt.take());

        let mut segments = self.list_segments(&found, &mut diagnosis)?;
        let bases = Vec::from_iter(segments.iter().map(|segment| segment.0));
        let mut missing = found.missing(&bases, &recorded);
        if bases.is_empty() && missing.newest.is_empty() && synced_end > checkpoint.start_offset {
            missing
                .newest
                .push(checkpoint.start_offset.max(Offset::ZERO));
        }
        if let Some((base_offset, offsets)) = missing.oldest {
            let damage = Damage::missing(Kind::Log.path(directory, base_offset));
            (self.observer).found(Finding::Damage(damage, vec![offsets.clone()]));
            diagnosis.missing_oldest = Some(offsets);
        }
        let is_end_known = recorded.has_newest_entry && !recorded.is_unclean;
        if !is_end_known && missing.newest.last() >= Some(&synced_end) {
            let doubt = "its last segment is missing, and nothing says how many records it had";
            diagnosis.doubt.get_or_insert(doubt.into());
        }
        segments.extend(missing.newest.into_iter().map(|base| (base, None)));
        let is_journaled =
            |copy: &Bytes| Header::read(copy).map(Header::next_offset) >= Some(synced_end);
        let unjournaled_end = match copies.iter().any(is_journaled) {
            true => Offset::ZERO,
            false => synced_end,
        };
        split_wide_gaps(&mut segments, unjournaled_end)?;
        let is_compacted = partition.config.compact;
        let mut parts = Part::all(segments, &found, is_compacted, synced_end);

        let mut examination = Examination {
            check: self,
            diagnosis: &mut diagnosis,
            directory: &found,
            copies,
            point,
            index_interval: partition.config.index_interval_bytes,
            epochs: EpochCheck::open(&found)?,
            has_transactions: false,
        };
        for part in &mut parts {
            examination.segment(part)?;
        }
        if !found.names.is_empty() {
            examination.report_epochs(&parts);
        }
        let (copies, has_transactions) = (examination.copies, examination.has_transactions);
        for file in self.salvaging.unreadable_in(directory) {
            if parts.iter().all(|part| part.file.as_ref() != Some(&file)) {
                self.note(file.clone(), "gives read errors; a repair sets it aside");
                diagnosis.unreadable.push(file);
            }
        }
        if let Some(doubt) = diagnosis.doubt.clone() {
            self.observer.found(Finding::Doubt(directory.into(), doubt));
        }

        let is_transactional =
            |copy: &Bytes| Header::read(copy).is_some_and(Header::is_transactional);
        if diagnosis.loses_records() && (has_transactions || copies.iter().any(is_transactional)) {
            (diagnosis.markers, diagnosis.end_offset) = plan_markers(
                &found,
                &snapshot,
                &parts,
                &diagnosis,
                &copies,
                commits_undecided,
            )?;
        }
        for (producer, offsets) in diagnosis.markers.undecided.iter().cloned() {
            (self.observer).found(Finding::Undecided(directory.into(), producer, offsets));
        }
        if diagnosis.loses_records() && is_compacted {
            self.observer.found(Finding::OlderValues(directory.into()));
        }
        Ok(diagnosis)
    }
}

impl Examination<'_, '_> {
    fn segment(&mut self, part: &mut Part) -> io::Result<()> {
        let (directory, base_offset) = (self.directory.path, part.base_offset);
        let own_name = Kind::Log.path(directory, base_offset);
        let Some(path) = part.file.clone() else {
            let holes = vec![missing(base_offset..part.extent.end())];
            return self.report(part, &own_name, holes);
        };
        // A start scans from the snapshot's place, and cuts off nothing before that.
        let mut kept_size = 0;
        if let Extent::Active(synced_end) = &mut part.extent
            && path == own_name
        {
            let (point, rules) = (self.point, (self.index_interval, true));
            let kept = recovery::inspect(self.directory, part.listed, point, rules, |_| {})?;
            kept_size = kept.summary.size;
            let reached = recovery::reached(&kept)?;
            if reached > kept.summary.end_offset {
                *synced_end = reached.max(*synced_end);
            }
        }
        let walked = self.walk(part, &path)?;
        let (holes, first) = (&walked.holes, &walked.holes[0]);
        let is_whole = first.is_harmless(holes.len() == 1);
        let is_torn = matches!(part.extent, Extent::Active(_))
            && first.offsets.start >= self.point
            && (is_whole || kept_size <= first.bytes.start)
            && !self
                .check
                .salvaging
                .unreadable_in(directory)
                .contains(&path)
            && recovery::batches_following(self.copies.clone(), first.offsets.start).1
                >= part.extent.end();
        // Holes hide gaps, and one at the end explains a change of size.
        let last = &holes[holes.len() - 1];
        let objection = match part.extent {
            _ if is_whole => part.listed.objection(last.bytes.start, Some(walked.gaps)),
            Extent::Sealed(_) | Extent::Compacted(_) if last.offsets.is_empty() => {
                part.listed.objection(walked.size, None)
            }
            _ => None,
        };
        if let Some(reason) = objection {
            return self.report_unplaced(part, path, reason);
        } else if is_torn && (holes.len() > 1 || !first.is_blank) {
            self.check
                .note(path, "has a torn tail, which the next start sets aside");
        } else if is_whole || is_torn {
            for kind in &walked.wrong_indexes {
                self.check.note(kind.path(directory, base_offset), REBUILT);
            }
            if is_whole && !walked.wrong_indexes.is_empty() {
                self.diagnosis.misindexed.push(base_offset);
            }
        } else {
            self.report(part, &path, walked.holes)?;
        }
        Ok(())
    }

    fn walk(&mut self, part: &Part, path: &Path) -> io::Result<Walked> {
        let (directory, base_offset) = (self.directory.path, part.base_offset);
        let mut survey = part.survey(self.check.fs, path)?;
        let mut indexes = IndexCheck::open(self.directory, part.listed)?;
        let (size, mut done) = (survey.scanner.size(), 0);
        let (mut gaps, mut end_offset) = (Gaps::NONE, base_offset);
        while let Some((position, header)) = survey.next()? {
            indexes.see(position, &header);
            self.epochs.see(base_offset, position, &header);
            self.has_transactions |= header.is_transactional();
            gaps = gaps.and(end_offset, header.base_offset());
            end_offset = header.next_offset();
            if position - done >= 1 << 20 {
                self.check
                    .advance(position - std::mem::replace(&mut done, position));
            }
        }
        self.check.advance(size - done);
        self.check.totals.segments += 1;
        // A swap gets new indexes when it is completed.
        let is_swap = path != Kind::Log.path(directory, base_offset);
        let wrong = indexes.wrong(!matches!(part.extent, Extent::Active(_)));
        Ok(Walked {
            holes: survey.holes,
            wrong_indexes: wrong.filter(|_| !is_swap).collect(),
            gaps,
            size,
        })
    }

    fn report(&mut self, part: &Part, path: &Path, holes: Vec<Hole>) -> io::Result<()> {
        let copies = match part.extent {
            // A copy of a record that compaction has removed must not come back.
            Extent::Compacted(_) if part.file.is_some() => &[][..],
            _ => &self.copies,
        };
        let file = if_found(self.check.fs.open(path))?;
        let range = |hole| BadRange::new(hole, file.as_deref(), copies);
        let ranges: Vec<_> = holes.into_iter().map(range).collect::<io::Result<_>>()?;
        for (index, range) in ranges.iter().enumerate() {
            let hole = &range.hole;
            let damage = match part.listed.size == Some(hole.bytes.start) && part.file.is_some() {
                _ if hole.is_harmless(index + 1 == ranges.len()) => continue,
                // This one is as long as it ever was, so it is the next that is missing.
                true if hole.bytes.is_empty() => {
                    Damage::missing(Kind::Log.path(&path.with_file_name(""), hole.offsets.start))
                }
                _ => Damage::new(path, hole.bytes.start, hole.reason),
            };
            (self.check.observer).found(Finding::Damage(damage, range.gone().collect()));
        }
        self.diagnosis.segments.push(DamagedSegment {
            base_offset: part.base_offset,
            ranges,
            is_placed: true,
        });
        Ok(())
    }

    /// Any of the segment's gaps may be the damage, so each counts as bad.
    fn report_unplaced(
        &mut self,
        part: &mut Part,
        file: PathBuf,
        reason: &'static str,
    ) -> io::Result<()> {
        let (base_offset, end_offset) = (part.base_offset, part.extent.end());
        part.extent = Extent::Filled(end_offset);
        let mut survey = part.survey(self.check.fs, &file)?;
        while survey.next()?.is_some() {}
        let ranges = (survey.holes.into_iter()).map(|hole| BadRange::new(hole, None, &[]));
        self.diagnosis.segments.push(DamagedSegment {
            base_offset,
            ranges: ranges.collect::<io::Result<_>>()?,
            is_placed: false,
        });
        let damage = Damage::new(file, 0, reason);
        (self.check.observer).found(Finding::Unplaced(damage, base_offset..end_offset));
        Ok(())
    }

    fn report_epochs(&mut self, parts: &[Part]) {
        let Some((epochs, wrong_epochs)) = self.epochs.verdict() else {
            self.diagnosis.has_wrong_epoch_file = true;
            return self
                .check
                .note(self.directory.path.join(LEADER_EPOCHS), REBUILT);
        };
        self.diagnosis.epochs = epochs.clone();
        for &wrong in wrong_epochs {
            let part = parts.iter().find(|part| part.base_offset == wrong.segment);
            if let Some(file) = part.and_then(|part| part.file.clone()) {
                let damage = Damage::new(&file, wrong.position, WRONG_EPOCH);
                self.check
                    .observer
                    .found(Finding::Damage(damage, Vec::new()));
                self.diagnosis.wrong_epochs.push((file, wrong));
            }
        }
    }
}

fn missing(offsets: Range<Offset>) -> Hole {
    Hole {
        bytes: 0..0,
        offsets: offsets.start..offsets.end.max(offsets.start),
        reason: MISSING,
        is_blank: true,
    }
}
