use super::*;
use crate::batch::{BatchBuilder, Codec};
use crate::storage::files;

pub fn header(id: i64, epoch: i16, sequence: i32, count: i32, timestamp: i64) -> Header {
    let mut builder = BatchBuilder::new(Codec::None);
    builder.set_producer(ProducerId(id), ProducerEpoch(epoch), sequence);
    for _ in 0..count {
        builder.push(Timestamp(timestamp), None, None);
    }
    *Header::read(&builder.finish()).unwrap()
}

/// Producer 7 at epoch 3 has written six batches of two records: sequences 0-11, offsets 100-111.
pub fn six_batches() -> Producers {
    let mut producers = Producers::default();
    for first in (0..12).step_by(2) {
        let header = header(7, 3, first, 2, 1000 + i64::from(first));
        producers.record(&header, Offset(100) + i64::from(first));
    }
    producers
}

#[test]
fn plain_batches_and_expired_producers_hold_no_memory() {
    let mut producers = six_batches();
    producers.expire(Timestamp(1010), 500);
    producers.expire(Timestamp(1509), 500);
    assert_eq!(producers.len(), 1);
    producers.expire(Timestamp(1510), 500);
    let plain = header(-1, -1, -1, 1, 0);
    producers.record(&plain, Offset(112));
    assert_eq!(producers.by_id.capacity(), 0);
    assert_eq!(producers.to_snapshot().len(), 10);
}

#[test]
fn any_damage_to_a_snapshot_is_noticed() {
    let snapshot = six_batches().to_snapshot();
    assert_eq!(snapshot.len(), 10 + 5 * 46);
    for position in 0..snapshot.len() {
        assert!(Producers::from_snapshot(&snapshot[..position]).is_err());
        let mut damaged = snapshot.clone();
        damaged[position] ^= 4;
        assert!(Producers::from_snapshot(&damaged).is_err());
    }
    let huge_count = i32::MAX.to_be_bytes();
    let lying = [&[0, 1][..], &files::with_checksum(&huge_count)].concat();
    let error = Producers::from_snapshot(&lying).unwrap_err();
    assert_eq!(error, SnapshotError::Size);
}
