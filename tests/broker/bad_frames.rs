//! A connection that sends nonsense, or never reads, harms only itself.

use std::io::{ErrorKind, Write};
use std::net::Shutdown;
use std::time::Duration;

use bytes::BufMut;
use flate2::write::GzEncoder;
use kafka_protocol::ResponseError::*;
use kafka_protocol::messages::{ApiKey, MetadataRequest};
use kafka_protocol::records::Compression;

use crate::support::bystander::Bystander;
use crate::support::client::frame;
use crate::support::requests::{FETCH_VERSION, PRODUCE_VERSION};
use crate::support::{Batch, Client};

/// A frame with a request header of the old kind, which has no tagged fields.
fn request(key: i16, version: i16, body: &[u8]) -> Vec<u8> {
    let mut message = Vec::new();
    message.put_i16(key);
    message.put_i16(version);
    message.put_i32(1);
    message.put_i16(-1);
    message.put_slice(body);
    frame(&message)
}

#[test]
fn a_malformed_frame_closes_its_connection() {
    let metadata = ApiKey::Metadata as i16;
    let frames = [
        ("negative length", (-1_i32).to_be_bytes().to_vec()),
        (
            "length above the limit",
            104_857_601_i32.to_be_bytes().to_vec(),
        ),
        ("largest length", i32::MAX.to_be_bytes().to_vec()),
        ("HTTP", b"GET / HTTP/1.1\r\n\r\n".to_vec()),
        ("TLS", b"\x16\x03\x01\x02\x00\x01".to_vec()),
        ("empty", frame(&[])),
        ("half a header", frame(&[0, 3, 0])),
        (
            "client id longer than the frame",
            frame(&[0, 3, 0, 1, 0, 0, 0, 1, 0x7f, 0xff, b'x']),
        ),
        ("unknown request", request(9_999, 0, &[])),
        ("negative request", request(-1, 0, &[])),
        ("version from the future", request(metadata, 999, &[0; 9])),
        ("negative version", request(metadata, -1, &[0; 9])),
        ("no body", request(metadata, 1, &[])),
        ("huge count", request(metadata, 1, &i32::MAX.to_be_bytes())),
        (
            "huge compact count",
            request(metadata, 12, &[0, 0xff, 0xff, 0xff, 0xff, 0x07]),
        ),
        (
            "huge count of tagged fields",
            request(metadata, 12, &[0xff, 0xff, 0xff, 0xff, 0x07]),
        ),
        ("endless varint", request(metadata, 12, &[0x80; 64])),
        (
            "string longer than the frame",
            request(metadata, 1, &[0, 0, 0, 1, 0x7f, 0xff, b'x']),
        ),
        (
            "huge count of topics",
            request(
                0,
                3,
                &[0xff, 0xff, 0, 1, 0, 0, 0, 0, 0x7f, 0xff, 0xff, 0xff],
            ),
        ),
    ];
    let mut bystander = Bystander::start();
    for (name, bytes) in frames {
        let mut client = bystander.broker.client();
        client.stream.write_all(&bytes).unwrap();
        assert!(client.is_hung_up_on(), "{name}");
    }
    bystander.assert_unharmed();
}

#[test]
fn requests_with_random_damage_never_stop_the_broker() {
    let mut bystander = Bystander::start();
    let target = bystander.client.new_partition(&[]);
    let client = &mut bystander.client;
    let produce = target.produce_request(1, &Batch::of(["a", "b"]));
    let originals = [
        client.encode(3, &produce).0,
        client.encode(PRODUCE_VERSION, &produce).0,
        client.encode(4, &target.fetch_request(0)).0,
        client.encode(FETCH_VERSION, &target.fetch_request(0)).0,
        client.encode(7, &target.list_offsets_request(0)).0,
    ];
    let mut random = fastrand::Rng::with_seed(5);
    for _ in 0..1_000 {
        let mut message = originals[random.usize(..originals.len())].clone();
        for _ in 0..random.usize(1..4) {
            // Past the key, so that it stays a request that cannot delete the bystander's topic.
            let position = random.usize(2..message.len());
            message[position] = random.choice([0, 1, 0x7f, 0x80, 0xff]).unwrap();
        }
        let mut client = bystander.broker.client();
        client.stream.write_all(&frame(&message)).unwrap();
        // Damage can ask for a long wait or for no answer, so no answer is awaited for long.
        client
            .stream
            .set_read_timeout(Some(Duration::from_millis(20)))
            .unwrap();
        drop(client.read_frame());
    }
    bystander.assert_unharmed();
}

#[test]
fn a_frame_full_of_tiny_items_stays_inside_the_memory_limit() {
    let mut bystander = Bystander::start();
    // Each empty topic name is two bytes on the wire, and many times that once decoded.
    let count = 10_000_000;
    let mut body = vec![0; 4 + 2 * count];
    body[..4].copy_from_slice(&(count as i32).to_be_bytes());
    let mut client = bystander.broker.client();
    // The broker may hang up before it has all of it.
    drop(
        client
            .stream
            .write_all(&request(ApiKey::Metadata as i16, 1, &body)),
    );
    assert!(client.is_hung_up_on());
    bystander.assert_unharmed();
}

#[test]
fn half_sent_frames_hold_up_nobody() {
    let mut bystander = Bystander::start();
    let promises = [100_000_000_i32, 10_000_000, 1_000_000].repeat(40);
    let stalled: Vec<_> = promises
        .into_iter()
        .map(|length| {
            let mut client = bystander.broker.client();
            client
                .stream
                .write_all(&[&length.to_be_bytes()[..], &[0, 0, 0, 9]].concat())
                .unwrap();
            client
        })
        .collect();
    bystander.assert_unharmed();
    drop(stalled);
    bystander.assert_unharmed();
}

#[test]
fn a_produce_that_is_cut_short_appends_nothing() {
    let mut bystander = Bystander::start();
    let target = bystander.partition.topic.partition(1);
    let mut client = bystander.broker.client();
    let bytes = frame(
        &client
            .encode(
                PRODUCE_VERSION,
                &target.produce_request(1, &Batch::of(["a"])),
            )
            .0,
    );
    client.stream.write_all(&bytes[..bytes.len() - 1]).unwrap();
    client.stream.shutdown(Shutdown::Write).unwrap();
    assert!(client.is_hung_up_on());
    assert_eq!(bystander.client.produce(&target, &Batch::of(["b"])), 0);
}

/// The front of a record whose value is 1 GiB of zeros. One more zero, the header count, ends it.
fn giant_record_front() -> Vec<u8> {
    let zigzag = |value: u32| {
        (0..5)
            .map(move |group| ((value << 1) >> (7 * group)) as u8 & 0x7f | u8::from(group < 4) << 7)
    };
    zigzag((1 << 30) + 10)
        .chain([0, 0, 0, 1])
        .chain(zigzag(1 << 30))
        .collect()
}

/// Built from run-length blocks, since compressing that much would take the test too long.
fn zstd_bomb() -> Vec<u8> {
    const RAW: u32 = 0;
    const RUN: u32 = 1;
    let mut bytes = vec![0x28, 0xb5, 0x2f, 0xfd, 0, 0x38];
    let mut block = |kind: u32, size: usize, is_last: bool, content: &[u8]| {
        bytes.put_uint_le(
            u64::from((size as u32) << 3 | kind << 1 | u32::from(is_last)),
            3,
        );
        bytes.put_slice(content);
    };
    let front = giant_record_front();
    block(RAW, front.len(), false, &front);
    for _ in 0..8_192 {
        block(RUN, 128 << 10, false, &[0]);
    }
    block(RUN, 1, true, &[0]);
    bytes
}

fn gzip_bomb() -> Vec<u8> {
    let member = |content: &[u8]| {
        let mut encoder = GzEncoder::new(Vec::new(), flate2::Compression::default());
        encoder.write_all(content).unwrap();
        encoder.finish().unwrap()
    };
    [
        member(&giant_record_front()),
        member(&vec![0; 1 << 20]).repeat(1_024),
        member(&[0]),
    ]
    .concat()
}

#[test]
fn decompression_bombs_are_refused() {
    let mut bystander = Bystander::start();
    let target = bystander
        .client
        .new_partition(&[("max.message.bytes", "2000000")]);
    let bombs = [
        (Compression::Zstd, zstd_bomb()),
        (Compression::Gzip, gzip_bomb()),
        // Raw snappy begins with its length when expanded: here 4 GiB.
        (
            Compression::Snappy,
            vec![0xff, 0xff, 0xff, 0xff, 0x0f, 0, 0],
        ),
    ];
    for (codec, payload) in bombs {
        let error = bystander
            .client
            .try_produce(&target, &Batch::of([""]).with_payload(codec, &payload));
        assert!(
            matches!(error, Err(MessageTooLarge | InvalidRecord | CorruptMessage)),
            "{codec:?}: {error:?}"
        );
    }
    assert_eq!(bystander.client.offsets(&target), 0..0);
    bystander.assert_unharmed();
}

/// Sends the frame again and again until the broker stops reading or hangs up.
fn flood(client: &mut Client, message: &[u8]) {
    client
        .stream
        .set_write_timeout(Some(Duration::from_millis(500)))
        .unwrap();
    let frames = frame(message).repeat(1_000);
    let refusal =
        (0..(256 << 20) / frames.len()).find_map(|_| client.stream.write_all(&frames).err());
    let kind = refusal.expect("the broker reads without limit").kind();
    assert!(matches!(
        kind,
        ErrorKind::WouldBlock | ErrorKind::ConnectionReset | ErrorKind::BrokenPipe
    ));
}

#[test]
fn clients_that_never_read_hold_up_nobody() {
    let mut bystander = Bystander::start();
    let backlog = bystander.partition.topic.partition(1);
    for _ in 0..4 {
        bystander.client.produce(&backlog, &Batch::filler(900_000));
    }
    // After a restart the answers come from the disk, so each one takes memory of its own.
    bystander.broker.restart();
    bystander.client = bystander.broker.client();
    let fetch = bystander
        .client
        .encode(FETCH_VERSION, &backlog.fetch_request(0))
        .0;
    let metadata = bystander
        .client
        .encode(1, &MetadataRequest::default().with_topics(None))
        .0;
    let mut deaf: Vec<_> = (0..40).map(|_| bystander.broker.client()).collect();
    std::thread::scope(|scope| {
        for (index, client) in deaf.iter_mut().enumerate() {
            let message = if index == 0 { &metadata } else { &fetch };
            scope.spawn(move || flood(client, message));
        }
    });
    bystander.assert_unharmed();
    bystander.broker.terminate();
}
