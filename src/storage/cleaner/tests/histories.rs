//! Seeded random histories, against a model that is simply every record ever appended.

use std::collections::BTreeMap;

use fastrand::Rng;

use super::*;
use crate::ids::{ProducerEpoch, ProducerId};

pub(super) struct Model {
    pub now_ms: Timestamp,
    /// Indexed by offset.
    history: Vec<Stored>,
    keys: u8,
    /// The next sequence of each producer, and its last batch with that one's offset.
    producers: BTreeMap<i64, (i32, Bytes, i64)>,
}

impl Model {
    pub fn new(keys: u8) -> Self {
        Self {
            now_ms: START_MS,
            history: Vec::new(),
            keys,
            producers: BTreeMap::new(),
        }
    }

    pub fn append_random(&mut self, broker: &Broker, random: &mut Rng) {
        let mut builder = BatchBuilder::new(Codec::ALL[random.usize(..Codec::ALL.len())]);
        let producer = random.i64(-3..3);
        let sequence = self.producers.get(&producer).map_or(0, |state| state.0);
        if producer >= 0 {
            builder.set_producer(ProducerId(producer), ProducerEpoch(0), sequence);
        }
        let (base_offset, count) = (self.history.len() as i64, random.i32(1..8));
        for offset in base_offset..base_offset + i64::from(count) {
            let value = (random.u8(..5) > 0)
                .then(|| offset.to_string().repeat(random.usize(..12)).into_bytes());
            let record = Stored {
                offset: Offset(offset),
                timestamp: self.now_ms - random.i64(0..3),
                key: random.u8(..self.keys),
                value,
            };
            let value = record.value.as_deref();
            builder.push(record.timestamp, Some(&[record.key]), value);
            self.history.push(record);
        }
        let batch = builder.finish();
        assert_eq!(broker.append_batch(batch.clone(), self.now_ms), base_offset);
        if producer >= 0 {
            self.producers
                .insert(producer, (sequence + count, batch, base_offset));
        }
    }

    fn latest(&self) -> BTreeMap<u8, &Stored> {
        self.history.iter().map(|it| (it.key, it)).collect()
    }

    fn latest_by_offset(&self) -> Vec<Stored> {
        let mut latest = Vec::from_iter(self.latest().into_values().cloned());
        latest.sort_by_key(|record| record.offset);
        latest
    }

    /// What must hold at every moment.
    pub fn check(&self, found: &[Stored], min_lag_ms: i64) {
        assert!(found.is_sorted_by(|left, right| left.offset < right.offset));
        for record in found {
            assert_eq!(*record, self.history[record.offset.0 as usize]);
        }
        let found_latest: BTreeMap<_, _> =
            found.iter().map(|record| (record.key, record)).collect();
        for (key, latest) in self.latest() {
            let may_be_gone = latest.value.is_none()
                && self.now_ms.since(latest.timestamp) >= DELETE_RETENTION_MS;
            match found_latest.get(&key) {
                Some(&record) => assert_eq!(record, latest, "an old value is back"),
                None => assert!(may_be_gone, "{latest:?} is lost"),
            }
        }
        let is_young = |record: &&Stored| self.now_ms.since(record.timestamp) < min_lag_ms;
        let young = self.history.iter().filter(is_young);
        assert!(found.iter().filter(is_young).eq(young));
    }

    /// Given time, exactly the latest values stay; and they can be found by time.
    pub fn check_convergence(&mut self, broker: &mut Broker, fs: &SimulatedFs) {
        broker.log.set_config(Arc::new(config()));
        broker.seal();
        for _ in 0..3 {
            self.now_ms += 100_000;
            broker.clean(self.now_ms);
        }
        let mut expected = self.latest_by_offset();
        expected.retain(|record| record.value.is_some());
        assert_eq!(broker.records(), expected);
        assert_eq!(temporary_files(fs), [""; 0]);
        for target in expected.iter().step_by(5).map(|record| record.timestamp) {
            let first = expected.iter().find(|record| record.timestamp >= target);
            let reader = broker.log.reader(Isolation::HighWatermark);
            let found = broker.run(reader.find_timestamp(target));
            assert_eq!(found.map(|it| it.offset), first.map(|it| it.offset));
        }
        for (_, batch, offset) in self.producers.values() {
            let stored_at = broker.append_batch(batch.clone(), self.now_ms);
            assert_eq!(stored_at, *offset, "a retry is stored again");
        }
    }
}

fn run_history(seed: u64) {
    let mut random = Rng::with_seed(seed);
    let config = TopicConfig {
        min_cleanable_dirty_ratio: random.f64() * 0.6,
        min_compaction_lag_ms: [0, 300][random.usize(..2)],
        max_compaction_lag_ms: [2000, i64::MAX][random.usize(..2)],
        ..config()
    };
    let map_bytes = [200, 500, LARGE_MAP][random.usize(..3)];
    let fs = new_disk(seed);
    let start = || Broker::try_start(&fs, config.clone(), map_bytes).unwrap();
    let mut broker = start();
    let mut model = Model::new(random.u8(2..60));
    for _ in 0..10 {
        for _ in 0..random.usize(..12) {
            model.now_ms += random.i64(0..100);
            model.append_random(&broker, &mut random);
        }
        model.now_ms += random.i64(0..DELETE_RETENTION_MS);
        let before = broker.records();
        if random.u8(..3) == 0 {
            fs.crash_after(random.u64(..50));
            broker.try_clean(model.now_ms);
            drop(broker);
            if random.bool() {
                fs.lose_power()
            } else {
                fs.kill()
            }
            broker = start();
        } else {
            let log = broker.log.clone();
            broker.clean_during(model.now_ms, async {
                for _ in 0..3 {
                    let found = records_in(&read_batches(&log).await);
                    model.check(&found, config.min_compaction_lag_ms);
                }
            });
        }
        let after = broker.records();
        model.check(&after, config.min_compaction_lag_ms);
        assert!(
            after.iter().all(|record| before.contains(record)),
            "a removed record is back"
        );
    }
    model.check_convergence(&mut broker, &fs);
}

#[test]
fn random_histories_with_readers_and_crashes_match_the_model() {
    for seed in 0..40 {
        println!("seed {seed}");
        run_history(seed);
    }
}

#[test]
fn retention_during_a_pass_takes_only_the_start_of_the_log() {
    for seed in 0..40 {
        println!("seed {seed}");
        let (mut random, fs) = (Rng::with_seed(seed), new_disk(seed));
        let config = TopicConfig {
            delete: true,
            retention_ms: -1,
            ..config()
        };
        let mut broker = Broker::start(&fs, config.clone());
        let mut model = Model::new(100);
        (0..25).for_each(|_| model.append_random(&broker, &mut random));
        broker.seal();
        let start = random.i64(0..model.history.len() as i64);
        let log = broker.log.clone();
        broker.clean_during(START_MS, async move {
            for _ in 0..random.usize(..12) {
                log.store.measure_space().await.unwrap();
            }
            log.delete_before(Offset(start)).await.unwrap();
            log.enforce_retention(START_MS).await.unwrap();
        });
        broker.clean(START_MS);
        drop(broker);
        fs.lose_power();

        let mut expected = model.latest_by_offset();
        let mut found = Broker::start(&fs, config).records();
        for records in [&mut expected, &mut found] {
            records.retain(|record| record.offset >= Offset(start));
        }
        assert_eq!(found, expected);
    }
}
