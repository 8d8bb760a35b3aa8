//! Several requests in flight on one connection.

use std::io::Write;
use std::net::Shutdown;

use kafka_protocol::messages::ApiVersionsRequest;

use crate::support::client::frame;
use crate::support::requests::{FETCH_VERSION, PRODUCE_VERSION, SolePartition, fetched_batches};
use crate::support::{Batch, Broker, wait_until};

#[test]
fn answers_and_appends_keep_request_order() {
    let broker = Broker::start();
    let mut client = broker.client();
    let topic = client.new_topic(3, &[]);
    let value = |turn: i32| {
        format!(
            "{turn} {}",
            "x".repeat(if turn % 7 == 0 { 300_000 } else { 1 })
        )
    };
    // Slow and quick requests alternate, so that later ones are often ready first.
    let in_flight: Vec<_> = (0..90)
        .map(|turn| {
            let acks = [-1, 1][turn as usize % 2];
            let request = topic
                .partition(turn % 3)
                .produce_request(acks, &Batch::of([value(turn)]));
            (
                client.send(PRODUCE_VERSION, &request),
                client.send(0, &ApiVersionsRequest::default()),
            )
        })
        .collect();
    for (turn, (produce, versions)) in (0..).zip(in_flight) {
        assert_eq!(client.receive(produce).sole().base_offset, turn / 3);
        client.receive(versions);
    }
    for index in 0..3 {
        let expected: Vec<_> = (index..90).step_by(3).map(value).collect();
        assert!(client.read_values(&topic.partition(index)) == expected);
    }
}

#[test]
fn a_waiting_fetch_is_answered_before_what_follows_it() {
    let broker = Broker::start();
    let mut client = broker.client();
    let partition = client.new_partition(&[]);
    let fetch = client.send(
        FETCH_VERSION,
        &partition
            .fetch_request(0)
            .with_min_bytes(1)
            .with_max_wait_ms(200),
    );
    let versions = client.send(0, &ApiVersionsRequest::default());
    assert_eq!(fetched_batches(&client.receive(fetch).sole()), Ok(vec![]));
    client.receive(versions);
}

#[test]
fn a_request_may_arrive_a_byte_at_a_time() {
    let broker = Broker::start();
    let mut client = broker.client();
    let partition = client.new_partition(&[]);
    let (message, pending) = client.encode(
        PRODUCE_VERSION,
        &partition.produce_request(-1, &Batch::of(["slow"])),
    );
    let mut bystander = broker.client();
    for byte in frame(&message) {
        client.stream.write_all(&[byte]).unwrap();
        // A round trip gives the broker the time to read that byte alone.
        bystander.call(0, &ApiVersionsRequest::default());
    }
    assert_eq!(client.receive(pending).sole().base_offset, 0);
}

#[test]
fn acks_0_is_appended_and_never_answered() {
    let broker = Broker::start();
    let mut client = broker.client();
    let partition = client.new_partition(&[]);
    client.send(
        PRODUCE_VERSION,
        &partition.produce_request(0, &Batch::of(["unanswered"])),
    );
    // An answer to that request would fail this one's check of the correlation id.
    assert_eq!(client.produce(&partition, &Batch::of(["answered"])), 1);
    assert_eq!(client.read_values(&partition), ["unanswered", "answered"]);
}

#[test]
fn acks_0_is_appended_though_the_producer_leaves_at_once() {
    let broker = Broker::start();
    let mut client = broker.client();
    let partition = client.new_partition(&[]);
    let mut producer = broker.client();
    for _ in 0..50 {
        producer.send(
            PRODUCE_VERSION,
            &partition.produce_request(0, &Batch::of(["bye"])),
        );
    }
    producer.stream.shutdown(Shutdown::Both).unwrap();
    wait_until("all 50 are readable", || {
        client.offsets(&partition) == (0..50)
    });
}

/// It is the only way to tell such a producer that its metadata is stale.
#[test]
fn a_failure_with_acks_0_closes_the_connection() {
    let broker = Broker::start();
    let mut client = broker.client();
    let missing = client.new_topic(1, &[]).partition(1);
    client.send(
        PRODUCE_VERSION,
        &missing.produce_request(0, &Batch::of(["lost"])),
    );
    assert!(client.is_hung_up_on());
}
