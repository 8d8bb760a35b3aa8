//! Record batches in transit.

use bytes::Bytes;
use smallvec::SmallVec;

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
