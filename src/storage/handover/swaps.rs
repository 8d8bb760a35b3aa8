//! Settles an interrupted compaction by Kafka's rules, which hold for Skidway's too.
//!
//! A `.swap` file is complete, unless a `.cleaned` file of the same or a lower offset is there.

use std::io;
use std::path::Path;

use crate::host::disk::Fs;
use crate::ids::Offset;
use crate::storage::names::Kind;

const SWAP: &str = ".swap";
const CLEANED: &str = ".cleaned";
const DELETED: &str = ".deleted";

/// The offset that any file of a segment, or a snapshot, is named after.
fn offset_in(name: &str) -> Option<Offset> {
    let (digits, _) = name.split_once('.')?;
    digits.parse().ok().filter(|_| digits.len() == 20)
}

/// The base offset of the segment that this file is, or is an index of.
pub fn segment_of(name: &str) -> Option<Offset> {
    let kinds = [Kind::Log, Kind::Index, Kind::TimeIndex, Kind::TxnIndex];
    kinds.into_iter().find_map(|kind| kind.parse(name))
}

#[derive(Default)]
pub struct Swaps {
    /// With their offsets, and without their suffix.
    complete: Vec<(Offset, String)>,
    incomplete: Vec<String>,
    temporary: Vec<String>,
    /// The files of the segments that complete swaps replace.
    replaced: Vec<String>,
}

impl Swaps {
    pub fn among(names: &[String]) -> Self {
        let ending_in = |suffix: &'static str| {
            let names = names.iter().filter(move |name| name.ends_with(suffix));
            names.filter_map(|name| Some((offset_in(name)?, name.clone())))
        };
        let first_cleaned = ending_in(CLEANED).map(|(offset, _)| offset).min();
        let mut swaps = Self::default();
        for (offset, mut name) in ending_in(SWAP) {
            if first_cleaned.is_some_and(|first| first <= offset) {
                swaps.incomplete.push(name);
            } else {
                name.truncate(name.len() - SWAP.len());
                swaps.complete.push((offset, name));
            }
        }
        let temporary = ending_in(CLEANED).chain(ending_in(DELETED));
        swaps.temporary = temporary.map(|(_, name)| name).collect();
        swaps
    }

    /// The base offset and file name of each complete segment.
    pub fn segments(&self) -> impl Iterator<Item = (Offset, String)> {
        let names = self.complete.iter().map(|(_, name)| name);
        names.filter_map(|name| Some((Kind::Log.parse(name)?, format!("{name}{SWAP}"))))
    }

    pub fn concerns(&self, base_offset: Offset) -> bool {
        (self.complete.iter()).any(|(offset, _)| *offset == base_offset)
    }

    /// Notes that the old segment at `base_offset` gives way to a swap.
    pub fn replace(&mut self, base_offset: Offset, names: &[String]) {
        let is_of_it = |name: &&String| segment_of(name) == Some(base_offset);
        self.replaced.extend(names.iter().filter(is_of_it).cloned());
    }

    /// Each step is durable before the next changes what the remaining names mean.
    pub fn settle(&self, fs: &dyn Fs, directory: &Path) -> io::Result<()> {
        // After a kill, the names that we saw may not be durable yet.
        fs.sync_directory(directory)?;
        for (_, name) in &self.complete {
            fs.open(&directory.join(format!("{name}{SWAP}")))?.sync()?;
        }
        for names in [&self.incomplete, &self.temporary, &self.replaced] {
            for name in names {
                fs.remove(&directory.join(name))?;
            }
            if !names.is_empty() {
                fs.sync_directory(directory)?;
            }
        }
        let (segments, indexes): (Vec<_>, Vec<_>) =
            (self.complete.iter()).partition(|(_, name)| Kind::Log.parse(name).is_some());
        for (_, name) in indexes.into_iter().chain(segments) {
            let swap = directory.join(format!("{name}{SWAP}"));
            fs.rename(&swap, &directory.join(name))?;
            fs.sync_directory(directory)?;
        }
        Ok(())
    }
}
