//! Leader epochs, by which a client learns that a log may have lost its tail.

use std::fs;

use kafka_protocol::ResponseError::{self, *};
use kafka_protocol::messages::offset_for_leader_epoch_request::{
    OffsetForLeaderPartition, OffsetForLeaderTopic,
};
use kafka_protocol::messages::{BrokerId, OffsetForLeaderEpochRequest};

use crate::support::client::text;
use crate::support::requests::{FETCH_VERSION, LATEST, SolePartition, fetched_batches, outcome};
use crate::support::{Batch, Broker, Client, Partition};

/// The nearest known epoch and where it ends, as asked by a client that believes in `current`.
fn end_of_epoch(
    client: &mut Client,
    partition: &Partition,
    epoch: i32,
    current: i32,
) -> Result<(i32, i64), ResponseError> {
    let asked = OffsetForLeaderPartition::default()
        .with_partition(partition.index)
        .with_leader_epoch(epoch)
        .with_current_leader_epoch(current);
    let topic = OffsetForLeaderTopic::default()
        .with_topic(text(&partition.topic.name))
        .with_partitions(vec![asked]);
    let request = OffsetForLeaderEpochRequest::default()
        .with_replica_id(BrokerId(-1))
        .with_topics(vec![topic]);
    let mut answers: Vec<_> = client
        .versions::<OffsetForLeaderEpochRequest>()
        .map(|version| client.call(version, &request).topics[0].partitions[0].clone())
        .collect();
    answers.dedup();
    assert_eq!(answers.len(), 1, "the versions disagree: {answers:?}");
    outcome(answers[0].error_code).map(|()| (answers[0].leader_epoch, answers[0].end_offset))
}

fn current_epoch(broker: &Broker, partition: &Partition) -> i32 {
    broker
        .client()
        .describe_topic(&partition.topic.name)
        .partitions[0]
        .leader_epoch
}

#[test]
fn the_first_epoch_ends_at_the_end_of_the_log() {
    let broker = Broker::start();
    let mut client = broker.client();
    let partition = client.new_partition(&[]);
    assert_eq!(end_of_epoch(&mut client, &partition, 0, 0), Ok((0, 0)));
    client.produce(&partition, &Batch::of(["a", "b"]));
    assert_eq!(end_of_epoch(&mut client, &partition, 0, -1), Ok((0, 2)));
    assert_eq!(end_of_epoch(&mut client, &partition, 1, -1), Ok((-1, -1)));
    assert_eq!(
        end_of_epoch(&mut client, &partition, 0, 1),
        Err(UnknownLeaderEpoch)
    );
    assert_eq!(
        end_of_epoch(&mut client, &partition.topic.partition(1), 0, -1),
        Err(UnknownTopicOrPartition)
    );
}

#[test]
fn an_unclean_start_raises_the_epoch_and_a_clean_one_does_not() {
    let mut broker = Broker::start_with(&[]);
    let partition = broker.client().new_partition(&[]);
    broker.client().produce(&partition, &Batch::of(["a", "b"]));
    broker.restart();
    assert_eq!(current_epoch(&broker, &partition), 0);

    broker.kill_and_restart();
    assert_eq!(current_epoch(&broker, &partition), 1);
    let mut client = broker.client();
    client.produce(&partition, &Batch::of(["c"]));
    let epochs: Vec<_> = client
        .read_batches(&partition)
        .iter()
        .map(|batch| batch.header().leader_epoch.get())
        .collect();
    assert_eq!(epochs, [0, 1]);
    assert_eq!(client.list_offset(&partition, LATEST).leader_epoch, 1);
    assert_eq!(client.list_offset(&partition, 0).leader_epoch, 0);

    broker.restart();
    let mut client = broker.client();
    assert_eq!(end_of_epoch(&mut client, &partition, 0, 1), Ok((0, 2)));
    assert_eq!(end_of_epoch(&mut client, &partition, 1, 1), Ok((1, 3)));
    let checkpoint = broker
        .partition_dir(&partition)
        .join("leader-epoch-checkpoint");
    assert_eq!(fs::read_to_string(checkpoint).unwrap(), "0\n2\n0 0\n1 2\n");
}

#[test]
fn an_epoch_without_records_ends_where_the_next_begins() {
    let mut broker = Broker::start_with(&[]);
    let partition = broker.client().new_partition(&[]);
    broker.client().produce(&partition, &Batch::of(["a"]));
    broker.kill_and_restart();
    broker.kill_and_restart();
    let mut client = broker.client();
    client.produce(&partition, &Batch::of(["b"]));
    assert_eq!(end_of_epoch(&mut client, &partition, 1, 2), Ok((0, 1)));
    assert_eq!(end_of_epoch(&mut client, &partition, 2, 2), Ok((2, 2)));
}

#[test]
fn a_client_of_the_old_epoch_is_fenced_and_told_where_it_diverged() {
    let mut broker = Broker::start_with(&[]);
    let partition = broker.client().new_partition(&[]);
    broker.client().produce(&partition, &Batch::of(["a", "b"]));
    broker.kill_and_restart();
    let mut client = broker.client();
    client.produce(&partition, &Batch::of(["c", "d", "e"]));

    assert_eq!(
        end_of_epoch(&mut client, &partition, 0, 0),
        Err(FencedLeaderEpoch)
    );
    let mut lookup = partition.list_offsets_request(LATEST);
    lookup.topics[0].partitions[0].current_leader_epoch = 0;
    assert_eq!(
        outcome(client.call(7, &lookup).sole().error_code),
        Err(FencedLeaderEpoch)
    );
    let mut fetch = partition.fetch_request(4);
    fetch.topics[0].partitions[0].current_leader_epoch = 0;
    assert_eq!(
        outcome(client.call(FETCH_VERSION, &fetch).sole().error_code),
        Err(FencedLeaderEpoch)
    );

    // It claims to have read to offset 4 in epoch 0, which ended at 2.
    fetch.topics[0].partitions[0].current_leader_epoch = 1;
    fetch.topics[0].partitions[0].last_fetched_epoch = 0;
    let data = client.call(FETCH_VERSION, &fetch).sole();
    assert_eq!(
        (data.diverging_epoch.epoch, data.diverging_epoch.end_offset),
        (0, 2)
    );
    assert_eq!(fetched_batches(&data), Ok(vec![]));
}
