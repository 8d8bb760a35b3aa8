//! Kafka's `.snapshot` file of producer state.
//!
//! Kafka writes one entry for each producer. We write one for each remembered batch, oldest
//! first, so that a retry of any of them is recognised after a restart. Kafka reads such a file
//! too: a later entry replaces an earlier one of the same producer.

use zerocopy::big_endian::{I16, I32, I64, U32};
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout, Unaligned};

use super::{Producers, StoredBatch};

const VERSION: i16 = 1;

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

impl Producers {
    pub fn to_snapshot(&self) -> Vec<u8> {
        let count: usize = self
            .by_id
            .values()
            .map(|producer| producer.remembered().len())
            .sum();
        let mut covered = Vec::with_capacity(size_of::<I32>() + count * size_of::<Entry>());
        covered.extend_from_slice(&(count as i32).to_be_bytes());
        // Sorted, so that equal states give equal files.
        let mut producers: Vec<_> = self.by_id.iter().collect();
        producers.sort_unstable_by_key(|&(id, _)| id);
        for (&id, producer) in producers {
            for batch in producer.remembered().iter().rev() {
                let entry = Entry {
                    producer_id: id.into(),
                    epoch: producer.epoch.into(),
                    last_sequence: batch.last_sequence.into(),
                    last_offset: batch.last_offset.into(),
                    offset_delta: batch.offset_delta.into(),
                    timestamp: batch.timestamp.into(),
                    coordinator_epoch: (-1).into(),
                    open_transaction_offset: (-1).into(),
                };
                covered.extend_from_slice(entry.as_bytes());
            }
        }
        let front = Front {
            version: VERSION.into(),
            crc: crc32c::crc32c(&covered).into(),
        };
        [front.as_bytes(), &covered].concat()
    }

    pub fn from_snapshot(bytes: &[u8]) -> Result<Self, SnapshotError> {
        let (front, covered) = Front::ref_from_prefix(bytes).map_err(|_| SnapshotError::Size)?;
        if front.version != VERSION {
            return Err(SnapshotError::Version(front.version.get()));
        }
        if front.crc != crc32c::crc32c(covered) {
            return Err(SnapshotError::Checksum);
        }
        let (count, entries) = I32::read_from_prefix(covered).map_err(|_| SnapshotError::Size)?;
        let entries = <[Entry]>::ref_from_bytes(entries).map_err(|_| SnapshotError::Size)?;
        if usize::try_from(count.get()) != Ok(entries.len()) {
            return Err(SnapshotError::Size);
        }
        let mut producers = Self::default();
        for entry in entries {
            let batch = StoredBatch {
                last_sequence: entry.last_sequence.get(),
                offset_delta: entry.offset_delta.get(),
                last_offset: entry.last_offset.get(),
                timestamp: entry.timestamp.get(),
            };
            // Kafka writes -1 for a producer that has a transaction marker here and no data.
            if entry.producer_id >= 0
                && (0..=batch.last_offset).contains(&batch.offset_delta.into())
            {
                producers.remember(entry.producer_id.get(), entry.epoch.get(), batch);
            }
        }
        Ok(producers)
    }
}
