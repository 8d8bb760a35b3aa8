//! Gzip, in one member or several.

use std::io::{Read, Write};

use flate2::Compression;
use flate2::bufread::MultiGzDecoder;
use flate2::write::GzEncoder;

use super::{Decompressed, Fault};

const READ_BYTES: usize = 32 << 10;

pub(super) fn decompress(input: &[u8], out: &mut Decompressed) -> Result<(), Fault> {
    let mut decoder = MultiGzDecoder::new(input);
    loop {
        match decoder.read(out.room(READ_BYTES)).map_err(Fault::invalid)? {
            0 => return Ok(()),
            count => out.advance(count)?,
        }
    }
}

pub(super) fn compress(input: &[u8], out: &mut Vec<u8>) {
    let mut encoder = GzEncoder::new(out, Compression::default());
    encoder
        .write_all(input)
        .and_then(|()| encoder.try_finish())
        .expect("writing to a vector cannot fail");
}
