//! Why a log cannot do what is asked of it.

use std::io;
use std::sync::Arc;

use super::scan::Fault;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("the partition is closed")]
    Closed,
    #[error("the broker is shutting down")]
    ShuttingDown,
    #[error("the disk has no room beyond its reserve")]
    DiskFull,
    /// A write found no space or no descriptor. Its bytes are still in memory, and it is retried.
    #[error("a write has failed, and is being retried: {0}")]
    Stalled(Cause),
    /// Nothing more is known of the files until the next start.
    #[error("the partition is offline: {0}")]
    Failed(Cause),
    #[error("the partition cannot be read: {0}")]
    Unreadable(Cause),
    #[error("a batch's records cannot be decoded: {0}")]
    Undecodable(Cause),
    #[error("the offset is outside the log")]
    OffsetOutOfRange,
}

/// One fault, shared by every request that it fails.
#[derive(Clone, Debug, thiserror::Error)]
#[error(transparent)]
pub struct Cause(Arc<Fault>);

impl Cause {
    pub(super) fn new(fault: impl Into<Fault>) -> Self {
        Self(Arc::new(fault.into()))
    }
}

impl PartialEq for Cause {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for Cause {}

impl From<Error> for io::Error {
    fn from(error: Error) -> Self {
        match error {
            Error::DiskFull | Error::Stalled(_) => Self::new(io::ErrorKind::StorageFull, error),
            _ => Self::other(error),
        }
    }
}
