//! Who holds a partition, who leads it, and what its nodes may say about that.

use serde::{Deserialize, Serialize};
use uuid::Uuid;

pub const NO_LEADER: i32 = -1;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct PartitionState {
    /// Or [`NO_LEADER`].
    pub leader: i32,
    /// Rises when the leader changes, and when a replica is taken away.
    pub leader_epoch: i32,
    /// Rises with every change.
    #[serde(default)]
    pub partition_epoch: i32,
    /// The preferred leader comes first. It includes `adding` and `removing`.
    pub replicas: Vec<i32>,
    /// Holds the leader, and is empty when there is none.
    pub isr: Vec<i32>,
    /// Eligible leader replicas: they left the in-sync set as it fell below the minimum. The high
    /// watermark stands still from then on, so they hold everything under it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub elr: Vec<i32>,
    /// Were eligible, but stopped uncleanly while not syncing what they acknowledged.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub last_known_elr: Vec<i32>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub adding: Vec<i32>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub removing: Vec<i32>,
    /// Cannot use their copy until their node restarts.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub offline: Vec<i32>,
    /// Have lost records, and have not been in sync since.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub emptied: Vec<i32>,
}

impl PartitionState {
    pub fn is_moving(&self) -> bool {
        !self.adding.is_empty() || !self.removing.is_empty()
    }

    /// Replicas that are still being added do not count.
    pub fn replication_factor(&self) -> usize {
        self.replicas.len().saturating_sub(self.adding.len())
    }
}

/// A leader's proposal of a new in-sync set.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct IsrChange {
    pub topic: Uuid,
    pub index: i32,
    /// Those of the state that the proposal builds on.
    pub leader_epoch: i32,
    pub partition_epoch: i32,
    /// The whole new set, leader included, each with the broker epoch that it last fetched under.
    /// The epoch counts only for a node that is joining.
    pub isr: Vec<(i32, i64)>,
}

/// A node's report about its own copy of a partition.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ReplicaFault {
    pub topic: Uuid,
    pub index: i32,
    pub kind: FaultKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FaultKind {
    /// Its records are there, but it cannot serve until the node restarts.
    Offline,
    /// It is missing records that it had synced, and will be refilled from the leader. It counts
    /// as `Offline` if no other replica is known to hold every committed record.
    Emptied,
}
