//! Opens partitions while the core serves, after a clean stop.
//!
//! Requests only wait here. The opening is done by tasks of its own, because a connection whose
//! client reads nothing stops polling its requests.

use std::rc::Rc;

use futures_util::future::join_all;

use super::ReplicaManager;
use crate::host;
use crate::storage::{Description, PartitionId, RecoveryState};

/// It leaves one of the core's blocking threads to the partitions that serve already.
const AT_ONCE: usize = 3;

impl ReplicaManager {
    /// Leaves these to [`Self::open_deferred`]. If any core has some, every core must be called.
    pub fn defer(&self, partitions: Vec<(Description, RecoveryState)>) {
        self.is_node_opening.set(true);
        for (partition, recorded) in partitions {
            self.unopened.add(partition, recorded);
        }
    }

    /// Returns when all are open or offline, or the core stops.
    pub async fn open_deferred(self: Rc<Self>) {
        let open_in_turn = async || {
            while let Some((partition, recorded)) = self.unopened.begin_next() {
                self.open_one(&partition, recorded).await;
                self.unopened.finish(partition.id);
            }
        };
        join_all((0..AT_ONCE).map(|_| open_in_turn())).await;
    }

    async fn open_one(&self, partition: &Description, recorded: RecoveryState) {
        let opened = self.store.open_log(partition, recorded, host::now_ms());
        let log = opened.await.unwrap_or_else(|error| {
            tracing::error!("{} is offline: {error}", partition.name());
            None
        });
        // Its settings may have changed since the start. So may its role, which `install` looks up.
        if let Some((log, topic)) =
            (log.as_ref()).zip(self.applied().topic_by_id(partition.id.topic))
        {
            log.set_config(topic.config.clone());
        }
        self.install(partition.id, log);
    }

    /// Whether any core of the node may have partitions that are not open yet.
    #[inline]
    pub fn is_node_opening(&self) -> bool {
        self.is_node_opening.get()
    }

    /// Every core has returned from [`Self::open_deferred`].
    pub fn note_node_opened(&self) {
        self.is_node_opening.set(false);
    }

    /// Waits until none of these is left to open, or the core stops. Any may be offline or unknown.
    pub async fn open_first(&self, ids: impl IntoIterator<Item = PartitionId>) {
        if !self.unopened.is_empty() {
            self.unopened.wait_for(ids).await;
        }
    }

    pub fn unopened(&self) -> Vec<PartitionId> {
        self.unopened.ids()
    }

    /// The files of those that were never opened are still as the last clean stop left them.
    pub(super) async fn stop_opening(&self) {
        let left = self.unopened.stop().await;
        if !left.is_empty() {
            tracing::debug!("{} partitions were never opened", left.len());
        }
        for (partition, recorded) in left {
            self.store
                .keep_checkpoint(partition.id, recorded.checkpoint);
        }
    }
}
