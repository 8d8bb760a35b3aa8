//! The transaction coordinator, as a state machine without I/O.
//!
//! A [`Coordinator`] holds the transactional ids of one partition of `__transaction_state`. Its
//! comment says how to drive it.

mod budget;
mod coordinator;
mod ending;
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

/// The `transaction.version` that a request belongs to. Its own version tells, and not the feature's
/// level, so both kinds of producer run side by side.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TransactionVersion {
    /// The producer adds partitions itself, and keeps its epoch from one transaction to the next.
    One,
    /// A write adds its partition, and each transaction has an epoch of its own.
    Two,
}

impl TransactionVersion {
    /// For a request that is of [`Self::Two`] from its version `first` on.
    pub fn of_request(version: i16, first: i16) -> Self {
        match version >= first {
            true => Self::Two,
            false => Self::One,
        }
    }

    pub fn of_number(number: impl Into<i16>) -> Self {
        Self::of_request(number.into(), Self::Two.number().into())
    }

    /// In records and markers. Kafka's 0 and 1 differ only in the format of records.
    pub fn number(self) -> i8 {
        match self {
            Self::One => 0,
            Self::Two => 2,
        }
    }
}

/// One more is kept for the markers that end this one's transaction, or fence its producer.
const LAST_EPOCH: ProducerEpoch = ProducerEpoch::MAX.saturating_sub(1);
