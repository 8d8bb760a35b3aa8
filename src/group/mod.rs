//! Consumer groups and their offsets, as a state machine without I/O.

mod placement;
mod record;

pub use placement::partition_for;
pub use record::display_record;
