//! What clients and the housekeeping do to a running broker, and what they must be told.

use std::cell::{Cell, RefCell};
use std::fmt::Arguments;
use std::rc::Rc;

use super::Node;
use super::model::{LOST, Model};
use super::world::World;
use crate::host::disk::Priority;
use crate::host::disk::simulated::Process;
use crate::ids::{Offset, Timestamp};
use crate::partition::{self, Partition};
use crate::protocol::ErrorCode;
use crate::storage::{Append, Appended, Durability, Error, Isolation, Log, RecoveryState};

/// One run of the broker.
pub struct Run {
    pub world: Rc<World>,
    pub process: Process,
    pub node: Rc<Node>,
    /// The partitions that are online.
    pub served: Rc<RefCell<Vec<Served>>>,
    pub unanswered: Rc<Cell<usize>>,
}

#[derive(Clone)]
pub struct Served {
    pub slot: usize,
    pub model: Rc<RefCell<Model>>,
    pub log: Rc<Log>,
    partition: Rc<Partition>,
}

impl Served {
    pub fn new(slot: usize, model: Rc<RefCell<Model>>, log: Rc<Log>) -> Self {
        let partition = Partition::new(log.clone());
        Self {
            slot,
            model,
            log,
            partition,
        }
    }

    fn trace(&self, world: &World, text: Arguments) {
        world.trace(format_args!("topic{}: {text}", self.slot));
    }

    /// An error needs a cause that concerns this partition.
    #[track_caller]
    fn excuse(&self, world: &World, error: impl Into<partition::Error>) {
        let code = ErrorCode::from(error.into());
        world.note_failures();
        let is_deleted = world.deleted.borrow().contains(&self.log.id.topic);
        let is_struck = self.model.borrow().may_fail || world.was_full.get();
        let is_closing = self.log.store.is_closing.get();
        let is_excused =
            is_deleted || is_closing || is_struck && code == ErrorCode::KAFKA_STORAGE_ERROR;
        let slot = self.slot;
        assert!(is_excused, "{LOST} or refused: topic{slot} gives {code}");
    }
}

impl Run {
    /// Starts one request, and lets the broker work for a moment.
    pub fn act(&self) {
        let world = &self.world;
        world.now_ms.set(world.now_ms.get() + 2);
        let count = self.served.borrow().len();
        if count > 0 {
            let served = self.served.borrow()[world.below(count)].clone();
            match world.below(100) {
                0..56 => self.append(served),
                56..63 => self.retry(served),
                63..73 => self.read(served),
                73..78 => self.find_timestamp(served),
                78..83 => self.enforce_retention(served),
                83..86 => self.delete_records(served),
                86 => self.delete_and_create(served),
                87 => (0..125).for_each(|_| self.node.tick()),
                88..92 => self.check_files(served),
                _ => self.node.tick(),
            }
        }
        for _ in 0..world.below(world.pace.get()) {
            self.process.step();
        }
    }

    /// Every request must be answered, with or without ticks.
    pub fn finish_requests(&self) {
        while self.process.step() {}
        let unanswered = self.unanswered.get();
        assert!(
            unanswered == 0 || self.world.fs.has_crashed(),
            "{unanswered} requests hang"
        );
    }

    /// Lets a second pass. By then all is synced, and any shortage that has ended is forgotten.
    pub fn settle(&self) {
        for _ in 0..4 {
            self.finish_requests();
            self.node.tick();
        }
        self.finish_requests();
        self.world.note_failures();
        if self.world.fs.has_crashed() || self.world.is_full.get() {
            return;
        }
        self.world.was_full.set(false);
        for served in self.served.borrow().iter() {
            let mut model = served.model.borrow_mut();
            if !model.may_fail {
                let end = model.end();
                assert_eq!(served.log.offsets().high_watermark, end);
                model.acknowledge(end, Durability::Synced);
            }
        }
    }

    fn request(&self, answer: impl AsyncFnOnce(&World) + 'static) {
        let (world, unanswered) = (self.world.clone(), self.unanswered.clone());
        unanswered.set(unanswered.get() + 1);
        let task = async move {
            answer(&world).await;
            unanswered.set(unanswered.get() - 1);
        };
        self.process.disk().spawn(Priority::Normal, Box::pin(task));
    }

    pub fn append(&self, served: Served) {
        let world = &self.world;
        let size = match world.below(1000) {
            0..700 => world.below(700),
            700..850 => world.below(4000),
            850..985 => 4000 + world.below(6000),
            985..999 => 66_000,
            _ => world.below(1_300_000),
        };
        let timestamp = |_| world.now_ms.get() - world.below(20) as i64;
        let timestamps = (0..=world.below(3)).map(timestamp).collect();
        let sent =
            (served.model.borrow()).next_batch(&mut world.random.borrow_mut(), size, timestamps);
        let append = Append {
            batch: sent.bytes.clone(),
            durability: sent.durability,
            is_internal: world.below(8) == 0,
            owns_allocation: world.below(2) == 0,
        };
        if world.below(30) == 0 {
            // No run appends enough to count as streaming by itself. The next tick ends it.
            served.log.state.borrow_mut().flusher.bytes_last_tick = u64::MAX;
        }
        match served.partition.append(append, world.now_ms.get()) {
            Ok(appended) => {
                let (header, durability) = (sent.header, sent.durability);
                served.trace(world, format_args!("{size} bytes, {appended:?}"));
                assert_eq!(appended.base_offset, header.base_offset());
                assert_eq!(appended.next_offset, header.next_offset());
                served.model.borrow_mut().batches.push(sent);
                self.await_acknowledgement(served, appended, durability);
            }
            Err(error) => served.excuse(world, error),
        }
    }

    fn await_acknowledgement(&self, served: Served, appended: Appended, asked: Durability) {
        self.request(async move |world| {
            let outcome = served.partition.acknowledged(appended).await;
            served.trace(world, format_args!("{appended:?} is {outcome:?}"));
            match outcome {
                Ok(()) => (served.model.borrow_mut()).acknowledge(appended.next_offset, asked),
                Err(error) => served.excuse(world, error),
            }
        });
    }

    /// Sends one of the producer's last five batches again, perhaps asking for more this time.
    fn retry(&self, served: Served) {
        let (model, back) = (served.model.borrow(), self.world.below(5));
        let Some((index, sent)) = model.idempotent().nth_back(back) else {
            return;
        };
        // Only a snapshot remembers a deleted batch.
        let is_deleted = index < model.recovered && sent.header.base_offset() < model.start_at_most;
        if is_deleted && self.world.faults.wrong_derived_files {
            return;
        }
        let (header, durability) = (sent.header, Durability::Synced);
        let append = Append::synced(sent.bytes.clone());
        drop(model);
        match served.partition.append(append, self.world.now_ms.get()) {
            Ok(appended) => {
                assert_eq!(appended.base_offset, header.base_offset(), "stored twice");
                self.await_acknowledgement(served, appended, durability);
            }
            Err(error) => served.excuse(&self.world, error),
        }
    }

    fn read(&self, served: Served) {
        self.request(async move |world| {
            let (log, max_bytes) = (&served.log, [1, 900, 9000, 1 << 20][world.below(4)]);
            let (start, end) = (log.offsets().start, log.offsets().end);
            let mut offset = start + world.below((end.since(start) + 1) as usize) as i64;
            for _ in 0..4 {
                let has_more = offset < log.offsets().high_watermark;
                let reader = log.reader(Isolation::HighWatermark);
                let read = match reader.read(offset, max_bytes, true).await {
                    Ok(records) => records.into_bytes(),
                    Err(Error::OffsetOutOfRange) => {
                        return assert!(offset < served.model.borrow().start_at_most);
                    }
                    Err(error) => return served.excuse(world, error),
                };
                assert_eq!(read.is_empty(), !has_more, "a read at {offset}");
                assert!(read.len() <= max_bytes || crate::batch::batches(&read).count() == 1);
                offset = served.model.borrow().check_read(offset, &read);
                assert!(!has_more || offset <= log.offsets().high_watermark);
            }
        });
    }

    pub fn find_timestamp(&self, served: Served) {
        self.request(async move |world| {
            let target = world.now_ms.get() + 5 - world.below(250) as i64;
            let before = served.log.offsets();
            let reader = served.log.reader(Isolation::HighWatermark);
            let found = match reader.find_timestamp(target).await {
                Ok(found) => found.map(|found| (found.offset, found.timestamp)),
                Err(error) => return served.excuse(world, error),
            };
            // The log may have grown and shrunk meanwhile.
            let fits = |start| {
                let expected = served.model.borrow().find_timestamp(start, target);
                let is_late = expected.is_some_and(|(offset, _)| offset >= before.high_watermark);
                found == expected || found.is_none() && is_late
            };
            let mut starts = (before.start.0..=served.log.offsets().start.0).map(Offset);
            let (slot, is_right) = (served.slot, starts.any(fits));
            assert!(is_right, "topic{slot}: time {target} gives {found:?}");
        });
    }

    fn check_files(&self, served: Served) {
        self.request(async move |world| {
            served.log.check_files().await;
            if served.log.is_damaged() || served.log.has_failed() {
                served.excuse(world, Error::DiskFull);
            }
        });
    }

    fn enforce_retention(&self, served: Served) {
        self.request(async move |world| {
            let now_ms = world.now_ms.get();
            served.trace(world, format_args!("retention"));
            served.model.borrow_mut().allow_retention(now_ms);
            if served.log.enforce_retention(now_ms).await.is_err() {
                served.excuse(world, Error::DiskFull);
            }
        });
    }

    fn delete_records(&self, served: Served) {
        self.request(async move |world| {
            let high_watermark = served.log.offsets().high_watermark;
            let offset = Offset(world.below(high_watermark.0 as usize + 1) as i64);
            served.trace(world, format_args!("delete before {offset}"));
            let at_most = served.model.borrow().start_at_most;
            served.model.borrow_mut().start_at_most = at_most.max(offset);
            match served.partition.delete_records(offset).await {
                Ok(_) => {
                    let mut model = served.model.borrow_mut();
                    model.start_at_least = model.start_at_least.max(offset);
                }
                Err(error) => served.excuse(world, error),
            }
        });
    }

    /// The metadata changes first, and the files follow.
    fn delete_and_create(&self, old: Served) {
        let (node, all, slot) = (self.node.clone(), self.served.clone(), old.slot);
        all.borrow_mut().retain(|served| served.slot != slot);
        self.request(async move |world| {
            world.trace(format_args!("topic{slot}: deleted"));
            let description = old.model.borrow().description.clone();
            world.deleted.borrow_mut().push(description.id.topic);
            world.slots.borrow_mut()[slot] = None;
            let owner = node.owner(description.id);
            if owner.delete_log(&description, Some(old.log)).await.is_err() {
                return assert!(world.has_excuse(), "topic{slot} cannot be deleted");
            }
            let model = world.create(slot);
            let description = model.borrow().description.clone();
            let owner = node.owner(description.id);
            let opening = owner.open_log(&description, RecoveryState::default(), Timestamp::ZERO);
            match opening.await {
                Ok(Some(log)) => {
                    assert_eq!(log.offsets().end, 0, "the old topic's records are back");
                    all.borrow_mut().push(Served::new(slot, model, log));
                }
                _ => assert!(world.has_excuse(), "topic{slot} cannot be created"),
            }
        });
    }
}
