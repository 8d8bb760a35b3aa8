//! Batches against an independent codec, and the helpers that the other tests here share.

mod check;
mod codecs;

use bytes::{Bytes, BytesMut};
use fastrand::Rng;
use kafka_protocol::protocol::StrBytes;
use kafka_protocol::records as peer;

use super::*;
use crate::ids::{LeaderEpoch, Offset, Timestamp};

const NOW: i64 = 1_700_000_000_000;
const ANYTHING_GOES: Rules = Rules {
    levels: Levels::DEFAULT,
    max_batch_bytes: usize::MAX,
    segment_bytes: usize::MAX,
    codec: None,
    log_append_time: false,
    timestamp_before_max_ms: i64::MAX,
    timestamp_after_max_ms: i64::MAX,
    requires_keys: false,
    allows_zstd: true,
    max_decompressed_bytes: 1 << 20,
    max_lone_record_bytes: 1 << 20,
    max_record_bytes: usize::MAX,
};

#[derive(Clone, Debug, PartialEq, Eq)]
struct Owned {
    offset: i64,
    timestamp: i64,
    key: Option<Bytes>,
    value: Option<Bytes>,
    headers: Vec<(Bytes, Option<Bytes>)>,
}

fn checked(batch: impl Into<Bytes>, rules: Rules) -> Result<Bytes, Rejection> {
    check(batch.into(), &rules, Timestamp(NOW))
}

/// As it is stored where there are no rules.
fn stored(batch: impl Into<Bytes>) -> Bytes {
    checked(batch, ANYTHING_GOES).unwrap()
}

fn random_bytes(random: &mut Rng) -> Option<Bytes> {
    let length = [0, 3, 63, 64, 200][random.usize(..5)];
    let alphabet = random.u8(..);
    (random.u8(..5) > 0).then(|| (0..length).map(|_| random.u8(..=alphabet)).collect())
}

fn random_records(random: &mut Rng) -> Vec<Owned> {
    let most = if random.u8(..8) == 0 { 100 } else { 6 };
    (0..random.i64(1..most))
        .map(|offset| Owned {
            offset,
            timestamp: NOW + (random.i64(-(1 << 30)..1 << 30) >> random.u32(..31)),
            key: random_bytes(random),
            value: random_bytes(random),
            headers: (0..random.u8(..3))
                .map(|index| (format!("h{index}").into(), random_bytes(random)))
                .collect(),
        })
        .collect()
}

fn build(builder: &mut BatchBuilder, records: &[Owned]) -> Bytes {
    for record in records {
        let headers = record.headers.iter();
        let headers = Vec::from_iter(headers.map(|(key, value)| (&key[..], value.as_deref())));
        let (key, value) = (record.key.as_deref(), record.value.as_deref());
        builder.push_with_headers(Timestamp(record.timestamp), key, value, &headers);
    }
    builder.finish()
}

/// One record with key `k` and value `v` for each timestamp.
fn batch_at(codec: Codec, timestamps: &[i64]) -> Bytes {
    let mut builder = BatchBuilder::new(codec);
    for &timestamp in timestamps {
        builder.push(Timestamp(timestamp), Some(b"k"), Some(b"v"));
    }
    builder.finish()
}

fn decode(batch: &[u8]) -> Vec<Owned> {
    let copy = Bytes::copy_from_slice;
    let records = Records::decode(batch).unwrap();
    let owned = records.iter().map(Result::unwrap).map(|record| Owned {
        offset: record.offset.0,
        timestamp: record.timestamp.0,
        key: record.key.map(copy),
        value: record.value.map(copy),
        headers: record
            .headers
            .map(|(key, value)| (copy(key), value.map(copy)))
            .collect(),
    });
    owned.collect()
}

fn peer_decode(mut batch: Bytes) -> Vec<Owned> {
    let set = peer::RecordBatchDecoder::decode(&mut batch).unwrap();
    let owned = set.records.into_iter().map(|record| Owned {
        offset: record.offset,
        timestamp: record.timestamp,
        key: record.key,
        value: record.value,
        headers: record
            .headers
            .into_iter()
            .map(|(key, value)| (key.into_bytes(), value))
            .collect(),
    });
    owned.collect()
}

fn peer_encode(codec: Codec, records: &[Owned]) -> Bytes {
    use peer::Compression::{Gzip, Lz4, Snappy, Zstd};
    let compression = [peer::Compression::None, Gzip, Snappy, Lz4, Zstd][codec as usize];
    let to_peer = |record: Owned| peer::Record {
        transactional: false,
        control: false,
        delete_horizon: false,
        partition_leader_epoch: 9,
        producer_id: 77,
        producer_epoch: 3,
        timestamp_type: peer::TimestampType::Creation,
        offset: record.offset,
        sequence: 40 + record.offset as i32,
        timestamp: record.timestamp,
        key: record.key,
        value: record.value,
        headers: record
            .headers
            .into_iter()
            .map(|(key, value)| (StrBytes::from_utf8(key).unwrap(), value))
            .collect(),
    };
    let records = Vec::from_iter(records.iter().cloned().map(to_peer));
    let mut batch = BytesMut::new();
    let options = peer::RecordEncodeOptions {
        version: 2,
        compression,
    };
    peer::RecordBatchEncoder::encode(&mut batch, &records, &options).unwrap();
    batch.freeze()
}

#[test]
fn another_codec_reads_what_one_reused_builder_writes() {
    let mut random = Rng::with_seed(1);
    for codec in Codec::ALL {
        let mut builder = BatchBuilder::new(codec);
        for _ in 0..30 {
            let records = random_records(&mut random);
            let batch = build(&mut builder, &records);
            assert_eq!(Header::read(&batch).unwrap().codec(), Some(codec));
            assert_eq!(decode(&batch), records);
            assert_eq!(peer_decode(batch.clone()), records);
            assert_eq!(stored(batch.clone()).as_ptr(), batch.as_ptr());
        }
    }
}

#[test]
fn what_another_codec_writes_is_read_and_passes_without_a_copy() {
    let mut random = Rng::with_seed(2);
    for codec in Codec::ALL.repeat(30) {
        let records = random_records(&mut random);
        let batch = peer_encode(codec, &records);
        assert_eq!(decode(&batch), records);
        assert_eq!(stored(batch.clone()).as_ptr(), batch.as_ptr());

        let header = Header::read(&batch).unwrap();
        let count = records.len() as i32;
        assert_eq!((header.size(), header.record_count()), (batch.len(), count));
        assert_eq!((header.producer_id().0, header.producer_epoch().0), (77, 3));
        assert_eq!(header.base_sequence(), 40);
        assert_eq!(header.last_sequence(), 39 + count);
        assert_eq!(header.leader_epoch(), 9);
        assert_eq!(header.next_offset(), i64::from(count));
    }
}

#[test]
fn varints_round_trip_at_every_width_and_overlong_ones_fail() {
    for value in (0..63)
        .flat_map(|bit| [1 << bit, (1 << bit) - 1, -(1 << bit), -(1 << bit) - 1])
        .chain([i64::MIN, i64::MAX])
    {
        let mut bytes = Vec::new();
        varint::write(&mut bytes, value);
        assert_eq!(bytes.len(), varint::size(value));
        assert_eq!(varint::read_i64(&mut &bytes[..]), Some(value));
        assert_eq!(varint::read_i32(&mut &bytes[..]), i32::try_from(value).ok());
        assert_eq!(varint::read_i64(&mut &bytes[..bytes.len() - 1]), None);
    }
    let overlong = [0x80, 0x80, 0x80, 0x80, 0x80, 0];
    assert_eq!(varint::read_i32(&mut &overlong[..]), None);
}

#[test]
fn stamping_moves_the_records_and_keeps_the_checksum() {
    let mut batch = batch_at(Codec::Lz4, &[5, 6]).to_vec();
    stamp(&mut batch, Offset(1000), LeaderEpoch(4));
    assert!(crc_matches(&batch));
    assert_eq!(Header::read(&batch).unwrap().leader_epoch(), 4);
    assert_eq!(decode(&batch)[1].offset, 1001);

    stamp(&mut batch, Offset::MAX - 1, LeaderEpoch(4));
    let header = Header::read(&batch).unwrap();
    assert!(header.next_offset() == Offset::MAX && !header.is_plausible());
}

#[test]
fn splitting_stops_at_a_partial_batch_and_at_zeros() {
    let whole = [batch_at(Codec::None, &[1]), batch_at(Codec::Gzip, &[2, 3])];
    for cut in 0..whole[0].len() {
        for tail in [&whole[0][..cut], &vec![0; cut]] {
            let bytes = [&whole[0], &whole[1], tail].concat();
            assert!(batches(&bytes).map(|(_, batch)| batch).eq(&whole));
            assert!(split(bytes.into()).eq(&whole));
        }
    }
}

#[test]
fn a_timestamp_search_takes_the_first_record_past_both_bounds() {
    let mut batch = batch_at(Codec::Zstd, &[10, 30, 20, 40]).to_vec();
    stamp(&mut batch, Offset(100), LeaderEpoch(0));
    let find = |target, min_offset| {
        let found = find_timestamp(&batch, Timestamp(target), Offset(min_offset), 1 << 20).unwrap();
        found.map(|(offset, timestamp)| (offset.0, timestamp.0))
    };
    assert_eq!(find(10, 0), Some((100, 10)));
    assert_eq!(find(15, 0), Some((101, 30)));
    assert_eq!(find(15, 102), Some((102, 20)));
    assert_eq!(find(40, 103), Some((103, 40)));
    assert_eq!(find(41, 0), None);
    assert_eq!(find(0, 104), None);
}

#[test]
fn a_rewritten_batch_keeps_its_place_and_its_chosen_records() {
    let mut random = Rng::with_seed(3);
    for codec in Codec::ALL.repeat(20) {
        let mut records = random_records(&mut random);
        let batch = peer_encode(codec, &records);
        records.retain(|_| random.bool());
        let original = Records::decode(&batch).unwrap();
        let horizon = random.bool().then_some(Timestamp(NOW + 5000));
        let mut rewriter = Rewriter::new(original.header(), horizon);
        for record in original.iter().flatten() {
            if records.iter().any(|kept| record.offset == kept.offset) {
                rewriter.push(&record);
            }
        }
        let rewritten = rewriter.finish();

        let (old, new) = (original.header(), Header::read(&rewritten).unwrap());
        let place = |it: &Header| (it.last_offset(), it.leader_epoch());
        let source = |it: &Header| (it.producer_id(), it.last_sequence());
        assert_eq!((place(new), source(new)), (place(old), source(old)));
        if let Some(newest) = records.iter().map(|record| record.timestamp).max() {
            assert_eq!((new.codec(), new.delete_horizon()), (Some(codec), horizon));
            assert_eq!(new.max_timestamp(), newest);
        } else {
            assert_eq!((new.codec(), new.size()), (Some(Codec::None), HEADER_SIZE));
            assert_eq!(new.base_timestamp(), Timestamp::NONE);
        }
        assert_eq!(peer_decode(rewritten.into()), records);
    }
}
