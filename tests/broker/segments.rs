//! A partition's files are those that Kafka would write.

use std::collections::BTreeMap;
use std::fs;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use bytes::BufMut;

use crate::support::{Batch, Broker, Partition, Record, wait_until};

const SEGMENT_BYTES: usize = 1 << 20;
const INDEX_INTERVAL: usize = 4096;

/// The `.index` and `.timeindex` that Kafka closes a segment of these batches with.
fn kafka_indexes(batches: &[Batch], interval: usize) -> [Vec<u8>; 2] {
    let (mut offsets, mut times) = (Vec::new(), Vec::new());
    let (mut position, mut unindexed) = (0, 0);
    let (mut largest, mut last_indexed) = ((-1, 0), -1);
    let mut index_time = |(timestamp, offset): (i64, i32)| {
        if timestamp > last_indexed {
            last_indexed = timestamp;
            times.put_i64(timestamp);
            times.put_i32(offset);
        }
    };
    for batch in batches {
        let last_offset = (batch.next_offset() - 1 - batches[0].base_offset()) as i32;
        if batch.header().max_timestamp.get() > largest.0 {
            largest = (batch.header().max_timestamp.get(), last_offset);
        }
        if unindexed > interval {
            offsets.put_i32(last_offset);
            offsets.put_i32(position as i32);
            index_time(largest);
            unindexed = 0;
        }
        unindexed += batch.size();
        position += batch.size();
    }
    index_time(largest);
    [offsets, times]
}

/// Stops the broker, and checks that each segment is exactly its batches and their indexes.
#[track_caller]
fn assert_closes_as_kafka_does(mut broker: Broker, partition: &Partition, interval: usize) {
    let batches = broker.client().read_batches(partition);
    broker.terminate();
    let bases = broker.segments(partition);
    let segment_of = |batch: &Batch| bases.partition_point(|&base| base <= batch.base_offset());
    let segments: Vec<_> = batches
        .chunk_by(|a, b| segment_of(a) == segment_of(b))
        .collect();
    assert_eq!(
        segments
            .iter()
            .map(|batches| batches[0].base_offset())
            .collect::<Vec<_>>(),
        bases
    );
    for (base, batches) in bases.iter().zip(segments) {
        let read = |extension| fs::read(broker.segment_file(partition, *base, extension)).unwrap();
        let log: Vec<_> = batches.iter().map(|batch| &batch.0[..]).collect();
        assert!(
            read("log") == log.concat(),
            "segment {base} is not just its batches"
        );
        assert_eq!(
            [read("index"), read("timeindex")],
            kafka_indexes(batches, interval),
            "segment {base}"
        );
    }
}

#[test]
fn a_new_partition_has_exactly_four_files() {
    let broker = Broker::start_with(&[]);
    let topic = broker.client().create_topic("test1", 2, &[]);
    let expected = [
        ("00000000000000000000.index", 10_485_760),
        ("00000000000000000000.log", 0),
        ("00000000000000000000.timeindex", 10_485_756),
        ("leader-epoch-checkpoint", 8),
    ];
    for partition in [topic.partition(0), topic.partition(1)] {
        assert_eq!(
            broker.files(&partition),
            BTreeMap::from(expected.map(|(name, size)| (name.to_owned(), size)))
        );
        let checkpoint = broker
            .partition_dir(&partition)
            .join("leader-epoch-checkpoint");
        assert_eq!(fs::read_to_string(checkpoint).unwrap(), "0\n1\n0 0\n");
    }
}

#[test]
fn the_topic_id_is_on_disk_by_the_first_acknowledgement() {
    let broker = Broker::start_with(&[]);
    let mut client = broker.client();
    let partition = client.new_partition(&[]);
    client.produce(&partition, &Batch::of(["a"]));
    let written =
        fs::read_to_string(broker.partition_dir(&partition).join("partition.metadata")).unwrap();
    assert_eq!(
        written,
        format!(
            "version: 0\ntopic_id: {}",
            URL_SAFE_NO_PAD.encode(partition.topic.id)
        )
    );
}

/// Any other subdirectory would stop Kafka from opening the data directory.
#[test]
fn the_only_subdirectories_are_partitions() {
    let broker = Broker::start_with(&[]);
    let mut client = broker.client();
    let partition = client.new_partition(&[]);
    client.produce(&partition, &Batch::of(["a"]));
    let paths = fs::read_dir(broker.data_dir())
        .unwrap()
        .map(|entry| entry.unwrap().path());
    assert_eq!(
        paths.filter(|path| path.is_dir()).collect::<Vec<_>>(),
        [broker.partition_dir(&partition)]
    );
}

#[test]
fn a_segment_rolls_when_the_next_batch_would_not_fit() {
    let broker = Broker::start_with(&[]);
    let mut client = broker.client();
    let partition = client.new_partition(&[("segment.bytes", &SEGMENT_BYTES.to_string())]);
    let mut random = fastrand::Rng::with_seed(3);
    let (mut expected, mut size) = (vec![0], 0);
    while expected.len() < 4 {
        let value_size = if random.u8(0..10) == 0 {
            random.usize(..300_000)
        } else {
            random.usize(..3_000)
        };
        let batch = Batch::of([vec![1; value_size], vec![2; 10]]);
        let offset = client.produce(&partition, &batch);
        size += batch.size();
        if size > SEGMENT_BYTES {
            expected.push(offset);
            size = batch.size();
        }
    }
    wait_until("the last roll is done", || {
        broker.segments(&partition).len() >= 4
    });
    assert_eq!(broker.segments(&partition), expected);
    assert_closes_as_kafka_does(broker, &partition, INDEX_INTERVAL);
}

#[test]
fn a_rolled_segment_is_trimmed_while_the_broker_runs() {
    let broker = Broker::start_with(&[]);
    let mut client = broker.client();
    let partition = client.new_partition(&[("segment.bytes", &SEGMENT_BYTES.to_string())]);
    let batch = Batch::filler(300_001);
    for _ in 0..4 {
        client.produce(&partition, &batch);
    }
    let sizes = |base| {
        ["log", "index", "timeindex"].map(|extension| {
            fs::metadata(broker.segment_file(&partition, base, extension))
                .map_or(0, |file| file.len() as usize)
        })
    };
    wait_until("the next segment has its indexes", || {
        sizes(3)[1..] == [10_485_760, 10_485_756]
    });
    assert_eq!(sizes(0)[0], 3 * batch.size());
    wait_until("the old indexes are trimmed", || sizes(0)[1..] == [16, 12]);
}

#[test]
fn a_segment_rolls_by_the_time_since_its_first_batch() {
    let broker = Broker::start_with(&[]);
    let mut client = broker.client();
    let partition = client.new_partition(&[("segment.ms", "1000"), ("retention.ms", "-1")]);
    for timestamp in [5_000, 6_000, 4_000, 6_001, 7_001, 7_002] {
        client.produce(
            &partition,
            &Batch::new(&[Record::new("tick").at(timestamp)]),
        );
    }
    wait_until("the last roll is done", || {
        broker.segments(&partition).len() >= 3
    });
    assert_eq!(broker.segments(&partition), [0, 3, 5]);
    assert_closes_as_kafka_does(broker, &partition, INDEX_INTERVAL);
}

/// 48 bytes hold six offset entries, or four time entries of which one is kept for closing.
#[test]
fn a_segment_rolls_when_either_index_is_full() {
    for (time_step, expected) in [(0, &[0, 7, 14][..]), (1, &[0, 4, 8, 12])] {
        let broker = Broker::start_with(&[]);
        let mut client = broker.client();
        let configs = [
            ("segment.index.bytes", "48"),
            ("index.interval.bytes", "1"),
            ("retention.ms", "-1"),
        ];
        let partition = client.new_partition(&configs);
        for turn in 0..15 {
            client.produce(
                &partition,
                &Batch::new(&[Record::new("tick").at(1_000 + turn * time_step)]),
            );
        }
        wait_until("the last roll is done", || {
            broker.segments(&partition).len() >= expected.len()
        });
        assert_eq!(broker.segments(&partition), expected);
        assert_closes_as_kafka_does(broker, &partition, 1);
    }
}

#[test]
fn appends_carry_on_in_a_reopened_segment() {
    let mut broker = Broker::start_with(&[]);
    let partition = broker.client().new_partition(&[]);
    for (offset, value) in (0..).zip(["a", "b", "c"]) {
        assert_eq!(
            broker.client().produce(&partition, &Batch::of([value])),
            offset
        );
        broker.restart();
    }
    assert_eq!(broker.client().read_values(&partition), ["a", "b", "c"]);
    broker.terminate();
    assert_eq!(broker.segments(&partition), [0]);
    assert_eq!(
        broker.files(&partition)["00000000000000000000.log"],
        3 * Batch::of(["a"]).size() as u64
    );
}
