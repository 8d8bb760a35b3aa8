use std::fs;
use std::process::Output;

use super::{assert_failure, command, stdout_of_success};
use crate::support::{Batch, Broker, Record, scratch_directory};

/// Writes the files of a segment that starts at offset 100, and dumps the first.
fn dump(flags: &str, files: &[(&str, &[u8])]) -> Output {
    let directory = scratch_directory();
    for (extension, bytes) in files {
        fs::write(
            directory.path().join(format!("{:020}.{extension}", 100)),
            bytes,
        )
        .unwrap();
    }
    let line = format!("dump {:020}.{}{flags}", 100, files[0].0);
    command(&line).current_dir(&directory).output().unwrap()
}

fn batch(base_offset: i64) -> Batch {
    let records = [
        Record::keyed("k", "v").at(1000),
        Record::tombstone("gone").at(2000),
    ];
    Batch::new(&records)
        .sequenced(7, 1, 40)
        .with_header(|header| {
            header.base_offset.set(base_offset);
            header.leader_epoch.set(3);
        })
}

#[test]
fn a_segment_is_printed_as_kafka_prints_it_and_may_end_in_zeros() {
    let batch = batch(100);
    let expected = format!(
        "Dumping 00000000000000000100.log\n\
         Log starting offset: 100\n\
         baseOffset: 100 lastOffset: 101 count: 2 baseSequence: 40 lastSequence: 41 producerId: 7 \
         producerEpoch: 1 partitionLeaderEpoch: 3 isTransactional: false isControl: false \
         deleteHorizonMs: OptionalLong.empty position: 0 CreateTime: 2000 size: 82 magic: 2 \
         compresscodec: none crc: {} isvalid: true\n\
         | offset: 100 CreateTime: 1000 keySize: 1 valueSize: 1 sequence: 40 headerKeys: [] key: k payload: v\n\
         | offset: 101 CreateTime: 2000 keySize: 4 valueSize: -1 sequence: 41 headerKeys: [] key: gone\n",
        batch.header().crc
    );
    for padding in [0, 5, 4096] {
        let bytes = [&batch.0[..], &vec![0; padding]].concat();
        assert_eq!(
            stdout_of_success(dump(" --print-data-log", &[("log", &bytes)])),
            expected
        );
    }
}

#[test]
fn damage_is_shown_and_fails_the_command() {
    let whole = [batch(100).0, batch(102).0].concat();
    let mut flipped = whole.clone();
    flipped[61] ^= 0x40;
    let hidden = [&whole[..], &[0; 100], b"x"].concat();
    for (bytes, finding) in [
        (
            &whole[..150],
            "Found 68 invalid bytes at the end of 00000000000000000100.log",
        ),
        (
            &flipped,
            "isvalid: false\n| record 0 of the batch is malformed or missing\nbaseOffset: 102",
        ),
        (&hidden, "Found 101 invalid bytes"),
    ] {
        let output = dump(" --deep-iteration", &[("log", bytes)]);
        let stdout = String::from_utf8_lossy(&output.stdout);
        assert!(stdout.contains(finding), "{stdout}");
        assert_failure(output, "found damage");
    }
    assert_failure(dump("", &[("txt", b"")]), "does not end in .log");
}

#[test]
fn an_index_ends_at_its_zeros_and_is_checked() {
    let log = [batch(100).0, batch(102).0].concat();
    let entries =
        |output| Vec::from_iter(stdout_of_success(output).lines().skip(1).map(String::from));
    let index = [&b"\0\0\0\x03\0\0\0\x52"[..], &[0; 80]].concat();
    assert_eq!(
        entries(dump("", &[("index", &index), ("log", &log)])),
        ["offset: 103 position: 82"]
    );
    assert!(entries(dump("", &[("index", &[0; 80])])).is_empty());
    assert_failure(
        dump("", &[("index", b"\0\0\0\x03\0\0\0\x53"), ("log", &log)]),
        "found damage",
    );

    let entry = b"\0\0\0\0\0\0\x07\xd0\0\0\0\x01";
    let times = [&entry[..], &[0; 120]].concat();
    assert_eq!(
        entries(dump("", &[("timeindex", &times)])),
        ["timestamp: 2000 offset: 101"]
    );
    assert_failure(dump("", &[("timeindex", &entry.repeat(2))]), "found damage");
}

#[test]
fn a_live_partition_can_be_dumped() {
    let broker = Broker::start_with(&[]);
    let mut client = broker.client();
    let partition = client.new_partition(&[]);
    for _ in 0..3 {
        client.produce(&partition, &Batch::filler(300_000));
    }
    let stem = broker
        .partition_dir(&partition)
        .join("00000000000000000000");
    let files = ["log", "index", "timeindex"].map(|extension| stem.with_extension(extension));
    let dumped = stdout_of_success(command("dump").args(files).output().unwrap());
    assert_eq!(dumped.matches("isvalid: true").count(), 3, "{dumped}");
}

#[test]
fn json_has_a_line_for_each_batch_record_entry_and_fault() {
    let lines = |output: Output| {
        let text = String::from_utf8(output.stdout).unwrap();
        let parse = |line| serde_json::from_str::<serde_json::Value>(line).unwrap();
        Vec::from_iter(text.lines().map(parse))
    };
    let torn = [&batch(100).0[..], b"torn"].concat();
    let log = lines(dump(" --json --print-data-log", &[("log", &torn)]));
    let types = Vec::from_iter(log.iter().map(|line| line["type"].clone()));
    assert_eq!(types, ["file", "batch", "record", "record", "fault"]);
    assert_eq!([&log[1]["last_offset"], &log[1]["producer_id"]], [101, 7]);
    assert_eq!([&log[2]["value"], &log[3]["key"]], ["v", "gone"]);
    assert!(log[3]["value"].is_null());
    let index = lines(dump(" --json", &[("index", &[0, 0, 0, 1, 0, 0, 0, 9])]));
    assert_eq!([&index[1]["offset"], &index[1]["position"]], [101, 9]);
}
