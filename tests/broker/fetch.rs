//! What Fetch returns, and when.

use std::time::{Duration, Instant};

use bytes::Bytes;
use kafka_protocol::ResponseError::*;
use kafka_protocol::messages::{FetchRequest, FetchResponse};

use crate::support::requests::{FETCH_VERSION, SolePartition, fetched_batches, outcome};
use crate::support::{Batch, Broker, Client, PATIENCE, Topic};

/// A fetch that outlasts the test's patience unless something ends its wait.
fn endless(request: FetchRequest, min_bytes: i32) -> FetchRequest {
    request
        .with_min_bytes(min_bytes)
        .with_max_wait_ms(2 * PATIENCE.as_millis() as i32)
}

fn base_offsets(batches: &[Batch]) -> Vec<i64> {
    batches.iter().map(Batch::base_offset).collect()
}

/// How many whole batches each partition gave, in the answer's order.
fn batch_counts(answer: &FetchResponse) -> Vec<(i32, usize)> {
    let partitions = answer.responses.iter().flat_map(|topic| &topic.partitions);
    partitions
        .map(|data| (data.partition_index, fetched_batches(data).unwrap().len()))
        .collect()
}

fn fill(client: &mut Client, topic: &Topic, partitions: i32, batches: usize) -> i32 {
    let batch = Batch::filler(1_000);
    for index in 0..partitions {
        for _ in 0..batches {
            client.produce(&topic.partition(index), &batch);
        }
    }
    batch.size() as i32
}

#[test]
fn every_version_returns_the_batch_that_holds_the_offset_and_those_after() {
    let broker = Broker::start();
    let mut client = broker.client();
    let partition = client.new_partition(&[]);
    for values in [["a", "b"], ["c", "d"], ["e", "f"]] {
        client.produce(&partition, &Batch::of(values));
    }
    for version in client.versions::<FetchRequest>() {
        for isolation_level in [0, 1] {
            let answer = client.call(
                version,
                &partition
                    .fetch_request(3)
                    .with_isolation_level(isolation_level),
            );
            if version >= 13 {
                assert_eq!(answer.responses[0].topic_id, partition.topic.id);
            }
            let data = answer.sole();
            assert_eq!(
                base_offsets(&fetched_batches(&data).unwrap()),
                [2, 4],
                "v{version}"
            );
            assert_eq!(
                (data.high_watermark, data.last_stable_offset),
                (6, 6),
                "v{version}"
            );
            assert_eq!(
                data.log_start_offset,
                if version >= 5 { 0 } else { -1 },
                "v{version}"
            );
            assert_eq!(data.preferred_read_replica, -1, "v{version}");
            assert!(data.aborted_transactions.unwrap_or_default().is_empty());
        }
    }
}

#[test]
fn no_data_is_empty_records_and_never_null() {
    let broker = Broker::start();
    let mut client = broker.client();
    let partition = client.new_partition(&[]);
    for version in client.versions::<FetchRequest>() {
        for (offset, expected) in [(0, Ok(())), (1, Err(OffsetOutOfRange))] {
            let data = client
                .call(version, &partition.fetch_request(offset))
                .sole();
            assert_eq!(
                (outcome(data.error_code), data.records),
                (expected, Some(Bytes::new())),
                "v{version}"
            );
        }
    }
}

#[test]
fn errors_are_answered_without_waiting() {
    let broker = Broker::start();
    let mut client = broker.client();
    let partition = client.new_partition(&[]);
    client.produce(&partition, &Batch::of(["a"]));
    let mut from_the_future = partition.fetch_request(0);
    from_the_future.topics[0].partitions[0].current_leader_epoch = 1;
    let cases = [
        (12, partition.fetch_request(2), OffsetOutOfRange),
        (12, partition.fetch_request(-1), OffsetOutOfRange),
        (12, partition.fetch_request(i64::MAX), OffsetOutOfRange),
        (
            12,
            partition.topic.partition(1).fetch_request(0),
            UnknownTopicOrPartition,
        ),
        (
            12,
            Topic::unknown().partition(0).fetch_request(0),
            UnknownTopicOrPartition,
        ),
        (
            13,
            Topic::unknown().partition(0).fetch_request(0),
            UnknownTopicId,
        ),
        (12, from_the_future, UnknownLeaderEpoch),
    ];
    for (version, request, error) in cases {
        assert_eq!(
            outcome(
                client
                    .call(version, &endless(request, 1 << 20))
                    .sole()
                    .error_code
            ),
            Err(error)
        );
    }
    assert!(
        client
            .call(12, &endless(FetchRequest::default(), 1))
            .responses
            .is_empty()
    );
}

#[test]
fn an_error_on_one_partition_ends_the_wait_of_the_others() {
    let broker = Broker::start();
    let mut client = broker.client();
    let topic = client.new_topic(2, &[]);
    for offsets in [[(0, 0), (1, 9)], [(0, 9), (1, 0)]] {
        let answer = client.call(FETCH_VERSION, &endless(topic.fetch_request(&offsets), 1));
        let errors = answer.responses[0]
            .partitions
            .iter()
            .filter(|data| data.error_code != 0);
        assert_eq!(errors.count(), 1);
    }
}

#[test]
fn the_first_batch_comes_whole_whatever_the_limits() {
    let broker = Broker::start();
    let mut client = broker.client();
    let topic = client.new_topic(4, &[]);
    fill(&mut client, &topic, 3, 2);
    // The empty partition comes first, so the exception must pass to the first one with data.
    let request = topic.fetch_request(&[(3, 0), (1, 0), (0, 0), (2, 0)]);
    let mut small_partitions = request.clone();
    for partition in &mut small_partitions.topics[0].partitions {
        partition.partition_max_bytes = 10;
    }
    for request in [
        request.clone().with_max_bytes(10),
        request.with_max_bytes(0),
        small_partitions,
    ] {
        assert_eq!(
            batch_counts(&client.call(FETCH_VERSION, &request)),
            [(3, 0), (1, 1), (0, 0), (2, 0)]
        );
    }
}

#[test]
fn partitions_share_the_byte_limit_in_request_order() {
    let broker = Broker::start();
    let mut client = broker.client();
    let topic = client.new_topic(3, &[]);
    let size = fill(&mut client, &topic, 3, 4);
    let mut request = topic
        .fetch_request(&[(2, 0), (1, 0), (0, 0)])
        .with_max_bytes(5 * size);
    request.topics[0].partitions[0].partition_max_bytes = 3 * size;
    assert_eq!(
        batch_counts(&client.call(FETCH_VERSION, &request)),
        [(2, 3), (1, 2), (0, 0)]
    );
}

#[test]
fn an_idle_topic_is_answered_after_max_wait_without_an_error() {
    let broker = Broker::start();
    let mut client = broker.client();
    let partition = client.new_partition(&[]);
    client.produce(&partition, &Batch::of(["too little"]));
    for (offset, batches) in [(1, 0), (0, 1)] {
        let asked = Instant::now();
        let request = partition
            .fetch_request(offset)
            .with_min_bytes(1_000)
            .with_max_wait_ms(300);
        let data = client.call(FETCH_VERSION, &request).sole();
        assert!(
            asked.elapsed() >= Duration::from_millis(290),
            "answered after {:?}",
            asked.elapsed()
        );
        assert_eq!(
            (fetched_batches(&data).unwrap().len(), data.high_watermark),
            (batches, 1)
        );
    }
}

#[test]
fn an_append_to_any_partition_wakes_every_waiting_fetch() {
    let broker = Broker::start();
    let mut producer = broker.client();
    let topic = producer.new_topic(4, &[]);
    let mut consumers = [broker.client(), broker.client(), broker.client()];
    for (index, acks) in [(0, -1), (1, 1), (2, 0), (3, -1)] {
        let ends: Vec<_> = (0..4)
            .map(|other| (other, i64::from(other < index)))
            .collect();
        let request = endless(topic.fetch_request(&ends), 1);
        let waiting = consumers
            .each_mut()
            .map(|consumer| consumer.send(FETCH_VERSION, &request));
        producer = broker.client();
        producer.send(
            9,
            &topic
                .partition(index)
                .produce_request(acks, &Batch::of(["wake up"])),
        );
        for (consumer, pending) in consumers.iter_mut().zip(waiting) {
            let expected: Vec<_> = (0..4)
                .map(|other| (other, usize::from(other == index)))
                .collect();
            assert_eq!(batch_counts(&consumer.receive(pending)), expected);
        }
    }
}

#[test]
fn min_bytes_adds_up_over_appends_and_partitions() {
    let broker = Broker::start();
    let (mut producer, mut consumer) = (broker.client(), broker.client());
    let topic = producer.new_topic(2, &[]);
    let pending = consumer.send(
        FETCH_VERSION,
        &endless(topic.fetch_request(&[(0, 0), (1, 0)]), 4_000),
    );
    fill(&mut producer, &topic, 2, 2);
    assert_eq!(batch_counts(&consumer.receive(pending)), [(0, 2), (1, 2)]);
}

#[test]
fn deleting_the_topic_ends_the_wait() {
    let broker = Broker::start();
    let (mut admin, mut consumer) = (broker.client(), broker.client());
    let partition = admin.new_partition(&[]);
    let pending = consumer.send(FETCH_VERSION, &endless(partition.fetch_request(0), 1));
    admin.offsets(&partition);
    admin.delete_topic(&partition.topic);
    let error = outcome(consumer.receive(pending).sole().error_code).unwrap_err();
    assert!(
        [UnknownTopicOrPartition, NotLeaderOrFollower].contains(&error),
        "{error:?}"
    );
}

#[test]
fn a_waiting_fetch_does_not_hold_up_a_shutdown() {
    let mut broker = Broker::start_with(&[]);
    let mut consumer = broker.client();
    let partition = consumer.new_partition(&[]);
    consumer.send(FETCH_VERSION, &endless(partition.fetch_request(0), 1));
    broker.client().offsets(&partition);
    broker.terminate();
}

#[test]
fn a_backlog_of_uneven_batches_is_read_from_disk_whole_at_any_fetch_size() {
    let mut broker = Broker::start();
    let mut client = broker.client();
    let partition = client.new_partition(&[("segment.bytes", "3000000")]);
    let mut random = fastrand::Rng::with_seed(1);
    let mut batch = |_| {
        let largest = [200, 20_000, 20_000, 300_000][random.usize(..4)];
        let mut value = vec![0; random.usize(1..largest)];
        random.fill(&mut value);
        Batch::of([value])
    };
    let written = Vec::from_iter((0..150).map(&mut batch));
    for batch in &written {
        client.produce(&partition, batch);
    }
    broker.restart();
    let mut client = broker.client();
    for max_bytes in [1, 10_000, 100_000, 1 << 20] {
        let mut read = Vec::new();
        while read.len() < written.len() {
            let mut request = partition.fetch_request(read.len() as i64);
            request.topics[0].partitions[0].partition_max_bytes = max_bytes;
            let batches = fetched_batches(&client.call(FETCH_VERSION, &request).sole()).unwrap();
            assert!(!batches.is_empty());
            read.extend(batches);
        }
        assert_eq!(base_offsets(&read), Vec::from_iter(0..150));
        assert!(
            read.iter()
                .zip(&written)
                .all(|(read, written)| read.content() == written.content())
        );
    }
}
