//! All that a node knows of the world: clock, randomness, tasks, threads, sockets and files.
//!
//! A shipped binary has two hosts, on io_uring and on epoll. The simulation's build has a third, which runs
//! a whole cluster in one thread from a seed. The thread decides which is meant, so no type carries it.

/// Returns `$answer` if this thread runs a simulation.
macro_rules! if_simulated {
    ($answer:expr) => {
        #[cfg(any(test, simulation))]
        if $crate::host::simulated::is_active() {
            return $answer;
        }
    };
}

pub mod arrival;
pub mod clock;
mod control_group;
mod cores;
pub mod disk;
mod footprint;
pub mod hash;
pub mod kernel;
pub mod net;
mod notify;
pub mod random;
mod real;
mod reload;
pub mod side;
#[cfg(any(test, simulation))]
pub mod simulated;

pub use clock::{now, now_ms, since};
pub use control_group::ControlGroup;
pub use cores::{Sleep, sleep, sleep_until, spawn, spawn_background, start_core, yield_if_needed};
pub use disk::fs;
pub use footprint::keep_heap_small;
pub use net::{ByteStream, Socket};
pub use notify::{Listener, Notify};
pub use real::{
    AlignedBuffer, BLOCK, DmaFile, Io, IoKind, Reason, allowed_cpus, chosen_io, note_activity,
    prepare_cores, report_lateness_to, use_direct_io,
};
pub use reload::on_reload;
