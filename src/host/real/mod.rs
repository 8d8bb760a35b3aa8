//! The cores on the machine itself, in the two ways that they can wait for I/O.
//!
//! One task on each core, the driver, does all its waiting. What differs between the hosts is in
//! `uring` and `portable`, and the rest is shared.

mod buffer;
pub mod deadlines;
mod driver;
mod file;
mod io;
mod pool;
mod portable;
mod purge;
mod senders;
mod socket;
pub mod start;
pub mod tasks;
pub mod threads;
mod uring;
mod watches;

pub use buffer::{AlignedBuffer, BLOCK};
pub use deadlines::{note_activity, report_lateness_to};
pub use file::{DmaFile, use_direct_io};
pub use io::{Io, IoKind, Reason};
pub use socket::Socket;
pub use start::{allowed_cpus, chosen_io, prepare_cores};
