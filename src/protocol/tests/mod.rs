mod oracle;
mod random;

use bytes::Bytes;
use kafka_protocol::messages as other;
use kafka_protocol::protocol::Decodable;

pub use oracle::{compare_api, damage_api};
pub use random::Random;

use super::messages::*;
use super::*;
use crate::ids::{Offset, Timestamp};

const CLASSIC: Version = Version::classic(0);
const FLEXIBLE: Version = Version::new(0, 0);

fn encode(value: &impl Wire, version: Version) -> Bytes {
    let mut writer = Writer::new();
    writer.write(value, version);
    writer.into_bytes()
}

fn decode<T: Wire>(bytes: &[u8], version: Version) -> Result<T, DecodeError> {
    Reader::new(&Bytes::copy_from_slice(bytes)).read(version)
}

#[test]
fn the_consumer_protocol_agrees_with_another_codec() {
    for version in (0..=3).map(Version::classic) {
        oracle::compare::<ConsumerProtocolSubscription, other::ConsumerProtocolSubscription>(
            version,
        );
        oracle::compare::<ConsumerProtocolAssignment, other::ConsumerProtocolAssignment>(version);
    }
}

#[test]
fn fields_that_kafka_has_dropped_keep_their_places() {
    let wanted: ListOffsetsPartition =
        decode(b"\0\0\0\x01\0\0\0\0\0\0\0\x02\0\0\0\x03", CLASSIC).unwrap();
    assert_eq!(
        (
            wanted.partition_index,
            wanted.timestamp,
            wanted.max_num_offsets
        ),
        (1, Timestamp(2), 3)
    );

    let found = ListOffsetsPartitionResponse {
        old_style_offsets: vec![Offset(9)],
        ..Default::default()
    };
    assert_eq!(
        encode(&found, CLASSIC),
        b"\0\0\0\0\0\0\0\0\0\x01\0\0\0\0\0\0\0\x09"[..]
    );

    let bytes = b"\0\0\0\x01\0\0\0\0\0\0\0\x02\0\0\0\0\0\0\0\x03\0\x01m";
    let commit: OffsetCommitRequestPartition = decode(bytes, Version::classic(1)).unwrap();
    assert_eq!(
        (commit.committed_offset, commit.commit_timestamp),
        (Offset(2), Timestamp(3))
    );
    assert_eq!(commit.committed_metadata.as_deref(), Some("m"));

    let config = DescribeConfigsResourceResult {
        is_default: true,
        ..Default::default()
    };
    assert_eq!(encode(&config, CLASSIC), b"\0\0\xff\xff\0\x01\0"[..]);
}

#[test]
fn bad_lengths_are_refused_before_anything_is_allocated() {
    use DecodeError::*;
    for (bytes, version, error) in [
        (&b"\x7f\xff\xff\xff"[..], CLASSIC, Truncated),
        (b"\xff\xff\xff\xff\x0f", FLEXIBLE, Truncated),
        (b"\xff\xff\xff\xff\x1f", FLEXIBLE, VarintTooLong),
        (b"\xff\xff\xff\xfe", CLASSIC, NegativeLength),
        (b"\xff\xff\xff\xff", CLASSIC, UnexpectedNull),
    ] {
        assert_eq!(decode::<Vec<i64>>(bytes, version), Err(error));
    }
    assert_eq!(
        decode::<String>(b"\x81\x80\x02", FLEXIBLE),
        Err(StringTooLong)
    );
    assert_eq!(
        decode::<MetadataRequest>(b"\xff\xff\xff\xff", CLASSIC),
        Err(UnexpectedNull)
    );
}

#[test]
fn the_element_budget_covers_all_arrays_of_a_frame() {
    let arrays = |count| encode(&vec![vec![0_i8; 200_000]; count], FLEXIBLE);
    assert_eq!(
        decode::<Vec<Vec<i8>>>(&arrays(2), FLEXIBLE).unwrap().len(),
        2
    );
    assert_eq!(
        decode::<Vec<Vec<i8>>>(&arrays(3), FLEXIBLE),
        Err(DecodeError::TooManyElements)
    );
}

#[test]
fn unknown_tags_are_skipped() {
    let bytes = b"\x03\0\0\0\x01\x02\x05\x03abc\x63\0\0\0\0\x02\0";
    let partitions: Vec<OffsetDeleteRequestPartition> = decode(bytes, FLEXIBLE).unwrap();
    assert_eq!(
        Vec::from_iter(partitions.iter().map(|one| one.partition_index)),
        [1, 2]
    );
}

#[test]
fn an_overlong_string_is_cut_between_characters() {
    for version in [CLASSIC, FLEXIBLE] {
        let bytes = encode(&vec!["é".repeat(20_000), "next".into()], version);
        assert_eq!(
            decode(&bytes, version),
            Ok(vec!["é".repeat(16_383), "next".into()])
        );
    }
}

#[test]
fn invalid_text_is_replaced_unless_it_then_cannot_be_written() {
    assert_eq!(
        decode::<String>(b"\0\x02a\xff", CLASSIC).unwrap(),
        "a\u{fffd}"
    );
    let bytes = [&b"\x40\0"[..], &[0xff; 0x4000]].concat();
    assert_eq!(
        decode::<String>(&bytes, CLASSIC),
        Err(DecodeError::StringTooLong)
    );
}

#[test]
fn records_are_never_null_and_large_ones_never_copied() {
    let null: Records = decode(b"\xff\xff\xff\xff", CLASSIC).unwrap();
    assert_eq!(encode(&null, CLASSIC), [0; 4][..]);

    let large = Bytes::from(vec![7; 4096]);
    let mut records = Records::from(Bytes::from("small"));
    records.push(large.clone());
    records.push(large.clone());
    let mut writer = Writer::new();
    for _ in 0..2 {
        writer.frame(|writer| writer.write(&records, CLASSIC));
        writer.frame(|writer| writer.i16(1));
        let mut chunks = Vec::new();
        writer.drain_into(&mut chunks);
        assert_eq!(
            chunks,
            [
                &b"\0\0\x20\x09\0\0\x20\x05small"[..],
                &large,
                &large,
                b"\0\0\0\x02\0\x01"
            ]
        );
        assert_eq!(chunks[1].as_ptr(), large.as_ptr());
        assert!(writer.is_empty());
    }

    let frame = encode(&records, CLASSIC);
    let decoded: Records = Reader::new(&frame).read(CLASSIC).unwrap();
    assert_eq!(decoded.into_bytes().as_ptr(), frame[4..].as_ptr());
}

#[test]
fn request_headers_agree_with_another_codec() {
    for (version, header_version) in [(3, 1), (4, 2)] {
        let request = HeartbeatRequest {
            group_id: "group".into(),
            ..Default::default()
        };
        let mut writer = Writer::new();
        write_request(&mut writer, version, 77, "client", &request);
        let frame = writer.into_bytes().slice(4..);

        let mut body = frame.clone();
        let theirs = other::RequestHeader::decode(&mut body, header_version).unwrap();
        assert_eq!((theirs.request_api_key, theirs.correlation_id), (12, 77));
        assert_eq!(body, encode(&request, Version::new(version, 4)));

        let mut reader = Reader::new(&frame);
        let ours = RequestHeader::read(&mut reader).unwrap();
        assert_eq!(
            (ours.api_key, ours.api_version),
            (ApiKey::Heartbeat, version)
        );
        assert_eq!(ours.client_id.to_string(), "client");
        assert_eq!(read_request(&mut reader, version), Ok(request));
    }
}

#[test]
fn a_flexible_response_header_has_tags_except_for_api_versions() {
    let mut writer = Writer::new();
    write_response::<HeartbeatRequest>(&mut writer, 4, 7, &Default::default());
    assert_eq!(
        writer.into_bytes(),
        b"\0\0\0\x0c\0\0\0\x07\0\0\0\0\0\0\0\0"[..]
    );

    let mut writer = Writer::new();
    let response = ApiVersionsResponse {
        error_code: ErrorCode(35),
        ..Default::default()
    };
    write_response::<ApiVersionsRequest>(&mut writer, 3, 7, &response);
    let frame = writer.into_bytes().slice(4..);
    assert_eq!(frame[..6], *b"\0\0\0\x07\0\x23");
    assert_eq!(
        read_response::<ApiVersionsRequest>(&frame, 3),
        Ok((7, response))
    );
}

#[test]
fn error_codes_have_names() {
    assert_eq!(ErrorCode(3).to_string(), "UNKNOWN_TOPIC_OR_PARTITION");
    assert_eq!(ErrorCode(9999).to_string(), "error code 9999");
    assert!(ErrorCode::NOT_COORDINATOR.is_retriable() && !ErrorCode::INVALID_RECORD.is_retriable());
}

#[test]
fn a_refusal_keeps_its_message_where_the_answer_has_room() {
    let code = ErrorCode::INVALID_REQUEST;
    for (refusal, message) in [
        (Refusal::new(code, "why"), Some("why")),
        (code.into(), None),
    ] {
        let answer = UpdateFeaturesResponse::from(Err(refusal));
        assert_eq!(answer.error_code, code);
        assert_eq!(answer.error_message.as_deref(), message);
    }
}
