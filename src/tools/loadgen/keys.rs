//! Keys that choose their partitions as in the Java producer, some more often than others.

use std::fmt;
use std::str::FromStr;

use super::workload::Workload;
use crate::tools::client::{Share, partition_for_key};

/// A key has six digits.
pub const MOST_KEYS: u32 = 1_000_000;

pub type Key = [u8; 10];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum KeyDistribution {
    Uniform,
    RoundRobin,
    /// The key of rank `n` is chosen in proportion to `1 / n^exponent`.
    Zipf(f64),
}

/// The keys that fall to a share of a topic's partitions.
pub struct Keys {
    /// Each with its partition's position in the share.
    keys: Vec<(Key, u32)>,
    /// The running sum of their weights.
    sums: Vec<f64>,
    distribution: KeyDistribution,
    /// The part of the topic's records that have these keys.
    pub weight: f64,
}

impl Keys {
    pub fn new(workload: &Workload, share: Share) -> Self {
        let distribution = workload.key_distribution;
        let (mut keys, mut sums, mut sum, mut total) = (Vec::new(), Vec::new(), 0.0, 0.0);
        for number in 0..workload.key_space {
            let weight = match distribution {
                KeyDistribution::Zipf(exponent) => f64::from(number + 1).powf(-exponent),
                _ => 1.0,
            };
            total += weight;
            let mut key = Key::default();
            key.copy_from_slice(format!("key-{number:06}").as_bytes());
            let partition = partition_for_key(&key, workload.partitions as usize);
            if let Some(position) = share.position(partition) {
                sum += weight;
                keys.push((key, position));
                sums.push(sum);
            }
        }
        Self {
            keys,
            sums,
            distribution,
            weight: sum / total,
        }
    }

    /// For a producer's record number `turn`. There must be a key.
    pub fn choose(&self, turn: u64, random: &mut fastrand::Rng) -> &(Key, u32) {
        let count = self.keys.len();
        &self.keys[match self.distribution {
            KeyDistribution::Uniform => random.usize(..count),
            KeyDistribution::RoundRobin => (turn % count as u64) as usize,
            KeyDistribution::Zipf(_) => {
                let point = random.f64() * self.sums[count - 1];
                self.sums[..count - 1].partition_point(|sum| *sum <= point)
            }
        }]
    }
}

impl FromStr for KeyDistribution {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let distribution = match text {
            "uniform" => Some(Self::Uniform),
            "round-robin" => Some(Self::RoundRobin),
            "zipf" => Some(Self::Zipf(1.0)),
            _ => (text.strip_prefix("zipf:").and_then(|it| it.parse().ok()))
                .filter(|exponent| (0.0..=5.0).contains(exponent))
                .map(Self::Zipf),
        };
        distribution.ok_or_else(|| {
            format!("{text:?} is not a distribution: give uniform, round-robin, zipf, or zipf:1.2 with an exponent from 0 to 5")
        })
    }
}

impl fmt::Display for KeyDistribution {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Uniform => write!(out, "uniform"),
            Self::RoundRobin => write!(out, "round-robin"),
            Self::Zipf(exponent) => write!(out, "zipf:{exponent}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shares_of_a_topic_keep_the_skew_of_the_whole() {
        let workload = Workload {
            key_space: 100,
            key_distribution: KeyDistribution::Zipf(1.0),
            ..Workload::default()
        };
        let mut random = fastrand::Rng::with_seed(1);
        let mut counts = std::collections::BTreeMap::<Key, f64>::new();
        for share in [0, 1, 2].map(|index| Share { index, count: 3 }) {
            let keys = Keys::new(&workload, share);
            for turn in 0..(keys.weight * 50_000.0) as u64 {
                let (key, position) = keys.choose(turn, &mut random);
                assert_eq!(share.partition(*position), partition_for_key(key, 4));
                *counts.entry(*key).or_default() += 1.0 / 50_000.0;
            }
        }
        // The hundredth harmonic number is 5.187.
        for (key, rank) in [
            (b"key-000000", 1.0),
            (b"key-000001", 2.0),
            (b"key-000009", 10.0),
        ] {
            assert!((counts[key] * rank * 5.187 - 1.0).abs() < 0.1, "{rank}");
        }
    }
}
