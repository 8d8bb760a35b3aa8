//! Kafka's v2 record batch: its header, its records, their compression, and the checks that a
//! produced batch must pass. Bytes in, bytes out; no I/O.

mod builder;
mod check;
mod codec;
mod expansion;
mod header;
mod marker;
mod record;
#[cfg(test)]
mod tests;
mod varint;

use bytes::Bytes;

pub use builder::{BatchBuilder, Rewriter, placeholder};
pub use check::{Rejection, Rules, check};
pub use codec::{Codec, Levels};
pub use header::{CRC_END, HEADER_SIZE, Header, crc_matches, seal, stamp, stamped};
pub use marker::Marker;
pub use record::{Record, Records, find_timestamp};

/// No batch may decompress to more than this, whatever the settings say. So a batch that was
/// once accepted can always be read again, given the memory.
pub const MAX_DECOMPRESSED_BYTES: usize = 256 << 20;
/// No larger batch is stored, so a larger length is damage and sizes no allocation.
pub const MAX_BATCH_BYTES: usize = 128 << 20;

/// Why the records of a batch cannot be read.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("the bytes are not a whole v2 record batch")]
    NotABatch,
    #[error("the batch names an unknown compression codec")]
    UnknownCodec,
    #[error("the batch's {codec} data is invalid: {reason}")]
    Compression { codec: Codec, reason: String },
    #[error("the batch's records take more than {limit} bytes once decompressed")]
    TooLarge { limit: usize },
    #[error(
        "a record takes {size} bytes once decompressed, and max.decompressed.message.bytes is {limit}"
    )]
    RecordTooLarge { size: usize, limit: usize },
    #[error("record {index} of the batch is malformed or missing")]
    MalformedRecord { index: i32 },
    #[error("bytes remain after the {count} records that the batch declares")]
    TrailingBytes { count: i32 },
}

/// The batch at the front of `bytes`, if it is whole and its header is plausible.
pub fn first(bytes: &[u8]) -> Option<(&Header, &[u8])> {
    let header = Header::read(bytes).filter(|header| header.is_plausible())?;
    Some((header, bytes.get(..header.size())?))
}

/// The whole batches at the front of `bytes`, up to the first partial or implausible one.
/// Checksums are not verified.
pub fn batches(mut bytes: &[u8]) -> impl Iterator<Item = (&Header, &[u8])> {
    std::iter::from_fn(move || {
        let (header, batch) = first(bytes)?;
        bytes = &bytes[batch.len()..];
        Some((header, batch))
    })
}

/// Like [`batches`], but each batch shares ownership of the buffer.
pub fn split(mut bytes: Bytes) -> impl Iterator<Item = Bytes> {
    std::iter::from_fn(move || {
        let size = first(&bytes)?.1.len();
        Some(bytes.split_to(size))
    })
}
