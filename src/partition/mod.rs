//! One replica of a partition: its role, its leader epoch, and what producers may append to it.
//!
//! A [`Partition`] decides, and its [`Log`] stores. The role limits the high watermark, and through
//! that all reading, retention and compaction. A log that takes records back is replaced, and its
//! `Partition` with it.

mod append;
mod dirty_list;
mod error;
mod fetch;
mod follower;
mod follower_reads;
mod leader;
mod long_poll;
mod manager;
mod overtaking;
mod producers;
mod role;
mod session_slots;
mod tombstones;

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use crate::host::Notify;
use crate::ids::{LeaderEpoch, NodeId, Offset};
use crate::storage::{self, Durability, Log, Offsets};
pub use append::Receipt;
pub use dirty_list::{DirtyList, DirtySignal};
pub use error::Error;
pub use fetch::{Fetched, Reader, Wanted};
pub use follower::{Copied, CopyError};
use follower_reads::Consumers;
pub use follower_reads::Source;
pub use leader::{FollowerState, LeaderAndIsr, Member};
pub use long_poll::LongPoll;
pub use manager::{Correction, Followed, ReplicaManager, hosted, owner};
use overtaking::Overtaking;
use producers::Awaited;
pub use producers::{MarkerOrigin, VerificationGuard};
use role::Role;
pub use session_slots::{Interest, SessionSlots, SlotChanges};

pub struct Partition {
    pub log: Rc<Log>,
    leader_epoch: Cell<LeaderEpoch>,
    role: RefCell<Role>,
    /// Fires when the role changes, or what a leader knows of its followers.
    role_changed: Notify,
    /// How often it has had to confirm that it leads. Each time ends its followers' waits.
    confirmations: Cell<u64>,
    /// The node's disk hangs, and may keep it from learning that another leads by now.
    is_suspended: Cell<bool>,
    /// The metadata's limit, below which compaction may remove tombstones and markers.
    tombstone_limit: Cell<Offset>,
    /// The leader epoch in which this follower was last found to be empty or beyond that limit.
    has_tombstones_in: Cell<Option<LeaderEpoch>>,
    /// The follower that was furthest behind, until it last got further or stopped counting.
    last_awaited: Cell<Option<NodeId>>,
    awaited: RefCell<Awaited>,
    overtaking: RefCell<Overtaking>,
    consumers: Consumers,
}

impl Partition {
    /// Until it is given a role, it is the only copy, in the epoch that its log was opened in.
    pub fn new(log: Rc<Log>) -> Rc<Self> {
        let leader_epoch = log.epochs().last().into();
        Rc::new(Self {
            log,
            leader_epoch,
            role: Role::Unassigned.into(),
            role_changed: Notify::default(),
            confirmations: 0.into(),
            is_suspended: false.into(),
            tombstone_limit: Offset::MAX.into(),
            has_tombstones_in: None.into(),
            last_awaited: None.into(),
            awaited: RefCell::default(),
            overtaking: RefCell::default(),
            consumers: Consumers::default(),
        })
    }

    pub fn offsets(&self) -> Offsets {
        self.log.offsets()
    }

    pub fn leader_epoch(&self) -> LeaderEpoch {
        self.leader_epoch.get()
    }

    /// Compares a request's idea of the leader epoch with this one. -1 is not checked.
    pub fn check_leader_epoch(&self, claimed: LeaderEpoch) -> Result<(), Error> {
        match self.leader_epoch() {
            current if claimed == LeaderEpoch::NONE || claimed == current => Ok(()),
            current if claimed < current => Err(Error::FencedLeaderEpoch),
            _ => Err(Error::UnknownLeaderEpoch),
        }
    }

    pub fn epoch_at(&self, offset: Offset) -> Option<LeaderEpoch> {
        self.log.epochs().epoch_at(offset)
    }

    /// The epoch of the last record, or -1 if there is none.
    pub fn last_epoch(&self) -> LeaderEpoch {
        self.epoch_at(self.offsets().end - 1)
            .unwrap_or(LeaderEpoch::NONE)
    }

    /// The greatest known epoch up to `epoch`, and the offset at which it ended.
    pub fn end_of_epoch(&self, epoch: LeaderEpoch) -> Option<(LeaderEpoch, Offset)> {
        self.log.epochs().end_of(epoch, self.offsets().end)
    }

    /// Raises the log start offset durably, to the high watermark if `offset` is -1, and gives it.
    pub async fn delete_records(&self, offset: Offset) -> Result<Offset, Error> {
        self.log.check_readable()?;
        if !self.log.config().delete {
            return Err(Error::NotDeletable);
        }
        let high_watermark = self.offsets().high_watermark;
        let offset = match offset {
            Offset::NONE => high_watermark,
            _ => offset,
        };
        if !(Offset::ZERO..=high_watermark).contains(&offset) {
            return Err(storage::Error::OffsetOutOfRange.into());
        }
        self.log.delete_before(offset).await?;
        Ok(self.offsets().start)
    }

    /// Takes in what DeleteRecords removed under an earlier leader or in an earlier run. Records
    /// of later epochs stay: after a loss, they may have the offsets of removed ones.
    pub fn start_from(&self, leader_epoch: LeaderEpoch, offset: Offset) {
        let written = self.log.progress().safe_end(Durability::Written);
        if let Some((_, epoch_end)) = self.end_of_epoch(leader_epoch) {
            self.log.raise_start(epoch_end.min(offset).min(written));
        }
    }

    /// Where the synced records end, while more wait for a disk that has room for them.
    pub fn pending_sync(&self) -> Option<Offset> {
        let progress = self.log.progress();
        let synced = progress.reached(Durability::Synced);
        (synced < progress.end && self.log.check_writable().is_ok()).then_some(synced)
    }
}
