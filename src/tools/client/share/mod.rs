//! Reading topics as a queue, in a share group.

mod acquired;
mod consumer;
mod member;
mod offsets;
mod session;

use uuid::Uuid;

pub use consumer::ShareConsumer;
pub use member::{ShareAssignment, ShareMember};
pub use session::ShareSession;

/// A topic's id and a partition's number, by which a share group's requests name a partition.
pub type SharePartition = (Uuid, i32);
