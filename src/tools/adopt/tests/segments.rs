//! The states in which Kafka leaves a partition.

use super::{Directory, NOW_MS, batch_of, batches, file};
use crate::ids::{ProducerEpoch, ProducerId};

pub fn transactional(offset: i64, producer: i64, marker: Option<u8>) -> Vec<u8> {
    batch_of(offset, |builder| {
        builder.set_producer(ProducerId(producer), ProducerEpoch(0), 0);
        builder.set_transactional();
        if let Some(kind) = marker {
            builder.set_control(true);
            builder.push(NOW_MS, Some(&[0, 0, 0, kind]), Some(&[0; 6]));
        }
    })
}

pub const ABORT: Option<u8> = Some(0);
const COMMIT: Option<u8> = Some(1);

fn abort_entry(fields: [i64; 4]) -> Vec<u8> {
    [&[0, 0], fields.map(i64::to_be_bytes).as_flattened()].concat()
}

#[test]
fn preallocated_space_is_cut_off() {
    let kafka = Directory::new();
    kafka.segment(0, [batches(0..3), vec![0; 9000]].concat());
    kafka.segment(3, [batches(3..9), vec![0; 9000]].concat());
    kafka.write(&file("t-0", 3, "index"), [0; 800]);
    assert_eq!(kafka.adopt().unwrap(), "");
    assert_eq!(kafka.offsets("t-0"), Vec::from_iter(0..9));
    let position = batches(3..5).len() as u32;
    let index = kafka.read(&file("t-0", 3, "index")).unwrap();
    assert_eq!(index[..8], [2, position].map(u32::to_be_bytes).concat());
    assert_eq!(kafka.checkpoint("t").synced_end, 9);
}

#[test]
fn an_unfinished_write_is_kept_beside_its_segment() {
    let kafka = Directory::new();
    let (whole, torn) = (batches(0..3), &batches([3])[..500]);
    kafka.segment(0, [&whole, torn].concat());
    kafka.write(&file("t-0", 3, "snapshot"), "at the end");
    kafka.write(&file("t-0", 4, "snapshot"), "past the end");
    let printed = kafka.adopt().unwrap();
    assert!(printed.contains("ends in an unfinished write"));
    assert_eq!(kafka.offsets("t-0"), [0, 1, 2]);
    let copy = file("t-0", 0, &format!("{}-0.torn", whole.len()));
    assert_eq!(kafka.read(&copy).unwrap(), torn);
    let is_there = |offset| kafka.read(&file("t-0", offset, "snapshot")).is_some();
    assert_eq!([3, 4].map(is_there), [true, false]);
}

#[test]
fn what_the_cleaner_left_out_between_segments_is_bridged() {
    const FAR: i64 = 5 << 30;
    let kafka = Directory::new();
    kafka.segment(0, batches([1]));
    kafka.segment(5, "");
    kafka.segment(FAR, batches([FAR + 1, FAR + 3]));
    let printed = kafka.adopt().unwrap();
    assert!(printed.contains("t-0 has no records from offset 2 to 4"));
    assert_eq!(kafka.offsets("t-0"), [1, FAR + 1, FAR + 3]);
    assert_eq!(kafka.checkpoint("t").synced_end, FAR + 4);
}

#[test]
fn a_compaction_counts_once_no_file_of_it_is_called_cleaned() {
    let compacted = |extra: &str| {
        let kafka = Directory::new();
        kafka.segment(3, batches(3..6));
        kafka.segment(6, batches([6]));
        kafka.write(&file("t-0", 0, "log.swap"), batches([2, 5]));
        kafka.write(&file("t-0", 0, extra), "");
        kafka.adopt().unwrap();
        let mut names = kafka.files().into_keys();
        assert!(!names.any(|name| name.ends_with(".swap") || name.ends_with("ed")));
        kafka.offsets("t-0")
    };
    assert_eq!(compacted("index.cleaned"), Vec::from_iter(0..7));
    assert_eq!(compacted("index.swap"), [2, 5, 6]);
    assert_eq!(compacted("log.deleted"), [2, 5, 6]);
}

#[test]
fn a_list_of_aborts_is_kept_if_it_hides_enough_and_otherwise_written_again() {
    let listed_after = |listed: Option<&[u8]>| {
        let kafka = Directory::new();
        let first = [(3, 10, None), (4, 11, None), (5, 12, None), (6, 11, COMMIT)];
        let encode = |(offset, producer, marker)| transactional(offset, producer, marker);
        kafka.segment(3, first.map(encode).concat());
        kafka.segment(7, encode((7, 10, ABORT)));
        if let Some(listed) = listed {
            kafka.write(&file("t-0", 7, "txnindex"), listed);
        }
        assert_eq!(kafka.adopt().unwrap(), "transactions stay open in: t-0\n");
        assert_eq!(kafka.image().reserve_producer_ids().1.start, 13);
        kafka.read(&file("t-0", 7, "txnindex")).unwrap()
    };
    let (right, earlier) = (abort_entry([10, 3, 7, 5]), abort_entry([10, 1, 7, 5]));
    assert_eq!(listed_after(Some(&earlier)), earlier);
    assert_eq!(listed_after(None), right);
    for wrong in [&[][..], &right[..30], &[0; 34], &abort_entry([10, 4, 7, 5])] {
        assert_eq!(listed_after(Some(wrong)), right);
    }
}

#[test]
fn the_start_offset_is_carried_and_the_epoch_rises_above_every_known_one() {
    let epoch_with = |stored: &str| {
        let kafka = Directory::new();
        kafka.write("log-start-offset-checkpoint", "0\n1\nt 0 2\n");
        kafka.write("t-0/leader-epoch-checkpoint", stored);
        kafka.adopt().unwrap();
        assert_eq!(kafka.checkpoint("t").start_offset, 2);
        let stored = kafka.read("t-0/leader-epoch-checkpoint").unwrap();
        let epoch = kafka.image().topic("t").unwrap().partitions[0].leader_epoch;
        (epoch.0, String::from_utf8(stored).unwrap())
    };
    assert_eq!(epoch_with("0\n1\n2 2\n"), (4, "0\n1\n2 0\n".into()));
    let right = "0\n2\n2 0\n8 3\n";
    assert_eq!(epoch_with(right), (9, right.into()));
}
