//! Runs the state machines of groups and transactions, each on a partition that this core leads.

mod batcher;
mod coordinated;
mod error;
mod groups;
mod loader;
mod markers;
mod prepared;
mod runtime;
mod transactions;

use std::rc::Rc;
use std::sync::Arc;

use crate::config::{MemoryBudget, MemoryUse};
use crate::metadata::{Image, OFFSETS_TOPIC, TRANSACTIONS_TOPIC};
use crate::partition::Partition;
use crate::protocol::messages::{AddPartitionsToTxnTransaction, WritableTxnMarker};
use crate::{group, txn};
pub use batcher::{Batchable, RequestBatcher};
use coordinated::Coordinated;
pub use error::Error;
pub use groups::GroupStep;

/// One core's coordinators.
pub struct Coordinators {
    pub groups: Rc<Coordinated<group::Coordinator>>,
    pub transactions: Rc<Coordinated<txn::Coordinator>>,
    /// On their way to the leaders of a transaction's partitions, and to its coordinator.
    pub markers: RequestBatcher<WritableTxnMarker>,
    pub verifications: RequestBatcher<AddPartitionsToTxnTransaction>,
}

impl Coordinators {
    pub const TOPICS: [&str; 2] = [OFFSETS_TOPIC, TRANSACTIONS_TOPIC];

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
        Self {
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
        let deleted = image.topics_deleted_since(&previous);
        if !deleted.is_empty() {
            let names = Vec::from_iter(deleted.iter().map(|topic| &*topic.name));
            self.groups.remove_deleted_topics(&names);
        }
    }

    /// Starts on a partition that this core leads, unless it has already. `partition` is `None` if that is offline.
    pub fn load(&self, topic: &str, index: i32, partition: Option<Rc<Partition>>) {
        match topic {
            OFFSETS_TOPIC => self.groups.load(index, partition),
            _ => self.transactions.load(index, partition),
        }
    }

    pub fn stop(&self) {
        self.groups.unload(|_| true);
        self.transactions.unload(|_| true);
    }
}
