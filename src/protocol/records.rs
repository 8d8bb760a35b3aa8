//! Record batches in transit.

use bytes::Bytes;
use smallvec::SmallVec;

/// A batch begins with its offset, and then the length of all that follows the length.
const OFFSET_BYTES: usize = 8;
const LENGTH_BYTES: usize = 4;

/// Record batches as a chain of shared buffers, so that a fetch can answer without copying.
///
/// Decoding gives at most one chunk, a slice of the frame. Null decodes as empty.
#[derive(Clone, Debug, Default)]
pub struct Records(SmallVec<[Bytes; 1]>);

impl Records {
    #[inline]
    pub fn push(&mut self, chunk: Bytes) {
        if !chunk.is_empty() {
            self.0.push(chunk);
        }
    }

    /// The size in bytes.
    #[inline]
    pub fn len(&self) -> usize {
        self.0.iter().map(Bytes::len).sum()
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    #[inline]
    pub fn chunks(&self) -> &[Bytes] {
        &self.0
    }

    /// The size that the first batch gives for itself.
    pub fn first_batch_len(&self) -> usize {
        let digits = (self.0.iter().flatten().skip(OFFSET_BYTES)).take(LENGTH_BYTES);
        OFFSET_BYTES
            + LENGTH_BYTES
            + digits.fold(0, |length, &byte| length << 8 | usize::from(byte))
    }

    /// Keeps as many whole batches from the front as fit in `limit` bytes.
    pub fn keep_batches_within(&mut self, limit: usize) {
        let mut bytes = self.0.iter().flatten();
        let mut kept = 0;
        while bytes.nth(OFFSET_BYTES - 1).is_some() {
            let digits = bytes.by_ref().take(LENGTH_BYTES);
            let length = digits.fold(0, |length, &byte| length << 8 | usize::from(byte));
            let end = kept + OFFSET_BYTES + LENGTH_BYTES + length;
            if end > limit || length == 0 || bytes.nth(length - 1).is_none() {
                break;
            }
            kept = end;
        }
        self.0.retain(|chunk| {
            chunk.truncate(kept);
            kept -= chunk.len();
            !chunk.is_empty()
        });
    }

    /// Copies only when there is more than one chunk.
    #[inline]
    pub fn into_bytes(mut self) -> Bytes {
        if self.0.len() > 1 {
            return self.0.concat().into();
        }
        self.0.pop().unwrap_or_default()
    }
}

impl From<Bytes> for Records {
    #[inline]
    fn from(chunk: Bytes) -> Self {
        let mut records = Self::default();
        records.push(chunk);
        records
    }
}

/// Compares the bytes, however they are cut into chunks.
impl PartialEq for Records {
    fn eq(&self, other: &Self) -> bool {
        self.0.iter().flatten().eq(other.0.iter().flatten())
    }
}
