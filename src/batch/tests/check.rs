//! Each way in which a produced batch is refused or changed.

use super::*;
use crate::batch::builder::assemble;
use crate::batch::check::MAX_RECORD_ERRORS;
use crate::protocol::ErrorCode;

const LENGTH: usize = 8;
const MAGIC: usize = 16;
const ATTRIBUTES_LOW: usize = 22;
const LAST_OFFSET_DELTA: usize = 23;
const MAX_TIMESTAMP: usize = 35;
const PRODUCER_ID: usize = 43;
const RECORD_COUNT: usize = 57;

fn good() -> Bytes {
    batch_at(Codec::None, &[NOW, NOW + 2, NOW + 1])
}

fn patched(batch: &[u8], position: usize, bytes: &[u8]) -> Vec<u8> {
    let mut batch = batch.to_vec();
    batch[position..][..bytes.len()].copy_from_slice(bytes);
    batch
}

fn resealed(batch: &[u8], position: usize, bytes: &[u8]) -> Vec<u8> {
    let mut batch = patched(batch, position, bytes);
    seal(&mut batch);
    batch
}

/// A batch that declares `count` records, whatever `body` holds.
fn with_body(codec: Codec, count: usize, body: &[u8]) -> Vec<u8> {
    let header = *Header::read(&batch_at(codec, &vec![NOW; count])).unwrap();
    let mut batch = Vec::new();
    assemble(header, codec, Levels::DEFAULT, body, &mut batch);
    batch
}

fn code(batch: impl Into<Bytes>, rules: Rules) -> ErrorCode {
    checked(batch, rules).map_or_else(|rejection| rejection.code, |_| ErrorCode::NONE)
}

#[test]
fn a_bad_envelope_gets_kafkas_code() {
    let good = good();
    let no_count = resealed(&good[..HEADER_SIZE], RECORD_COUNT, &[0; 4]);
    let invalid = [
        ("nothing", Vec::new()),
        ("cut off", good[..good.len() - 1].to_vec()),
        ("two batches", good.repeat(2)),
        ("magic 1", patched(&good, MAGIC, &[1])),
        ("base offset", patched(&good, 7, &[1])),
        ("not gzip", resealed(&good, ATTRIBUTES_LOW, &[1])),
        ("control", resealed(&good, ATTRIBUTES_LOW, &[0x20])),
        ("empty", resealed(&no_count, LAST_OFFSET_DELTA, &[0xff; 4])),
        ("offset delta", resealed(&good, LAST_OFFSET_DELTA + 3, &[3])),
        ("no sequence", resealed(&good, PRODUCER_ID, &[0; 8])),
    ];
    let corrupt = [
        ("zeros after", [&good[..], &[0; 12]].concat()),
        ("tiny length", patched(&good, LENGTH, &[0, 0, 0, 13])),
        ("negative length", patched(&good, LENGTH, &[0xff])),
        ("short header", patched(&good[..40], LENGTH, &[0, 0, 0, 28])),
        ("magic 3", patched(&good, MAGIC, &[3])),
        ("checksum", patched(&good, good.len() - 2, b"w")),
    ];
    let unsupported = [("codec 5", resealed(&good, ATTRIBUTES_LOW, &[5]))];
    for (cases, expected) in [
        (&invalid[..], ErrorCode::INVALID_RECORD),
        (&corrupt, ErrorCode::CORRUPT_MESSAGE),
        (&unsupported, ErrorCode::UNSUPPORTED_COMPRESSION_TYPE),
    ] {
        for (name, batch) in cases {
            assert_eq!(code(batch.clone(), ANYTHING_GOES), expected, "{name}");
        }
    }
}

#[test]
fn a_cut_off_second_batch_is_dropped() {
    let sent = [&good(), &good()[..30]].concat();
    assert_eq!(stored(sent), good());
}

#[test]
fn malformed_records_are_refused_under_every_codec() {
    // Length, attributes, timestamp delta, offset delta, key, value, header count.
    let sound = [12, 0, 0, 0, 1, 1, 0];
    let cases: [(&str, usize, &[u8]); 9] = [
        ("one too few", 2, &sound),
        ("one too many", 1, &sound.repeat(2)),
        ("length past the end", 1, &[14, 0, 0, 0, 1, 1, 0]),
        ("negative length", 1, &[11, 0, 0, 0, 1, 1, 0]),
        ("spare byte in the record", 1, &[14, 0, 0, 0, 1, 1, 0, 0]),
        ("key past the end", 1, &[12, 0, 0, 0, 8, 1, 0]),
        ("negative header count", 1, &[12, 0, 0, 0, 1, 1, 1]),
        (
            "huge header count",
            1,
            &[20, 0, 0, 0, 1, 1, 0xfe, 0xff, 0xff, 0xff, 0x0f],
        ),
        ("null header key", 1, &[16, 0, 0, 0, 1, 1, 2, 1, 1]),
    ];
    for codec in Codec::ALL {
        stored(with_body(codec, 1, &sound));
        for (name, count, body) in cases {
            let batch = with_body(codec, count, body);
            let records = Records::decode(&batch).unwrap();
            assert!(records.iter().last().unwrap().is_err(), "{name}");
            let found = code(batch.clone(), ANYTHING_GOES);
            assert_eq!(found, ErrorCode::INVALID_RECORD, "{name}");
        }
    }
}

#[test]
fn limits_hold_to_the_byte() {
    use ErrorCode as Code;
    let (plain, packed) = (good(), batch_at(Codec::Zstd, &[NOW; 500]));
    // The batch just fits, until `change`.
    let assert_code = |batch: &Bytes, expected, change: fn(&mut Rules)| {
        let mut rules = ANYTHING_GOES;
        (rules.max_batch_bytes, rules.segment_bytes) = (batch.len(), batch.len());
        assert_eq!(code(batch.clone(), rules), Code::NONE);
        change(&mut rules);
        assert_eq!(code(batch.clone(), rules), expected);
    };
    let (too_large, unsupported) = (Code::MESSAGE_TOO_LARGE, Code::UNSUPPORTED_COMPRESSION_TYPE);
    assert_code(&plain, too_large, |it| it.max_batch_bytes -= 1);
    assert_code(&plain, Code::RECORD_LIST_TOO_LARGE, |it| {
        it.segment_bytes -= 1
    });
    assert_code(&packed, too_large, |it| it.codec = Some(Codec::None));
    assert_code(&packed, too_large, |it| it.max_decompressed_bytes = 1000);
    assert_code(&packed, unsupported, |it| it.allows_zstd = false);
}

#[test]
fn records_at_fault_are_named_and_a_timestamp_fault_wins() {
    let rules = Rules {
        timestamp_before_max_ms: 100,
        timestamp_after_max_ms: 10,
        requires_keys: true,
        ..ANYTHING_GOES
    };
    let faults = |batch: Bytes| {
        let rejection = checked(batch, rules).unwrap_err();
        let indexes = rejection.record_errors.iter().map(|error| error.index);
        (rejection.code, Vec::from_iter(indexes))
    };
    let times = [NOW - 100, NOW - 101, -1, NOW + 10, NOW + 11, i64::MIN];
    let found = faults(batch_at(Codec::Snappy, &times));
    assert_eq!(found, (ErrorCode::INVALID_TIMESTAMP, vec![1, 4, 5]));

    let mut builder = BatchBuilder::new(Codec::None);
    builder.push(Timestamp(NOW), Some(b""), None);
    builder.push(Timestamp(NOW), None, Some(b"v"));
    let found = faults(builder.finish());
    assert_eq!(found, (ErrorCode::INVALID_RECORD, vec![1]));

    (0..1000).for_each(|_| builder.push(Timestamp(NOW), None, None));
    builder.push(Timestamp(0), Some(b"k"), None);
    let (code, indexes) = faults(builder.finish());
    assert_eq!(code, ErrorCode::INVALID_TIMESTAMP);
    assert_eq!(indexes.len(), MAX_RECORD_ERRORS);
}

#[test]
fn log_append_time_replaces_every_timestamp_and_only_the_broker_sets_it() {
    let rules = Rules {
        log_append_time: true,
        timestamp_before_max_ms: 0,
        ..ANYTHING_GOES
    };
    let sent = batch_at(Codec::Gzip, &[1, 2]);
    let stamped = checked(sent.clone(), rules).unwrap();
    assert!(crc_matches(&stamped) && Header::read(&stamped).unwrap().is_log_append_time());
    assert!(decode(&stamped).iter().map(|it| it.timestamp).eq([NOW; 2]));
    assert_eq!(code(stamped.clone(), rules), ErrorCode::INVALID_TIMESTAMP);
    assert_eq!(stored(stamped), sent);
}

#[test]
fn a_wrong_largest_timestamp_and_a_forged_delete_horizon_are_corrected() {
    for sent in [
        resealed(&good(), MAX_TIMESTAMP, &[0xff; 8]),
        resealed(&good(), ATTRIBUTES_LOW, &[0x40]),
    ] {
        assert_eq!(stored(sent), good());
    }
}

#[test]
fn misnumbered_records_are_renumbered() {
    let body = [12, 0, 0, 18, 1, 1, 0].repeat(3);
    for codec in Codec::ALL {
        let records = peer_decode(stored(with_body(codec, 3, &body)));
        assert!(records.iter().map(|record| record.offset).eq(0..3));
    }
}

#[test]
fn a_topics_codec_replaces_the_producers() {
    let records = random_records(&mut Rng::with_seed(4));
    for sent in Codec::ALL {
        for wanted in Codec::ALL {
            let rules = Rules {
                codec: Some(wanted),
                ..ANYTHING_GOES
            };
            let stored = check(peer_encode(sent, &records), &rules, Timestamp(NOW)).unwrap();
            let header = Header::read(&stored).unwrap();
            assert_eq!(header.codec(), Some(wanted));
            assert_eq!((header.producer_id().0, header.base_sequence()), (77, 40));
            assert_eq!(peer_decode(stored), records);
        }
    }
}

#[test]
fn a_mutated_batch_is_refused_or_comes_out_sound() {
    let (mut accepted, mut refused) = (0, 0);
    for seed in 0..100 {
        let mut random = Rng::with_seed(seed);
        let codec = Codec::ALL[seed as usize % Codec::ALL.len()];
        let original = build(&mut BatchBuilder::new(codec), &random_records(&mut random));
        for _ in 0..60 {
            let mut batch = original.to_vec();
            if random.u8(..5) == 0 {
                batch.truncate(random.usize(HEADER_SIZE..batch.len()));
            }
            for _ in 0..random.usize(1..4) {
                let position = random.usize(..batch.len());
                batch[position] = [0, 0x7f, 0x80, 0xff, random.u8(..)][random.usize(..5)];
            }
            if random.u8(..10) > 0 {
                seal(&mut batch);
            }
            let _ = find_timestamp(&batch, Timestamp(NOW), Offset(0), 1 << 20);
            let rules = Rules {
                log_append_time: random.bool(),
                ..ANYTHING_GOES
            };
            let Ok(stored) = check(batch.into(), &rules, Timestamp(NOW)) else {
                refused += 1;
                continue;
            };
            accepted += 1;
            let header = Header::read(&stored).unwrap();
            let records = decode(&stored);
            assert!(crc_matches(&stored), "seed {seed}");
            let offsets = records.iter().map(|record| record.offset);
            assert!(offsets.eq(0..header.next_offset().0), "seed {seed}");
            let newest = records.iter().map(|record| record.timestamp).max();
            assert!(newest <= Some(header.max_timestamp().0), "seed {seed}");
        }
    }
    assert!(
        accepted > 300 && refused > 300,
        "{accepted} accepted, {refused} refused"
    );
}
