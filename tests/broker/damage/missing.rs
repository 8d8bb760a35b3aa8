//! What is missing or wrong where every checksum of Kafka's is still right.

use std::io::Read;

use super::*;

fn cut_out(path: &Path, bytes: std::ops::Range<u64>) {
    let mut content = fs::read(path).unwrap();
    content.drain(bytes.start as usize..bytes.end as usize);
    fs::write(path, content).unwrap();
}

#[track_caller]
fn assert_refuses(broker: &mut Broker, partition: &Partition, offset: i64, complaint: &str) {
    broker.run();
    let fetched = broker.client().fetch(partition, offset).map(|it| it.len());
    assert_eq!(fetched, Err(ResponseError::KafkaStorageError));
    broker.terminate();
    assert_says(&broker.stderr(), complaint);
    assert_says(&verify(broker, &[], 1), complaint);
}

#[test]
fn a_missing_segment_is_named_with_or_without_the_other_evidence() {
    for (base, also) in [
        (0, "checkpoint"),
        (0, "manifest"),
        (10, "checkpoint"),
        (20, "checkpoint"),
    ] {
        let (mut broker, partition) = stopped();
        let path = broker.segment_file(&partition, base, "log");
        fs::remove_file(&path).unwrap();
        for directory in [broker.data_dir(), broker.partition_dir(&partition)] {
            remove_all(&directory, &format!("skidway-{also}"));
        }
        let complaint = format!("{} is missing", path.display());
        for _ in 0..2 {
            assert_refuses(&mut broker, &partition, base, &complaint);
        }
        let gone = format!("gone: offsets {base} to {}", base + 9);
        assert_says(&verify(&broker, &["--repair"], 0), &gone);
        assert_serves_all_but(&mut broker, &partition, &Vec::from_iter(base..base + 10));
    }
}

#[test]
fn a_lost_directory_is_no_new_partition_although_the_checkpoint_is_lost_too() {
    for is_emptied in [false, true] {
        let (mut broker, partition) = stopped();
        let directory = broker.partition_dir(&partition);
        fs::remove_dir_all(&directory).unwrap();
        if is_emptied {
            fs::create_dir(&directory).unwrap();
        }
        remove_all(&broker.data_dir(), "skidway-checkpoint");
        for _ in 0..2 {
            assert_refuses(&mut broker, &partition, 0, "its segments are missing");
        }
        assert_says(&verify(&broker, &["--repair"], 0), "may be given out again");
        broker.run();
        assert_eq!(broker.client().produce(&partition, &batch(0)), 0);
    }
}

#[test]
fn whole_batches_that_are_cut_out_are_not_compaction() {
    for offset in [10, 14, 19] {
        let (mut broker, partition) = stopped();
        let path = broker.segment_file(&partition, 10, "log");
        cut_out(&path, position(offset)..position(offset) + position(1));
        let complaint = format!(
            "{} is damaged at position {}",
            path.display(),
            position(offset)
        );
        assert_refuses(&mut broker, &partition, offset, &complaint);
        assert_says(
            &verify(&broker, &["--repair"], 0),
            &format!("gone: offset {offset} "),
        );
        assert_serves_all_but(&mut broker, &partition, &[offset]);
    }
}

/// Stopped, with one segment of the equal batches at offsets 2, 5, 8 and 11.
fn compacted() -> (Broker, Partition, u64) {
    let mut broker = Broker::start_with(&[("log.cleaner.backoff.ms", "10")]);
    let mut client = broker.client();
    let partition = client.new_partition(&[("cleanup.policy", "compact")]);
    let keyed = |offset: i64| Batch::new(&[Record::keyed((offset / 3).to_string(), "value")]);
    for offset in 0..12 {
        client.produce(&partition, &keyed(offset));
    }
    client.set_topic_config(&partition.topic, "max.compaction.lag.ms", "1");
    wait_until("it is compacted", || {
        client.read_records(&partition).len() == 4
    });
    broker.terminate();
    verify(&broker, &[], 0);
    (broker, partition, keyed(0).size() as u64)
}

#[test]
fn in_a_compacted_segment_a_missing_batch_and_a_wrong_offset_are_seen() {
    for is_cut in [true, false] {
        let (mut broker, partition, size) = compacted();
        let path = broker.segment_file(&partition, 0, "log");
        match is_cut {
            true => cut_out(&path, size..2 * size),
            false => overwrite(&path, size + 7, &[4]),
        }
        for _ in 0..2 {
            assert_refuses(
                &mut broker,
                &partition,
                3,
                &format!("{} is damaged", path.display()),
            );
        }
        let text = verify(&broker, &["--repair"], 0);
        assert_says(
            &text,
            "batches among offsets 0 to 11 are gone or have moved",
        );
        assert_says(&text, "has an older value again");
        broker.run();
        let count = broker.client().read_records(&partition).len();
        assert_eq!(count, 4 - usize::from(is_cut));
    }
}

#[test]
fn a_wrong_leader_epoch_is_not_served_and_is_put_right() {
    for offset in [14, 29] {
        let (mut broker, partition) = stopped();
        let path = broker.segment_file(&partition, offset / 10 * 10, "log");
        let sound = fs::read(&path).unwrap();
        overwrite(&path, position(offset) + 15, &[1]);
        assert_refuses(&mut broker, &partition, offset, "leader epoch is wrong");
        verify(&broker, &["--repair"], 0);
        assert!(fs::read(&path).unwrap() == sound);
        assert_serves_all_but(&mut broker, &partition, &[]);
    }
}

#[test]
fn a_wrong_digit_in_the_file_of_epochs_is_not_blamed_on_the_batches() {
    let (mut broker, partition) = stopped();
    let path = broker
        .partition_dir(&partition)
        .join("leader-epoch-checkpoint");
    fs::write(&path, "0\n1\n4 0\n").unwrap();
    assert_says(&verify(&broker, &[], 0), "checkpoint is missing or wrong");
    assert_serves_all_but(&mut broker, &partition, &[]);
    assert_eq!(fs::read_to_string(path).unwrap(), "0\n1\n0 0\n");
}

#[test]
fn a_time_index_that_lacks_an_entry_skips_no_record() {
    for (rolls, entry) in [(true, 1), (true, 2), (false, 1), (false, 2)] {
        let mut broker = Broker::start_with(&[]);
        let mut client = broker.client();
        let configs = [
            ("index.interval.bytes", "0"),
            ("segment.ms", "5000"),
            ("retention.ms", "-1"),
        ];
        let partition = client.new_partition(&configs);
        let times = [10, 20, 500, 30, 40, 900, 50, 60].into_iter();
        for time in times.chain(rolls.then_some(9_000)) {
            client.produce(&partition, &Batch::new(&[Record::new("value").at(time)]));
        }
        broker.terminate();
        cut_out(
            &broker.segment_file(&partition, 0, "timeindex"),
            entry * 12..entry * 12 + 12,
        );
        assert_says(&verify(&broker, &[], 0), "00.timeindex is missing or wrong");
        broker.run();
        let found = [400, 800].map(|time| broker.client().list_offset(&partition, time).offset);
        assert_eq!(found, [2, 5]);
    }
}

#[test]
fn records_that_cannot_be_decoded_are_damage() {
    let (mut broker, partition) = stopped();
    let garbled = batch(14).with_payload(
        batch(14).compression(),
        &vec![0xff; batch(14).payload().len()],
    );
    let path = broker.segment_file(&partition, 10, "log");
    overwrite(&path, position(14) + 16, &garbled.0[16..]);
    assert_says(
        &verify(&broker, &[], 1),
        "records cannot be read; a repair loses offset 14\n",
    );
    verify(&broker, &["--repair"], 0);
    assert_serves_all_but(&mut broker, &partition, &[14]);
}

#[test]
fn a_gap_that_no_segment_can_span_is_repaired() {
    const FAR: i64 = 5 << 30;
    let (mut broker, partition) = stopped();
    fs::write(broker.segment_file(&partition, FAR, "log"), "").unwrap();
    assert_says(
        &verify(&broker, &["--repair"], 0),
        &format!("to {} of", FAR - 1),
    );
    broker.run();
    assert_eq!(broker.client().produce(&partition, &batch(0)), FAR);
    assert_eq!(
        broker.client().read_records(&partition).len() as i64,
        RECORDS + 1
    );
}

#[test]
fn the_manifest_tells_whose_directory_it_is_and_is_written_again_if_lost() {
    let (mut broker, partition) = stopped();
    let directory = broker.partition_dir(&partition);
    let manifest = fs::read(directory.join("skidway-manifest")).unwrap();
    let identity = fs::read(directory.join("partition.metadata")).unwrap();
    overwrite(&directory.join("partition.metadata"), 24, b"AAAA");
    assert_serves_all_but(&mut broker, &partition, &[]);
    assert_eq!(
        fs::read(directory.join("partition.metadata")).unwrap(),
        identity
    );

    fs::remove_file(directory.join("skidway-manifest")).unwrap();
    broker.run();
    let mut client = broker.client();
    assert_eq!(client.offsets(&partition), 0..RECORDS + 1);
    assert!(directory.join("skidway-manifest").exists());
    client.delete_topic(&partition.topic);
    let successor = client
        .create_topic(&partition.topic.name, 1, &[])
        .partition(0);
    broker.terminate();
    // The predecessor's files, but for the one in which Kafka keeps its id.
    fs::write(directory.join("skidway-manifest"), manifest).unwrap();
    fs::write(broker.segment_file(&successor, 0, "log"), &batch(0).0).unwrap();
    broker.run();
    assert_eq!(broker.client().offsets(&successor), 0..0);
}

#[test]
fn retention_does_not_shrink_a_segment_that_another_program_has_open() {
    let broker = Broker::start_with(&[("log.retention.check.interval.ms", "20")]);
    let mut client = broker.client();
    let partition = client.new_partition(&[("segment.bytes", "9000000")]);
    for _ in 0..17 {
        client.produce(&partition, &Batch::filler(1_000_000));
    }
    let [first, second] = broker.segments(&partition)[..2].try_into().unwrap();
    let mut backup = File::open(broker.segment_file(&partition, first, "log")).unwrap();
    let size = backup.metadata().unwrap().len();
    client.delete_records(&partition, 17).unwrap();
    // They go one after the other.
    wait_until("both are deleted", || {
        broker.segments(&partition).first() > Some(&second)
    });
    assert_eq!(backup.read_to_end(&mut Vec::new()).unwrap() as u64, size);
}
