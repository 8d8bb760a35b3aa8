//! Walks one segment from end to end, and finds its way back to sound batches after bad bytes.

use std::io;
use std::ops::Range;

use crate::batch::{HEADER_SIZE, Header, Marker, Records};
use crate::ids::Offset;
use crate::storage::index::OffsetEntry;
use crate::storage::scan::{
    BACKWARDS, ENDS_BELOW_SYNCED, OUT_OF_SEQUENCE, Scanner, TOO_LARGE, UNDECODABLE,
};

const SEARCH_STEP: usize = 1 << 20;

/// A place between two sound batches where bytes are bad or offsets are missing.
#[derive(Clone)]
pub struct Hole {
    pub bytes: Range<u64>,
    pub offsets: Range<Offset>,
    pub reason: &'static str,
    /// Whether the bytes are all zeros, as those are that a segment is extended with.
    pub is_blank: bool,
}

#[derive(Clone, Copy)]
pub enum Extent {
    /// The next segment starts here. An earlier policy's compaction may have left offsets out.
    Sealed(Offset),
    /// The same in a compacted topic, where offsets that are left out say nothing.
    Compacted(Offset),
    /// The same where every run of offsets that is left out is to be a hole all the same.
    Filled(Offset),
    /// The next segment starts here, and no offset is left out.
    Gapless(Offset),
    /// No offset is left out, and those before this one are known to have been synced.
    Active(Offset),
}

impl Extent {
    pub fn end(self) -> Offset {
        use Extent::{Active, Compacted, Filled, Gapless, Sealed};
        let (Sealed(end) | Compacted(end) | Filled(end) | Gapless(end) | Active(end)) = self;
        end
    }
}

pub struct Survey {
    pub scanner: Scanner,
    extent: Extent,
    position: u64,
    /// The least offset that the next batch may have.
    offset: Offset,
    decodes: bool,
    pub holes: Vec<Hole>,
}

impl Survey {
    pub fn new(scanner: Scanner, extent: Extent) -> Self {
        Self {
            offset: scanner.base_offset,
            scanner,
            extent,
            position: 0,
            decodes: false,
            holes: Vec::new(),
        }
    }

    /// From now on a batch is sound only if each of its records can be read.
    pub fn decoding(mut self) -> Self {
        self.decodes = true;
        self
    }

    /// Goes on behind the batch that an index names, if that is there and sound.
    pub fn skip_to(&mut self, entry: OffsetEntry) {
        self.scanner.seek(entry.position);
        let header = self.scanner.next().ok().flatten().map(|it| *it.header);
        if let Some(header) = header.filter(|it| it.last_offset() == entry.offset) {
            self.take(entry.position, header);
        }
    }

    /// What the sound batch at `position` holds, if it is a marker.
    pub fn marker_at(&self, position: u64, header: &Header) -> io::Result<Option<Marker>> {
        Ok(match header.is_control() {
            true => Marker::read(&self.read(position, header.size())?),
            false => None,
        })
    }

    /// The next sound batch and its position. Once there is none, the last hole is what follows
    /// the last of them, even if that is nothing.
    pub fn next(&mut self) -> io::Result<Option<(u64, Header)>> {
        let (start, offset) = (self.position, self.offset);
        let (reason, found) = match self.batch_at(start)? {
            Ok(header) => {
                let may_skip = matches!(self.extent, Extent::Sealed(_) | Extent::Compacted(_));
                if may_skip || header.base_offset() == offset {
                    return Ok(Some(self.take(start, header)));
                }
                (OUT_OF_SEQUENCE, Some((start, header)))
            }
            Err(reason) => match self.search()? {
                Some((position, header)) => (reason, self.confirm(position, header)?),
                None => (reason, None),
            },
        };
        let end = self.extent.end();
        let (stop, next_offset) = match found {
            Some((position, header)) => (position, header.base_offset()),
            None => (self.scanner.size(), end.max(offset)),
        };
        self.holes.push(Hole {
            bytes: start..stop,
            offsets: offset..next_offset,
            reason,
            is_blank: self.is_blank(start..stop)?,
        });
        Ok(found.map(|(position, header)| self.take(position, header)))
    }

    fn take(&mut self, position: u64, header: Header) -> (u64, Header) {
        self.position = position + header.size() as u64;
        self.offset = header.next_offset();
        (position, header)
    }

    fn batch_at(&mut self, position: u64) -> io::Result<Result<Header, &'static str>> {
        self.scanner.seek(position);
        let header = match self.scanner.next() {
            Ok(Some(batch)) if self.decodes && !is_decodable(batch.bytes) => {
                return Ok(Err(UNDECODABLE));
            }
            Ok(Some(batch)) => *batch.header,
            Ok(None) => return Ok(Err(ENDS_BELOW_SYNCED)),
            Err(fault) => return Ok(Err(fault.into_damage()?.reason)),
        };
        if header.base_offset() < self.offset {
            return Ok(Err(BACKWARDS));
        }
        let mut limit = match self.extent {
            Extent::Active(_) => Offset::MAX,
            sealed => sealed.end(),
        };
        // The checksum leaves out the base offset. A jump is real only if something bears it out.
        if header.base_offset() > self.offset {
            let following = self.header_at(position + header.size() as u64)?;
            match (following, self.extent) {
                (Some(following), _) => limit = limit.min(following.base_offset()),
                (None, Extent::Active(synced)) if position == self.position => limit = synced,
                (None, _) => {}
            }
        }
        Ok(match header.next_offset() > limit {
            true => Err(TOO_LARGE),
            false => Ok(header),
        })
    }

    fn header_at(&self, position: u64) -> io::Result<Option<Header>> {
        let mut bytes = [0; HEADER_SIZE];
        let filled = self.scanner.file().read_at(&mut bytes, position)?;
        let header = Header::read(&bytes[..filled]).copied();
        Ok(header.filter(Header::is_plausible))
    }

    /// The first sound batch after the bad one.
    fn search(&mut self) -> io::Result<Option<(u64, Header)>> {
        // A record's value may itself be a batch, so the bad one is stepped over if it can be.
        if let Some(bad) = self.header_at(self.position)? {
            let after = self.position + bad.size() as u64;
            if let Ok(header) = self.batch_at(after)?
                && header.base_offset().since(self.offset) <= i64::from(bad.last_offset_delta()) + 1
            {
                return Ok(Some((after, header)));
            }
        }
        for start in (self.position + 1..self.scanner.size()).step_by(SEARCH_STEP) {
            let window = self.read(start, SEARCH_STEP + HEADER_SIZE)?;
            if is_zero(&window) {
                continue;
            }
            for index in 0..window.len().min(SEARCH_STEP) {
                let position = start + index as u64;
                if Header::read(&window[index..]).is_some_and(Header::is_plausible)
                    && let Ok(header) = self.batch_at(position)?
                {
                    return Ok(Some((position, header)));
                }
            }
        }
        Ok(None)
    }

    /// Bad bytes can reach into the next batch's offset, which no checksum covers and no earlier
    /// batch bears out. So if a gap follows that batch, it goes with them.
    fn confirm(&mut self, position: u64, header: Header) -> io::Result<Option<(u64, Header)>> {
        let after = position + header.size() as u64;
        let is_last = after == self.scanner.size();
        Ok(match (self.extent, self.batch_at(after)?) {
            (Extent::Compacted(_) | Extent::Filled(_), _) => Some((position, header)),
            (_, Ok(next)) if next.base_offset() > header.next_offset() => Some((after, next)),
            (Extent::Sealed(end) | Extent::Gapless(end), _)
                if is_last && end > header.next_offset() =>
            {
                None
            }
            _ => Some((position, header)),
        })
    }

    fn is_blank(&self, bytes: Range<u64>) -> io::Result<bool> {
        for start in bytes.clone().step_by(SEARCH_STEP) {
            let size = (bytes.end - start).min(SEARCH_STEP as u64);
            if !is_zero(&self.read(start, size as usize)?) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    pub fn read(&self, position: u64, most: usize) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; (self.scanner.size() - position).min(most as u64) as usize];
        self.scanner.file().read_at(&mut bytes, position)?;
        Ok(bytes)
    }
}

fn is_decodable(batch: &[u8]) -> bool {
    Records::decode(batch).is_ok_and(|records| records.iter().all(|record| record.is_ok()))
}

fn is_zero(bytes: &[u8]) -> bool {
    const ZEROS: [u8; 4096] = [0; 4096];
    (bytes.chunks(ZEROS.len())).all(|chunk| *chunk == ZEROS[..chunk.len()])
}
