//! A group that uses the consumer protocol (KIP-848). Each partition has one member at a time.

mod assignor;
mod classic_members;
mod heartbeat;
mod migration;
mod pattern;
mod stored;
mod target;
mod update;
mod view;

use std::time::Duration;

pub use assignor::Assignor;
pub use heartbeat::{ConsumerHeartbeat, check_heartbeat};
pub use pattern::{Matches, Pattern};

use super::modern::Modern;
use super::modern::partitions::Partition;
use super::record::ConsumerProtocol;
use crate::protocol::Refusal;

pub type Consumer = Modern<ConsumerProtocol>;

#[derive(Clone, Copy, Debug)]
pub struct ConsumerSettings {
    pub group_size_max: usize,
    pub pattern_refresh_interval: Duration,
    pub default_assignor: Assignor,
    /// Whether a classic group with members may become a consumer group, and the other way round.
    pub may_upgrade: bool,
    pub may_downgrade: bool,
}
