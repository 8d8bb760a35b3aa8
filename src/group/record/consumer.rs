//! The records of a group that uses the consumer protocol. Each part of its state has its own key.

use bytes::Bytes;
use uuid::Uuid;

use super::FIXED_BYTES_MAX;
use crate::ids::Timestamp;
use crate::protocol::messages::{ConsumerAssignment, JoinGroupRequestProtocol};
use crate::protocol::{
    DecodeError, Reader, Version, Wire, Writer, message, read_stored, write_versioned,
};

const EPOCH_KEY: i16 = 3;
const TOPICS_KEY: i16 = 4;
const MEMBER_KEY: i16 = 5;
const TARGET_EPOCH_KEY: i16 = 6;
const TARGET_KEY: i16 = 7;
const CURRENT_KEY: i16 = 8;
const PATTERN_KEY: i16 = 16;

const KEY_VERSION: Version = Version::classic(0);
const VALUE_VERSION: Version = Version::new(0, 0);

message! {
    pub struct StoredEpoch {
        epoch: i32,
        /// Only ever compared, so a broker that hashes in another way assigns once more.
        topics_hash: i64 [0.., tag 0],
    }

    /// What Kafka 4.0 wrote in place of the hash.
    pub struct StoredTopics {
        topics: Vec<StoredTopic>,
    }

    pub struct StoredTopic {
        id: Uuid,
        name: String,
        partition_count: i32,
        racks: Vec<StoredRacks>,
    }

    pub struct StoredRacks {
        partition: i32,
        racks: Vec<String>,
    }

    pub struct StoredConsumer {
        instance_id: Option<String>,
        rack_id: Option<String>,
        client_id: String,
        client_host: String,
        topic_names: Vec<String>,
        pattern: Option<String>,
        rebalance_timeout_ms: i32 = -1,
        assignor: Option<String>,
        /// Kafka takes a record without this tag for a classic member's, so null is written out.
        classic: Option<ClassicDetails> [0.., tag 0] = Some(ClassicDetails::default()),
    }

    pub struct StoredTargetEpoch {
        epoch: i32,
        timestamp: Timestamp [0.., tag 0],
    }

    pub struct StoredAssignment {
        epoch: i32,
        previous_epoch: i32,
        state: i8,
        assigned: Vec<AssignedPartitions>,
        revoking: Vec<AssignedPartitions>,
    }

    pub struct AssignedPartitions {
        topic_id: Uuid,
        partitions: Vec<i32>,
        /// The epoch at which each was assigned. Absent from older records.
        epochs: Option<Vec<i32>> [0.., tag 0],
    }

    pub struct StoredMatches {
        topics: Vec<String>,
        /// An offset in Kafka's metadata log. Our zero makes Kafka match the pattern again.
        version: i64,
        timestamp: Timestamp,
    }
}

/// What is kept of a member that speaks the classic protocol.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ClassicDetails {
    pub session_timeout_ms: i32,
    pub protocols: Vec<JoinGroupRequestProtocol>,
}

/// Written out because a struct in a tagged field marks null with 0, where others have -1.
impl Wire for ClassicDetails {
    fn read(reader: &mut Reader, version: Version) -> Result<Self, DecodeError> {
        let details = Self {
            session_timeout_ms: reader.i32()?,
            protocols: reader.read(version)?,
        };
        reader.tagged_fields(|_, _| Ok(()))?;
        Ok(details)
    }

    fn write(&self, writer: &mut Writer, version: Version) {
        writer.i32(self.session_timeout_ms);
        writer.write(&self.protocols, version);
        writer.varint(0);
    }

    fn read_nullable(reader: &mut Reader, version: Version) -> Result<Option<Self>, DecodeError> {
        let is_present = reader.read::<i8>(version)? > 0;
        is_present.then(|| reader.read(version)).transpose()
    }

    fn write_nullable(value: Option<&Self>, writer: &mut Writer, version: Version) {
        writer.write(&value.is_some(), version);
        if let Some(value) = value {
            writer.write(value, version);
        }
    }
}

#[cfg(test)]
impl crate::protocol::tests::Random for ClassicDetails {
    fn random(rng: &mut fastrand::Rng) -> Self {
        Self {
            session_timeout_ms: rng.i32(..),
            protocols: Vec::random(rng),
        }
    }
}

/// A string is a member's id, or a pattern.
#[derive(Clone, Debug, PartialEq)]
pub enum ConsumerRecord {
    Epoch(Option<StoredEpoch>),
    Topics(Option<StoredTopics>),
    Member(String, Option<StoredConsumer>),
    TargetEpoch(Option<StoredTargetEpoch>),
    Target(String, Option<ConsumerAssignment>),
    Current(String, Option<StoredAssignment>),
    Pattern(String, Option<StoredMatches>),
}

impl ConsumerRecord {
    /// The record and its group, from the key after its type. `None` for another type.
    pub(super) fn decode(
        key_type: i16,
        key: &mut Reader,
        value: Option<&[u8]>,
    ) -> Result<Option<(String, Self)>, DecodeError> {
        if !matches!(key_type, EPOCH_KEY..=CURRENT_KEY | PATTERN_KEY) {
            return Ok(None);
        }
        let group = key.read(KEY_VERSION)?;
        let record = match key_type {
            EPOCH_KEY => Self::Epoch(decode_value(value)?),
            TOPICS_KEY => Self::Topics(decode_value(value)?),
            MEMBER_KEY => Self::Member(key.read(KEY_VERSION)?, decode_value(value)?),
            TARGET_EPOCH_KEY => Self::TargetEpoch(decode_value(value)?),
            TARGET_KEY => Self::Target(key.read(KEY_VERSION)?, decode_value(value)?),
            CURRENT_KEY => Self::Current(key.read(KEY_VERSION)?, decode_value(value)?),
            _ => Self::Pattern(key.read(KEY_VERSION)?, decode_value(value)?),
        };
        Ok(Some((group, record)))
    }

    pub(super) fn encode(&self, group: &str) -> (Bytes, Option<Bytes>) {
        let (key_type, name, value) = match self {
            Self::Epoch(value) => (EPOCH_KEY, None, encode_value(value)),
            Self::Topics(value) => (TOPICS_KEY, None, encode_value(value)),
            Self::Member(id, value) => (MEMBER_KEY, Some(id), encode_value(value)),
            Self::TargetEpoch(value) => (TARGET_EPOCH_KEY, None, encode_value(value)),
            Self::Target(id, value) => (TARGET_KEY, Some(id), encode_value(value)),
            Self::Current(id, value) => (CURRENT_KEY, Some(id), encode_value(value)),
            Self::Pattern(pattern, value) => (PATTERN_KEY, Some(pattern), encode_value(value)),
        };
        let mut key = Writer::new();
        key.i16(key_type);
        key.string(group, KEY_VERSION);
        if let Some(name) = name {
            key.string(name, KEY_VERSION);
        }
        (key.into_bytes(), value)
    }

    /// An upper bound on the room that it takes in a batch.
    pub fn size(&self, group: &str) -> usize {
        let (key, value) = self.encode(group);
        FIXED_BYTES_MAX + key.len() + value.map_or(0, |value| value.len())
    }

    pub fn is_tombstone(&self) -> bool {
        matches!(
            self,
            Self::Epoch(None)
                | Self::Topics(None)
                | Self::Member(_, None)
                | Self::TargetEpoch(None)
                | Self::Target(_, None)
                | Self::Current(_, None)
                | Self::Pattern(_, None)
        )
    }
}

fn decode_value<T: Wire>(value: Option<&[u8]>) -> Result<Option<T>, DecodeError> {
    value.map(|value| read_stored(value, 0, 0)).transpose()
}

fn encode_value(value: &Option<impl Wire>) -> Option<Bytes> {
    value.as_ref().map(|it| write_versioned(it, VALUE_VERSION))
}
