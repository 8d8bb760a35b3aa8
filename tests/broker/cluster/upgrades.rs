//! Feature levels, and rolling a cluster from one to the next.

use std::fs;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::update_features_request::FeatureUpdateKey;
use kafka_protocol::messages::{
    ApiVersionsRequest, ConsumerGroupHeartbeatRequest, UpdateFeaturesRequest,
};

use super::copies::leader;
use crate::support::client::text;
use crate::support::cluster::Cluster;
use crate::support::requests::{PRODUCE_VERSION, SolePartition, outcome};
use crate::support::{Batch, Broker, Client, Partition, wait_until};

const SKIDWAY: &str = "skidway.version";
const GROUP: &str = "group.version";
const UPGRADE: i8 = 1;
const DOWNGRADE: i8 = 2;

/// The epoch of the levels, and this feature's.
fn level(client: &mut Client, feature: &str) -> (i64, i16) {
    let request = ApiVersionsRequest::default()
        .with_client_software_name(text("test"))
        .with_client_software_version(text("1"));
    let answer = client.call(4, &request);
    let found = (answer.finalized_features.iter()).find(|it| it.name == *feature);
    let level = found.map_or(0, |it| it.max_version_level);
    (answer.finalized_features_epoch, level)
}

fn request(updates: &[(&str, i16, i8)]) -> UpdateFeaturesRequest {
    let updates = updates.iter().map(|&(feature, level, kind)| {
        FeatureUpdateKey::default()
            .with_feature(text(feature))
            .with_max_version_level(level)
            .with_upgrade_type(kind)
    });
    UpdateFeaturesRequest::default().with_feature_updates(updates.collect())
}

#[track_caller]
fn assert_refused(client: &mut Client, updates: &[(&str, i16, i8)], cause: &str) {
    let answer = client.call(2, &request(updates));
    let refused = Err(ResponseError::InvalidUpdateVersion);
    assert_eq!(outcome(answer.error_code), refused);
    let message = answer.error_message.unwrap();
    assert!(message.contains(cause), "{message}");
}

/// An idempotent producer, so that a retry at a new leader is stored once.
struct Producer {
    id: i64,
    partition: Partition,
    values: Vec<String>,
}

impl Producer {
    fn write(&mut self, cluster: &Cluster) {
        let sequence = self.values.len() as i32;
        let batch = Batch::of([sequence.to_string()]).sequenced(self.id, 0, sequence);
        let request = self.partition.produce_request(-1, &batch);
        wait_until("the batch is acknowledged", || {
            let answer = leader(cluster, &self.partition).call(PRODUCE_VERSION, &request);
            answer.sole().error_code == 0
        });
        self.values.push(sequence.to_string());
    }
}

#[test]
fn an_upgrade_rolls_across_a_level_under_writes() {
    let mut cluster = Cluster::start(3, &[("skidway.version.max", "1")]);
    let partition = cluster.new_topic(&[&[0, 1, 2]], &[]).partition(0);
    let mut producer = Producer {
        id: cluster.client(0).new_producer_id(),
        partition: partition.clone(),
        values: Vec::new(),
    };
    let raise = [(SKIDWAY, 2, UPGRADE)];
    for id in 0..3 {
        producer.write(&cluster);
        cluster.node(id).terminate();
        producer.write(&cluster);
        let cause = format!("node {id} supports only 1 to 1");
        assert_refused(&mut cluster.any_node().client(), &raise, &cause);
        cluster.node(id).set("skidway.version.max", "2");
        cluster.start_nodes(&[id]);
        producer.write(&cluster);
        cluster.wait_for_isr(&partition, &[0, 1, 2]);
    }
    let client = &mut cluster.client(0);
    assert_refused(client, &[(GROUP, 0, DOWNGRADE)], "needs skidway.version 2");
    let rehearsal = request(&raise).with_validate_only(true);
    assert_eq!(client.call(2, &rehearsal).error_code, 0);
    assert_eq!(level(client, SKIDWAY), (0, 1));
    let log = cluster.node(0).data_dir().join("skidway-quorum.log");
    let has_new_record = || {
        fs::read_to_string(&log)
            .unwrap()
            .contains("features_finalized")
    };
    assert!(!has_new_record());

    assert_eq!(client.call(2, &request(&raise)).error_code, 0);
    assert!(has_new_record());
    for id in 0..3 {
        producer.write(&cluster);
        wait_until("the node has the level", || {
            level(&mut cluster.client(id), SKIDWAY) == (1, 2)
        });
    }
    assert_refused(client, &[(SKIDWAY, 1, DOWNGRADE)], "a lower level lacks");

    cluster.node(2).terminate();
    cluster.node(2).set("skidway.version.max", "1");
    let cause = "skidway.version is at level 2, and node 2 supports only 1 to 1";
    super::formation::assert_refused(cluster.node(2), cause);
    let stored = leader(&cluster, &partition).read_values(&partition);
    assert_eq!(stored, producer.values);
}

#[test]
fn a_new_cluster_starts_at_the_highest_level() {
    let cluster = Cluster::start(3, &[]);
    assert_eq!(level(&mut cluster.client(1), SKIDWAY), (1, 2));
}

#[test]
fn the_level_of_groups_turns_the_consumer_protocol_off_and_on() {
    let is_served = |broker: &Broker| {
        let heartbeat = ConsumerGroupHeartbeatRequest::default();
        let code = broker.client().call(0, &heartbeat).error_code;
        outcome(code) != Err(ResponseError::UnsupportedVersion)
    };
    let mut broker = Broker::start();
    let client = &mut broker.client();
    assert_refused(client, &[(GROUP, 0, UPGRADE)], "that is a downgrade");
    let both = [(GROUP, 0, DOWNGRADE), ("unheard.version", 1, UPGRADE)];
    assert_refused(client, &both, "no node has that feature");
    assert!(is_served(&broker));

    assert_eq!(client.call(2, &request(&both[..1])).error_code, 0);
    broker.restart();
    assert_eq!(level(&mut broker.client(), GROUP), (1, 0));
    assert!(!is_served(&broker));

    let answer = broker.client().call(1, &request(&[(GROUP, 1, UPGRADE)]));
    assert_eq!(answer.results[0].feature, *GROUP);
    assert_eq!(level(&mut broker.client(), GROUP), (2, 1));
    assert!(is_served(&broker));
}
