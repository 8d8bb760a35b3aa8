//! A checksum by which replicas compare a range of offsets, wherever their segments begin.
//!
//! Each replica compacts by itself, so only batches that are still as they were written count.

use std::ops::Range;
use std::rc::Rc;

use serde::{Deserialize, Serialize};
use zerocopy::IntoBytes;

use super::{PIECE_BYTES, Pace};
use crate::batch::{self, Header};
use crate::checksum::crc32c_append;
use crate::ids::Offset;
use crate::storage::log::Log;
use crate::storage::mend::is_as_written;

/// Far more than any step of a scrub covers, but for one huge batch.
const MOST_BYTES: u64 = 256 << 20;

/// Of the headers of neighbouring batches, which hold the checksums of their records.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Digest {
    pub start: Offset,
    pub end: Offset,
    pub crc: u32,
}

impl Digest {
    pub fn offsets(&self) -> Range<Offset> {
        self.start..self.end
    }

    /// Of the unbroken run of batches that ends with this one.
    pub(super) fn and(before: Option<Self>, header: &Header) -> Option<Self> {
        let before = before.filter(|before| before.end == header.base_offset());
        let (start, crc) = before.map_or((header.base_offset(), 0), |it| (it.start, it.crc));
        is_as_written(header).then(|| Self {
            start,
            end: header.next_offset(),
            crc: crc32c_append(crc, header.as_bytes()),
        })
    }
}

impl Log {
    /// Whether these offsets are committed, in the segments, and not deleted.
    pub fn has_settled(&self, offsets: &Range<Offset>) -> bool {
        let at = self.offsets();
        at.start <= offsets.start
            && offsets.end <= at.high_watermark.min(self.progress().in_segments)
    }

    /// Of the batches that hold `offsets`, from the disk. `None` if they cannot be compared.
    pub async fn digest(self: &Rc<Self>, offsets: Range<Offset>, mut pace: Pace) -> Option<Digest> {
        let (mut digest, mut place, mut total) = (None::<Digest>, None, 0);
        let reached = |digest: Option<Digest>| digest.map_or(offsets.start, |it| it.end);
        while reached(digest) < offsets.end {
            if !self.has_settled(&offsets) || total > MOST_BYTES {
                return None;
            }
            let run = (self.read_stored(reached(digest), place, PIECE_BYTES as usize)).await?;
            let headers = batch::batches(&run.batches).map(|(header, _)| header);
            for header in headers.take_while(|it| it.base_offset() < offsets.end) {
                digest = Some(Digest::and(digest, header).filter(|it| it.start <= offsets.start)?);
            }
            // A gap reaches past the range.
            if reached(digest) < offsets.end.min(run.next.offset) {
                return None;
            }
            total += run.batches.len() as u64;
            pace.spend(run.batches.len() as u64).await;
            place = Some(run.next);
        }
        digest
    }
}
