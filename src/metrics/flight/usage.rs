//! What each client, user, topic or partition did. Only those that stand out keep their names.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// Times are in nanoseconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Usage {
    pub requests: u64,
    #[serde(skip_serializing_if = "is_default")]
    pub bytes_in: u64,
    #[serde(skip_serializing_if = "is_default")]
    pub bytes_out: u64,
    /// The sum of the requests' totals, and the largest.
    pub time: u64,
    pub slowest: u64,
    /// The sums of two of their stages, which are what a client costs the core and the disk.
    #[serde(skip_serializing_if = "is_default")]
    pub check: u64,
    #[serde(skip_serializing_if = "is_default")]
    pub disk_read: u64,
    /// Some of it may have been counted among the others.
    #[serde(skip_serializing_if = "is_default")]
    pub is_partial: bool,
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

impl Usage {
    pub fn add(&mut self, other: &Self) {
        self.requests = self.requests.saturating_add(other.requests);
        self.bytes_in = self.bytes_in.saturating_add(other.bytes_in);
        self.bytes_out = self.bytes_out.saturating_add(other.bytes_out);
        self.time = self.time.saturating_add(other.time);
        self.slowest = self.slowest.max(other.slowest);
        self.check = self.check.saturating_add(other.check);
        self.disk_read = self.disk_read.saturating_add(other.disk_read);
        self.is_partial |= other.is_partial;
    }

    #[inline]
    pub(super) fn count(&mut self, time: u64) {
        self.requests += 1;
        self.time = self.time.wrapping_add(time);
        self.slowest = self.slowest.max(time);
    }

    pub fn bytes(&self) -> u64 {
        self.bytes_in.saturating_add(self.bytes_out)
    }

    /// The digits below a microsecond would not compress.
    fn rounded(mut self) -> Self {
        for time in [
            &mut self.time,
            &mut self.slowest,
            &mut self.check,
            &mut self.disk_read,
        ] {
            *time -= *time % 1000;
        }
        self
    }
}

/// The most that a second keeps of each breakdown.
pub(super) const ROWS: usize = 48;

/// The ways to stand out. Each fills an equal share of the rows.
const RANKINGS: [fn(&Usage) -> u64; 4] = [
    Usage::bytes,
    |usage| usage.slowest,
    |usage| usage.requests,
    |usage| {
        usage
            .check
            .saturating_add(usage.disk_read)
            .max(usage.bytes())
    },
];

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Breakdown {
    pub rows: BTreeMap<String, Usage>,
    pub others: Usage,
}

impl Breakdown {
    /// Of at most `most` rows. Only those are given names.
    pub fn of<K: Ord>(
        all: impl IntoIterator<Item = (K, Usage)>,
        most: usize,
        name: impl Fn(K) -> Option<String>,
    ) -> Self {
        let (mut all, mut chosen) = (Vec::from_iter(all), 0);
        for (ranking, left) in RANKINGS.into_iter().zip((1..=RANKINGS.len()).rev()) {
            let (share, rest) = ((most - chosen).div_ceil(left), &mut all[chosen..]);
            if share < rest.len() {
                // Ties go by the key, so that an even load names the same rows every second.
                rest.select_nth_unstable_by(share, |(a, one), (b, other)| {
                    (Reverse(ranking(one)), a).cmp(&(Reverse(ranking(other)), b))
                });
            }
            chosen += share.min(rest.len());
        }
        let mut breakdown = Self::default();
        for (place, (key, usage)) in all.into_iter().enumerate() {
            let row = match (place < chosen).then(|| name(key)).flatten() {
                Some(name) => breakdown.rows.entry(name).or_default(),
                None => &mut breakdown.others,
            };
            row.add(&usage.rounded());
        }
        breakdown
    }

    pub fn add(&mut self, other: &Self) {
        if other.others.requests > 0 {
            for (name, usage) in &mut self.rows {
                usage.is_partial |= !other.rows.contains_key(name);
            }
        }
        let unseen = Usage {
            is_partial: self.others.requests > 0,
            ..Usage::default()
        };
        for (name, usage) in &other.rows {
            self.rows.entry(name.clone()).or_insert(unseen).add(usage);
        }
        self.others.add(&other.others);
    }

    pub fn trim(&mut self, most: usize) {
        if self.rows.len() > most {
            let trimmed = Self::of(std::mem::take(&mut self.rows), most, Some);
            self.rows = trimmed.rows;
            self.others.add(&trimmed.others);
        }
    }

    pub fn total(&self) -> Usage {
        let mut total = self.others;
        self.rows.values().for_each(|usage| total.add(usage));
        total
    }
}
