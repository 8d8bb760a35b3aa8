//! The check of a produced batch.

use super::Input;
use crate::batch::{self, BatchBuilder, Codec, HEADER_SIZE, Records, Rules};
use crate::ids::{LeaderEpoch, Offset, ProducerEpoch, ProducerId, Timestamp};

const NOW_MS: Timestamp = Timestamp(1_700_000_000_000);

/// Checks a batch. Whatever is accepted must be fit to store, to read and to check again.
pub fn batch(input: &[u8]) -> bool {
    let mut input = Input(input);
    let mut rules = rules(&mut input);
    let mut sent = build(&mut input);
    let mut seals = true;
    while !input.0.is_empty() {
        seals = input.byte() != u8::MAX;
        input.mutate(&mut sent);
    }
    if seals && sent.len() >= HEADER_SIZE {
        batch::seal(&mut sent);
    }
    // Recovery and compaction read batches that were never checked.
    let _ = batch::find_timestamp(&sent, NOW_MS, Offset::ZERO, 1 << 20);
    let Ok(stored) = batch::check(sent.into(), &rules, NOW_MS) else {
        return false;
    };
    assert_fit(&stored, &rules);
    rules.allows_zstd = true;
    let again = batch::check(stored, &rules, NOW_MS);
    assert!(again.is_ok() || rules.log_append_time, "{again:?}");
    true
}

fn rules(input: &mut Input) -> Rules {
    Rules {
        levels: crate::batch::Levels::DEFAULT,
        max_batch_bytes: input.choose(&[1 << 20, 1 << 20, 200]),
        segment_bytes: input.choose(&[1 << 30, 1 << 30, 300]),
        codec: input.flag().then(|| input.choose(&Codec::ALL)),
        log_append_time: input.flag(),
        timestamp_before_max_ms: input.choose(&[i64::MAX, 1000]),
        timestamp_after_max_ms: input.choose(&[i64::MAX, 1000]),
        requires_keys: input.flag(),
        allows_zstd: !input.flag(),
        max_decompressed_bytes: 1 << 20,
        max_lone_record_bytes: 1 << 20,
        max_record_bytes: usize::MAX,
    }
}

fn build(input: &mut Input) -> Vec<u8> {
    let mut builder = BatchBuilder::new(input.choose(&Codec::ALL));
    if input.flag() {
        let sequence = input.choose(&[0, 5, -1, i32::MAX]);
        builder.set_producer(ProducerId(7), ProducerEpoch::ZERO, sequence);
    }
    for _ in 0..=input.byte() % 4 {
        let times = [NOW_MS.0, NOW_MS.0 + 1, -1, 0, i64::MIN, i64::MAX];
        let timestamp = Timestamp(input.choose(&times));
        let key = input.choose(&[Some(&b"key"[..]), None]);
        let headers = input.choose(&[&[][..], &[(&b"name"[..], key)]]).to_vec();
        let size = input.byte().into();
        builder.push_with_headers(timestamp, key, Some(input.bytes(size)), &headers);
    }
    builder.finish().into()
}

fn assert_fit(stored: &[u8], rules: &Rules) {
    // The log gives it its offset.
    let stored = batch::stamped(stored, Offset(100), LeaderEpoch::ZERO);
    let (header, whole) = batch::first(&stored).expect("recovery would accept it");
    assert!(whole.len() == stored.len() && batch::crc_matches(whole));
    assert!(whole.len() <= rules.max_batch_bytes.min(rules.segment_bytes));
    assert!(!header.is_control() && header.delete_horizon().is_none());
    assert!(rules.codec.is_none() || header.codec() == rules.codec);
    let records = Records::decode(whole).unwrap();
    let records: Vec<_> = records.iter().map(Result::unwrap).collect();
    let offsets = records.iter().map(|record| record.offset.0);
    assert!(offsets.eq(100..header.next_offset().0));
    assert!(!rules.requires_keys || records.iter().all(|record| record.key.is_some()));
    let largest = records.iter().map(|record| record.timestamp).max().unwrap();
    assert_eq!(
        header.max_timestamp().max(Timestamp::NONE),
        largest.max(Timestamp::NONE)
    );
}
