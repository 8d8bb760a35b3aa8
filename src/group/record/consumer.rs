//! The records of a group that uses the consumer protocol.

use bytes::Bytes;
use uuid::Uuid;

use super::modern::{KEY_VERSION, KeyTypes, decode_value, encode_value, epoch_value};
use super::{Format, ModernRecord, Record};
use crate::ids::Timestamp;
use crate::protocol::messages::{ConsumerAssignment, JoinGroupRequestProtocol};
use crate::protocol::{DecodeError, Reader, Version, Wire, Writer, message};

const TOPICS_KEY: i16 = 4;
const PATTERN_KEY: i16 = 16;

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

epoch_value!(StoredEpoch);

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ConsumerProtocol;

pub type ConsumerRecord = ModernRecord<ConsumerProtocol>;

#[derive(Clone, Debug, PartialEq)]
pub enum SubscriptionRecord {
    Topics(Option<StoredTopics>),
    Pattern(String, Option<StoredMatches>),
}

impl Format for ConsumerProtocol {
    const KEYS: KeyTypes = KeyTypes {
        epoch: 3,
        member: 5,
        target_epoch: 6,
        target: 7,
        current: 8,
        own: &[TOPICS_KEY, PATTERN_KEY],
    };
    type Epoch = StoredEpoch;
    type Member = StoredConsumer;
    type Target = ConsumerAssignment;
    type Current = StoredAssignment;
    type Own = SubscriptionRecord;

    fn decode_own(
        key_type: i16,
        key: &mut Reader,
        value: Option<&[u8]>,
    ) -> Result<Self::Own, DecodeError> {
        Ok(match key_type {
            TOPICS_KEY => SubscriptionRecord::Topics(decode_value(value)?),
            _ => SubscriptionRecord::Pattern(key.read(KEY_VERSION)?, decode_value(value)?),
        })
    }

    fn encode_own(record: &Self::Own) -> (i16, Option<&String>, Option<Bytes>) {
        match record {
            SubscriptionRecord::Topics(value) => (TOPICS_KEY, None, encode_value(value)),
            SubscriptionRecord::Pattern(it, value) => (PATTERN_KEY, Some(it), encode_value(value)),
        }
    }

    fn implies_group(record: &Self::Own) -> bool {
        matches!(record, SubscriptionRecord::Pattern(_, Some(_)))
    }

    fn of_group(id: String, record: ConsumerRecord) -> Record {
        Record::Consumer(id, record)
    }
}
