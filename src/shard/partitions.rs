//! Keeps a core's partitions in step with the metadata.

use std::io;
use std::rc::Rc;
use std::sync::Arc;

use futures_util::{StreamExt, TryStreamExt, stream};

use super::{Shard, owner};
use crate::log::{Description, Leftovers, Log, PartitionId};
use crate::metadata::{Image, Topic};
use crate::protocol::ErrorCode;
use crate::runtime;

/// Enough to keep the blocking threads busy, and few enough that other work gets its turn on them.
const AT_ONCE: usize = 8;

/// Each of a topic's partitions.
pub fn describe(topic: &Topic) -> impl Iterator<Item = Description> {
    topic
        .partitions
        .iter()
        .zip(0..)
        .map(|(state, index)| Description {
            id: PartitionId {
                topic: topic.id,
                index,
            },
            topic_name: topic.name.clone(),
            config: topic.config.clone(),
            leader_epoch: state.leader_epoch,
        })
}

impl Shard {
    /// One of this core's own partitions.
    pub fn log(&self, id: PartitionId) -> Result<Rc<Log>, ErrorCode> {
        match self.partitions.borrow().get(&id) {
            _ if self.is_stopping.get() => Err(ErrorCode::NOT_LEADER_OR_FOLLOWER),
            Some(Some(log)) => Ok(log.clone()),
            Some(None) => Err(ErrorCode::KAFKA_STORAGE_ERROR),
            None => Err(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION),
        }
    }

    pub fn logs(&self) -> Vec<Rc<Log>> {
        self.partitions
            .borrow()
            .values()
            .flatten()
            .cloned()
            .collect()
    }

    pub(super) fn own(&self, topic: &Topic) -> impl Iterator<Item = Description> {
        describe(topic)
            .filter(move |partition| owner(topic, partition.id.index, self.cores()) == self.core)
    }

    /// Creates or recovers partitions. One that fails stays offline, and spares the others.
    pub async fn open_partitions(
        self: Rc<Self>,
        partitions: Vec<(Description, Leftovers)>,
    ) -> io::Result<()> {
        let open = async |(partition, leftovers): (Description, Leftovers)| {
            let log = self
                .store
                .open_log(&partition, leftovers, runtime::now_ms())
                .await?;
            self.partitions.borrow_mut().insert(partition.id, log);
            Ok(())
        };
        stream::iter(partitions)
            .map(open)
            .buffer_unordered(AT_ONCE)
            .try_collect()
            .await
    }

    /// Deletes, creates and reconfigures partitions to match `image`.
    pub async fn apply(self: Rc<Self>, image: Arc<Image>) {
        let previous = self.applied.replace(image.clone());
        // Deletions come first, since a new topic may take an old one's name.
        let mut deleted = previous
            .topics()
            .filter(|topic| image.topic_by_id(topic.id).is_none())
            .peekable();
        if deleted.peek().is_some() {
            self.remove_offsets_of_deleted_topics();
        }
        let delete = async |partition: Description| {
            let log = self.partitions.borrow_mut().remove(&partition.id).flatten();
            if let Err(error) = self.store.delete_log(&partition, log).await {
                tracing::error!(
                    "cannot remove {}-{}: {error}",
                    partition.topic_name,
                    partition.id.index
                );
            }
        };
        stream::iter(deleted.flat_map(|topic| self.own(topic)))
            .for_each_concurrent(AT_ONCE, delete)
            .await;

        let is_changed = |topic: &&Arc<Topic>| {
            previous
                .topic_by_id(topic.id)
                .is_none_or(|old| !Arc::ptr_eq(old, topic))
        };
        let mut created = Vec::new();
        for partition in image
            .topics()
            .filter(is_changed)
            .flat_map(|topic| self.own(topic))
        {
            match self.partitions.borrow().get(&partition.id) {
                Some(Some(log)) => log.set_config(partition.config),
                Some(None) => {}
                None => created.push((partition, Leftovers::default())),
            }
        }
        if let Err(error) = self.clone().open_partitions(created).await {
            tracing::error!("cannot create partitions: {error}");
        }
        self.load_own_groups();
    }
}
