//! The transaction coordinator, as a state machine without I/O.
//!
//! A [`Coordinator`] holds the transactional ids of one partition of `__transaction_state`. Its
//! comment says how to drive it.

mod budget;
mod coordinator;
mod record;
mod requests;
#[cfg(test)]
mod tests;
mod view;

use crate::ids::{ProducerEpoch, ProducerId};

pub use budget::Budget;
pub use coordinator::{Coordinator, Prepared};
pub use record::{State, display_record};
pub use view::Filter;

#[derive(Clone, Copy, Debug)]
pub struct Settings {
    pub timeout_max_ms: i32,
    pub id_expiration_ms: i64,
    /// The largest batch that the topic takes. A transaction's state must fit in one.
    pub batch_bytes_max: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Producer {
    pub id: ProducerId,
    pub epoch: ProducerEpoch,
}
