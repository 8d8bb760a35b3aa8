//! Durations in nanoseconds, in eight buckets for each doubling.
//!
//! A request records up to a dozen of them, which leaves a few instructions for each: too few
//! for an HdrHistogram, which also keeps no exact sum.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

const STEP_BITS: u32 = 3;
const STEPS: usize = 1 << STEP_BITS;
/// Buckets are 16 ns wide up to 256 ns. The last takes all from about 35 minutes.
const UNIT_BITS: u32 = 4;
const BUCKETS: usize = 35 * STEPS;

#[inline]
fn bucket_of(nanoseconds: u64) -> usize {
    let units = nanoseconds >> UNIT_BITS;
    let shift = (units | STEPS as u64).ilog2() - STEP_BITS;
    (shift as usize * STEPS + (units >> shift) as usize).min(BUCKETS - 1)
}

fn lower_bound(bucket: usize) -> u64 {
    let bucket = bucket.min(BUCKETS);
    let shift = (bucket / STEPS).saturating_sub(1);
    ((bucket - shift * STEPS) as u64) << shift << UNIT_BITS
}

/// The form that a core records into. It takes no memory before its first value.
#[derive(Default)]
pub(super) struct Recording {
    sum: u64,
    buckets: Option<Box<[u64; BUCKETS]>>,
}

impl Recording {
    #[inline]
    pub fn record(&mut self, nanoseconds: u64) {
        self.sum = self.sum.wrapping_add(nanoseconds);
        self.buckets.get_or_insert_with(no_buckets)[bucket_of(nanoseconds)] += 1;
    }

    pub fn read(&self) -> Histogram {
        let counts = self.buckets.iter().flat_map(|buckets| buckets.iter());
        let buckets = (0..).zip(counts.copied());
        Histogram {
            sum: self.sum,
            buckets: buckets.filter(|&(_, count)| count > 0).collect(),
        }
    }
}

#[cold]
fn no_buckets() -> Box<[u64; BUCKETS]> {
    Box::new([0; BUCKETS])
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Histogram {
    /// It wraps, which leaves differences right.
    pub sum: u64,
    buckets: BTreeMap<u16, u64>,
}

impl Histogram {
    pub fn count(&self) -> u64 {
        self.count_below(u64::MAX)
    }

    /// Exact where `limit` is a power of two.
    pub fn count_below(&self, limit: u64) -> u64 {
        let below = |&(&bucket, _): &(&u16, _)| lower_bound(bucket.into()) < limit;
        let counts = self.buckets.iter().take_while(below);
        counts.fold(0, |sum, (_, &count)| sum.saturating_add(count))
    }

    pub fn add(&mut self, other: &Self) {
        self.sum = self.sum.wrapping_add(other.sum);
        for (&bucket, &more) in &other.buckets {
            let count = self.buckets.entry(bucket).or_default();
            *count = count.saturating_add(more);
        }
    }

    pub(super) fn subtract(&mut self, earlier: &Self) {
        self.sum = self.sum.wrapping_sub(earlier.sum);
        self.buckets.retain(|bucket, count| {
            *count = count.saturating_sub(earlier.buckets.get(bucket).copied().unwrap_or(0));
            *count > 0
        });
    }

    /// The middle of the bucket with the value at `fraction` of `population` values, of which
    /// those that were not recorded are zero.
    pub(super) fn quantile(&self, fraction: f64, population: u64) -> u64 {
        let rank = (fraction * population as f64).ceil() as u64;
        let mut above = population.saturating_sub(rank);
        for (&bucket, &count) in self.buckets.iter().rev() {
            if count > above {
                let bucket = usize::from(bucket);
                return lower_bound(bucket).midpoint(lower_bound(bucket + 1));
            }
            above -= count;
        }
        0
    }
}
