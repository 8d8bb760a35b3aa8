//! Checks a segment's bytes as they come, in pieces of any size. No I/O, and it keeps no batch.

use std::ops::Range;

use crate::batch::{CRC_END, HEADER_SIZE, Header};
use crate::checksum::{crc32c, crc32c_append};
use crate::ids::Offset;
use crate::storage::epochs::Epochs;
use crate::storage::manifest::Listed;
use crate::storage::scan::{
    ENDS_OFF_SUCCESSOR, OUT_OF_SEQUENCE, TOO_LARGE, WRONG_CHECKSUM, WRONG_EPOCH, check_header,
};
use crate::storage::segment::Gaps;

pub struct Expected {
    pub size: u64,
    pub offsets: Range<Offset>,
    pub may_have_gaps: bool,
    /// Absent while it may grow.
    pub listed: Option<Listed>,
}

pub struct Walk {
    pub expected: Expected,
    /// Where the batch in hand starts, and the least offset that it may have.
    pub position: u64,
    offset: Offset,
    gaps: Gaps,
    /// Of that batch: its header so far, and once that is whole, its checksum and the bytes to come.
    front: Vec<u8>,
    crc: u32,
    left: usize,
}

impl Walk {
    pub fn new(expected: Expected) -> Self {
        Self {
            position: 0,
            offset: expected.offsets.start,
            gaps: Gaps::NONE,
            front: Vec::with_capacity(HEADER_SIZE),
            crc: 0,
            left: 0,
            expected,
        }
    }

    /// Shows `visit` each sound batch that ends in `bytes`. An error is about the one at `position`.
    pub fn feed(
        &mut self,
        mut bytes: &[u8],
        epochs: &Epochs,
        mut visit: impl FnMut(&Header),
    ) -> Result<(), &'static str> {
        while !bytes.is_empty() {
            let (front, rest) = bytes.split_at(bytes.len().min(HEADER_SIZE - self.front.len()));
            self.front.extend_from_slice(front);
            let Some(&header) = Header::read(&self.front) else {
                break;
            };
            if !front.is_empty() {
                check_header(&self.front, self.expected.size - self.position, self.offset)?;
                self.crc = crc32c(&self.front[CRC_END..]);
                self.left = header.size() - HEADER_SIZE;
            }
            let (body, rest) = rest.split_at(rest.len().min(self.left));
            (self.crc, self.left) = (crc32c_append(self.crc, body), self.left - body.len());
            if self.left == 0 {
                self.pass(&header, epochs)?;
                visit(&header);
            }
            bytes = rest;
        }
        Ok(())
    }

    fn pass(&mut self, header: &Header, epochs: &Epochs) -> Result<(), &'static str> {
        if self.crc != header.crc() {
            return Err(WRONG_CHECKSUM);
        } else if header.next_offset() > self.expected.offsets.end {
            return Err(TOO_LARGE);
        } else if header.base_offset() > self.offset && !self.expected.may_have_gaps {
            return Err(OUT_OF_SEQUENCE);
        } else if !epochs.agrees_with(header) {
            return Err(WRONG_EPOCH);
        }
        self.gaps = self.gaps.and(self.offset, header.base_offset());
        self.offset = header.next_offset();
        self.position += header.size() as u64;
        self.front.clear();
        Ok(())
    }

    /// Follows the last byte. An error has a position.
    pub fn finish(&self) -> Result<(), (u64, &'static str)> {
        let Expected { size, listed, .. } = self.expected;
        if self.position != size || self.offset != self.expected.offsets.end {
            return Err((self.position, ENDS_OFF_SUCCESSOR));
        }
        let objection = listed.and_then(|listed| listed.objection(size, Some(self.gaps)));
        objection.map_or(Ok(()), |reason| Err((0, reason)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::batch;
    use crate::ids::LeaderEpoch;
    use crate::storage::simulation::Single;

    #[test]
    fn any_wrong_bit_is_found_however_the_bytes_are_cut() {
        let mut epochs = Epochs::default();
        epochs.observe(LeaderEpoch(0), Offset(0));
        // Compaction has left out offset 2, and emptied the last batch.
        let mut sound = [0, 1, 3].map(Single::batch).concat();
        sound.extend(batch::placeholder(&(Offset(4)..Offset(6)), LeaderEpoch(0)));
        let is_sound = |bytes: &[u8], piece: usize| {
            let mut walk = Walk::new(Expected {
                size: bytes.len() as u64,
                offsets: Offset(0)..Offset(6),
                may_have_gaps: true,
                listed: Some(Listed {
                    gaps: Some(Gaps::NONE.and(Offset(2), Offset(3))),
                    ..Listed::unknown(Offset(0))
                }),
            });
            let mut pieces = bytes.chunks(piece);
            pieces.all(|it| walk.feed(it, &epochs, |_| {}).is_ok()) && walk.finish().is_ok()
        };
        assert!((1..=sound.len()).all(|piece| is_sound(&sound, piece)));
        assert!((0..sound.len()).all(|size| !is_sound(&sound[..size], 50)));
        for bit in 0..sound.len() * 8 {
            let mut bytes = sound.clone();
            bytes[bit / 8] ^= 1 << (bit % 8);
            assert!(!is_sound(&bytes, 1 + bit % 97), "bit {bit}");
        }
    }
}
