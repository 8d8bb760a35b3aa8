//! The file that holds the metadata records, and the format that the quorum's file shares.
//!
//! Each has a second copy beside it. A change is synced in the first, then in the second, and only
//! then acknowledged. So a crash can tear only one of them, and damage to one is mended from the other.

mod lines;
mod pair;

use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::data_dir::replace_file;
use crate::host::disk::{File, if_found};
use crate::host::{clock, fs};
use crate::metadata::Record;
pub(super) use lines::{checked_json, encode, encode_each, first_line};
pub use pair::{Damaged, Pair, names};

pub const FILE: &str = "skidway-metadata.log";

pub struct MetadataLog {
    directory: PathBuf,
    names: [String; 2],
    pub(super) files: [Box<dyn File>; 2],
    generation: u64,
    /// Of the first line, which holds the generation, and of the entries after it.
    heading_length: u64,
    length: u64,
    /// Set when we cannot tell what the disk holds. Nothing more is written until a restart.
    in_doubt: bool,
}

impl MetadataLog {
    /// Replays the entries, and leaves both copies whole and the same.
    pub fn open<T: DeserializeOwned>(
        directory: &Path,
        name: &str,
        apply: impl FnMut(&T),
    ) -> Result<Self> {
        let pair = Pair::read(directory, name)?;
        pair.replay(apply)?;
        Self::resume(pair)
    }

    pub fn resume(pair: Pair) -> Result<Self> {
        for damage in pair.damage() {
            tracing::error!("{damage}; it is mended from its other copy");
        }
        if let (Some(file), 0) = (&pair.found[0], pair.generation) {
            warn_of_cut(&pair.directory.join(&pair.names[0]), file, &pair.whole);
        }
        Self::mend(pair)
    }

    pub fn mend(pair: Pair) -> Result<Self> {
        let directory = pair.directory.clone();
        let unwritable = || format!("cannot write to {:?}", directory.join(&pair.names[0]));
        let (generation, whole) = match pair.generation {
            0 => headed(0, &pair.whole).with_context(unwritable)?,
            generation => (generation, pair.whole.clone()),
        };
        let mend = |copy: usize| {
            let (name, found) = (&pair.names[copy], pair.found[copy].as_deref());
            let file = open_as(&directory, name, found, &whole, pair.is_damaged[copy])?;
            // A killed process may have left a rename unsynced, and we now act on it.
            fs().sync_directory(&directory).map(|()| file)
        };
        Ok(Self {
            files: [
                mend(0).with_context(unwritable)?,
                mend(1).with_context(unwritable)?,
            ],
            generation,
            heading_length: lines::heading(generation)?.len() as u64,
            length: whole.len() as u64,
            in_doubt: false,
            names: pair.names.clone(),
            directory,
        })
    }

    /// The bytes of the entries.
    pub fn length(&self) -> u64 {
        self.length - self.heading_length
    }

    /// The records are durable when this succeeds.
    pub fn append(&mut self, records: &[impl Serialize]) -> io::Result<()> {
        if self.in_doubt {
            return Err(io::Error::other(
                "an earlier write failed and could not be undone; restart the broker",
            ));
        }
        let entry = encode(&records)?;
        let write =
            |file: &dyn File| (file.write_at(&entry, self.length)).and_then(|()| file.sync());
        let undo = |file: &dyn File| file.set_size(self.length).and_then(|()| file.sync());
        let files = self.files.iter().map(Box::as_ref);
        let written = files.clone().try_for_each(write);
        match written {
            Ok(()) => self.length += entry.len() as u64,
            // Backwards, so that the second copy is never ahead.
            Err(_) => self.in_doubt = files.rev().try_for_each(undo).is_err(),
        }
        written
    }

    /// Replaces the file with the snapshot, if that is under half its size. Says whether it did.
    pub fn rewrite_if_mostly_dead(&mut self, snapshot: &[Record]) -> io::Result<bool> {
        let entries = encode_each(snapshot)?;
        let is_worth_it = (entries.len() as u64) < self.length() / 2;
        if is_worth_it {
            self.replace(&entries)?;
        }
        Ok(is_worth_it)
    }

    pub fn rewrite(&mut self, records: &[impl Serialize]) -> io::Result<()> {
        self.replace(&encode_each(records)?)
    }

    fn replace(&mut self, entries: &[u8]) -> io::Result<()> {
        let (generation, whole) = headed(self.generation, entries)?;
        self.files[0] = replace_file(&self.directory, &self.names[0], &whole)?;
        (self.generation, self.length) = (generation, whole.len() as u64);
        self.heading_length = self.length - entries.len() as u64;
        self.in_doubt = true;
        fs().sync_directory(&self.directory)?;
        self.files[1] = replace_file(&self.directory, &self.names[1], &whole)?;
        fs().sync_directory(&self.directory)?;
        self.in_doubt = false;
        Ok(())
    }
}

/// A generation above `previous`. It goes by the clock, so that a file which is begun afresh
/// also outranks those before it.
fn headed(previous: u64, entries: &[u8]) -> io::Result<(u64, Vec<u8>)> {
    let generation = previous.saturating_add(1).max(clock::system_ms().0 as u64);
    Ok((generation, [&lines::heading(generation)?, entries].concat()))
}

/// Opens one copy, which now holds `found`, and makes it hold `whole` durably.
fn open_as(
    directory: &Path,
    name: &str,
    found: Option<&[u8]>,
    whole: &[u8],
    is_damaged: bool,
) -> io::Result<Box<dyn File>> {
    let path = directory.join(name);
    let Some(found) = found else {
        return replace_file(directory, name, whole);
    };
    let same = found.iter().zip(whole).take_while(|(a, b)| a == b).count();
    if is_damaged {
        // It is only evidence, and the other copy holds all that it did.
        let _ = replace_file(directory, &format!("{name}.damaged"), found);
    }
    if is_damaged || !whole[..same].contains(&b'\n') {
        return replace_file(directory, name, whole);
    }
    warn_of_cut(&path, found, whole);
    // In place, which needs next to no room on a full disk.
    let file = fs().open_or_create(&path)?;
    file.write_at(&whole[same..], same as u64)?;
    if found.len() > whole.len() {
        file.set_size(whole.len() as u64)?;
    }
    file.sync().map(|()| file)
}

fn warn_of_cut(path: &Path, found: &[u8], whole: &[u8]) {
    let (torn, length) = (found.len().saturating_sub(whole.len()), whole.len());
    if torn > 0 {
        tracing::warn!(
            "cutting {torn} bytes of an unfinished change off {path:?}, at position {length}"
        );
    }
}

/// Keeps what is left of a log that cannot be mended, under other names.
pub fn set_aside(directory: &Path, name: &str) -> io::Result<()> {
    for name in names(name) {
        let aside = directory.join(format!("{name}.damaged"));
        if_found(fs().rename(&directory.join(&name), &aside))?;
    }
    fs().sync_directory(directory)
}

#[cfg(test)]
mod tests;
