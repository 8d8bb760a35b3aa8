//! The way back. That Kafka agrees is for the client tests to show.

use super::{Directory, NOW_MS, batch_of, batches, file, partition_record};
use crate::config;
use crate::ids::{NodeId, ProducerEpoch, ProducerId};
use crate::metadata::{Image, PartitionState, Record};
use crate::tools::adopt::kraft;

fn adopted() -> (Directory, Image) {
    let directory = Directory::new();
    directory.adopt().unwrap();
    let image = directory.image();
    (directory, image)
}

#[track_caller]
fn refused(cause: &str, change: impl FnOnce(&mut Directory, &mut Image)) {
    let (mut directory, mut image) = adopted();
    change(&mut directory, &mut image);
    directory.assert_refused(|it| it.release(&image), cause);
}

fn set(directory: &mut Directory, name: &str, value: &str) {
    let file = directory.server_properties.as_mut().unwrap();
    file.extend(config::settings(&[(name, value)]));
}

#[test]
fn kafka_gets_its_features_back_and_ids_that_no_log_has_seen() {
    let (directory, image) = adopted();
    let sequenced = batch_of(3, |builder| {
        builder.set_producer(ProducerId(41), ProducerEpoch(0), 0)
    });
    directory.segment(3, sequenced);
    directory.write(&file("stray-0", 0, "log"), batches([0]));
    directory.release(&image).unwrap();

    let log = directory.path("__cluster_metadata-0");
    let metadata = kraft::read(directory.fs(), &log).unwrap();
    assert_eq!(metadata.features, [("metadata.version".into(), 21)].into());
    assert_eq!(metadata.next_producer_id, 42);
    let partition = &metadata.topics[&super::topic_id("t")].partitions[&0];
    let first_epoch = partition_record("t", 0).leader_epoch;
    assert_eq!(partition.leader_epoch, first_epoch + 2);
    let files = directory.files();
    assert_eq!(files["recovery-point-offset-checkpoint"], b"0\n1\nt 0 4\n");
    assert!(!files.keys().any(|name| name.contains("skidway")));
    assert!(files.keys().any(|name| name.starts_with("stray-0.")));
}

#[test]
fn records_that_kafkas_defaults_would_delete_are_named() {
    let (mut directory, image) = adopted();
    let old = batch_of(0, |builder| builder.push(NOW_MS - 7_200_000, None, None));
    directory.segment(0, old);
    directory.segment(1, batches(1..3));
    set(&mut directory, "log.retention.hours", "1");
    let printed = directory.release(&image).unwrap();
    assert!(printed.contains("retention.ms=3600000 and"), "{printed}");
    assert!(printed.ends_with("as soon as it starts, from: t-0\n"));
}

#[test]
fn a_kafka_that_would_not_use_our_metadata_is_refused() {
    let (voters, log_dir) = ("controller.quorum.voters", "metadata.log.dir");
    for (name, value, cause) in [
        ("process.roles", "broker", "needs process.roles"),
        ("node.id", "1", "is for node 1"),
        (voters, "7@a:1,77@b:1", "has other controller"),
        (voters, "", "has no listener"),
        (log_dir, "/other", "add --metadata-log-dir /other"),
        ("log.dirs", "/a,/logs", "several log.dirs"),
    ] {
        refused(cause, |directory, _| set(directory, name, value));
    }
}

#[test]
fn what_kafka_would_lose_is_refused() {
    let lacking = "lacks an in-sync replica of some partitions of topic t";
    refused(lacking, |_, image| {
        let state = PartitionState {
            replicas: vec![NodeId(7), NodeId(8)],
            isr: vec![NodeId(8)],
            ..PartitionState::default()
        };
        let (id, partitions) = (super::topic_id("t"), vec![(0, state)]);
        image.apply(&Record::PartitionsChanged { id, partitions });
    });
    refused("were synced up to 3", |directory, _| {
        directory.segment(0, batches(0..2));
    });
    refused("from offset 3 are missing", |directory, _| {
        directory.segment(5, batches([5]));
    });
    refused("has records in skidway-unreplayed", |directory, _| {
        directory.write("t-0/skidway-unreplayed", batches([3]));
    });
    refused("move \"lost+found\" out", |directory, _| {
        directory.write("lost+found/1", "");
    });
}
