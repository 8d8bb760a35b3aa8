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

fn middle(bucket: u16) -> u64 {
    lower_bound(bucket.into()).midpoint(lower_bound(usize::from(bucket) + 1))
}

/// The form that a core records into. It takes no memory before its first value.
#[derive(Default)]
pub(super) struct Recording {
    sum: u64,
    buckets: Option<Box<[u64; BUCKETS]>>,
    /// The sum and the buckets as of the last [`Self::take_new`].
    taken: (u64, Option<Box<[u64; BUCKETS]>>),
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

    /// What has been recorded since the last call.
    pub fn take_new(&mut self) -> Histogram {
        let mut new = Histogram::default();
        if let Some(buckets) = self.buckets.as_ref().filter(|_| self.sum != self.taken.0) {
            new.sum = (self.sum).wrapping_sub(std::mem::replace(&mut self.taken.0, self.sum));
            let taken = self.taken.1.get_or_insert_with(no_buckets);
            let increases = buckets
                .iter()
                .zip(taken.iter())
                .map(|(now, then)| now - then);
            new.buckets = (0..)
                .zip(increases)
                .filter(|&(_, count)| count > 0)
                .collect();
            **taken = **buckets;
        }
        new
    }
}

#[cold]
fn no_buckets() -> Box<[u64; BUCKETS]> {
    Box::new([0; BUCKETS])
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(from = "Vec<u64>", into = "Vec<u64>")]
pub struct Histogram {
    /// It wraps, which leaves differences right.
    pub sum: u64,
    buckets: BTreeMap<u16, u64>,
}

/// The sum, and then for each bucket how far it is from the last, and its count. That compresses well.
impl From<Histogram> for Vec<u64> {
    fn from(histogram: Histogram) -> Self {
        let mut last = 0;
        let pair = |(bucket, count): (u16, u64)| {
            [
                (bucket - std::mem::replace(&mut last, bucket)).into(),
                count,
            ]
        };
        let pairs = histogram.buckets.into_iter().flat_map(pair);
        std::iter::once(histogram.sum).chain(pairs).collect()
    }
}

impl From<Vec<u64>> for Histogram {
    fn from(numbers: Vec<u64>) -> Self {
        let (&sum, pairs) = numbers.split_first().unwrap_or((&0, &[]));
        let mut bucket = 0;
        let entry = |&[step, count]: &[u64; 2]| {
            bucket = step.saturating_add(bucket).min(BUCKETS as u64 - 1);
            (bucket as u16, count)
        };
        let buckets = pairs.as_chunks().0.iter().map(entry).collect();
        Self { sum, buckets }
    }
}

impl Histogram {
    #[cfg(test)]
    pub fn of(values: impl IntoIterator<Item = u64>) -> Self {
        let mut recording = Recording::default();
        values.into_iter().for_each(|value| recording.record(value));
        recording.read()
    }

    /// The middle of each bucket, with its count.
    pub fn buckets(&self) -> impl Iterator<Item = (u64, u64)> {
        (self.buckets.iter()).map(|(&bucket, &count)| (middle(bucket), count))
    }

    pub fn max(&self) -> u64 {
        self.buckets
            .last_key_value()
            .map_or(0, |(&last, _)| middle(last))
    }

    /// It counts the whole of the bucket that holds `limit`.
    pub fn count_from(&self, limit: u64) -> u64 {
        let counts = self.buckets.range(bucket_of(limit) as u16..);
        counts.fold(0, |sum, (_, &count)| sum.saturating_add(count))
    }

    /// Makes one bucket of each `width` of them, where their mean is. The largest value stays apart.
    pub(super) fn coarsen(&mut self, width: u16) {
        let Some((last, count)) = self.buckets.pop_last() else {
            return;
        };
        let mut all = Vec::from_iter(std::mem::take(&mut self.buckets));
        all.extend((count > 1).then(|| (last, count - 1)));
        for group in all.chunk_by(|one, next| one.0 / width == next.0 / width) {
            let count = group.iter().fold(0, |sum, it| it.1.saturating_add(sum));
            let weight: f64 = group.iter().map(|it| f64::from(it.0) * it.1 as f64).sum();
            self.buckets
                .insert((weight / count as f64).round() as u16, count);
        }
        let largest = self.buckets.entry(last).or_default();
        *largest = largest.saturating_add(1);
    }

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
    pub fn quantile(&self, fraction: f64, population: u64) -> u64 {
        let rank = (fraction * population as f64).ceil() as u64;
        let mut above = population.saturating_sub(rank);
        for (&bucket, &count) in self.buckets.iter().rev() {
            if count > above {
                return middle(bucket);
            }
            above -= count;
        }
        0
    }
}
