mod version_2;

use std::collections::BTreeMap;

use bytes::Bytes;
use fastrand::Rng;

use super::record::{Record, Stored};
use super::*;
use crate::batch::{BatchBuilder, Codec};
use crate::ids::Timestamp;
use crate::protocol::ErrorCode;
use crate::protocol::messages::TransactionTopic;

const NOW: Timestamp = Timestamp(0);
const TIMEOUT_MS: i32 = 1000;
const EXPIRATION_MS: i64 = 5000;
const ONE: TransactionVersion = TransactionVersion::One;
const TWO: TransactionVersion = TransactionVersion::Two;
const CONCURRENT: ErrorCode = ErrorCode::CONCURRENT_TRANSACTIONS;
const FENCED: ErrorCode = ErrorCode::PRODUCER_FENCED;

fn with_budget(max_ids: usize, max_bytes: usize) -> Coordinator {
    let settings = Settings {
        timeout_max_ms: TIMEOUT_MS,
        id_expiration_ms: EXPIRATION_MS,
        batch_bytes_max: 4096,
    };
    Coordinator::new(settings, Budget::new(max_ids, max_bytes))
}

fn loaded(log: &[Bytes]) -> Coordinator {
    let mut coordinator = with_budget(100, 1 << 20);
    for batch in log {
        assert!(coordinator.replay(batch).unwrap().is_empty());
    }
    coordinator.resume();
    coordinator
}

/// A coordinator that finds this value under the id `t`.
fn finding(value: &[u8]) -> Coordinator {
    let mut builder = BatchBuilder::new(Codec::None);
    builder.push(NOW, Some(b"\0\0\0\x01t"), Some(value));
    loaded(&[builder.finish()])
}

fn finding_epoch(producer_epoch: i16) -> Coordinator {
    let stored = Stored {
        producer_id: ProducerId(7),
        producer_epoch: ProducerEpoch(producer_epoch),
        timeout_ms: TIMEOUT_MS,
        ..Stored::default()
    };
    finding(&Record("t".into(), Some(stored)).encode().1.unwrap())
}

fn topics(partitions: impl IntoIterator<Item = i32>) -> Vec<TransactionTopic> {
    vec![TransactionTopic {
        name: "a".into(),
        partitions: partitions.into_iter().collect(),
    }]
}

fn producer(id: i64, epoch: i16) -> Producer {
    Producer {
        id: ProducerId(id),
        epoch: ProducerEpoch(epoch),
    }
}

/// 99 is the unused producer id.
fn init(coordinator: &mut Coordinator, current: Option<Producer>) -> Result<Producer, ErrorCode> {
    let issued = coordinator.init("t", TIMEOUT_MS, current, Some(ProducerId(99)), NOW);
    issued.map(Option::unwrap)
}

fn add(
    coordinator: &mut Coordinator,
    producer: Producer,
    partitions: impl IntoIterator<Item = i32>,
) -> Result<(), ErrorCode> {
    coordinator.add_partitions("t", producer, &topics(partitions), ONE, NOW)
}

#[test]
fn a_record_has_the_fields_of_kafkas_version_0() {
    let mut coordinator = finding_epoch(3);
    (coordinator.add_partitions("t", producer(7, 3), &topics([2, 1, 2]), ONE, Timestamp(9)))
        .unwrap();
    let (key, value) = Record("t".into(), Some(coordinator.ids["t"].stored.clone())).encode();
    assert_eq!(key, b"\0\0\0\x01t"[..]);
    let expected: [&[u8]; 8] = [
        &[0, 0],
        &7_i64.to_be_bytes(),
        &[0, 3],
        &TIMEOUT_MS.to_be_bytes(),
        &[1],
        b"\0\0\0\x01\0\x01a\0\0\0\x02\0\0\0\x01\0\0\0\x02",
        &9_i64.to_be_bytes(),
        &9_i64.to_be_bytes(),
    ];
    assert_eq!(value.unwrap(), expected.concat());
}

#[test]
fn a_commit_that_kafka_prepared_in_its_last_epoch_completes_under_the_next_producer() {
    let fields: [&[u8]; 11] = [
        &[0, 1],
        &7_i64.to_be_bytes(),
        &i16::MAX.to_be_bytes(),
        &TIMEOUT_MS.to_be_bytes(),
        &[2],
        b"\x02\x02a\x03\0\0\0\x05\0\0\0\x04\0",
        &[0; 16],
        &[3, 1, 8],
        &8_i64.to_be_bytes(),
        &[2, 2, 0, 2],
        &[3, 2, 0, 0],
    ];
    let mut coordinator = finding(&fields.concat());
    let transaction = Prepared {
        transactional_id: "t".into(),
        producer: producer(7, i16::MAX),
        is_commit: true,
        version: TWO,
        topics: topics([4, 5]),
    };
    assert_eq!(coordinator.take_prepared(), [transaction]);
    coordinator.complete("t", NOW);
    let mut coordinator = loaded(&coordinator.take_batches());
    assert_eq!(coordinator.ids["t"].stored.previous_producer_id, 7);
    assert_eq!(init(&mut coordinator, None), Ok(producer(8, 1)));
}

#[test]
fn a_producer_may_ask_twice_for_its_next_epoch_but_not_after_a_successor() {
    let (coordinator, at) = (&mut finding_epoch(3), |epoch| producer(7, epoch));
    for _ in 0..2 {
        assert_eq!(init(coordinator, Some(at(3))), Ok(at(4)));
    }
    assert_eq!(init(coordinator, None), Ok(at(5)));
    add(coordinator, at(5), [0]).unwrap();
    for zombie in [at(3), at(4), producer(6, 5)] {
        assert_eq!(init(coordinator, Some(zombie)), Err(FENCED));
    }
    assert_eq!(coordinator.take_prepared(), []);

    assert_eq!(init(coordinator, Some(at(5))), Err(CONCURRENT));
    coordinator.complete("t", NOW);
    assert_eq!(init(coordinator, Some(at(5))), Ok(at(6)));
}

#[test]
fn the_last_epoch_is_kept_for_fencing_and_then_the_producer_id_changes() {
    let last = producer(7, i16::MAX - 1);
    let mut coordinator = finding_epoch(last.epoch.0 - 1);
    assert_eq!(init(&mut coordinator, None), Ok(last));
    assert_eq!(coordinator.init("t", 1, Some(last), None, NOW), Ok(None));
    for _ in 0..2 {
        assert_eq!(init(&mut coordinator, Some(last)), Ok(producer(99, 0)));
    }

    let mut coordinator = finding_epoch(last.epoch.0);
    add(&mut coordinator, last, [0]).unwrap();
    assert_eq!(init(&mut coordinator, Some(last)), Err(CONCURRENT));
    let fence = coordinator.take_prepared()[0].producer;
    assert_eq!(fence, producer(7, i16::MAX));
    coordinator.complete("t", NOW);
    assert_eq!(add(&mut coordinator, fence, [0]), Err(FENCED));
    assert_eq!(init(&mut coordinator, Some(last)), Ok(producer(99, 0)));
}

#[test]
fn a_timeout_counts_from_the_first_partition_and_only_idle_ids_expire() {
    let (mut coordinator, own) = (finding_epoch(0), producer(7, 0));
    (coordinator.add_partitions("t", own, &topics([0]), ONE, Timestamp(100))).unwrap();
    (coordinator.add_partitions("t", own, &topics([1]), ONE, Timestamp(900))).unwrap();
    coordinator.tick(Timestamp(1099));
    assert_eq!(
        coordinator.verify("t", own, &topics([1, 2])),
        Ok(vec![true, false])
    );
    coordinator.tick(Timestamp(1100));
    assert_eq!(
        coordinator.end("t", own, true, Timestamp(1100)),
        Err(FENCED)
    );
    assert_eq!(
        (coordinator.next_deadline_ms(), coordinator.counts()),
        (None, (1, 1))
    );
    coordinator.complete("t", Timestamp(9000));
    coordinator.tick(Timestamp(9000 + EXPIRATION_MS - 1));
    assert_eq!(coordinator.counts(), (1, 0));
    coordinator.tick(Timestamp(9000 + EXPIRATION_MS));
    assert_eq!(loaded(&coordinator.take_batches()).counts(), (0, 0));
}

#[test]
fn a_flood_of_ids_leaves_room_for_transactions_and_expiry_gives_it_back() {
    let full = Err(ErrorCode::POLICY_VIOLATION);
    let mut coordinator = with_budget(1000, 20_000);
    let own = init(&mut coordinator, None).unwrap();
    let flood = |coordinator: &mut Coordinator| {
        let mut init = |n| coordinator.init(&format!("{n:04}"), 1, None, Some(ProducerId(n)), NOW);
        (0..1000).position(|n| init(n).is_err())
    };
    let admitted = flood(&mut coordinator).unwrap();
    assert!((10..40).contains(&admitted));
    assert_eq!(add(&mut coordinator, own, 0..2000), full);
    assert_eq!(add(&mut coordinator, own, 0..500), Ok(()));
    coordinator.end("t", own, false, NOW).unwrap();
    coordinator.complete("t", NOW);
    coordinator.tick(Timestamp(EXPIRATION_MS));
    assert!(flood(&mut coordinator) >= Some(admitted));
}

/// Producers, zombies, timeouts and failovers. Each transaction gets one outcome, which is the one
/// that its producer was told, in every partition that it added.
#[test]
fn seeded_histories_end_every_transaction_once() {
    let mut commits = 0;
    for seed in 0..60 {
        let mut random = Rng::with_seed(seed);
        let version = [ONE, TWO][seed as usize % 2];
        let (mut log, mut coordinator, mut now_ms) = (Vec::new(), loaded(&[]), 0);
        // Each follows the protocol until it is fenced: its id, its producer and what it has added.
        let mut clients = Vec::<(String, Producer, Vec<i32>)>::new();
        // By transactional id: the partitions that await a marker, and the outcome that was promised.
        let mut open = BTreeMap::<String, (Vec<i32>, Option<bool>)>::new();
        let mut prepared = Vec::new();
        for step in 0..400 {
            let slot = clients.len().saturating_sub(random.usize(1..4));
            let now = Timestamp(now_ms);
            match (random.usize(..12), clients.get_mut(slot)) {
                _ if step >= 380 => now_ms += i64::from(TIMEOUT_MS),
                (0, _) | (_, None) => {
                    let (id, unused) = (random.usize(..3).to_string(), Some(ProducerId(step)));
                    if let Ok(issued) = coordinator.init(&id, TIMEOUT_MS, None, unused, now) {
                        let producer = issued.unwrap();
                        assert!(!open.contains_key(&id), "seed {seed}");
                        assert!(clients.iter().all(|old| old.1 != producer), "seed {seed}");
                        clients.push((id, producer, Vec::new()));
                    }
                }
                (1..=4, Some((id, producer, added))) => {
                    let index = random.i32(0..4);
                    if (coordinator.add_partitions(id, *producer, &topics([index]), version, now))
                        .is_ok()
                    {
                        added.push(index);
                        let (partitions, promise) = open.entry(id.clone()).or_default();
                        partitions.push(index);
                        assert_eq!((&*partitions, *promise), (&*added, None), "seed {seed}");
                    }
                }
                (5..=7, Some((id, producer, added))) if !added.is_empty() => {
                    let is_commit = random.bool();
                    let next = match version {
                        ONE => (coordinator.end(id, *producer, is_commit, now)).map(|()| *producer),
                        TWO => (coordinator.end_and_bump(id, *producer, is_commit, None, now))
                            .map(Option::unwrap),
                    };
                    if let Ok(next) = next {
                        added.clear();
                        *producer = next;
                        // The coordinator's own abort may be what it was told of.
                        match open.get_mut(id) {
                            Some((_, promise)) => *promise = Some(is_commit),
                            None => assert!(!is_commit && version == TWO, "seed {seed}"),
                        }
                    }
                }
                (8, _) => {
                    let successor = loaded(&log);
                    let state = |of: &Coordinator| {
                        let ids = of
                            .ids
                            .iter()
                            .map(|(id, it)| (id.clone(), it.stored.clone()));
                        (Vec::from_iter(ids), of.next_deadline_ms())
                    };
                    assert_eq!(state(&successor), state(&coordinator), "seed {seed}");
                    (coordinator, prepared) = (successor, Vec::new());
                }
                _ => now_ms += random.i64(0..300),
            }
            coordinator.tick(Timestamp(now_ms));
            prepared.extend(coordinator.take_prepared());
            if (step >= 380 || random.bool())
                && let Some(transaction) = prepared.pop()
            {
                let (mut partitions, promise) = open.remove(&transaction.transactional_id).unwrap();
                partitions.sort_unstable();
                partitions.dedup();
                assert_eq!(transaction.topics, topics(partitions), "seed {seed}");
                assert_eq!(transaction.is_commit, promise == Some(true), "seed {seed}");
                commits += usize::from(transaction.is_commit);
                coordinator.complete(&transaction.transactional_id, Timestamp(now_ms));
            }
            log.extend(coordinator.take_batches());
        }
        assert_eq!(
            (open.len(), coordinator.counts()),
            (0, (0, 0)),
            "seed {seed}"
        );
    }
    assert!(commits > 200);
}
