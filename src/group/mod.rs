//! Consumer groups and their offsets, as a state machine without I/O.
//!
//! A [`Coordinator`] holds the groups of one partition of `__consumer_offsets`. Its comment says
//! how to drive it.

mod budget;
mod classic;
mod coordinator;
mod deadlines;
mod offsets;
mod outbox;
mod placement;
mod record;
#[cfg(test)]
mod tests;

use std::time::{Duration, Instant};

use uuid::Uuid;

pub use budget::Budget;
pub use classic::{Joiner, join_error, sync_error};
pub use coordinator::{Coordinator, Positions, Replay};
pub use placement::partition_for;
pub use record::display_record;

/// Timeouts run on the steady clock. Records and expiry use the wall clock, which outlasts a restart.
#[derive(Clone, Copy, Debug)]
pub struct Now {
    pub instant: Instant,
    pub timestamp: i64,
}

#[derive(Clone, Copy, Debug)]
pub struct Settings {
    pub session_timeout_min: Duration,
    pub session_timeout_max: Duration,
    pub initial_rebalance_delay: Duration,
    pub group_size_max: usize,
    pub offset_metadata_bytes_max: usize,
    pub offsets_retention: Duration,
    pub expiry_check_interval: Duration,
    /// The largest batch that the offsets topic takes. A commit or a group's state must fit in one.
    pub batch_bytes_max: usize,
}

/// What a coordinator needs to know of a topic.
#[derive(Clone, Copy)]
pub struct Topic<'a> {
    pub name: &'a str,
    pub id: Uuid,
    pub partition_count: usize,
}

/// The topics that exist now.
pub trait Topics {
    fn by_name(&self, name: &str) -> Option<Topic<'_>>;
    fn by_id(&self, id: Uuid) -> Option<Topic<'_>>;
}
