//! Replicas that hold less than they once did, or records that the others have since removed.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use kafka_protocol::messages::ElectLeadersRequest;
use kafka_protocol::messages::elect_leaders_request::TopicPartitions;

use super::copies::{TWO_IN_SYNC, append, leader, wait_for_copies};
use crate::support::client::text;
use crate::support::cluster::Cluster;
use crate::support::requests::outcome;
use crate::support::{Batch, Broker, Partition, Record, wait_until};

const EAGER_CLEANER: (&str, &str) = ("log.cleaner.backoff.ms", "50");
const COMPACTED: [(&str, &str); 4] = [
    TWO_IN_SYNC,
    ("cleanup.policy", "compact"),
    ("delete.retention.ms", "0"),
    ("max.compaction.lag.ms", "50"),
];

/// A copy of a node's directory from the middle of a run, as a snapshot of its disk would be.
fn snapshot(cluster: &mut Cluster, id: i32) -> PathBuf {
    let data_dir = cluster.node(id).data_dir();
    let copy = data_dir.with_extension("copy");
    cluster.pause(id);
    let copied = Command::new("cp")
        .arg("-a")
        .args([&data_dir, &copy])
        .status();
    cluster.resume(id);
    assert!(copied.unwrap().success());
    copy
}

fn restore(cluster: &mut Cluster, id: i32, copy: PathBuf) {
    // A disk that is rolled back keeps its files' identities, so the node cannot tell.
    let [live, old] = [&cluster.node(id).data_dir(), &copy].map(|it| it.join("skidway-runs"));
    fs::write(&live, fs::read(&old).unwrap()).unwrap();
    fs::rename(live, old).unwrap();
    cluster.wipe(id);
    fs::rename(copy, cluster.node(id).data_dir()).unwrap();
}

/// All at once, so that none of them is fenced first.
fn kill_all(cluster: &mut Cluster) {
    (0..3).for_each(|id| cluster.pause(id));
    (0..3).for_each(|id| cluster.kill(id));
}

fn append_all(cluster: &Cluster, partition: &Partition, values: &[&str]) {
    for value in values {
        append(cluster, partition, -1, &Batch::of([value]));
    }
}

fn elect_uncleanly(cluster: &Cluster, partition: &Partition) {
    let topic = TopicPartitions::default()
        .with_topic(text(&partition.topic.name))
        .with_partitions(vec![partition.index]);
    let request = ElectLeadersRequest::default()
        .with_election_type(1)
        .with_topic_partitions(Some(vec![topic]));
    let answer = cluster.any_node().client().call(2, &request);
    let code = answer.replica_election_results[0].partition_result[0].error_code;
    assert_eq!(outcome(code), Ok(()));
}

#[test]
fn a_snapshot_of_a_disk_costs_no_record_after_a_power_loss() {
    let mut cluster = Cluster::start(3, &[]);
    // The one has a sound replica that runs, and the other's returns only later.
    let partitions = [&[2, 0, 1][..], &[2, 1]]
        .map(|replicas| cluster.new_topic(&[replicas], &[TWO_IN_SYNC]).partition(0));
    let values = ["old", "new", "newer", "newest"];
    for partition in &partitions {
        append_all(&cluster, partition, &values[..1]);
    }
    let copy = snapshot(&mut cluster, 2);
    for partition in &partitions {
        append_all(&cluster, partition, &values[1..]);
    }
    // A clean stop records the watermark.
    [0, 2].into_iter().for_each(|id| cluster.pause(id));
    cluster.node(1).terminate();
    [0, 2].into_iter().for_each(|id| cluster.kill(id));
    restore(&mut cluster, 2, copy);

    cluster.start_nodes(&[2, 0]);
    let first =
        cluster.wait_for_state("the nodes agree", &partitions[0], |state| state.leader != 1);
    assert_ne!(first.leader, 2);
    cluster.start_all();
    for (partition, replicas) in partitions.iter().zip([&[0, 1, 2][..], &[1, 2]]) {
        cluster.wait_for_isr(partition, replicas);
        assert_eq!(leader(&cluster, partition).read_values(partition), values);
        wait_for_copies(&mut cluster, partition, replicas);
    }
}

#[test]
fn a_sound_follower_never_cuts_committed_records_for_an_old_copy() {
    let mut cluster = Cluster::start(3, &[]);
    let topic = cluster.new_topic(&[&[0, 1], &[0, 1]], &[("min.insync.replicas", "1")]);
    let [idle, busy] = [0, 1].map(|index| topic.partition(index));
    for partition in [&idle, &busy] {
        append_all(&cluster, partition, &["old"]);
    }
    let copy = snapshot(&mut cluster, 0);
    for partition in [&idle, &busy] {
        append_all(&cluster, partition, &["precious", "last"]);
    }
    cluster.node(1).terminate();
    cluster.kill(0);
    restore(&mut cluster, 0, copy);
    // Nobody who runs can tell what it lacks.
    cluster.start_nodes(&[0]);
    append_all(&cluster, &busy, &["other"]);

    cluster.start_all();
    for partition in [&idle, &busy] {
        cluster.wait_for_isr(partition, &[0, 1]);
    }
    let values = leader(&cluster, &idle).read_values(&idle);
    assert_eq!(values, ["old", "precious", "last"]);
    cluster.node(1).wait_for_log("this copy of them is kept");
    cluster.node(1).wait_for_log("-stray");
}

#[test]
fn a_power_loss_that_costs_one_disk_needs_no_operator_whatever_the_minimum() {
    let mut cluster = Cluster::start(3, &[]);
    let one_in_sync = [("min.insync.replicas", "1")];
    let partitions =
        [&[2, 1][..], &[0, 1, 2]].map(|on| cluster.new_topic(&[on], &one_in_sync).partition(0));
    for partition in &partitions {
        append_all(&cluster, partition, &["kept"]);
    }
    kill_all(&mut cluster);
    cluster.wipe(2);
    cluster.start_all();
    for (partition, replicas) in partitions.iter().zip([&[1, 2][..], &[0, 1, 2]]) {
        cluster.wait_for_isr(partition, replicas);
        assert_eq!(leader(&cluster, partition).read_values(partition), ["kept"]);
    }
}

#[test]
fn a_node_that_missed_a_longer_retention_deletes_nothing_by_the_old_one() {
    let mut cluster = Cluster::start(3, &[("log.retention.check.interval.ms", "20")]);
    let away = (cluster.quorum().leader + 1) % 3;
    let others = [(away + 1) % 3, (away + 2) % 3];
    let short = [("retention.ms", "4000")];
    let kept = cluster
        .new_topic(&[&[others[0], away]], &short)
        .partition(0);
    let expiring = cluster.new_topic(&[&others], &short).partition(0);
    for partition in [&kept, &expiring] {
        append(&cluster, partition, -1, &Batch::of(["old"]));
    }
    cluster.pause(away);
    cluster
        .client(others[0])
        .set_topic_config(&kept.topic, "retention.ms", "-1");
    wait_until("the old retention has passed", || {
        leader(&cluster, &expiring).offsets(&expiring) == (1..1)
    });
    cluster.wait_for_isr(&kept, &others[..1]);
    cluster.resume(away);
    cluster.wait_for_state("it is back in sync", &kept, |state| state.isr.len() == 2);
    cluster.node(others[0]).terminate();
    assert_eq!(leader(&cluster, &kept).read_values(&kept), ["old"]);
}

#[test]
fn a_leader_whose_disk_is_full_gives_way_to_one_with_room() {
    let mut cluster = Cluster::start(3, &[("replica.lag.time.max.ms", "2000")]);
    let partition = cluster.new_topic(&[&[0, 1, 2]], &[]).partition(0);
    // Only the journals would fit beside it, and the build alone takes more.
    let volume = rustix::fs::statvfs(cluster.node(0).data_dir()).unwrap();
    let reserve = (volume.f_blocks * volume.f_frsize - (8 << 20)).to_string();
    cluster.node(0).set("skidway.disk.reserve.bytes", &reserve);
    cluster.node(0).restart();
    cluster.wait_for_isr(&partition, &[0, 1, 2]);
    cluster.node(1).terminate();
    cluster.start_all();

    cluster.wait_for_state("node 0 gives way", &partition, |state| {
        state.leader > 0 && state.isr == [0, 1, 2]
    });
    assert_eq!(append(&cluster, &partition, -1, &Batch::of(["taken"])), 0);
    cluster.wait_for_isr(&partition, &[1, 2]);
}

#[test]
fn the_only_copy_stays_offline_until_its_loss_is_accepted() {
    let mut cluster = Cluster::start(3, &[]);
    let partition = cluster.new_topic(&[&[1]], &[]).partition(0);
    append_all(&cluster, &partition, &["gone"]);
    cluster.kill(1);
    cluster.wipe(1);
    cluster.start_all();
    cluster.node(1).wait_for_log("skidway cluster accept-loss");
    cluster.wait_for_state("it has no leader", &partition, |state| state.leader == -1);

    elect_uncleanly(&cluster, &partition);
    assert_eq!(append(&cluster, &partition, -1, &Batch::of(["new"])), 0);
    cluster.node(1).wait_for_log("those that it lacks are lost");
}

#[test]
fn an_accepted_loss_is_logged_and_does_not_undo_a_deletion_or_extend_it() {
    let mut cluster = Cluster::start(3, &[]);
    let alone = [("min.insync.replicas", "1")];
    let partition = cluster.new_topic(&[&[0, 1]], &alone).partition(0);
    append_all(&cluster, &partition, &["a", "b"]);
    cluster.node(1).terminate();
    append_all(&cluster, &partition, &["c", "d", "e"]);
    assert_eq!(cluster.client(0).delete_records(&partition, 4), Ok(4));
    cluster.node(0).terminate();
    cluster.start_nodes(&[1]);
    elect_uncleanly(&cluster, &partition);
    append_all(&cluster, &partition, &["x"]);

    cluster.start_all();
    cluster.wait_for_isr(&partition, &[0, 1]);
    cluster.node(0).wait_for_log("from offset 2 to 4 are lost");
    for node in [1, 0] {
        assert_eq!(leader(&cluster, &partition).read_values(&partition), ["x"]);
        cluster.node(node).restart();
        cluster.wait_for_isr(&partition, &[0, 1]);
    }
}

#[test]
fn deleted_records_stay_deleted_when_all_are_killed_and_the_leader_stays_away() {
    let mut cluster = Cluster::start(3, &[]);
    let partition = cluster
        .new_topic(&[&[0, 1, 2]], &[TWO_IN_SYNC])
        .partition(0);
    append_all(&cluster, &partition, &["a", "b", "c"]);
    assert_eq!(cluster.client(0).delete_records(&partition, 2), Ok(2));
    kill_all(&mut cluster);
    cluster.start_nodes(&[1, 2]);
    assert_eq!(leader(&cluster, &partition).offsets(&partition), 2..3);
}

#[test]
fn deleted_records_stay_deleted_without_the_checkpoint() {
    let mut broker = Broker::start();
    let partition = broker.client().new_partition(&[]);
    broker
        .client()
        .produce(&partition, &Batch::of(["a", "b", "c"]));
    assert_eq!(broker.client().delete_records(&partition, 2), Ok(2));
    broker.terminate();
    for entry in fs::read_dir(broker.data_dir()).unwrap().map(Result::unwrap) {
        if (entry.file_name().to_string_lossy()).starts_with("skidway-checkpoint") {
            fs::remove_file(entry.path()).unwrap();
        }
    }
    broker.run();
    assert_eq!(broker.client().offsets(&partition), 2..3);
}

fn write_key(cluster: &Cluster, partition: &Partition, record: Record) -> i64 {
    append(cluster, partition, -1, &Batch::new(&[record]))
}

fn offsets(cluster: &Cluster, partition: &Partition) -> Vec<i64> {
    let records = leader(cluster, partition).read_records(partition);
    Vec::from_iter(records.into_iter().map(|(offset, _)| offset))
}

#[test]
fn a_tombstone_waits_for_a_replica_that_is_away() {
    let mut cluster = Cluster::start(3, &[EAGER_CLEANER]);
    let partition = cluster.new_topic(&[&[0, 1, 2]], &COMPACTED).partition(0);
    write_key(&cluster, &partition, Record::keyed("doomed", "value"));
    cluster.node(2).terminate();
    let tombstone = write_key(&cluster, &partition, Record::tombstone("doomed"));
    // Each round takes a pass, and the second pass would be the tombstone's last.
    for _ in 0..3 {
        let newest = write_key(&cluster, &partition, Record::keyed("other", "value"));
        wait_until("only the newest of each key is left", || {
            offsets(&cluster, &partition) == [tombstone, newest]
        });
    }

    cluster.start_all();
    for node in 0..3 {
        cluster.wait_for_isr(&partition, &[0, 1, 2]);
        wait_until("the tombstone goes", || {
            offsets(&cluster, &partition) == [4]
        });
        cluster.node(node).restart();
    }
}

#[test]
fn an_old_copy_that_missed_a_tombstone_starts_again() {
    let mut cluster = Cluster::start(3, &[EAGER_CLEANER]);
    let partition = cluster.new_topic(&[&[0, 2, 1]], &COMPACTED).partition(0);
    write_key(&cluster, &partition, Record::keyed("doomed", "value"));
    let copy = snapshot(&mut cluster, 2);
    write_key(&cluster, &partition, Record::tombstone("doomed"));
    write_key(&cluster, &partition, Record::keyed("other", "value"));
    wait_until("the tombstone goes", || {
        offsets(&cluster, &partition) == [2]
    });
    cluster.kill(2);
    restore(&mut cluster, 2, copy);

    cluster.start_all();
    cluster.wait_for_isr(&partition, &[0, 1, 2]);
    cluster.node(0).terminate();
    cluster.wait_for_state("the old copy leads", &partition, |state| state.leader == 2);
    assert_eq!(offsets(&cluster, &partition), [2]);
}

#[test]
fn a_follower_whose_cleaner_meets_damage_is_mended() {
    let mut cluster = Cluster::start(3, &[EAGER_CLEANER]);
    let settings = [
        ("segment.bytes", "1048576"),
        ("min.cleanable.dirty.ratio", "0"),
    ];
    let partition = cluster.new_topic(&[&[0, 1]], &settings).partition(0);
    for key in ["a", "b", "c", "d", "e"] {
        write_key(
            &cluster,
            &partition,
            Record::keyed(key, key.repeat(300_000)),
        );
    }
    cluster.node(1).terminate();
    let path = cluster.node(1).segment_file(&partition, 0, "log");
    let mut bytes = fs::read(&path).unwrap();
    bytes[1000] ^= 1;
    fs::write(&path, bytes).unwrap();
    cluster.start_all();

    (cluster.client(0)).set_topic_config(&partition.topic, "cleanup.policy", "compact");
    cluster.node(1).wait_for_log("mended offset 0 from node 0");
    cluster.wait_for_isr(&partition, &[0, 1]);
    wait_for_copies(&mut cluster, &partition, &[1]);
}
