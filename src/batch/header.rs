//! The fixed front of a batch.

use zerocopy::big_endian::{I16, I32, I64, U16, U32};
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout, Unaligned};

use super::Codec;
use crate::checksum::crc32c;
use crate::ids::{LeaderEpoch, Offset, ProducerEpoch, ProducerId, Timestamp};

pub const HEADER_SIZE: usize = 61;
/// The length field counts the bytes after itself.
pub(super) const LENGTH_END: usize = 12;
pub(super) const MAGIC_POSITION: usize = 16;
pub(super) const MAGIC: i8 = 2;
/// The checksum covers the bytes from here on.
pub const CRC_END: usize = 21;

const CODEC_BITS: u16 = 0b111;
pub(super) const LOG_APPEND_TIME: u16 = 1 << 3;
pub(super) const TRANSACTIONAL: u16 = 1 << 4;
pub(super) const CONTROL: u16 = 1 << 5;
pub(super) const DELETE_HORIZON: u16 = 1 << 6;

/// The checksum covers only what follows `crc`, which is why the offset and the leader epoch
/// can be stamped in place without hashing the records again.
///
/// The accessors never panic, whatever the bytes; they make sense once [`Self::is_plausible`].
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, KnownLayout, Immutable, Unaligned)]
#[repr(C)]
pub struct Header {
    base_offset: I64,
    length: I32,
    leader_epoch: I32,
    magic: i8,
    crc: U32,
    pub(super) attributes: U16,
    pub(super) last_offset_delta: I32,
    pub(super) base_timestamp: I64,
    pub(super) max_timestamp: I64,
    producer_id: I64,
    producer_epoch: I16,
    base_sequence: I32,
    pub(super) record_count: I32,
}
const _: () = assert!(size_of::<Header>() == HEADER_SIZE);

impl Header {
    /// The header of a batch with no records and no producer.
    pub(super) fn empty(codec: Codec) -> Self {
        Self {
            base_offset: 0.into(),
            length: 0.into(),
            leader_epoch: (-1).into(),
            magic: MAGIC,
            crc: 0.into(),
            attributes: (codec as u16).into(),
            last_offset_delta: 0.into(),
            base_timestamp: (-1).into(),
            max_timestamp: (-1).into(),
            producer_id: (-1).into(),
            producer_epoch: (-1).into(),
            base_sequence: (-1).into(),
            record_count: 0.into(),
        }
    }

    /// `None` when there are fewer than [`HEADER_SIZE`] bytes. Checks nothing else.
    #[inline]
    pub fn read(bytes: &[u8]) -> Option<&Self> {
        Self::ref_from_prefix(bytes).ok().map(|(header, _)| header)
    }

    /// Whether these bytes could begin a batch: a cheap test that zeros and most garbage fail.
    #[inline]
    pub fn is_plausible(&self) -> bool {
        let lengths = (HEADER_SIZE - LENGTH_END) as i32..=i32::MAX - LENGTH_END as i32;
        self.magic == MAGIC
            && lengths.contains(&self.length.get())
            && self.base_offset().is_some()
            && self.last_offset_delta() >= 0
            && self.last_offset() < Offset::MAX
    }

    /// The size of the whole batch, this header included.
    #[inline]
    pub fn size(&self) -> usize {
        LENGTH_END + self.length.get().max(0) as usize
    }

    #[inline]
    pub fn base_offset(&self) -> Offset {
        Offset(self.base_offset.get())
    }

    #[inline]
    pub fn last_offset_delta(&self) -> i32 {
        self.last_offset_delta.get()
    }

    /// The last offset that the batch covers, even if compaction has removed its record.
    #[inline]
    pub fn last_offset(&self) -> Offset {
        self.base_offset()
            .saturating_add(self.last_offset_delta().into())
    }

    #[inline]
    pub fn next_offset(&self) -> Offset {
        self.last_offset().saturating_add(1)
    }

    pub fn leader_epoch(&self) -> LeaderEpoch {
        LeaderEpoch(self.leader_epoch.get())
    }

    pub fn magic(&self) -> i8 {
        self.magic
    }

    pub fn crc(&self) -> u32 {
        self.crc.get()
    }

    /// `None` when the attribute bits name no codec that we know.
    #[inline]
    pub fn codec(&self) -> Option<Codec> {
        Codec::ALL
            .get(usize::from(self.attributes.get() & CODEC_BITS))
            .copied()
    }

    /// Whether every record's time is [`Self::max_timestamp`], set by the broker.
    pub fn is_log_append_time(&self) -> bool {
        self.has(LOG_APPEND_TIME)
    }

    pub fn is_transactional(&self) -> bool {
        self.has(TRANSACTIONAL)
    }

    pub fn is_control(&self) -> bool {
        self.has(CONTROL)
    }

    /// The time from which compaction may remove this batch's tombstones.
    pub fn delete_horizon(&self) -> Option<Timestamp> {
        self.has(DELETE_HORIZON).then(|| self.base_timestamp())
    }

    pub fn base_timestamp(&self) -> Timestamp {
        Timestamp(self.base_timestamp.get())
    }

    pub fn max_timestamp(&self) -> Timestamp {
        Timestamp(self.max_timestamp.get())
    }

    /// Negative when the producer is not idempotent.
    pub fn producer_id(&self) -> ProducerId {
        ProducerId(self.producer_id.get())
    }

    pub fn producer_epoch(&self) -> ProducerEpoch {
        ProducerEpoch(self.producer_epoch.get())
    }

    pub fn base_sequence(&self) -> i32 {
        self.base_sequence.get()
    }

    /// Sequences wrap from `i32::MAX` to 0. -1 when the batch has none.
    pub fn last_sequence(&self) -> i32 {
        match self.base_sequence() {
            ..0 => -1,
            base => base.wrapping_add(self.last_offset_delta()) & i32::MAX,
        }
    }

    pub fn record_count(&self) -> i32 {
        self.record_count.get()
    }

    pub(super) fn has(&self, attribute: u16) -> bool {
        self.attributes.get() & attribute != 0
    }

    pub(super) fn set(&mut self, attribute: u16, on: bool) {
        let others = self.attributes.get() & !attribute;
        self.attributes
            .set(if on { others | attribute } else { others });
    }

    pub(super) fn set_codec(&mut self, codec: Codec) {
        self.attributes
            .set(self.attributes.get() & !CODEC_BITS | codec as u16);
    }

    pub(super) fn set_producer(&mut self, id: ProducerId, epoch: ProducerEpoch, sequence: i32) {
        self.producer_id.set(id.0);
        self.producer_epoch.set(epoch.0);
        self.base_sequence.set(sequence);
    }
}

/// Gives a batch its place in a log. The checksum stays valid.
///
/// # Panics
/// If `batch` is shorter than the 16 bytes that this touches.
#[inline]
pub fn stamp(batch: &mut [u8], base_offset: Offset, leader_epoch: LeaderEpoch) {
    batch[LENGTH_END..MAGIC_POSITION].copy_from_slice(&leader_epoch.to_be_bytes());
    batch[..8].copy_from_slice(&base_offset.to_be_bytes());
}

/// A copy of `batch` with that place.
pub fn stamped(batch: &[u8], base_offset: Offset, leader_epoch: LeaderEpoch) -> Vec<u8> {
    let mut copy = batch.to_vec();
    stamp(&mut copy, base_offset, leader_epoch);
    copy
}

/// Whether `bytes` begin with a whole batch whose checksum is right.
pub fn crc_matches(bytes: &[u8]) -> bool {
    Header::read(bytes).is_some_and(|header| {
        header.size() >= HEADER_SIZE
            && bytes
                .get(CRC_END..header.size())
                .is_some_and(|covered| crc32c(covered) == header.crc())
    })
}

/// Sets the length and the checksum of a batch whose other bytes are final.
///
/// # Panics
/// If `batch` is shorter than a header, or longer than the length field can say.
pub fn seal(batch: &mut [u8]) {
    let length = i32::try_from(batch.len() - LENGTH_END).expect("a batch is below 2 GiB");
    let crc = crc32c(&batch[CRC_END..]);
    let (header, _) = Header::mut_from_prefix(batch).expect("a batch has a header");
    header.length.set(length);
    header.crc.set(crc);
}
