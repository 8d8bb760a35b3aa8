mod cluster;
mod defaults;
mod groups;
mod histories;
mod safety;

use std::collections::BTreeMap;

use super::*;
use crate::config::{BrokerConfig, settings};
use crate::ids::{NodeId, ProducerId};
use crate::protocol::ErrorCode;

impl Image {
    pub fn reserve_producer_ids(&self) -> (Vec<Record>, std::ops::Range<ProducerId>) {
        self.reserve_producer_ids_from(ProducerId::ZERO)
    }
}

fn empty(given: &[(&str, &str)]) -> Change {
    let (config, _) = BrokerConfig::new(&settings(given)).unwrap();
    Change::new(&Image::new("cluster", &config))
}

fn new_topic(name: &str, partition_count: i32) -> NewTopic {
    NewTopic {
        partition_count,
        ..NewTopic::with_defaults(name)
    }
}

fn edit<'a>(name: &'a str, operation: Operation, value: &'a str) -> [Edit<'a>; 1] {
    [Edit {
        name,
        operation,
        value: Some(value),
    }]
}

fn set(change: &mut Change, resource: Resource, name: &str, value: &str) -> Result<(), Refusal> {
    change.edit_settings(resource, &edit(name, Operation::Set, value))
}

fn code<T>(outcome: Result<T, Refusal>) -> ErrorCode {
    outcome.err().map_or(ErrorCode::NONE, |it| it.code)
}

#[test]
fn the_partition_limit_counts_earlier_items_and_spares_the_offsets_topic() {
    let mut change = empty(&[("skidway.max.partitions", "10")]);
    let first = change.create_topic(new_topic("a", 6)).unwrap();
    for count in [5, i32::MAX] {
        let refused = change.create_topic(new_topic("b", count));
        assert_eq!(code(refused), ErrorCode::POLICY_VIOLATION);
    }
    let refused = change.create_partitions("a", 11, None);
    assert_eq!(code(refused), ErrorCode::POLICY_VIOLATION);
    change.delete_topic(first.id).unwrap();
    assert_eq!(change.create_topic(new_topic("b", 10)).unwrap().spread, 6);

    let offsets = change.create_topic(new_topic(OFFSETS_TOPIC, -1)).unwrap();
    assert_eq!(offsets.partitions.len(), 50);
    assert_eq!(offsets.partitions[49].replicas, [0]);
    assert!(offsets.config.compact && !offsets.config.delete);
    let refused = change.delete_topic(offsets.id);
    assert_eq!(code(refused), ErrorCode::INVALID_REQUEST);
    let refused = change.create_partitions(OFFSETS_TOPIC, 51, None);
    assert_eq!(code(refused), ErrorCode::INVALID_REQUEST);
    assert_eq!(change.into_records().len(), 4);
}

#[test]
fn a_name_collides_only_while_its_twin_exists() {
    let mut change = empty(&[]);
    let twin = change.create_topic(new_topic("a.b", 1)).unwrap();
    for name in ["a_b", "..consumer.offsets"] {
        let refused = change.create_topic(new_topic(name, 1));
        assert_eq!(code(refused), ErrorCode::INVALID_TOPIC_EXCEPTION);
    }
    change.delete_topic(twin.id).unwrap();
    assert!(change.image().was_deleted(twin.id));
    change.create_topic(new_topic("a_b", 1)).unwrap();
}

#[test]
fn broker_defaults_reach_the_topics_that_have_no_value_of_their_own() {
    let mut change = empty(&[
        ("log.retention.hours", "1"),
        ("log.cleanup.policy", "compact"),
    ]);
    change.create_topic(new_topic("plain", 1)).unwrap();
    change.create_topic(new_topic("own", 1)).unwrap();
    let retention = |change: &Change| {
        ["plain", "own"].map(|name| change.image().topic(name).unwrap().config.retention_ms)
    };
    set(&mut change, Resource::Topic("own"), "retention.ms", "1").unwrap();
    assert_eq!(retention(&change), [3_600_000, 1]);
    let own_node = Resource::Broker(Some(NodeId(0)));
    set(&mut change, own_node, "log.retention.ms", "3").unwrap();
    set(&mut change, Resource::Broker(None), "log.retention.ms", "2").unwrap();
    assert_eq!(retention(&change), [3, 1]);
    change.replace_settings(own_node, &[]).unwrap();
    assert_eq!(retention(&change), [2, 1]);

    let own = Resource::Topic("own");
    let append = edit("cleanup.policy", Operation::Append, "delete");
    change.edit_settings(own, &append).unwrap();
    let overrides = &change.image().topic("own").unwrap().overrides;
    assert_eq!(overrides["cleanup.policy"], "compact,delete");
}

#[test]
fn a_policy_can_be_empty_but_has_no_empty_item() {
    let mut change = empty(&[]);
    change.create_topic(new_topic("a", 1)).unwrap();
    let mut apply = |operation, value| {
        let edits = edit("cleanup.policy", operation, value);
        (change.edit_settings(Resource::Topic("a"), &edits))
            .map(|()| change.image().topic("a").unwrap().overrides["cleanup.policy"].clone())
            .map_err(|refusal| refusal.code)
    };
    let invalid = Err(ErrorCode::INVALID_CONFIG);
    assert_eq!(apply(Operation::Append, ""), invalid);
    assert_eq!(apply(Operation::Set, "delete,"), invalid);
    assert_eq!(apply(Operation::Subtract, "delete"), Ok("".into()));
    assert_eq!(apply(Operation::Append, "compact"), Ok("compact".into()));
}

#[test]
fn a_list_cannot_grow_beyond_what_an_answer_can_carry() {
    let mut change = empty(&[]);
    change.create_topic(new_topic("a", 1)).unwrap();
    let mut append = |item: &str| {
        let item = format!("0:{}", item.repeat(20_000));
        let name = "leader.replication.throttled.replicas";
        code(change.edit_settings(Resource::Topic("a"), &edit(name, Operation::Append, &item)))
    };
    assert_eq!(append("1"), ErrorCode::NONE);
    assert_eq!(append("2"), ErrorCode::INVALID_CONFIG);
}

#[test]
fn records_and_snapshots_both_rebuild_the_image() {
    let contents = |image: &Image| {
        let mut topics = BTreeMap::new();
        for mut topic in image.topics().map(|topic| Topic::clone(topic)) {
            topic.spread = 0;
            topics.insert(topic.name.clone(), topic);
        }
        let producer_ids = image.reserve_producer_ids().1;
        (topics, producer_ids, image.partition_count)
    };
    for seed in 0..20 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut change = empty(&[]);
        let mut spreads = BTreeMap::new();
        for _ in 0..100 {
            let name = random.u8(0..8).to_string();
            let number = random.u8(..).to_string();
            let id = change.image().topic(&name).map(|topic| topic.id);
            let (topic, cluster) = (Resource::Topic(&name), Resource::Broker(None));
            // Many of these are refused, which must leave no trace.
            match random.u8(0..8) {
                0 | 1 => drop(change.create_topic(new_topic(&name, random.i32(0..4)))),
                2 => drop(change.delete_topic(id.unwrap_or_default())),
                3 => drop(change.create_partitions(&name, random.i32(0..8), None)),
                4 => drop(set(&mut change, topic, "segment.ms", &number)),
                5 => drop(set(&mut change, cluster, "log.roll.ms", &number)),
                6 => (change.image().raise_leader_epochs().into_iter())
                    .for_each(|record| change.push(record)),
                _ => change.push(change.image().reserve_producer_ids().0.remove(0)),
            }
            for topic in change.image().topics() {
                let first = *spreads.entry(topic.id).or_insert(topic.spread);
                assert_eq!(first, topic.spread, "seed {seed}");
            }
        }
        let live = change.image().clone();
        for records in [change.into_records(), live.snapshot()] {
            let mut rebuilt = empty(&[]).image;
            records.iter().for_each(|record| rebuilt.apply(record));
            assert_eq!(contents(&rebuilt), contents(&live), "seed {seed}");
        }
    }
}

#[test]
fn the_stored_form_stays_readable() {
    let stored = r#"[
        {"topic_created":{"id":"00000000-0000-0000-0000-000000000007","name":"a","overrides":{},"from_a_later_build":1,
            "partitions":[{"leader":0,"leader_epoch":4,"replicas":[0],"isr":[0]}]}},
        {"partitions_added":{"id":"00000000-0000-0000-0000-000000000007",
            "partitions":[{"leader":0,"leader_epoch":0,"replicas":[0],"isr":[0]}]}},
        {"topic_settings_replaced":{"id":"00000000-0000-0000-0000-000000000007","overrides":{"segment.ms":"5"}}},
        {"broker_settings_replaced":{"node":null,"settings":{"log.retention.ms":"6"}}},
        {"producer_ids_reserved":{"end":2000}},
        {"leader_epochs_raised":{"leader":0}},
        {"topic_deleted":{"id":"00000000-0000-0000-0000-000000000008"}}]"#;
    let mut image = empty(&[]).image;
    for record in serde_json::from_str::<Vec<Record>>(stored).unwrap() {
        image.apply(&record);
    }
    let topic = image.topic("a").unwrap();
    let epochs = topic.partitions.iter().map(|state| state.leader_epoch);
    assert_eq!(Vec::from_iter(epochs), [5, 1]);
    assert_eq!((topic.config.segment_ms, topic.config.retention_ms), (5, 6));
    let (_, ids) = image.reserve_producer_ids();
    assert_eq!(ids, ProducerId(2000)..ProducerId(3000));
}
