//! Replays Kafka's metadata: the newest sound snapshot, and the log from there.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use bytes::Bytes;

use super::{Metadata, SNAPSHOT_EXTENSION, control};
use crate::batch::{Header, Records};
use crate::host::disk::Fs;
use crate::ids::Offset;
use crate::storage::handover::{Ending, Kind, walk};

/// With one voter, all that reached the log is committed by the next start.
pub fn read(fs: &dyn Fs, directory: &Path) -> Result<Metadata> {
    let entries = (fs.list(directory)).with_context(|| format!("cannot read {directory:?}"))?;
    let names = || entries.iter().map(|entry| entry.name.as_str());
    let mut segments = Vec::from_iter(names().filter_map(|name| Kind::Log.parse(name)));
    segments.sort_unstable();
    let mut snapshots = Vec::from_iter(names().filter_map(|name| Some((end_of(name)?, name))));
    snapshots.sort_unstable();

    let (mut metadata, mut from, mut fault) = (Metadata::default(), Offset::ZERO, None);
    for &(end, name) in snapshots.iter().rev() {
        match read_snapshot(fs, &directory.join(name)) {
            Ok(read) => {
                (metadata, from) = (read, end);
                break;
            }
            Err(error) => drop(fault.get_or_insert((end, error))),
        }
    }
    let replayed = replay(fs, directory, &segments, from, &mut metadata);
    // An older snapshot will do if the log makes up for it.
    match fault {
        Some((needed, error)) if !replayed.as_ref().is_ok_and(|&end| end >= needed) => Err(error),
        _ => replayed.map(|_| metadata),
    }
}

/// The snapshot at offset 0 holds what Kafka was formatted with, and the log repeats that.
fn end_of(name: &str) -> Option<Offset> {
    let (offset, _epoch) = name.strip_suffix(SNAPSHOT_EXTENSION)?.split_once('-')?;
    offset.parse().ok().filter(|&offset| offset > Offset::ZERO)
}

fn read_snapshot(fs: &dyn Fs, path: &Path) -> Result<Metadata> {
    let (mut metadata, mut has_ended) = (Metadata::default(), false);
    walk(fs, path, Offset::ZERO, |header, batch| {
        let records = Records::decode(batch)?;
        let footer = control::key(control::SNAPSHOT_FOOTER);
        has_ended = header.is_control()
            && (records.iter().flatten()).any(|record| record.key == Some(&footer[..]));
        apply(&mut metadata, path, header, batch, Offset::ZERO)
    })?;
    ensure!(has_ended, "{} is damaged: it has no footer", path.display());
    Ok(metadata)
}

/// Gives the offset at which the metadata ends.
fn replay(
    fs: &dyn Fs,
    directory: &Path,
    segments: &[Offset],
    from: Offset,
    metadata: &mut Metadata,
) -> Result<Offset> {
    let first = segments.partition_point(|&base| base <= from);
    let segments = &segments[first.saturating_sub(1)..];
    let mut next = from;
    for &base_offset in segments {
        let path = Kind::Log.path(directory, base_offset);
        let check = |offset: Offset, next: Offset| {
            ensure!(
                offset <= next,
                "the metadata from offset {next} is missing before {}",
                path.display()
            );
            Ok(())
        };
        check(base_offset, next)?;
        let ending = walk(fs, &path, base_offset, |header, batch| {
            check(header.base_offset(), next)?;
            apply(metadata, &path, header, batch, next)?;
            next = next.max(header.next_offset());
            Ok(())
        })?;
        if let Ending::Torn(damage) = ending
            && segments.last() != Some(&base_offset)
        {
            bail!(damage);
        }
    }
    Ok(next)
}

fn apply(
    metadata: &mut Metadata,
    path: &Path,
    header: &Header,
    batch: &[u8],
    from: Offset,
) -> Result<()> {
    if header.is_control() {
        return Ok(());
    }
    for record in Records::decode(batch)?.iter() {
        let record = record?;
        if record.offset >= from {
            let value = Bytes::copy_from_slice(record.value.unwrap_or_default());
            let place = || format!("cannot use offset {} of {}", record.offset, path.display());
            metadata.apply(value).with_context(place)?;
        }
    }
    Ok(())
}
