//! One request's time, cut into stages that add up to all of it.

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;
use uuid::Uuid;

use super::{Moment, now};
use crate::ids::NodeId;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stage {
    Socket,
    Read,
    Queue,
    Check,
    Hop,
    Handle,
    DiskRead,
    DiskWrite,
    Sync,
    Replicas,
    Send,
    /// Waiting that the client asked for, or that its quota imposed. It is no part of a request's total.
    Wait,
}

impl Stage {
    pub const ALL: [Self; 12] = [
        Self::Socket,
        Self::Read,
        Self::Queue,
        Self::Check,
        Self::Hop,
        Self::Handle,
        Self::DiskRead,
        Self::DiskWrite,
        Self::Sync,
        Self::Replicas,
        Self::Send,
        Self::Wait,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Socket => "socket",
            Self::Read => "read",
            Self::Queue => "queue",
            Self::Check => "check",
            Self::Hop => "hop",
            Self::Handle => "handle",
            Self::DiskRead => "disk_read",
            Self::DiskWrite => "disk_write",
            Self::Sync => "sync",
            Self::Replicas => "replicas",
            Self::Send => "send",
            Self::Wait => "wait",
        }
    }
}

/// Laps that are taken on one core, for a timeline that may be on another.
#[derive(Debug, Default)]
pub struct Laps(SmallVec<[(Stage, Moment); 6]>);

impl Laps {
    /// Ends a stage now.
    pub fn take(&mut self, stage: Stage) {
        self.0.push((stage, now()));
    }

    pub fn end(&self) -> Moment {
        self.0.last().map_or(0, |&(_, moment)| moment)
    }
}

#[derive(Clone, Debug, Default)]
pub struct Timeline {
    /// Everything before this is accounted for.
    pub(super) reached: Moment,
    pub(super) stages: [u64; Stage::ALL.len()],
    /// The topic and index of the partition that it waited for last, or read most from.
    pub partition: Option<(Uuid, i32)>,
    /// The follower that it waited for most.
    pub(super) follower: Option<NodeId>,
}

impl Timeline {
    #[inline]
    pub fn starting_at(reached: Moment) -> Self {
        Self {
            reached,
            ..Self::default()
        }
    }

    /// Gives `stage` the time up to `until` that no stage has yet, and says if there was any.
    /// So work that overlaps counts once.
    #[inline]
    pub fn lap(&mut self, stage: Stage, until: Moment) -> bool {
        let elapsed = until.saturating_sub(self.reached);
        self.stages[stage as usize] += elapsed;
        self.reached += elapsed;
        elapsed > 0
    }

    pub fn lap_all(&mut self, laps: &Laps) {
        for &(stage, until) in &laps.0 {
            self.lap(stage, until);
        }
    }

    #[inline]
    pub(super) fn total(&self) -> u64 {
        self.stages[..Stage::Wait as usize].iter().sum()
    }
}
