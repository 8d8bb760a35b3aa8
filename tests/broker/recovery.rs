//! Starting again after `kill -9`, and on files that have been harmed.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;

use kafka_protocol::ResponseError;

use crate::support::requests::{PRODUCE_VERSION, SolePartition};
use crate::support::{Batch, Broker, Partition, Record};

#[test]
fn every_acknowledged_record_survives_kills_and_changes_of_cores() {
    let mut broker = Broker::start_with(&[]);
    let [first, second] = broker.cores[..] else {
        panic!("this test needs two cores")
    };
    let topic = broker
        .client()
        .new_topic(5, &[("segment.bytes", "1048576")]);
    let mut random = fastrand::Rng::with_seed(11);
    let mut acknowledged = vec![Vec::new(); 5];
    for cores in [
        vec![first],
        vec![first, second],
        vec![second],
        vec![second, first],
        vec![first],
    ] {
        let mut client = broker.client();
        // Enough to wrap the journal, with appends that skip it in between.
        for _ in 0..200 {
            let index = random.usize(..5);
            let size = if random.u8(..20) == 0 {
                400_000
            } else {
                random.usize(..12_000)
            };
            let value = format!("{} {}", random.u64(..), "x".repeat(size));
            let acks = if random.bool() { 1 } else { -1 };
            let request = topic
                .partition(index as i32)
                .produce_request(acks, &Batch::of([&value]));
            let offset = client.call(PRODUCE_VERSION, &request).sole().base_offset;
            assert_eq!(offset, acknowledged[index].len() as i64);
            acknowledged[index].push(value);
        }
        broker.cores = cores;
        broker.kill_and_restart();
        for (index, values) in (0..).zip(&acknowledged) {
            assert!(
                broker.client().read_values(&topic.partition(index)) == *values,
                "partition {index}"
            );
        }
    }
}

#[test]
fn a_topic_made_again_under_its_old_name_gets_none_of_the_old_records() {
    let mut broker = Broker::start_with(&[]);
    let mut client = broker.client();
    let old = client.create_topic("phoenix", 2, &[]);
    for index in [0, 0, 1] {
        client.produce(&old.partition(index), &Batch::of(["old"]));
    }
    client.delete_topic(&old);
    let new = client.create_topic("phoenix", 2, &[]);
    client.produce(&new.partition(0), &Batch::of(["new"]));
    broker.kill_and_restart();
    assert_eq!(broker.client().read_values(&new.partition(0)), ["new"]);
    assert_eq!(broker.client().offsets(&new.partition(1)), 0..0);
}

const RECORDS: i64 = 30;

/// Equal batches over three segments. Each record's timestamp is 1000 plus its offset.
fn stopped_with_three_segments() -> (Broker, Partition) {
    let mut broker = Broker::start_with(&[]);
    let mut client = broker.client();
    let partition = client
        .new_topic(2, &[("segment.ms", "9"), ("retention.ms", "-1")])
        .partition(0);
    for offset in 0..RECORDS {
        client.produce(
            &partition,
            &Batch::new(&[Record::new([b'x'; 3_000]).at(1_000 + offset)]),
        );
    }
    broker.terminate();
    assert_eq!(broker.segments(&partition), [0, 10, 20]);
    (broker, partition)
}

#[test]
fn a_missing_short_or_wrong_index_is_rebuilt() {
    type Harm = fn(Vec<u8>) -> Option<Vec<u8>>;
    let harms: [(&str, Harm); 4] = [
        ("missing", |_| None),
        ("cut inside an entry", |bytes| {
            Some(bytes[..bytes.len() - 5].to_vec())
        }),
        ("noise", |bytes| {
            Some(bytes.iter().map(|byte| byte ^ 0x5a).collect())
        }),
        ("one number a little off", |mut bytes| {
            bytes[7] ^= 8;
            Some(bytes)
        }),
    ];
    let (mut broker, partition) = stopped_with_three_segments();
    for (harm, apply) in harms {
        for extension in ["index", "timeindex"] {
            for base in [0, 20] {
                let path = broker.segment_file(&partition, base, extension);
                let harmed = apply(fs::read(&path).unwrap());
                harmed
                    .map_or_else(|| fs::remove_file(&path), |bytes| fs::write(&path, bytes))
                    .unwrap();
            }
            broker.run();
            let mut client = broker.client();
            for offset in 0..RECORDS {
                let found = client
                    .fetch(&partition, offset)
                    .map(|batches| batches[0].base_offset());
                assert_eq!(found, Ok(offset), ".{extension} {harm}");
                assert_eq!(
                    client.list_offset(&partition, 1_000 + offset).offset,
                    offset,
                    ".{extension} {harm}"
                );
            }
            broker.terminate();
        }
    }
    assert!(
        broker.stderr().contains("index"),
        "no log line tells of a rebuild"
    );
}

#[test]
fn a_torn_tail_is_dropped_and_appends_carry_on() {
    let (mut broker, partition) = stopped_with_three_segments();
    let path = broker.segment_file(&partition, 20, "log");
    let end = fs::metadata(&path).unwrap().len();
    broker.run();
    broker.kill();
    let torn = Batch::filler(9_000).with_header(|header| header.base_offset = RECORDS.into());
    File::options()
        .write(true)
        .open(&path)
        .unwrap()
        .write_all_at(&torn.0[..5_000], end)
        .unwrap();

    broker.run();
    let mut client = broker.client();
    assert_eq!(client.produce(&partition, &Batch::of(["after"])), RECORDS);
    assert_eq!(client.read_records(&partition).len() as i64, RECORDS + 1);
    assert!(
        broker.stderr().contains(&partition.topic.name),
        "no log line tells of the tail"
    );
}

#[test]
fn damage_in_acknowledged_data_is_neither_served_nor_cut_off() {
    for base in [10, 20] {
        let (mut broker, partition) = stopped_with_three_segments();
        broker.run();
        broker.kill();
        let path = broker.segment_file(&partition, base, "log");
        let position = 4 * Batch::filler(3_000).size();
        File::options()
            .write(true)
            .open(&path)
            .unwrap()
            .write_all_at(b"rot", position as u64 + 100)
            .unwrap();
        let damaged = Batch::split(fs::read(&path).unwrap().into());

        broker.run();
        let mut client = broker.client();
        let error = client
            .fetch(&partition, base + 4)
            .map(|batches| batches.len())
            .unwrap_err();
        assert!(
            [
                ResponseError::CorruptMessage,
                ResponseError::KafkaStorageError
            ]
            .contains(&error),
            "{error:?}"
        );
        assert_eq!(
            client.produce(&partition.topic.partition(1), &Batch::of(["unharmed"])),
            0
        );
        broker.terminate();

        assert!(
            Batch::split(fs::read(&path).unwrap().into()) == damaged,
            "segment {base} was changed"
        );
        let (log, name) = (broker.stderr(), format!("{base:020}.log"));
        assert!(
            log.lines()
                .any(|line| line.contains(&name) && line.contains(&position.to_string()))
        );
    }
}

#[test]
fn answers_to_both_kinds_of_acks_outlive_a_kill_after_the_journal_has_gone_round() {
    let mut broker = Broker::start_with(&[("skidway.journal.bytes", "1048576")]);
    let mut client = broker.client();
    let topic = client.new_topic(3, &[]);
    let (batch, mut random) = (Batch::filler(20_000), fastrand::Rng::with_seed(1));
    let mut ends = [0; 3];
    for _ in 0..40 {
        let mut send = |_| {
            let index = random.usize(..3);
            let acks = if random.u8(..4) == 0 { -1 } else { 1 };
            let request = topic.produce_request(acks, &[(index as i32, &batch)]);
            (index, client.send(PRODUCE_VERSION, &request))
        };
        for (index, pending) in Vec::from_iter((0..12).map(&mut send)) {
            let answer = client.receive(pending).sole();
            assert_eq!((answer.error_code, answer.base_offset), (0, ends[index]));
            ends[index] += batch.next_offset();
        }
    }
    broker.kill_and_restart();
    let mut client = broker.client();
    for (index, end) in (0..).zip(ends) {
        let batches = client.read_batches(&topic.partition(index));
        assert_eq!(batches.last().map(Batch::next_offset), Some(end));
        assert!(batches.iter().all(|read| read.content() == batch.content()));
    }
}
