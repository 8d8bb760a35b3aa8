//! The control batch that ends a transaction in one partition.

use bytes::Bytes;

use super::{BatchBuilder, Codec, Records};
use crate::ids::{LeaderEpoch, ProducerEpoch, ProducerId, Timestamp};

const ABORT: i16 = 0;
const COMMIT: i16 = 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Marker {
    pub producer_id: ProducerId,
    pub producer_epoch: ProducerEpoch,
    pub is_commit: bool,
    pub coordinator_epoch: LeaderEpoch,
}

impl Marker {
    /// `None` for any other batch, and for a marker that compaction has emptied.
    pub fn read(batch: &[u8]) -> Option<Self> {
        fn after_version<const N: usize>(bytes: Option<&[u8]>) -> Option<[u8; N]> {
            bytes?.get(2..)?.first_chunk().copied()
        }
        let header = super::Header::read(batch).filter(|header| header.is_control())?;
        let records = Records::decode(batch).ok()?;
        let record = records.iter().next()?.ok()?;
        Some(Self {
            producer_id: header.producer_id(),
            producer_epoch: header.producer_epoch(),
            is_commit: match i16::from_be_bytes(after_version(record.key)?) {
                ABORT => false,
                COMMIT => true,
                _ => return None,
            },
            coordinator_epoch: LeaderEpoch::from_be_bytes(after_version(record.value)?),
        })
    }

    pub fn to_batch(self, timestamp: Timestamp) -> Bytes {
        let kind = if self.is_commit { COMMIT } else { ABORT };
        let key = [[0; 2], kind.to_be_bytes()].concat();
        let value = [&[0; 2][..], &self.coordinator_epoch.to_be_bytes()].concat();
        let mut builder = BatchBuilder::new(Codec::None);
        builder.set_producer(self.producer_id, self.producer_epoch, -1);
        builder.set_transactional();
        builder.set_control(true);
        builder.push(timestamp, Some(&key), Some(&value));
        builder.finish()
    }
}
