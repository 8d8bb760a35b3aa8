//! Keeps share partitions' state in step with their groups: makes it, resets it and deletes it.
//!
//! The group's coordinator records what is to be done, the share coordinators do it, and the group's
//! coordinator records that too. Whatever is cut short is taken up by the next request for the group.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::sync::{Arc, Weak};
use std::time::Duration;

use async_lock::{Mutex, MutexGuardArc};
use futures_channel::oneshot;
use futures_lite::FutureExt;
use futures_util::future::join_all;
use uuid::Uuid;

use super::key;
use super::life::{FIRST_RETRY_DELAY, LONGEST_RETRY_DELAY};
use crate::coordinator::Error::{NotReplicated, TooFewReplicas, Unloaded};
use crate::group::{Coordinator, Now};
use crate::ids::{LeaderEpoch, Offset};
use crate::metadata::{Image, SHARE_STATE_TOPIC};
use crate::protocol::messages::{DeleteState, InitializeState};
use crate::protocol::{ErrorCode, Refusal};
use crate::shard::{Error, Location, Shard};
use crate::share::Operation;
use crate::storage::PartitionId;
use crate::{coordinator, host};

/// How long a request waits for share coordinators that are loading or moving.
const PATIENCE: Duration = Duration::from_secs(2);
const RETRY_DELAY: Duration = Duration::from_millis(500);

/// One task at a time works on a group, so that none reports on a state that another has replaced.
#[derive(Default)]
pub struct Turns(RefCell<BTreeMap<Arc<str>, Weak<Mutex<()>>>>);

/// On the core that coordinates the group.
struct Turn {
    shard: Rc<Shard>,
    at: Location,
    group: Arc<str>,
    leader_epoch: Option<LeaderEpoch>,
    _guard: MutexGuardArc<()>,
}

fn refuse(error: coordinator::Error) -> Refusal {
    Error::from(error).into()
}

/// Clients then look for the group's coordinator again, and retry.
fn unavailable(cause: Refusal) -> Refusal {
    match cause.code.is_retriable() || cause.code == ErrorCode::FENCED_STATE_EPOCH {
        true => Refusal::new(
            ErrorCode::COORDINATOR_NOT_AVAILABLE,
            format!(
                "A share coordinator answers {}. {}",
                cause.code, cause.message
            ),
        ),
        false => cause,
    }
}

impl Shard {
    /// Starts on all that the groups of a coordinator wait for, and waits a while for the end of it.
    pub async fn do_share_work(self: &Rc<Self>, at: Location) {
        let start = move |owner: Rc<Self>| async move {
            let mut ends = Vec::new();
            // The step is decided at once, and each task reads its group anew.
            drop(owner.coordinators.groups.step(at.id.index, |groups, _, _| {
                for group in groups.take_share_work() {
                    let (done, end) = oneshot::channel::<()>();
                    let work = owner.clone().keep_settling(at, group.into());
                    host::spawn(async move { drop((work.await, done)) });
                    ends.push(end);
                }
            }));
            if !ends.is_empty() {
                async { drop(join_all(ends).await) }
                    .or(host::sleep(PATIENCE))
                    .await;
            }
        };
        self.call(at.core, start).await;
    }

    /// It ends with the coordinator, since the next one finds the work again.
    async fn keep_settling(self: Rc<Self>, at: Location, group: Arc<str>) {
        loop {
            let outcome = self.take_turn(at, group.clone()).await.settle().await;
            match outcome {
                Ok(Err(refusal)) => {
                    tracing::debug!("share group {group:?} waits for its state: {refusal:?}")
                }
                Err(TooFewReplicas | NotReplicated) => {}
                Ok(Ok(())) | Err(_) => return,
            }
            host::sleep(RETRY_DELAY).await;
        }
    }

    async fn take_turn(self: &Rc<Self>, at: Location, group: Arc<str>) -> Turn {
        let mutex = {
            let mut turns = self.shares.turns.0.borrow_mut();
            let known = turns.get(&group).and_then(Weak::upgrade);
            let mutex = known.unwrap_or_default();
            turns.insert(group.clone(), Arc::downgrade(&mutex));
            mutex
        };
        let _guard = mutex.lock_arc().await;
        Turn {
            leader_epoch: self
                .replicas
                .partition(at.id)
                .ok()
                .map(|it| it.leader_epoch()),
            shard: self.clone(),
            at,
            group,
            _guard,
        }
    }

    /// Gives the partitions of an empty group new start offsets, and forgets all else about them.
    pub async fn alter_share_offsets(
        self: &Rc<Self>,
        at: Location,
        group: Arc<str>,
        offsets: BTreeMap<PartitionId, Offset>,
    ) -> Result<(), Refusal> {
        let alter = move |owner: Rc<Self>| async move {
            let turn = owner.take_turn(at, group).await;
            let ids = Vec::from_iter(offsets.keys().map(|id| (id.topic, id.index)));
            let begun = turn
                .step(|groups, image, now| groups.begin_share_alter(&turn.group, &ids, image, now));
            let (epoch, serial) = begun.await.map_err(refuse)?;
            // It is later than anything else that was decided on the same records.
            turn.initialize(offsets, epoch?, serial + 1, false)
                .await
                .map_err(refuse)?
        };
        let outcome = self.call(at.core, alter).await;
        self.do_share_work(at).await;
        outcome
    }

    /// Deletes the state of an empty group in those topics, or in all. Gives those that had any.
    pub async fn delete_share_offsets(
        self: &Rc<Self>,
        at: Location,
        group: Arc<str>,
        topics: Option<Vec<Uuid>>,
    ) -> Result<BTreeSet<Uuid>, Refusal> {
        let delete = move |owner: Rc<Self>| async move {
            let turn = owner.take_turn(at, group).await;
            let begun = turn.step(|groups, image, now| {
                groups.begin_share_delete(&turn.group, topics.as_deref(), image, now)?;
                groups.share_partitions(&turn.group)
            });
            let (partitions, serial) = begun.await.map_err(refuse)?;
            let deleting = partitions?.deleting;
            let deleted = turn.delete(&deleting, serial).await.map_err(refuse)?;
            deleted.map(|()| deleting)
        };
        let outcome = self.call(at.core, delete).await;
        self.do_share_work(at).await;
        outcome
    }

    /// Tries again for a while if the coordinator is loading, or has moved.
    pub async fn ask_share_coordinator_patiently<O: Operation + Clone>(
        self: &Rc<Self>,
        group: &Arc<str>,
        id: PartitionId,
        operation: O,
    ) -> Result<O::Answer, Refusal> {
        let (key, deadline, mut delay) =
            (key(group, id), host::now() + PATIENCE, FIRST_RETRY_DELAY);
        loop {
            match self.ask_share_coordinator(&key, operation.clone()).await {
                Err(refusal) if refusal.code.is_retriable() && host::now() < deadline => {}
                outcome => return outcome.map_err(unavailable),
            }
            host::sleep(delay).await;
            delay = LONGEST_RETRY_DELAY.min(2 * delay);
        }
    }
}

/// The outer error is that of the group's coordinator.
type Outcome = Result<Result<(), Refusal>, coordinator::Error>;

impl Turn {
    /// Also gives the step's serial, which is even, and rises with each record of the coordinator's.
    async fn step<R>(
        &self,
        step: impl FnOnce(&mut Coordinator, &Image, Now) -> R,
    ) -> Result<(R, i64), coordinator::Error> {
        let partition = self.shard.replicas.partition(self.at.id).ok();
        let partition = partition.filter(|it| Some(it.leader_epoch()) == self.leader_epoch);
        // The coordinator outlasts a change of epoch, and then the work must be found again.
        let partition = partition.ok_or_else(|| {
            match self.shard.coordinators.groups.is_loaded(self.at.id.index) {
                true => NotReplicated,
                false => Unloaded,
            }
        })?;
        let durable = self.shard.coordinators.groups.step(self.at.id.index, step);
        let serial = 2 * partition.offsets().end.0;
        Ok((durable.await?, serial))
    }

    async fn settle(&self) -> Outcome {
        let (partitions, serial) = self
            .step(|groups, _, _| groups.share_partitions(&self.group))
            .await?;
        let Ok(partitions) = partitions else {
            return Ok(Ok(()));
        };
        let deleted = self.delete(&partitions.deleting, serial).await?;
        let new = partitions
            .initializing
            .iter()
            .flat_map(|(&topic, indexes)| {
                (indexes.iter()).map(move |&index| (PartitionId { topic, index }, Offset::NONE))
            });
        let initialized = self.initialize(new.collect(), partitions.epoch, serial, true);
        Ok(initialized.await?.and(deleted))
    }

    async fn initialize(
        &self,
        offsets: BTreeMap<PartitionId, Offset>,
        state_epoch: i32,
        serial: i64,
        keeps_existing: bool,
    ) -> Outcome {
        if offsets.is_empty() {
            return Ok(Ok(()));
        }
        if self.shard.image().topic(SHARE_STATE_TOPIC).is_none() {
            let created = async {
                self.shard
                    .shares
                    .controller()?
                    .ensure_topic(SHARE_STATE_TOPIC)
                    .await
            };
            if let Err(Refusal { code, message }) = created.await {
                let reason = format!("cannot create {SHARE_STATE_TOPIC} ({code}): {message}");
                tracing::error!("{reason}");
                return Ok(Err(Refusal::new(
                    ErrorCode::COORDINATOR_NOT_AVAILABLE,
                    reason,
                )));
            }
        }
        let calls = offsets.iter().map(|(&id, &start_offset)| {
            let operation = InitializeState {
                partition: id.index,
                state_epoch,
                start_offset,
                serial,
                keeps_existing,
            };
            (self.shard).ask_share_coordinator_patiently(&self.group, id, operation)
        });
        let answers = join_all(calls).await;
        let done = offsets
            .keys()
            .zip(&answers)
            .filter(|(_, answer)| answer.is_ok());
        let done = Vec::from_iter(done.map(|(id, _)| (id.topic, id.index)));
        (self.step(|groups, image, now| groups.share_initialized(&self.group, &done, image, now)))
            .await?;
        Ok(answers.into_iter().try_for_each(|answer| answer.map(drop)))
    }

    async fn delete(&self, topics: &BTreeSet<Uuid>, serial: i64) -> Outcome {
        let image = self.shard.replicas.applied();
        // Without that topic no state was ever made.
        let known = topics
            .iter()
            .filter(|_| image.topic(SHARE_STATE_TOPIC).is_some());
        let ids = known
            .filter_map(|id| image.topic_by_id(*id))
            .flat_map(|it| {
                let topic = it.id;
                (0..it.partitions.len() as i32).map(move |index| PartitionId { topic, index })
            });
        let calls = ids.map(|id| {
            let partition = id.index;
            (self.shard).ask_share_coordinator_patiently(
                &self.group,
                id,
                DeleteState { partition, serial },
            )
        });
        let outcome = join_all(calls)
            .await
            .into_iter()
            .try_for_each(|answer| answer.map(drop));
        if outcome.is_ok() && !topics.is_empty() {
            let done = Vec::from_iter(topics.iter().copied());
            (self.step(|groups, image, now| groups.share_deleted(&self.group, &done, image, now)))
                .await?;
        }
        Ok(outcome)
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        let mut turns = self.shard.shares.turns.0.borrow_mut();
        // The guard has the only reference unless another task waits.
        if turns
            .get(&self.group)
            .is_some_and(|it| it.strong_count() == 1)
        {
            turns.remove(&self.group);
        }
    }
}
