//! Replicas that are behind, damaged or no longer wanted.

use std::fs;
use std::process::Command;

use kafka_protocol::messages::alter_partition_reassignments_request::{
    ReassignablePartition, ReassignableTopic,
};
use kafka_protocol::messages::{AlterPartitionReassignmentsRequest, BrokerId};

use super::copies::{append, leader, wait_for_copies};
use crate::support::client::text;
use crate::support::cluster::Cluster;
use crate::support::requests::outcome;
use crate::support::{Batch, Broker, Partition, Record, wait_until};

const SMALL_SEGMENTS: (&str, &str) = ("segment.bytes", "1048576");
/// Nodes ask each other for lost batches only from level 2 on.
const NO_MENDING: (&str, &str) = ("skidway.version.max", "1");

/// The names of the directories that hold, or held, the partition.
fn directories(node: &Broker, partition: &Partition) -> Vec<String> {
    let entries = fs::read_dir(node.data_dir()).unwrap();
    let names = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap());
    Vec::from_iter(names.filter(|name| name.starts_with(&partition.topic.name)))
}

/// Gives the error of `verify --repair`.
fn repair(node: &Broker) -> String {
    let repair = Command::new(env!("CARGO_BIN_EXE_skidway"))
        .args(["verify", "--repair", "--data-dir"])
        .arg(node.data_dir())
        .output();
    String::from_utf8(repair.unwrap().stderr).unwrap()
}

#[test]
fn a_follower_behind_the_leaders_start_begins_again_there() {
    let mut cluster = Cluster::start(3, &[("log.retention.check.interval.ms", "100")]);
    let topic = cluster.new_topic(&[&[0, 1]], &[SMALL_SEGMENTS]);
    let partition = topic.partition(0);
    append(&cluster, &partition, -1, &Batch::of(["old"]));
    cluster.node(1).terminate();
    for _ in 0..2 {
        append(&cluster, &partition, -1, &Batch::filler(900_000));
    }
    append(&cluster, &partition, -1, &Batch::of(["a", "b", "c"]));
    assert_eq!(cluster.client(0).delete_records(&partition, 4), Ok(4));
    wait_until("a segment goes", || {
        cluster.node(0).segments(&partition) == [2]
    });

    cluster.start_all();
    cluster.wait_for_isr(&partition, &[0, 1]);
    wait_for_copies(&mut cluster, &partition, &[1]);
    cluster.node(0).terminate();
    assert_eq!(leader(&cluster, &partition).offsets(&partition), 4..6);
}

#[test]
fn a_wiped_follower_copies_a_compacted_log_and_can_lead_it() {
    let mut cluster = Cluster::start(3, &[("log.cleaner.backoff.ms", "50")]);
    let compacted = [
        SMALL_SEGMENTS,
        ("cleanup.policy", "compact"),
        ("min.cleanable.dirty.ratio", "0"),
    ];
    let partition = cluster.new_topic(&[&[0, 1]], &compacted).partition(0);
    for key in ["a", "b", "a", "a", "c", "d", "e", "f"] {
        let batch = Batch::new(&[Record::keyed(key, key.repeat(300_000))]);
        append(&cluster, &partition, -1, &batch);
    }
    let offsets = |cluster: &Cluster| {
        let records = leader(cluster, &partition).read_records(&partition);
        Vec::from_iter(records.into_iter().map(|(offset, _)| offset))
    };
    let survivors = [1, 3, 4, 5, 6, 7];
    wait_until("the log is compacted", || offsets(&cluster) == survivors);

    cluster.node(1).terminate();
    cluster.wipe(1);
    cluster.start_all();
    cluster.wait_for_isr(&partition, &[0, 1]);
    cluster.kill(1);
    cluster.start_all();
    cluster.wait_for_isr(&partition, &[0, 1]);
    cluster.node(0).terminate();
    assert_eq!(offsets(&cluster), survivors);
}

#[test]
fn a_wiped_voter_has_its_vote_back_before_another_stops() {
    let mut cluster = Cluster::start(3, &[]);
    cluster.node(1).terminate();
    cluster.wipe(1);
    cluster.start_all();
    cluster.node(0).terminate();
    cluster.new_topic(&[&[1, 2]], &[]);
}

#[test]
fn a_follower_that_rejoins_knows_the_high_watermark_at_once() {
    let mut cluster = Cluster::start(3, &[("replica.fetch.wait.max.ms", "5000")]);
    let topic = cluster.new_topic(&[&[0, 1]], &[("min.insync.replicas", "2")]);
    let partition = topic.partition(0);
    append(&cluster, &partition, -1, &Batch::of(["committed"]));
    cluster.node(1).terminate();
    cluster.wait_for_isr(&partition, &[0]);
    cluster.start_all();
    cluster.wait_for_isr(&partition, &[0, 1]);
    cluster.node(0).terminate();
    let values = leader(&cluster, &partition).read_values(&partition);
    assert_eq!(values, ["committed"]);
}

#[test]
fn a_damaged_copy_is_set_aside_and_refilled_unless_it_is_the_only_one() {
    let mut cluster = Cluster::start(3, &[NO_MENDING]);
    let shared = cluster.new_topic(&[&[0, 1]], &[]).partition(0);
    let only = cluster.new_topic(&[&[0]], &[]).partition(0);
    for partition in [&shared, &only] {
        append(&cluster, partition, -1, &Batch::of(["precious"]));
    }
    cluster.node(0).terminate();
    let damage = |partition| {
        let path = cluster.node(0).segment_file(partition, 0, "log");
        let mut bytes = fs::read(&path).unwrap();
        bytes[65] ^= 1;
        fs::write(&path, &bytes).unwrap();
        (path, bytes)
    };
    let [_, (path, bytes)] = [&shared, &only].map(damage);
    let verify = Command::new(env!("CARGO_BIN_EXE_skidway"))
        .args(["verify", "--data-dir"])
        .arg(cluster.node(0).data_dir())
        .output();
    let verdict = String::from_utf8(verify.unwrap().stdout).unwrap();
    assert!(verdict.contains("2 partitions damaged"), "{verdict}");

    cluster.start_all();
    cluster.wait_for_isr(&shared, &[0, 1]);
    wait_for_copies(&mut cluster, &shared, &[0]);
    let names = directories(cluster.node(0), &shared);
    assert!(names.iter().any(|name| name.ends_with("-stray")));
    assert_eq!(directories(cluster.node(0), &only).len(), 1);
    assert_eq!(fs::read(path).unwrap(), bytes);

    // A repair would hide the loss, and keep the sound copy from replacing this one.
    cluster.node(0).terminate();
    let path = cluster.node(0).segment_file(&shared, 0, "log");
    fs::write(&path, &bytes).unwrap();
    let error = repair(cluster.node(0));
    assert!(error.contains("did not repair 1 partition"), "{error}");
    assert_eq!(fs::read(path).unwrap(), bytes);
}

#[test]
fn damage_in_an_older_segment_is_mended_once_the_start_or_a_repair_has_seen_it() {
    let mut cluster = Cluster::start(3, &[]);
    let topic = cluster.new_topic(&[&[0, 1], &[0, 1]], &[SMALL_SEGMENTS]);
    let [short, flipped] = [0, 1].map(|index| topic.partition(index));
    for partition in [&short, &flipped] {
        for _ in 0..5 {
            append(&cluster, partition, -1, &Batch::filler(200_000));
        }
        append(&cluster, partition, -1, &Batch::filler(900_000));
    }
    let harm = |cluster: &mut Cluster, partition, change: fn(&mut Vec<u8>)| {
        cluster.node(1).terminate();
        let path = cluster.node(1).segment_file(partition, 0, "log");
        let mut bytes = fs::read(&path).unwrap();
        change(&mut bytes);
        fs::write(&path, bytes).unwrap();
    };
    let heal = |cluster: &mut Cluster, partition| {
        cluster.start_all();
        wait_for_copies(cluster, partition, &[1]);
        for partition in [&short, &flipped] {
            cluster.wait_for_isr(partition, &[0, 1]);
        }
    };
    harm(&mut cluster, &short, |bytes| bytes.truncate(500_000));
    heal(&mut cluster, &short);

    harm(&mut cluster, &flipped, |bytes| bytes[300_000] ^= 1);
    let error = repair(cluster.node(1));
    assert!(error.contains("did not repair 1 partition"), "{error}");
    heal(&mut cluster, &flipped);
    wait_until("its mark is gone", || {
        !(cluster.node(1).files(&flipped)).contains_key("skidway-damaged")
    });
    assert_eq!(directories(cluster.node(1), &flipped).len(), 2);
}

#[test]
fn a_leader_that_reads_damage_hands_over_and_is_refilled() {
    let mut cluster = Cluster::start(3, &[NO_MENDING]);
    let topic = cluster.new_topic(&[&[0, 1]], &[SMALL_SEGMENTS]);
    let partition = topic.partition(0);
    for _ in 0..4 {
        append(&cluster, &partition, -1, &Batch::filler(300_000));
    }
    // Restarts empty the caches. Node 0 leads again once node 1 hands over.
    for node in [0, 1] {
        cluster.node(node).restart();
        cluster.wait_for_isr(&partition, &[0, 1]);
    }
    let path = cluster.node(0).segment_file(&partition, 0, "log");
    let mut bytes = fs::read(&path).unwrap();
    bytes[1000] ^= 1;
    fs::write(&path, bytes).unwrap();

    assert!(cluster.client(0).fetch(&partition, 0).is_err());
    wait_until("the copy is set aside", || {
        directories(cluster.node(0), &partition).len() == 2
    });
    cluster.wait_for_isr(&partition, &[0, 1]);
    wait_for_copies(&mut cluster, &partition, &[0, 1]);
}

#[test]
fn a_segment_that_goes_while_its_node_runs_is_mended_or_refilled() {
    let mut cluster = Cluster::start(3, &[]);
    let topic = cluster.new_topic(&[&[0, 1], &[0, 1]], &[SMALL_SEGMENTS]);
    // The leader's oldest segment, and a follower's active one, whose loss fails its log.
    for (index, node, base, count) in [(0, 0, 0, 2), (1, 1, 3, 3)] {
        let partition = topic.partition(index);
        for _ in 0..4 {
            append(&cluster, &partition, -1, &Batch::filler(300_000));
        }
        let path = cluster.node(node).segment_file(&partition, base, "log");
        fs::remove_file(&path).unwrap();
        wait_until("it is back", || {
            path.exists() && directories(cluster.node(node), &partition).len() == count
        });
        cluster.wait_for_isr(&partition, &[0, 1]);
        wait_for_copies(&mut cluster, &partition, &[0, 1]);
    }
}

fn reassign(cluster: &Cluster, partition: &Partition, nodes: &[i32]) {
    let target = ReassignablePartition::default()
        .with_replicas(Some(nodes.iter().copied().map(BrokerId).collect()));
    let topic = ReassignableTopic::default()
        .with_name(text(&partition.topic.name))
        .with_partitions(vec![target]);
    let request = AlterPartitionReassignmentsRequest::default().with_topics(vec![topic]);
    let answer = cluster.any_node().client().call(0, &request);
    let code = answer.responses[0].partitions[0].error_code;
    assert_eq!(outcome(code), Ok(()));
    cluster.wait_for_state("it has moved", partition, |state| {
        state.replicas == nodes && state.isr == nodes
    });
}

#[test]
fn replicas_come_and_go_by_reassignment_even_while_their_node_is_down() {
    let mut cluster = Cluster::start(3, &[]);
    let partition = cluster.new_topic(&[&[0]], &[]).partition(0);
    for node in [1, 0] {
        for value in ["a", "b"] {
            append(&cluster, &partition, -1, &Batch::of([value]));
        }
        reassign(&cluster, &partition, &[node]);
        wait_until("the old copy goes", || {
            directories(cluster.node(1 - node), &partition).is_empty()
        });
    }
    reassign(&cluster, &partition, &[0, 1]);
    cluster.kill(0);
    reassign(&cluster, &partition, &[1, 2]);
    cluster.start_all();
    assert_eq!(directories(cluster.node(0), &partition), [""; 0]);
    let values = leader(&cluster, &partition).read_values(&partition);
    assert_eq!(values, ["a", "b", "a", "b"]);
    wait_for_copies(&mut cluster, &partition, &[1, 2]);
}
