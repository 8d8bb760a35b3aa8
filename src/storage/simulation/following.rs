//! Followers whose leaders keep changing their minds, crashed again and again.
//!
//! Every batch has one record, so a batch that was taken back fits exactly where its successor is.

use std::path::Path;
use std::rc::Rc;

use bytes::Bytes;
use fastrand::Rng;
use uuid::Uuid;

use super::model::{LOST, PRODUCER_ID};
use super::tests::for_seeds;
use super::world::{Faults, World};
use super::{DATA_DIR, Node, Single, describe, new_disk, small_settings};
use crate::batch::{self, BatchBuilder, Codec, Header};
use crate::config::TopicConfig;
use crate::host::disk::Fs;
use crate::host::disk::simulated::{Process, SimulatedFs};
use crate::ids::{LeaderEpoch, Offset, ProducerEpoch, Timestamp};
use crate::partition::{Copied, CopyError, Partition};
use crate::storage::{Description, Durability, Isolation, Log, Settings, flusher};

const WRONG: &str = "a batch that was taken back has returned";

fn header(batch: &Bytes) -> &Header {
    Header::read(batch).unwrap()
}

/// What one follower's log may hold.
struct Model {
    description: Description,
    /// The log is a prefix of these, and begins at `start`.
    batches: Vec<Bytes>,
    start: Offset,
    /// The leader has been told that the offsets before this are synced. Zero promises nothing.
    reported: Offset,
    /// The epoch of the batches that the leader sends.
    epoch: LeaderEpoch,
}

impl Model {
    fn new(slot: u128, random: &mut Rng) -> Self {
        let config = TopicConfig {
            segment_bytes: [3000, 12_000, 1 << 30][random.usize(..3)],
            index_interval_bytes: [0, 500][random.usize(..2)],
            ..TopicConfig::default()
        };
        let topic = Uuid::from_u128(slot + 1);
        Self {
            description: describe(&format!("topic{slot}"), topic, config),
            batches: Vec::new(),
            start: Offset::ZERO,
            reported: Offset::ZERO,
            epoch: LeaderEpoch::ZERO,
        }
    }

    fn end(&self) -> Offset {
        (self.batches.last()).map_or(self.start, |last| header(last).next_offset())
    }

    /// The leader's next batch, sometimes after a gap that compaction left.
    fn next_batch(&mut self, random: &mut Rng) -> Bytes {
        if random.usize(..12) == 0 {
            let gap = self.end()..self.end() + random.i64(1..4);
            self.batches
                .push(batch::placeholder(&gap, self.epoch).into());
        }
        let size = [20, 300, 1500, 5000][random.usize(..4)];
        let mut value = vec![0; random.usize(8..size)];
        random.fill(&mut value);
        let mut builder = BatchBuilder::new(Codec::None);
        builder.set_producer(PRODUCER_ID, ProducerEpoch::ZERO, self.end().0 as i32);
        builder.push(Timestamp(1000), None, Some(&value));
        let bytes = batch::stamped(&builder.finish(), self.end(), self.epoch);
        self.batches.push(bytes.into());
        self.batches[self.batches.len() - 1].clone()
    }

    fn cut(&mut self, offset: Offset) {
        (self.batches).retain(|batch| header(batch).next_offset() <= offset);
    }

    /// Checks a log that has just been opened, which is the truth from now on.
    async fn adopt(&mut self, log: Rc<Log>) -> Rc<Partition> {
        let partition = Partition::new(log.clone());
        partition.follow(self.description.leader_epoch);
        let offsets = log.offsets();
        assert!(offsets.end >= self.reported, "{LOST}: {offsets:?}");
        if offsets.start == offsets.end && self.reported == 0 {
            (self.start, self.batches) = (offsets.end, Vec::new());
        }
        self.cut(offsets.end);
        assert_eq!(offsets.start, self.start, "{LOST}");
        assert_eq!(offsets.end, self.end(), "{WRONG}");
        for batch in &self.batches {
            let offset = header(batch).base_offset();
            let read = log.reader(Isolation::End).read(offset, 1, true).await;
            assert!(read.unwrap().into_bytes() == batch, "{WRONG} at {offset}");
            let epoch = header(batch).leader_epoch();
            assert_eq!(partition.epoch_at(offset), Some(epoch));
        }
        let newest = (self.batches.iter().map(header)).rfind(|one| one.record_count() > 0);
        let remembered = log.state.borrow().producers.last_offset_of(PRODUCER_ID);
        assert_eq!(remembered, newest.map(Header::last_offset));
        partition
    }

    fn copy(&mut self, partition: &Partition, random: &mut Rng) {
        let sent = Vec::from_iter((0..random.usize(1..4)).map(|_| self.next_batch(random)));
        let copied = copied(sent.concat().into(), self.end());
        partition.append_copied(copied, Timestamp(1000)).unwrap();
    }

    async fn report(&mut self, log: &Rc<Log>) {
        log.flush(Offset::MAX, Durability::Synced).await.unwrap();
        if !self.batches.is_empty() {
            self.reported = self.end();
        }
    }

    /// A new leader has other records from some offset on, or none as early as this log's end.
    async fn change_leader(
        &mut self,
        node: &Node,
        old: &Partition,
        random: &mut Rng,
    ) -> Rc<Partition> {
        self.epoch += 1;
        self.description.leader_epoch = self.epoch;
        old.follow(self.epoch);
        let log = old.log.clone();
        let (store, description, now_ms) = (
            node.owner(log.id),
            self.description.clone(),
            Timestamp::ZERO,
        );
        let offset = self.start.max(self.end() - random.i64(0..8));
        let replaced = if offset == self.start || random.usize(..6) == 0 {
            let offset = [self.start, self.end() + 2][random.usize(..2)];
            self.reported = Offset::ZERO;
            let replaced = store.restart_log(&description, log, offset, now_ms).await;
            (self.start, self.batches) = (offset, Vec::new());
            replaced
        } else {
            let headers = self.batches.iter().map(header);
            let kept = headers.map(Header::next_offset).rfind(|&end| end <= offset);
            self.reported = self.reported.min(kept.unwrap_or_default());
            let replaced = store.truncate_log(&description, log, offset, now_ms).await;
            self.cut(offset);
            replaced
        };
        let log = replaced.unwrap().expect("the log is reopened");
        assert_eq!(log.offsets().end, self.end());
        self.adopt(log).await
    }
}

fn copied(batches: Bytes, high_watermark: Offset) -> Copied {
    Copied {
        batches,
        leader_start: Offset::ZERO,
        high_watermark,
        durability: Durability::Synced,
        is_internal: false,
        owns_allocation: false,
    }
}

/// One run of the broker. `None` if it ends in a crash.
fn run(fs: &SimulatedFs, models: &mut [Model], random: &mut Rng) -> Option<()> {
    let process = Process::start(fs);
    let settings = Settings {
        cores: random.usize(1..=3),
        journal_bytes: [32 << 10, 256 << 10][random.usize(..2)],
        cache_bytes: [0, 1 << 20][random.usize(..2)],
        ..small_settings()
    };
    let partitions = Vec::from_iter(models.iter().map(|model| model.description.clone()));
    let starting = Node::start(process.disk(), &settings, &partitions, &[]);
    let (node, logs) = process.block_on(starting)?.unwrap();
    let online = |log: Option<_>| log.unwrap_or_else(|| panic!("{LOST}: a log is offline"));
    let logs = Vec::from_iter(logs.into_iter().map(online));
    assert!(!logs.iter().any(|log| log.is_damaged()));
    let mut partitions = Vec::new();
    for (model, log) in models.iter_mut().zip(logs) {
        partitions.push(process.block_on(model.adopt(log))?);
    }
    fs.crash_after(random.u64(..500));
    for _ in 0..random.usize(..50) {
        let slot = random.usize(..models.len());
        let (model, partition) = (&mut models[slot], partitions[slot].clone());
        match random.usize(..20) {
            _ if fs.has_crashed() => return None,
            0..10 => model.copy(&partition, random),
            10..15 => process.block_on(model.report(&partition.log))?,
            15..18 => {
                partitions[slot] =
                    process.block_on(model.change_leader(&node, &partition, random))?
            }
            18 => drop(process.block_on(flusher::save_recovery_point(&partition.log))?),
            _ => node.tick(),
        }
        for _ in 0..random.usize(..8) {
            process.step();
        }
    }
    random.bool().then_some(())?;
    let logs = Vec::from_iter(partitions.iter().map(|it| it.log.clone()));
    process.block_on(node.close(&logs)).map(Result::unwrap)
}

fn follow_and_crash(fs: &SimulatedFs, random: &mut Rng, after_run: impl Fn(&SimulatedFs)) {
    let mut models = Vec::from_iter((0..3).map(|slot| Model::new(slot, random)));
    for _ in 0..8 {
        run(fs, &mut models, random);
        if random.bool() {
            fs.lose_power();
        }
        after_run(fs);
    }
}

#[test]
fn a_follower_keeps_what_it_reported_and_nothing_that_it_took_back() {
    for_seeds(60, Faults::default(), |world: &Rc<World>| {
        follow_and_crash(&world.fs, &mut world.random.borrow_mut(), |_| {});
    });
}

/// The simulation is worth something only if it notices stale entries in a journal.
#[test]
fn without_the_list_of_void_frames_a_batch_returns() {
    let forget = |fs: &SimulatedFs| {
        let fs: &dyn Fs = fs;
        for core in 0..3 {
            // The second would show that the first is missing.
            for name in [format!("journal-{core}.void"), format!("in-use-{core}")] {
                let path = Path::new(DATA_DIR).join(format!("skidway-{name}"));
                fs.remove_if_present(&path).unwrap();
            }
        }
    };
    let complaint = |seed| {
        let story = || follow_and_crash(&new_disk(seed), &mut Rng::with_seed(seed), forget);
        let panic = std::panic::catch_unwind(story).err()?;
        panic.downcast::<String>().ok()
    };
    let mut complaints = (0..20).filter_map(complaint);
    assert!(complaints.any(|text| text.contains(WRONG)));
}

#[test]
fn unsound_batches_from_a_leader_are_refused_whole() {
    let (_, single) = Single::filled(1, 3);
    single.partition.follow(LeaderEpoch::ZERO);
    let copy = |batches: Vec<u8>| {
        let copied = copied(batches.into(), Offset(5));
        single.partition.append_copied(copied, Timestamp::ZERO)
    };
    let changed = |offset, position: usize| {
        let mut bytes = Vec::from(Single::batch(offset));
        bytes[position] ^= 1;
        bytes
    };
    let sound = Single::batch(3).to_vec();
    let (offset, epoch, value) = (2, 15, sound.len() - 2);
    for second in [
        changed(4, offset),
        changed(4, epoch),
        changed(4, value),
        Single::batch(4)[..30].to_vec(),
        sound.clone(),
    ] {
        let outcome = copy([sound.clone(), second].concat());
        assert!(matches!(outcome, Err(CopyError::Unsound(_))), "{outcome:?}");
        assert_eq!(single.log.offsets().end, Offset(3));
    }
    let overlapping = batch::placeholder(&(Offset(2)..Offset(5)), LeaderEpoch::ZERO);
    assert_eq!(copy(overlapping), Err(CopyError::Overlap(Offset(2))));
}
