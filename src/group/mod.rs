//! Groups and their offsets, as a state machine without I/O.
//!
//! A [`Coordinator`] holds the groups of one partition of `__consumer_offsets`. Its comment says
//! how to drive it.

mod batches;
mod budget;
mod by_topic;
mod classic;
mod consumer;
mod coordinator;
mod deadlines;
mod modern;
mod offsets;
mod pending;
mod placement;
mod record;
mod share;
mod streams;
#[cfg(test)]
mod tests;

use std::time::{Duration, Instant};

use uuid::Uuid;

use crate::batch::HEADER_SIZE;
use crate::config::{GroupConfig, GroupConfigs};
use crate::ids::Timestamp;

pub use budget::{Budget, Held};
pub use classic::{RequestContext, join_error};
pub use consumer::{
    Assignor, ConsumerHeartbeat, ConsumerSettings, Matches, Pattern, check_heartbeat,
};
pub use coordinator::{Census, Coordinator, Positions, Replay};
pub use placement::partition_for;
pub use record::display_record;
pub use share::check_share_heartbeat;
pub use streams::{Status, check_streams_heartbeat};

/// Timeouts run on the steady clock. Records and expiry use the wall clock, which outlasts a restart.
#[derive(Clone, Copy, Debug)]
pub struct Now {
    pub instant: Instant,
    pub timestamp: Timestamp,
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
    pub consumer: ConsumerSettings,
    pub share_group_size_max: usize,
    pub streams_group_size_max: usize,
}

impl Settings {
    fn fits_a_batch(&self, record_bytes: usize) -> bool {
        HEADER_SIZE + record_bytes <= self.batch_bytes_max
    }
}

/// What a group is handed for one step.
pub struct Step<'a> {
    group_id: &'a str,
    now: Now,
    settings: &'a Settings,
    configs: &'a GroupConfigs,
    budget: &'a Budget,
}

impl<'a> Step<'a> {
    fn new(
        group_id: &'a str,
        now: Now,
        settings: &'a Settings,
        configs: &'a GroupConfigs,
        budget: &'a Budget,
    ) -> Self {
        Self {
            group_id,
            now,
            settings,
            configs,
            budget,
        }
    }

    fn config(&self) -> &'a GroupConfig {
        self.configs.get(self.group_id)
    }
}

/// What a coordinator needs to know of a topic.
#[derive(Clone, Copy)]
pub struct Topic<'a> {
    pub name: &'a str,
    pub id: Uuid,
    pub partition_count: usize,
}

impl Topic<'_> {
    fn has_partition(&self, index: i32) -> bool {
        usize::try_from(index).is_ok_and(|index| index < self.partition_count)
    }
}

/// Differs whenever a topic has been created, grown or deleted.
pub type TopicsVersion = (usize, usize);

/// The topics that exist now.
pub trait Topics {
    fn by_name(&self, name: &str) -> Option<Topic<'_>>;
    fn by_id(&self, id: Uuid) -> Option<Topic<'_>>;
    fn version(&self) -> TopicsVersion;
}

/// A timeout from the wire or the log, where a negative one means that none was given.
fn timeout(milliseconds: i32) -> Option<Duration> {
    u64::try_from(milliseconds).ok().map(Duration::from_millis)
}
