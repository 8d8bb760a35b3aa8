//! Produce requests that fail for another reason than a bad batch.

use std::io::Write;

use kafka_protocol::ResponseError::*;
use kafka_protocol::messages::{FindCoordinatorRequest, ProduceRequest};
use kafka_protocol::records::Compression;

use crate::support::client::{frame, text};
use crate::support::requests::{LATEST, PRODUCE_VERSION, SolePartition, outcome};
use crate::support::{Batch, Broker, Record, Topic, wait_until};

fn good() -> Batch {
    Batch::of(["a", "b"])
}

#[test]
fn faults_of_the_request() {
    let broker = Broker::start();
    let mut client = broker.client();
    let partition = client.new_partition(&[]);
    let zstd = Batch::compressed(Compression::Zstd, &[Record::new("z")]);
    let unknown = Topic::unknown().partition(0);
    let cases = [
        (
            6,
            partition.produce_request(1, &zstd),
            UnsupportedCompressionType,
        ),
        (
            9,
            partition.produce_request(2, &good()),
            InvalidRequiredAcks,
        ),
        (
            9,
            partition.produce_request(-2, &good()),
            InvalidRequiredAcks,
        ),
        (
            9,
            unknown.produce_request(1, &good()),
            UnknownTopicOrPartition,
        ),
        (
            9,
            partition.topic.partition(1).produce_request(1, &good()),
            UnknownTopicOrPartition,
        ),
        (
            9,
            partition.topic.partition(-1).produce_request(1, &good()),
            UnknownTopicOrPartition,
        ),
    ];
    for (version, request, error) in cases {
        let answer = client.call(version, &request).sole();
        assert_eq!(
            (outcome(answer.error_code), answer.base_offset),
            (Err(error), -1)
        );
    }
    assert_eq!(
        outcome(client.describe_topic(&unknown.topic.name).error_code),
        Err(UnknownTopicOrPartition)
    );
    assert_eq!(
        client
            .call(7, &partition.produce_request(1, &zstd))
            .sole()
            .base_offset,
        0
    );
}

/// Kafka never answers this one.
#[test]
fn null_records_are_refused() {
    let broker = Broker::start_with(&[]);
    let mut client = broker.client();
    let partition = client.new_partition(&[]);
    let mut request = partition.produce_request(1, &good());
    request.topic_data[0].partition_data[0].records = None;
    let answer = client.call(PRODUCE_VERSION, &request).sole();
    assert_eq!(outcome(answer.error_code), Err(InvalidRecord));
    assert_eq!(client.offsets(&partition), 0..0);
}

#[test]
fn the_offsets_topic_is_not_for_producers() {
    let broker = Broker::start();
    let mut client = broker.client();
    let offsets = Topic {
        name: "__consumer_offsets".to_owned(),
        ..Topic::unknown()
    }
    .partition(0);
    client.call(0, &FindCoordinatorRequest::default().with_key(text("any")));
    wait_until("the topic exists", || {
        client.list_offset(&offsets, LATEST).error_code == 0
    });
    assert_eq!(
        client.try_produce(&offsets, &good()),
        Err(InvalidTopicException)
    );
}

#[test]
fn the_in_sync_minimum_is_capped_by_the_replica_count() {
    let broker = Broker::start();
    let mut client = broker.client();
    let partition = client.new_partition(&[("min.insync.replicas", "2")]);
    assert_eq!(client.try_produce(&partition, &good()), Ok(0));
}

#[test]
fn a_failed_partition_has_offset_minus_one_and_spares_the_others() {
    let broker = Broker::start();
    let mut client = broker.client();
    let topic = client.new_topic(3, &[]);
    let request = topic.produce_request(
        -1,
        &[
            (0, &good()),
            (
                1,
                &good().with_header(|header| header.base_offset = 5.into()),
            ),
            (2, &good()),
            (3, &good()),
        ],
    );
    let answers = &client.call(PRODUCE_VERSION, &request).responses[0].partition_responses;
    let mut answers: Vec<_> = answers
        .iter()
        .map(|answer| (answer.index, outcome(answer.error_code), answer.base_offset))
        .collect();
    answers.sort_by_key(|answer| answer.0);
    assert_eq!(
        answers,
        [
            (0, Ok(()), 0),
            (1, Err(InvalidRecord), -1),
            (2, Ok(()), 0),
            (3, Err(UnknownTopicOrPartition), -1)
        ]
    );
    assert_eq!(
        [0, 1, 2].map(|index| client.offsets(&topic.partition(index)).end),
        [2, 0, 2]
    );
}

#[test]
fn versions_before_3_are_advertised_but_append_nothing() {
    let broker = Broker::start();
    let mut client = broker.client();
    let partition = client.new_partition(&[]);
    for version in 0..3_i16 {
        let mut old = broker.client();
        let (message, _) = old.encode::<ProduceRequest>(3, &partition.produce_request(1, &good()));
        // These versions are v3 without its first field, the transactional id.
        let header_size = 10 + old.client_id.len();
        let message = [
            &message[..2],
            &version.to_be_bytes(),
            &message[4..header_size],
            &message[header_size + 2..],
        ];
        old.stream.write_all(&frame(&message.concat())).unwrap();
        // Whether it answers or hangs up, the broker has dealt with the request by then.
        drop(old.read_frame());
    }
    assert_eq!(client.produce(&partition, &good()), 0);
}
