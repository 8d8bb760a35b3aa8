//! What a core's partitions hold, for monitoring.

use super::ReplicaManager;
use crate::host;
use crate::storage::PartitionId;

/// A replica that serves.
#[derive(Clone, Copy)]
pub struct Extent {
    pub bytes: u64,
    /// It serves the rest of its records.
    pub is_damaged: bool,
    /// Another replica holds other committed records.
    pub differs: bool,
}

impl ReplicaManager {
    /// `None` for a partition that is offline.
    pub async fn extents(&self) -> Vec<(PartitionId, Option<Extent>)> {
        let ids = Vec::from_iter(self.partitions.borrow().keys().copied());
        let mut extents = Vec::with_capacity(ids.len());
        for id in ids {
            // One that was deleted or moved away meanwhile is not offline.
            let held = self.partitions.borrow().get(&id).cloned();
            if let Some(held) = held {
                let log = held.map(|it| it.log.clone());
                let working = log.filter(|log| log.check_readable().is_ok());
                let extent = working.map(|log| Extent {
                    bytes: log.size(),
                    is_damaged: log.is_damaged(),
                    differs: log.has_disputes(),
                });
                extents.push((id, extent));
            }
            host::yield_if_needed().await;
        }
        extents
    }
}
