//! Which recoveries a quorum descends from. Only nodes of one lineage run Raft together, so the
//! voters that a recovery replaced can neither lead nor vote among the survivors.

use std::cmp::Ordering;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::config::Address;
use crate::ids::NodeId;

/// More changes than one quorum ever makes.
const VERSIONS_PER_QUORUM: u64 = 1 << 40;

/// One run of `skidway cluster recover`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Recovery {
    pub id: Uuid,
    /// The node that it ran on, which was the first voter.
    pub founder: NodeId,
    pub address: Address,
    pub survivors: Vec<NodeId>,
    /// The nodes that take a vote when they first join.
    pub voters: Vec<NodeId>,
}

/// Oldest first. A lineage is less than one that continues it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Lineage(Vec<Recovery>);

impl PartialOrd for Lineage {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        let is_one_line = self.0.iter().zip(&other.0).all(|(own, its)| own == its);
        is_one_line.then(|| self.0.len().cmp(&other.0.len()))
    }
}

impl Lineage {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn last(&self) -> Option<&Recovery> {
        self.0.last()
    }

    pub fn then(&self, recovery: Recovery) -> Self {
        Self([&self.0[..], &[recovery]].concat())
    }

    /// Where its metadata's versions begin. Nodes' epochs are versions, so none is given out twice.
    pub fn first_version(&self) -> u64 {
        self.0.len() as u64 * VERSIONS_PER_QUORUM
    }

    /// Whether a run of a node registered before the last recovery.
    pub fn began_after(&self, epoch: i64) -> bool {
        !self.is_empty() && epoch < self.first_version() as i64
    }
}

#[test]
fn recoveries_that_did_not_know_of_each_other_are_not_ordered() {
    let recovery = |id| Recovery {
        id: Uuid::from_u128(id),
        founder: NodeId(0),
        address: Address::default(),
        survivors: Vec::new(),
        voters: Vec::new(),
    };
    let first = Lineage::default();
    let (second, rival) = (first.then(recovery(1)), first.then(recovery(2)));
    let third = second.then(recovery(3));
    assert!(first < second && second < third && first < rival);
    assert_eq!(second.partial_cmp(&rival), None);
    assert_eq!(third.partial_cmp(&rival), None);
    assert!(!first.began_after(0) && second.began_after(1 << 39));
    assert!(!second.began_after(second.first_version() as i64 + 1));
}
