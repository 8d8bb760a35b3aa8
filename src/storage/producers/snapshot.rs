//! Kafka's `.snapshot` file of producer state.
//!
//! Kafka writes one entry for each producer. We write one for each remembered batch, oldest
//! first, so that a retry of any of them is recognised after a restart. Kafka reads such a file
//! too: a later entry replaces an earlier one of the same producer.
//!
//! The checksum of a `.txnindex` is an entry whose producer id is -1 less the segment's base offset.
//! It has no time, so Kafka drops it as expired. So it does an entry with the lowest producer id,
//! which says since when the producer before it has been quiet.

use zerocopy::big_endian::{I16, I32, I64, U32};
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout, Unaligned};

use super::{Producer, Producers, StoredBatch};
use crate::checksum::crc32c;
use crate::ids::{LeaderEpoch, Offset, ProducerEpoch, ProducerId, Timestamp};
use crate::storage::aborts::AbortChecksum;

const VERSION: i16 = 1;
const QUIET_SINCE: i64 = i64::MIN;

/// The checksum covers everything after it: an `I32` count, then the entries.
#[derive(FromBytes, IntoBytes, KnownLayout, Immutable, Unaligned)]
#[repr(C)]
struct Front {
    version: I16,
    crc: U32,
}

#[derive(FromBytes, IntoBytes, KnownLayout, Immutable, Unaligned)]
#[repr(C)]
struct Entry {
    producer_id: I64,
    epoch: I16,
    last_sequence: I32,
    last_offset: I64,
    offset_delta: I32,
    timestamp: I64,
    coordinator_epoch: I32,
    open_transaction_offset: I64,
}
const _: () = assert!(size_of::<Entry>() == 46);

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum SnapshotError {
    #[error("the snapshot's size does not match its count of entries")]
    Size,
    #[error("the snapshot has version {0}, and only version 1 is known")]
    Version(i16),
    #[error("the snapshot's checksum does not match its bytes")]
    Checksum,
}

impl Entry {
    /// One that is no producer's, and has neither an offset nor a time for Kafka.
    fn extra(id: i64, [first, second]: [u32; 2]) -> Self {
        Self {
            producer_id: id.into(),
            epoch: (-1).into(),
            last_sequence: first.cast_signed().into(),
            last_offset: (-1).into(),
            offset_delta: second.cast_signed().into(),
            timestamp: (-1).into(),
            coordinator_epoch: (-1).into(),
            open_transaction_offset: (-1).into(),
        }
    }

    fn extra_values(&self) -> [u32; 2] {
        [self.last_sequence, self.offset_delta].map(|value| value.get().cast_unsigned())
    }
}

impl Producer {
    fn is_quiet(&self) -> bool {
        self.quiet_since_ms < Timestamp::MAX
    }

    /// One that has only a marker gets an entry too.
    fn entries(&self) -> &[StoredBatch] {
        &self.batches[..self.count.max(1).into()]
    }
}

impl Producers {
    #[cfg(test)]
    pub fn to_snapshot(&self) -> Vec<u8> {
        self.to_sealed_snapshot(&[])
    }

    pub fn to_sealed_snapshot(&self, checksums: &[AbortChecksum]) -> Vec<u8> {
        let count_of = |one: &Producer| one.entries().len() + usize::from(one.is_quiet());
        let count = self.by_id.values().map(count_of).sum::<usize>() + checksums.len();
        let mut covered = Vec::with_capacity(size_of::<I32>() + count * size_of::<Entry>());
        covered.extend_from_slice(&(count as i32).to_be_bytes());
        for checksum in checksums {
            let entry = Entry::extra(!checksum.base_offset.0, [checksum.count, checksum.crc]);
            covered.extend_from_slice(entry.as_bytes());
        }
        // Sorted, so that equal states give equal files.
        let mut producers: Vec<_> = self.by_id.iter().collect();
        producers.sort_unstable_by_key(|&(id, _)| id);
        for (&id, producer) in producers {
            for batch in producer.entries().iter().rev() {
                let entry = Entry {
                    producer_id: id.0.into(),
                    epoch: producer.epoch.0.into(),
                    last_sequence: batch.last_sequence.into(),
                    last_offset: batch.last_offset.0.into(),
                    offset_delta: batch.offset_delta.into(),
                    timestamp: batch.timestamp.0.into(),
                    coordinator_epoch: producer.ended.coordinator_epoch.0.into(),
                    open_transaction_offset: (producer.transaction_start.map_or(-1, |at| at.0))
                        .into(),
                };
                covered.extend_from_slice(entry.as_bytes());
            }
            if producer.is_quiet() {
                let since = producer.quiet_since_ms.0;
                let entry = Entry::extra(QUIET_SINCE, [(since >> 32) as u32, since as u32]);
                covered.extend_from_slice(entry.as_bytes());
            }
        }
        let front = Front {
            version: VERSION.into(),
            crc: crc32c(&covered).into(),
        };
        [front.as_bytes(), &covered].concat()
    }

    #[cfg(test)]
    pub fn from_snapshot(bytes: &[u8]) -> Result<Self, SnapshotError> {
        Self::from_sealed_snapshot(bytes).map(|(producers, _)| producers)
    }

    pub fn from_sealed_snapshot(bytes: &[u8]) -> Result<(Self, Vec<AbortChecksum>), SnapshotError> {
        let (front, covered) = Front::ref_from_prefix(bytes).map_err(|_| SnapshotError::Size)?;
        if front.version != VERSION {
            return Err(SnapshotError::Version(front.version.get()));
        }
        if front.crc != crc32c(covered) {
            return Err(SnapshotError::Checksum);
        }
        let (count, entries) = I32::read_from_prefix(covered).map_err(|_| SnapshotError::Size)?;
        let entries = <[Entry]>::ref_from_bytes(entries).map_err(|_| SnapshotError::Size)?;
        if usize::try_from(count.get()) != Ok(entries.len()) {
            return Err(SnapshotError::Size);
        }
        let (mut producers, mut checksums) = (Self::default(), Vec::new());
        let mut previous = ProducerId::NONE;
        for entry in entries {
            let id = entry.producer_id.get();
            let [first, second] = entry.extra_values();
            if id == QUIET_SINCE {
                if let Some(producer) = producers.by_id.get_mut(&previous) {
                    producer.quiet_since_ms = Timestamp(i64::from(first) << 32 | i64::from(second));
                }
                continue;
            } else if id < 0 {
                checksums.push(AbortChecksum {
                    base_offset: Offset(!id),
                    count: first,
                    crc: second,
                });
                continue;
            }
            let (id, epoch) = (ProducerId(id), ProducerEpoch(entry.epoch.get()));
            previous = id;
            let batch = StoredBatch {
                last_sequence: entry.last_sequence.get(),
                offset_delta: entry.offset_delta.get(),
                last_offset: Offset(entry.last_offset.get()),
                timestamp: Timestamp(entry.timestamp.get()),
            };
            // The offset is -1 for a producer that has a transaction marker here and no data.
            if (0..=batch.last_offset.0).contains(&batch.offset_delta.into()) {
                producers.remember(id, epoch, batch);
            }
            let producer = (producers.by_id.entry(id)).or_insert_with(|| Producer::new(epoch));
            producer.batches[0].timestamp = batch.timestamp;
            producer.ended.coordinator_epoch = LeaderEpoch(entry.coordinator_epoch.get());
            let start = entry.open_transaction_offset.get();
            producer.transaction_start = (start >= 0).then_some(Offset(start));
        }
        let starts = (producers.by_id.values()).filter_map(|one| one.transaction_start);
        producers.transactions.open = starts.collect();
        Ok((producers, checksums))
    }
}
