//! Who holds a partition, who leads it, and what its nodes may say about that.

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::Planned;
use super::reassignment::without;
use crate::ids::{LeaderEpoch, NodeId, Offset};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct PartitionState {
    /// Or [`NodeId::NONE`].
    pub leader: NodeId,
    /// Rises when the leader changes, and when a replica is taken away.
    pub leader_epoch: LeaderEpoch,
    /// Rises with every change.
    #[serde(default)]
    pub partition_epoch: i32,
    /// The preferred leader comes first. It includes `adding` and `removing`.
    pub replicas: Vec<NodeId>,
    /// Holds the leader, and is empty when there is none.
    pub isr: Vec<NodeId>,
    /// Eligible leader replicas: they have left the in-sync set, and the high watermark stands still
    /// while there are any. So they hold everything under it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub elr: Vec<NodeId>,
    /// Were eligible, but stopped uncleanly while not syncing what they acknowledged.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub last_known_elr: Vec<NodeId>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub adding: Vec<NodeId>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub removing: Vec<NodeId>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub planned: Option<Planned>,
    /// An operator chose the replicas, so none is moved merely to even the cluster out.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_pinned: bool,
    /// Cannot use their copy until it is mended, or their node restarts.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub offline: Vec<NodeId>,
    /// Have damage that is not mended yet. They may be in sync, and serve their other records.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub damaged: Vec<NodeId>,
    /// Have lost records, and have not been in sync since.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub emptied: Vec<NodeId>,
    /// Are eligible, but have restarted since they were in sync, perhaps from an old copy of
    /// their disk. They lead only once their logs have been compared with the others'.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub restarted: Vec<NodeId>,
    /// Those of `restarted` that started from a copy of their directory. They do not lead while a
    /// replica that could show it to be old is away.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub copied: Vec<NodeId>,
    /// What the replicas have reported since the partition lost its leader.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub log_ends: Vec<(NodeId, EpochOffset)>,
    /// The last leader epoch whose leader was elected although it may lack committed records.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unclean_epoch: Option<LeaderEpoch>,
    /// A recovery of the quorum went on from the survivors' copies in this epoch, so what only
    /// another holds from before it has been given up.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub recovered_epoch: Option<LeaderEpoch>,
    /// DeleteRecords has removed the records before this offset, of this epoch and earlier ones.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub deleted_before: Option<EpochOffset>,
    /// Every replica has had the records before this offset, so compaction may remove the
    /// tombstones and markers among them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tombstone_limit: Option<Offset>,
}

/// A place in a partition's history.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct EpochOffset {
    /// At the end of a log that has no record to tell it by, -1.
    pub leader_epoch: LeaderEpoch,
    pub offset: Offset,
}

impl EpochOffset {
    /// Whether a log that ends here goes beyond one that ends at `other`.
    pub fn exceeds(self, other: Self) -> bool {
        match self.leader_epoch.min(other.leader_epoch) {
            LeaderEpoch(..0) => self.offset > other.offset,
            _ => self > other,
        }
    }
}

impl PartitionState {
    pub fn is_moving(&self) -> bool {
        !self.adding.is_empty() || !self.removing.is_empty()
    }

    /// The replicas as they were before any move that is under way.
    pub fn origin(&self) -> Vec<NodeId> {
        without(&self.replicas, &self.adding)
    }

    /// The replicas as they will be after it.
    pub fn target(&self) -> Vec<NodeId> {
        without(&self.replicas, &self.removing)
    }

    /// Whether no replica is known to hold the committed records, so an operator must decide.
    pub fn awaits_operator(&self) -> bool {
        self.leader == NodeId::NONE && !self.has_eligible()
    }

    /// Whether every replica in sync is damaged, so that none can be copied until one is mended.
    pub fn awaits_repair(&self) -> bool {
        !self.isr.is_empty() && self.isr.iter().all(|id| self.damaged.contains(id))
    }

    /// Whether a replica outside the in-sync set may be elected, so that nothing may be committed.
    pub fn has_eligible(&self) -> bool {
        !self.elr.is_empty() || !self.last_known_elr.is_empty()
    }

    pub(super) fn forget_eligible(&mut self) {
        self.elr.clear();
        self.last_known_elr.clear();
    }

    pub fn log_end_of(&self, node: NodeId) -> Option<EpochOffset> {
        let found = self.log_ends.iter().find(|(id, _)| *id == node);
        found.map(|(_, end)| *end)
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
    pub leader_epoch: LeaderEpoch,
    pub partition_epoch: i32,
    /// The whole new set, leader included, each with the broker epoch that it last fetched under.
    /// The epoch counts only for a node that is joining.
    pub isr: Vec<(NodeId, i64)>,
}

/// What a node says about its own copy of a partition.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ReplicaReport {
    pub topic: Uuid,
    pub index: i32,
    pub finding: Finding,
}

/// Those with a leader epoch count only in that epoch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Finding {
    /// Its records are there, but it cannot serve until the node restarts.
    Offline,
    /// It is missing records that it had synced, and will be refilled from the leader. It counts
    /// as `Offline` if no other replica is known to hold every committed record.
    Emptied,
    /// As `Emptied`, but it can serve its other records, so it stays if it is the last.
    Damaged,
    /// It was offline, and has been mended. From level 2 of `skidway.version` on.
    Mended { leader_epoch: LeaderEpoch },
    /// It has damage that is yet to be mended, and keeps its role. From level 2 on.
    Unsound,
    /// It no longer has. A delayed copy must not hide later damage, hence the epoch.
    Sound { partition_epoch: i32 },
    /// Where its log ends, while the partition has no leader.
    LogEnd {
        leader_epoch: LeaderEpoch,
        end: EpochOffset,
    },
    /// It holds committed records that the leader lacks, and the leader has committed no others.
    LeaderLacksRecords { leader_epoch: LeaderEpoch },
    /// It leads, and every replica has the records before `offset`.
    TombstoneLimit {
        leader_epoch: LeaderEpoch,
        offset: Offset,
    },
}
