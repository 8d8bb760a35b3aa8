//! The cores on io_uring, and the only importer of glommio.
//!
//! glommio runs each core's tasks. Its reactor makes a dozen system calls for each sleep, so it is
//! left unused: one task, the driver, submits all I/O to a ring of our own and sleeps there.

pub mod deadlines;
mod driver;
pub mod executor;
mod file;
mod handoff;
mod purge;
mod ring;
mod senders;
mod socket;
pub mod tasks;
pub mod threads;

pub use deadlines::{note_activity, report_lateness_to};
pub use executor::{allowed_cpus, check_locked_memory};
pub use file::{AlignedBuffer, BLOCK, DmaFile};
pub use socket::Socket;
