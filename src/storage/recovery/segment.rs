//! Learns a segment's extent from its indexes and its last few batches.

use std::io;
use std::ops::Range;
use std::path::Path;

use crate::batch::{HEADER_SIZE, Header};
use crate::ids::{Offset, Timestamp};
use crate::storage::directory::Directory;
use crate::storage::index::{self, Indexer, OffsetEntry, Size, TimeEntry, record_time};
use crate::storage::manifest::Listed;
use crate::storage::names::Kind;
use crate::storage::scan::{Damage, ENDS_OFF_SUCCESSOR, Fault, OUT_OF_SEQUENCE, Scanned, Scanner};
use crate::storage::segment::Summary;

/// A segment as far as its batches are sound.
pub struct Inspection {
    pub summary: Summary,
    pub scanner: Scanner,
    /// Why the batches end before the file does.
    pub stopped: Option<Damage>,
    /// Whether both index files exist, and agree with the segment where the scan began.
    pub had_indexes: bool,
}

/// Scans a segment from its last index entry before `trusted_end`, and shows `visit` each batch.
/// With `gapless`, a batch that skips offsets ends the scan: no checksum covers a base offset.
pub fn inspect(
    found: &Directory,
    listed: Listed,
    trusted_end: Offset,
    (index_interval, gapless): (u32, bool),
    mut visit: impl FnMut(&Scanned),
) -> io::Result<Inspection> {
    let base_offset = listed.base_offset;
    let mut scanner = found.scanner(base_offset)?;
    let mut summary = Summary::empty(base_offset, scanner.file().modified_ms()?);
    let had_indexes =
        listed.has_its_times(found)? && resume(found, &mut scanner, &mut summary, trusted_end)?;
    // The scan may begin in the middle, so it cannot tell.
    summary.gaps = None;
    scanner.seek(summary.size);
    let stopped = loop {
        match scanner.next() {
            Ok(Some(batch)) if gapless && batch.header.base_offset() != summary.end_offset => {
                break Some(scanner.damage(summary.size, OUT_OF_SEQUENCE));
            }
            Ok(Some(batch)) => {
                visit(&batch);
                summary.add(batch.header, batch.header.base_offset(), index_interval);
            }
            Ok(None) => break None,
            Err(fault) => break Some(fault),
        }
    };
    let stopped = stopped.map(Fault::into_damage).transpose()?;
    summary.gaps = listed.gaps;
    Ok(Inspection {
        summary,
        scanner,
        stopped,
        had_indexes,
    })
}

/// Moves `summary` to just before the last indexed batch. False if the indexes are of no use.
fn resume(
    found: &Directory,
    scanner: &mut Scanner,
    summary: &mut Summary,
    trusted_end: Offset,
) -> io::Result<bool> {
    let base_offset = summary.base_offset;
    let offsets = found.index::<OffsetEntry>(base_offset)?;
    let Some((offsets, times)) = offsets.zip(found.index::<TimeEntry>(base_offset)?) else {
        return Ok(false);
    };
    if trusted_end <= base_offset {
        return Ok(true);
    }
    let most = offsets.slots()?.min(scanner.size() as usize / HEADER_SIZE);
    let is_trusted = |entry: &OffsetEntry| entry.position > 0 && entry.offset < trusted_end;
    let (offset_count, Some(last)) = offsets.partition_point(most, is_trusted)? else {
        return Ok(true);
    };
    let unused = TimeEntry {
        timestamp: Timestamp::ZERO,
        offset: base_offset,
    };
    let (time_count, last_time) = times
        .partition_point(times.slots()?.min(offset_count), |entry| {
            *entry != unused && entry.offset <= last.offset
        })?;
    let index = Indexer::resume(base_offset, (offset_count, time_count), last_time);

    if let Some(entry) = last_time {
        let (_, from) = offsets.partition_point(offset_count, |it| it.offset <= entry.offset)?;
        let named = header_at(scanner, from.map_or(0, |from| from.position), entry.offset)?;
        if named.is_none_or(|header| {
            (header.last_offset(), record_time(&header)) != (entry.offset, entry.timestamp)
        }) {
            return Ok(false);
        }
    }
    let first = header_at(scanner, 0, Offset::ZERO)?;
    let Some((first, indexed)) = first.zip(header_at(scanner, last.position, Offset::ZERO)?) else {
        return Ok(false);
    };
    let latest = record_time(&first).max(record_time(&indexed));
    if indexed.last_offset() != last.offset || latest > index.largest.timestamp {
        return Ok(false);
    }
    summary.first_timestamp = first.max_timestamp();
    summary.size = last.position;
    summary.end_offset = indexed.base_offset();
    summary.index = index;
    Ok(true)
}

/// The first batch from `position` that reaches `offset`, unless bad bytes come first.
fn header_at(scanner: &mut Scanner, position: u64, offset: Offset) -> io::Result<Option<Header>> {
    scanner.seek(position);
    loop {
        match scanner.next() {
            Ok(Some(batch)) if batch.header.last_offset() < offset => {}
            Ok(batch) => return Ok(batch.map(|batch| *batch.header)),
            Err(fault) => return fault.into_damage().map(|_| None),
        }
    }
}

/// Opens a segment that has a successor at the end of `extent`, mending its indexes if need be.
/// Damage is logged and left in place, and the reads that reach it fail. Also says if it met any.
pub fn open_sealed(
    found: &Directory,
    extent: Range<Offset>,
    index_interval: u32,
) -> io::Result<(Summary, bool)> {
    let (fs, directory, base_offset, end_offset) = (found.fs, found.path, extent.start, extent.end);
    let listed = found.listed(base_offset);
    let Inspection {
        mut summary,
        scanner,
        stopped,
        had_indexes,
    } = inspect(found, listed, Offset::MAX, (index_interval, false), |_| {})?;
    if summary.end_offset != end_offset {
        let offsets = found.index::<OffsetEntry>(base_offset)?;
        let times = found.index::<TimeEntry>(base_offset)?;
        let short = match listed.size == Some(summary.size) && summary.end_offset < end_offset {
            true => Damage::missing(Kind::Log.path(directory, summary.end_offset)),
            false => Damage::new(&scanner.path, summary.size, ENDS_OFF_SUCCESSOR),
        };
        tracing::error!("{}", Fault::Damage(stopped.unwrap_or(short)));
        // Its real times are unknown. The file's own keeps retention from deleting it early.
        let timestamp = summary.modified_ms.max(summary.index.largest.timestamp);
        let offsets = offsets.map_or(Ok(0), |file| file.slots())?;
        let (times, offset) = (times.map_or(Ok(0), |file| file.slots())?, end_offset - 1);
        let last = TimeEntry { timestamp, offset };
        summary.index = Indexer::resume(base_offset, (offsets, times), Some(last));
        (summary.end_offset, summary.size) = (end_offset, scanner.size());
        summary.disputed = Some(listed);
        return Ok((summary, true));
    }
    if let Some(reason) = listed.objection(summary.size, None) {
        tracing::error!("{}", scanner.damage(0, reason));
        summary.disputed = Some(listed);
    }
    summary.index.index_largest_timestamp();
    let is_right = had_indexes && has_closed_indexes(found, base_offset, &summary.index)?;
    if !is_right {
        if !had_indexes {
            index::discard(fs, directory, base_offset)?;
        }
        summary.index.write(fs, directory, Size::Trimmed)?;
        log_rebuilt(directory, base_offset);
    }
    summary.index.mark_all_stored();
    let is_damaged = summary.disputed.is_some();
    Ok((summary, is_damaged))
}

/// Whether both files end exactly as they do once a segment with this `index` is closed.
pub fn has_closed_indexes(found: &Directory, base: Offset, index: &Indexer) -> io::Result<bool> {
    let mut closed = index.clone();
    closed.index_largest_timestamp();
    let offsets = found.index::<OffsetEntry>(base)?;
    let Some((offsets, times)) = offsets.zip(found.index::<TimeEntry>(base)?) else {
        return Ok(false);
    };
    Ok(offsets.ends_with(&closed.offsets)? && times.ends_with(&closed.times)?)
}

pub fn log_rebuilt(directory: &Path, base_offset: Offset) {
    let directory = directory.display();
    tracing::warn!("{directory}: rebuilt the missing or wrong indexes of segment {base_offset}");
}
