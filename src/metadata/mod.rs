//! The cluster's metadata as a state machine without I/O.
//!
//! A [`Change`] decides, and yields [`Record`]s. Once they are durable, [`Image::apply`] makes
//! them true. Live traffic and restart both come through `apply`, so the two cannot disagree.

mod acls;
pub mod balance;
mod broker;
mod change;
mod changed_topics;
mod clocks;
mod cordons;
mod defaults;
mod deletion;
mod election;
mod features;
mod group_settings;
pub mod id;
mod image;
mod in_sync;
mod layers;
mod lease;
mod partition;
mod placement;
mod planned_moves;
mod quotas;
mod reassignment;
mod record;
mod recovery;
mod registration;
mod sessions;
mod settings;
mod stopping;
mod topics;
mod users;

pub use crate::protocol::Refusal;
pub use acls::check_filter;
pub use broker::Broker;
pub use change::Change;
pub use clocks::Clocks;
pub use deletion::Deletion;
pub use election::Election;
pub use features::{Feature, FeatureUpdate};
pub use image::{Image, Topic};
pub use lease::Lease;
pub use partition::{EpochOffset, Finding, IsrChange, PartitionState, ReplicaReport};
pub use planned_moves::{Cause, Planned};
pub use reassignment::Move;
pub use record::Record;
pub use recovery::Prospects;
pub use registration::Startup;
pub use sessions::Sessions;
pub use settings::{Edit, Operation, Resource};
pub use stopping::{Attendance, StopCheck};
pub use topics::{
    METADATA_TOPIC, NewTopic, OFFSETS_TOPIC, SHARE_STATE_TOPIC, TRANSACTIONS_TOPIC,
    check_topic_name, is_internal,
};
pub use users::{UserEdit, Users};

#[cfg(test)]
mod tests;
