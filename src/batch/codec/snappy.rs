//! Snappy. Java clients frame it as the xerial library does; others send one raw block.

use std::cell::RefCell;

use snap::raw::{Decoder, Encoder, decompress_len, max_compress_len};

use super::{Decompressed, Fault, take, take_array};

const XERIAL_MAGIC: &[u8] = b"\x82SNAPPY\0";
/// The framing's version, and the oldest that can read it.
const XERIAL_VERSIONS: [u8; 8] = [0, 0, 0, 1, 0, 0, 0, 1];
const BLOCK_BYTES: usize = 32 << 10;
/// Snappy's densest element turns 3 bytes into 64.
const MAX_EXPANSION: usize = 22;

thread_local! {
    static ENCODER: RefCell<Encoder> = RefCell::new(Encoder::new());
}

pub(super) fn decompress(input: &[u8], out: &mut Decompressed) -> Result<(), Fault> {
    let Some(mut rest) = input.strip_prefix(XERIAL_MAGIC) else {
        return decompress_block(input, out);
    };
    if i32::from_be_bytes(take_array(&mut rest)?) < 1 {
        return Err(Fault::invalid(
            "its framing version is one that Java refuses",
        ));
    }
    let _oldest_reader: [u8; 4] = take_array(&mut rest)?;
    while !rest.is_empty() {
        let length = u32::from_be_bytes(take_array(&mut rest)?);
        decompress_block(take(&mut rest, length as usize)?, out)?;
    }
    Ok(())
}

fn decompress_block(block: &[u8], out: &mut Decompressed) -> Result<(), Fault> {
    let claimed = decompress_len(block).map_err(Fault::invalid)?;
    if claimed / MAX_EXPANSION > block.len() {
        return Err(Fault::invalid("a block claims more bytes than it can hold"));
    }
    out.admit(claimed)?;
    let count = Decoder::new()
        .decompress(block, out.room(claimed))
        .map_err(Fault::invalid)?;
    out.advance(count)
}

pub(super) fn compress(input: &[u8], out: &mut Vec<u8>) {
    out.extend_from_slice(XERIAL_MAGIC);
    out.extend_from_slice(&XERIAL_VERSIONS);
    for block in input.chunks(BLOCK_BYTES) {
        let start = out.len() + size_of::<u32>();
        out.resize(start + max_compress_len(block.len()), 0);
        let count = ENCODER
            .with_borrow_mut(|encoder| encoder.compress(block, &mut out[start..]))
            .expect("there is room for the worst case");
        out[start - size_of::<u32>()..start].copy_from_slice(&(count as u32).to_be_bytes());
        out.truncate(start + count);
    }
}
