//! The latest offset of each key in a range of the log, within a fixed amount of memory.

use siphasher::sip128::SipHasher13;

use crate::batch::{self, Records};
use crate::host;
use crate::host::hash::HashMap;
use crate::ids::Offset;

/// Stands for a key. The hash has a secret seed, so nobody can choose two keys that collide, and
/// 128 bits, so that two never do by chance.
type Digest = (u64, u64);

/// A bucket is an entry and the table's control byte for it.
const BUCKET_BYTES: usize = size_of::<(Digest, Offset)>() + 1;
/// Many small tables, each growing as it fills, make memory follow the number of keys. One large
/// table would need half as much again as the budget for its last growth.
const BUCKETS_PER_TABLE: usize = 4096;

pub struct OffsetMap {
    hasher: SipHasher13,
    tables: Vec<HashMap<Digest, Offset>>,
    keys_per_table: usize,
    end: Offset,
    is_full: bool,
}

impl OffsetMap {
    /// An empty map of the records from offset `start`. It has room for at least one key.
    pub fn new(budget_bytes: usize, start: Offset) -> Self {
        let buckets = (budget_bytes / BUCKET_BYTES).max(2);
        let buckets_per_table = BUCKETS_PER_TABLE.min(1 << buckets.ilog2());
        Self {
            hasher: SipHasher13::new_with_key(host::random::uuid().as_bytes()),
            tables: vec![HashMap::default(); buckets / buckets_per_table],
            // Beyond seven eighths a table would double.
            keys_per_table: buckets_per_table * 7 / 8,
            end: start,
            is_full: false,
        }
    }

    /// The first offset that the map does not cover. It may lie inside a batch.
    pub fn end(&self) -> Offset {
        self.end
    }

    pub fn is_full(&self) -> bool {
        self.is_full
    }

    /// Covers the log's next batch, or as much of it as fits. An aborted one supersedes nothing.
    pub fn add(
        &mut self,
        header: &batch::Header,
        batch: &[u8],
        is_aborted: bool,
        max_expanded_bytes: usize,
    ) -> Result<(), batch::Error> {
        if self.is_full || header.last_offset() < self.end {
            return Ok(());
        }
        if !is_aborted && !header.is_control() {
            for record in Records::decode_within(batch, max_expanded_bytes)?.iter() {
                let record = record?;
                if let Some(key) = record.key
                    && record.offset >= self.end
                    && !self.insert(key, record.offset)
                {
                    (self.end, self.is_full) = (record.offset, true);
                    return Ok(());
                }
            }
        }
        self.end = header.next_offset();
        Ok(())
    }

    /// Whether a later record has the same key.
    pub fn supersedes(&self, key: &[u8], offset: Offset) -> bool {
        let (table, digest) = self.locate(key);
        self.tables[table]
            .get(&digest)
            .is_some_and(|&latest| latest > offset)
    }

    fn insert(&mut self, key: &[u8], offset: Offset) -> bool {
        let (table, digest) = self.locate(key);
        let table = &mut self.tables[table];
        // Not `entry`, which grows a full table before it knows whether we will insert.
        if let Some(latest) = table.get_mut(&digest) {
            *latest = offset;
        } else if table.len() < self.keys_per_table {
            table.insert(digest, offset);
        } else {
            return false;
        }
        true
    }

    fn locate(&self, key: &[u8]) -> (usize, Digest) {
        let digest = self.hasher.hash(key).as_u64();
        (digest.0 as usize % self.tables.len(), digest)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::batch::{BatchBuilder, Codec, Header};
    use crate::ids::Timestamp;

    fn add_keys(map: &mut OffsetMap, keys: impl Iterator<Item = u32>) {
        let mut builder = BatchBuilder::new(Codec::None);
        keys.for_each(|key| builder.push(Timestamp(0), Some(&key.to_be_bytes()), None));
        let batch = builder.finish();
        map.add(Header::read(&batch).unwrap(), &batch, false, 0)
            .unwrap();
    }

    #[test]
    fn memory_stays_inside_the_budget_and_most_of_it_is_used() {
        for budget in [1024, 50_000, 400_000] {
            let mut map = OffsetMap::new(budget, Offset(0));
            add_keys(&mut map, 0..20_000);
            let buckets = map.tables.iter().map(|table| table.capacity() * 8 / 7);
            assert!(buckets.sum::<usize>() * BUCKET_BYTES <= budget);
            assert!(map.is_full() && map.end().0 as usize > budget / BUCKET_BYTES / 3);
        }
    }

    #[test]
    fn repeated_keys_take_no_room() {
        let mut map = OffsetMap::new(0, Offset(0));
        add_keys(&mut map, std::iter::repeat_n(7, 100));
        assert_eq!((map.is_full(), map.end()), (false, Offset(100)));
        let key = 7_u32.to_be_bytes();
        assert!(map.supersedes(&key, Offset(98)) && !map.supersedes(&key, Offset(99)));
        assert!(!map.supersedes(b"", Offset(0)));
    }

    #[test]
    fn the_smallest_map_still_advances_inside_one_batch() {
        for start in 0..5 {
            let mut map = OffsetMap::new(0, Offset(start));
            add_keys(&mut map, 0..5);
            assert_eq!((map.end().0, map.is_full()), (start + 1, start < 4));
        }
    }
}
