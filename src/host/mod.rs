//! All that a node knows of the world: clock, randomness, tasks, threads, sockets and files.
//!
//! A shipped binary has one host, on io_uring. The simulation's build has a second, which runs a whole
//! cluster in one thread from a seed. The thread decides which is meant, so no type carries it.

/// Returns `$answer` if this thread runs a simulation.
macro_rules! if_simulated {
    ($answer:expr) => {
        #[cfg(any(test, simulation))]
        if $crate::host::simulated::is_active() {
            return $answer;
        }
    };
}

pub mod clock;
mod cores;
pub mod disk;
pub mod hash;
pub mod net;
mod notify;
pub mod random;
mod reload;
pub mod side;
#[cfg(any(test, simulation))]
pub mod simulated;
mod uring;

pub use clock::{now, now_ms, since};
pub use cores::{Sleep, sleep, sleep_until, spawn, spawn_background, start_core, yield_if_needed};
pub use disk::fs;
pub use net::{ByteStream, Socket};
pub use notify::{Listener, Notify};
pub use reload::on_reload;
pub use uring::{
    AlignedBuffer, BLOCK, DmaFile, allowed_cpus, check_locked_memory, note_activity,
    report_lateness_to,
};
