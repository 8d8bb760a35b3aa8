//! Learns from every byte of a partition what it holds, and what must be mended.

use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use super::aborts;
use super::swaps::Swaps;
use super::walk::{Ending, walk};
use crate::host::disk::{Fs, if_found};
use crate::ids::{LeaderEpoch, Offset, ProducerId, Timestamp};
use crate::storage::aborts::Aborted;
use crate::storage::directory::Directory;
use crate::storage::epochs::Epochs;
use crate::storage::index::Indexer;
use crate::storage::names::{Kind, LOST, UNREPLAYED};
use crate::storage::producers::Producers;
use crate::storage::recovery_state::RecoveryState;
use crate::storage::scan::{Damage, WRONG_EPOCH};
use crate::storage::segment::Summary;

/// The most offsets that one segment can span.
const SPAN_MAX: i64 = i32::MAX as i64;
/// A wider gap is taken for a wrong file name.
const GAP_MAX: i64 = 1000 * SPAN_MAX;
/// No broker has issued an id this high, and none could go on from one that a client made up.
const PRODUCER_ID_MAX: ProducerId = ProducerId(1 << 62);

#[derive(Default)]
pub struct Examined {
    pub directory: PathBuf,
    pub offsets: Range<Offset>,
    pub bytes: u64,
    /// The highest that the directory knows of.
    pub leader_epoch: LeaderEpoch,
    /// Above every id in the log.
    pub next_producer_id: ProducerId,
    pub has_open_transactions: bool,
    /// The time from which retention counts for the first segment that has records.
    pub oldest_segment_ms: Option<Timestamp>,
    /// The first run of offsets that is missing between two segments.
    pub first_gap: Option<Range<Offset>>,
    pub(super) index_interval: u32,
    pub(super) swaps: Swaps,
    pub(super) segments: Vec<Segment>,
    /// Skidway wants a segment's batches to reach the next segment, and Kafka's cleaner does not
    /// see to that. Each of these becomes a segment of one empty batch, in this leader epoch.
    pub(super) fillers: Vec<(Range<Offset>, LeaderEpoch)>,
    /// Skidway takes a skip in the last segment for a torn tail, so another must follow it.
    pub(super) needs_roll: bool,
    /// What `leader-epoch-checkpoint` should hold, if it is wrong.
    pub(super) epochs: Option<Epochs>,
}

pub(super) struct Segment {
    pub base_offset: Offset,
    pub size: u64,
    pub ending: Ending,
    pub has_right_indexes: bool,
    /// What `.txnindex` should hold, if it is wrong.
    pub aborts: Option<Vec<Aborted>>,
}

impl Examined {
    /// The file and position of an unfinished write.
    pub fn torn_tail(&self) -> Option<(&Path, u64)> {
        match &self.segments.last()?.ending {
            Ending::Torn(torn) => Some((&torn.file, torn.position)),
            _ => None,
        }
    }
}

/// What is carried from one segment to the next.
struct Examination<'a> {
    directory: &'a Directory<'a>,
    found: Examined,
    producers: Producers,
    stored_epochs: Epochs,
    epochs: Epochs,
    are_epochs_right: bool,
    advance: &'a mut dyn FnMut(u64),
}

/// Fails for what a start of either broker would lose or could not serve. A missing directory is an
/// empty log. `advance` is told of the bytes as they are read.
pub fn examine(
    fs: &dyn Fs,
    directory: &Path,
    recorded: &RecoveryState,

    index_interval: u32,
    advance: &mut dyn FnMut(u64),
) -> Result<Examined> {
    let (shown, checkpoint) = (directory.display(), recorded.checkpoint);
    let unreadable = || format!("cannot read {shown}");
    let files = Directory::read(fs, directory).with_context(unreadable)?;
    ensure!(
        !files.has(UNREPLAYED),
        "{shown} has records in {UNREPLAYED} that its segments lack; \
         run `skidway verify --repair`, and then start and stop Skidway"
    );
    ensure!(
        !files.has(LOST) && recorded.doubt.is_none(),
        "{shown} may have lost records; run `skidway verify`"
    );
    let text = files.epochs_text().with_context(unreadable)?;
    let stored_epochs = Epochs::parse(&text);
    let mut examination = Examination {
        directory: &files,
        found: Examined {
            directory: directory.into(),
            offsets: checkpoint.start_offset..checkpoint.start_offset,
            index_interval,
            swaps: Swaps::among(&files.names),
            ..Examined::default()
        },
        producers: Producers::default(),
        are_epochs_right: stored_epochs.is_some() || text.is_empty(),
        stored_epochs: stored_epochs.unwrap_or_default(),
        epochs: Epochs::default(),
        advance,
    };
    let segments = examination.list_segments()?;
    let bases = Vec::from_iter(segments.iter().map(|segment| segment.0));
    // Kafka's checkpoint does not keep up with its retention.
    if files.manifest.whole().is_some() || recorded.has_newest_entry {
        files.check_complete(&bases, recorded)?;
    }
    for (index, (base_offset, path)) in segments.iter().enumerate() {
        let successor = segments.get(index + 1).map(|next| next.0);
        examination.segment(path, *base_offset, successor)?;
    }

    let mut found = examination.found;
    let synced_end = checkpoint.synced_end.max(checkpoint.start_offset);
    if let Some(Ending::Torn(torn)) = found.segments.last().map(|last| &last.ending) {
        ensure!(
            recorded.is_unclean && found.offsets.end >= synced_end,
            "{torn}"
        );
    }
    ensure!(
        found.offsets.end >= synced_end,
        "{shown} is damaged: its records end at offset {}, and were synced up to {synced_end}",
        found.offsets.end
    );
    let first_base = segments.first().map_or(Offset::ZERO, |s| s.0);
    found.offsets.start = checkpoint.start_offset.max(first_base);
    found.needs_roll |= segments.is_empty();
    found.has_open_transactions = examination.producers.has_open_transactions();
    let stored_epoch = examination.stored_epochs.epoch_at(Offset::MAX);
    found.leader_epoch = found.leader_epoch.max(stored_epoch.unwrap_or_default());
    found.epochs = (!examination.are_epochs_right).then_some(examination.epochs);
    Ok(found)
}

impl Examination<'_> {
    /// The files that make up the log once the swaps are settled, in order.
    fn list_segments(&mut self) -> Result<Vec<(Offset, PathBuf)>> {
        let (directory, mut swaps) = (self.directory, Vec::new());
        for (base_offset, name) in Vec::from_iter(self.found.swaps.segments()) {
            let (mut offsets, path) = (base_offset..base_offset, directory.path.join(name));
            let ending = walk(directory.fs, &path, base_offset, |header, _| {
                offsets.end = header.next_offset();
                Ok(())
            })?;
            if let Ending::Torn(damage) = ending {
                bail!(damage);
            }
            for old in directory.covered_by(&offsets) {
                self.found.swaps.replace(old, &directory.names);
            }
            swaps.push(offsets);
        }
        Ok(directory.segments(&swaps))
    }

    fn segment(
        &mut self,
        path: &Path,
        base_offset: Offset,
        successor: Option<Offset>,
    ) -> Result<()> {
        let (fs, interval) = (self.directory.fs, self.found.index_interval);
        let mut summary = Summary::empty(base_offset, Timestamp::ZERO);
        let (mut skips, mut aborted) = (false, Vec::new());
        let manifest = self.directory.manifest.whole();
        let vouched = manifest.filter(|manifest| manifest.vouches_for(&self.stored_epochs));
        let vouched_end = vouched.map_or(Offset::ZERO, |manifest| manifest.epochs.0);
        let damage = |position, reason| Damage::new(path, position, reason);
        let ending = walk(fs, path, base_offset, |header, bytes| {
            if header.base_offset() < vouched_end && !self.stored_epochs.agrees_with(header) {
                bail!(damage(summary.size, WRONG_EPOCH));
            }
            skips |= header.base_offset() != summary.end_offset;
            summary.add(header, header.base_offset(), interval);
            self.see_epoch(header.leader_epoch(), header.base_offset());
            if header.producer_id() < PRODUCER_ID_MAX {
                let next = &mut self.found.next_producer_id;
                *next = (header.producer_id() + 1).max(*next);
            }
            (self.advance)(bytes.len() as u64);
            aborted.extend(self.producers.follow_transaction(header, bytes));
            Ok(())
        })?;
        let is_swapped = self.found.swaps.concerns(base_offset);
        let listed = self.directory.listed(base_offset);
        if !is_swapped && let Some(reason) = listed.objection(summary.size, summary.gaps) {
            bail!(damage(0, reason));
        }
        match (successor, &ending) {
            (Some(_), Ending::Torn(damage)) => bail!("{damage}"),
            (Some(next), _) => self.fill(path, summary.end_offset..next)?,
            (None, _) => self.found.needs_roll = skips,
        }
        if summary.index.largest.timestamp.is_some() {
            (self.found.oldest_segment_ms).get_or_insert(summary.newest_ms());
        }
        self.found.bytes += summary.size;
        self.found.offsets.end = summary.end_offset;

        let directory = &self.found.directory;
        let mut has_right_indexes = !is_swapped;
        summary.index.index_largest_timestamp();
        for (kind, expected) in index_files(&summary.index) {
            has_right_indexes &= holds(fs, &kind.path(directory, base_offset), &expected)?;
        }
        let are_aborts_right =
            !is_swapped && aborts::are_listed(&aborted, self.directory, &summary)?;
        self.found.segments.push(Segment {
            base_offset,
            size: summary.size,
            ending,
            has_right_indexes,
            aborts: (!are_aborts_right).then_some(aborted),
        });
        Ok(())
    }

    fn see_epoch(&mut self, epoch: LeaderEpoch, offset: Offset) {
        if epoch.is_some() {
            self.epochs.observe(epoch, offset);
            self.found.leader_epoch = self.found.leader_epoch.max(epoch);
            self.are_epochs_right &= self.stored_epochs.epoch_at(offset) == Some(epoch);
        }
    }

    fn fill(&mut self, before: &Path, gap: Range<Offset>) -> Result<()> {
        ensure!(
            (0..=GAP_MAX).contains(&gap.end.since(gap.start)),
            "{} is damaged: its records end at offset {}, and the next segment starts at {}",
            before.display(),
            gap.start,
            gap.end
        );
        let starts = (gap.start.0..gap.end.0).step_by(SPAN_MAX as usize);
        for start in starts.map(Offset) {
            self.found.first_gap.get_or_insert(gap.clone());
            let stored = self.stored_epochs.epoch_at(start);
            let epoch = self.found.leader_epoch.max(stored.unwrap_or_default());
            self.see_epoch(epoch, start);
            let end = gap.end.min(start.saturating_add(SPAN_MAX));
            self.found.fillers.push((start..end, epoch));
        }
        Ok(())
    }
}

/// The contents of a closed segment's two indexes.
pub(super) fn index_files(index: &Indexer) -> [(Kind, Vec<u8>); 2] {
    let (times, offsets) = (index.times.encode(), index.offsets.encode());
    [(Kind::TimeIndex, times), (Kind::Index, offsets)]
}

fn holds(fs: &dyn Fs, path: &Path, expected: &[u8]) -> Result<bool> {
    let compare = || -> io::Result<bool> {
        let size = if_found(fs.open(path).and_then(|file| file.size()))?;
        Ok(size == Some(expected.len() as u64)
            && fs.read(path, u64::MAX)?.as_deref() == Some(expected))
    };
    compare().with_context(|| format!("cannot read {}", path.display()))
}
