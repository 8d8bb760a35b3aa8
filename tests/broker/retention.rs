//! Old records go, by size, by time and on request.

use std::sync::atomic::{AtomicBool, Ordering};

use kafka_protocol::ResponseError::*;

use crate::support::requests::{FETCH_VERSION, PRODUCE_VERSION, SolePartition};
use crate::support::{Batch, Broker, Client, Partition, Record, now, wait_until};

const SMALLEST_SEGMENTS: (&str, &str) = ("segment.bytes", "1048576");
const HOUR: i64 = 3_600_000;

fn eager_broker() -> Broker {
    Broker::start_with(&[("log.retention.check.interval.ms", "20")])
}

/// Two of these fill a segment.
fn half_segment(timestamp: i64) -> Batch {
    Batch::new(&[Record::new(vec![b'x'; 500_000]).at(timestamp)])
}

fn fill(client: &mut Client, partition: &Partition, timestamps: &[i64]) {
    for &timestamp in timestamps {
        client.produce(partition, &half_segment(timestamp));
    }
}

/// Returns once retention has run from start to end, so that what is left is meant to stay.
fn await_retention_pass(client: &mut Client) {
    let canaries = client.new_topic(2, &[("retention.ms", "1")]);
    for end in 1..=2 {
        for canary in [canaries.partition(0), canaries.partition(1)] {
            client.produce(&canary, &Batch::new(&[Record::new("canary").at(1)]));
            wait_until("the canary has expired", || {
                client.offsets(&canary).start == end
            });
        }
    }
}

#[track_caller]
fn assert_settles_at(broker: &Broker, partition: &Partition, segments: &[i64]) {
    let mut client = broker.client();
    wait_until("the old segments are gone", || {
        broker.segments(partition)[..].first() >= segments.first()
    });
    await_retention_pass(&mut client);
    assert_eq!(broker.segments(partition), segments);
    assert_eq!(client.offsets(partition).start, segments[0]);
}

#[test]
fn size_deletes_a_segment_only_if_enough_bytes_remain() {
    let broker = eager_broker();
    let mut client = broker.client();
    let limit = 3 * half_segment(0).size();
    let partition = client.new_partition(&[
        SMALLEST_SEGMENTS,
        ("retention.bytes", &(limit + 1).to_string()),
    ]);
    fill(&mut client, &partition, &[now(); 7]);
    assert_settles_at(&broker, &partition, &[2, 4, 6]);

    client.set_topic_config(&partition.topic, "retention.bytes", &limit.to_string());
    assert_settles_at(&broker, &partition, &[4, 6]);
    assert_eq!(client.fetch(&partition, 3), Err(OffsetOutOfRange));
    assert_eq!(
        client
            .call(FETCH_VERSION, &partition.fetch_request(4))
            .sole()
            .log_start_offset,
        4
    );
    let appended = client
        .call(
            PRODUCE_VERSION,
            &partition.produce_request(1, &Batch::of(["a"])),
        )
        .sole();
    assert_eq!((appended.base_offset, appended.log_start_offset), (7, 4));
}

#[test]
fn time_goes_by_the_largest_timestamp_and_stops_at_the_first_segment_that_stays() {
    let broker = eager_broker();
    let mut client = broker.client();
    let partition = client.new_partition(&[SMALLEST_SEGMENTS, ("retention.ms", "-1")]);
    let hours_ago = [9, 8, 9, 2, 9, 9, 0].map(|hours| now() - hours * HOUR);
    fill(&mut client, &partition, &hours_ago);
    assert_settles_at(&broker, &partition, &[0, 2, 4, 6]);

    client.set_topic_config(&partition.topic, "retention.ms", &(5 * HOUR).to_string());
    assert_settles_at(&broker, &partition, &[2, 4, 6]);
    client.set_topic_config(&partition.topic, "retention.ms", &HOUR.to_string());
    assert_settles_at(&broker, &partition, &[6]);
}

#[test]
fn the_default_is_seven_days_and_compacted_topics_are_exempt() {
    let broker = eager_broker();
    let mut client = broker.client();
    let [young, old] = [(); 2].map(|()| client.new_partition(&[]));
    let compacted = client.new_partition(&[("cleanup.policy", "compact")]);
    for (partition, hours) in [
        (&young, 7 * 24 - 1),
        (&old, 7 * 24 + 1),
        (&compacted, 7 * 24 + 1),
    ] {
        client.produce(
            partition,
            &Batch::new(&[Record::keyed("k", "v").at(now() - hours * HOUR)]),
        );
    }
    await_retention_pass(&mut client);
    assert_eq!(
        [young, old, compacted].map(|partition| client.offsets(&partition)),
        [0..1, 1..1, 0..1]
    );
}

#[test]
fn an_idle_topic_empties_and_its_offsets_carry_on() {
    let mut broker = eager_broker();
    let mut client = broker.client();
    let partition = client.new_partition(&[("retention.ms", "200"), ("file.delete.delay.ms", "0")]);
    client.produce(&partition, &Batch::of(["a", "b", "c"]));
    assert_settles_at(&broker, &partition, &[3]);
    let first_segment = format!("{:020}", 0);
    wait_until("its files are gone", || {
        !broker
            .files(&partition)
            .keys()
            .any(|name| name.starts_with(&first_segment))
    });

    // The journal may still hold the deleted records.
    broker.kill_and_restart();
    let mut client = broker.client();
    assert_eq!(client.offsets(&partition), 3..3);
    assert_eq!(client.produce(&partition, &Batch::of(["d"])), 3);
}

#[test]
fn delete_records_moves_the_start_forwards_only() {
    let broker = Broker::start();
    let mut client = broker.client();
    let partition = client.new_partition(&[]);
    client.produce(&partition, &Batch::of(["a", "b", "c"]));
    client.produce(&partition, &Batch::of(["d", "e"]));

    assert_eq!(client.delete_records(&partition, 2), Ok(2));
    assert_eq!(client.fetch(&partition, 1), Err(OffsetOutOfRange));
    assert_eq!(client.fetch(&partition, 2).unwrap()[0].base_offset(), 0);
    assert_eq!(client.delete_records(&partition, 1), Ok(2));
    assert_eq!(client.delete_records(&partition, 6), Err(OffsetOutOfRange));
    assert_eq!(client.delete_records(&partition, -2), Err(OffsetOutOfRange));
    assert_eq!(client.offsets(&partition), 2..5);
    assert_eq!(client.delete_records(&partition, -1), Ok(5));
    assert_eq!(client.fetch(&partition, 5), Ok(vec![]));

    assert_eq!(
        client.delete_records(&partition.topic.partition(1), 0),
        Err(UnknownTopicOrPartition)
    );
    let compacted = client.new_partition(&[("cleanup.policy", "compact")]);
    assert_eq!(client.delete_records(&compacted, 0), Err(PolicyViolation));
}

#[test]
fn the_start_offset_survives_restarts_and_frees_whole_segments() {
    let mut broker = eager_broker();
    let partition = broker.client().new_partition(&[SMALLEST_SEGMENTS]);
    fill(&mut broker.client(), &partition, &[now(); 8]);
    for (start, restart) in [
        (1, Broker::restart as fn(&mut Broker)),
        (3, Broker::kill_and_restart),
        (7, Broker::kill_and_restart),
    ] {
        assert_eq!(broker.client().delete_records(&partition, start), Ok(start));
        restart(&mut broker);
        assert_eq!(broker.client().offsets(&partition), start..8);
    }
    wait_until("only the last segment is left", || {
        broker.segments(&partition) == [6]
    });
}

#[test]
fn a_reader_racing_deletion_gets_its_data_or_out_of_range() {
    let broker = eager_broker();
    let mut client = broker.client();
    let partition = client.new_partition(&[
        SMALLEST_SEGMENTS,
        ("retention.bytes", "3000000"),
        ("file.delete.delay.ms", "0"),
    ]);
    let value = |offset: i64| vec![offset as u8; 200_000];
    client.produce(&partition, &Batch::of([value(0)]));
    let done = AtomicBool::new(false);
    let read_the_oldest = || {
        let (mut client, mut served) = (broker.client(), 0);
        while served == 0 || !done.load(Ordering::Relaxed) {
            let start = client.offsets(&partition).start;
            match client.fetch(&partition, start) {
                Ok(batches) => {
                    let (offset, record) = batches[0].records().remove(0);
                    assert!(offset == start && record.value.unwrap() == value(start));
                    served += 1;
                }
                Err(error) => assert_eq!(error, OffsetOutOfRange),
            }
        }
    };
    std::thread::scope(|scope| {
        scope.spawn(read_the_oldest);
        scope.spawn(read_the_oldest);
        let producer = scope.spawn(|| {
            for offset in 1..200 {
                client.produce(&partition, &Batch::of([value(offset)]));
            }
            wait_until("retention has caught up", || {
                client.offsets(&partition).start >= 180
            });
        });
        let result = producer.join();
        done.store(true, Ordering::Relaxed);
        result.unwrap();
    });
}
