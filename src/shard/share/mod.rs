//! A core's share partitions: those of the partitions that it leads, for the groups that read them.

mod dead_letters;
mod fetch;
mod groups;
mod life;
mod partition;
mod reading;
mod reminders;
mod state;
mod storing;
mod stretch;

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;

use super::Shard;
use crate::controller::Controller;
use crate::protocol::{ErrorCode, Refusal};
use crate::share::{Key, Tally};
use crate::storage::PartitionId;
pub use fetch::{Demand, Wait};
use partition::SharePartition;
pub use reading::Acquired;

#[derive(Default)]
pub struct SharePartitions {
    all: RefCell<BTreeMap<Key, Rc<SharePartition>>>,
    /// For the topics that are created on first use.
    controller: OnceCell<Controller>,
    outbox: state::Outbox,
    turns: groups::Turns,
    tally: RefCell<Tally>,
    /// Those of this core's connections.
    pub sessions: Cell<usize>,
}

/// For metrics.
#[derive(Default)]
pub struct ShareCounts {
    pub sessions: usize,
    pub partitions: usize,
    pub acquired: u64,
    pub awaiting_dead_letters: u64,
    pub tally: Tally,
}

impl SharePartitions {
    fn controller(&self) -> Result<&Controller, Refusal> {
        let starting = || {
            Refusal::new(
                ErrorCode::COORDINATOR_LOAD_IN_PROGRESS,
                "The node is starting.",
            )
        };
        self.controller.get().ok_or_else(starting)
    }

    pub fn counts(&self) -> ShareCounts {
        let all = self.all.borrow();
        let pending = all
            .values()
            .filter_map(|it| it.ask(|window| window.pending()));
        let (acquired, awaiting_dead_letters) =
            pending.fold((0, 0), |sum, one| (sum.0 + one.0, sum.1 + one.1));
        ShareCounts {
            sessions: self.sessions.get(),
            partitions: all.len(),
            acquired,
            awaiting_dead_letters,
            tally: *self.tally.borrow(),
        }
    }
}

pub fn key(group: &Arc<str>, id: PartitionId) -> Key {
    Key {
        group: group.clone(),
        topic: id.topic,
        index: id.index,
    }
}

impl Shard {
    pub fn start_shares(self: Rc<Self>, controller: Controller) {
        self.shares.controller.get_or_init(|| controller);
        crate::host::spawn_background(reminders::keep_reminding(self));
    }

    /// The share partition, if this core has it and still leads in the same epoch.
    fn known_share(&self, key: &Key) -> Option<Rc<SharePartition>> {
        let known = self.shares.all.borrow().get(key).cloned();
        known.filter(|it| it.check_current().is_ok())
    }

    fn share_or_new(self: &Rc<Self>, key: Key) -> Result<Rc<SharePartition>, Refusal> {
        if let Some(known) = self.known_share(&key) {
            return Ok(known);
        }
        let share = SharePartition::open(self, key.clone())?;
        self.shares.all.borrow_mut().insert(key, share.clone());
        Ok(share)
    }
}
