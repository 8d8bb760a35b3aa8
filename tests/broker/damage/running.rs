//! Files that are harmed under a running broker, whose open handles and cache would hide it.

use super::*;

type Harm = fn(&Path);

const HARMS: [(Harm, &str); 2] = [
    (|path| fs::remove_file(path).unwrap(), "is missing"),
    (|path| resize(path, 100), "is damaged at position 100"),
];

fn stored() -> (Broker, Partition) {
    let (broker, partition) = running();
    wait_until("the last segment is written", || {
        let segment = fs::read(broker.segment_file(&partition, 20, "log")).unwrap_or_default();
        Batch::split(segment.into()).len() == 10
    });
    (broker, partition)
}

#[test]
fn a_closed_segment_that_is_removed_or_cut_is_logged_without_a_read() {
    for (harm, complaint) in HARMS {
        let (broker, partition) = stored();
        let path = broker.segment_file(&partition, 10, "log");
        harm(&path);
        broker.wait_for_log(&format!("{} {complaint}", path.display()));
        let mut client = broker.client();
        assert_eq!(client.produce(&partition, &batch(RECORDS)), RECORDS);
    }
}

#[test]
fn an_active_segment_that_is_removed_or_cut_takes_no_more_records() {
    for (harm, complaint) in HARMS {
        let (broker, partition) = stored();
        let path = broker.segment_file(&partition, 20, "log");
        harm(&path);
        broker.wait_for_log(&format!("{} {complaint}", path.display()));
        assert_offline(&broker, &partition);
    }
}

#[test]
fn a_roll_puts_no_empty_file_in_the_place_of_a_removed_one() {
    let (broker, partition) = stored();
    let path = broker.segment_file(&partition, 20, "log");
    fs::remove_file(&path).unwrap();
    // The journal may take it before the roll fails.
    let _ = broker.client().try_produce(&partition, &batch(RECORDS));
    broker.wait_for_log(&format!("{} is missing", path.display()));
    assert_eq!(broker.segments(&partition), [0, 10]);
}

#[test]
fn a_start_writes_no_manifest_that_is_still_true() {
    use std::os::unix::fs::MetadataExt;
    let (mut broker, partition) = killed();
    let path = broker.partition_dir(&partition).join("skidway-manifest");
    for _ in 0..2 {
        let before = File::open(&path).unwrap();
        broker.run();
        assert_eq!(broker.client().offsets(&partition), 0..RECORDS);
        assert_eq!(before.metadata().unwrap().nlink(), 1);
        broker.terminate();
    }
}
