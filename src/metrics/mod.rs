//! Where the time goes: counters, histograms and the slowest requests of each core.
//!
//! All of it belongs to the core's thread, so recording takes no lock and no atomic. A request
//! carries a [`Timeline`], its connection's [`Meter`] records that when the answer has been sent,
//! and a [`Profile`] is the difference between two [`Snapshot`]s, or a sum of what the [`flight`]
//! recorder has kept.

mod arrival;
mod clock;
mod disk;
pub mod flight;
mod histogram;
mod kind;
mod meter;
mod profile;
mod recorder;
mod slowest;
mod snapshot;
#[cfg(test)]
mod tests;
mod timeline;
mod topics;

pub use clock::{Moment, now, recent};
pub use disk::{AppendTimes, DiskHistory};
pub use flight::{EventKind, during, event};
pub use histogram::Histogram;
pub use kind::Kind;
pub use meter::Meter;
pub use profile::{Durations, Profile, RequestProfile, Totals};
pub use recorder::{Counter, count, count_disk_operation, count_error, note_lateness};
pub use slowest::SlowRequest;
pub use snapshot::{CoreSnapshot, RequestSnapshot, Snapshot};
pub use timeline::{Laps, Stage, Timeline};
pub use topics::TopicRecords;
