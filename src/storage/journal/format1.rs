//! Reads the journal that a broker of data format 1 left in a crash.
//!
//! Its header is a checksum, `SKIDJRN1` and the u64 generation. A frame has one checksum, its u32
//! size, the generation, its u64 sequence and entries. Nothing there tells damage from a torn write.

use std::io;

use bytes::{Buf, Bytes};

use super::format::{MAX_FRAME_BYTES, RING_START};
use crate::host::disk::{BLOCK, File};
use crate::storage::files;

const HEADER_SIZE: usize = 20;
const FRAME_OVERHEAD: usize = 24;

pub fn generation(journal: &dyn File) -> io::Result<Option<u64>> {
    let mut blocks = vec![0; RING_START as usize];
    journal.read_at(&mut blocks, 0)?;
    Ok(blocks.chunks(BLOCK).find_map(|block| {
        let mut generation = files::checked(&block[..HEADER_SIZE])?.strip_prefix(b"SKIDJRN1")?;
        Some(generation.get_u64())
    }))
}

/// The sequence and the entries of each frame that is whole.
pub fn frames(journal: &dyn File, generation: u64) -> io::Result<Vec<(u64, Bytes)>> {
    const STRIDE: usize = 8 * MAX_FRAME_BYTES;
    let (size, mut frames) = (journal.size()?, Vec::new());
    // Windows overlap, so that a frame that starts in one is whole in it.
    for start in (RING_START..size).step_by(STRIDE) {
        let mut window = vec![0; (size - start).min((STRIDE + MAX_FRAME_BYTES) as u64) as usize];
        journal.read_at(&mut window, start)?;
        let positions = (0..window.len().min(STRIDE)).step_by(BLOCK);
        frames.extend(positions.filter_map(|position| frame_in(&window[position..], generation)));
    }
    Ok(frames)
}

fn frame_in(bytes: &[u8], generation: u64) -> Option<(u64, Bytes)> {
    let mut header = bytes.get(4..FRAME_OVERHEAD)?;
    let size = header.get_u32() as usize;
    let frame = bytes
        .get(..size)
        .filter(|_| header.get_u64() == generation)?;
    let entries = frame.get(FRAME_OVERHEAD..)?;
    files::checked(frame).map(|_| (header.get_u64(), entries.to_vec().into()))
}
