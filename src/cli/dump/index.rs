//! Printing `.index`, `.timeindex` and `.txnindex` files.

use std::fs::File;
use std::io::{BufReader, ErrorKind, Read};
use std::os::unix::fs::FileExt;
use std::path::Path;

use anyhow::Result;

use super::json;
use crate::batch::{HEADER_SIZE, Header};
use crate::cli::output::{Output, joined};
use crate::ids::Offset;
use crate::storage::Aborted;

pub struct Listing<'a> {
    pub output: &'a mut Output,
    /// Only faulty entries are printed.
    pub is_quiet: bool,
    pub json: bool,
}

/// An entry's numbers, each with Kafka's label and its name in JSON.
pub type Fields = Vec<(&'static str, &'static str, i64)>;

impl Listing<'_> {
    /// Returns whether the entries rise, and agree with the segment at `log_path` if that is there.
    pub fn offsets(&mut self, file: File, base_offset: Offset, log_path: &Path) -> Result<bool> {
        let log = log_path
            .is_file()
            .then(|| File::open(log_path))
            .transpose()?;
        let mut previous = None;
        self.each_entry(file, |entry: [u8; 8], line| {
            let entry = u64::from_be_bytes(entry);
            let offset = base_offset.saturating_add((entry >> 32) as i64);
            let position = entry as u32;
            *line = vec![
                ("offset", "offset", offset.0),
                ("position", "position", position.into()),
            ];
            let last = previous.replace((offset, position));
            if last.is_some_and(|last| last.0 >= offset || last.1 >= position) {
                return Some("is not above the one before it");
            }
            let log = log.as_ref()?;
            let mut front = [0; HEADER_SIZE];
            let found = log.read_exact_at(&mut front, position.into()).is_ok()
                && Header::read(&front)
                    .is_some_and(|header| header.is_plausible() && header.base_offset() <= offset);
            (!found).then_some("does not point to a batch at or before its offset")
        })
    }

    /// Returns whether the entries rise.
    pub fn times(&mut self, file: File, base_offset: Offset) -> Result<bool> {
        let mut previous = None;
        self.each_entry(file, |entry: [u8; 12], line| {
            let [time @ .., first, second, third, fourth] = entry;
            let timestamp = i64::from_be_bytes(time);
            let offset = base_offset
                .saturating_add(u32::from_be_bytes([first, second, third, fourth]).into());
            *line = vec![
                ("timestamp", "timestamp", timestamp),
                ("offset", "offset", offset.0),
            ];
            let last = previous.replace((timestamp, offset));
            let falls = last.is_some_and(|last| last.0 >= timestamp || last.1 > offset);
            falls.then_some("is not above the one before it")
        })
    }

    /// Returns whether the markers' offsets rise.
    pub fn aborts(&mut self, file: File) -> Result<bool> {
        let mut previous = None;
        self.each_entry(file, |entry: [u8; Aborted::SIZE], line| {
            let mut falls = false;
            for aborted in Aborted::decode(&entry) {
                let version = i16::from_be_bytes([entry[0], entry[1]]);
                *line = vec![
                    ("version", "version", version.into()),
                    ("producerId", "producer_id", aborted.producer_id.0),
                    ("firstOffset", "first_offset", aborted.first_offset.0),
                    ("lastOffset", "last_offset", aborted.marker_offset.0),
                    (
                        "lastStableOffset",
                        "last_stable_offset",
                        aborted.stable_offset.0,
                    ),
                ];
                falls = previous.replace(aborted.marker_offset) >= Some(aborted.marker_offset);
            }
            falls.then_some("is not above the one before it")
        })
    }

    /// Has `describe` spell each entry and name its fault. A live index ends where its zeros begin.
    fn each_entry<const SIZE: usize>(
        &mut self,
        file: File,
        mut describe: impl FnMut([u8; SIZE], &mut Fields) -> Option<&'static str>,
    ) -> Result<bool> {
        let output = &mut *self.output;
        let length = file.metadata()?.len();
        let mut reader = BufReader::new(file);
        let mut next = || {
            let mut entry = [0; SIZE];
            match reader.read_exact(&mut entry) {
                Err(error) if error.kind() == ErrorKind::UnexpectedEof => Ok(None),
                result => result.map(|()| Some(entry)),
            }
        };
        let mut sound = true;
        let (mut current, mut following) = (next()?, next()?);
        let mut first = true;
        while let Some(entry) = current {
            // Only a first entry can be all zeros, and then it is not followed by more of them.
            if entry == [0; SIZE] && (!first || following == Some([0; SIZE])) {
                break;
            }
            let mut line = Fields::new();
            let fault = describe(entry, &mut line);
            if !line.is_empty() && (!self.is_quiet || fault.is_some()) {
                let labelled = line.iter().map(|it| format!("{}: {}", it.0, it.2));
                match self.json {
                    true => json::entry(&line, output)?,
                    false => output.line(joined(labelled, " "))?,
                }
            }
            if let Some(fault) = fault {
                json::fault_or_line(&format!("  This entry {fault}"), self.json, output)?;
                sound = false;
            }
            (current, following, first) = (following, next()?, false);
        }
        let excess = length % SIZE as u64;
        if excess > 0 {
            let fault = format!("Found {excess} invalid bytes after the last whole entry");
            json::fault_or_line(&fault, self.json, output)?;
        }
        Ok(sound && excess == 0)
    }
}
