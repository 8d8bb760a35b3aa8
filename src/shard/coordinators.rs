//! Carries a request to the core that coordinates its group or its transactional id.

use std::rc::Rc;

use futures_channel::oneshot::Receiver;

use super::{Error, Location, Shard};
use crate::coordinator::{self, Coordinators, GroupStep};
use crate::ids::Timestamp;
use crate::metadata::{OFFSETS_TOPIC, TRANSACTIONS_TOPIC};
use crate::partition::VerificationGuard;
use crate::protocol::ErrorCode;
use crate::{group, txn};

impl Shard {
    /// Loading may append, so every core must have started.
    pub fn load_coordinators(&self) {
        let image = self.replicas.applied();
        for topic in Coordinators::TOPICS.iter().filter_map(|it| image.topic(it)) {
            for id in self.replicas.own(topic).map(|partition| partition.id) {
                if topic.partitions[id.index as usize].leader == self.config.node_id {
                    let partition = self.replicas.partition(id).ok();
                    self.coordinators.load(&topic.name, id.index, partition);
                }
            }
        }
    }

    pub fn locate_group(&self, group_id: &str) -> Result<Location, Error> {
        self.locate_key(OFFSETS_TOPIC, group_id)
    }

    pub fn locate_transaction(&self, id: &str) -> Result<Location, Error> {
        self.locate_key(TRANSACTIONS_TOPIC, id)
    }

    fn locate_key(&self, topic: &str, key: &str) -> Result<Location, Error> {
        let image = self.announced.borrow();
        let topic = image.topic(topic).ok_or(coordinator::Error::NotLeader)?;
        let index = group::partition_for(key, topic.partitions.len() as i32);
        Ok(self.locate(topic, index)?)
    }

    /// Queues `step` now, which fixes its order among the caller's.
    pub fn on_group<R: Send + 'static, S: GroupStep<R>>(
        self: &Rc<Self>,
        at: Location,
        step: S,
    ) -> impl Future<Output = Result<R, Error>> + use<R, S> {
        let answer = self.call(at.core, move |owner| {
            owner.coordinators.groups.step(at.id.index, step)
        });
        async { Ok(answer.await?) }
    }

    /// For a step that writes in the transaction that holds `guard`.
    pub async fn on_group_in_transaction<R: Send + 'static>(
        self: &Rc<Self>,
        at: Location,
        guard: VerificationGuard,
        step: impl GroupStep<R>,
    ) -> Result<R, Error> {
        let run = move |owner: Rc<Self>| async move {
            let partition = owner.replicas.partition(at.id);
            (partition.and_then(|it| it.check_guard(&guard))).map_err(ErrorCode::from)?;
            owner.on_group(at, step).await
        };
        self.call(at.core, run).await
    }

    /// For a step whose answer may come from a later one.
    pub async fn wait_on_group<R: Send + 'static>(
        self: &Rc<Self>,
        at: Location,
        step: impl GroupStep<Receiver<R>>,
    ) -> Result<R, Error> {
        let wait = move |owner: Rc<Self>| async move {
            owner.coordinators.groups.wait(at.id.index, step).await
        };
        Ok(self.call(at.core, wait).await?)
    }

    pub async fn on_groups<R: Send + 'static>(
        self: &Rc<Self>,
        steps: impl IntoIterator<Item = (Result<Location, Error>, impl GroupStep<R>)>,
    ) -> Vec<Result<R, Error>> {
        self.scatter(
            steps,
            |owner, id, step| Ok(owner.coordinators.groups.step(id.index, step)),
            |durable| async { Ok(durable.await?) },
        )
        .await
    }

    /// `step` is given the id and the time, and may run more than once.
    pub async fn on_transaction<R: Send + 'static>(
        self: &Rc<Self>,
        id: String,
        step: impl Fn(&mut txn::Coordinator, &str, Timestamp) -> Result<R, ErrorCode> + Send + 'static,
    ) -> Result<R, Error> {
        let at = self.locate_transaction(&id)?;
        let run = move |owner: Rc<Self>| async move {
            let transactions = &owner.coordinators.transactions;
            transactions.step_on_id(at.id.index, &id, step).await
        };
        Ok(self.call(at.core, run).await??)
    }
}
