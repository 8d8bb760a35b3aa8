//! `transaction.version` 2: writes add their partitions, and each transaction has its own epoch.

use kafka_protocol::messages::update_features_request::FeatureUpdateKey;
use kafka_protocol::messages::write_txn_markers_request::{
    WritableTxnMarker, WritableTxnMarkerTopic,
};

use super::*;
use crate::support::Cluster;

impl Producer {
    /// Without AddPartitionsToTxn.
    fn put(&mut self, partition: &Partition, value: &str) -> Outcome<i64> {
        self.write_in(12, partition, value)
    }

    fn put_offset(&self, group: &str, partition: &Partition, offset: i64) -> Outcome {
        let request = self.offset_request(group, partition, offset);
        self.router.coordinator(GROUP, group, |client| {
            outcome(client.call(5, &request).topics[0].partitions[0].error_code)
        })
    }

    /// Gives the producer of the next transaction.
    fn bump(&self, is_commit: bool) -> Outcome<Self> {
        self.ask(|client| {
            let answer = client.call(5, &self.end_request(is_commit));
            outcome(answer.error_code).map(|()| Self {
                id: answer.producer_id,
                epoch: answer.producer_epoch,
                sequences: HashMap::new(),
                ..self.clone()
            })
        })
    }
}

/// The epoch of the features, and the level of `transaction.version`.
fn level(client: &mut Client) -> (i64, i16) {
    let request = ApiVersionsRequest::default()
        .with_client_software_name(text("test"))
        .with_client_software_version(text("1"));
    let answer = client.call(4, &request);
    let found = (answer.finalized_features.iter()).find(|it| it.name == *"transaction.version");
    let level = found.map_or(0, |it| it.max_version_level);
    (answer.finalized_features_epoch, level)
}

fn set_level(client: &mut Client, feature: &str, level: i16) {
    let update = FeatureUpdateKey::default()
        .with_feature(text(feature))
        .with_max_version_level(level)
        .with_upgrade_type(2);
    let request = UpdateFeaturesRequest::default().with_feature_updates(vec![update]);
    assert_eq!(outcome(client.call(2, &request).error_code), Ok(()));
}

#[test]
fn nothing_that_is_delayed_reaches_the_next_transaction() {
    let broker = start();
    let (router, partition, mut first) = stage(&broker, &[]);
    let group = &first.name.clone();
    first.put(&partition, "one").unwrap();
    first.put_offset(group, &partition, 1).unwrap();
    let mut second = first.bump(true).unwrap();
    assert_eq!((second.id, second.epoch), (first.id, first.epoch + 1));
    assert_eq!(first.bump(true).unwrap().epoch, second.epoch);
    assert_eq!(first.bump(false).err(), Some(InvalidTxnState));
    assert_eq!(first.put(&partition, "late"), Err(InvalidProducerEpoch));

    second.put(&partition, "aborted").unwrap();
    second.put_offset(group, &partition, 2).unwrap();
    assert_eq!(first.bump(true).err(), Some(ProducerFenced));
    let mut third = second.bump(false).unwrap();
    third.put(&partition, "three").unwrap();
    third.bump(true).unwrap();
    assert_eq!(router.committed_to(&partition, 6), "one three");
    assert_eq!(router.stable_group_offset(group, &partition), 1);

    let elsewhere = broker.client().new_partition(&[]);
    let stranger = Producer::new(router);
    let gap = stranger.produce_request(&elsewhere, "second", 1);
    let code = router.leader(&elsewhere, |client| {
        outcome(client.call(12, &gap).sole().error_code)
    });
    assert_eq!(code, Err(OutOfOrderSequenceNumber));
}

/// Getting there by requests would take 32,766 syncs, so the id's one record is changed on disk.
fn at_the_last_epoch(broker: &mut Broker, producer: &mut Producer) {
    broker.terminate();
    let segment = "__transaction_state-0/00000000000000000000.log";
    let segment = broker.data_dir().join(segment);
    let mut bytes = std::fs::read(&segment).unwrap();
    let batch = Batch::split(bytes.clone().into()).remove(0);
    let value = batch.records().remove(0).1.value.unwrap();
    // A count of headers follows the value, and a version and the producer id precede the epoch.
    let (mut changed, at) = (batch.0.to_vec(), batch.size() - 1 - value.len() + 10);
    producer.epoch = i16::MAX - 1;
    changed[at..at + 2].copy_from_slice(&producer.epoch.to_be_bytes());
    bytes[..batch.size()].copy_from_slice(&Batch(changed.into()).with_header(|_| {}).0);
    std::fs::write(&segment, bytes).unwrap();
    broker.run();
    producer.router = Router(broker.address);
}

#[test]
fn a_producer_whose_epochs_run_out_goes_on_under_a_new_id() {
    let mut broker = start_with(&[("transaction.state.log.num.partitions", "1")]);
    let (_, partition, mut old) = stage(&broker, &[]);
    at_the_last_epoch(&mut broker, &mut old);
    let group = &old.name.clone();
    old.put(&partition, "last").unwrap();
    old.put_offset(group, &partition, 1).unwrap();
    let mut new = old.bump(true).unwrap();
    assert!(new.id != old.id && new.epoch == 0);

    broker.kill_and_restart();
    let router = Router(broker.address);
    (old.router, new.router) = (router, router);
    let retried = old.bump(true).unwrap();
    assert_eq!((retried.id, retried.epoch), (new.id, 0));
    assert_eq!(old.put(&partition, "late"), Err(InvalidProducerEpoch));
    new.put(&partition, "first").unwrap();
    assert_eq!(old.bump(false).err(), Some(InvalidProducerIdMapping));
    assert_eq!(new.bump(true).unwrap().epoch, 1);
    wait_until("both are committed", || {
        router.committed_from(&partition, 0) == "last first"
    });
    assert_eq!(router.stable_group_offset(group, &partition), 1);
}

#[test]
fn the_next_transactions_first_write_waits_for_the_markers() {
    let broker = start_with(&[]);
    let (router, partition, mut producer) = stage(&broker, &[]);
    let mut client = broker.client();
    producer.put(&partition, "x").unwrap();
    // A disk that pauses for over a second makes the wait end in CONCURRENT_TRANSACTIONS.
    let at_once = (0..10).filter(|_| {
        let ended = client.send(5, &producer.end_request(true));
        producer.epoch += 1;
        producer.sequences.clear();
        let written = client.send(12, &producer.produce_request(&partition, "x", 0));
        assert_eq!(outcome(client.receive(ended).error_code), Ok(()));
        let code = client.receive(written).sole().error_code;
        producer.put(&partition, "x").unwrap();
        code == 0
    });
    assert!(at_once.count() >= 7);
    assert_eq!(router.committed_to(&partition, 20), ["x"; 10].join(" "));
}

#[test]
fn a_producer_may_mix_the_versions_while_the_level_changes() {
    let mut broker = start_with(&[]);
    let (_, partition, mut producer) = stage(&broker, &[]);
    assert_eq!(level(&mut broker.client()), (0, 2));
    producer.add(&partition).unwrap();
    producer.put(&partition, "added").unwrap();
    producer.end(true).unwrap();
    // In the same epoch, so the first transaction's marker looks like this one's.
    producer.put(&partition, "unadded").unwrap();

    set_level(&mut broker.client(), "transaction.version", 1);
    broker.kill_and_restart();
    producer.router = Router(broker.address);
    assert_eq!(level(&mut broker.client()), (1, 1));
    let mut producer = producer.bump(true).unwrap();
    producer.send(&partition, "old");
    set_level(&mut broker.client(), "transaction.version", 2);
    assert_eq!(level(&mut broker.client()), (2, 2));
    producer.commit();
    let committed = producer.router.committed_from(&partition, 0);
    assert_eq!(committed, "added unadded old");
}

#[test]
fn three_nodes_serve_it_at_either_level_and_through_a_restart() {
    let mut cluster = Cluster::start(
        3,
        &[&FEW_PARTITIONS[..], &[("skidway.version.max", "1")]].concat(),
    );
    let topic = cluster.new_topic(&[&[0, 1, 2], &[1, 2, 0], &[2, 0, 1]], &[]);
    let partitions = [0, 1, 2].map(|index| topic.partition(index));
    let mut producer = Producer::new(Router(cluster.any_node().address));
    assert_eq!(level(&mut cluster.client(0)), (0, 1));
    let write = |producer: &mut Producer, value: &str, offset| {
        for partition in &partitions {
            producer.put(partition, value).unwrap();
        }
        producer.put_offset("g", &partitions[0], offset).unwrap();
    };
    write(&mut producer, "one", 1);
    producer = producer.bump(true).unwrap();
    write(&mut producer, "two", 2);

    for id in 0..3 {
        cluster.node(id).kill();
        cluster.node(id).set("skidway.version.max", "2");
    }
    cluster.start_all();
    set_level(&mut cluster.client(0), "skidway.version", 2);
    assert_eq!(level(&mut cluster.client(0)), (1, 2));
    producer.router = Router(cluster.any_node().address);
    producer = producer.bump(true).unwrap();
    write(&mut producer, "no", 3);
    producer
        .bump(false)
        .unwrap()
        .wait_for_state("CompleteAbort");
    for partition in &partitions {
        assert_eq!(producer.router.committed_from(partition, 0), "one two");
    }
    assert_eq!(producer.router.stable_group_offset("g", &partitions[0]), 2);
}

/// The marker stands for a successor's, which the coordinator has not heard of.
#[test]
fn a_coordinator_whose_successor_may_have_ended_the_transaction_approves_no_write_alone() {
    let patient = [
        ("broker.session.timeout.ms", "60000"),
        ("replica.lag.time.max.ms", "60000"),
        ("replica.fetch.wait.max.ms", "100"),
    ];
    let mut cluster = Cluster::start(3, &[&FEW_PARTITIONS[..], &patient].concat());
    let producer = Producer::new(Router(cluster.any_node().address));
    let coordinator = producer.router.find(TRANSACTION, &producer.name).node_id.0;
    let partition = cluster.new_topic(&[&[coordinator]], &[]).partition(0);
    producer.add(&partition).unwrap();
    let topic = WritableTxnMarkerTopic::default()
        .with_name(text(&partition.topic.name))
        .with_partition_indexes(vec![0]);
    let marker = WritableTxnMarker::default()
        .with_producer_id(producer.id)
        .with_producer_epoch(producer.epoch)
        .with_coordinator_epoch(1000)
        .with_topics(vec![topic]);
    let request = WriteTxnMarkersRequest::default().with_markers(vec![marker]);
    let ended = producer.router.leader(&partition, |client| {
        outcome(client.call(1, &request).markers[0].topics[0].partitions[0].error_code)
    });
    assert_eq!(ended, Ok(()));

    let others = [1, 2].map(|step| (coordinator + step) % 3);
    others.iter().for_each(|&id| cluster.pause(id));
    let late = producer.produce_request(&partition, "late", 0);
    let answer = cluster.client(coordinator).call(11, &late).sole();
    assert_eq!(outcome(answer.error_code), Err(NotEnoughReplicas));
    others.iter().for_each(|&id| cluster.resume(id));
}
