//! A core's part in dealing with a disk that hangs or is full. It tells the node when it has no
//! room or one of its logs gets no further with its syncs, and sends clients away from a hung disk.

use std::rc::Rc;
use std::time::Duration;

use super::interval::ReviewInterval;
use crate::controller::{Controller, DiskStatus};
use crate::host::hash::HashMap;
use crate::ids::Offset;
use crate::partition::ReplicaManager;
use crate::storage::PartitionId;

pub async fn watch(replicas: Rc<ReplicaManager>, controller: Controller) {
    let Some(disk) = controller.disk() else {
        return;
    };
    // Counted in rounds, so that a pause of the whole process is not held against the disk.
    let mut waits = HashMap::<(PartitionId, Offset), Duration>::default();
    let mut interval = ReviewInterval::default();
    while !replicas.is_stopping() {
        let round = interval.wait(&replicas).await;
        let before = std::mem::take(&mut waits);
        let hangs = disk.hangs();
        replicas.for_each_replica(|id, _, _, partition| {
            let Some(partition) = partition else { return };
            partition.set_suspended(hangs);
            if let Some(synced) = partition.pending_sync() {
                let waited = before.get(&(id, synced)).map(|it| *it + round);
                waits.insert((id, synced), waited.unwrap_or_default());
            }
        });
        let is_stuck = waits.values().any(|waited| *waited > disk.timeout);
        let is_full = !replicas.store.has_room();
        disk.note_core(replicas.core, DiskStatus { is_stuck, is_full });
    }
}
