//! Reads the two copies of a log, and tells an unfinished write from damage.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::de::DeserializeOwned;

use super::lines::{checked_json, first_line, generation_of, is_torn};
use crate::controller::quorum;
use crate::host::fs;
use crate::storage::startup::was_shut_down_cleanly;

#[derive(Debug, thiserror::Error)]
#[error(
    "{path:?} is damaged at position {position}, and no second copy beside it is sound there; \
     nothing was changed, and both can be restored from a backup"
)]
pub struct Damaged {
    path: PathBuf,
    position: usize,
}

pub fn names(name: &str) -> [String; 2] {
    [name.into(), format!("{name}.copy")]
}

pub struct Pair {
    pub(super) directory: PathBuf,
    pub(super) names: [String; 2],
    /// `None` for a file that is missing.
    pub(super) found: [Option<Vec<u8>>; 2],
    pub(super) is_damaged: [bool; 2],
    pub(super) generation: u64,
    /// What both should hold.
    pub(super) whole: Vec<u8>,
}

/// The sound lines that the files hold between them, up to the first place where neither has one.
/// It fails with the position at which they hold different ones.
fn merge(files: [&[u8]; 2]) -> Result<Vec<u8>, usize> {
    let mut whole = Vec::with_capacity(files[0].len());
    loop {
        let [first, second] =
            files.map(|file| first_line(file.get(whole.len()..).unwrap_or_default()));
        let is_sound = |line| checked_json(line).is_some();
        match (is_sound(first), first != second && is_sound(second)) {
            (true, true) => return Err(whole.len()),
            (true, false) => whole.extend(first),
            (false, true) => whole.extend(second),
            (false, false) => return Ok(whole),
        }
    }
}

/// Whether `file` is `whole` but for its last line, which is missing or torn.
fn lacks_only_the_last_line(file: &[u8], whole: &[u8]) -> bool {
    let last = whole.split_inclusive(|byte| *byte == b'\n').next_back();
    let before = &whole[..whole.len() - last.unwrap_or_default().len()];
    file.len() <= whole.len() && file.strip_prefix(before).is_some_and(is_torn)
}

impl Pair {
    /// Writes nothing. Fails with [`Damaged`] if a change that may have been acknowledged is
    /// in neither copy.
    pub fn read(directory: &Path, name: &str) -> Result<Self> {
        let (names, path) = (names(name), directory.join(name));
        let unreadable = || format!("cannot read {path:?}");
        let read = |name: &String| fs().read_whole(&directory.join(name));
        // A bad sector in one file is damage like any other.
        let is_lost = |error: &std::io::Error| {
            error.kind() == ErrorKind::NotFound
                || error.raw_os_error() == Some(rustix::io::Errno::IO.raw_os_error())
        };
        let found = match (read(&names[0]), read(&names[1])) {
            (Err(error), Err(_)) => return Err(error).with_context(unreadable),
            (Err(error), _) | (_, Err(error)) if !is_lost(&error) => {
                return Err(error).with_context(unreadable);
            }
            (first, second) => [first.ok(), second.ok()],
        };
        let files = [0, 1].map(|copy| found[copy].as_deref().unwrap_or_default());
        let generation = generation_of(files[0]).max(generation_of(files[1]));
        let is_current = files.map(|file| generation_of(file) == generation);
        let current = [0, 1].map(|copy| if is_current[copy] { files[copy] } else { &[] });
        let damaged = |position| Damaged {
            path: path.clone(),
            position,
        };
        let whole = merge(current).map_err(damaged)?;
        let tails = current.map(|file| file.get(whole.len()..).unwrap_or_default());
        let may_have_crashed =
            !was_shut_down_cleanly(&*fs(), directory).with_context(unreadable)?;

        // The second copy gets a change only once the first has all of it.
        let is_explained = match generation {
            0 => {
                found[1].is_none()
                    && (tails[0].is_empty() || (may_have_crashed && is_torn(tails[0])))
            }
            _ => {
                tails[1].is_empty()
                    && (tails[0].is_empty() || (files[1] == whole && is_torn(tails[0])))
            }
        };
        if !is_explained {
            return Err(damaged(whole.len()).into());
        }
        let was_interrupted = [
            files[0].starts_with(&whole),
            files[0] == whole
                && (found[1].is_none()
                    || (1..generation).contains(&generation_of(files[1]))
                    || lacks_only_the_last_line(files[1], &whole)),
        ];
        // Raft runs for as long as the process does, so even a clean stop may interrupt its log.
        let is_excused = may_have_crashed || name == quorum::FILE;
        let is_damaged = [0, 1].map(|copy| {
            generation > 0 && files[copy] != whole && !(is_excused && was_interrupted[copy])
        });
        Ok(Self {
            directory: directory.into(),
            names,
            found,
            is_damaged,
            generation,
            whole,
        })
    }

    /// A sentence for each copy that lacks something which the other has.
    pub fn damage(&self) -> impl Iterator<Item = String> {
        let damaged = (0..2).filter(|copy| self.is_damaged[*copy]);
        damaged.map(|copy| {
            let path = self.directory.join(&self.names[copy]);
            let Some(file) = &self.found[copy] else {
                return format!("{path:?} is missing or unreadable");
            };
            let same = file.iter().zip(&self.whole).take_while(|(a, b)| a == b);
            match same.count() {
                _ if (1..self.generation).contains(&generation_of(file)) => {
                    format!("{path:?} is an older version of itself")
                }
                position if position == file.len() => {
                    format!("{path:?} lacks its end from position {position}")
                }
                position => format!("{path:?} is damaged at position {position}"),
            }
        })
    }

    pub fn replay<T: DeserializeOwned>(&self, mut apply: impl FnMut(&T)) -> Result<()> {
        let mut position = 0;
        for line in self.whole.split_inclusive(|byte| *byte == b'\n') {
            if position > 0 || self.generation == 0 {
                let records: Vec<T> = serde_json::from_slice(&line[9..]).with_context(|| {
                    let path = self.directory.join(&self.names[0]);
                    format!(
                        "{path:?} has an entry at position {position} that needs a newer Skidway"
                    )
                })?;
                records.iter().for_each(&mut apply);
            }
            position += line.len();
        }
        Ok(())
    }
}
