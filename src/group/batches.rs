//! Records on their way to the log, packed into batches.

use bytes::Bytes;

use super::record::{FIXED_BYTES_MAX, Record};
use crate::batch::{BatchBuilder, Codec};
use crate::ids::{ProducerEpoch, ProducerId, Timestamp};

#[derive(Default)]
pub struct Batches {
    finished: Vec<Bytes>,
    open: Option<BatchBuilder>,
}

impl Batches {
    /// Keeps the next `record_bytes` in one batch, so that a crash leaves all of them or none.
    pub fn reserve(&mut self, record_bytes: usize, batch_bytes_max: usize) {
        let full = self
            .open
            .take_if(|open| open.size() + record_bytes > batch_bytes_max);
        self.finished.extend(full.map(|mut full| full.finish()));
    }

    pub fn push(&mut self, record: &Record, timestamp: Timestamp) {
        self.push_encoded(record.encode(), timestamp);
    }

    /// The records share a batch if they fit in one. Otherwise the first batch is theirs alone.
    pub fn push_all(
        &mut self,
        records: impl Iterator<Item = Record>,
        timestamp: Timestamp,
        batch_bytes_max: usize,
    ) {
        let size = |(key, value): &(Bytes, Option<Bytes>)| {
            FIXED_BYTES_MAX / 2 + key.len() + value.as_ref().map_or(0, Bytes::len)
        };
        let encoded: Vec<_> = records.map(|record| record.encode()).collect();
        self.reserve(encoded.iter().map(size).sum(), batch_bytes_max);
        for record in encoded {
            self.reserve(size(&record), batch_bytes_max);
            self.push_encoded(record, timestamp);
        }
    }

    fn push_encoded(&mut self, (key, value): (Bytes, Option<Bytes>), timestamp: Timestamp) {
        let open = self
            .open
            .get_or_insert_with(|| BatchBuilder::new(Codec::None));
        open.push(timestamp, Some(&key), value.as_deref());
    }

    /// Until [`Self::close`], records go to a batch of this producer's transaction.
    pub fn begin_transactional(&mut self, (id, epoch): (ProducerId, ProducerEpoch)) {
        self.close();
        let open = self.open.insert(BatchBuilder::new(Codec::None));
        open.set_producer(id, epoch, 0);
        open.set_transactional();
    }

    /// Lets no further record into the open batch.
    pub fn close(&mut self) {
        self.finished
            .extend(self.open.take().map(|mut open| open.finish()));
    }

    pub fn take(&mut self) -> Vec<Bytes> {
        self.close();
        std::mem::take(&mut self.finished)
    }
}
