//! The records of `__consumer_offsets`, in Kafka's formats.
//!
//! A key starts with its type and a value with its version. A null value deletes its key.

mod consumer;
mod display;
mod modern;
mod share;
mod streams;
#[cfg(test)]
mod tests;

use bytes::Bytes;
use uuid::Uuid;

pub use consumer::*;
pub use display::display_record;
pub use modern::{EpochValue, Format, ModernRecord, StoredTargetEpoch};
pub use share::*;
pub use streams::*;

use crate::ids::{LeaderEpoch, Offset, Timestamp};
use crate::protocol::{DecodeError, Reader, Version, Wire, message, read_stored, write_versioned};

const LEGACY_OFFSET_KEY: i16 = 0;
const OFFSET_KEY: i16 = 1;
const GROUP_KEY: i16 = 2;

const NEWEST_VERSION: i16 = 4;
const FIRST_FLEXIBLE: i16 = 4;
/// The versions that Kafka writes.
const OFFSET_VERSION: Version = Version::new(4, FIRST_FLEXIBLE);
const GROUP_VERSION: Version = Version::new(3, FIRST_FLEXIBLE);

/// More than the lengths, numbers and framing of any one record or stored member.
pub const FIXED_BYTES_MAX: usize = 100;

message! {
    pub struct OffsetKey {
        group: String,
        topic: String,
        partition: i32,
    }

    pub struct CommittedOffset {
        offset: Offset,
        leader_epoch: LeaderEpoch [3..] = LeaderEpoch::NONE,
        metadata: String,
        commit_timestamp: Timestamp,
        legacy_expire_timestamp: Timestamp [1] = Timestamp::NONE,
        /// Tells a re-created topic from its namesake. Nil in records from before Kafka 4.1.
        topic_id: Uuid [4.., tag 0],
        /// Kafka falls back to version 1 to store this, and loses the topic id. It skips our tag.
        expire_timestamp: Timestamp [4.., tag 10000] = Timestamp::NONE,
    }

    pub struct StoredGroup {
        protocol_type: String,
        generation: i32,
        protocol: Option<String>,
        leader: Option<String>,
        state_timestamp: Timestamp [2..] = Timestamp::NONE,
        members: Vec<StoredMember>,
    }

    pub struct StoredMember {
        member_id: String,
        instance_id: Option<String> [3..],
        client_id: String,
        client_host: String,
        rebalance_timeout_ms: i32 [1..] = -1,
        session_timeout_ms: i32,
        subscription: Bytes,
        assignment: Bytes,
    }
}

impl OffsetKey {
    pub fn new(group: &str, topic: &str, partition: i32) -> Self {
        Self {
            group: group.to_owned(),
            topic: topic.to_owned(),
            partition,
        }
    }
}

impl CommittedOffset {
    /// The expiry that the commit asked for, if it did.
    pub fn expires_at(&self) -> Option<Timestamp> {
        let timestamp = self.expire_timestamp.max(self.legacy_expire_timestamp);
        timestamp.is_some().then_some(timestamp)
    }
}

impl StoredGroup {
    /// An upper bound on the size of the value.
    pub fn size(&self) -> usize {
        let length = |text: &Option<String>| text.as_ref().map_or(0, String::len);
        let members = self.members.iter().map(|member| {
            FIXED_BYTES_MAX
                + member.member_id.len()
                + length(&member.instance_id)
                + member.client_id.len()
                + member.client_host.len()
                + member.subscription.len()
                + member.assignment.len()
        });
        FIXED_BYTES_MAX
            + self.protocol_type.len()
            + length(&self.protocol)
            + length(&self.leader)
            + members.sum::<usize>()
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Record {
    Offset(OffsetKey, Option<CommittedOffset>),
    Group(String, Option<StoredGroup>),
    Consumer(String, ConsumerRecord),
    Share(String, ShareRecord),
    Streams(String, StreamsRecord),
}

impl Record {
    /// `None` for a type of key that we do not know.
    pub fn decode(key: &[u8], value: Option<&[u8]>) -> Result<Option<Self>, DecodeError> {
        let key = Bytes::copy_from_slice(key);
        let mut reader = Reader::new(&key);
        let version = Version::classic(0);
        Ok(match reader.i16()? {
            LEGACY_OFFSET_KEY | OFFSET_KEY => {
                Some(Self::Offset(reader.read(version)?, decode_value(value)?))
            }
            GROUP_KEY => Some(Self::Group(reader.read(version)?, decode_value(value)?)),
            // At most one of them reads on.
            other => (ConsumerRecord::decode(other, &mut reader, value)?)
                .or(ShareRecord::decode(other, &mut reader, value)?)
                .or(StreamsRecord::decode(other, &mut reader, value)?),
        })
    }

    /// The key and the value.
    pub fn encode(&self) -> (Bytes, Option<Bytes>) {
        match self {
            Self::Offset(key, value) => (
                write_versioned(key, Version::classic(OFFSET_KEY)),
                value.as_ref().map(|it| write_versioned(it, OFFSET_VERSION)),
            ),
            Self::Group(id, value) => (
                write_versioned(id, Version::classic(GROUP_KEY)),
                value.as_ref().map(|it| write_versioned(it, GROUP_VERSION)),
            ),
            Self::Consumer(id, record) => record.encode(id),
            Self::Share(id, record) => record.encode(id),
            Self::Streams(id, record) => record.encode(id),
        }
    }
}

fn decode_value<T: Wire>(value: Option<&[u8]>) -> Result<Option<T>, DecodeError> {
    (value.map(|value| read_stored(value, NEWEST_VERSION, FIRST_FLEXIBLE))).transpose()
}
