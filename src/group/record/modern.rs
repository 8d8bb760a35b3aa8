//! The records of consumer, share and streams groups. Each part of their state has its own key.

use std::fmt::Debug;

use bytes::Bytes;

use super::{FIXED_BYTES_MAX, Record};
use crate::ids::Timestamp;
use crate::protocol::{
    DecodeError, Reader, Version, Wire, Writer, message, read_stored, write_versioned,
};

pub(super) const KEY_VERSION: Version = Version::classic(0);
const VALUE_VERSION: Version = Version::new(0, 0);

message! {
    pub struct StoredTargetEpoch {
        epoch: i32,
        timestamp: Timestamp [0.., tag 0],
    }
}

/// A protocol's type of key for each kind of record.
pub struct KeyTypes {
    pub epoch: i16,
    pub member: i16,
    pub target_epoch: i16,
    pub target: i16,
    pub current: i16,
    pub own: &'static [i16],
}

pub trait Value: Wire + Clone + Debug + PartialEq + Default {}

impl<T: Wire + Clone + Debug + PartialEq + Default> Value for T {}

/// The value that holds a group's epoch, and the hash of the topics that it was raised for.
pub trait EpochValue: Value {
    fn get(&self) -> (i32, i64);
    fn set(&mut self, epoch: i32, topics_hash: i64);
}

/// How the groups of one protocol are stored.
pub trait Format: Clone + Debug + PartialEq + Default + 'static {
    const KEYS: KeyTypes;
    type Epoch: EpochValue;
    type Member: Value;
    type Target: Value;
    type Current: Value;
    /// The records that only this protocol has.
    type Own: Clone + Debug + PartialEq;

    /// `key` is what follows the group's id.
    fn decode_own(
        key_type: i16,
        key: &mut Reader,
        value: Option<&[u8]>,
    ) -> Result<Self::Own, DecodeError>;
    /// The type of key, the name that follows the group's id, and the value.
    fn encode_own(record: &Self::Own) -> (i16, Option<&String>, Option<Bytes>);
    fn implies_group(record: &Self::Own) -> bool;
    fn of_group(id: String, record: ModernRecord<Self>) -> Record;
}

/// A string is a member's id.
#[derive(Clone, Debug, PartialEq)]
pub enum ModernRecord<F: Format> {
    Epoch(Option<F::Epoch>),
    Member(String, Option<F::Member>),
    TargetEpoch(Option<StoredTargetEpoch>),
    Target(String, Option<F::Target>),
    Current(String, Option<F::Current>),
    Own(F::Own),
}

impl<F: Format> ModernRecord<F> {
    /// From the key after its type. `None`, with nothing read, for another protocol's type.
    pub(super) fn decode(
        key_type: i16,
        key: &mut Reader,
        value: Option<&[u8]>,
    ) -> Result<Option<Record>, DecodeError> {
        let of = F::KEYS;
        let common = [of.epoch, of.member, of.target_epoch, of.target, of.current];
        if !common.contains(&key_type) && !of.own.contains(&key_type) {
            return Ok(None);
        }
        let group = key.read(KEY_VERSION)?;
        let record = match key_type {
            it if it == of.epoch => Self::Epoch(decode_value(value)?),
            it if it == of.member => Self::Member(key.read(KEY_VERSION)?, decode_value(value)?),
            it if it == of.target_epoch => Self::TargetEpoch(decode_value(value)?),
            it if it == of.target => Self::Target(key.read(KEY_VERSION)?, decode_value(value)?),
            it if it == of.current => Self::Current(key.read(KEY_VERSION)?, decode_value(value)?),
            _ => Self::Own(F::decode_own(key_type, key, value)?),
        };
        Ok(Some(F::of_group(group, record)))
    }

    pub(super) fn encode(&self, group: &str) -> (Bytes, Option<Bytes>) {
        let (key_type, name, value) = match self {
            Self::Epoch(value) => (F::KEYS.epoch, None, encode_value(value)),
            Self::Member(id, value) => (F::KEYS.member, Some(id), encode_value(value)),
            Self::TargetEpoch(value) => (F::KEYS.target_epoch, None, encode_value(value)),
            Self::Target(id, value) => (F::KEYS.target, Some(id), encode_value(value)),
            Self::Current(id, value) => (F::KEYS.current, Some(id), encode_value(value)),
            Self::Own(record) => F::encode_own(record),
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

    /// Whether it shows that its group exists, and is of this protocol. A tombstone does not.
    pub fn implies_group(&self) -> bool {
        match self {
            Self::Epoch(value) => value.is_some(),
            Self::Member(_, value) => value.is_some(),
            Self::TargetEpoch(value) => value.is_some(),
            Self::Target(_, value) => value.is_some(),
            Self::Current(_, value) => value.is_some(),
            Self::Own(record) => F::implies_group(record),
        }
    }
}

pub(super) fn decode_value<T: Wire>(value: Option<&[u8]>) -> Result<Option<T>, DecodeError> {
    value.map(|value| read_stored(value, 0, 0)).transpose()
}

pub(super) fn encode_value(value: &Option<impl Wire>) -> Option<Bytes> {
    value.as_ref().map(|it| write_versioned(it, VALUE_VERSION))
}

/// For a value with the fields `epoch` and `topics_hash`.
macro_rules! epoch_value {
    ($name:ident) => {
        impl super::EpochValue for $name {
            fn get(&self) -> (i32, i64) {
                (self.epoch, self.topics_hash)
            }

            fn set(&mut self, epoch: i32, topics_hash: i64) {
                (self.epoch, self.topics_hash) = (epoch, topics_hash);
            }
        }
    };
}

pub(super) use epoch_value;
