//! Tells a torn tail from damage by its bytes, and keeps a copy of what recovery cuts off.

use std::io;

use super::Inspection;
use crate::batch::{self, HEADER_SIZE, Header};
use crate::host::disk::{BLOCK, File, Fs};
use crate::ids::Offset;
use crate::storage::files;
use crate::storage::scan::Damage;

const STEP: usize = 1 << 20;
const SECTOR: usize = 512;
const MAX_EXAMINED: usize = 16 << 20;

/// The offset that the last segment is seen to have reached, which is past its sound batches if
/// what follows them is damage.
///
/// A segment is written once, into zeros, and a power loss keeps or drops whole sectors. So a
/// batch that is bad although none of its sectors is blank was not torn.
pub fn reached(active: &Inspection) -> io::Result<Offset> {
    let (position, offset) = (active.summary.size, active.summary.end_offset);
    if active.stopped.is_none() {
        return Ok(offset);
    }
    let written = written_from(active.scanner.file(), position, offset)?;
    let Some(header) = Header::read(&written) else {
        return Ok(offset);
    };
    let is_whole = header.is_plausible() && header.size() <= written.len();
    let resumes_at = |&start: &usize| {
        batch::first(&written[start..]).is_some_and(|(next, bytes)| {
            next.is_plausible() && next.base_offset() > offset && batch::crc_matches(bytes)
        })
    };
    let resumed = match is_whole {
        true => Some(header.size()).filter(resumes_at),
        // A record of a torn batch may itself be a batch. Only the checksum shows a wrong length.
        false => (HEADER_SIZE..written.len())
            .find(resumes_at)
            .filter(|&start| {
                let mut bad = written[..start].to_vec();
                batch::seal(&mut bad);
                !header.is_plausible()
                    || Header::read(&bad).is_some_and(|it| it.crc() == header.crc())
            }),
    };
    let mut reached = offset;
    if is_whole && header.base_offset() >= offset {
        let count = header.record_count();
        let is_count_right = count.checked_sub(1) == Some(header.last_offset_delta());
        reached += if is_count_right { count.into() } else { 1 };
    }
    if let Some(start) = resumed {
        let mut batches = batch::batches(&written[start..]).peekable();
        let first = batches.peek().map_or(Offset::ZERO, |it| it.0.base_offset());
        reached = batches
            .try_fold(first, |end, (next, bytes)| {
                let follows = next.base_offset() == end && batch::crc_matches(bytes);
                follows.then(|| next.next_offset()).ok_or(end)
            })
            .unwrap_or_else(|end| end);
    }
    Ok(reached)
}

/// The bytes from `position`, where the batch of `offset` belongs, up to the first blank sector.
fn written_from(segment: &dyn File, position: u64, offset: Offset) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let mut wanted = BLOCK - position as usize % SECTOR;
    while bytes.len() < MAX_EXAMINED {
        let mut more = vec![0; wanted];
        let filled = segment.read_at(&mut more, position + bytes.len() as u64)?;
        let mut rest = &more[..filled];
        while !rest.is_empty() {
            let size = SECTOR - (position as usize + bytes.len()) % SECTOR;
            let (sector, later) = rest.split_at(size.min(rest.len()));
            // An offset begins with zeros.
            let is_expected = bytes.is_empty() && offset.to_be_bytes().starts_with(sector);
            if !is_expected && sector.iter().all(|&byte| byte == 0) {
                return Ok(bytes);
            }
            bytes.extend_from_slice(sector);
            rest = later;
        }
        if filled < wanted {
            break;
        }
        wanted = STEP;
    }
    Ok(bytes)
}

/// Copies what follows `torn.position` to a file beside the segment, unless it is all zeros.
pub fn set_aside(fs: &dyn Fs, segment: &dyn File, torn: &Damage) -> io::Result<()> {
    let mut buffer = vec![0; STEP.min(segment.size()?.saturating_sub(torn.position) as usize)];
    let mut copy = None;
    for position in (torn.position..segment.size()?).step_by(STEP) {
        let filled = segment.read_at(&mut buffer, position)?;
        if buffer[..filled].iter().fold(0, |any, byte| any | byte) == 0 {
            continue;
        }
        let last = buffer[..filled].iter().rposition(|&byte| byte != 0);
        let used = last.map_or(0, |last| last + 1);
        let file = match &copy {
            Some(file) => file,
            None => copy.insert(create(fs, torn)?),
        };
        file.write_at(&buffer[..used], position - torn.position)?;
    }
    copy.map_or(Ok(()), |file| file.sync())
}

fn create(fs: &dyn Fs, torn: &Damage) -> io::Result<Box<dyn File>> {
    let (segment, position, reason) = (&torn.file, torn.position, torn.reason);
    let path = files::unused_name(fs, |n| {
        segment.with_extension(format!("{position}-{n}.torn"))
    })?;
    tracing::warn!(
        "{} has a torn tail at position {position} ({reason}); it was never synced, and is set aside in {}",
        segment.display(),
        path.display()
    );
    fs.open_or_create(&path)
}
