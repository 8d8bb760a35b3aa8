//! What a partition's directory and files are called.

use std::path::{Path, PathBuf};

use uuid::Uuid;

use crate::ids::Offset;

pub const LEADER_EPOCHS: &str = "leader-epoch-checkpoint";
pub const IDENTITY: &str = "partition.metadata";
/// Batches from a journal that their partition could not take at start-up.
pub const UNREPLAYED: &str = "skidway-unreplayed";
/// Empty. The broker or `verify --repair` has found damage, which is yet to be put right.
pub const DAMAGED: &str = "skidway-damaged";
/// Says in words why records may be gone whose offsets are not known. The log stays closed until
/// `verify --repair` or a refill.
pub const LOST: &str = "skidway-lost";
pub const MANIFEST: &str = "skidway-manifest";
/// In the data directory: how far the scrubber has got.
pub const SCRUB_FILE: &str = "skidway-scrub";

/// Names a partition for ever: a topic that is deleted and created again has another id.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PartitionId {
    pub topic: Uuid,
    pub index: i32,
}

impl PartitionId {
    pub const SIZE: usize = 20;

    pub fn to_bytes(self) -> [u8; Self::SIZE] {
        let mut bytes = [0; Self::SIZE];
        bytes[..16].copy_from_slice(self.topic.as_bytes());
        bytes[16..].copy_from_slice(&self.index.to_be_bytes());
        bytes
    }

    pub fn from_bytes(bytes: &[u8; Self::SIZE]) -> Self {
        let [topic @ .., a, b, c, d] = *bytes;
        Self {
            topic: Uuid::from_bytes(topic),
            index: i32::from_be_bytes([a, b, c, d]),
        }
    }
}

pub fn directory_name(topic: &str, index: i32) -> String {
    format!("{topic}-{index}")
}

pub fn parse_directory_name(name: &str) -> Option<(&str, i32)> {
    let (topic, digits) = name.rsplit_once('-')?;
    let index = digits.parse().ok()?;
    (directory_name(topic, index) == name).then_some((topic, index))
}

/// The files that are named after an offset.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Log,
    Index,
    TimeIndex,
    TxnIndex,
    Snapshot,
}

impl Kind {
    fn extension(self) -> &'static str {
        match self {
            Self::Log => "log",
            Self::Index => "index",
            Self::TimeIndex => "timeindex",
            Self::TxnIndex => "txnindex",
            Self::Snapshot => "snapshot",
        }
    }

    pub fn path(self, directory: &Path, offset: Offset) -> PathBuf {
        directory.join(format!("{offset:020}.{}", self.extension()))
    }

    /// The offset in `name`, if it names a file of this kind.
    pub fn parse(self, name: &str) -> Option<Offset> {
        let digits = name.strip_suffix(self.extension())?.strip_suffix('.')?;
        let well_formed = digits.len() == 20 && digits.bytes().all(|byte| byte.is_ascii_digit());
        digits.parse().ok().filter(|_| well_formed)
    }
}
