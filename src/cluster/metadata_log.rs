//! The file that holds the metadata records.
//!
//! An entry is one change, on one line: eight hexadecimal digits of CRC-32C, a space, and the
//! change's records as a JSON array. Each entry is synced before the next is written, so only
//! the last line can be torn.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};

use super::data_dir::{replace_file, sync_directory};
use crate::metadata::Record;

pub const FILE: &str = "skidway-metadata.log";

pub struct MetadataLog {
    directory: PathBuf,
    file: File,
    length: u64,
    /// Set when we cannot tell what the disk holds. Nothing more is written until a restart.
    in_doubt: bool,
}

impl MetadataLog {
    /// Replays the file and cuts off a torn tail.
    pub fn open(directory: &Path, apply: impl FnMut(&Record)) -> Result<Self> {
        let path = directory.join(FILE);
        let length = replay(directory, apply)?;
        let open = || {
            let file = File::options().write(true).open(&path)?;
            let torn = file.metadata()?.len().saturating_sub(length);
            if torn > 0 {
                tracing::warn!(
                    "cutting {torn} bytes of an unfinished change off {path:?}, at position {length}"
                );
                file.set_len(length)?;
            }
            // A killed process may have left an entry or a rename unsynced, and we now act on it.
            file.sync_all()?;
            sync_directory(directory).map(|()| file)
        };
        let file = open().with_context(|| format!("cannot write to {path:?}"))?;
        Ok(Self {
            directory: directory.into(),
            file,
            length,
            in_doubt: false,
        })
    }

    pub fn length(&self) -> u64 {
        self.length
    }

    /// The records are durable when this succeeds.
    pub fn append(&mut self, records: &[Record]) -> io::Result<()> {
        if self.in_doubt {
            return Err(io::Error::other(
                "an earlier write failed and could not be undone; restart the broker",
            ));
        }
        let entry = encode(records)?;
        let written = self
            .file
            .write_all_at(&entry, self.length)
            .and_then(|()| self.file.sync_data());
        match written {
            Ok(()) => self.length += entry.len() as u64,
            Err(_) => {
                self.in_doubt = self
                    .file
                    .set_len(self.length)
                    .and_then(|()| self.file.sync_all())
                    .is_err()
            }
        }
        written
    }

    /// Replaces the file with the snapshot, if that is under half its size. Says whether it did.
    pub fn rewrite_if_mostly_dead(&mut self, snapshot: &[Record]) -> io::Result<bool> {
        let mut entries = Vec::new();
        // The empty entry comes last, so that damage to a record is never taken for a torn tail.
        for records in snapshot.chunks(1).chain([&[][..]]) {
            entries.extend(encode(records)?);
        }
        if entries.len() as u64 >= self.length / 2 {
            return Ok(false);
        }
        self.file = replace_file(&self.directory, FILE, &entries)?;
        self.length = entries.len() as u64;
        sync_directory(&self.directory).inspect_err(|_| self.in_doubt = true)?;
        Ok(true)
    }

    #[cfg(test)]
    pub fn swap_file(&mut self, file: File) {
        self.file = file;
    }
}

/// Reads without writing. Returns the length of the whole entries.
pub fn replay(directory: &Path, mut apply: impl FnMut(&Record)) -> Result<u64> {
    let path = directory.join(FILE);
    let bytes = fs::read(&path).with_context(|| format!("cannot read {path:?}"))?;
    let mut position = 0;
    for line in bytes.split_inclusive(|byte| *byte == b'\n') {
        let Some(json) = line.strip_suffix(b"\n").and_then(checked_json) else {
            if position + line.len() == bytes.len() && is_torn(line) {
                break;
            }
            bail!(
                "{path:?} is damaged at position {position}; it is untouched, so restore it from a copy"
            );
        };
        let records: Vec<Record> = serde_json::from_slice(json).with_context(|| {
            format!("{path:?} has an entry at position {position} that needs a newer Skidway")
        })?;
        records.iter().for_each(&mut apply);
        position += line.len();
    }
    Ok(position as u64)
}

/// An unfinished write is short, or has holes of zeros. Any other fault in the last line is
/// damage to a change that may have been acknowledged.
fn is_torn(last_line: &[u8]) -> bool {
    match last_line {
        _ if last_line.contains(&0) => true,
        [.., b'\n'] => false,
        [whole @ .., _damaged_newline] => checked_json(whole).is_none(),
        [] => true,
    }
}

fn prefix(json: &[u8]) -> String {
    format!("{:08x} ", crc32c::crc32c(json))
}

fn encode(records: &[Record]) -> io::Result<Vec<u8>> {
    let json = serde_json::to_vec(records)?;
    Ok([prefix(&json).as_bytes(), &json, b"\n"].concat())
}

fn checked_json(line: &[u8]) -> Option<&[u8]> {
    let (found, json) = line.split_at_checked(9)?;
    (found == prefix(json).as_bytes() && !json.is_empty()).then_some(json)
}
