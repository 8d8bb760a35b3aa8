//! When a partition's latest writes and syncs ran, so that an append can tell which it waited for.

use uuid::Uuid;

use super::{Moment, Stage, Timeline, now, recent};
use crate::ids::{NodeId, Offset};

/// An append asks soon after it is safe, so few newer operations come between.
const REMEMBERED: usize = 4;

#[derive(Clone, Copy, Default)]
struct Operation {
    /// The end of the offsets that it completed.
    reached: Offset,
    began: Moment,
    ended: Moment,
}

/// Oldest first.
#[derive(Default)]
struct Latest([Operation; REMEMBERED]);

impl Latest {
    fn note(&mut self, operation: Operation) {
        if operation.reached > self.0[REMEMBERED - 1].reached {
            self.0.copy_within(1.., 0);
            self.0[REMEMBERED - 1] = operation;
        }
    }

    fn completing(&self, end: Offset) -> Operation {
        let first = self.0.iter().find(|operation| operation.reached >= end);
        first.copied().unwrap_or_default()
    }
}

#[derive(Default)]
pub struct DiskHistory {
    writes: Latest,
    syncs: Latest,
}

impl DiskHistory {
    /// Takes note of how far the records are written and synced after an operation.
    pub fn note(&mut self, written: Offset, synced: Offset, began: Moment, ended: Moment) {
        for (latest, reached) in [(&mut self.writes, written), (&mut self.syncs, synced)] {
            latest.note(Operation {
                reached,
                began,
                ended,
            });
        }
    }

    /// For an append that ends before the offset `end`.
    #[inline]
    pub fn times(&self, end: Offset, awaits_sync: bool) -> DiskTimes {
        let Operation { began, ended, .. } = self.writes.completing(end);
        let synced = match awaits_sync {
            true => self.syncs.completing(end).ended,
            false => 0,
        };
        DiskTimes {
            began,
            // A write that syncs as it goes is, for whoever waits for that, a sync.
            written: if ended == synced { began } else { ended },
            synced,
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct DiskTimes {
    began: Moment,
    written: Moment,
    synced: Moment,
}

/// What the core that owns a partition tells the request about its append.
#[derive(Clone, Copy, Debug)]
pub struct AppendTimes {
    pub partition: (Uuid, i32),
    /// When it reached that core and when it left, unless that is its connection's.
    pub visit: Option<(Moment, Moment)>,
    pub disk: DiskTimes,
    /// When the in-sync replicas had it, or 0 if it did not wait for any.
    pub replicated: Moment,
    /// The last of them to get it.
    pub follower: Option<NodeId>,
}

impl AppendTimes {
    /// The in-sync replicas have the append as of now.
    pub fn note_replicated(&mut self, follower: Option<NodeId>) {
        (self.replicated, self.follower) = (now(), follower);
        self.visit = self.visit.map(|(arrived, _)| (arrived, self.replicated));
    }
}

impl Timeline {
    /// `turn` is when the connection's earlier requests were all answered.
    #[inline]
    pub fn lap_append(&mut self, times: &AppendTimes, turn: Moment) {
        if let Some((arrived, _)) = times.visit {
            self.lap(Stage::Hop, arrived);
        }
        self.lap(Stage::Queue, times.disk.began);
        let mut is_latest = self.lap(Stage::DiskWrite, times.disk.written)
            | self.lap(Stage::Sync, times.disk.synced);
        let waited = self.stages[Stage::Replicas as usize];
        if self.lap(Stage::Replicas, times.replicated) {
            // The partitions after the one that it waited for are only asked.
            is_latest = self.stages[Stage::Replicas as usize] - waited > waited;
            if is_latest {
                self.follower = times.follower;
            }
        }
        if is_latest || self.partition.is_none() {
            self.partition = Some(times.partition);
        }
        if let Some((_, left)) = times.visit {
            self.lap(Stage::Queue, left.max(turn));
            self.lap(Stage::Hop, recent());
        }
    }
}
