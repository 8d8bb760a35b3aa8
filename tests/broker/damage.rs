//! Harmed files: what the broker makes of them, and `skidway verify`.

mod journal;
mod missing;
mod online;
mod running;

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use kafka_protocol::ResponseError;

use crate::support::{Batch, Broker, Partition, Record, wait_until};

const RECORDS: i64 = 30;

fn value(offset: i64) -> String {
    format!("{offset:04}{}", "x".repeat(3_000))
}

fn batch(offset: i64) -> Batch {
    Batch::new(&[Record::new(value(offset)).at(1_000 + offset)])
}

/// Where the batch of `offset` starts in its segment.
fn position(offset: i64) -> u64 {
    (offset % 10) as u64 * batch(0).size() as u64
}

/// Segments 0, 10 and 20, of ten equal batches each. The topic has a second, empty partition.
fn running() -> (Broker, Partition) {
    let broker = Broker::start_with(&[]);
    let mut client = broker.client();
    let configs = [("segment.ms", "9"), ("retention.ms", "-1")];
    let partition = client.new_topic(2, &configs).partition(0);
    for offset in 0..RECORDS {
        client.produce(&partition, &batch(offset));
    }
    (broker, partition)
}

fn stopped() -> (Broker, Partition) {
    let (mut broker, partition) = running();
    broker.terminate();
    assert_eq!(broker.segments(&partition), [0, 10, 20]);
    (broker, partition)
}

/// Killed once its synced end is on record, with no snapshot in the last segment to vouch for it.
fn killed() -> (Broker, Partition) {
    let (mut broker, partition) = running();
    wait_until("the last segment and the checkpoint are written", || {
        let has_end = |path: &PathBuf| {
            let content = fs::read(path).unwrap_or_default();
            content.windows(8).any(|end| end == RECORDS.to_be_bytes())
        };
        let segment = fs::read(broker.segment_file(&partition, 20, "log")).unwrap_or_default();
        Batch::split(segment.into()).len() == 10
            && named(&broker.data_dir(), "skidway-checkpoint-")
                .iter()
                .any(|path| path.extension().is_none() && has_end(path))
    });
    broker.kill();
    (broker, partition)
}

fn named(directory: &Path, part: &str) -> Vec<PathBuf> {
    let entries = fs::read_dir(directory).unwrap().map(Result::unwrap);
    let wanted = entries.filter(|entry| entry.file_name().to_string_lossy().contains(part));
    wanted.map(|entry| entry.path()).collect()
}

fn overwrite(path: &Path, position: u64, bytes: &[u8]) {
    let file = File::options().write(true).open(path).unwrap();
    file.write_all_at(bytes, position).unwrap();
}

fn resize(path: &Path, size: u64) {
    let file = File::options().write(true).open(path).unwrap();
    file.set_len(size).unwrap();
}

fn remove_all(directory: &Path, part: &str) {
    for path in named(directory, part) {
        fs::remove_file(path).unwrap();
    }
}

#[track_caller]
fn assert_offline(broker: &Broker, partition: &Partition) {
    let refusal = broker.client().try_produce(partition, &batch(0));
    assert_eq!(refusal.err(), Some(ResponseError::KafkaStorageError));
}

fn contents(directory: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let read = |path: PathBuf| match path.is_dir() {
        true => contents(&path),
        false => [(path.clone(), fs::read(path).unwrap())].into(),
    };
    named(directory, "").into_iter().flat_map(read).collect()
}

/// Runs `skidway verify`, expects an exit code, and gives all that it printed.
#[track_caller]
fn verify(broker: &Broker, options: &[&str], code: i32) -> String {
    let mut command = Command::new(env!("CARGO_BIN_EXE_skidway"));
    command
        .args(["verify", "--data-dir"])
        .arg(broker.data_dir());
    let output = command.args(options).output().unwrap();
    let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert_eq!(output.status.code(), Some(code), "{text}");
    text
}

#[track_caller]
fn assert_says(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} is not in:\n{text}");
}

/// Starts the broker, which must serve all but `gone`, and give no offset out again.
#[track_caller]
fn assert_serves_all_but(broker: &mut Broker, partition: &Partition, gone: &[i64]) {
    broker.run();
    let mut client = broker.client();
    let kept = (0..RECORDS).filter(|offset| !gone.contains(offset));
    let offsets = client.read_records(partition).into_iter().map(|(at, _)| at);
    assert_eq!(Vec::from_iter(offsets), Vec::from_iter(kept.clone()));
    assert!(client.read_values(partition) == Vec::from_iter(kept.clone().map(value)));
    for offset in kept {
        assert_eq!(client.list_offset(partition, 1_000 + offset).offset, offset);
    }
    assert_eq!(client.produce(partition, &batch(RECORDS)), RECORDS);
    broker.terminate();
    assert_says(&verify(broker, &[], 0), "no damage");
}

#[test]
fn a_sound_directory_passes_and_is_not_written_to() {
    for (broker, _) in [stopped(), killed()] {
        let before = contents(&broker.data_dir());
        for options in [&[][..], &["--repair"]] {
            let text = verify(&broker, options, 0);
            assert_says(&text, "2 partitions, 4 segments");
            assert_eq!(text.lines().count(), 1, "{text}");
        }
        assert!(contents(&broker.data_dir()) == before);
    }
}

#[test]
fn a_running_broker_a_newer_format_and_damaged_metadata_are_refused() {
    let (mut broker, _) = running();
    assert_says(&verify(&broker, &["--repair"], 1), "locked");
    broker.terminate();

    let [log, copy] =
        ["skidway-metadata.log", "skidway-metadata.log.copy"].map(|it| broker.data_dir().join(it));
    overwrite(&log, 12, b"rot");
    assert_says(&verify(&broker, &[], 1), "is damaged at position 12");
    assert_says(&verify(&broker, &["--repair"], 0), "metadata is repaired");
    assert_says(&verify(&broker, &[], 0), "no damage");

    overwrite(&log, 12, b"rot");
    overwrite(&copy, 12, b"rot");
    let before = contents(&broker.data_dir());
    let text = verify(&broker, &["--repair"], 1);
    assert_says(&text, "skidway-metadata.log\" is damaged at position 0");
    assert!(contents(&broker.data_dir()) == before);

    fs::write(broker.data_dir().join("skidway-format"), "99\n").unwrap();
    assert_says(&verify(&broker, &[], 1), "format version 99");
    let refusal = broker.command().output().unwrap();
    assert!(!refusal.status.success());
    assert_says(&String::from_utf8_lossy(&refusal.stderr), "version 99");
}

#[test]
fn wrong_derived_files_are_noted_and_rebuilt_with_a_log_line() {
    let (mut broker, partition) = stopped();
    let directory = broker.partition_dir(&partition);
    fs::remove_file(broker.segment_file(&partition, 0, "index")).unwrap();
    overwrite(&broker.segment_file(&partition, 10, "timeindex"), 52, b"??");
    fs::write(broker.segment_file(&partition, 30, "snapshot"), "?").unwrap();
    fs::write(directory.join("leader-epoch-checkpoint"), "0\n5\n").unwrap();
    fs::write(directory.join("skidway-compaction"), "?").unwrap();
    for path in named(&broker.data_dir(), "skidway-checkpoint") {
        for slot in [0, fs::metadata(&path).unwrap().len() / 2] {
            overwrite(&path, slot + 1, b"rot");
        }
    }
    let text = verify(&broker, &[], 0);
    for name in [
        "00.index",
        "10.timeindex",
        "30.snapshot",
        "leader-epoch-checkpoint",
    ] {
        assert_says(&text, &format!("{name} is missing or wrong"));
    }
    assert_says(&text, "skidway-compaction is wrong");
    assert_says(&text, "skidway-checkpoint is missing or wrong");

    assert_serves_all_but(&mut broker, &partition, &[]);
    let log = broker.stderr();
    for subject in [
        "segment 0",
        "segment 10",
        "30.snapshot",
        "leader-epoch",
        "skidway-checkpoint",
    ] {
        let tells = |line: &str| line.contains("rebuilt") && line.contains(subject);
        assert!(log.lines().any(tells), "{subject}:\n{log}");
    }
}

#[test]
fn repair_rebuilds_a_wrong_index() {
    let (broker, partition) = stopped();
    let path = broker.segment_file(&partition, 0, "index");
    let right = fs::read(&path).unwrap();
    overwrite(&path, 6, b"??");
    verify(&broker, &["--repair"], 0);
    assert_eq!(fs::read(&path).unwrap(), right);
}

#[test]
fn a_torn_tail_is_no_damage_and_its_bytes_are_kept() {
    let (mut broker, partition) = killed();
    let torn = &batch(RECORDS).0[..2_000];
    let end = 10 * batch(0).size() as u64;
    overwrite(&broker.segment_file(&partition, 20, "log"), end, torn);
    assert_says(&verify(&broker, &[], 0), "20.log has a torn tail");
    assert_serves_all_but(&mut broker, &partition, &[]);
    assert_says(&broker.stderr(), &format!("torn tail at position {end}"));
    let copies = named(&broker.partition_dir(&partition), ".torn");
    assert!(copies.len() == 1 && fs::read(&copies[0]).unwrap() == torn);
}

#[test]
fn damage_is_named_left_alone_and_then_repaired() {
    // A record's byte, the length, and the offset, which no checksum covers.
    for (offset, place) in [(14, 100), (10, 9), (19, 6), (24, 6), (29, 6), (29, 100)] {
        let (mut broker, partition) = stopped();
        let path = broker.segment_file(&partition, offset / 10 * 10, "log");
        overwrite(&path, position(offset) + place, b"!");
        let damaged = fs::read(&path).unwrap();
        let complaint = format!(
            "{} is damaged at position {}",
            path.display(),
            position(offset)
        );

        broker.run();
        let mut client = broker.client();
        let fetched = client.fetch(&partition, offset).map(|found| found.len());
        assert_eq!(fetched, Err(ResponseError::KafkaStorageError), "{offset}");
        assert_eq!(client.produce(&partition.topic.partition(1), &batch(0)), 0);
        broker.terminate();
        assert_says(&broker.stderr(), &complaint);
        let text = verify(&broker, &[], 1);
        assert_says(&text, &complaint);
        assert_says(&text, &format!("a repair loses offset {offset}\n"));
        assert!(fs::read(&path).unwrap() == damaged, "{offset}");

        let text = verify(&broker, &["--repair"], 0);
        assert_says(&text, &format!("gone: offset {offset} of"));
        let aside = named(&broker.partition_dir(&partition), ".damaged");
        let bad_batch = &damaged[position(offset) as usize..][..batch(0).size()];
        assert!(aside.len() == 1 && fs::read(&aside[0]).unwrap() == bad_batch);
        assert_serves_all_but(&mut broker, &partition, &[offset]);
    }
}

#[test]
fn the_checkpoint_tells_damage_from_a_torn_tail_after_a_kill() {
    let (mut broker, partition) = killed();
    for journal in named(&broker.data_dir(), "skidway-journal") {
        fs::remove_file(journal).unwrap();
    }
    let path = broker.segment_file(&partition, 20, "log");
    overwrite(&path, position(29) + 100, b"!");
    broker.run();
    let refusal = broker.client().try_produce(&partition, &batch(RECORDS));
    assert_eq!(refusal.err(), Some(ResponseError::KafkaStorageError));
    broker.terminate();
    assert_says(&verify(&broker, &["--repair"], 0), "gone: offset 29 of");
    assert_serves_all_but(&mut broker, &partition, &[29]);
}

#[test]
fn repair_takes_what_it_can_from_the_journal() {
    let (mut broker, partition) = killed();
    let path = broker.segment_file(&partition, 10, "log");
    overwrite(&path, position(14) + 100, &[0; 5_000]);
    assert_says(&verify(&broker, &[], 1), "a repair loses no record");
    assert!(!verify(&broker, &["--repair"], 0).contains("gone"));
    assert_serves_all_but(&mut broker, &partition, &[]);
}

#[test]
fn missing_segments_and_directories_are_damage() {
    for gone in [10..20, 20..30, 0..30] {
        let (mut broker, partition) = stopped();
        match gone.start {
            0 => fs::remove_dir_all(broker.partition_dir(&partition)).unwrap(),
            base => fs::remove_file(broker.segment_file(&partition, base, "log")).unwrap(),
        }
        let offsets = format!("offsets {} to {}", gone.start, gone.end - 1);
        assert_says(&verify(&broker, &[], 1), &offsets);
        assert_says(
            &verify(&broker, &["--repair"], 0),
            &format!("gone: {offsets}"),
        );
        assert_serves_all_but(&mut broker, &partition, &Vec::from_iter(gone));
    }
}

#[test]
fn an_interrupted_compaction_is_no_damage_unless_its_swap_is_damaged() {
    for (is_damaged, has_original) in [(false, false), (true, true), (true, false)] {
        let (mut broker, partition) = stopped();
        let [first, second] = [0, 10].map(|base| broker.segment_file(&partition, base, "log"));
        let swap = broker.segment_file(&partition, 0, "log.swap");
        let merged = [&first, &second].map(|path| fs::read(path).unwrap());
        fs::write(&swap, merged.concat()).unwrap();
        if !has_original {
            fs::remove_file(first).unwrap();
        }
        if is_damaged {
            overwrite(&swap, position(3) + 100, b"!");
        }
        assert_says(&verify(&broker, &[], is_damaged.into()), "00.log.swap is");
        verify(&broker, &["--repair"], 0);
        let gone = Vec::from_iter((is_damaged && !has_original).then_some(3));
        assert_serves_all_but(&mut broker, &partition, &gone);
    }
}
