//! Gzip, in one member or several.

use std::io::{Read, Write};

use flate2::Compression;
use flate2::bufread::GzDecoder;
use flate2::write::GzEncoder;

use super::{Decompressed, Fault};

/// With the number of the one method.
const MAGIC: [u8; 3] = [0x1f, 0x8b, 8];
/// A member's header and trailer.
const FRAMING_BYTES: usize = 18;
const READ_BYTES: usize = 32 << 10;

pub(super) fn decompress(mut input: &[u8], out: &mut Decompressed) -> Result<(), Fault> {
    loop {
        let mut decoder = GzDecoder::new(&mut input);
        while let count @ 1.. = decoder.read(out.room(READ_BYTES)).map_err(Fault::invalid)? {
            out.advance(count)?;
        }
        // librdkafka reads the first member only. Java ignores what cannot be another.
        out.is_irregular |= !input.is_empty();
        if input.len() <= FRAMING_BYTES || !input.starts_with(&MAGIC) {
            return Ok(());
        }
    }
}

pub(super) fn compress(level: i32, input: &[u8], out: &mut Vec<u8>) {
    let level = u32::try_from(level).map_or(Compression::default(), Compression::new);
    let mut encoder = GzEncoder::new(out, level);
    encoder
        .write_all(input)
        .and_then(|()| encoder.try_finish())
        .expect("writing to a vector cannot fail");
}
