//! `skidway-history`: a slot of fixed size for each second of an hour and each minute of a day.
//!
//! A frame's time gives its place, so a start reads nothing but the header, and damage costs only the
//! slots that it touches. The file is never synced, since that would hold up the journals.
//!
//! The header and each slot are a CRC-32C of the rest, an i64 key, a u32 size and that many bytes.

use std::io;
use std::path::Path;

use crate::checksum::crc32c;
use crate::host::disk::{File, Fs};

pub const NAME: &str = "skidway-history";
/// With a minute to spare, so that the seconds begin where a whole minute ends.
pub(super) const SECONDS_KEPT: i64 = 3600 + 60;
pub(super) const MINUTES_KEPT: i64 = 24 * 60 + 1;
const HEADER_BYTES: usize = 4096;
const PREFIX_BYTES: usize = 16;
const LEAST_SLOT_BYTES: usize = 2 << 10;
const MOST_SLOT_BYTES: usize = 32 << 10;
/// From each of these sizes of the volume, slots are twice as large.
const VOLUME_STEPS: [u64; 2] = [1 << 30, 16 << 30];

/// Counted from 1970.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Period {
    Second(i64),
    Minute(i64),
}

impl Period {
    fn key_and_slot(self) -> (i64, u64) {
        match self {
            Self::Second(key) => (key, key.rem_euclid(SECONDS_KEPT) as u64),
            Self::Minute(key) => (key, (SECONDS_KEPT + key.rem_euclid(MINUTES_KEPT)) as u64),
        }
    }
}

pub(super) struct HistoryFile {
    file: Box<dyn File>,
    slot_bytes: usize,
}

/// The size of a new file's slots.
pub(super) fn slot_bytes(volume_bytes: u64, cores: usize) -> usize {
    let usual = LEAST_SLOT_BYTES << VOLUME_STEPS.partition_point(|&step| step <= volume_bytes);
    (usual * cores.div_ceil(16).next_power_of_two()).min(MOST_SLOT_BYTES)
}

pub(super) fn room_in(slot_bytes: usize) -> usize {
    slot_bytes - PREFIX_BYTES
}

impl HistoryFile {
    /// `None` unless the file is there, and is that of `owner`.
    pub fn open(fs: &dyn Fs, path: &Path, owner: &str) -> io::Result<Option<Self>> {
        if !fs.exists(path) {
            return Ok(None);
        }
        let (file, mut header) = (fs.open_or_create(path)?, vec![0; HEADER_BYTES]);
        let size = file.read_at(&mut header, 0)?;
        let found = unseal(&header[..size]).filter(|(_, text)| *text == title(owner).as_bytes());
        let slot_bytes = found.and_then(|(key, _)| usize::try_from(key).ok());
        let slot_bytes = slot_bytes.filter(|it| (LEAST_SLOT_BYTES..=MOST_SLOT_BYTES).contains(it));
        Ok(slot_bytes.map(|slot_bytes| Self { file, slot_bytes }))
    }

    /// Whatever had the name is removed and not overwritten, since it may be a link.
    pub fn create(fs: &dyn Fs, path: &Path, owner: &str, slot_bytes: usize) -> io::Result<Self> {
        fs.remove_if_present(path)?;
        let file = fs.open_or_create(path)?;
        // It names users.
        file.make_private()?;
        file.write_at(&seal(slot_bytes as i64, title(owner).as_bytes()), 0)?;
        Ok(Self { file, slot_bytes })
    }

    pub fn slot_bytes(&self) -> usize {
        self.slot_bytes
    }

    fn position(&self, period: Period) -> u64 {
        HEADER_BYTES as u64 + period.key_and_slot().1 * self.slot_bytes as u64
    }

    /// Whether writing this period's slot would take no more of the disk.
    pub fn is_allocated(&self, period: Period) -> bool {
        let mut prefix = [0; PREFIX_BYTES];
        let read = self.file.read_at(&mut prefix, self.position(period));
        read.is_ok() && prefix != [0; PREFIX_BYTES]
    }

    pub fn write(&self, period: Period, frame: &[u8]) -> io::Result<()> {
        let mut slot = seal(period.key_and_slot().0, frame);
        // A whole page is written without being read first.
        let size = slot.len().next_multiple_of(HEADER_BYTES);
        slot.resize(size.min(self.slot_bytes), 0);
        self.file.write_at(&slot, self.position(period))
    }

    /// `None` if the slot is empty, damaged, unreadable or of another time.
    pub fn read(&self, period: Period) -> Option<Vec<u8>> {
        let mut slot = vec![0; self.slot_bytes];
        let size = self.file.read_at(&mut slot, self.position(period)).ok()?;
        let (key, frame) = unseal(&slot[..size])?;
        (key == period.key_and_slot().0).then(|| frame.to_vec())
    }
}

fn title(owner: &str) -> String {
    format!("Skidway's history, version 1, of {owner}")
}

fn seal(key: i64, content: &[u8]) -> Vec<u8> {
    let size = (content.len() as u32).to_be_bytes();
    let rest = [&key.to_be_bytes()[..], &size, content].concat();
    [&crc32c(&rest).to_be_bytes()[..], &rest].concat()
}

fn unseal(bytes: &[u8]) -> Option<(i64, &[u8])> {
    let (checksum, rest) = bytes.split_first_chunk()?;
    let (key, after_key) = rest.split_first_chunk()?;
    let (size, after_size) = after_key.split_first_chunk()?;
    let content = after_size.get(..u32::from_be_bytes(*size) as usize)?;
    let covered = &rest[..rest.len() - after_size.len() + content.len()];
    (crc32c(covered) == u32::from_be_bytes(*checksum)).then(|| (i64::from_be_bytes(*key), content))
}
