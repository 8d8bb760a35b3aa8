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
    assemble(header, codec, body, &mut batch);
    batch
}

fn code(batch: impl Into<Bytes>, rules: Rules) -> ErrorCode {
    check(batch.into(), &rules, Timestamp(NOW))
        .map_or_else(|rejection| rejection.code, |_| ErrorCode::NONE)
}

#[test]
fn a_bad_envelope_gets_kafkas_code() {
    use ErrorCode as Code;
    let good = good();
    let no_records = resealed(
        &resealed(&good[..HEADER_SIZE], RECORD_COUNT, &[0; 4]),
        LAST_OFFSET_DELTA,
        &[0xff; 4],
    );
    let cases = [
        ("nothing", Vec::new(), Code::INVALID_RECORD),
        (
            "cut off",
            good[..good.len() - 1].to_vec(),
            Code::INVALID_RECORD,
        ),
        ("two batches", good.repeat(2), Code::INVALID_RECORD),
        (
            "zeros after",
            [&good[..], &[0; 12]].concat(),
            Code::CORRUPT_MESSAGE,
        ),
        (
            "tiny length",
            patched(&good, LENGTH, &13_i32.to_be_bytes()),
            Code::CORRUPT_MESSAGE,
        ),
        (
            "negative length",
            patched(&good, LENGTH, &[0xff]),
            Code::CORRUPT_MESSAGE,
        ),
        (
            "short header",
            patched(&good[..40], LENGTH, &28_i32.to_be_bytes()),
            Code::CORRUPT_MESSAGE,
        ),
        ("magic 1", patched(&good, MAGIC, &[1]), Code::INVALID_RECORD),
        (
            "magic 3",
            patched(&good, MAGIC, &[3]),
            Code::CORRUPT_MESSAGE,
        ),
        ("base offset", patched(&good, 7, &[1]), Code::INVALID_RECORD),
        (
            "checksum",
            patched(&good, good.len() - 2, b"w"),
            Code::CORRUPT_MESSAGE,
        ),
        (
            "codec 5",
            resealed(&good, ATTRIBUTES_LOW, &[5]),
            Code::UNSUPPORTED_COMPRESSION_TYPE,
        ),
        (
            "not gzip",
            resealed(&good, ATTRIBUTES_LOW, &[1]),
            Code::INVALID_RECORD,
        ),
        (
            "control",
            resealed(&good, ATTRIBUTES_LOW, &[0x20]),
            Code::INVALID_RECORD,
        ),
        ("no records", no_records, Code::INVALID_RECORD),
        (
            "offset delta",
            resealed(&good, LAST_OFFSET_DELTA + 3, &[3]),
            Code::INVALID_RECORD,
        ),
        (
            "no sequence",
            resealed(&good, PRODUCER_ID, &[0; 8]),
            Code::INVALID_RECORD,
        ),
    ];
    for (name, batch, expected) in cases {
        assert_eq!(code(batch, ANYTHING_GOES), expected, "{name}");
    }
}

#[test]
fn a_cut_off_second_batch_is_dropped() {
    let sent = [&good(), &good()[..30]].concat();
    assert_eq!(
        check(sent.into(), &ANYTHING_GOES, Timestamp(NOW)).unwrap(),
        good()
    );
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
        assert_eq!(
            code(with_body(codec, 1, &sound), ANYTHING_GOES),
            ErrorCode::NONE
        );
        for (name, count, body) in cases {
            let batch = with_body(codec, count, body);
            assert!(
                Records::decode(&batch)
                    .unwrap()
                    .iter()
                    .last()
                    .unwrap()
                    .is_err(),
                "{name}"
            );
            assert_eq!(
                code(batch, ANYTHING_GOES),
                ErrorCode::INVALID_RECORD,
                "{name}"
            );
        }
    }
}

#[test]
fn limits_hold_to_the_byte() {
    let size = good().len();
    let limited = |max_batch_bytes, segment_bytes| Rules {
        max_batch_bytes,
        segment_bytes,
        ..ANYTHING_GOES
    };
    assert_eq!(code(good(), limited(size, size)), ErrorCode::NONE);
    assert_eq!(
        code(good(), limited(size - 1, size)),
        ErrorCode::MESSAGE_TOO_LARGE
    );
    assert_eq!(
        code(good(), limited(size, size - 1)),
        ErrorCode::RECORD_LIST_TOO_LARGE
    );

    let packed = batch_at(Codec::Zstd, &[NOW; 500]);
    let fits = limited(packed.len(), usize::MAX);
    assert_eq!(code(packed.clone(), fits), ErrorCode::NONE);
    for rules in [
        Rules {
            codec: Some(Codec::None),
            ..fits
        },
        Rules {
            max_decompressed_bytes: 1000,
            ..fits
        },
    ] {
        assert_eq!(code(packed.clone(), rules), ErrorCode::MESSAGE_TOO_LARGE);
    }
    assert_eq!(
        code(
            packed,
            Rules {
                allows_zstd: false,
                ..fits
            }
        ),
        ErrorCode::UNSUPPORTED_COMPRESSION_TYPE
    );
}

#[test]
fn records_at_fault_are_named_and_a_timestamp_fault_wins() {
    let rules = Rules {
        timestamp_before_max_ms: 100,
        timestamp_after_max_ms: 10,
        requires_keys: true,
        ..ANYTHING_GOES
    };
    let faults = |batch| {
        let rejection = check(batch, &rules, Timestamp(NOW)).unwrap_err();
        (
            rejection.code,
            rejection
                .record_errors
                .iter()
                .map(|error| error.index)
                .collect::<Vec<_>>(),
        )
    };
    let times = [NOW - 100, NOW - 101, -1, NOW + 10, NOW + 11, i64::MIN];
    assert_eq!(
        faults(batch_at(Codec::Snappy, &times)),
        (ErrorCode::INVALID_TIMESTAMP, vec![1, 4, 5])
    );

    let mut builder = BatchBuilder::new(Codec::None);
    builder.push(Timestamp(NOW), Some(b""), None);
    builder.push(Timestamp(NOW), None, Some(b"v"));
    assert_eq!(
        faults(builder.finish()),
        (ErrorCode::INVALID_RECORD, vec![1])
    );

    (0..1000).for_each(|_| builder.push(Timestamp(NOW), None, None));
    builder.push(Timestamp(0), Some(b"k"), None);
    let (code, indexes) = faults(builder.finish());
    assert_eq!(
        (code, indexes.len()),
        (ErrorCode::INVALID_TIMESTAMP, MAX_RECORD_ERRORS)
    );
}

#[test]
fn log_append_time_replaces_every_timestamp_and_only_the_broker_sets_it() {
    let rules = Rules {
        log_append_time: true,
        timestamp_before_max_ms: 0,
        ..ANYTHING_GOES
    };
    let stored = check(batch_at(Codec::Gzip, &[1, 2]), &rules, Timestamp(NOW)).unwrap();
    assert!(crc_matches(&stored) && Header::read(&stored).unwrap().is_log_append_time());
    assert!(
        decode(&stored)
            .iter()
            .map(|record| record.timestamp)
            .eq([NOW, NOW])
    );
    assert_eq!(code(stored.clone(), rules), ErrorCode::INVALID_TIMESTAMP);
    assert_eq!(
        check(stored, &ANYTHING_GOES, Timestamp(NOW)).unwrap(),
        batch_at(Codec::Gzip, &[1, 2])
    );
}

#[test]
fn a_wrong_largest_timestamp_and_a_forged_delete_horizon_are_corrected() {
    for sent in [
        resealed(&good(), MAX_TIMESTAMP, &[0xff; 8]),
        resealed(&good(), ATTRIBUTES_LOW, &[0x40]),
    ] {
        assert_eq!(
            check(sent.into(), &ANYTHING_GOES, Timestamp(NOW)).unwrap(),
            good()
        );
    }
}

#[test]
fn misnumbered_records_are_renumbered() {
    let body = [12, 0, 0, 18, 1, 1, 0].repeat(3);
    for codec in Codec::ALL {
        let stored = check(
            with_body(codec, 3, &body).into(),
            &ANYTHING_GOES,
            Timestamp(NOW),
        )
        .unwrap();
        assert!(
            peer_decode(stored)
                .iter()
                .map(|record| record.offset)
                .eq(0..3)
        );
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
            assert_eq!(
                (header.codec(), header.producer_id(), header.base_sequence()),
                (Some(wanted), ProducerId(77), 40)
            );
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
            let _ = find_timestamp(&batch, Timestamp(NOW), Offset(0));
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
            assert!(
                records
                    .iter()
                    .map(|record| record.offset)
                    .eq(0..header.next_offset().0),
                "seed {seed}"
            );
            assert!(
                records
                    .iter()
                    .all(|record| record.timestamp <= header.max_timestamp().0),
                "seed {seed}"
            );
        }
    }
    assert!(
        accepted > 300 && refused > 300,
        "{accepted} accepted, {refused} refused"
    );
}
