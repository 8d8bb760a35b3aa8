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
use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;

use super::cleaner;
use super::directory::{Directory, Snapshot};
use super::epochs::Epochs;
use super::files;
use super::index::{self, Size};
use super::leftovers::Leftovers;
use super::manifest::{Listed, Manifest};
use super::names::{DAMAGED, Kind, PartitionId, UNREPLAYED};
use super::producers::Producers;
use super::scan::{Damage, Fault, Scanned, Scanner, WRONG_EPOCH};
use super::segment::{Gaps, Summary};
use crate::batch::{self, Header};
use crate::config::TopicConfig;
use crate::host::disk::{Fs, is_shortage};
use crate::ids::Offset;
pub(super) use aborts::Indexes as AbortIndexes;
pub(super) use epochs::{EpochCheck, WrongEpoch};
use segment::Inspection;
pub(super) use segment::inspect;
pub(super) use torn_tail::{reached, set_aside as set_tail_aside};

pub struct Recovered {
    pub segments: Vec<Summary>,
    pub start_offset: Offset,
    pub producers: Producers,
    pub snapshots: Vec<Offset>,
    pub unsnapshotted_bytes: u64,
    pub epochs: Epochs,
    /// What `leader-epoch-checkpoint` holds.
    pub stored_epochs: Option<Epochs>,
    pub has_identity: bool,
    /// Batches to append, which follow the last segment's without a gap.
    pub replay: Vec<Bytes>,
    pub has_unreplayed_file: bool,
    pub has_stale_seals: bool,
    pub has_manifest: bool,
    pub is_manifest_outdated: bool,
    /// Some records before the last segment cannot be read.
    pub is_damaged: bool,
}

pub fn recover(
    fs: &dyn Fs,
    directory: &Path,
    id: PartitionId,
    config: &Arc<TopicConfig>,
    leftovers: Leftovers,
) -> Result<Recovered, Fault> {
    let mut found = Directory::claim(fs, directory, id.topic)?;
    if let Some(doubt) = found.doubt()? {
        let advice = "stop the broker and run `skidway verify --repair`";
        return Err(io::Error::other(format!("{doubt}; {advice}")).into());
    }
    cleaner::finish_swaps(&mut found, config.index_interval_bytes)?;
    let mut bases = found.offsets_of(Kind::Log);
    (found.check_complete(&bases, &leftovers)).map_err(Fault::Damage)?;
    let manifest = found.manifest.whole();
    let Leftovers {
        marks,
        mut journaled,
        is_unclean,
        ..
    } = leftovers;
    if bases.is_empty() {
        bases.push(marks.start_offset.max(Offset::ZERO));
        files::create_segment(fs, directory, bases[0], config.segment_index_bytes)?;
    }
    journaled.extend(found.unreplayed()?);

    let interval = config.index_interval_bytes;
    let mut is_damaged = found.has(DAMAGED);
    let mut segments = Vec::with_capacity(bases.len());
    for pair in bases.windows(2) {
        let (summary, is_short) =
            segment::open_sealed(fs, directory, found.listed(pair[0]), pair[1], interval)?;
        is_damaged |= is_short && summary.end_offset > marks.start_offset;
        segments.push(summary);
    }
    // A repair needs the abort index of a segment that is missing.
    for kind in [Kind::Index, Kind::TimeIndex, Kind::TxnIndex] {
        let mut orphans = found
            .offsets_of(kind)
            .into_iter()
            .filter(|base| !is_damaged && bases.binary_search(base).is_err());
        orphans.try_for_each(|base| fs.remove(&kind.path(directory, base)))?;
    }

    let mut snapshots = found.offsets_of(Kind::Snapshot);
    let Snapshot {
        offset: point,
        mut producers,
        seals,
    } = load_snapshot(&found, &mut snapshots)?;
    if point < bases[0] {
        // The batches that would bring the snapshot up to date have been deleted.
        producers = Producers::default();
    }
    let abort_files = found.offsets_of(Kind::TxnIndex);
    let sealed = AbortIndexes::load(fs, directory, (&bases, &abort_files), (&seals, point))?;
    let has_stale_seals = sealed.is_none();
    let mut aborts =
        sealed.map_or_else(|| AbortIndexes::rebuild(fs, directory, &bases, point), Ok)?;
    let mut has_transactions = producers.has_open_transactions() || !abort_files.is_empty();
    let mut unsnapshotted_bytes = 0;
    let mut remember = |batch: &Scanned| {
        let header = batch.header;
        if header.base_offset() >= point {
            aborts.extend(producers.observe(header, batch.bytes, header.base_offset()));
            producers.forget_markers_below(marks.high_watermark);
            has_transactions |= header.is_transactional();
            unsnapshotted_bytes += header.size() as u64;
        }
    };
    let mut skipped = None;
    for summary in segments.iter().filter(|summary| summary.end_offset > point) {
        let (base, end) = (summary.base_offset, summary.end_offset);
        skipped = skipped.or(scan_batches(fs, directory, base, end, &mut remember)?);
    }

    let mut epoch_check = EpochCheck::open(&found)?;
    let active_base = bases[bases.len() - 1];
    let active = Listed {
        gaps: manifest.map_or(Some(Gaps::NONE), |it| it.listed(active_base).gaps),
        ..found.listed(active_base)
    };
    let active = segment::inspect(fs, directory, active, point, (interval, true), |batch| {
        remember(batch);
        epoch_check.see(active_base, batch.position, batch.header);
    })?;
    if let Some((_, [stray, ..])) = epoch_check.verdict() {
        tracing::error!("{}", active.scanner.damage(stray.position, WRONG_EPOCH));
        is_damaged = true;
    }

    is_damaged |= skipped.is_some();
    // What lies behind the damage may be a marker, and without it aborted records would be read.
    if let Some(damage) = skipped.filter(|_| has_transactions) {
        return Err(Fault::Damage(damage));
    }

    let (replay, end_offset) = batches_following(journaled, active.summary.end_offset);
    if end_offset < marks.synced_end.max(point).max(reached(&active)?) {
        let short = active.scanner.damage(
            active.summary.size,
            "acknowledged records are missing from there on",
        );
        return Err(active.stopped.map_or(short, Fault::Damage));
    }
    segments.push(reopen_active(
        fs, directory, active, config, point, is_unclean,
    )?);
    aborts.store(fs, directory, &mut segments, &abort_files)?;

    let epochs = match epoch_check.verdict() {
        Some((epochs, _)) => epochs.clone(),
        None => epochs::rebuild(fs, directory, &segments)?,
    };
    let current = Manifest::new(
        id.topic,
        segments.iter().map(Listed::of).collect(),
        &epochs,
        Offset::ZERO,
    );
    let is_manifest_outdated = match manifest {
        Some(old) => !old.vouches_for(&epochs) || !old.holds_for(fs, directory, &current, point)?,
        None => segments.iter().any(|summary| summary.size > 0),
    };
    Ok(Recovered {
        epochs,
        has_manifest: manifest.is_some() || is_manifest_outdated,
        is_manifest_outdated,
        start_offset: marks.start_offset.min(end_offset).max(bases[0]),
        segments,
        producers,
        snapshots,
        unsnapshotted_bytes,
        stored_epochs: epoch_check.stored,
        has_identity: found.identity == Some(id.topic),
        replay,
        has_unreplayed_file: found.has(UNREPLAYED),
        has_stale_seals,
        is_damaged,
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

/// Shows `visit` a segment's batches up to `end_offset`, or up to damage, which it gives.
fn scan_batches(
    fs: &dyn Fs,
    directory: &Path,
    base_offset: Offset,
    end_offset: Offset,
    visit: &mut impl FnMut(&Scanned),
) -> io::Result<Option<Damage>> {
    let mut scanner = Scanner::open(fs, directory, base_offset)?;
    let mut reached = base_offset;
    while reached < end_offset {
        match scanner.next() {
            Ok(Some(batch)) if batch.header.next_offset() <= end_offset => {
                reached = batch.header.next_offset();
                visit(&batch);
            }
            Ok(Some(_)) => break,
            Ok(None) => {
                return Ok(Some(Damage {
                    file: Kind::Log.path(directory, base_offset),
                    position: scanner.size(),
                    reason: "records are missing from the end of the file",
                }));
            }
            Err(Fault::Damage(damage)) => return Ok(Some(damage)),
            Err(Fault::Io(error)) => return Err(error),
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

/// Cuts the last segment to its sound batches, syncs them, and preallocates its indexes.
fn reopen_active(
    fs: &dyn Fs,
    directory: &Path,
    active: Inspection,
    config: &TopicConfig,
    point: Offset,
    is_unclean: bool,
) -> io::Result<Summary> {
    let Inspection {
        mut summary,
        scanner,
        stopped,
        had_indexes,
    } = active;
    if let Some(torn) = &stopped {
        match torn_tail::set_aside(fs, scanner.file(), torn) {
            Err(error) if is_shortage(&error) => warn_uncopied(torn, &error),
            other => other?,
        }
    }
    // A clean shutdown says nothing of a partition that was offline in that run.
    if stopped.is_some() || summary.size > 0 && (is_unclean || point < summary.end_offset) {
        files::trim_segment(fs, directory, &summary)?;
    }
    let was_short = summary
        .index
        .offsets
        .pending
        .first()
        .is_some_and(|entry| entry.offset < point);
    if was_short || !had_indexes {
        segment::log_rebuilt(directory, summary.base_offset);
    }
    if !had_indexes {
        index::discard(fs, directory, summary.base_offset)?;
    }
    summary.index.write(
        fs,
        directory,
        summary.base_offset,
        Size::Preallocated(config.segment_index_bytes),
    )?;
    summary.index.mark_all_stored();
    Ok(summary)
}

fn warn_uncopied(torn: &Damage, error: &io::Error) {
    tracing::warn!(
        "no room for a copy of the torn tail of {}: {error}",
        torn.file.display()
    );
}
