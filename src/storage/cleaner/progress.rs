//! How far compaction has got in one partition, kept in a small file in its directory.
//!
//! Without the file the whole log counts as dirty, which costs time and loses nothing.

use std::io;
use std::path::Path;

use zerocopy::big_endian::I64;
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout, Unaligned};

use crate::host::disk::Fs;
use crate::ids::{Offset, Timestamp};
use crate::storage::files;

pub const FILE_NAME: &str = "skidway-compaction";
const NO_HORIZON: Timestamp = Timestamp::MAX;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Progress {
    /// No record before this offset supersedes another that is still there.
    pub first_dirty: Offset,
    /// When the next tombstone may go.
    pub next_horizon: Option<Timestamp>,
    /// Whether the last pass stopped early because its map was full.
    pub is_unfinished: bool,
}

/// The file's content, after a CRC-32C of it.
#[derive(FromBytes, IntoBytes, KnownLayout, Immutable, Unaligned)]
#[repr(C)]
struct Stored {
    first_dirty: I64,
    next_horizon: I64,
    is_unfinished: u8,
}

impl Progress {
    pub fn load(fs: &dyn Fs, directory: &Path) -> io::Result<Self> {
        Ok(Self::read(fs, directory)?.unwrap_or_else(|| {
            let path = directory.join(FILE_NAME);
            tracing::warn!(
                "{} is wrong; compacting from the start of the log",
                path.display()
            );
            Self::default()
        }))
    }

    /// `None` if the file is there and wrong.
    pub fn read(fs: &dyn Fs, directory: &Path) -> io::Result<Option<Self>> {
        let content = fs.read(&directory.join(FILE_NAME), 1024)?;
        Ok(content.map_or(Some(Self::default()), |bytes| Self::decode(&bytes)))
    }

    fn decode(bytes: &[u8]) -> Option<Self> {
        let stored = Stored::ref_from_bytes(files::checked(bytes)?).ok()?;
        Some(Self {
            first_dirty: Offset(stored.first_dirty.get()),
            next_horizon: Some(Timestamp(stored.next_horizon.get())).filter(|&at| at != NO_HORIZON),
            is_unfinished: stored.is_unfinished != 0,
        })
    }

    /// The pass's segments must be durable first.
    pub fn save(&self, fs: &dyn Fs, directory: &Path) -> io::Result<()> {
        let stored = Stored {
            first_dirty: self.first_dirty.0.into(),
            next_horizon: self.next_horizon.unwrap_or(NO_HORIZON).0.into(),
            is_unfinished: self.is_unfinished.into(),
        };
        let content = files::with_checksum(stored.as_bytes());
        fs.replace(&directory.join(FILE_NAME), &content)
    }
}
