//! No record goes that Kafka might have kept.

use super::{Directory, NOW_MS, batch_of, file};
use crate::config::{self, Settings};
use crate::tools::adopt::kraft::records::{BROKER_RESOURCE, GROUP_RESOURCE};

const FOR_EVER: [(&str, &str); 3] = [
    ("cleanup.policy", "delete"),
    ("retention.bytes", "-1"),
    ("retention.ms", "-1"),
];

fn own_settings(kafka: &Directory, topic: &str) -> Settings {
    kafka.image().topic(topic).unwrap().overrides.clone()
}

#[test]
fn the_files_defaults_hold_however_the_broker_is_started() {
    let mut kafka = Directory::new();
    kafka.configure(&[
        ("log.retention.hours", "1"),
        ("log.retention.minutes", "-5"),
        ("log.cleanup.policy", "compact, delete"),
        ("log.cleaner.delete.retention.ms", "86400000"),
        ("log.retention.bytes", "1"),
        ("offsets.retention.minutes", "99999"),
    ]);
    kafka.set(BROKER_RESOURCE, "", "log.retention.bytes", "2");
    kafka.set(BROKER_RESOURCE, "7", "log.retention.bytes", "3");
    kafka.set(BROKER_RESOURCE, "7", "ssl.key.password", "hidden");
    let printed = kafka.adopt().unwrap();
    for text in [
        ": log.cleanup.policy=compact,delete, log.retention.ms=-1\n",
        "dynamic settings: ssl.key.password\n",
        "given them too: offsets.retention.minutes\n",
    ] {
        assert!(printed.contains(text), "{printed}");
    }
    let image = kafka.image();
    let config = &image.topic("t").unwrap().config;
    let found = (config.compact, config.retention_ms, config.retention_bytes);
    assert_eq!(found, (true, -1, 3));
    assert_eq!(image.broker_layers().cluster.len(), 3);
    assert_eq!(own_settings(&kafka, "t"), Settings::new());
}

#[test]
fn without_the_file_a_topic_that_depends_on_it_keeps_its_records() {
    const DELETE: (&str, &str) = ("cleanup.policy", "delete");
    const COMPACT: (&str, &str) = ("cleanup.policy", "compact");
    const NO_POLICY: (&str, &str) = ("cleanup.policy", "");
    const CENTURY_LAG: (&str, &str) = ("min.compaction.lag.ms", "3153600000000");
    let cases: [(&str, &[_], &[_]); 7] = [
        ("plain", &[], &[("retention.ms", "-1")]),
        ("timed", &[("retention.ms", "5")], &[NO_POLICY]),
        ("sized", &[("retention.bytes", "5")], &[NO_POLICY]),
        ("deleting", &[DELETE], &[("retention.ms", "-1")]),
        ("explicit", &[DELETE, ("retention.ms", "5")], &[]),
        ("table", &[COMPACT], &[CENTURY_LAG]),
        ("__consumer_offsets", &[COMPACT], &[]),
    ];
    let mut kafka = Directory::new();
    kafka.server_properties = None;
    for (name, own, _) in cases {
        kafka.add_topic(name, own);
    }
    let printed = kafka.adopt().unwrap();
    assert!(printed.contains("kept for ever by retention.ms=-1: deleting, plain, t\n"));
    for (name, own, added) in cases {
        let expected = config::settings(&[own, added].concat());
        assert_eq!(own_settings(&kafka, name), expected, "{name}");
    }
}

#[test]
fn an_unreadable_setting_keeps_its_topics_records() {
    let mut kafka = Directory::new();
    kafka.add_topic("bad", &[("retention.ms", "soon")]);
    kafka.add_topic("newer", &[("retention.ms", "5"), ("legal.hold", "true")]);
    let older = [("message.format.version", "3.0"), ("segment.bytes", "14")];
    kafka.add_topic("older", &older);
    let printed = kafka.adopt().unwrap();
    assert!(printed.contains("Unknown topic config name: legal.hold"));
    assert!(
        printed.contains("retention.ms=-1: bad, newer\n"),
        "{printed}"
    );
    for name in ["bad", "newer"] {
        assert_eq!(own_settings(&kafka, name), config::settings(&FOR_EVER));
    }
    let raised = config::settings(&[("segment.bytes", "1048576")]);
    assert_eq!(own_settings(&kafka, "older"), raised);
}

#[test]
fn an_unreadable_default_is_an_unknown_one() {
    let mut kafka = Directory::new();
    kafka.set(BROKER_RESOURCE, "", "log.retention.ms", "${a:b}");
    kafka.adopt().unwrap();
    assert_eq!(own_settings(&kafka, "t"), config::settings(&FOR_EVER[2..]));
}

#[test]
fn without_metadata_the_directories_are_the_topics() {
    let mut kafka = Directory::new();
    kafka.uses_metadata = false;
    kafka.write("meta.properties", "version=0\ncluster.id=c\nbroker.id=7\n");
    kafka.write(&file("__consumer_offsets-0", 0, "log"), "");
    assert!(kafka.adopt().unwrap().contains("retention.ms=-1: t\n"));
    assert_eq!(own_settings(&kafka, "t"), config::settings(&FOR_EVER));
    let image = kafka.image();
    assert_eq!(image.topic("t").unwrap().id, super::topic_id("t"));
    assert!(image.topic("__consumer_offsets").unwrap().config.compact);
    assert_eq!(image.reserve_producer_ids().1.start, 1 << 32);
    assert_eq!(kafka.offsets("t-0"), [0, 1, 2]);
}

#[test]
fn records_that_a_default_would_delete_at_once_are_named() {
    const MONTH_MS: i64 = 30 * 24 * 60 * 60 * 1000;
    let mut kafka = Directory::new();
    let limit = ("retention.ms", "5");
    let topics: [(&str, &[_]); 4] = [
        ("explicit", &[("cleanup.policy", "delete"), limit]),
        ("kept", &[("retention.ms", "-1")]),
        ("plain", &[]),
        ("timed", &[limit]),
    ];
    for (name, own) in topics {
        kafka.add_topic(name, own);
        let old = batch_of(0, |builder| builder.push(NOW_MS - MONTH_MS, None, None));
        kafka.write(&file(&format!("{name}-0"), 0, "log"), old);
    }
    let printed = kafka.adopt().unwrap();
    assert!(printed.ends_with("from: plain-0, timed-0\n"), "{printed}");
}

#[test]
fn a_groups_settings_are_carried_both_ways_or_named() {
    let mut kafka = Directory::new();
    let carried = [
        ("share.auto.offset.reset", "earliest"),
        ("streams.num.standby.replicas", "3"),
    ];
    for (name, value) in carried
        .into_iter()
        .chain([("streams.num.warmup.replicas", "1")])
    {
        kafka.set(GROUP_RESOURCE, "g", name, value);
    }
    let printed = kafka.adopt().unwrap();
    for text in [
        "settings of groups: streams.num.warmup.replicas of g\n",
        "those that Kafka had: streams.num.standby.replicas of g\n",
    ] {
        assert!(printed.contains(text), "{printed}");
    }
    kafka.release(&kafka.image()).unwrap();
    let log = kafka.path("__cluster_metadata-0");
    let metadata = crate::tools::adopt::kraft::read(kafka.fs(), &log).unwrap();
    assert_eq!(
        metadata.settings_of(GROUP_RESOURCE, "g"),
        config::settings(&carried)
    );
}
