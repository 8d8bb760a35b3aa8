//! The check that every acknowledged record arrives once, in order, unchanged and at its offset.

use std::hash::BuildHasher;
use std::ops::{AddAssign, Range};

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::stamp::Stamp;
use crate::ids::Offset;

/// A set of batches and their offsets, in constant space however long the run.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Digest {
    pub batches: u64,
    sum: u64,
}

impl Digest {
    pub fn add(&mut self, stamp: Stamp, base_offset: Offset) {
        let hasher = foldhash::quality::FixedState::default();
        self.batches += 1;
        self.sum = self
            .sum
            .wrapping_add(hasher.hash_one((stamp.to_bytes(), base_offset)));
    }
}

/// What one group has read from one partition.
#[derive(Default)]
pub struct Arrivals {
    distinct: Digest,
    producers: HashMap<u32, Sequences>,
    faults: Faults,
}

#[derive(Default)]
struct Sequences {
    next: u64,
    skipped: Vec<Range<u64>>,
}

/// Counted in batches, except `misplaced`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Faults {
    pub lost: u64,
    pub duplicated: u64,
    pub out_of_order: u64,
    /// Not what any producer sent.
    pub altered: u64,
    /// Partitions whose batches all came, but not at the offsets that were acknowledged.
    pub misplaced: u64,
}

impl Arrivals {
    pub fn batches(&self) -> u64 {
        self.distinct.batches
    }

    pub fn intact(&mut self, stamp: Stamp, base_offset: Offset) {
        let sequence = u64::from(stamp.sequence);
        let Sequences { next, skipped } = self.producers.entry(stamp.producer).or_default();
        if sequence >= *next {
            if sequence > *next {
                skipped.push(*next..sequence);
            }
            *next = sequence + 1;
        } else if let Some(index) = skipped.iter().position(|gap| gap.contains(&sequence)) {
            let gap = skipped.swap_remove(index);
            let rest = [gap.start..sequence, sequence + 1..gap.end];
            skipped.extend(rest.into_iter().filter(|gap| !gap.is_empty()));
            self.faults.out_of_order += 1;
        } else {
            self.faults.duplicated += 1;
            return;
        }
        self.distinct.add(stamp, base_offset);
    }

    pub fn altered(&mut self) {
        self.faults.altered += 1;
    }

    /// For `acks=0`, which promises neither arrival nor an offset.
    pub fn faults_without_promises(&self) -> Faults {
        self.faults
    }

    pub fn faults(&self, acknowledged: Digest) -> Faults {
        let mut faults = self.faults;
        faults.lost = acknowledged.batches.saturating_sub(self.batches());
        faults.altered += self.batches().saturating_sub(acknowledged.batches);
        if faults == Faults::default() && self.distinct != acknowledged {
            faults.misplaced = 1;
        }
        faults
    }
}

impl AddAssign for Faults {
    fn add_assign(&mut self, other: Self) {
        self.lost += other.lost;
        self.duplicated += other.duplicated;
        self.out_of_order += other.out_of_order;
        self.altered += other.altered;
        self.misplaced += other.misplaced;
    }
}

impl Faults {
    /// `None` when there are none.
    pub fn describe(&self) -> Option<String> {
        let kinds = [
            ("batches lost", self.lost),
            ("batches duplicated", self.duplicated),
            ("batches out of order", self.out_of_order),
            ("batches altered", self.altered),
            (
                "partitions with other offsets than were acknowledged",
                self.misplaced,
            ),
        ];
        let found = kinds.iter().filter(|(_, count)| *count > 0);
        let found: Vec<_> = found
            .map(|(kind, count)| format!("{kind}: {count}"))
            .collect();
        (!found.is_empty()).then(|| found.join(", "))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Four batches were acknowledged at offsets 0 to 3; these arrive, from `first_offset` on.
    fn faults_of(sequences: &[u32], first_offset: i64) -> Option<String> {
        let stamp = |sequence| Stamp {
            producer: 7,
            sequence,
            due: 1,
        };
        let mut acknowledged = Digest::default();
        (0..4).for_each(|sequence| acknowledged.add(stamp(sequence), Offset(sequence.into())));
        let mut arrivals = Arrivals::default();
        for (sequence, offset) in sequences.iter().zip(first_offset..) {
            arrivals.intact(stamp(*sequence), Offset(offset));
        }
        arrivals.faults(acknowledged).describe()
    }

    #[test]
    fn each_fault_is_told_apart() {
        assert_eq!(faults_of(&[0, 1, 2, 3], 0), None);
        for (sequences, expected) in [
            (&[0, 1, 3][..], "batches lost: 1"),
            (&[0, 1], "batches lost: 2"),
            (&[0, 1, 1, 2, 3], "batches duplicated: 1"),
            (&[0, 1, 1, 3], "batches lost: 1, batches duplicated: 1"),
            (&[3, 1, 0, 2], "batches out of order: 3"),
            (
                &[0, 2, 1, 1, 3],
                "batches duplicated: 1, batches out of order: 1",
            ),
            (&[0, 1, 2, 3, 4], "batches altered: 1"),
        ] {
            assert_eq!(faults_of(sequences, 0).as_deref(), Some(expected));
        }
        assert!(
            faults_of(&[0, 1, 2, 3], 5)
                .unwrap()
                .contains("other offsets")
        );
    }
}
