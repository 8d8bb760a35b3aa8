//! A partition's files: segments, indexes, the journal, recovery and retention.
//!
//! A [`Store`] holds what one core's logs share, and a [`Log`] is one partition's records. Both
//! reach the machine only through `host::disk`, and are handed the time. Who may append, and how
//! far the high watermark may go, is for the log's owner to say.

mod aborts;
mod append;
mod audit;
mod ballast;
mod cache;
mod checkpoint;
mod cleaner;
mod closed;
mod cold_reads;
mod damage;
mod delayed;
mod directory;
mod epochs;
mod error;
mod files;
mod flusher;
mod handles;
pub mod handover;
mod in_flight;
mod index;
mod journal;
mod lifecycle;
mod log;
mod lookup;
mod manifest;
mod mend;
mod names;
mod prefetch;
mod producers;
mod progress;
mod read_ahead;
mod read_committed;
mod reader;
mod recent;
mod recovery;
mod recovery_state;
mod replay;
mod retention;
mod scan;
mod scrub;
mod segment;
#[cfg(any(test, fuzzing))]
pub mod simulation;
mod space;
pub mod startup;
mod store;
mod strays;
mod tail;
mod timing;
mod truncation;
pub mod verify;
mod writer;

pub use aborts::Aborted;
pub use append::{Append, Appended};
pub use cleaner::Cleaner;
pub use closed::Closed;
pub use error::Error;
pub use files::{checked, with_checksum};
pub use lifecycle::Description;
pub use log::{Log, Offsets};
pub use mend::{Donor, Unmended};
pub use names::{PartitionId, SCRUB_FILE, UNREPLAYED};
#[cfg(test)]
pub use producers::tests as producer_samples;
pub use producers::{ProducerView, Producers};
pub use progress::Durability;
pub use read_ahead::ReadAheadCharge;
pub use reader::{Isolation, Reader};
pub use recovery_state::RecoveryState;
pub use scan::{MAX_BATCH_BYTES, check_content, check_header};
pub use scrub::{Digest, Pace, Scrub};
pub use store::{Settings, Store, TICK};
pub use tail::CHUNK_BYTES;
