use super::super::dead_letters::Cause;
use super::*;
use crate::batch::{self, BatchBuilder, Codec};

/// The length of each letter's value.
fn values(source: &[u8], offsets: &[i64]) -> Vec<Option<usize>> {
    let letter = |&offset: &i64| DeadLetter {
        offset: Offset(offset),
        delivery_count: 3,
        cause: Cause::Exhausted,
    };
    let origin = Origin {
        group: "jobs",
        topic: "orders",
        index: i32::MAX,
        batches: source,
        expansion_limit: 1 << 20,
    };
    let (bytes, count) = compose(
        &origin,
        &Vec::from_iter(offsets.iter().map(letter)),
        3000,
        NOW,
    );
    assert!(bytes.len() <= 3000);
    let records = batch::Records::decode(&bytes).unwrap();
    let lengths = records
        .iter()
        .flatten()
        .zip(offsets)
        .map(|(mut record, offset)| {
            let named = record
                .headers
                .find(|(name, _)| *name == b"__dlq.errors.offset");
            assert_eq!(named.unwrap().1, Some(offset.to_string().as_bytes()));
            record.value.map(<[u8]>::len)
        });
    let lengths = Vec::from_iter(lengths);
    assert_eq!(lengths.len(), count);
    lengths
}

#[test]
fn a_letter_copies_its_record_if_that_is_there_and_fits() {
    let mut builder = BatchBuilder::new(Codec::Gzip);
    for size in [10, 20, 3000, 2000, 2000] {
        builder.push(NOW, Some(b"key"), Some(&vec![0; size]));
    }
    let source = batch::stamped(&builder.finish(), Offset(5), LeaderEpoch::ZERO);
    assert_eq!(values(&source, &[4, 6, 7, 10]), [None, Some(20), None]);
    assert_eq!(values(&source, &[8, 9]), [Some(2000)]);
    assert_eq!(values(&[], &[8, 9]), [None, None]);
}
