//! The bytes of a journal file, `skidway-journal-N`. Integers are big-endian.
//!
//! Two blocks each hold a copy of the header, and a ring of frames follows. A frame starts on a
//! block, and holds a [`FrameHeader`] and then entries: a kind byte, the topic id, the i32
//! partition and one stamped batch.
//!
//! Every run draws a new random generation, which disowns the frames of earlier runs and cannot
//! be guessed by a record that imitates a frame. Generation 0 means that the journal is empty.
//! Batches carry their offsets, so replay needs neither the frames' order nor the ring's start.

use std::io;
use std::path::{Path, PathBuf};

use bytes::Bytes;
use zerocopy::big_endian::{U32, U64};
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout, Unaligned};

use crate::batch;
use crate::log::disk::{AlignedBuffer, BLOCK, Fs};
use crate::log::names::PartitionId;

pub const NAME_PREFIX: &str = "skidway-journal-";
const MAGIC: [u8; 8] = *b"SKIDJRN1";
const BATCH_ENTRY: u8 = 1;
pub const RING_START: u64 = 2 * BLOCK as u64;
pub const MAX_FRAME_BYTES: usize = 1 << 20;
pub const FRAME_OVERHEAD: usize = size_of::<FrameHeader>();
pub const ENTRY_OVERHEAD: usize = 1 + PartitionId::SIZE;

#[derive(FromBytes, IntoBytes, KnownLayout, Immutable, Unaligned)]
#[repr(C)]
struct FileHeader {
    /// Of the fields that follow.
    crc: U32,
    magic: [u8; 8],
    generation: U64,
}

#[derive(FromBytes, IntoBytes, KnownLayout, Immutable, Unaligned)]
#[repr(C)]
struct FrameHeader {
    /// Of the rest of the frame.
    crc: U32,
    /// Of the whole frame, without the padding.
    size: U32,
    generation: U64,
    /// Rises by one with each frame.
    sequence: U64,
}

pub struct Entry {
    pub partition: PartitionId,
    pub batch: Bytes,
    pub base_offset: i64,
    pub leader_epoch: i32,
}

pub fn path(data_dir: &Path, core: usize) -> PathBuf {
    data_dir.join(format!("{NAME_PREFIX}{core}"))
}

pub fn core_of(file_name: &str) -> Option<usize> {
    file_name.strip_prefix(NAME_PREFIX)?.parse().ok()
}

fn set_crc(bytes: &mut [u8]) {
    let crc = crc32c::crc32c(&bytes[4..]);
    bytes[..4].copy_from_slice(&crc.to_be_bytes());
}

pub fn header_blocks(generation: u64) -> AlignedBuffer {
    let mut header = FileHeader {
        crc: 0.into(),
        magic: MAGIC,
        generation: generation.into(),
    };
    set_crc(header.as_mut_bytes());
    let mut blocks = AlignedBuffer::new(RING_START as usize);
    blocks.fill(0);
    for block in blocks.chunks_exact_mut(BLOCK) {
        block[..size_of::<FileHeader>()].copy_from_slice(header.as_bytes());
    }
    blocks
}

/// `size` counts the frame's header and every entry.
pub fn frame(generation: u64, sequence: u64, size: usize, entries: &[Entry]) -> AlignedBuffer {
    let mut buffer = AlignedBuffer::new(size);
    let header = FrameHeader {
        crc: 0.into(),
        size: (size as u32).into(),
        generation: generation.into(),
        sequence: sequence.into(),
    };
    buffer[..FRAME_OVERHEAD].copy_from_slice(header.as_bytes());
    let mut position = FRAME_OVERHEAD;
    for entry in entries {
        let target = &mut buffer[position..][..ENTRY_OVERHEAD + entry.batch.len()];
        position += target.len();
        target[0] = BATCH_ENTRY;
        target[1..ENTRY_OVERHEAD].copy_from_slice(&entry.partition.to_bytes());
        target[ENTRY_OVERHEAD..].copy_from_slice(&entry.batch);
        batch::stamp(
            &mut target[ENTRY_OVERHEAD..],
            entry.base_offset,
            entry.leader_epoch,
        );
    }
    set_crc(&mut buffer[..size]);
    buffer
}

/// Hands over every batch in the journal's whole frames, in no useful order. A torn or damaged
/// frame is passed over: the checkpoint tells whether it held anything that was acknowledged.
/// Returns whether the header was readable.
pub fn read(
    fs: &dyn Fs,
    path: &Path,
    mut found: impl FnMut(PartitionId, Bytes),
) -> io::Result<bool> {
    const STRIDE: usize = 8 * MAX_FRAME_BYTES;
    let file = fs.open(path)?;
    let mut blocks = vec![0; RING_START as usize];
    file.read_at(&mut blocks, 0)?;
    let generation = match blocks.chunks(BLOCK).find_map(generation_in) {
        None => return Ok(false),
        Some(0) => return Ok(true),
        Some(generation) => generation,
    };
    let size = file.size()?;
    let voids = super::void::read(fs, path, generation)?;
    // Windows overlap, so that a frame that starts in one is whole in it.
    for start in (RING_START..size).step_by(STRIDE) {
        let mut window = vec![0; (size - start).min((STRIDE + MAX_FRAME_BYTES) as u64) as usize];
        file.read_at(&mut window, start)?;
        let window = Bytes::from(window);
        for position in (0..window.len().min(STRIDE)).step_by(BLOCK) {
            if let Some((sequence, entries)) = entries_in(&window[position..], generation) {
                split_entries(window.slice_ref(entries), &mut |id, batch| {
                    if voids.get(&id) < Some(&sequence) {
                        found(id, batch);
                    }
                })?;
            }
        }
    }
    Ok(true)
}

fn generation_in(block: &[u8]) -> Option<u64> {
    let (header, _) = FileHeader::ref_from_prefix(block).ok()?;
    let is_whole = header.magic == MAGIC && header.crc == crc32c::crc32c(&header.as_bytes()[4..]);
    is_whole.then(|| header.generation.get())
}

fn entries_in(bytes: &[u8], generation: u64) -> Option<(u64, &[u8])> {
    let (header, _) = FrameHeader::ref_from_prefix(bytes).ok()?;
    let frame = bytes
        .get(..header.size.get() as usize)
        .filter(|_| header.generation == generation)?;
    frame
        .get(FRAME_OVERHEAD..)
        .filter(|_| header.crc == crc32c::crc32c(&frame[4..]))
        .map(|entries| (header.sequence.get(), entries))
}

fn split_entries(mut entries: Bytes, found: &mut impl FnMut(PartitionId, Bytes)) -> io::Result<()> {
    while !entries.is_empty() {
        let entry = entries.strip_prefix(&[BATCH_ENTRY]).and_then(|rest| {
            let (partition, rest) = rest.split_first_chunk()?;
            Some((
                PartitionId::from_bytes(partition),
                batch::first(rest)?.1.len(),
            ))
        });
        let (partition, size) = entry
            .ok_or_else(|| io::Error::other("a journal frame holds an unknown kind of entry"))?;
        found(
            partition,
            entries
                .split_to(ENTRY_OVERHEAD + size)
                .split_off(ENTRY_OVERHEAD),
        );
    }
    Ok(())
}
