//! The cluster's metadata as a state machine without I/O.
//!
//! A [`Change`] decides, and yields [`Record`]s. Once they are durable, [`Image::apply`] makes
//! them true. Live traffic and restart both come through `apply`, so the two cannot disagree.

mod acls;
mod change;
pub mod id;
mod image;
mod record;
mod settings;
mod topics;
mod users;

pub use acls::check_filter;
pub use change::{Change, Refusal};
pub use image::{Image, Topic};
pub use record::{PartitionState, Record};
pub use settings::{Edit, Operation, Resource};
pub use topics::{NewTopic, OFFSETS_TOPIC, check_topic_name, is_internal};
pub use users::{UserEdit, Users};

#[cfg(test)]
mod tests;
