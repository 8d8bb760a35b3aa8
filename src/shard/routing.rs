//! Finds the core that owns a partition, and runs work there.

use std::rc::Rc;

use super::Shard;
use crate::metadata::Topic;
use crate::partition::{Partition, owner};
use crate::protocol::ErrorCode;
use crate::storage::PartitionId;

#[derive(Clone, Copy, Debug)]
pub struct Location {
    pub core: usize,
    pub id: PartitionId,
}

impl Shard {
    pub fn locate(&self, topic: &Topic, index: i32) -> Result<Location, ErrorCode> {
        (topic.partition(index)).ok_or(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION)?;
        let (core, topic) = (owner(topic, index, self.cores()), topic.id);
        let id = PartitionId { topic, index };
        Ok(Location { core, id })
    }

    pub fn locate_by_name(&self, topic: &str, index: i32) -> Result<Location, ErrorCode> {
        let image = self.announced.borrow();
        let topic = (image.topic(topic)).ok_or(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION)?;
        self.locate(topic, index)
    }

    /// Runs `work` on the partition of each item, on the core that owns it. Results keep the items' order.
    pub async fn on_partitions<T, F, R>(
        self: &Rc<Self>,
        items: impl IntoIterator<Item = (Result<Location, ErrorCode>, T)>,
        work: impl Fn(Rc<Partition>, T) -> F + Clone + Send + 'static,
    ) -> Vec<Result<R, ErrorCode>>
    where
        T: Send + 'static,
        F: Future<Output = Result<R, ErrorCode>> + 'static,
        R: Send + 'static,
    {
        let find = |owner: &Self, id, item| Ok((owner.replicas.partition(id)?, item));
        self.scatter(items, find, move |(partition, item)| work(partition, item))
            .await
    }
}
