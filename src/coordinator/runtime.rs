//! Drives one [`StateMachine`], from the end of its replay until a write fails or it is unloaded.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::Instant;

use futures_lite::FutureExt;

use super::Error;
use super::coordinated::StateMachine;
use crate::group::Now;
use crate::host::{self, Notify};
use crate::partition::Partition;
use crate::storage::{Append, Appended, Durability};

/// The default of Kafka's `offsets.commit.timeout.ms`.
const REPLICATION_TIMEOUT_MS: i64 = 5000;

pub struct Runtime<M> {
    partition: Rc<Partition>,
    /// `None` once the runtime has ended.
    coordinator: RefCell<Option<M>>,
    last_append: Cell<Option<Appended>>,
    /// When the timer fires. It is only ever made earlier, so a heartbeat does not touch it.
    alarm: Cell<Option<Instant>>,
    alarm_changed: Notify,
    ending: Notify,
    /// Fires when records have been decided, or the runtime has ended.
    changed: Notify,
}

pub fn now() -> Now {
    Now {
        instant: host::now(),
        timestamp: host::now_ms(),
    }
}

pub fn batch_bytes_max(partition: &Partition) -> usize {
    let config = partition.log.config();
    config.max_message_bytes.min(config.segment_bytes) as usize
}

impl<M: StateMachine> Runtime<M> {
    pub fn begin(partition: Rc<Partition>, coordinator: M) -> Rc<Self> {
        let runtime = Rc::new(Self {
            partition,
            coordinator: Some(coordinator).into(),
            last_append: None.into(),
            alarm: None.into(),
            alarm_changed: Notify::default(),
            ending: Notify::default(),
            changed: Notify::default(),
        });
        // This also appends what the end of the replay decided.
        let _ = runtime.decide(M::tick);
        host::spawn(runtime.clone().keep_time());
        runtime
    }

    /// Dropping the coordinator wakes the joins and syncs that wait in it.
    pub fn end(&self) {
        self.coordinator.take();
        self.ending.notify();
        self.changed.notify();
    }

    pub fn partition(&self) -> &Rc<Partition> {
        &self.partition
    }

    /// Makes later answers wait for a batch that has just been appended beside the machine's own.
    pub fn depend_on(&self, appended: Appended) {
        self.last_append.set(Some(appended));
    }

    /// Waits until `check`, which must decide nothing, gives a value. `None` if the runtime ends first.
    pub async fn until<T>(&self, mut check: impl FnMut(&mut M) -> Option<T>) -> Option<T> {
        let outcome = || match self.coordinator.borrow_mut().as_mut() {
            Some(coordinator) => check(coordinator).map(Some),
            None => Some(None),
        };
        self.changed.until(outcome).await
    }

    pub fn has_ended(&self) -> bool {
        self.coordinator.borrow().is_none()
    }

    /// With too few replicas in sync, no request may add to the log.
    pub fn check_replicas(&self) -> Result<(), Error> {
        (self.partition.check_enough_replicas()).map_err(|_| Error::TooFewReplicas)
    }

    pub async fn ended(&self) {
        self.ending.until_true(|| self.has_ended()).await;
    }

    /// Runs one step and queues its records. No client may learn the outcome before
    /// [`Self::durable`] allows it.
    pub fn decide<R>(&self, step: impl FnOnce(&mut M, Now) -> R) -> Result<R, Error> {
        let mut guard = self.coordinator.borrow_mut();
        let coordinator = guard.as_mut().ok_or(Error::Unloaded)?;
        let now = now();
        coordinator.set_batch_bytes_max(batch_bytes_max(&self.partition));
        let outcome = step(coordinator, now);
        let (batches, deadline) = (coordinator.take_batches(), coordinator.next_deadline(now));
        drop(guard);
        for batch in batches {
            let append = Append {
                batch,
                durability: Durability::Synced,
                is_internal: true,
                owns_allocation: false,
            };
            let Ok(appended) = self.partition.append(append, now.timestamp) else {
                self.end();
                return Err(Error::Unloaded);
            };
            self.last_append.set(Some(appended));
            self.changed.notify();
        }
        if deadline.is_some_and(|deadline| self.alarm.get().is_none_or(|alarm| deadline < alarm)) {
            self.alarm.set(deadline);
            self.alarm_changed.notify();
        }
        Ok(outcome)
    }

    /// Runs a step whose records nobody waits for, and lets those who wait in [`Self::until`] decide
    /// before they are queued, so that one write takes both.
    pub async fn decide_ahead(&self, step: impl FnOnce(&mut M, Now)) {
        if let Some(coordinator) = self.coordinator.borrow_mut().as_mut() {
            step(coordinator, now());
        }
        self.changed.notify();
        futures_lite::future::yield_now().await;
        let _ = self.decide(|_, _| ());
    }

    /// Waits for everything that was decided before this call.
    pub fn durable(self: &Rc<Self>) -> impl Future<Output = Result<(), Error>> + use<M> {
        let (runtime, last_append) = (self.clone(), self.last_append.get());
        async move {
            let written = async {
                let Some(appended) = last_append else {
                    return Ok(());
                };
                if runtime.partition.acknowledged(appended).await.is_err() {
                    runtime.end();
                }
                // If this fails the records stay, and every later answer waits for them too.
                runtime
                    .partition
                    .replicated(appended, host::now_ms() + REPLICATION_TIMEOUT_MS)
                    .await
            };
            let ended = async {
                runtime.ended().await;
                Ok(())
            };
            let replicated = written.or(ended).await;
            match runtime.has_ended() {
                true => Err(Error::Unloaded),
                false => replicated.map_err(|_| Error::NotReplicated),
            }
        }
    }

    async fn keep_time(self: Rc<Self>) {
        while !self.has_ended() {
            let alarm = self.alarm.get();
            let due = async {
                match alarm {
                    Some(alarm) => host::sleep_until(alarm).await,
                    None => std::future::pending().await,
                }
                self.alarm.set(None);
                let _ = self.decide(M::tick);
            };
            let moved = self.alarm_changed.until_true(|| self.alarm.get() != alarm);
            due.or(moved).or(self.ended()).await;
            host::yield_if_needed().await;
        }
    }
}
