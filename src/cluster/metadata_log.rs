//! The file that holds the metadata records, and the format that the quorum's file shares.
//!
//! An entry is one change, on one line: eight hexadecimal digits of CRC-32C, a space, and the
//! change's records as a JSON array. Each entry is synced before the next is written, so only
//! the last line can be torn.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::data_dir::{replace_file, sync_directory};
use crate::metadata::Record;

pub const FILE: &str = "skidway-metadata.log";

#[derive(Debug, thiserror::Error)]
#[error("{path:?} is damaged at position {position}; it is untouched, so restore it from a copy")]
pub struct Damaged {
    path: PathBuf,
    position: usize,
}

pub struct MetadataLog {
    directory: PathBuf,
    name: &'static str,
    file: File,
    length: u64,
    /// Set when we cannot tell what the disk holds. Nothing more is written until a restart.
    in_doubt: bool,
}

impl MetadataLog {
    /// Replays the file and cuts off a torn tail.
    pub fn open<T: DeserializeOwned>(
        directory: &Path,
        name: &'static str,
        apply: impl FnMut(&T),
    ) -> Result<Self> {
        let path = directory.join(name);
        let length = replay(&path, apply)?;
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
            name,
            file,
            length,
            in_doubt: false,
        })
    }

    pub fn length(&self) -> u64 {
        self.length
    }

    /// The records are durable when this succeeds.
    pub fn append(&mut self, records: &[impl Serialize]) -> io::Result<()> {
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
        let entries = encode_each(snapshot)?;
        let is_worth_it = (entries.len() as u64) < self.length / 2;
        if is_worth_it {
            self.replace(&entries)?;
        }
        Ok(is_worth_it)
    }

    pub fn rewrite(&mut self, records: &[impl Serialize]) -> io::Result<()> {
        self.replace(&encode_each(records)?)
    }

    fn replace(&mut self, entries: &[u8]) -> io::Result<()> {
        self.file = replace_file(&self.directory, self.name, entries)?;
        self.length = entries.len() as u64;
        sync_directory(&self.directory).inspect_err(|_| self.in_doubt = true)
    }

    #[cfg(test)]
    pub fn swap_file(&mut self, file: File) {
        self.file = file;
    }
}

/// Reads without writing. Returns the length of the whole entries.
pub fn replay<T: DeserializeOwned>(path: &Path, mut apply: impl FnMut(&T)) -> Result<u64> {
    let bytes = fs::read(path).with_context(|| format!("cannot read {path:?}"))?;
    let mut position = 0;
    for line in bytes.split_inclusive(|byte| *byte == b'\n') {
        let Some(json) = line.strip_suffix(b"\n").and_then(checked_json) else {
            if position + line.len() == bytes.len() && is_torn(line) {
                break;
            }
            let path = path.into();
            return Err(Damaged { path, position }.into());
        };
        let records: Vec<T> = serde_json::from_slice(json).with_context(|| {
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

pub(super) fn encode_each(records: &[impl Serialize]) -> io::Result<Vec<u8>> {
    let mut entries = Vec::new();
    // The empty entry comes last, so that damage to a record is never taken for a torn tail.
    for records in records.chunks(1).chain([&[][..]]) {
        entries.extend(encode(records)?);
    }
    Ok(entries)
}

fn encode(records: &[impl Serialize]) -> io::Result<Vec<u8>> {
    let json = serde_json::to_vec(records)?;
    Ok([prefix(&json).as_bytes(), &json, b"\n"].concat())
}

fn checked_json(line: &[u8]) -> Option<&[u8]> {
    let (found, json) = line.split_at_checked(9)?;
    (found == prefix(json).as_bytes() && !json.is_empty()).then_some(json)
}
