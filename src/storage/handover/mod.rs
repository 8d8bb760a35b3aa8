//! Makes a stopped broker's partitions fit for the other broker, Kafka or Skidway.
//!
//! [`examine`] reads every byte and writes nothing. [`Examined::mend`] then brings the directory
//! to a form that both serve alike, by steps after each of which either can start on it.

mod aborts;
mod examine;
mod mend;
mod swaps;
mod walk;

use std::io;
use std::path::Path;

pub use super::checkpoint::Checkpoint;
pub use super::files::{DELETED_SUFFIX, STRAY_SUFFIX, read_identity, set_aside};
pub use super::names::{Kind, directory_name, parse_directory_name};
pub use super::recovery_state::RecoveryStates;
pub use super::verify::segment_bytes;
pub use examine::{Examined, examine};
pub use walk::{Ending, walk};

use super::checkpoint::{self, CheckpointMap, Slots};
use super::journal::{Contents, format};
use super::{ballast, startup};
use crate::host::disk::Fs;

/// No core's checkpoint may be there to override it.
pub fn write_checkpoint(
    fs: &dyn Fs,
    data_dir: &Path,
    checkpoint: &CheckpointMap,
) -> io::Result<()> {
    let (path, entries) = (
        data_dir.join(checkpoint::NAME),
        checkpoint::encode(checkpoint),
    );
    Slots::default().save(fs, &path, &entries).map(drop)
}

/// Whether the segments alone may lack records, as they may after a crash.
pub fn has_journaled_records(fs: &dyn Fs, data_dir: &Path) -> io::Result<bool> {
    for core in format::cores(fs, data_dir)? {
        let contents = Contents::read(fs, &format::path(data_dir, core))?;
        if !contents.batches.is_empty() || !contents.lost.is_empty() || contents.has_unknown_loss {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Whether this is one of the files that storage keeps in the data directory itself.
pub fn is_own_file(name: &str) -> bool {
    let prefixes = [
        checkpoint::NAME,
        format::NAME_PREFIX,
        format::IN_USE_PREFIX,
        ballast::NAME,
        super::SCRUB_FILE,
        crate::metrics::flight::FILE_NAME,
        startup::CLEAN_SHUTDOWN,
    ];
    prefixes.iter().any(|prefix| name.starts_with(prefix))
}
