//! Finds the core that owns a partition, and runs work there.

use std::rc::Rc;

use futures_util::future::{LocalBoxFuture, join_all};

use super::Shard;
use super::scatter::Scatter;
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

    /// Waits for those of these partitions that a start has left to open later. Whatever uses
    /// partitions without [`Self::scatter`] calls this first. Once all are open it costs one branch.
    #[inline]
    pub async fn open_first(self: &Rc<Self>, locations: impl IntoIterator<Item = Location>) {
        if self.replicas.is_node_opening() {
            self.wait_until_open(locations).await;
        }
    }

    /// Boxed, so that requests do not carry its future for the rest of the run.
    #[cold]
    fn wait_until_open(
        self: &Rc<Self>,
        locations: impl IntoIterator<Item = Location>,
    ) -> LocalBoxFuture<'static, ()> {
        let mut scatter = Scatter::default();
        (locations.into_iter()).for_each(|at| scatter.push((), at, ()));
        let calls = join_all(scatter.send(self, |owner, items, _| async move {
            let ids = items.into_iter().map(|(_, id, _)| id);
            owner.replicas.open_first(ids).await;
        }));
        Box::pin(async move { drop(calls.await) })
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
