//! Runs the state machines of groups and transactions, each on a partition that this core leads.

mod batcher;
mod coordinated;
mod error;
mod groups;
mod loader;
mod markers;
mod prepared;
mod runtime;
mod shares;
mod transactions;

use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use crate::config::{MemoryBudget, MemoryUse};
use crate::metadata::{Image, OFFSETS_TOPIC, SHARE_STATE_TOPIC, TRANSACTIONS_TOPIC};
use crate::partition::Partition;
use crate::protocol::messages::{AddPartitionsToTxnTransaction, WritableTxnMarker};
use crate::{group, share, txn};
pub use batcher::{Batchable, RequestBatcher};
use coordinated::Coordinated;
pub use error::Error;
pub use groups::GroupStep;

/// One core's coordinators.
pub struct Coordinators {
    pub groups: Rc<Coordinated<group::Coordinator>>,
    pub transactions: Rc<Coordinated<txn::Coordinator>>,
    pub shares: Rc<Coordinated<share::Coordinator>>,
    /// Groups draw on it, and share partitions too.
    pub budget: Rc<group::Budget>,
    /// On their way to the leaders of a transaction's partitions, and to its coordinator.
    pub markers: RequestBatcher<WritableTxnMarker>,
    pub verifications: RequestBatcher<AddPartitionsToTxnTransaction>,
}

impl Coordinators {
    pub const TOPICS: [&str; 3] = [OFFSETS_TOPIC, TRANSACTIONS_TOPIC, SHARE_STATE_TOPIC];

    pub fn new(image: &Arc<Image>, memory: MemoryBudget) -> Self {
        let config = image.config();
        let groups = group::Budget::new(config.max_groups, memory.bytes(MemoryUse::Groups));
        let transactions = transactions::Shared {
            budget: txn::Budget::new(
                config.max_transactional_ids,
                memory.bytes(MemoryUse::Transactions),
            ),
            decided: Default::default(),
        };
        let shares = shares::Shared {
            budget: groups.clone(),
            trim_interval: Duration::from_millis(config.share_prune_interval_ms),
        };
        Self {
            shares: Coordinated::new(image, shares),
            budget: groups.clone(),
            groups: Coordinated::new(image, groups),
            transactions: Coordinated::new(image, transactions),
            markers: Default::default(),
            verifications: Default::default(),
        }
    }

    /// Unloads the partitions that this node no longer leads, and passes the rest what has changed.
    pub fn apply(&self, image: &Arc<Image>) {
        let previous = self.groups.image();
        self.groups.apply(image);
        self.groups.follow_group_settings(&previous);
        self.transactions.apply(image);
        self.shares.apply(image);
        let deleted = image.topics_deleted_since(&previous);
        if !deleted.is_empty() {
            self.shares.decide_in_all(|shares, now| {
                shares.remove_topics(|id| image.topic_by_id(id).is_none(), now.timestamp);
            });
            let names = Vec::from_iter(deleted.iter().map(|topic| &*topic.name));
            self.groups.remove_deleted_topics(&names);
        }
    }

    /// Starts on a partition that this core leads, unless it has already. `partition` is `None` if that is offline.
    pub fn load(&self, topic: &str, index: i32, partition: Option<Rc<Partition>>) {
        match topic {
            OFFSETS_TOPIC => self.groups.load(index, partition),
            SHARE_STATE_TOPIC => self.shares.load(index, partition),
            _ => self.transactions.load(index, partition),
        }
    }

    pub fn stop(&self) {
        self.groups.unload(|_| true);
        self.transactions.unload(|_| true);
        self.shares.unload(|_| true);
    }
}
