//! Finding offsets by position and by time.

use kafka_protocol::ResponseError::*;
use kafka_protocol::messages::ListOffsetsRequest;
use kafka_protocol::records::Compression;

use crate::support::batch::CODECS;
use crate::support::requests::{EARLIEST, LARGEST_TIMESTAMP, LATEST, SolePartition, outcome};
use crate::support::{Batch, Broker, Client, Partition, Record, Topic, now};

const EARLIEST_LOCAL: i64 = -4;
const LATEST_TIERED: i64 = -5;
const NOT_FOUND: (i64, i64) = (-1, -1);
const FOR_EVER: (&str, &str) = ("retention.ms", "-1");

fn stamped(codec: Compression, timestamps: &[i64]) -> Batch {
    let records: Vec<_> = timestamps
        .iter()
        .map(|&time| Record::new([b'x'; 100]).at(time))
        .collect();
    Batch::compressed(codec, &records)
}

/// The offset and the timestamp that a lookup gives.
#[track_caller]
fn find(client: &mut Client, partition: &Partition, timestamp: i64) -> (i64, i64) {
    let answer = client.list_offset(partition, timestamp);
    assert_eq!(outcome(answer.error_code), Ok(()));
    (answer.offset, answer.timestamp)
}

#[test]
fn every_version_answers_the_lookups_that_it_has() {
    let broker = Broker::start();
    let mut client = broker.client();
    let partition = client.new_partition(&[FOR_EVER]);
    client.produce(&partition, &stamped(Compression::None, &[100, 300, 200]));
    let lookups = [
        (1, LATEST, (3, -1)),
        (1, EARLIEST, (0, -1)),
        (1, 0, (0, 100)),
        (1, 101, (1, 300)),
        (1, 301, NOT_FOUND),
        (7, LARGEST_TIMESTAMP, (1, 300)),
        (8, EARLIEST_LOCAL, (0, -1)),
        (9, LATEST_TIERED, NOT_FOUND),
        (i16::MAX, -77, NOT_FOUND),
    ];
    for version in client.versions::<ListOffsetsRequest>() {
        for (since, timestamp, found) in lookups {
            let answer = client
                .call(version, &partition.list_offsets_request(timestamp))
                .sole();
            let expected = if version >= since {
                (Ok(()), found)
            } else {
                (Err(UnsupportedVersion), NOT_FOUND)
            };
            let context = format!("v{version}, timestamp {timestamp}");
            assert_eq!(
                (
                    outcome(answer.error_code),
                    (answer.offset, answer.timestamp)
                ),
                expected,
                "{context}"
            );
            if version >= 4 && answer.offset >= 0 {
                assert_eq!(answer.leader_epoch, 0, "{context}");
            }
        }
    }
}

#[test]
fn an_empty_partition_has_ends_but_no_times() {
    let broker = Broker::start();
    let mut client = broker.client();
    let partition = client.new_partition(&[]);
    assert_eq!(client.offsets(&partition), 0..0);
    assert_eq!(find(&mut client, &partition, 0), NOT_FOUND);
    assert_eq!(find(&mut client, &partition, LARGEST_TIMESTAMP), NOT_FOUND);
}

#[test]
fn faults_get_their_codes() {
    let broker = Broker::start();
    let mut client = broker.client();
    let partition = client.new_partition(&[]);
    for missing in [partition.topic.partition(1), Topic::unknown().partition(0)] {
        assert_eq!(
            outcome(client.list_offset(&missing, LATEST).error_code),
            Err(UnknownTopicOrPartition)
        );
    }
    let mut request = partition.list_offsets_request(LATEST);
    request.topics[0].partitions[0].current_leader_epoch = 1;
    assert_eq!(
        outcome(client.call(7, &request).sole().error_code),
        Err(UnknownLeaderEpoch)
    );

    let mut twice = partition.list_offsets_request(LATEST);
    twice.topics[0].partitions.extend_from_within(..);
    assert_eq!(
        outcome(client.call(7, &twice).topics[0].partitions[0].error_code),
        Err(InvalidRequest)
    );
}

/// Timestamps that drift upwards but jump about, in every codec and over several segments.
fn fill_unevenly(client: &mut Client, partition: &Partition) -> Vec<i64> {
    let mut random = fastrand::Rng::with_seed(7);
    let mut timestamps = Vec::new();
    for turn in 0..120 {
        let times: Vec<_> = (0..random.usize(1..30))
            .map(|_| 1_000 + turn * 10 + random.i64(0..200))
            .collect();
        let codec = CODECS
            .get(random.usize(0..10))
            .copied()
            .unwrap_or(Compression::None);
        client.produce(partition, &stamped(codec, &times));
        timestamps.extend(times);
    }
    timestamps
}

#[track_caller]
fn assert_lookups_match(
    client: &mut Client,
    partition: &Partition,
    timestamps: &[i64],
    log_start: i64,
) {
    let first_at = |target| {
        let mut records = (0..).zip(timestamps.iter().copied());
        records
            .find(|&(offset, time)| offset >= log_start && time >= target)
            .unwrap_or(NOT_FOUND)
    };
    for target in (990..2_420).step_by(13) {
        assert_eq!(
            find(client, partition, target),
            first_at(target),
            "time {target}"
        );
    }
    let largest = *timestamps.iter().max().unwrap();
    assert_eq!(
        find(client, partition, LARGEST_TIMESTAMP),
        first_at(largest)
    );
}

#[test]
fn a_time_gives_the_first_record_at_or_after_it() {
    let broker = Broker::start();
    let mut client = broker.client();
    let partition = client.new_partition(&[FOR_EVER, ("segment.ms", "400")]);
    let timestamps = fill_unevenly(&mut client, &partition);
    assert_lookups_match(&mut client, &partition, &timestamps, 0);
    assert_eq!(client.delete_records(&partition, 101), Ok(101));
    assert_lookups_match(&mut client, &partition, &timestamps, 101);
}

#[test]
fn times_are_found_after_a_kill_and_after_a_clean_stop() {
    let mut broker = Broker::start_with(&[]);
    let partition = broker
        .client()
        .new_partition(&[FOR_EVER, ("segment.ms", "400")]);
    let timestamps = fill_unevenly(&mut broker.client(), &partition);
    broker.kill_and_restart();
    assert_lookups_match(&mut broker.client(), &partition, &timestamps, 0);
    broker.restart();
    assert_lookups_match(&mut broker.client(), &partition, &timestamps, 0);
}

#[test]
fn of_equal_largest_timestamps_the_earliest_record_wins() {
    let broker = Broker::start();
    let mut client = broker.client();
    let partition = client.new_partition(&[FOR_EVER]);
    for times in [[1, 2, 3], [4, 9, 9], [9, 5, 6]] {
        client.produce(&partition, &stamped(Compression::Gzip, &times));
    }
    assert_eq!(find(&mut client, &partition, LARGEST_TIMESTAMP), (4, 9));
}

#[test]
fn log_append_time_is_what_lookups_see() {
    let broker = Broker::start();
    let mut client = broker.client();
    let partition = client.new_partition(&[("message.timestamp.type", "LogAppendTime")]);
    let before = now();
    client.produce(&partition, &stamped(Compression::None, &[1, 2, 3]));
    let appended = client.read_batches(&partition)[0]
        .header()
        .max_timestamp
        .get();
    for target in [2, before, LARGEST_TIMESTAMP] {
        assert_eq!(find(&mut client, &partition, target), (0, appended));
    }
}
