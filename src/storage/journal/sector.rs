//! Every 512-byte sector of a journal's ring has a stamp with a checksum of its own.
//!
//! A power loss leaves each sector old or new, and either is sound. So one that is not sound is
//! damage, even in the last frame, and even if it holds only zeros.

use zerocopy::big_endian::{U32, U64};
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout, Unaligned};

use crate::checksum::crc32c;

pub const SECTOR: usize = 512;
pub const PAYLOAD: usize = SECTOR - size_of::<Stamp>();
/// A part begins with its u32 size.
pub const PART_OVERHEAD: usize = 4;
const INDEX_BITS: u32 = 14;
const SEQUENCE_SHIFT: u32 = 16;

#[derive(FromBytes, IntoBytes, KnownLayout, Immutable, Unaligned)]
#[repr(C)]
struct Stamp {
    /// Of the rest of the sector.
    crc: U32,
    /// The low half of the generation, which is never zero in one that is in use.
    generation: U32,
    /// The frame's sequence, the part, and the sector's index in that part.
    place: U64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Part {
    Entries,
    Ends,
    Padding,
}

pub struct Sector<'a> {
    pub generation: u32,
    pub sequence: u64,
    pub part: Part,
    pub index: usize,
    pub payload: &'a [u8],
}

impl<'a> Sector<'a> {
    /// `None` unless it is sound.
    pub fn read(bytes: &'a [u8]) -> Option<Self> {
        let (stamp, payload) = Stamp::ref_from_prefix(bytes).ok()?;
        let place = stamp.place.get();
        (payload.len() == PAYLOAD && stamp.crc == crc32c(&bytes[4..])).then(|| Self {
            generation: stamp.generation.get(),
            sequence: place >> SEQUENCE_SHIFT,
            part: match place >> INDEX_BITS & 3 {
                0 => Part::Entries,
                1 => Part::Ends,
                _ => Part::Padding,
            },
            index: place as usize % (1 << INDEX_BITS),
            payload,
        })
    }
}

/// How many sectors a part of `size` bytes takes.
pub fn count(size: usize) -> usize {
    (PART_OVERHEAD + size).div_ceil(PAYLOAD)
}

/// Spreads a part over its sectors.
pub struct PartWriter<'a> {
    sectors: &'a mut [u8],
    position: usize,
}

impl<'a> PartWriter<'a> {
    /// `sectors` are as many as [`count`] says.
    pub fn new(sectors: &'a mut [u8], size: usize) -> Self {
        let position = 0;
        let mut writer = Self { sectors, position };
        writer.put(&(size as u32).to_be_bytes());
        writer
    }

    pub fn put(&mut self, mut bytes: &[u8]) {
        while !bytes.is_empty() {
            if self.position.is_multiple_of(SECTOR) {
                self.position += size_of::<Stamp>();
            }
            let room = SECTOR - self.position % SECTOR;
            let (now, later) = bytes.split_at(room.min(bytes.len()));
            self.sectors[self.position..][..now.len()].copy_from_slice(now);
            self.position += now.len();
            bytes = later;
        }
    }

    pub fn finish(self, generation: u64, sequence: u64, part: Part) {
        self.sectors[self.position..].fill(0);
        for (index, sector) in self.sectors.chunks_exact_mut(SECTOR).enumerate() {
            stamp(sector, generation, sequence, part, index);
        }
    }
}

/// Fills `sectors` with sound ones that hold nothing.
pub fn pad(sectors: &mut [u8], generation: u64, sequence: u64) {
    let mut blank = [0; SECTOR];
    stamp(&mut blank, generation, sequence, Part::Padding, 0);
    (sectors.chunks_exact_mut(SECTOR)).for_each(|sector| sector.copy_from_slice(&blank));
}

fn stamp(sector: &mut [u8], generation: u64, sequence: u64, part: Part, index: usize) {
    let stamp = Stamp {
        crc: 0.into(),
        generation: (generation as u32).into(),
        place: (sequence << SEQUENCE_SHIFT | (part as u64) << INDEX_BITS | index as u64).into(),
    };
    sector[..size_of::<Stamp>()].copy_from_slice(stamp.as_bytes());
    let crc = crc32c(&sector[4..]);
    sector[..4].copy_from_slice(&crc.to_be_bytes());
}
