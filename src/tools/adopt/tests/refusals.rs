//! What `adopt` names, and leaves as it is.

use uuid::Uuid;

use super::{Directory, METADATA_SEGMENT, batches, file, metadata_segment, partition_record};
use crate::ids::NodeId;
use crate::protocol::Version;
use crate::tools::adopt::kraft::records::{
    AclRecord, PartitionRecord, TOPIC_RESOURCE, framed, kind, unframed,
};

#[track_caller]
fn refused(cause: &str, change: impl FnOnce(&mut Directory)) {
    let mut kafka = Directory::new();
    change(&mut kafka);
    kafka.assert_refused(Directory::adopt, cause);
}

fn flipped(mut bytes: Vec<u8>, position: usize) -> Vec<u8> {
    bytes[position] ^= 1;
    bytes
}

#[test]
fn partitions_that_are_not_here_alone() {
    refused("broker 8 is in the cluster too", |kafka| {
        kafka.record(framed(kind::REGISTER_BROKER, &8));
    });
    refused("t-0 has its replicas on brokers [7, 8]", |kafka| {
        let mut partition = partition_record("t", 0);
        partition.replicas.push(NodeId(8));
        kafka.record(framed(kind::PARTITION, &partition));
    });
    refused("t-1 is in another log directory", |kafka| {
        let partition = PartitionRecord {
            directories: vec![Uuid::max()],
            ..partition_record("t", 1)
        };
        let body = unframed(&partition, Version::new(1, 0));
        kafka.record([&[1, kind::PARTITION, 1], &body[..]].concat());
    });
    refused("t-1 has no directory here", |kafka| {
        kafka.record(framed(kind::PARTITION, &partition_record("t", 1)));
    });
    refused("t-0.ab-future is being moved", |kafka| {
        kafka.write("t-0.ab-future/partition.metadata", "");
    });
    refused("topic t uses tiered storage", |kafka| {
        kafka.set(TOPIC_RESOURCE, "t", "remote.storage.enable", "TRUE");
    });
    refused("topic t lacks some of its partitions", |kafka| {
        kafka.uses_metadata = false;
        kafka.write(&file("t-2", 0, "log"), batches([0]));
    });
    refused("has several log.dirs", |kafka| {
        kafka.uses_metadata = false;
        kafka.configure(&[("log.dirs", "/logs,/more")]);
    });
    refused("tiered storage was in use", |kafka| {
        kafka.uses_metadata = false;
        kafka.write(&file("__remote_log_metadata-0", 0, "log"), "");
    });
}

#[test]
fn directories_and_settings_that_do_not_match_the_metadata() {
    refused("u-0 is in no topic", |kafka| {
        kafka.write(&file("u-0", 0, "log"), batches([0]));
    });
    refused("t-0 holds topic AQAAAAAAAAAAAAAAAAAAAA", |kafka| {
        let identity = "version: 0\ntopic_id: AQAAAAAAAAAAAAAAAAAAAA";
        kafka.write("t-0/partition.metadata", identity);
    });
    refused("the --config file is for node 1", |kafka| {
        kafka.configure(&[("node.id", "1")]);
    });
    refused("configuration log.retention.hours", |kafka| {
        let placeholder = [("log.retention.hours", "${env:HOURS}")];
        kafka.configure(&placeholder);
    });
    refused("it needs a cluster.id and a node.id", |kafka| {
        kafka.write("meta.properties", "version=1\nnode.id=7\n");
    });
}

#[test]
fn old_message_formats() {
    for format in [0, 1] {
        let covered = [&[format][..], &[0; 60]].concat();
        let mut crc = flate2::Crc::new();
        crc.update(&covered);
        let front = [0, 3, 65, crc.sum()].map(u32::to_be_bytes).concat();
        refused(&format!("message format {format} at position"), |kafka| {
            kafka.segment(0, [batches(0..3), front, covered].concat());
        });
    }
}

#[test]
fn damage_is_never_taken_for_an_unfinished_write() {
    let size = batches([0]).len();
    let in_batch = |number: usize| flipped(batches(0..3), number * size + 100);
    let at = |number: usize| format!("is damaged at position {}", number * size);
    refused(&at(1), |kafka| kafka.segment(0, in_batch(1)));
    refused(&at(1), |kafka| {
        kafka.segment(0, [batches([0]), vec![0; size], batches([2])].concat());
    });
    for (name, content) in [
        (".kafka_cleanshutdown", ""),
        ("recovery-point-offset-checkpoint", "0\n1\nt 0 3\n"),
        (&file("t-0", 3, "log"), ""),
    ] {
        refused(&at(2), |kafka| {
            kafka.segment(0, in_batch(2));
            kafka.write(name, content);
        });
    }
    refused("end at offset 3, and were synced up to 4", |kafka| {
        kafka.write("recovery-point-offset-checkpoint", "0\n1\nt 0 4\n");
    });
    let overlap = "end at offset 3, and the next segment starts at 2";
    refused(overlap, |kafka| kafka.segment(2, batches([2])));
    refused("log.swap is damaged", |kafka| {
        kafka.write(&file("t-0", 0, "log.swap"), in_batch(2));
    });
}

#[test]
fn metadata_that_cannot_be_used() {
    refused("add --metadata-log-dir", |kafka| {
        let log = kafka.path("__cluster_metadata-0");
        kafka.fs().remove_directory(&log).unwrap();
    });
    refused("is damaged at position 0", |kafka| {
        let whole = metadata_segment(0, &kafka.log);
        kafka.write(METADATA_SEGMENT, flipped(whole, 70));
    });
    refused("the metadata from offset 3 is missing", |kafka| {
        kafka.write(&file("__cluster_metadata-0", 9, "log"), "");
    });
    refused("record type 99 needs a newer Skidway", |kafka| {
        kafka.record(vec![1, 99, 0, 0]);
    });
    refused("version 1 of record type 4 needs a newer", |kafka| {
        kafka.record(vec![1, kind::CONFIG, 1, 0]);
    });
    refused("migration from ZooKeeper is unfinished", |kafka| {
        kafka.record(framed(kind::ZOOKEEPER_MIGRATION, &1_i8));
    });
    refused("is of an unknown kind", |kafka| {
        kafka.record(framed(kind::ACL, &AclRecord::default()));
    });
    refused("Topic name is invalid", |kafka| kafka.add_topic("a b", &[]));
}
