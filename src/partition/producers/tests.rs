use super::*;
use crate::storage::producer_samples::{header, six_batches};

const NEW: Result<Admission, Error> = Ok(Admission::New);
const OUT_OF_ORDER: Result<Admission, Error> = Err(Error::OutOfOrderSequence);

#[test]
fn the_last_five_batches_are_duplicates_before_and_after_a_snapshot() {
    let live = six_batches();
    let restored = Producers::from_snapshot(&live.to_snapshot()).unwrap();
    for producers in [live, restored] {
        assert_eq!(admit(&producers, &header(7, 3, 0, 2, 0)), OUT_OF_ORDER);
        for first in [2, 4, 6, 8, 10] {
            let original = Admission::Duplicate {
                base_offset: Offset(100 + first),
                last_offset: Offset(101 + first),
                timestamp: Timestamp(1000 + first),
            };
            let retry = header(7, 3, first as i32, 2, 0);
            assert_eq!(admit(&producers, &retry), Ok(original));
        }
        assert_eq!(admit(&producers, &header(7, 3, 12, 1, 0)), NEW);
        assert_eq!(producers.last_offset_of(ProducerId(7)), Some(Offset(111)));
    }
}

#[test]
fn gaps_and_overlaps_are_out_of_order() {
    for (sequence, count) in [(13, 1), (11, 1), (10, 1), (10, 3), (9, 3)] {
        let sent = header(7, 3, sequence, count, 0);
        assert_eq!(admit(&six_batches(), &sent), OUT_OF_ORDER);
    }
}

#[test]
fn a_new_epoch_starts_at_zero_and_fences_the_old() {
    let mut producers = six_batches();
    assert_eq!(admit(&producers, &header(7, 4, 12, 1, 0)), OUT_OF_ORDER);
    assert_eq!(admit(&producers, &header(7, 4, 10, 2, 0)), OUT_OF_ORDER);
    assert_eq!(admit(&producers, &header(7, 4, 0, 10, 0)), NEW);
    producers.observe(&header(7, 4, 0, 10, 0), &[], Offset(112));
    let late = header(7, 3, 12, 1, 0);
    assert_eq!(admit(&producers, &late), Err(Error::ProducerFenced));
    // The old epoch had a batch with these very sequences.
    assert_eq!(admit(&producers, &header(7, 4, 10, 2, 0)), NEW);
}

#[test]
fn sequences_wrap_between_batches_and_inside_one() {
    for (count, next) in [(2, 0), (5, 3)] {
        let mut producers = Producers::default();
        let wrapping = header(1, 0, i32::MAX - 1, count, 0);
        assert_eq!(admit(&producers, &wrapping), NEW);
        producers.observe(&wrapping, &[], Offset(0));
        let retry = admit(&producers, &wrapping);
        assert!(matches!(retry, Ok(Admission::Duplicate { base_offset, .. }) if base_offset == 0));
        let following = |sequence| admit(&producers, &header(1, 0, sequence, 1, 0));
        assert_eq!([next, next + 1].map(following), [NEW, OUT_OF_ORDER]);
    }
}

#[test]
fn a_producer_is_kept_for_the_expiration_since_it_was_last_heard_of() {
    const DAY_MS: i64 = 86_400_000;
    let mut producers = Producers::default();
    let mut now_ms = 100_000 * DAY_MS;
    let sent = header(1, 0, 0, 1, 0);
    producers.observe(&sent, &[], Offset(0));
    for _ in 0..3 {
        producers.hear_of(ProducerId(1));
        producers.expire(Timestamp(now_ms), DAY_MS);
        producers = Producers::from_snapshot(&producers.to_snapshot()).unwrap();
        now_ms += DAY_MS - 1;
        producers.expire(Timestamp(now_ms), DAY_MS);
        let retry = admit(&producers, &sent);
        assert!(matches!(retry, Ok(Admission::Duplicate { .. })));
    }
    producers.expire(Timestamp(now_ms + 1), DAY_MS);
    assert!(producers.get(ProducerId(1)).is_none());
}
