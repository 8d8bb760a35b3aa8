//! The flight recorder: a day of history, in a [`Frame`] for each second or minute.
//!
//! Each core keeps a tally, and hands over its part of a frame once a second. The [`Collector`] adds
//! the parts up beside the cores, with the kernel's figures and the events, and gives the frame to
//! the [`History`]. Nothing here decides anything for the broker, and nothing waits for it.

mod collector;
mod events;
mod file;
mod frame;
mod history;
mod stalls;
mod tally;
#[cfg(test)]
mod tests;
mod usage;

pub use collector::{Collector, Settings, until_next_second};
pub use events::{Event, EventKind, during, event};
pub use file::NAME as FILE_NAME;
pub use frame::{CoreActivity, Frame};
pub use history::{History, Page};
pub use stalls::Stall;
pub(super) use tally::{Account, Moved, Tally};
pub use tally::{begin_on_this_core, take_part};
pub use usage::{Breakdown, Usage};
