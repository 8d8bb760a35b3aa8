//! Reading Kafka's metadata.

use super::{Directory, METADATA_SEGMENT, NODE, NOW_MS, file, metadata_segment, setting, topic_id};
use crate::ids::{NodeId, Offset, ProducerId};
use crate::tools::adopt::kraft::records::{
    PartitionChangeRecord, ProducerIdsRecord, QuotaEntity, QuotaRecord, TOPIC_RESOURCE, framed,
    kind,
};
use crate::tools::adopt::kraft::write::{snapshot, snapshot_name};

fn retention(ms: &str) -> Vec<u8> {
    setting(TOPIC_RESOURCE, "t", "retention.ms", ms)
}

fn adopted_retention(kafka: &Directory) -> i64 {
    kafka.adopt().unwrap();
    kafka.image().topic("t").unwrap().config.retention_ms
}

#[test]
fn only_a_transaction_that_ended_counts() {
    for (ending, expected) in [(kind::END, 2), (kind::ABORT, 1), (kind::NO_OP, 1)] {
        let mut kafka = Directory::new();
        for (ms, kind) in [("1", kind::BEGIN), ("2", ending)] {
            kafka.record(retention(ms));
            kafka.record(vec![1, kind, 0, 0]);
        }
        assert_eq!(adopted_retention(&kafka), expected);
    }
}

#[test]
fn the_log_goes_on_from_the_newest_sound_snapshot() {
    let snapshotted = |cut: usize| {
        let mut kafka = Directory::new();
        kafka.record(retention("1"));
        // It differs from the log, to show which of them was read.
        let values = [&kafka.log[..], &[retention("2")]].concat();
        let bytes = snapshot(&values, None, NOW_MS);
        let name = format!("__cluster_metadata-0/{}", snapshot_name(Offset(4)));
        kafka.write(&name, &bytes[..bytes.len() - cut]);
        kafka.set(TOPIC_RESOURCE, "t", "segment.ms", "5");
        kafka
    };
    let kafka = snapshotted(0);
    assert_eq!(adopted_retention(&kafka), 2);
    assert_eq!(kafka.image().topic("t").unwrap().config.segment_ms, 5);
    assert_eq!(adopted_retention(&snapshotted(1)), 1);

    let kafka = snapshotted(1);
    kafka.fs().remove(&kafka.path(METADATA_SEGMENT)).unwrap();
    let rest = metadata_segment(4, &kafka.log[4..]);
    kafka.write(&file("__cluster_metadata-0", 4, "log"), rest);
    kafka.assert_refused(Directory::adopt, "it has no footer");
}

#[test]
fn an_unfinished_last_change_is_left_out() {
    let mut kafka = Directory::new();
    kafka.record(retention("1"));
    kafka.record(retention("2"));
    let whole = kafka.read(METADATA_SEGMENT).unwrap();
    kafka.write(METADATA_SEGMENT, &whole[..whole.len() - 3]);
    assert_eq!(adopted_retention(&kafka), 1);
}

#[test]
fn epochs_producer_ids_and_deletions_are_followed() {
    let mut kafka = Directory::new();
    for leader in [NodeId::NONE, NodeId(-2), NODE] {
        let change = PartitionChangeRecord {
            topic: topic_id("t"),
            leader,
            ..PartitionChangeRecord::default()
        };
        kafka.record(framed(kind::PARTITION_CHANGE, &change));
    }
    let ids = ProducerIdsRecord {
        next: ProducerId(3000),
        ..ProducerIdsRecord::default()
    };
    kafka.record(framed(kind::PRODUCER_IDS, &ids));
    kafka.record(framed(kind::REGISTER_BROKER, &8));
    kafka.record(framed(kind::UNREGISTER_BROKER, &8));
    for name in ["gone", "reborn"] {
        kafka.add_topic(name, &[("retention.ms", "1")]);
        kafka.record(framed(kind::REMOVE_TOPIC, &topic_id(name)));
    }
    kafka.add_topic("reborn", &[]);

    let printed = kafka.adopt().unwrap();
    assert!(printed.contains("gone-0 is a deleted topic's"), "{printed}");
    let image = kafka.image();
    assert_eq!(image.topic("t").unwrap().partitions[0].leader_epoch, 6);
    assert_eq!(image.reserve_producer_ids().1.start, 3000);
    assert!(image.topic("gone").is_none());
    assert!(image.topic("reborn").unwrap().overrides.is_empty());
}

#[test]
fn quotas_are_carried_both_ways() {
    let quota = |entity_type: &str, name: Option<&str>, key: &str| QuotaRecord {
        entity: vec![QuotaEntity {
            entity_type: entity_type.into(),
            entity_name: name.map(String::from),
        }],
        key: key.into(),
        value_bits: 1024_f64.to_bits() as i64,
        remove: false,
    };
    let kept = quota("user", None, "producer_byte_rate");
    let mut removed = quota("user", None, "consumer_byte_rate");
    let mut kafka = Directory::new();
    for record in [
        &kept,
        &removed,
        &quota("ip", Some("a.example"), "connection_creation_rate"),
    ] {
        kafka.record(framed(kind::QUOTA, record));
    }
    removed.remove = true;
    kafka.record(framed(kind::QUOTA, &removed));

    let printed = kafka.adopt().unwrap();
    assert!(
        printed.contains("not carried: \"a.example\" is not an IP"),
        "{printed}"
    );
    kafka.release(&kafka.image()).unwrap();
    let log = kafka.path("__cluster_metadata-0");
    let metadata = crate::tools::adopt::kraft::read(kafka.fs(), &log).unwrap();
    assert_eq!(Vec::from_iter(metadata.quotas.into_values()), [kept]);
}
