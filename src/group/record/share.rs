//! The records of a share group's membership. Those of its deliveries are in another topic.

use bytes::Bytes;
use uuid::Uuid;

use super::modern::{KeyTypes, decode_value, encode_value, epoch_value};
use super::{Format, ModernRecord, Record};
use crate::protocol::messages::{ConsumerAssignment, DescribedPartitions, PartitionsOfTopic};
use crate::protocol::{DecodeError, Reader, message};

const PARTITIONS_KEY: i16 = 15;

message! {
    pub struct StoredShareEpoch {
        epoch: i32,
        topics_hash: i64,
    }

    pub struct StoredShareMember {
        rack_id: Option<String>,
        client_id: String,
        client_host: String,
        topic_names: Vec<String>,
    }

    pub struct StoredShareAssignment {
        epoch: i32,
        previous_epoch: i32,
        /// Always 0, for stable.
        state: i8,
        assigned: Vec<PartitionsOfTopic>,
    }

    /// The partitions for which the group has state in `__share_group_state`, or may have.
    pub struct StoredSharePartitions {
        initializing: Vec<DescribedPartitions>,
        initialized: Vec<DescribedPartitions>,
        deleting: Vec<NamedTopic>,
    }

    pub struct NamedTopic {
        topic_id: Uuid,
        topic_name: String,
    }
}

epoch_value!(StoredShareEpoch);

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ShareProtocol;

pub type ShareRecord = ModernRecord<ShareProtocol>;

impl Format for ShareProtocol {
    const KEYS: KeyTypes = KeyTypes {
        epoch: 11,
        member: 10,
        target_epoch: 12,
        target: 13,
        current: 14,
        own: &[PARTITIONS_KEY],
    };
    type Epoch = StoredShareEpoch;
    type Member = StoredShareMember;
    type Target = ConsumerAssignment;
    type Current = StoredShareAssignment;
    type Own = Option<StoredSharePartitions>;

    fn decode_own(_: i16, _: &mut Reader, value: Option<&[u8]>) -> Result<Self::Own, DecodeError> {
        decode_value(value)
    }

    fn encode_own(record: &Self::Own) -> (i16, Option<&String>, Option<Bytes>) {
        (PARTITIONS_KEY, None, encode_value(record))
    }

    fn implies_group(record: &Self::Own) -> bool {
        record.is_some()
    }

    fn of_group(id: String, record: ShareRecord) -> Record {
        Record::Share(id, record)
    }
}
