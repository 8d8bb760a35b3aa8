//! A retried batch is stored once, whatever happened to the broker in between.

use std::collections::BTreeSet;

use kafka_protocol::ResponseError::*;

use crate::support::requests::{PRODUCE_VERSION, SolePartition};
use crate::support::{Batch, Broker};

/// The producer's `turn`th batch of two records.
fn nth(producer: i64, turn: i32) -> Batch {
    Batch::of([format!("{turn}a"), format!("{turn}b")]).sequenced(producer, 0, 2 * turn)
}

#[test]
fn the_last_five_batches_are_recognised() {
    let broker = Broker::start();
    let mut client = broker.client();
    let (partition, producer) = (client.new_partition(&[]), client.new_producer_id());
    for turn in (0..7).chain(2..7) {
        assert_eq!(
            client.produce(&partition, &nth(producer, turn)),
            i64::from(2 * turn)
        );
    }
    assert_eq!(
        client.try_produce(&partition, &nth(producer, 1)),
        Err(OutOfOrderSequenceNumber)
    );
    assert_eq!(client.offsets(&partition), 0..14);
}

#[test]
fn sequences_and_epochs_only_move_forwards() {
    let broker = Broker::start();
    let mut client = broker.client();
    let (partition, producer) = (client.new_partition(&[]), client.new_producer_id());
    client.produce(&partition, &Batch::of(["not idempotent"]));
    let steps = [
        (
            "an unknown producer starts anywhere",
            1,
            i32::MAX - 1,
            Ok(1),
        ),
        ("the largest sequence", 1, i32::MAX, Ok(2)),
        ("wraps to zero", 1, 0, Ok(3)),
        ("a gap", 1, 2, Err(OutOfOrderSequenceNumber)),
        ("an older epoch", 0, 1, Err(InvalidProducerEpoch)),
        (
            "a newer epoch must start at zero",
            2,
            1,
            Err(OutOfOrderSequenceNumber),
        ),
        ("a newer epoch", 2, 0, Ok(4)),
        (
            "a duplicate from before it",
            1,
            0,
            Err(InvalidProducerEpoch),
        ),
    ];
    for (step, epoch, sequence, expected) in steps {
        let batch = Batch::of([step]).sequenced(producer, epoch, sequence);
        assert_eq!(client.try_produce(&partition, &batch), expected, "{step}");
    }
    assert_eq!(client.offsets(&partition), 0..5);
}

#[test]
fn a_duplicate_in_flight_behind_its_original_gets_the_same_offset() {
    let broker = Broker::start();
    let mut client = broker.client();
    let (partition, producer) = (client.new_partition(&[]), client.new_producer_id());
    let turns = [0, 0, 1, 0, 1, 2];
    let in_flight = turns.map(|turn| {
        client.send(
            PRODUCE_VERSION,
            &partition.produce_request(-1, &nth(producer, turn)),
        )
    });
    assert_eq!(
        in_flight.map(|pending| client.receive(pending).sole().base_offset),
        [0, 0, 2, 0, 2, 4]
    );
    assert_eq!(client.offsets(&partition), 0..6);
}

/// A client has up to five batches in flight when the broker goes, and retries them all.
fn retries_are_recognised_after(restart: fn(&mut Broker), rolls: usize) {
    let mut broker = Broker::start_with(&[]);
    let mut client = broker.client();
    let partition = client.new_partition(&[("segment.bytes", "1048576")]);
    let producer = client.new_producer_id();
    for turn in 0..7 {
        client.produce(&partition, &nth(producer, turn));
    }
    for _ in 0..2 * rolls {
        client.produce(&partition, &Batch::filler(600_000));
    }
    let end = client.offsets(&partition).end;
    // The second restart has only what the first one recovered.
    for _ in 0..2 {
        restart(&mut broker);
        client = broker.client();
        for turn in 2..7 {
            assert_eq!(
                client.try_produce(&partition, &nth(producer, turn)),
                Ok(i64::from(2 * turn))
            );
        }
        assert_eq!(
            client.try_produce(&partition, &nth(producer, 8)),
            Err(OutOfOrderSequenceNumber)
        );
    }
    assert_eq!(client.produce(&partition, &nth(producer, 7)), end);
}

#[test]
fn retries_are_recognised_after_a_clean_stop() {
    retries_are_recognised_after(Broker::restart, 0);
}

#[test]
fn retries_are_recognised_after_a_kill() {
    retries_are_recognised_after(Broker::kill_and_restart, 0);
}

#[test]
fn retries_from_a_closed_segment_are_recognised() {
    retries_are_recognised_after(Broker::restart, 2);
    retries_are_recognised_after(Broker::kill_and_restart, 2);
}

#[test]
fn no_producer_id_is_issued_twice() {
    let mut broker = Broker::start_with(&[]);
    let mut issued = BTreeSet::new();
    for restart in [
        Broker::kill_and_restart,
        Broker::restart,
        Broker::kill_and_restart,
        |_: &mut Broker| (),
    ] {
        for _ in 0..8 {
            assert!(issued.insert(broker.client().new_producer_id()));
        }
        restart(&mut broker);
    }
}
