//! What becomes of the records that a group gives up.

use kafka_protocol::messages::UpdateFeaturesRequest;
use kafka_protocol::messages::update_features_request::FeatureUpdateKey;

use super::member::{ACCEPT, Member, REJECT, configure, progress};
use super::{EARLIEST, SETTINGS};
use crate::support::client::text;
use crate::support::cluster::Cluster;
use crate::support::{Batch, Broker, Client, Record, wait_for, wait_until};

const LETTERS: [(&str, &str); 3] = [
    EARLIEST,
    ("errors.deadletterqueue.copy.record.enable", "true"),
    ("errors.deadletterqueue.topic.name", "dlq.jobs"),
];
const ENABLE: &str = "errors.deadletterqueue.group.enable";
const UNSUPPORTED_VERSION: i16 = 35;

#[test]
fn a_rejected_record_is_kept_until_its_dead_letter_is_stored() {
    let mut broker = Broker::start_with(&SETTINGS);
    let mut client = broker.client();
    configure(&mut client, &LETTERS);
    let topic = client.new_topic(1, &[]);
    let dead = client.create_topic("dlq.jobs", 1, &[]);
    let records = [Record::keyed("k", "bad"), Record::new("good")];
    client.produce(&topic.partition(0), &Batch::new(&records));
    let mut member = Member::join(broker.client(), &topic);
    assert_eq!(member.receive().len(), 2);
    assert_eq!(member.answer(0, 0, &[REJECT, ACCEPT]), Ok(()));
    broker.wait_for_log("set errors.deadletterqueue.group.enable=true on the topic dlq.jobs");
    assert_eq!(progress(&mut client, &topic), [0]);

    broker.kill_and_restart();
    let mut client = broker.client();
    client.set_topic_config(&dead, ENABLE, "true");
    wait_until("the group moves on without a member", || {
        progress(&mut client, &topic) == [2]
    });
    assert_eq!(client.read_values(&dead.partition(0)), ["bad"]);
    assert_eq!(Member::new(broker.client(), &topic).poll(0), []);
}

/// There are three leaders and two coordinators, so one leader must be told by another node.
#[test]
fn new_leaders_are_told_of_the_letters_that_wait() {
    let mut cluster = Cluster::start(3, &SETTINGS);
    configure(&mut cluster.client(0), &LETTERS);
    let lone = ("min.insync.replicas", "1");
    // Its creation also shows that every node has the group's settings.
    let topic = cluster.new_topic(&[&[0], &[1], &[2]], &[lone]);
    wait_for("the group's coordinator is found", || {
        (0..3).find(|&id| Member::new(cluster.client(id), &topic).beat(0) == 0)
    });
    for id in 0..3 {
        (cluster.client(id)).produce(&topic.partition(id), &Batch::of(["bad"]));
        let mut member = Member::new(cluster.client(id), &topic);
        assert_eq!(member.receive().len(), 1);
        assert_eq!(member.answer(id, 0, &[REJECT]), Ok(()));
    }
    (0..3).for_each(|id| cluster.kill(id));
    cluster.start_all();
    let mut client = cluster.client(0);
    assert_eq!(progress(&mut client, &topic), [0; 3]);
    client.create_topic("dlq.jobs", 1, &[lone, (ENABLE, "true")]);
    wait_until("the group moves on without a member", || {
        progress(&mut client, &topic) == [1; 3]
    });
}

fn set_level(client: &mut Client, level: i16, upgrade_type: i8) {
    let update = FeatureUpdateKey::default()
        .with_feature(text("share.version"))
        .with_max_version_level(level)
        .with_upgrade_type(upgrade_type);
    let request = UpdateFeaturesRequest::default().with_feature_updates(vec![update]);
    assert_eq!(client.call(2, &request).error_code, 0);
}

#[test]
fn level_1_has_no_dead_letters_and_level_0_no_share_groups() {
    let (up, down) = (1, 2);
    let broker = Broker::start_with(&SETTINGS);
    let mut client = broker.client();
    configure(&mut client, &LETTERS);
    let topic = client.new_topic(1, &[]);
    let dead = client.create_topic("dlq.jobs", 1, &[(ENABLE, "true")]);
    client.produce(&topic.partition(0), &Batch::of(["first", "second"]));
    set_level(&mut client, 1, down);
    let mut member = Member::join(broker.client(), &topic);
    assert_eq!(member.receive().len(), 2);
    assert_eq!(member.answer(0, 0, &[REJECT]), Ok(()));
    assert_eq!(progress(&mut client, &topic), [1]);

    set_level(&mut client, 0, down);
    assert_eq!([member.beat(0), member.open()], [UNSUPPORTED_VERSION; 2]);
    drop(member);

    set_level(&mut client, 2, up);
    let mut member = Member::join(broker.client(), &topic);
    assert_eq!(member.receive(), [(0, 1, 2)]);
    assert_eq!(member.answer(0, 1, &[REJECT]), Ok(()));
    wait_until("the group moves on", || {
        progress(&mut client, &topic) == [2]
    });
    assert_eq!(client.read_values(&dead.partition(0)), ["second"]);
}
