//! One share partition on its leader: a [`Window`], and all that follows from changing it.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::Instant;

use super::storing::Writers;
use super::stretch::Stretch;
use crate::group::Held;
use crate::host::{self, Notify};
use crate::ids::LeaderEpoch;
use crate::metadata::Feature;
use crate::partition::Partition;
use crate::protocol::{ErrorCode, Refusal};
use crate::shard::Shard;
use crate::share::{Key, Rules, Tally, Window};
use crate::storage::PartitionId;

/// Estimates of the memory behind a share partition with its tasks, and behind a range of its window.
const FIXED_BYTES: usize = 8192;
const RANGE_BYTES: usize = 96;
/// From this `share.version` on, groups may have dead-letter topics.
const DEAD_LETTERS_LEVEL: i16 = 2;

pub struct SharePartition {
    pub shard: Rc<Shard>,
    pub key: Key,
    pub partition: Rc<Partition>,
    pub leader_epoch: LeaderEpoch,
    /// `None` until the state is read, and once this has ended.
    pub loaded: RefCell<Option<Loaded>>,
    /// Rises whenever a window is dropped, which voids all that was done with it.
    pub generation: Cell<u64>,
    /// What a fetch is told once this has ended. It may be no error.
    pub end: Cell<Option<ErrorCode>>,
    /// Since when fetches wait for the coordinator's word, unless it has failed to give that.
    pub starting_since: Cell<Option<Instant>>,
    /// A new session must not be served from a window that an operator has since reset.
    pub is_in_doubt: Cell<bool>,
    pub doubted_at: Cell<Instant>,
    pub used_at: Cell<Instant>,
    /// When its task next looks at the locks.
    pub alarm: Cell<Instant>,
    pub writers: Writers,
    pub stretch: RefCell<Option<Stretch>>,
    /// The average, by which reads are sized.
    pub record_bytes: Cell<usize>,
    /// One fetch at a time reads from the disk.
    pub is_reading: Cell<bool>,
    pub is_forwarding: Cell<bool>,
    /// Wakes fetches, those who wait for a write, and the partition's own task.
    pub offering: Notify,
    pub stored: Notify,
    pub work: Notify,
    held: RefCell<Held>,
}

pub struct Loaded {
    pub window: Window,
    pub state_epoch: i32,
    pub incarnation: i64,
}

/// A version of a window.
#[derive(Clone, Copy)]
pub struct Ticket {
    pub generation: u64,
    pub version: u64,
}

impl SharePartition {
    pub fn open(shard: &Rc<Shard>, key: Key) -> Result<Rc<Self>, Refusal> {
        let (topic, index) = (key.topic, key.index);
        let partition = shard.replicas.partition(PartitionId { topic, index });
        let partition = partition.map_err(ErrorCode::from)?;
        let (budget, bytes) = (&shard.coordinators.budget, FIXED_BYTES + key.group.len());
        budget.admit_held(bytes).map_err(|code| {
            Refusal::new(
                code,
                "The broker has no memory for another share partition; see --memory.",
            )
        })?;
        let (mut held, now) = (budget.hold(), host::now());
        held.set(bytes);
        let share = Rc::new(Self {
            shard: shard.clone(),
            key,
            leader_epoch: partition.leader_epoch(),
            partition,
            loaded: None.into(),
            generation: 0.into(),
            end: None.into(),
            starting_since: Some(now).into(),
            is_in_doubt: false.into(),
            doubted_at: now.into(),
            used_at: now.into(),
            alarm: now.into(),
            writers: Writers::default(),
            stretch: None.into(),
            record_bytes: 0.into(),
            is_reading: false.into(),
            is_forwarding: false.into(),
            offering: Notify::default(),
            stored: Notify::default(),
            work: Notify::default(),
            held: held.into(),
        });
        host::spawn(share.clone().live());
        Ok(share)
    }

    pub fn rules(&self) -> Rules {
        let image = self.shard.announced.borrow();
        let delivery = &image.group_config(&self.key.group).delivery;
        Rules {
            lock_duration: delivery.lock_duration,
            count_limit: delivery.count_limit,
            locks_max: delivery.record_locks_max,
            may_renew: delivery.may_renew,
            has_dead_letters: delivery.dead_letter_topic.is_some()
                && image.level(Feature::Share) >= DEAD_LETTERS_LEVEL,
        }
    }

    /// Ends the share partition if another may have led since it was opened.
    pub fn check_current(&self) -> Result<(), ErrorCode> {
        match self.shard.replicas.partition(self.partition.log.id) {
            Ok(now)
                if Rc::ptr_eq(&now, &self.partition) && now.leader_epoch() == self.leader_epoch => {
            }
            Ok(_) => self.finish(ErrorCode::NONE),
            Err(error) => self.finish(error.into()),
        }
        self.end.get().map_or(Ok(()), Err)
    }

    pub fn finish(&self, code: ErrorCode) {
        // Until now the core's entry for the key is this one.
        if self.end.get().is_none() {
            self.end.set(Some(code));
            self.shard.shares.all.borrow_mut().remove(&self.key);
            self.unload();
        }
    }

    /// Drops the window, and its locks with it. Unless this has ended, the state is read again.
    pub fn unload(&self) {
        self.loaded.take();
        self.stretch.take();
        self.generation.update(|generation| generation + 1);
        self.starting_since.set(Some(host::now()));
        self.writers.forget();
        for waiters in [&self.offering, &self.stored, &self.work] {
            waiters.notify();
        }
    }

    pub fn ask<R>(&self, question: impl FnOnce(&Window) -> R) -> Option<R> {
        (self.loaded.borrow().as_ref()).map(|loaded| question(&loaded.window))
    }

    /// Also gives the version that has the change.
    pub fn change<R>(
        self: &Rc<Self>,
        rules: &Rules,
        change: impl FnOnce(&mut Window, &mut Tally) -> R,
    ) -> Option<(R, Ticket)> {
        let mut loaded = self.loaded.borrow_mut();
        let window = &mut loaded.as_mut()?.window;
        let offered = window.next_offset(rules);
        let outcome = change(window, &mut self.shard.shares.tally.borrow_mut());
        let ticket = Ticket {
            generation: self.generation.get(),
            version: window.version(),
        };
        let bytes = FIXED_BYTES + self.key.group.len() + RANGE_BYTES * window.range_count();
        self.held.borrow_mut().set(bytes);
        if (window.next_offset(rules)).is_some_and(|next| offered.is_none_or(|was| next < was)) {
            self.offering.notify();
        }
        if window
            .next_expiry()
            .is_some_and(|expiry| expiry < self.alarm.get())
        {
            self.work.notify();
        }
        if window.may_have_dead_letters() && !self.is_forwarding.replace(true) {
            host::spawn(self.clone().forward_dead_letters());
        }
        self.store_soon(ticket.version);
        Some((outcome, ticket))
    }
}
