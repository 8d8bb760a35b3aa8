//! The records of `__share_group_state`, in Kafka's formats. A null snapshot deletes its key.

use bytes::Bytes;
use uuid::Uuid;

use super::Key;
use crate::ids::{LeaderEpoch, Offset, Timestamp};
use crate::protocol::messages::StateBatch;
use crate::protocol::{DecodeError, Reader, Version, message, read_stored, write_versioned};

const SNAPSHOT_KEY: i16 = 0;
const UPDATE_KEY: i16 = 1;
const VALUE_VERSION: Version = Version::new(0, 0);

message! {
    struct StoredKey {
        group_id: String,
        topic_id: Uuid,
        partition: i32,
    }

    pub struct Snapshot {
        snapshot_epoch: i32,
        state_epoch: i32,
        leader_epoch: LeaderEpoch,
        start_offset: Offset,
        create_timestamp: Timestamp,
        write_timestamp: Timestamp,
        state_batches: Vec<StateBatch>,
        delivery_complete_count: i32 [0.., tag 0] = -1,
        /// These three are Skidway's own, and Kafka passes over them.
        incarnation: i64 [0.., tag 10_000],
        serial: i64 [0.., tag 10_001],
        written_in: LeaderEpoch [0.., tag 10_002] = LeaderEpoch::NONE,
    }

    pub struct Update {
        snapshot_epoch: i32,
        leader_epoch: LeaderEpoch,
        start_offset: Offset,
        state_batches: Vec<StateBatch>,
        delivery_complete_count: i32 [0.., tag 0] = -1,
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Record {
    Snapshot(Key, Option<Snapshot>),
    Update(Key, Update),
}

impl Record {
    /// `None` for a type of key that we do not know.
    pub fn decode(key: &[u8], value: Option<&[u8]>) -> Result<Option<Self>, DecodeError> {
        let key = Bytes::copy_from_slice(key);
        let mut reader = Reader::new(&key);
        let kind @ (SNAPSHOT_KEY | UPDATE_KEY) = reader.i16()? else {
            return Ok(None);
        };
        let stored: StoredKey = reader.read(Version::classic(0))?;
        let key = Key {
            group: stored.group_id.into(),
            topic: stored.topic_id,
            index: stored.partition,
        };
        Ok(Some(match (kind, value) {
            (SNAPSHOT_KEY, None) => Self::Snapshot(key, None),
            (SNAPSHOT_KEY, Some(value)) => Self::Snapshot(key, Some(read_stored(value, 0, 0)?)),
            (_, value) => Self::Update(key, read_stored(value.unwrap_or_default(), 0, 0)?),
        }))
    }

    pub fn encode(&self) -> (Bytes, Option<Bytes>) {
        let (kind, key, value) = match self {
            Self::Snapshot(key, snapshot) => {
                let value = (snapshot.as_ref()).map(|it| write_versioned(it, VALUE_VERSION));
                (SNAPSHOT_KEY, key, value)
            }
            Self::Update(key, it) => (UPDATE_KEY, key, Some(write_versioned(it, VALUE_VERSION))),
        };
        let key = StoredKey {
            group_id: key.group.to_string(),
            topic_id: key.topic,
            partition: key.index,
        };
        (write_versioned(&key, Version::classic(kind)), value)
    }
}

/// A record's key and value, each as one line with control characters escaped. A tombstone's
/// value is `null`. `None` if the record is of another type, or unreadable.
pub fn display_record(key: &[u8], value: Option<&[u8]>) -> Option<(String, String)> {
    let progress = |leader_epoch, start, batches: &[StateBatch]| {
        let batches = batches.iter().map(|batch| {
            let names = ["available", "acquired", "accepted", "archiving", "archived"];
            let state = names.get(batch.delivery_state as usize).unwrap_or(&"?");
            let (first, last, count) =
                (batch.first_offset, batch.last_offset, batch.delivery_count);
            format!("{first}-{last}:{state}:{count}")
        });
        let batches = Vec::from_iter(batches).join(", ");
        format!("leader_epoch={leader_epoch} start_offset={start} batches=[{batches}]")
    };
    let (kind, key, value) = match Record::decode(key, value).ok()?? {
        Record::Snapshot(key, None) => ("snapshot", key, "null".into()),
        Record::Snapshot(key, Some(it)) => {
            let rest = progress(it.leader_epoch, it.start_offset, &it.state_batches);
            let value = format!("state_epoch={} {rest}", it.state_epoch);
            ("snapshot", key, value)
        }
        Record::Update(key, it) => {
            let value = progress(it.leader_epoch, it.start_offset, &it.state_batches);
            ("update", key, value)
        }
    };
    Some((format!("share_{kind}={:?}", key.to_string()), value))
}
