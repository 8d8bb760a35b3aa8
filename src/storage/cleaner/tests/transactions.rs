//! Transactions in a real log, through compaction, crashes, truncation and spoiled indexes.

use std::collections::BTreeSet;

use fastrand::Rng;

use super::*;
use crate::batch::Marker;
use crate::ids::{ProducerEpoch, ProducerId};
use crate::partition::{Error, VerificationGuard};
use crate::storage::RecoveryState;
use crate::storage::flusher;
use crate::storage::recovery::recover;
use crate::storage::scan::Fault;

/// What is at one offset.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Event {
    Plain(u8),
    Data(i64, u8),
    End(i64, bool),
}

fn marker(producer_id: i64, is_commit: bool) -> Marker {
    Marker {
        producer_id: ProducerId(producer_id),
        producer_epoch: ProducerEpoch(0),
        is_commit,
        coordinator_epoch: LeaderEpoch(0),
    }
}

#[derive(Default)]
struct History(Vec<Event>);

impl History {
    /// Appends without waiting for the disk.
    fn queue(&mut self, broker: &Broker, event: Event) -> crate::storage::Appended {
        let mut builder = BatchBuilder::new(Codec::None);
        let is_of = |id| move |it: &&Event| matches!(it, Event::Data(other, _) if *other == id);
        let batch = match event {
            Event::Plain(key) | Event::Data(_, key) => {
                if let Event::Data(id, _) = event {
                    let sequence = self.0.iter().filter(is_of(id)).count() as i32;
                    builder.set_producer(ProducerId(id), ProducerEpoch(0), sequence);
                    builder.set_transactional();
                }
                builder.push(START_MS, Some(&[key]), Some(b"value"));
                builder.finish()
            }
            Event::End(id, is_commit) => marker(id, is_commit).to_batch(START_MS),
        };
        // A transaction's batches are synced, whatever is asked.
        let is_plain = matches!(event, Event::Plain(_));
        let append = Append {
            batch,
            durability: [Durability::Written, Durability::Synced][usize::from(is_plain)],
            is_internal: matches!(event, Event::End(..)),
            owns_allocation: false,
        };
        self.0.push(event);
        broker.partition.append(append, START_MS).unwrap()
    }

    fn add(&mut self, broker: &Broker, event: Event) {
        broker.run(broker.partition.acknowledged(self.queue(broker, event)));
    }

    /// Whether the record at `offset` counts. `None` while its transaction is open.
    fn outcome(&self, offset: usize) -> Option<bool> {
        match self.0[offset] {
            Event::Plain(_) => Some(true),
            Event::End(..) => Some(false),
            Event::Data(id, _) => self.0[offset..].iter().find_map(|later| match *later {
                Event::End(other, is_commit) if other == id => Some(is_commit),
                _ => None,
            }),
        }
    }

    fn check(&self, broker: &Broker, from: usize) {
        let all = 0..self.0.len();
        let stable = (all.clone().find(|&at| self.outcome(at).is_none())).unwrap_or(all.end);
        assert_eq!(broker.log.offsets().high_watermark, all.end as i64);
        assert_eq!(broker.log.stable_offset(), stable as i64);
        let counting =
            BTreeSet::from_iter((from..stable).filter(|&at| self.outcome(at) == Some(true)));
        let read = read_committed(broker, from as i64);
        assert_eq!(read.difference(&counting).next(), None, "it is read");
        let key = |at: usize| match self.0[at] {
            Event::Plain(key) | Event::Data(_, key) => Some(key),
            Event::End(..) => None,
        };
        for &missing in counting.difference(&read) {
            let mut later = counting.range(missing + 1..);
            let may_go = broker.log.config().compact && later.any(|&at| key(at) == key(missing));
            assert!(may_go, "lost {missing}");
        }
    }
}

/// The offsets of the records that a consumer gets.
fn read_committed(broker: &Broker, mut offset: i64) -> BTreeSet<usize> {
    let mut read = BTreeSet::new();
    while offset < broker.log.stable_offset().0 {
        let reader = broker.log.reader(Isolation::Stable);
        let (records, mut aborted) = broker.run(reader.read_with_aborts(Offset(offset), 400, true));
        assert!(!records.is_empty());
        let mut aborting = BTreeSet::new();
        for (header, batch) in batch::batches(&records.into_bytes()) {
            let begun = aborted.extract_if(.., |it| it.first_offset <= header.last_offset());
            aborting.extend(begun.map(|it| it.producer_id));
            if Marker::read(batch).is_some() {
                aborting.remove(&header.producer_id());
            } else if header.record_count() > 0 && !aborting.contains(&header.producer_id()) {
                read.insert(header.base_offset().0 as usize);
            }
            offset = header.next_offset().0;
        }
    }
    read
}

fn spoil_a_derived_file(fs: &SimulatedFs, random: &mut Rng) {
    let mut names = directory(fs).names;
    names.retain(|name| name.ends_with(".txnindex") || name.ends_with(".snapshot"));
    names.sort();
    let Some(name) = random.choice(names) else {
        return;
    };
    let path = Path::new(DIRECTORY).join(name);
    let file = fs.open_or_create(&path).unwrap();
    let place = random.u64(..=file.size().unwrap());
    match random.usize(..3) {
        0 => fs.remove(&path).unwrap(),
        1 => file.set_size(place / 34 * 34).unwrap(),
        _ => file.write_at(&[0xA5], place).unwrap(),
    }
}

fn run_history(seed: u64) {
    let (fs, mut random) = (new_disk(seed), Rng::with_seed(seed));
    let compact = seed.is_multiple_of(2);
    let config = || TopicConfig {
        compact,
        ..config()
    };
    let (mut broker, mut history) = (Broker::start(&fs, config()), History::default());
    let mut now_ms = START_MS;
    for _ in 0..20 {
        let mut next_event = || match (random.usize(..7), random.i64(0..3), random.u8(b'a'..b'f')) {
            (0, _, key) => Event::Plain(key),
            (1..=3, id, key) => Event::Data(id, key),
            (roll, id, _) => Event::End(id, roll == 4),
        };
        (0..7).for_each(|_| history.add(&broker, next_event()));
        let unacknowledged = [next_event(), next_event()];
        now_ms += DELETE_RETENTION_MS / 2;
        match random.usize(..6) {
            0 => drop(broker.clean(now_ms)),
            1 if !compact => {
                let (offset, log) = (random.usize(1..=history.0.len()), broker.log.clone());
                let (store, end) = (log.store.clone(), Offset(offset as i64));
                let cutting = store.truncate_log(&broker.description, log, end, now_ms);
                broker.log = broker.run(cutting).unwrap();
                broker.partition = Partition::new(broker.log.clone());
                history.0.truncate(offset);
            }
            2 => {
                broker.close();
                spoil_a_derived_file(&fs, &mut random);
                broker = Broker::start(&fs, config());
            }
            _ => {
                let acknowledged = history.0.len();
                fs.crash_after(random.u64(..60));
                for event in unacknowledged {
                    history.queue(&broker, event);
                }
                let saving = flusher::save_recovery_point(&broker.log);
                if broker.process.block_on(saving).is_some() {
                    broker.try_clean(now_ms);
                }
                drop(broker);
                fs.lose_power();
                fs.crash_after(random.u64(..40));
                drop(Broker::try_start(&fs, config(), LARGE_MAP));
                fs.lose_power();
                broker = Broker::start(&fs, config());
                let end = broker.log.offsets().end.0 as usize;
                assert!(end >= acknowledged);
                history.0.truncate(end);
            }
        }
        history.check(&broker, 0);
        history.check(&broker, random.usize(..=history.0.len()));
    }
}

#[test]
fn seeded_histories_show_every_committed_record_and_no_other() {
    for seed in 0..40 {
        println!("seed {seed}");
        run_history(seed);
    }
}

#[test]
fn aborted_records_go_and_a_marker_outlasts_its_records() {
    use Event::{Data, End, Plain};
    let fs = new_disk(0);
    let (mut broker, mut history) = (Broker::start(&fs, config()), History::default());
    let mut clean_after = |events: &[Event], now_ms| {
        events.iter().for_each(|&event| history.add(&broker, event));
        broker.seal();
        broker.clean(now_ms);
        history.check(&broker, 0);
        broker.partition.expire_producers(Timestamp::MAX, 0);
        let has_index = !directory(&fs).offsets_of(Kind::TxnIndex).is_empty();
        (broker.contents().replace('\0', "|"), has_index)
    };
    let open = [Plain(b'a'), Plain(b'b'), Data(1, b'a'), Data(2, b'b')];
    assert_eq!(clean_after(&open, START_MS), ("a0 b1 a2 b3".into(), false));
    let ended = [End(1, false), End(2, true), Plain(b'c')];
    let cleaned = clean_after(&ended, START_MS);
    assert_eq!(cleaned, ("a0 b3 |4 |5 c6".into(), true));
    // The header of the first producer's last batch kept its marker, until the producer expired.
    let cleaned = clean_after(&[Plain(b'c')], START_MS);
    assert_eq!(cleaned, ("a0 b3 |4 |5 c7".into(), true));
    let later = START_MS + DELETE_RETENTION_MS;
    assert_eq!(clean_after(&[], later), ("a0 b3 |5 c7".into(), false));
}

fn guard_at(broker: &Broker, sequence: i32) -> VerificationGuard {
    let (id, epoch) = (ProducerId(1), ProducerEpoch(0));
    broker
        .partition
        .start_verification(id, epoch, sequence)
        .unwrap()
}

#[test]
fn a_bumped_marker_leaves_the_transaction_of_its_own_epoch_alone() {
    let fs = new_disk(0);
    let (broker, mut history) = (Broker::start(&fs, config()), History::default());
    let partition = &broker.partition;
    let end = |is_bumped| {
        let (serial, marker) = (-1, marker(1, true));
        let origin = crate::partition::MarkerOrigin { serial, is_bumped };
        partition.append_marker(marker, origin, START_MS).map(drop)
    };
    let mut guard = guard_at(&broker, 0);
    guard.adds_partition = true;
    assert_eq!((end(true), partition.check_guard(&guard)), (Ok(()), Ok(())));
    history.add(&broker, Event::Data(1, b'a'));
    assert_eq!(end(true), Err(Error::ProducerFenced));
    assert_eq!(end(false), Ok(()));
    assert_eq!(partition.check_guard(&guard), Err(Error::TransactionEnded));
}

#[test]
fn a_marker_voids_a_ticket_and_its_late_copy_ends_nothing() {
    let fs = new_disk(0);
    let (broker, mut history) = (Broker::start(&fs, config()), History::default());
    let (log, partition) = (&broker.log, &broker.partition);
    let end = |serial| {
        let is_bumped = false;
        let origin = crate::partition::MarkerOrigin { serial, is_bumped };
        let outcome = partition.append_marker(marker(1, true), origin, START_MS);
        let (appended, is_new) = outcome.unwrap();
        broker.run(partition.acknowledged(appended));
        (appended.base_offset.0, is_new, log.stable_offset().0)
    };
    let guard = guard_at(&broker, 0);
    assert!(!guard.is_open);
    assert_eq!(partition.check_guard(&guard), Ok(()));
    assert_eq!(end(10), (0, true, 1));
    let voided = partition.check_guard(&guard);
    assert_eq!(voided, Err(Error::InvalidTransactionState));

    history.add(&broker, Event::Data(1, b'a'));
    assert!(guard_at(&broker, 1).is_open);
    assert_eq!(end(10), (0, false, 1));
    assert_eq!(end(13), (2, true, 3));
}

#[test]
fn a_first_batch_that_could_not_be_verified_is_not_overtaken() {
    let fs = new_disk(0);
    let broker = Broker::start(&fs, config());
    let write = |sequence| {
        let mut builder = BatchBuilder::new(Codec::None);
        builder.set_producer(ProducerId(1), ProducerEpoch(0), sequence);
        builder.set_transactional();
        let append = Append::synced(batch_of(&mut builder, "a", START_MS));
        guard_at(&broker, sequence);
        let appended = broker.partition.append(append, START_MS);
        appended.map(|it| it.base_offset)
    };
    guard_at(&broker, 7);
    assert_eq!(write(8), Err(Error::OutOfOrderSequence));
    assert_eq!((write(7), write(8)), (Ok(Offset(0)), Ok(Offset(1))));
}

#[test]
fn no_abort_index_is_rebuilt_across_a_missing_segment() {
    let fs = new_disk(0);
    let (broker, mut history) = (Broker::start(&fs, config()), History::default());
    for event in [Event::Data(1, b'a'), Event::End(1, false)] {
        history.add(&broker, event);
        broker.seal();
    }
    let partition = broker.description.clone();
    broker.close();
    fs.remove(&segment_path(1)).unwrap();
    let (directory, recorded) = (Path::new(DIRECTORY), RecoveryState::default());
    let recovered = recover(&fs, directory, partition.id, &partition.config, recorded);
    assert!(matches!(recovered, Err(Fault::Damage(_))));
}
