//! Who may write, and what ends a transaction against its producer's will.

use super::*;

#[test]
fn a_new_producer_aborts_and_fences_the_old_one() {
    let broker = start();
    let (router, partition, mut old) = stage(&broker, &[]);
    old.send(&partition, "old");
    let mut new = Producer::named(router, &old.name, 60_000).unwrap();
    assert_eq!((new.id, new.epoch), (old.id, old.epoch + 2));
    assert_eq!(old.write(&partition, "zombie"), Err(InvalidProducerEpoch));
    assert_eq!(old.add(&partition), Err(ProducerFenced));
    assert_eq!(old.end(true), Err(ProducerFenced));
    let in_old_version = broker.client().call(1, &old.end_request(true));
    assert_eq!(
        outcome(in_old_version.error_code),
        Err(InvalidProducerEpoch)
    );
    let again = Producer::init(router, &old.name, 60_000, (old.id, old.epoch));
    assert_eq!(again.err(), Some(ProducerFenced));
    new.send(&partition, "new").commit();
    assert_eq!(router.committed_to(&partition, 4), "new");
}

#[test]
fn a_write_outside_the_transaction_is_refused() {
    let broker = start();
    let (router, partition, mut producer) = stage(&broker, &[]);
    assert_eq!(producer.write(&partition, "early"), Err(InvalidTxnState));
    let request = producer.produce_request(&partition, "early", 0);
    let answer = broker.client().call(11, &request).sole();
    assert_eq!(outcome(answer.error_code), Err(TransactionAbortable));

    producer.send(&partition, "within");
    let plain = Batch::of(["plain"]).sequenced(producer.id.0, producer.epoch, 1);
    assert_eq!(
        broker.client().try_produce(&partition, &plain),
        Err(InvalidTxnState)
    );
    producer.commit();
    assert_eq!(producer.write(&partition, "late"), Err(InvalidTxnState));
    assert_eq!(router.committed_to(&partition, 2), "within");
}

#[test]
fn such_a_write_passes_only_while_verification_is_off() {
    use crate::settings::{BROKER, DELETE, SET, edit};
    const VERIFIES: &str = "transaction.partition.verification.enable";
    let broker = Broker::start_with(&[("transaction.state.log.num.partitions", "1")]);
    let (_, partition, mut producer) = stage(&broker, &[]);
    let (admin, all) = (&mut broker.client(), (BROKER, ""));
    edit(admin, all, VERIFIES, SET, "false");
    assert!(producer.write(&partition, "unadded").is_ok());
    edit(admin, all, VERIFIES, DELETE, "");
    let other = admin.new_partition(&[]);
    assert_eq!(producer.write(&other, "unadded"), Err(InvalidTxnState));
}

#[test]
fn mistaken_requests_get_kafkas_errors() {
    let broker = start();
    let (router, partition, mut producer) = stage(&broker, &[]);
    for timeout_ms in [0, 900_001] {
        let refused = Producer::named(router, &producer.name, timeout_ms);
        assert_eq!(refused.err(), Some(InvalidTransactionTimeout));
    }
    assert_eq!(producer.end(true), Err(InvalidTxnState));
    let unknown = Topic::unknown().partition(0);
    let request = producer.add_request(&[&partition, &unknown]);
    let outcomes = added(broker.client().call(3, &request));
    assert!(
        outcomes.contains(&Err(OperationNotAttempted)),
        "{outcomes:?}"
    );
    assert!(
        outcomes.contains(&Err(UnknownTopicOrPartition)),
        "{outcomes:?}"
    );
    let mut stranger = producer.clone();
    stranger.id.0 += 1_000_000;
    assert_eq!(stranger.add(&partition), Err(InvalidProducerIdMapping));

    producer.send(&partition, "a").commit();
    assert_eq!(
        (producer.end(true), producer.end(false)),
        (Ok(()), Err(InvalidTxnState))
    );
}

#[test]
fn pipelined_first_writes_keep_their_order_and_the_next_transaction_is_not_refused() {
    let broker = start_with(&[]);
    let (router, partition, producer) = stage(&broker, &[]);
    let (mut client, mut expected) = (broker.client(), Vec::new());
    for round in 0..4 {
        producer.add(&partition).unwrap();
        let sent = Vec::from_iter((5 * round..5 * round + 5).map(|sequence| {
            expected.push(sequence.to_string());
            client.send(
                9,
                &producer.produce_request(&partition, &sequence.to_string(), sequence),
            )
        }));
        for pending in sent {
            assert_eq!(outcome(client.receive(pending).sole().error_code), Ok(()));
        }
        producer.end(true).unwrap();
    }
    assert_eq!(router.committed_to(&partition, 24), expected.join(" "));

    // A disk that pauses for over a second makes the wait end in CONCURRENT_TRANSACTIONS.
    let at_once = (0..10).filter(|_| {
        producer.add(&partition).unwrap();
        let ended = client.send(3, &producer.end_request(true));
        let begun = client.send(3, &producer.add_request(&[&partition]));
        assert_eq!(outcome(client.receive(ended).error_code), Ok(()));
        added(client.receive(begun)) == [Ok(())]
    });
    assert!(at_once.count() >= 7);
}

#[test]
fn a_transaction_times_out_and_its_id_expires() {
    let broker = start_with(&[("transactional.id.expiration.ms", "5000")]);
    let router = Router(broker.address);
    let partition = broker.client().new_partition(&[]);
    let mut producer = Producer::named(router, "slow", 5000).unwrap();
    producer.send(&partition, "never");
    assert_eq!(router.committed_to(&partition, 2), "");
    assert_eq!(
        producer.write(&partition, "zombie"),
        Err(InvalidProducerEpoch)
    );
    wait_until("the id expires", || {
        producer.describe().err() == Some(TransactionalIdNotFound)
    });
    assert_eq!(producer.end(true), Err(InvalidProducerIdMapping));
    assert_ne!(
        Producer::named(router, "slow", 5000).unwrap().id,
        producer.id
    );
}

#[test]
fn ids_beyond_the_limit_are_refused_and_the_others_go_on() {
    let broker = start_with(&[("skidway.max.transactional.ids", "1")]);
    let (router, partition, mut producer) = stage(&broker, &[]);
    let refusal = (0..2).find_map(|n| Producer::named(router, &n.to_string(), 1000).err());
    assert_eq!(refusal, Some(PolicyViolation));
    broker.wait_for_log("skidway.max.transactional.ids");
    producer.send(&partition, "a").commit();
}
