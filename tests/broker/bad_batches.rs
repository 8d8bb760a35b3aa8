//! Batches that Produce refuses: each gets Kafka's error code, and nothing is appended.

use bytes::Bytes;
use kafka_protocol::ResponseError::{self, *};
use kafka_protocol::records::Compression;

use crate::support::batch::{CODECS, HEADER_SIZE, Header};
use crate::support::requests::{SolePartition, outcome};
use crate::support::{Batch, Broker, Record, now};

const HOUR: i64 = 3_600_000;

fn good() -> Batch {
    Batch::new(&[Record::keyed("a", "1"), Record::keyed("b", "2")])
}

/// Sends each batch to a new topic with those settings, which must stay empty and usable.
#[track_caller]
fn assert_refused(configs: &[(&str, &str)], cases: &[(&str, Batch, ResponseError)]) {
    let broker = Broker::start();
    let mut client = broker.client();
    let partition = client.new_partition(configs);
    let answers = cases
        .iter()
        .map(|(name, batch, error)| (name, error, client.try_produce(&partition, batch)));
    let wrong: Vec<_> = answers
        .filter(|(_, error, answer)| *answer != Err(**error))
        .collect();
    assert!(wrong.is_empty(), "(case, expected, answer): {wrong:?}");
    assert_eq!(client.produce(&partition, &good()), 0);
    assert_eq!(client.read_values(&partition), ["1", "2"]);
}

fn changed(change: impl FnOnce(&mut Header)) -> Batch {
    good().with_header(change)
}

fn flipped(position: usize) -> Batch {
    let mut bytes = good().0.to_vec();
    bytes[position] ^= 0x10;
    Batch(bytes.into())
}

#[test]
fn broken_framing() {
    let two = Batch([good().0, good().0].concat().into());
    assert_refused(
        &[],
        &[
            (
                "length below 14",
                changed(|header| header.length = 13.into()),
                CorruptMessage,
            ),
            (
                "negative length",
                changed(|header| header.length = (-1).into()),
                CorruptMessage,
            ),
            (
                "magic 3",
                changed(|header| header.magic = 3),
                CorruptMessage,
            ),
            (
                "magic -1",
                changed(|header| header.magic = -1),
                CorruptMessage,
            ),
            ("magic 1", changed(|header| header.magic = 1), InvalidRecord),
            ("no bytes", Batch(Bytes::new()), InvalidRecord),
            ("half a header", Batch(good().0.slice(..30)), InvalidRecord),
            (
                "last byte missing",
                Batch(good().0.slice(..good().size() - 1)),
                InvalidRecord,
            ),
            (
                "huge length",
                changed(|header| header.length = (i32::MAX - 12).into()),
                InvalidRecord,
            ),
            ("two batches", two, InvalidRecord),
            ("flipped checksum", flipped(18), CorruptMessage),
            ("flipped record", flipped(HEADER_SIZE + 5), CorruptMessage),
        ],
    );
}

#[test]
fn impossible_headers() {
    let counted = |count: i32| {
        changed(|header| {
            header.count = count.into();
            header.last_offset_delta = count.wrapping_sub(1).into();
        })
    };
    assert_refused(
        &[],
        &[
            (
                "base offset 5",
                changed(|header| header.base_offset = 5.into()),
                InvalidRecord,
            ),
            ("no records", counted(0), InvalidRecord),
            ("negative count", counted(-4), InvalidRecord),
            ("fewer counted than sent", counted(1), InvalidRecord),
            ("more counted than sent", counted(3), InvalidRecord),
            ("huge count", counted(i32::MAX), InvalidRecord),
            (
                "count against last offset",
                changed(|header| header.last_offset_delta = 7.into()),
                InvalidRecord,
            ),
            (
                "control batch",
                changed(|header| header.attributes = (1 << 5).into()),
                InvalidRecord,
            ),
            (
                "negative sequence",
                good().sequenced(9, 0, -1),
                InvalidRecord,
            ),
        ],
    );
}

#[test]
fn malformed_records() {
    // Varints are zigzag, so 1 is -1 and 2 is 1. A record is its length, attributes, timestamp
    // delta, offset delta, key, value and headers.
    let record = |bytes: &[u8]| Batch::of([""]).with_payload(Compression::None, bytes);
    assert_eq!(record(&[12, 0, 0, 0, 1, 1, 0]).records()[0].1.value, None);
    assert_refused(
        &[],
        &[
            (
                "longer than the batch",
                record(&[100, 0, 0, 0, 1, 1, 0]),
                InvalidRecord,
            ),
            (
                "longer than its fields",
                record(&[14, 0, 0, 0, 1, 1, 0, 0]),
                InvalidRecord,
            ),
            (
                "key longer than the record",
                record(&[12, 0, 0, 0, 100, 1, 0]),
                InvalidRecord,
            ),
            (
                "negative header count",
                record(&[12, 0, 0, 0, 1, 1, 1]),
                InvalidRecord,
            ),
            (
                "huge header count",
                record(&[20, 0, 0, 0, 1, 1, 0xfe, 0xff, 0xff, 0xff, 0x0f]),
                InvalidRecord,
            ),
            (
                "null header key",
                record(&[16, 0, 0, 0, 1, 1, 2, 1, 1]),
                InvalidRecord,
            ),
            (
                "endless varint",
                record(&[12, 0, 0x80, 0x80, 0x80, 0x80, 0x80]),
                InvalidRecord,
            ),
        ],
    );
}

/// Kafka's own code varies with the codec's exception, so any permanent refusal will do.
#[test]
fn bytes_that_do_not_decompress() {
    let broker = Broker::start();
    let mut client = broker.client();
    let partition = client.new_partition(&[]);
    let mut batches = vec![changed(|header| header.attributes = 5.into())];
    for codec in CODECS {
        let whole = Batch::compressed(codec, &[Record::new("some text, ".repeat(50))]);
        batches.push(whole.with_payload(codec, &whole.payload()[..whole.payload().len() / 2]));
        batches.push(whole.with_payload(codec, b"this is not compressed at all"));
    }
    for batch in batches {
        let error = client.try_produce(&partition, &batch).unwrap_err();
        let refusals = [
            CorruptMessage,
            InvalidRecord,
            UnsupportedCompressionType,
            UnknownServerError,
        ];
        assert!(
            refusals.contains(&error),
            "{error:?} for {:?}",
            batch.header()
        );
    }
    assert_eq!(client.offsets(&partition), 0..0);
}

#[test]
fn batches_above_the_size_limits() {
    assert_refused(
        &[],
        &[("default limit", Batch::filler(1_048_588), MessageTooLarge)],
    );
    let roomy = [
        ("max.message.bytes", "4000000"),
        ("segment.bytes", "1048576"),
    ];
    assert_refused(
        &roomy,
        &[(
            "above a segment",
            Batch::filler(1_048_576),
            RecordListTooLarge,
        )],
    );
    let small_while_compressed = Batch::compressed(Compression::Gzip, &[Record::new([0; 5_000])]);
    let expanding = [
        ("max.message.bytes", "1000"),
        ("compression.type", "uncompressed"),
    ];
    assert_refused(
        &expanding,
        &[(
            "after recompression",
            small_while_compressed,
            MessageTooLarge,
        )],
    );
}

#[test]
fn the_size_limit_counts_the_header_and_is_inclusive() {
    let broker = Broker::start();
    let mut client = broker.client();
    let partition =
        client.new_partition(&[("max.message.bytes", &Batch::filler(500).size().to_string())]);
    assert_eq!(
        client.try_produce(&partition, &Batch::filler(501)),
        Err(MessageTooLarge)
    );
    assert_eq!(client.try_produce(&partition, &Batch::filler(500)), Ok(0));
}

#[test]
fn timestamps_out_of_bounds() {
    let second_at = |timestamp| [Record::new("fine"), Record::new("odd").at(timestamp)];
    assert_refused(
        &[("message.timestamp.before.max.ms", "3600000")],
        &[
            (
                "future",
                Batch::new(&second_at(now() + 2 * HOUR)),
                InvalidTimestamp,
            ),
            (
                "past",
                Batch::new(&second_at(now() - 2 * HOUR)),
                InvalidTimestamp,
            ),
            (
                "compressed",
                Batch::compressed(Compression::Lz4, &second_at(now() + 2 * HOUR)),
                InvalidTimestamp,
            ),
        ],
    );
    let claims_append_time = changed(|header| header.attributes = (1 << 3).into());
    assert_refused(
        &[("message.timestamp.type", "LogAppendTime")],
        &[("type bit", claims_append_time, InvalidTimestamp)],
    );
}

#[test]
fn a_record_without_a_timestamp_is_within_any_bounds() {
    let broker = Broker::start();
    let mut client = broker.client();
    let partition = client.new_partition(&[("message.timestamp.before.max.ms", "1000")]);
    assert_eq!(
        client.try_produce(&partition, &Batch::new(&[Record::new("timeless").at(-1)])),
        Ok(0)
    );
}

#[test]
fn null_keys_on_a_compacted_topic_are_named_by_index() {
    let broker = Broker::start();
    let mut client = broker.client();
    let partition = client.new_partition(&[("cleanup.policy", "compact")]);
    let records = [
        Record::keyed("k", "v"),
        Record::new("no key"),
        Record::keyed("k", "v"),
        Record::new("nor here"),
    ];
    for codec in [Compression::None, Compression::Zstd] {
        let request = partition.produce_request(-1, &Batch::compressed(codec, &records));
        let answer = client.call(8, &request).sole();
        assert_eq!(outcome(answer.error_code), Err(InvalidRecord));
        let indexes: Vec<_> = answer
            .record_errors
            .iter()
            .map(|error| error.batch_index)
            .collect();
        assert_eq!(indexes, [1, 3]);
    }
    assert_eq!(client.offsets(&partition), 0..0);
}

#[test]
fn a_transactional_batch_without_a_transactional_id() {
    let transactional = good()
        .sequenced(9, 0, 0)
        .with_header(|header| header.attributes = (1 << 4).into());
    assert_refused(
        &[],
        &[("no id", transactional, TransactionalIdAuthorizationFailed)],
    );
}
