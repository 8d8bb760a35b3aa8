//! Transactions across restarts of a node alone.

use std::fs;

use super::*;

#[test]
fn open_and_aborted_transactions_survive_a_kill_and_a_stop() {
    for restart in [Broker::kill_and_restart, Broker::restart] {
        let mut broker = start_with(&[]);
        let (_, partition, mut producer) = stage(&broker, &[]);
        producer
            .send(&partition, "aborted")
            .send_offset("g", &partition, 1)
            .abort();
        producer
            .send(&partition, "first")
            .send_offset("g", &partition, 2)
            .commit();
        producer
            .send(&partition, "open")
            .send_offset("g", &partition, 3);
        restart(&mut broker);
        let router = Router(broker.address);
        producer.router = router;
        assert_eq!(router.committed_to(&partition, 4), "first");
        assert_eq!(router.group_offset("g", &partition, false), Ok(2));
        assert_eq!(
            router.group_offset("g", &partition, true),
            Err(UnstableOffsetCommit)
        );

        // The kill may come before the markers, or after them.
        producer.send(&partition, "more").end(true).unwrap();
        broker.kill_and_restart();
        let router = Router(broker.address);
        producer.router = router;
        producer.wait_for_state("CompleteCommit");
        assert_eq!(router.committed_from(&partition, 0), "first open more");
        assert_eq!(router.group_offset("g", &partition, true), Ok(3));
        assert!(
            !broker.stderr().contains("rebuilding"),
            "{}",
            broker.stderr()
        );
    }
}

#[test]
fn an_abort_index_that_is_missing_or_wrong_shows_no_aborted_record() {
    let mut broker = start_with(&[]);
    let (_, partition, mut producer) = stage(&broker, &[]);
    producer.send(&partition, "no").abort();
    producer.send(&partition, "yes").commit();
    producer.send(&partition, "no").abort();
    broker.restart();
    // Opening the partition would rebuild what is spoiled below.
    assert_eq!(broker.client().offsets(&partition), 0..6);
    let path = broker
        .partition_dir(&partition)
        .join(format!("{:020}.txnindex", 0));
    let sound = fs::read(&path).unwrap();
    assert_eq!(sound.len(), 2 * 34);
    let mut flipped = sound.clone();
    flipped[9] ^= 1;
    for spoiled in [None, Some(&sound[..34]), Some(&flipped)] {
        match spoiled {
            Some(content) => fs::write(&path, content).unwrap(),
            None => fs::remove_file(&path).unwrap(),
        }
        let read = read_committed(&mut broker.client(), &partition, 0..6, 1 << 20);
        assert_eq!(read, Err(KafkaStorageError));
        broker.restart();
        assert_eq!(Router(broker.address).committed_to(&partition, 6), "yes");
        assert_eq!(fs::read(&path).unwrap(), sound);
    }
}

#[test]
fn repair_brings_back_an_abort_marker() {
    let mut broker = start_with(&[]);
    let (_, partition, mut producer) = stage(&broker, &[]);
    producer.send(&partition, "no").abort();
    producer.send(&partition, "yes").commit();
    let marker_start = broker.client().read_batches(&partition)[0].size();
    broker.terminate();
    let path = broker
        .partition_dir(&partition)
        .join(format!("{:020}.log", 0));
    let mut content = fs::read(&path).unwrap();
    content[marker_start + 70] ^= 1;
    fs::write(&path, content).unwrap();
    let mut repair = std::process::Command::new(env!("CARGO_BIN_EXE_skidway"));
    let repair = repair
        .args(["verify", "--repair", "--data-dir"])
        .arg(broker.data_dir());
    let report = String::from_utf8(repair.output().unwrap().stdout).unwrap();
    assert!(report.contains("gone: offset 1 "), "{report}");
    broker.run();
    assert_eq!(Router(broker.address).committed_to(&partition, 4), "yes");
}
