//! Opens a partition's directory, new or old, cleanly closed or not, with blocking reads.
//!
//! A segment with a successor is whole, so only the last one can be torn, and only after its
//! newest snapshot. Its sound batches, followed by the journal's, are the log. If they end below
//! the recorded synced end, acknowledged data is damaged, and nothing is touched.

mod aborts;
mod epochs;
mod segment;
mod torn_tail;

use std::io;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;

use super::cleaner;
use super::damage::Met;
use super::directory::{Directory, Snapshot};
use super::epochs::Epochs;
use super::files;
use super::index::{self, Size};
use super::manifest::{Listed, Manifest};
use super::names::{DAMAGED, Kind, PartitionId, UNREPLAYED};
use super::producers::Producers;
use super::recovery_state::RecoveryState;
use super::scan::{Damage, Fault, Scanned, WRONG_EPOCH};
use super::segment::{Gaps, Summary};
use crate::batch::{self, Header};
use crate::config::TopicConfig;
use crate::host::disk::{Fs, is_shortage};
use crate::ids::Offset;
use crate::storage::flusher::Flusher;
use crate::storage::scan::{ENDS_BELOW_SYNCED, ENDS_EARLY};
use crate::storage::writer::Writer;
pub(super) use aborts::Indexes as AbortIndexes;
pub(super) use epochs::{EpochCheck, WrongEpoch};
use segment::Inspection;
pub(super) use segment::{inspect, open_sealed};
pub(super) use torn_tail::{reached, set_aside as set_tail_aside};

pub struct Recovered {
    pub segments: Vec<Summary>,
    pub start_offset: Offset,
    pub producers: Producers,
    pub writer: Writer,
    pub flusher: Flusher,
    pub epochs: Epochs,
    /// What `leader-epoch-checkpoint` holds.
    pub stored_epochs: Option<Epochs>,
    /// Batches to append, which follow the last segment's without a gap.
    pub replay: Vec<Bytes>,
    pub has_unreplayed_file: bool,
    pub is_manifest_outdated: bool,
    pub(super) damage: Met,
}

pub fn recover(
    fs: &dyn Fs,
    directory: &Path,
    id: PartitionId,
    config: &Arc<TopicConfig>,
    recorded: RecoveryState,
) -> Result<Recovered, Fault> {
    let mut found = Directory::claim(fs, directory, id.topic)?;
    if let Some(doubt) = found.doubt()? {
        let advice = "run `skidway verify --repair`";
        return Err(io::Error::other(format!("{doubt}; {advice}")).into());
    }
    cleaner::finish_swaps(&mut found, config.index_interval_bytes)?;
    let mut bases = found.offsets_of(Kind::Log);
    (found.check_complete(&bases, &recorded)).map_err(Fault::Damage)?;
    let manifest = found.manifest.whole();
    let (checkpoint, mut journaled) = (recorded.checkpoint, recorded.journaled);
    if bases.is_empty() {
        bases.push(checkpoint.start_offset.max(Offset::ZERO));
        files::create_segment(fs, directory, bases[0], config.segment_index_bytes)?;
    }
    journaled.extend(found.unreplayed()?);

    let interval = config.index_interval_bytes;
    let mut damage = Met {
        is_marked: found.has(DAMAGED),
        ..Met::default()
    };
    let mut segments = Vec::with_capacity(bases.len());
    for pair in bases.windows(2) {
        let (summary, is_short) = segment::open_sealed(&found, pair[0]..pair[1], interval)?;
        if is_short && summary.end_offset > checkpoint.start_offset {
            damage.segments.push(summary.base_offset);
        }
        segments.push(summary);
    }
    let is_damaged = damage.is_marked || !damage.segments.is_empty();
    // A repair needs the abort index of a segment that is missing.
    for kind in [Kind::Index, Kind::TimeIndex, Kind::TxnIndex] {
        for base in found.offsets_of(kind) {
            if !is_damaged && bases.binary_search(&base).is_err() {
                fs.remove(&kind.path(directory, base))?;
            }
        }
    }

    let mut snapshots = found.offsets_of(Kind::Snapshot);
    let snapshot = load_snapshot(&found, &mut snapshots)?;
    let loaded = AbortIndexes::load(&found, &bases, &snapshot)?;
    let (point, mut producers) = (snapshot.offset, snapshot.producers);
    if point < bases[0] {
        // The batches that would bring the snapshot up to date have been deleted.
        producers = Producers::default();
    }
    let has_stale_snapshot = loaded.is_none();
    let mut aborts = loaded.map_or_else(|| AbortIndexes::rebuild(&found, &bases, point), Ok)?;
    let mut has_transactions =
        producers.has_open_transactions() || !found.offsets_of(Kind::TxnIndex).is_empty();
    let mut unsnapshotted_bytes = 0;
    let mut remember = |batch: &Scanned| {
        let header = batch.header;
        if header.base_offset() >= point {
            aborts.extend(producers.observe(header, batch.bytes, header.base_offset()));
            producers.forget_markers_below(checkpoint.high_watermark);
            has_transactions |= header.is_transactional();
            unsnapshotted_bytes += header.size() as u64;
        }
    };
    let mut skipped = None;
    for summary in segments.iter().filter(|summary| summary.end_offset > point) {
        let offsets = summary.base_offset..summary.end_offset;
        skipped = skipped.or(scan_batches(&found, offsets, &mut remember)?);
    }

    let mut epoch_check = EpochCheck::open(&found)?;
    let active_base = bases[bases.len() - 1];
    if recorded.is_unclean {
        // The crash may have come between a failed write and its clean-up.
        (fs.open(&Kind::Log.path(directory, active_base))?).forget_cached();
    }
    let active = Listed {
        gaps: manifest.map_or(Some(Gaps::NONE), |it| it.listed(active_base).gaps),
        ..found.listed(active_base)
    };
    let active = segment::inspect(&found, active, point, (interval, true), |batch| {
        remember(batch);
        epoch_check.see(active_base, batch.position, batch.header);
    })?;
    if let Some((_, [wrong, ..])) = epoch_check.verdict() {
        tracing::error!("{}", active.scanner.damage(wrong.position, WRONG_EPOCH));
        damage.segments.push(active_base);
    }

    damage.has_skipped = skipped.is_some();
    // What lies behind the damage may be a marker, and without it aborted records would be read.
    if let Some(damage) = skipped.filter(|_| has_transactions) {
        return Err(Fault::Damage(damage));
    }

    let (replay, end_offset) = batches_following(journaled, active.summary.end_offset);
    if end_offset < checkpoint.synced_end.max(point).max(reached(&active)?) {
        let short = (active.scanner).damage(active.summary.size, ENDS_BELOW_SYNCED);
        return Err(active.stopped.map_or(short, Fault::Damage));
    }
    let active = reopen_active(&found, active, config, point, recorded.is_unclean)?;
    segments.push(active);
    aborts.store(&found, &mut segments)?;

    let epochs = match epoch_check.verdict() {
        Some((epochs, _)) => epochs.clone(),
        None => epochs::rebuild(&found, &segments)?,
    };
    let listed = segments.iter().map(Listed::of).collect();
    let current = Manifest::new(id.topic, listed, &epochs, Offset::ZERO);
    let is_manifest_outdated = match manifest {
        Some(old) => !old.vouches_for(&epochs) || !old.holds_for(&found, &current, point)?,
        None => segments.iter().any(|summary| summary.size > 0),
    };
    let has_manifest = manifest.is_some() || is_manifest_outdated;
    let mut flusher = Flusher::new(snapshots, unsnapshotted_bytes);
    if has_stale_snapshot {
        flusher.outdate_snapshot();
    }
    Ok(Recovered {
        epochs,
        is_manifest_outdated,
        start_offset: checkpoint.start_offset.min(end_offset).max(bases[0]),
        segments,
        producers,
        writer: Writer::new(found.identity == Some(id.topic), has_manifest),
        flusher,
        stored_epochs: epoch_check.stored,
        replay,
        has_unreplayed_file: found.has(UNREPLAYED),
        damage,
    })
}

/// The newest sound snapshot. Unsound ones are removed, also from `snapshots`.
fn load_snapshot(directory: &Directory, snapshots: &mut Vec<Offset>) -> io::Result<Snapshot> {
    while let Some(&offset) = snapshots.last() {
        let path = Kind::Snapshot.path(directory.path, offset);
        match directory.snapshot(offset)? {
            Ok(snapshot) => return Ok(snapshot),
            Err(error) => tracing::warn!("{}: {error}; rebuilt from the log", path.display()),
        }
        directory.fs.remove(&path)?;
        snapshots.pop();
    }
    Ok(Snapshot::default())
}

/// Shows `visit` a segment's batches up to the end of `offsets`, or up to damage, which it gives.
fn scan_batches(
    found: &Directory,
    offsets: Range<Offset>,
    visit: &mut impl FnMut(&Scanned),
) -> io::Result<Option<Damage>> {
    let (mut scanner, mut reached) = (found.scanner(offsets.start)?, offsets.start);
    while reached < offsets.end {
        match scanner.next() {
            Ok(Some(batch)) if batch.header.next_offset() <= offsets.end => {
                reached = batch.header.next_offset();
                visit(&batch);
            }
            Ok(Some(_)) => break,
            Ok(None) => return Ok(Some(Damage::new(&scanner.path, scanner.size(), ENDS_EARLY))),
            Err(fault) => return fault.into_damage().map(Some),
        }
    }
    Ok(None)
}

/// The batches that continue a log from `offset` without a gap, and where they end.
pub fn batches_following(mut batches: Vec<Bytes>, mut offset: Offset) -> (Vec<Bytes>, Offset) {
    batches.sort_by_key(|batch| Header::read(batch).map(Header::base_offset));
    batches.retain(|batch| match Header::read(batch) {
        Some(header) if header.base_offset() == offset && batch::crc_matches(batch) => {
            offset = header.next_offset();
            true
        }
        _ => false,
    });
    (batches, offset)
}

/// Cuts the last segment to its sound batches, syncs them, and makes its indexes match.
fn reopen_active(
    found: &Directory,
    active: Inspection,
    config: &TopicConfig,
    point: Offset,
    is_unclean: bool,
) -> io::Result<Summary> {
    let (fs, directory, mut summary) = (found.fs, found.path, active.summary);
    let (base, size) = (summary.base_offset, summary.size);
    if let Some(torn) = &active.stopped {
        match torn_tail::set_aside(fs, active.scanner.file(), torn) {
            Err(error) if is_shortage(&error) => {
                let file = torn.file.display();
                tracing::warn!("no room for a copy of the torn tail of {file}: {error}");
            }
            other => other?,
        }
    }
    // A clean shutdown says nothing of a partition that was offline in that run.
    if active.stopped.is_some() || size > 0 && (is_unclean || point < summary.end_offset) {
        files::trim_segment(fs, directory, base, size)?;
    }
    let index = &mut summary.index;
    let is_stored = index.offsets.pending.is_empty() && index.times.pending.is_empty();
    // Indexes grow by themselves, so preallocating them is not worth changing two files.
    let may_be_closed = !is_unclean && is_stored && active.had_indexes;
    if may_be_closed && segment::has_closed_indexes(found, base, index)? {
        return Ok(summary);
    }
    let was_short = (index.offsets.pending.first()).is_some_and(|entry| entry.offset < point);
    if was_short || !active.had_indexes {
        segment::log_rebuilt(directory, base);
    }
    if !active.had_indexes {
        index::discard(fs, directory, base)?;
    }
    index.write(
        fs,
        directory,
        Size::Preallocated(config.segment_index_bytes),
    )?;
    index.mark_all_stored();
    Ok(summary)
}
