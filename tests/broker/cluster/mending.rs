//! Replicas that mend each other, and compare what they hold.

use std::fs;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::process::Command;

use super::copies::{TWO_IN_SYNC, append, leader, wait_for_copies};
use crate::cli::Cli;
use crate::monitoring::{admin_of, metric};
use crate::support::cluster::Cluster;
use crate::support::verify::{flip_bit, verify_running};
use crate::support::{Batch, Partition, Record, wait_until};

const ALL: [i32; 3] = [0, 1, 2];
const RECORDS: i64 = 15;

fn batch(offset: i64, letter: &str) -> Batch {
    let record = Record::new(letter.repeat(3_000));
    Batch::new(&[record.at(1_000 + offset)])
}

/// Segments 0, 5 and 10, of five equal batches each.
fn filled(cluster: &mut Cluster, replicas: &[i32]) -> Partition {
    let configs = [("segment.ms", "4"), ("retention.ms", "-1"), TWO_IN_SYNC];
    let partition = cluster.new_topic(&[replicas], &configs).partition(0);
    for offset in 0..RECORDS {
        append(cluster, &partition, -1, &batch(offset, "x"));
    }
    wait_for_copies(cluster, &partition, replicas);
    partition
}

fn place(cluster: &mut Cluster, node: i32, partition: &Partition, offset: i64) -> (PathBuf, u64) {
    let path = (cluster.node(node)).segment_file(partition, offset / 5 * 5, "log");
    (path, (offset % 5) as u64 * batch(0, "x").size() as u64)
}

fn flip(cluster: &mut Cluster, node: i32, partition: &Partition, offset: i64, byte: u64) {
    let (path, position) = place(cluster, node, partition, offset);
    flip_bit(&path, position + byte);
}

fn strays(cluster: &mut Cluster, node: i32) -> usize {
    let entries = fs::read_dir(cluster.node(node).data_dir()).unwrap();
    let names = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap());
    names.filter(|name| name.ends_with("-stray")).count()
}

fn figure(cluster: &mut Cluster, node: i32, name: &str) -> f64 {
    metric(
        admin_of(cluster.node(node)),
        &format!("skidway_{name}"),
        &[],
    )
}

fn content(cluster: &mut Cluster, node: i32, partition: &Partition) -> Vec<u8> {
    let node = cluster.node(node);
    let read = |base| fs::read(node.segment_file(partition, base, "log")).unwrap_or_default();
    let mut bytes = Vec::from_iter(node.segments(partition).into_iter().flat_map(read));
    // The last segment may be padded.
    while bytes.pop_if(|byte| *byte == 0).is_some() {}
    bytes
}

#[track_caller]
fn wait_until_all_have(cluster: &mut Cluster, partition: &Partition, sound: &[u8]) {
    for node in ALL {
        wait_until(&format!("node {node} is mended"), || {
            content(cluster, node, partition) == sound
        });
    }
}

#[test]
fn replicas_that_are_each_damaged_in_another_place_mend_each_other() {
    let mut cluster = Cluster::start(3, &[("skidway.scrub.period.ms", "500")]);
    let partition = filled(&mut cluster, &ALL);
    let sound = content(&mut cluster, 0, &partition);
    let before = cluster.wait_for_isr(&partition, &ALL);

    // While they run, with nothing reading: neighbours, an epoch, the active segment, a whole file.
    for (node, offset, byte) in [(0, 1, 100), (1, 2, 9), (2, 3, 15), (0, 12, 7), (1, 14, 100)] {
        flip(&mut cluster, node, &partition, offset, byte);
    }
    fs::remove_file(place(&mut cluster, 2, &partition, 5).0).unwrap();
    wait_until_all_have(&mut cluster, &partition, &sound);
    for node in ALL {
        wait_until("it is counted", || {
            figure(&mut cluster, node, "mended_segments_total") >= 2.0
                && figure(&mut cluster, node, "damaged_partitions") == 0.0
        });
    }
    let name = format!("{:020}.{}-0.damaged", 0, batch(0, "x").size());
    assert!(cluster.node(0).files(&partition).contains_key(&name));
    assert_eq!(cluster.wait_for_isr(&partition, &ALL), before);

    // While they are stopped, in places that keep each from opening its log.
    let other = filled(&mut cluster, &ALL);
    let sound = content(&mut cluster, 0, &other);
    ALL.into_iter()
        .for_each(|node| cluster.node(node).terminate());
    flip(&mut cluster, 0, &other, 14, 100);
    flip(&mut cluster, 1, &other, 10, 100);
    fs::remove_file(place(&mut cluster, 2, &other, 0).0).unwrap();
    cluster.start_all();
    wait_until_all_have(&mut cluster, &other, &sound);
    cluster.wait_for_isr(&other, &ALL);
    assert_eq!(append(&cluster, &other, -1, &batch(RECORDS, "x")), RECORDS);
    for node in ALL {
        cluster.node(node).wait_for_log("-0 is offline: ");
        assert_eq!(strays(&mut cluster, node), 0);
        assert!(!cluster.node(node).stderr().contains("difference"));
    }
}

#[test]
fn a_difference_is_mended_only_by_a_majority_and_a_loss_only_on_request() {
    let mut cluster = Cluster::start(3, &[("skidway.scrub.period.ms", "0")]);
    let [three, two] = [&ALL[..], &[0, 1]].map(|replicas| filled(&mut cluster, replicas));
    let sound = content(&mut cluster, 0, &three);
    for (node, partition) in [(2, &three), (1, &two)] {
        // Its offset and epoch stay, and its checksum is right.
        let (path, position) = place(&mut cluster, node, partition, 7);
        let file = fs::File::options().write(true).open(path).unwrap();
        file.write_all_at(&batch(7, "y").0[16..], position + 16)
            .unwrap();
    }
    let wrong = content(&mut cluster, 1, &two);
    let text = verify_running(cluster.node(0), &["--repair", "--node", "0"], 1);
    assert!(
        text.contains(&format!("{}-0 among offsets 5 to 9", two.topic.name)),
        "{text}"
    );
    wait_until_all_have(&mut cluster, &three, &sound);
    cluster.wait_for_isr(&three, &ALL);
    assert_eq!(ALL.map(|node| strays(&mut cluster, node)), [0, 0, 1]);
    assert!(content(&mut cluster, 1, &two) == wrong && content(&mut cluster, 0, &two) != wrong);
    wait_until("one difference is left", || {
        figure(&mut cluster, 0, "differing_partitions") == 1.0
    });
    let line = format!("on node 0 than on another replica: {}-0", two.topic.name);
    let address = cluster.node(0).address.to_string();
    wait_until("`skidway cluster` tells of it", || {
        let mut command = Command::new(env!("CARGO_BIN_EXE_skidway"));
        let output = command.args(["cluster", "--bootstrap-server", &address]);
        let output = output.output().unwrap();
        output.status.code() == Some(1) && String::from_utf8_lossy(&output.stdout).contains(&line)
    });

    // No replica has offset 2 any more.
    let lost = filled(&mut cluster, &ALL);
    ALL.into_iter()
        .for_each(|node| flip(&mut cluster, node, &lost, 2, 100));
    let only = ["--topic", &lost.topic.name];
    let text = verify_running(cluster.node(0), &only, 1);
    assert!(text.contains("a repair loses offset 2"), "{text}");
    assert_eq!(append(&cluster, &lost, -1, &batch(RECORDS, "x")), RECORDS);
    // Once one is repaired, another is refilled from it. The third may then be mended from that.
    let text = verify_running(
        cluster.node(0),
        &[only[0], only[1], "--repair", "--node", "0"],
        0,
    );
    assert!(text.contains("gone: offset 2 of"), "{text}");
    wait_until("the others give up", || {
        strays(&mut cluster, 1) + strays(&mut cluster, 2) > 1
            && ALL.map(|node| figure(&mut cluster, node, "damaged_partitions")) == [0.0; 3]
    });
    cluster.wait_for_isr(&lost, &ALL);
    let offsets = leader(&cluster, &lost)
        .read_records(&lost)
        .into_iter()
        .map(|it| it.0);
    // A leader that still has offset 2 in memory may have passed it on to the refilled replica.
    assert_eq!(
        Vec::from_iter(offsets.filter(|&offset| offset != 2)),
        Vec::from_iter((0..=RECORDS).filter(|&offset| offset != 2))
    );
}

#[test]
fn a_drain_that_meets_damage_names_it_and_ends_after_the_repair() {
    let mut cluster = Cluster::start(3, &[("skidway.scrub.period.ms", "0")]);
    let partition = filled(&mut cluster, &[0, 1]);
    for node in [0, 1] {
        flip(&mut cluster, node, &partition, 2, 100);
    }
    let only = ["--topic", &partition.topic.name];
    verify_running(cluster.node(0), &only, 1);
    wait_until("the controller knows of the damage", || {
        let address = cluster.node(2).address.to_string();
        let mut command = Command::new(env!("CARGO_BIN_EXE_skidway"));
        command.args(["cluster", "drain", "0", "--dry-run", "--json"]);
        let output = command.args(["--bootstrap-server", &address]).output();
        String::from_utf8_lossy(&output.unwrap().stdout).contains("damaged")
    });
    Cli(cluster.node(2)).fails("cluster drain 0", "is damaged");
    let repair = [only[0], only[1], "--repair", "--node", "0"];
    verify_running(cluster.node(0), &repair, 0);
    wait_until("the other gives up", || strays(&mut cluster, 1) == 1);
    cluster.wait_for_isr(&partition, &[0, 1]);
    Cli(cluster.node(2)).ok("cluster drain 0");
    cluster.wait_for_isr(&partition, &[1, 2]);
}
