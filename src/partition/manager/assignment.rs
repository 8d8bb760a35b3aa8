//! Keeps a core's partitions in step with the metadata.

use std::io;
use std::rc::Rc;
use std::sync::Arc;

use futures_util::{StreamExt, TryStreamExt, stream};

use super::ReplicaManager;
use crate::host;
use crate::ids::{LeaderEpoch, NodeId};
use crate::metadata::{Image, PartitionState, Topic};
use crate::metrics::{EventKind, during};
use crate::partition::{Error, Partition};
use crate::storage::{Description, Log, PartitionId, RecoveryState};

/// Enough to keep the blocking threads busy, and few enough that other work gets its turn on them.
const AT_ONCE: usize = 8;

type Created = Vec<(Description, RecoveryState)>;
type Removed = Vec<(Description, Option<Rc<Log>>)>;

/// Ownership is never stored, so the number of cores may change between runs.
///
/// Each run of `cores` partitions covers every core. Successive runs are turned by the golden
/// ratio, because in a cluster a node leads every Nth partition, and N may equal `cores`.
pub fn owner(topic: &Topic, index: i32, cores: usize) -> usize {
    let run = index as u32 / cores as u32;
    let turn = (u64::from(run.wrapping_mul(0x9E37_79B9)) * cores as u64) >> 32;
    (topic.spread + index as usize + turn as usize) % cores
}

pub(super) fn describe(topic: &Topic, index: i32, state: &PartitionState) -> Description {
    Description {
        id: PartitionId {
            topic: topic.id,
            index,
        },
        topic_name: topic.name.clone(),
        config: topic.config.clone(),
        leader_epoch: state.leader_epoch,
    }
}

/// Each of a topic's partitions that `node` has a replica of.
pub fn hosted(topic: &Topic, node: NodeId) -> impl Iterator<Item = Description> {
    let states = topic.partitions.iter().zip(0..);
    let held = states.filter(move |(state, _)| state.replicas.contains(&node));
    held.map(|(state, index)| describe(topic, index, state))
}

fn is_hosted(topic: &Topic, index: i32, node: NodeId) -> bool {
    (topic.partition(index)).is_some_and(|state| state.replicas.contains(&node))
}

impl ReplicaManager {
    /// One of this core's own partitions, if this node leads it.
    pub fn partition(&self, id: PartitionId) -> Result<Rc<Partition>, Error> {
        let partition = self.replica(id)?;
        partition.check_leads()?;
        Ok(partition)
    }

    /// One of this core's own partitions, whoever leads it. [`Self::open_first`] comes before.
    pub fn replica(&self, id: PartitionId) -> Result<Rc<Partition>, Error> {
        match self.partitions.borrow().get(&id) {
            _ if self.is_stopping.get() => Err(Error::NotLeader),
            Some(Some(partition)) => Ok(partition.clone()),
            held => Err(self.refusal(id, held.is_some())),
        }
    }

    /// Those that are online.
    pub fn partitions(&self) -> Vec<Rc<Partition>> {
        Vec::from_iter(self.partitions.borrow().values().flatten().cloned())
    }

    pub(super) fn logs(&self) -> Vec<Rc<Log>> {
        Vec::from_iter(self.partitions().iter().map(|it| it.log.clone()))
    }

    /// Takes a partition out of service. `None` if it was offline.
    fn withdraw(&self, id: PartitionId) -> Option<Rc<Partition>> {
        self.note_change();
        self.partitions.borrow_mut().remove(&id).flatten()
    }

    pub fn own(&self, topic: &Topic) -> impl Iterator<Item = Description> {
        hosted(topic, self.config.node_id)
            .filter(move |partition| owner(topic, partition.id.index, self.cores) == self.core)
    }

    /// Creates or recovers partitions. One that fails stays offline, and spares the others.
    pub async fn open_partitions(
        self: Rc<Self>,
        partitions: Vec<(Description, RecoveryState)>,
    ) -> io::Result<()> {
        let open = async |(partition, recorded): (Description, RecoveryState)| {
            let opened = self.store.open_log(&partition, recorded, host::now_ms());
            self.install(partition.id, opened.await?);
            Ok(())
        };
        stream::iter(partitions)
            .map(open)
            .buffer_unordered(AT_ONCE)
            .try_collect()
            .await
    }

    /// Deletes, creates and reconfigures partitions to match `image`. `on_new_roles` is called as soon as
    /// those have changed.
    pub async fn apply(self: &Rc<Self>, image: &Arc<Image>, on_new_roles: impl FnOnce()) {
        let _changing = self.changing.write().await;
        let previous = self.applied.replace(image.clone());
        if !std::ptr::eq(previous.config(), image.config()) {
            self.settings_changed.notify();
        }
        // Roles change before anything waits, so that a deposed leader stops at once.
        let (created, removed) = self.reassign(&previous, image);
        on_new_roles();
        // Deletions come first, since a new topic may take an old one's name.
        let deleted = image.topics_deleted_since(&previous).into_iter();
        let delete = async |partition: Description| {
            // Only opening it shows that the directory is the topic's own.
            self.open_first([partition.id]).await;
            let log = self.withdraw(partition.id).map(|it| it.log.clone());
            if let Err(error) = self.store.delete_log(&partition, log).await {
                tracing::error!("cannot remove {}: {error}", partition.name());
            }
        };
        stream::iter(deleted.flat_map(|topic| self.own(topic)))
            .for_each_concurrent(AT_ONCE, delete)
            .await;

        let remove = async |(partition, log): (Description, Option<Rc<Log>>)| {
            if let Err(error) = self.store.remove_replica(&partition, log).await {
                tracing::error!("cannot remove the replica of {}: {error}", partition.name());
            }
        };
        (stream::iter(removed).for_each_concurrent(AT_ONCE, remove)).await;

        let _event =
            (created.first()).map(|(first, _)| during(EventKind::Creation, &first.topic_name));
        if let Err(error) = self.clone().open_partitions(created).await {
            tracing::error!("cannot create partitions: {error}");
        }
    }

    /// Gives the logs that stay their settings and roles, and takes the others out of service.
    fn reassign(&self, previous: &Image, image: &Image) -> (Created, Removed) {
        // A leader heeds which of its followers are fenced.
        let have_brokers_changed = previous.brokers() != image.brokers();
        let (mut created, mut removed) = (Vec::new(), Vec::new());
        let topics = match have_brokers_changed {
            true => image.topics().collect(),
            false => image.topics_changed_since(previous),
        };
        for topic in topics {
            let old = previous.topic_by_id(topic.id);
            let alike = old.filter(|old| !have_brokers_changed && old.has_settings_of(topic));
            for partition in self.own(topic) {
                let held = self.partitions.borrow().get(&partition.id).cloned();
                let Some(held) = held else {
                    // One that is unopened takes its settings and its role when it opens.
                    if !self.unopened.contains(partition.id) {
                        created.push((partition, RecoveryState::default()));
                    }
                    continue;
                };
                let index = partition.id.index;
                if alike.is_some_and(|old| old.partition(index) == topic.partition(index)) {
                    continue;
                }
                (held.iter()).for_each(|it| it.log.set_config(partition.config.clone()));
                self.assume_role(partition.id, held.as_deref());
            }
            let were_own = old.into_iter().flat_map(|old| self.own(old));
            let node = self.config.node_id;
            for partition in were_own.filter(|old| !is_hosted(topic, old.id.index, node)) {
                let held = self.withdraw(partition.id);
                // No fetch that is under way may count under this epoch.
                held.iter().for_each(|it| it.follow(LeaderEpoch::NONE));
                removed.push((partition, held.map(|it| it.log.clone())));
            }
        }
        (created, removed)
    }
}
