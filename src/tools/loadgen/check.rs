//! The check that every acknowledged record arrives once, in order, unchanged and at its offset.
//!
//! It counts stamps, each of which stands for a fixed batch or for one record.

use std::hash::{BuildHasher, Hash};
use std::ops::{AddAssign, Range};

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::stamp::Stamp;
use crate::ids::Offset;

fn hash(value: impl Hash) -> u64 {
    foldhash::quality::FixedState::default().hash_one(value)
}

/// What a record's key adds to a digest.
pub fn key_hash(stamp: Stamp, key: Option<&[u8]>) -> u64 {
    key.map_or(0, |key| hash((stamp.to_bytes(), key)))
}

/// A set of stamps with their keys and offsets, in constant space however long the run.
#[derive(Clone, Copy, Default)]
struct Digest {
    stamps: u64,
    contents: u64,
    places: u64,
}

impl Digest {
    fn add(&mut self, stamp: Stamp, offset: Offset) {
        let stamp = hash(stamp.to_bytes());
        self.stamps += 1;
        self.contents = self.contents.wrapping_add(stamp);
        self.places = self.places.wrapping_add(hash((stamp, offset)));
    }
}

/// What the producers know of one partition.
#[derive(Clone, Default)]
pub struct Ledger {
    acknowledged: Digest,
    /// The sequences that each producer sent again without idempotence. As with any client, these
    /// may be stored twice, or after later ones.
    resent: Vec<(u32, Range<u64>)>,
    has_unknown_offsets: bool,
}

impl Ledger {
    pub fn stamps(&self) -> u64 {
        self.acknowledged.stamps
    }

    pub fn acknowledge(&mut self, stamp: Stamp, offset: Offset) {
        self.acknowledged.add(stamp, offset);
    }

    /// Takes a sum of [`key_hash`]es.
    pub fn acknowledge_keys(&mut self, hashes: u64) {
        self.acknowledged.contents = self.acknowledged.contents.wrapping_add(hashes);
    }

    /// For an acknowledgement that names no offset, or that of a later copy.
    pub fn forget_offsets(&mut self) {
        self.has_unknown_offsets = true;
    }

    pub fn resend(&mut self, producer: u32, sequences: Range<u64>) {
        self.forget_offsets();
        let entry = (producer, sequences);
        // A batch is tried again and again, with few others in between.
        if !self
            .resent
            .iter()
            .rev()
            .take(64)
            .any(|known| *known == entry)
        {
            self.resent.push(entry);
        }
    }

    fn was_resent(&self, producer: u32, sequence: u64) -> bool {
        let contains = |range: &Range<u64>| {
            u64::from(sequence.wrapping_sub(range.start) as u32) < range.end - range.start
        };
        (self.resent.iter()).any(|(by, range)| *by == producer && contains(range))
    }
}

/// What one group has read from one partition.
#[derive(Default)]
pub struct Arrivals {
    distinct: Digest,
    producers: HashMap<u32, Sequences>,
    faults: Faults,
    takes_any_order: bool,
}

#[derive(Default)]
struct Sequences {
    next: u64,
    skipped: Vec<Range<u64>>,
    late: Vec<Range<u64>>,
    repeated: Vec<Range<u64>>,
}

/// Counted in stamps, up to `aborted_read`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Faults {
    pub lost: u64,
    pub duplicated: u64,
    pub out_of_order: u64,
    /// Not what any producer sent.
    pub altered: u64,
    pub aborted_read: u64,
    /// Partitions whose batches all came, but not at the offsets that were acknowledged.
    pub misplaced: u64,
    /// Times that a group's committed offset was below one that had been acknowledged.
    pub commits_lost: u64,
    /// Times that a record was delivered or accepted in a share group that had accepted it.
    pub returned: u64,
}

impl Arrivals {
    /// A share group keeps no order.
    pub fn in_any_order() -> Self {
        Self {
            takes_any_order: true,
            ..Self::default()
        }
    }

    pub fn stamps(&self) -> u64 {
        self.distinct.stamps
    }

    /// Returns whether it is new.
    pub fn intact(&mut self, stamp: Stamp, offset: Offset, key: Option<&[u8]>) -> bool {
        if stamp.producer & Stamp::ABORTED != 0 {
            self.faults.aborted_read += 1;
            return false;
        }
        let sequences = self.producers.entry(stamp.producer).or_default();
        let is_new = sequences.note(sequences.widen(stamp.sequence));
        if self.takes_any_order {
            sequences.late.clear();
        }
        if is_new {
            self.distinct.add(stamp, offset);
            self.distinct.contents = self.distinct.contents.wrapping_add(key_hash(stamp, key));
        }
        is_new
    }

    pub fn altered(&mut self) {
        self.faults.altered += 1;
    }

    pub fn commit_lost(&mut self) {
        self.faults.commits_lost += 1;
    }

    /// The faults, and how many stamps came twice or late because they were sent again.
    /// With `acks=0` nothing `is_promised`: neither arrival nor an offset.
    pub fn verdict(&self, ledger: &Ledger, is_promised: bool) -> (Faults, u64) {
        let (mut faults, mut excused) = (self.faults, 0);
        for (&producer, sequences) in &self.producers {
            for (ranges, count) in [
                (&sequences.repeated, &mut faults.duplicated),
                (&sequences.late, &mut faults.out_of_order),
            ] {
                for sequence in ranges.iter().cloned().flatten() {
                    match ledger.was_resent(producer, sequence) {
                        true => excused += 1,
                        false => *count += 1,
                    }
                }
            }
        }
        if is_promised {
            let (read, sent) = (self.distinct, ledger.acknowledged);
            faults.lost = sent.stamps.saturating_sub(read.stamps);
            faults.altered += read.stamps.saturating_sub(sent.stamps);
            if faults == Faults::default() && read.contents != sent.contents {
                faults.altered = 1;
            } else if faults == Faults::default() && !ledger.has_unknown_offsets {
                faults.misplaced = u64::from(read.places != sent.places);
            }
        }
        (faults, excused)
    }
}

impl Sequences {
    /// A stamp's sequence wraps, which takes about an hour at a million records a second.
    fn widen(&self, sequence: u32) -> u64 {
        let ahead = sequence.wrapping_sub(self.next as u32) as i32;
        (self.next.checked_add_signed(ahead.into())).unwrap_or(sequence.into())
    }

    /// Returns whether it is new.
    fn note(&mut self, sequence: u64) -> bool {
        if sequence >= self.next {
            if sequence > self.next {
                self.skipped.push(self.next..sequence);
            }
            self.next = sequence + 1;
            return true;
        }
        let gap = self.skipped.iter().position(|gap| gap.contains(&sequence));
        let list = match gap {
            Some(index) => {
                let gap = self.skipped.swap_remove(index);
                let rest = [gap.start..sequence, sequence + 1..gap.end];
                self.skipped
                    .extend(rest.into_iter().filter(|gap| !gap.is_empty()));
                &mut self.late
            }
            None => &mut self.repeated,
        };
        match list.last_mut() {
            Some(run) if run.end == sequence => run.end += 1,
            _ => list.push(sequence..sequence + 1),
        }
        gap.is_some()
    }
}

impl AddAssign for Faults {
    fn add_assign(&mut self, other: Self) {
        self.lost += other.lost;
        self.duplicated += other.duplicated;
        self.out_of_order += other.out_of_order;
        self.altered += other.altered;
        self.aborted_read += other.aborted_read;
        self.misplaced += other.misplaced;
        self.commits_lost += other.commits_lost;
        self.returned += other.returned;
    }
}

impl Faults {
    /// `None` when there are none. `stamped` says what a stamp stands for.
    pub fn describe(&self, stamped: &str) -> Option<String> {
        let kinds = [
            (stamped, "lost", self.lost),
            (stamped, "duplicated", self.duplicated),
            (stamped, "out of order", self.out_of_order),
            (stamped, "altered", self.altered),
            (stamped, "read from aborted transactions", self.aborted_read),
            (
                "partitions",
                "with other offsets than were acknowledged",
                self.misplaced,
            ),
            ("committed offsets", "lost", self.commits_lost),
            ("accepted records", "delivered again", self.returned),
        ];
        let found = kinds.iter().filter(|(.., count)| *count > 0);
        let found =
            Vec::from_iter(found.map(|(what, how, count)| format!("{what} {how}: {count}")));
        (!found.is_empty()).then(|| found.join(", "))
    }
}

#[cfg(test)]
mod tests;
