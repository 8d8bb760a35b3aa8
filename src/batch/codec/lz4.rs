//! One LZ4 frame of independent blocks, which is all that Kafka's Java client reads.
//!
//! We walk the frame ourselves: `lz4_flex`'s frame reader allocates and copies for each batch,
//! and accepts frames (cut off, linked or legacy) that would stop a consumer.

use ::lz4::block::{CompressionMode, compress_to_buffer};
use lz4_flex::block::{compress_into, decompress_into, get_maximum_output_size};
use twox_hash::XxHash32;

use super::{Decompressed, Fault, Levels, take, take_array};
use crate::batch::varint;

const MAGIC: [u8; 4] = 0x184D_2204_u32.to_le_bytes();

const VERSION_1: u8 = 1 << 6;
const INDEPENDENT_BLOCKS: u8 = 1 << 5;
const BLOCK_CHECKSUMS: u8 = 1 << 4;
const CONTENT_SIZE: u8 = 1 << 3;
const CONTENT_CHECKSUM: u8 = 1 << 2;
const REQUIRED_FLAGS: u8 = VERSION_1 | INDEPENDENT_BLOCKS;
const OPTIONAL_FLAGS: u8 = BLOCK_CHECKSUMS | CONTENT_SIZE | CONTENT_CHECKSUM;

const BLOCKS_OF_64_KIB: u8 = 0x40;
/// Set in the length of a block that is not compressed.
const STORED: u32 = 1 << 31;
const END_MARK: u32 = 0;
/// Each further byte of a match length adds at most this much.
const MAX_EXPANSION: usize = 255;

struct Descriptor {
    flags: u8,
    max_block_bytes: usize,
    content_size: Option<u64>,
}

pub(super) fn decompress(mut input: &[u8], out: &mut Decompressed) -> Result<(), Fault> {
    let Descriptor {
        flags,
        max_block_bytes,
        content_size,
    } = read_descriptor(&mut input)?;
    let mut record_end = 0;
    loop {
        let length = u32::from_le_bytes(take_array(&mut input)?);
        // Java ends the frame at an empty stored block too, where others read on.
        if length & !STORED == END_MARK {
            out.is_irregular |= length != END_MARK;
            break;
        }
        let block = take(&mut input, (length & !STORED) as usize)?;
        if block.len() > max_block_bytes {
            return Err(Fault::invalid("a block is larger than its frame allows"));
        }
        if flags & BLOCK_CHECKSUMS != 0 {
            verify_checksum(&mut input, block)?;
        }
        if length & STORED != 0 {
            out.append(block)?;
        } else {
            let most = max_block_bytes.min(block.len() * MAX_EXPANSION);
            let count =
                decompress_into(block, &mut out.room(most)[..most]).map_err(Fault::invalid)?;
            out.advance(count)?;
            out.is_irregular |= count == 0;
            // Between two records, Java takes a block that holds nothing for the end.
            if count == 0 && ends_with_a_record(out.bytes(), &mut record_end) {
                return Ok(());
            }
        }
    }
    // Java passes over the content's checksum and size, where librdkafka stops at a wrong one.
    if flags & CONTENT_CHECKSUM != 0 {
        let checksum = u32::from_le_bytes(take_array(&mut input)?);
        out.is_irregular |= checksum != XxHash32::oneshot(0, out.bytes());
    }
    // A size of 0 says that it is not known.
    out.is_irregular |=
        content_size.is_some_and(|size| size != 0 && size != out.bytes().len() as u64);
    // Java reads no further than the frame.
    out.is_irregular |= !input.is_empty();
    Ok(())
}

/// `end` is where a record is known to end, and is moved on so that no record is walked twice.
#[cold]
fn ends_with_a_record(bytes: &[u8], end: &mut usize) -> bool {
    while let Some(mut rest) = bytes.get(*end..)
        && let Some(Ok(size)) = varint::read_i32(&mut rest).map(usize::try_from)
    {
        *end = bytes.len() - rest.len() + size;
    }
    *end == bytes.len()
}

fn read_descriptor(input: &mut &[u8]) -> Result<Descriptor, Fault> {
    if take_array(input)? != MAGIC {
        return Err(Fault::invalid("it is not an LZ4 frame"));
    }
    let start = *input;
    let [flags, block_size] = take_array(input)?;
    if flags & !OPTIONAL_FLAGS != REQUIRED_FLAGS {
        return Err(Fault::invalid(
            "the frame must be of version 1, with independent blocks and no dictionary",
        ));
    }
    let max_block_bytes =
        max_block_bytes(block_size).ok_or_else(|| Fault::invalid("the block size is unknown"))?;
    let content_size = match flags & CONTENT_SIZE {
        0 => None,
        _ => Some(u64::from_le_bytes(take_array(input)?)),
    };
    let expected = descriptor_checksum(&start[..start.len() - input.len()]);
    if take_array(input)? != [expected] {
        return Err(Fault::invalid("the frame descriptor's checksum is wrong"));
    }
    Ok(Descriptor {
        flags,
        max_block_bytes,
        content_size,
    })
}

fn max_block_bytes(block_size: u8) -> Option<usize> {
    match block_size {
        BLOCKS_OF_64_KIB => Some(64 << 10),
        0x50 => Some(256 << 10),
        0x60 => Some(1 << 20),
        0x70 => Some(4 << 20),
        _ => None,
    }
}

fn descriptor_checksum(descriptor: &[u8]) -> u8 {
    (XxHash32::oneshot(0, descriptor) >> 8) as u8
}

fn verify_checksum(input: &mut &[u8], covered: &[u8]) -> Result<(), Fault> {
    if u32::from_le_bytes(take_array(input)?) != XxHash32::oneshot(0, covered) {
        return Err(Fault::invalid("a checksum is wrong"));
    }
    Ok(())
}

pub(super) fn compress(level: i32, input: &[u8], out: &mut Vec<u8>) {
    let descriptor = [REQUIRED_FLAGS, BLOCKS_OF_64_KIB];
    out.extend_from_slice(&MAGIC);
    out.extend_from_slice(&descriptor);
    out.push(descriptor_checksum(&descriptor));
    for block in input.chunks(64 << 10) {
        let start = out.len() + size_of::<u32>();
        out.resize(start + get_maximum_output_size(block.len()), 0);
        let count = compress_block(level, block, &mut out[start..]);
        let count = count.expect("there is room for the worst case");
        let length = if count < block.len() {
            out.truncate(start + count);
            count as u32
        } else {
            out.truncate(start);
            out.extend_from_slice(block);
            block.len() as u32 | STORED
        };
        out[start - size_of::<u32>()..start].copy_from_slice(&length.to_le_bytes());
    }
    out.extend_from_slice(&END_MARK.to_le_bytes());
}

/// As in Kafka, the default level means the fast compressor. `lz4_flex` has no other.
fn compress_block(level: i32, block: &[u8], room: &mut [u8]) -> Option<usize> {
    if level == Levels::DEFAULT.lz4 {
        return compress_into(block, room).ok();
    }
    let mode = CompressionMode::HIGHCOMPRESSION(level);
    compress_to_buffer(block, Some(mode), false, room).ok()
}
