//! Keeps a replica from missing a tombstone or a marker, and so from serving what it hides.
//!
//! The metadata has a limit below which compaction may remove them. The leader raises it only as
//! far as every replica has come. A replica may still end below it: a new one, or an old copy.
//! Such a log is sound only if one leader has filled it from empty, since that leader holds its
//! own tombstones back for it. Any other starts again.

use super::leader::Leader;
use super::{Partition, Role};
use crate::ids::Offset;

impl Partition {
    /// One that is never given a limit has none.
    pub fn set_tombstone_limit(&self, limit: Offset) {
        self.tombstone_limit.set(limit);
        self.limit_log();
    }

    /// The higher limit that this replica, if it leads, has use for.
    pub fn next_tombstone_limit(&self) -> Option<Offset> {
        let wanted = self.log.tombstones_before.get();
        let held = self.ask_leader(Leader::held_by_all).unwrap_or(Offset::MAX);
        let is_due = wanted > self.tombstone_limit.get() && wanted <= held;
        (is_due && !matches!(*self.role.borrow(), Role::Follower)).then_some(wanted)
    }

    /// Whether this follower must start again empty. To be asked before each append.
    pub fn may_miss_tombstones(&self) -> bool {
        let (at, epoch) = (self.offsets(), Some(self.leader_epoch()));
        if at.end == at.start || at.end >= self.tombstone_limit.get() {
            self.has_tombstones_in.set(epoch);
        }
        self.has_tombstones_in.get() != epoch
    }
}
