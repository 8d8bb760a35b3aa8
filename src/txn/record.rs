//! The records of `__transaction_state`, in Kafka's formats. A null value deletes its id.

use bytes::Bytes;

use super::{LAST_EPOCH, Producer, TransactionVersion};
use crate::ids::{ProducerEpoch, ProducerId, Timestamp};
use crate::protocol::messages::TransactionTopic;
use crate::protocol::{
    DecodeError, Reader, Version, Wire, Writer, message, read_stored, write_versioned,
};

const ID_KEY: i16 = 0;
const FIRST_FLEXIBLE: i16 = 1;
const NEWEST_VERSION: i16 = 1;
/// More than the numbers, lengths and framing of a record and its batch.
const FIXED_BYTES_MAX: usize = 192;

/// The numbers are Kafka's, and `Debug` prints its names.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum State {
    #[default]
    Empty,
    Ongoing,
    PrepareCommit,
    PrepareAbort,
    CompleteCommit,
    CompleteAbort,
    /// Kafka has these two only in memory.
    Dead,
    PrepareEpochFence,
}

impl State {
    const ALL: [Self; 8] = [
        Self::Empty,
        Self::Ongoing,
        Self::PrepareCommit,
        Self::PrepareAbort,
        Self::CompleteCommit,
        Self::CompleteAbort,
        Self::Dead,
        Self::PrepareEpochFence,
    ];

    pub fn name(self) -> String {
        format!("{self:?}")
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|state| state.name() == name)
    }

    pub fn prepared(is_commit: bool) -> Self {
        match is_commit {
            true => Self::PrepareCommit,
            false => Self::PrepareAbort,
        }
    }

    /// The outcome, once it is decided.
    pub fn is_commit(self) -> Option<bool> {
        match self {
            Self::PrepareCommit | Self::CompleteCommit => Some(true),
            Self::PrepareAbort | Self::CompleteAbort => Some(false),
            _ => None,
        }
    }

    /// The outcome is decided, and markers are still to be written.
    pub fn is_prepared(self) -> bool {
        matches!(self, Self::PrepareCommit | Self::PrepareAbort)
    }
}

impl Wire for State {
    fn read(reader: &mut Reader, version: Version) -> Result<Self, DecodeError> {
        let number: i8 = reader.read(version)?;
        let known = Self::ALL.get(number as usize).copied();
        known.ok_or(DecodeError::UnsupportedVersion(number.into()))
    }

    fn write(&self, writer: &mut Writer, version: Version) {
        writer.write(&(*self as i8), version);
    }
}

#[cfg(test)]
impl crate::protocol::tests::Random for State {
    fn random(rng: &mut fastrand::Rng) -> Self {
        Self::ALL[rng.usize(..Self::ALL.len())]
    }
}

message! {
    pub struct Stored {
        producer_id: ProducerId,
        producer_epoch: ProducerEpoch,
        timeout_ms: i32,
        state: State,
        /// Null in the state `Empty`. In memory it is sorted, and so are its partitions.
        topics: Option<Vec<TransactionTopic>>,
        update_timestamp: Timestamp,
        start_timestamp: Timestamp = Timestamp::NONE,
        /// The id whose epochs ran out.
        previous_producer_id: ProducerId [1.., tag 0] = ProducerId::NONE,
        /// The id that takes over from an exhausted one when its transaction completes.
        next_producer_id: ProducerId [1.., tag 1] = ProducerId::NONE,
        client_transaction_version: i16 [1.., tag 2],
        next_producer_epoch: ProducerEpoch [1.., tag 3] = ProducerEpoch::NONE,
    }
}

impl Stored {
    pub fn producer(&self) -> Producer {
        Producer {
            id: self.producer_id,
            epoch: self.producer_epoch,
        }
    }

    pub fn version(&self) -> TransactionVersion {
        TransactionVersion::of_number(self.client_transaction_version)
    }

    pub fn set_version(&mut self, version: TransactionVersion) {
        self.client_transaction_version = version.number().into();
    }

    /// Who may begin the next transaction, once this one is complete.
    pub fn successor(&self) -> Producer {
        match self.next_producer_id.is_some() {
            true => Producer {
                id: self.next_producer_id,
                epoch: self.next_producer_epoch.max(ProducerEpoch::ZERO),
            },
            false => self.producer(),
        }
    }

    /// Whether the latest transaction was this producer's, and its end has taken the epoch away.
    pub fn has_bumped(&self, producer: Producer) -> bool {
        let before = match self.producer_epoch {
            ProducerEpoch::ZERO => (self.previous_producer_id, LAST_EPOCH),
            epoch => (self.producer_id, epoch.saturating_sub(1)),
        };
        self.state.is_commit().is_some()
            && self.version() == TransactionVersion::Two
            && producer.id.is_some()
            && before == (producer.id, producer.epoch)
    }

    /// Puts the id's next producer in the place of an exhausted one, if it has been chosen.
    pub fn change_producer(&mut self) {
        if self.next_producer_id.is_some() {
            let Producer { id, epoch } = self.successor();
            self.previous_producer_id = self.producer_id;
            (self.producer_id, self.producer_epoch) = (id, epoch);
            self.next_producer_id = ProducerId::NONE;
            self.next_producer_epoch = ProducerEpoch::NONE;
        }
    }

    pub fn topics(&self) -> &[TransactionTopic] {
        self.topics.as_deref().unwrap_or_default()
    }

    pub fn has(&self, topic: &str, partition: i32) -> bool {
        let topics = self.topics();
        let found = topics.binary_search_by(|known| known.name.as_str().cmp(topic));
        found.is_ok_and(|slot| topics[slot].partitions.binary_search(&partition).is_ok())
    }

    pub fn add(&mut self, added: Vec<TransactionTopic>) {
        let topics = self.topics.get_or_insert_default();
        topics.extend(added);
        topics.sort_by(|left, right| left.name.cmp(&right.name));
        topics.dedup_by(|later, earlier| {
            let is_same = later.name == earlier.name;
            if is_same {
                earlier.partitions.append(&mut later.partitions);
            }
            is_same
        });
        for TransactionTopic { partitions, .. } in topics.iter_mut() {
            partitions.sort_unstable();
            partitions.dedup();
            partitions.shrink_to_fit();
        }
        topics.retain(|topic| !topic.partitions.is_empty());
        topics.shrink_to_fit();
    }

    /// An upper bound on the size of a batch with this record.
    pub fn size(&self, id: &str) -> usize {
        let size = |topic: &TransactionTopic| 8 + topic.name.len() + 4 * topic.partitions.len();
        FIXED_BYTES_MAX + id.len() + self.topics().iter().map(size).sum::<usize>()
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Record(pub String, pub Option<Stored>);

impl Record {
    /// `None` for a type of key that we do not know.
    pub fn decode(key: &[u8], value: Option<&[u8]>) -> Result<Option<Self>, DecodeError> {
        let key = Bytes::copy_from_slice(key);
        let mut reader = Reader::new(&key);
        if reader.i16()? != ID_KEY {
            return Ok(None);
        }
        let id = reader.read(Version::classic(ID_KEY))?;
        Ok(Some(Self(id, value.map(decode_value).transpose()?)))
    }

    /// The key and the value. Only a value with tagged fields takes the newer version.
    pub fn encode(&self) -> (Bytes, Option<Bytes>) {
        let value = self.1.as_ref().map(|stored| {
            let has_tags = stored.previous_producer_id.is_some()
                || stored.next_producer_id.is_some()
                || stored.client_transaction_version != 0;
            write_versioned(stored, Version::new(has_tags.into(), FIRST_FLEXIBLE))
        });
        (write_versioned(&self.0, Version::classic(ID_KEY)), value)
    }
}

fn decode_value(value: &[u8]) -> Result<Stored, DecodeError> {
    let mut stored: Stored = read_stored(value, NEWEST_VERSION, FIRST_FLEXIBLE)?;
    if let Some(unsorted) = stored.topics.take() {
        stored.add(unsorted);
    }
    Ok(stored)
}

/// A record's key and value, each as one line with control characters escaped. A tombstone's
/// value is `null`. `None` if the record is of another type, or unreadable.
pub fn display_record(key: &[u8], value: Option<&[u8]>) -> Option<(String, String)> {
    let Record(id, stored) = Record::decode(key, value).ok()??;
    let value = stored.map_or("null".into(), |stored| {
        let topics = stored.topics().iter();
        let topics = topics.map(|topic| format!("{:?}:{:?}", topic.name, topic.partitions));
        format!(
            "state={:?} producer_id={} producer_epoch={} timeout_ms={} start_timestamp={} partitions={{{}}}",
            stored.state,
            stored.producer_id,
            stored.producer_epoch,
            stored.timeout_ms,
            stored.start_timestamp,
            Vec::from_iter(topics).join(", "),
        )
    });
    Some((format!("transactional_id={id:?}"), value))
}
