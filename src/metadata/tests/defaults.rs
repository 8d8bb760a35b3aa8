//! How a cluster comes to one value for each shared setting.

use super::*;

const VOTERS: (&str, &str) = ("controller.quorum.voters", "0@one:1,1@two:1");
const FOR_EVER: (&str, &str) = ("log.retention.hours", "-1");

fn node(id: i32, given: &[(&str, &str)]) -> Broker {
    let (config, _) = BrokerConfig::new(&settings(given)).unwrap();
    Broker {
        id: NodeId(id),
        ..Broker::local(&config)
    }
}

/// As node 0 sees it, which itself would keep records for an hour.
fn founded(given: [&[(&str, &str)]; 3]) -> Change {
    let mut change = empty(&[VOTERS, ("log.retention.hours", "1")]);
    let others = [node(1, given[1]), node(2, given[2])];
    change.found_cluster(node(0, given[0]), others.into_iter());
    change.create_topic(new_topic("t", 1)).unwrap();
    change
}

fn restart(change: &mut Change, broker: Broker) {
    change.register(broker, Startup::default());
    change.agree_on_defaults();
}

fn retention(change: &Change) -> i64 {
    change.image().topic("t").unwrap().config.retention_ms
}

#[test]
fn voters_that_have_not_registered_get_replicas_unless_a_setting_says_otherwise() {
    let one = [("default.replication.factor", "1")];
    let lax = [("min.insync.replicas", "1")];
    for (given, expected) in [(&[][..], (3, 2)), (&one, (1, 1)), (&lax, (3, 1))] {
        let mut change = founded([given; 3]);
        let topic = change.image().topic("t").unwrap();
        let state = &topic.partitions[0];
        assert_eq!((state.replicas.len(), topic.min_isr(state)), expected);
        let offsets = change.create_topic(new_topic(OFFSETS_TOPIC, -1)).unwrap();
        assert_eq!(offsets.partitions[0].replicas.len(), 3);
    }
}

#[test]
fn the_first_value_is_the_one_that_keeps_most_or_else_the_commonest() {
    let stamps = ("log.message.timestamp.type", "LogAppendTime");
    let short = ("offsets.retention.minutes", "1");
    let change = founded([&[short], &[stamps, short], &[stamps, FOR_EVER]]);
    let restored = change.image().restored(&change.image().snapshot());
    for image in [change.image(), &restored] {
        let config = &image.topic("t").unwrap().config;
        assert_eq!((config.retention_ms, config.log_append_time), (-1, true));
        assert_eq!(image.config().offsets_retention_minutes, 10080);
        assert_eq!(image.differing_settings().len(), 3);
    }
}

#[test]
fn a_founder_with_topics_keeps_its_own_values() {
    let mut change = empty(&[]);
    change.create_topic(new_topic("t", 1)).unwrap();
    let alone = change.image().snapshot();
    let mut change = Change::new(&empty(&[VOTERS]).image().restored(&alone));
    let founder = node(0, &[("log.cleanup.policy", "compact")]);
    change.found_cluster(founder, [node(1, &[]), node(2, &[])].into_iter());
    assert!(!change.image().topic("t").unwrap().config.delete);
}

#[test]
fn a_value_for_one_node_counts_once_every_node_has_it() {
    let mut change = founded([&[FOR_EVER]; 3]);
    for (node, value, expected) in [(0, "5", -1), (1, "5", -1), (-1, "7", 7), (2, "5", 5)] {
        let resource = Resource::Broker((node >= 0).then_some(NodeId(node)));
        set(&mut change, resource, "log.retention.ms", value).unwrap();
        assert_eq!(retention(&change), expected);
    }
}

#[test]
fn after_an_upgrade_nothing_is_deleted_on_the_word_of_the_first_node() {
    let mut change = empty(&[VOTERS]);
    for id in 0..3 {
        let of_format_1 = Broker {
            settings: None,
            ..node(id, &[])
        };
        change.register(of_format_1, Startup::default());
        change.unfence(NodeId(id));
    }
    change.create_topic(new_topic("t", 1)).unwrap();
    for (id, ms, expected) in [(0, "5", -1), (1, "6", 6), (2, "9", 9), (2, "10", 9)] {
        restart(&mut change, node(id, &[("log.retention.ms", ms)]));
        assert_eq!(retention(&change), expected);
    }
}
