//! Reads a file of batches to its end, and tells an unfinished write from damage.

use std::io;
use std::path::Path;

use anyhow::{Context, Result, bail};
use bytes::Buf;

use crate::batch::Header;
use crate::host::disk::{File, Fs};
use crate::ids::Offset;
use crate::storage::scan::{Damage, MAX_BATCH_BYTES, Scanner};
use crate::storage::verify::{Extent, Survey};

/// What follows the last sound batch.
pub enum Ending {
    Nothing,
    /// Preallocated space.
    Zeros,
    /// Other bytes, with no sound batch among them.
    Torn(Damage),
}

/// Shows `visit` each batch. Bad bytes between sound batches are an error.
pub fn walk(
    fs: &dyn Fs,
    path: &Path,
    base_offset: Offset,
    mut visit: impl FnMut(&Header, &[u8]) -> Result<()>,
) -> Result<Ending> {
    let unreadable = || format!("cannot read {}", path.display());
    let mut scanner = Scanner::open_path(fs, path.into(), base_offset).with_context(unreadable)?;
    let mut size = 0;
    let damage = loop {
        match scanner.next() {
            Ok(Some(batch)) => {
                size += batch.bytes.len() as u64;
                visit(batch.header, batch.bytes)?;
            }
            Ok(None) => return Ok(Ending::Nothing),
            Err(fault) => break fault.into_damage().with_context(unreadable)?,
        }
    };
    if let Some(format) = old_format_at(scanner.file(), size).with_context(unreadable)? {
        bail!(
            "{} has records in message format {format} at position {size}, and only format 2 is \
             served; let Kafka's retention remove them, or copy them to a new topic",
            path.display()
        );
    }
    let file_size = scanner.size();
    let mut survey = Survey::new(scanner, Extent::Compacted(Offset::MAX));
    while survey.next().with_context(unreadable)?.is_some() && survey.holes.is_empty() {}
    match survey.holes.first() {
        Some(hole) if hole.bytes == (size..file_size) && hole.is_blank => Ok(Ending::Zeros),
        Some(hole) if hole.bytes == (size..file_size) => Ok(Ending::Torn(damage)),
        _ => Err(damage.into()),
    }
}

/// Formats 0 and 1 have an offset, a length, and a CRC-32 of the rest, which the format begins.
fn old_format_at(file: &dyn File, position: u64) -> io::Result<Option<u8>> {
    const CRC_BYTES: usize = 4;
    const SHORTEST: usize = 14;
    let mut front = [0; 16];
    file.read_at(&mut front, position)?;
    let mut fields = &front[8..];
    let (length, expected) = (fields.get_u32() as usize, fields.get_u32());
    if !(SHORTEST..=MAX_BATCH_BYTES).contains(&length) || length as u64 > file.size()? {
        return Ok(None);
    }
    let mut rest = vec![0; length - CRC_BYTES];
    file.read_at(&mut rest, position + front.len() as u64)?;
    let mut crc = flate2::Crc::new();
    crc.update(&rest);
    Ok(Some(rest[0]).filter(|&format| format < 2 && crc.sum() == expected))
}
