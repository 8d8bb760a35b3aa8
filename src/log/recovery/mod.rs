//! Opens a partition's directory, new or old, cleanly closed or not, with blocking reads.
//!
//! A segment with a successor is whole, so only the last one can be torn, and only after its
//! newest snapshot. Its sound batches, followed by the journal's, are the log. If they end below
//! the recorded synced end, acknowledged data is damaged, and nothing is touched.

mod aborts;
mod segment;
mod torn_tail;

use std::io;
use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;

use super::aborts::Seal;
use super::checkpoint::Marks;
use super::disk::{Fs, if_found, is_shortage};
use super::epochs::Epochs;
use super::files;
use super::index::{self, Size};
use super::names::{DAMAGED, Kind, LEADER_EPOCHS, PartitionId, UNREPLAYED};
use super::producers::Producers;
use super::scan::{Damage, Fault, Scanned, Scanner};
use super::segment::Summary;
use crate::batch::{self, Header};
use crate::config::TopicConfig;
pub(super) use aborts::Indexes as AbortIndexes;
use segment::Inspection;
pub(super) use segment::inspect;
pub(super) use torn_tail::set_aside as set_tail_aside;

pub const MAX_SNAPSHOT_BYTES: u64 = 256 << 20;
pub const MAX_EPOCHS_BYTES: u64 = 16 << 20;
const MAX_UNREPLAYED_BYTES: u64 = 4 << 30;

/// What the broker's own files say of one partition.
#[derive(Clone, Default)]
pub struct Leftovers {
    pub marks: Marks,
    /// Its batches in the journals, in any order. The segments may have them too.
    pub journaled: Vec<Bytes>,
    /// Whether the last run ended without syncing everything.
    pub is_unclean: bool,
}

pub struct Recovered {
    pub segments: Vec<Summary>,
    pub start_offset: i64,
    pub producers: Producers,
    pub snapshots: Vec<i64>,
    pub unsnapshotted_bytes: u64,
    pub epochs: Epochs,
    /// What `leader-epoch-checkpoint` holds.
    pub stored_epochs: Option<Epochs>,
    pub has_identity: bool,
    /// Batches to append, which follow the last segment's without a gap.
    pub replay: Vec<Bytes>,
    pub has_unreplayed_file: bool,
    pub has_stale_seals: bool,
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
    let Leftovers {
        marks,
        mut journaled,
        is_unclean,
    } = leftovers;
    let (mut names, has_identity) = claim_directory(fs, directory, id)?;
    super::cleaner::finish_swaps(fs, directory, config.index_interval_bytes, &mut names)?;
    let offsets_of = |kind: Kind| {
        let mut offsets: Vec<i64> = names.iter().filter_map(|name| kind.parse(name)).collect();
        offsets.sort_unstable();
        offsets
    };
    let mut bases = offsets_of(Kind::Log);
    if bases.is_empty() {
        bases.push(marks.start_offset.max(0));
        files::create_segment(fs, directory, bases[0], config.segment_index_bytes)?;
    }
    for kind in [Kind::Index, Kind::TimeIndex, Kind::TxnIndex] {
        let mut orphans = offsets_of(kind)
            .into_iter()
            .filter(|base| bases.binary_search(base).is_err());
        orphans.try_for_each(|base| fs.remove(&kind.path(directory, base)))?;
    }
    let has_unreplayed_file = names.iter().any(|name| name == UNREPLAYED);
    if has_unreplayed_file {
        journaled.extend(read_unreplayed(fs, directory)?);
    }

    let interval = config.index_interval_bytes;
    let mut is_damaged = names.iter().any(|name| name == DAMAGED);
    let mut segments = Vec::with_capacity(bases.len());
    for pair in bases.windows(2) {
        let (summary, is_short) = segment::open_sealed(fs, directory, pair[0], pair[1], interval)?;
        is_damaged |= is_short && summary.end_offset > marks.start_offset;
        segments.push(summary);
    }

    let mut snapshots = offsets_of(Kind::Snapshot);
    let (mut producers, seals) = load_snapshot(fs, directory, &mut snapshots)?;
    let point = snapshots.last().copied().unwrap_or(0);
    if point < bases[0] {
        // The batches that would bring the snapshot up to date have been deleted.
        producers = Producers::default();
    }
    let abort_files = offsets_of(Kind::TxnIndex);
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

    let stored_epochs = fs
        .read(&directory.join(LEADER_EPOCHS), MAX_EPOCHS_BYTES)?
        .and_then(|text| Epochs::parse(&text));
    let mut epochs = stored_epochs.clone();
    let active_base = bases[bases.len() - 1];
    let active = segment::inspect(
        fs,
        directory,
        active_base,
        point,
        (interval, true),
        |batch| {
            remember(batch);
            let header = batch.header;
            epochs.take_if(|epochs| {
                epochs.epoch_at(header.base_offset()) != Some(header.leader_epoch())
            });
        },
    )?;

    is_damaged |= skipped.is_some();
    // What lies behind the damage may be a marker, and without it aborted records would be read.
    if let Some(damage) = skipped.filter(|_| has_transactions) {
        return Err(Fault::Damage(damage));
    }

    let (replay, end_offset) = batches_following(journaled, active.summary.end_offset);
    if end_offset < marks.synced_end.max(point) {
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

    Ok(Recovered {
        epochs: epochs.map_or_else(|| rebuild_epochs(fs, directory, &segments), Ok)?,
        start_offset: marks.start_offset.min(end_offset).max(bases[0]),
        segments,
        producers,
        snapshots,
        unsnapshotted_bytes,
        stored_epochs,
        has_identity,
        replay,
        has_unreplayed_file,
        has_stale_seals,
        is_damaged,
    })
}

/// Makes sure that the directory exists and is not another topic's. Gives the names in it, and
/// whether it has its `partition.metadata`.
pub fn claim_directory(
    fs: &dyn Fs,
    directory: &Path,
    id: PartitionId,
) -> io::Result<(Vec<String>, bool)> {
    if if_found(fs.list(directory))?.is_some() {
        let identity = files::read_identity(fs, directory)?;
        if identity.is_none_or(|topic| topic == id.topic) {
            let names = fs.list(directory)?.into_iter().map(|entry| entry.name);
            return Ok((names.collect(), identity.is_some()));
        }
        let renamed = files::set_aside(fs, directory, files::STRAY_SUFFIX)?;
        tracing::warn!(
            "{} belongs to another topic; moved to {}",
            directory.display(),
            renamed.display()
        );
    }
    fs.create_directory(directory)?;
    Ok((Vec::new(), false))
}

pub fn read_unreplayed(fs: &dyn Fs, directory: &Path) -> io::Result<Vec<Bytes>> {
    let content = fs
        .read(&directory.join(UNREPLAYED), MAX_UNREPLAYED_BYTES)?
        .unwrap_or_default();
    Ok(batch::split(content.into())
        .filter(|batch| batch::crc_matches(batch))
        .collect())
}

/// The producers in the newest sound snapshot. Unsound ones are removed, also from `snapshots`.
fn load_snapshot(
    fs: &dyn Fs,
    directory: &Path,
    snapshots: &mut Vec<i64>,
) -> io::Result<(Producers, Vec<Seal>)> {
    while let Some(&offset) = snapshots.last() {
        let path = Kind::Snapshot.path(directory, offset);
        match Producers::from_sealed_snapshot(
            &fs.read(&path, MAX_SNAPSHOT_BYTES)?.unwrap_or_default(),
        ) {
            Ok(content) => return Ok(content),
            Err(error) => tracing::warn!("{}: {error}; rebuilt from the log", path.display()),
        }
        fs.remove(&path)?;
        snapshots.pop();
    }
    Ok(Default::default())
}

/// Shows `visit` a segment's batches up to `end_offset`, or up to damage, which it gives.
fn scan_batches(
    fs: &dyn Fs,
    directory: &Path,
    base_offset: i64,
    end_offset: i64,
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
pub fn batches_following(mut batches: Vec<Bytes>, mut offset: i64) -> (Vec<Bytes>, i64) {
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
    point: i64,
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

fn rebuild_epochs(fs: &dyn Fs, directory: &Path, segments: &[Summary]) -> io::Result<Epochs> {
    let mut epochs = Epochs::default();
    let mut observe = |batch: &Scanned| {
        epochs.observe(batch.header.leader_epoch(), batch.header.base_offset());
    };
    for summary in segments.iter().filter(|summary| summary.size > 0) {
        scan_batches(
            fs,
            directory,
            summary.base_offset,
            summary.end_offset,
            &mut observe,
        )?;
    }
    if epochs != Epochs::default() {
        tracing::warn!(
            "{}: rebuilt the missing or wrong {LEADER_EPOCHS}",
            directory.display()
        );
    }
    Ok(epochs)
}
