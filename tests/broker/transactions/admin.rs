//! Looking at transactions, and aborting one by force.

use kafka_protocol::messages::describe_producers_request::TopicRequest;
use kafka_protocol::messages::write_txn_markers_request::{
    WritableTxnMarker, WritableTxnMarkerTopic,
};

use super::*;

#[test]
fn transactions_and_producers_are_listed_and_described() {
    let broker = start();
    let (router, partition, mut open) = stage(&broker, &[]);
    let (idle, mut client) = (Producer::new(router), broker.client());
    open.send(&partition, "a").commit();
    open.send(&partition, "b");

    let described = open.describe().unwrap();
    assert_eq!(
        (
            &*described.transaction_state,
            described.transaction_timeout_ms
        ),
        ("Ongoing", 60_000)
    );
    assert_eq!(**described.topics[0].topic, *partition.topic.name);
    let topic = TopicRequest::default().with_name(text(&partition.topic.name));
    let request = DescribeProducersRequest::default()
        .with_topics(vec![topic.with_partition_indexes(vec![0])]);
    let state = client
        .call(0, &request)
        .topics
        .remove(0)
        .partitions
        .remove(0)
        .active_producers
        .remove(0);
    assert_eq!(
        (
            state.producer_id,
            state.last_sequence,
            state.current_txn_start_offset
        ),
        (open.id, 1, 2)
    );
    assert_eq!(state.coordinator_epoch, 0);

    let ours = ListTransactionsRequest::default().with_producer_id_filters(vec![open.id, idle.id]);
    let pattern = |pattern: &str| {
        ours.clone()
            .with_transactional_id_pattern(Some(text(pattern)))
    };
    for (request, expected) in [
        (ours.clone(), Ok(vec![open.id, idle.id])),
        (
            ours.clone()
                .with_state_filters(vec![text("Empty"), text("?")]),
            Ok(vec![idle.id]),
        ),
        (
            ours.clone()
                .with_state_filters(vec![text("Ongoing")])
                .with_duration_filter(3_600_000),
            Ok(vec![]),
        ),
        (
            pattern(&format!("{}.", &open.name[..open.name.len() - 1])),
            Ok(vec![open.id]),
        ),
        (pattern("test"), Ok(vec![])),
        (pattern("("), Err(InvalidRegularExpression)),
    ] {
        let listed = router.coordinator(TRANSACTION, &open.name, |client| {
            let answer = client.call(2, &request);
            let mut ids = Vec::from_iter(answer.transaction_states.iter().map(|it| it.producer_id));
            ids.sort();
            outcome(answer.error_code).map(|()| ids)
        });
        assert_eq!(listed, expected, "{request:?}");
    }
}

#[test]
fn an_administrator_aborts_and_an_older_coordinator_is_fenced() {
    let broker = start();
    let (router, partition, mut producer) = stage(&broker, &[]);
    producer.send(&partition, "hanging");
    let abort = |epoch, coordinator_epoch| {
        let topic = WritableTxnMarkerTopic::default()
            .with_name(text(&partition.topic.name))
            .with_partition_indexes(vec![0]);
        let marker = WritableTxnMarker::default()
            .with_producer_id(producer.id)
            .with_producer_epoch(epoch)
            .with_coordinator_epoch(coordinator_epoch)
            .with_topics(vec![topic]);
        let answer = broker.client().call(
            1,
            &WriteTxnMarkersRequest::default().with_markers(vec![marker]),
        );
        outcome(answer.markers[0].topics[0].partitions[0].error_code)
    };
    assert_eq!(abort(1, 5), Ok(()));
    assert_eq!(abort(0, 5), Err(InvalidProducerEpoch));
    assert_eq!(abort(1, 4), Err(TransactionCoordinatorFenced));
    assert_eq!(router.committed_to(&partition, 2), "");
}

#[test]
fn metrics_count_open_transactions_and_what_they_hold_back() {
    let broker = start_with(&[]);
    let (router, partition, mut producer) = stage(&broker, &[]);
    Producer::new(router);
    let admin = crate::monitoring::admin_of(&broker);
    let gauges = || {
        [
            "transactional_ids",
            "open_transactions",
            "stable_offset_lag_records",
        ]
        .map(|name| crate::monitoring::metric(admin, &format!("skidway_{name}"), &[]))
    };
    producer.send(&partition, "a").send(&partition, "b");
    assert_eq!(gauges(), [2.0, 1.0, 2.0]);
    producer.commit();
    assert_eq!(gauges(), [2.0, 0.0, 0.0]);
}
