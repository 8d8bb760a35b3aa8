//! `verify --repair` keeps the outcome of a transaction whose marker is damaged, or says that it cannot.

use std::fs;
use std::process::Command;

use super::*;
use crate::support::verify::{flip_bit, verify_running};

/// Stopped, with a record at each even offset and its marker after it.
fn stopped() -> (Broker, Partition, Vec<usize>) {
    let mut broker = start_with(&[]);
    let (_, partition, mut producer) = stage(&broker, &[]);
    producer.send(&partition, "first").commit();
    producer.send(&partition, "no").abort();
    producer.send(&partition, "last").commit();
    let batches = broker.client().read_batches(&partition);
    broker.terminate();
    (
        broker,
        partition,
        batches.iter().map(|it| it.size()).collect(),
    )
}

fn spoil(broker: &Broker, partition: &Partition, change: impl FnOnce(&mut [u8])) {
    let path = broker.segment_file(partition, 0, "log");
    let mut content = fs::read(&path).unwrap();
    change(&mut content);
    fs::write(&path, content).unwrap();
}

fn forget_snapshots(broker: &Broker, partition: &Partition) {
    for name in broker.files(partition).keys() {
        if name.ends_with(".snapshot") || name.ends_with(".txnindex") {
            fs::remove_file(broker.partition_dir(partition).join(name)).unwrap();
        }
    }
}

#[track_caller]
fn repair(broker: &Broker, options: &[&str], code: i32) -> String {
    let mut command = Command::new(env!("CARGO_BIN_EXE_skidway"));
    command.args(["verify", "--repair", "--data-dir"]);
    let output = command
        .arg(broker.data_dir())
        .args(options)
        .output()
        .unwrap();
    let text = String::from_utf8(output.stdout).unwrap();
    assert_eq!(output.status.code(), Some(code), "{text}");
    text
}

#[test]
fn wiped_markers_come_back_from_the_snapshot_and_the_abort_index() {
    for (wiped, kept) in [
        (&[1, 3, 5][..], "first last"),
        (&[1, 2], "first last"),
        (&[3, 4, 5], "first"),
    ] {
        let (mut broker, partition, sizes) = stopped();
        for &offset in wiped {
            let start: usize = sizes[..offset].iter().sum();
            spoil(&broker, &partition, |all| {
                all[start..][..sizes[offset]].fill(0)
            });
        }
        repair(&broker, &[], 0);
        broker.run();
        assert_eq!(Router(broker.address).committed_to(&partition, 6), kept);
    }
}

#[test]
fn a_marker_with_one_wrong_byte_tells_its_own_outcome() {
    // The second is the byte that says commit or abort.
    for place in [30, 69] {
        let (mut broker, partition, sizes) = stopped();
        forget_snapshots(&broker, &partition);
        for offset in [1, 3] {
            let start: usize = sizes[..offset].iter().sum();
            spoil(&broker, &partition, |all| all[start + place] ^= 1);
        }
        repair(&broker, &[], 0);
        broker.run();
        assert_eq!(
            Router(broker.address).committed_to(&partition, 6),
            "first last"
        );
    }
}

#[test]
fn an_outcome_that_nothing_knows_is_left_to_the_operator() {
    for (outcome, kept) in [("commit", "first last"), ("abort", "last")] {
        let (mut broker, partition, sizes) = stopped();
        forget_snapshots(&broker, &partition);
        spoil(&broker, &partition, |all| {
            all[sizes[0]..][..sizes[1]].fill(0)
        });
        let text = repair(&broker, &[], 1);
        assert!(text.contains("transaction at offset 0 of"), "{text}");
        repair(&broker, &["--undecided", outcome], 0);
        broker.run();
        assert_eq!(Router(broker.address).committed_to(&partition, 6), kept);
    }
}

#[test]
fn a_running_broker_gets_its_markers_back_and_its_coordinator_too() {
    let broker = start_with(&[]);
    let (_, partition, mut producer) = stage(&broker, &[]);
    producer.send(&partition, "first").commit();
    producer.send(&partition, "no").abort();
    producer.send(&partition, "last").commit();
    assert_eq!(
        Router(broker.address).committed_to(&partition, 6),
        "first last"
    );
    let batches = broker.client().read_batches(&partition);
    // It also has the segments written.
    verify_running(&broker, &[], 0);
    let abort: usize = batches[..3].iter().map(|it| it.size()).sum();
    for place in [30, 40, 69] {
        flip_bit(
            &broker.segment_file(&partition, 0, "log"),
            (abort + place) as u64,
        );
    }
    // The coordinator's first record, which later ones have superseded.
    for entry in fs::read_dir(broker.data_dir()).unwrap().map(Result::unwrap) {
        let segment = entry.path().join(format!("{:020}.log", 0));
        if entry
            .file_name()
            .to_string_lossy()
            .starts_with("__transaction_state")
            && fs::metadata(&segment).unwrap().len() > 0
        {
            flip_bit(&segment, 65);
        }
    }
    let text = verify_running(&broker, &["--repair"], 0);
    assert!(
        text.contains("written: an abort marker") && text.contains("2 partitions repaired"),
        "{text}"
    );
    producer.send(&partition, "more").commit();
    assert_eq!(
        Router(broker.address).committed_to(&partition, 8),
        "first last more"
    );
}
