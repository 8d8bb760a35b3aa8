//! The search for the highest rate that holds a given p99.
//!
//! Another program can spoil any trial, so no one trial decides. A miss is repeated at once, and
//! again if a lower rate then does far worse. The two rates that make the answer are repeated at
//! the end. If a rate changes sides, the search goes on from there.

use anyhow::Result;

use super::outcome::{Outcome, Search, Trial, milliseconds};
use super::sweep::{Choice, Point, RATE};
use super::units::{Rate, Span, figure};
use super::workload::Workload;

/// The search ends when the rates that held and missed are this close.
const PRECISION: f64 = 1.05;
/// A p99 of fewer requests than this says nothing.
const FEWEST_REQUESTS: f64 = 100.0;
/// Above the flat-out rate, while rates still hold.
const STEP_UP: f64 = 1.25;

/// By how many the trials that agree must outnumber the others: for the search to go on below a
/// rate, and for a rate to stand in the answer. Noise makes more false misses than false holds.
const LEAD_TO_GO_ON: i32 = 2;
const LEAD_TO_HOLD: i32 = 2;
const LEAD_TO_MISS: i32 = 4;
/// Then the majority decides, so it is odd.
const MOST_AT_ONE_RATE: usize = 9;
/// A p99 this many times that of a higher rate shows that there is noise about.
const FAR_WORSE: f64 = 2.0;
/// Then the search only repeats, and tries no new rate.
const MOST_TRIALS: usize = 48;

pub fn rate_of(workload: &Workload) -> Option<f64> {
    workload.rate.records_per_second(workload.record_size)
}

/// Starts from the workload's rate and stays below it, or else from what the broker takes flat
/// out. `run` is given each point and the number of the trial at that point.
pub fn highest_rate(
    workload: &Workload,
    limit: Span,
    mut run: impl FnMut(&Point, u32) -> Result<Outcome>,
) -> Result<Search> {
    let at = |rate: Rate, text: String| Point {
        choice: Choice::from([(RATE.to_owned(), text)]),
        workload: Workload {
            rate,
            ..workload.clone()
        },
    };
    let start = match rate_of(workload) {
        Some(rate) => rate,
        None => (run(&at(Rate::Max, "max".into()), 1)?.produced).records_per_second,
    };
    let range = Range {
        start: start.ceil().max(1.0),
        floor: FEWEST_REQUESTS * workload.request_records() as f64
            / workload.duration.0.as_secs_f64(),
        may_rise: rate_of(workload).is_none(),
    };
    let p99_limit = milliseconds(limit.nanoseconds());
    let mut trials: Vec<Trial> = Vec::new();
    while let Some(rate) = range.next(&trials) {
        let earlier = trials.iter().filter(|it| it.records_per_second == rate);
        let point = at(Rate::Records(rate), rate.to_string());
        let outcome = run(&point, earlier.count() as u32 + 1)?;
        let p99s = outcome.latencies().map(|(_, latency)| latency.p99);
        let p99 = p99s.fold(0.0, f64::max);
        // Under a loose limit, a short trial holds a rate that the broker only catches up with.
        let kept_up = !range.may_rise
            || rate < range.start
            || outcome.produced.records_per_second * PRECISION >= rate;
        trials.push(Trial {
            records_per_second: rate,
            p99,
            held: p99 <= p99_limit && outcome.unsent_records == 0 && kept_up,
        });
    }
    Ok(Search {
        p99_limit,
        highest_records_per_second: bounds(&trials).0.map(|it| it.rate),
        trials,
    })
}

impl Search {
    pub fn answer(&self) -> String {
        let limit = figure(self.p99_limit);
        match self.highest_records_per_second.map(figure) {
            Some(rate) => format!("Highest rate with a p99 within {limit} ms: {rate} records/s."),
            None => format!("No rate that was tried held a p99 within {limit} ms."),
        }
    }
}

struct Range {
    start: f64,
    floor: f64,
    /// The flat-out rate is from one trial too.
    may_rise: bool,
}

/// The trials at one rate.
#[derive(Clone, Copy)]
pub struct Tally {
    pub rate: f64,
    pub held: usize,
    pub missed: usize,
    best_p99: f64,
}

impl Tally {
    fn lead(self) -> i32 {
        self.held as i32 - self.missed as i32
    }

    /// The rate, if it has to be tried again to reach this lead of holds, or if negative, of misses.
    fn short_of(self, lead: i32) -> Option<f64> {
        let is_short = self.lead() * lead.signum() < lead.abs();
        (is_short && self.held + self.missed < MOST_AT_ONE_RATE).then_some(self.rate)
    }
}

fn tallies(trials: &[Trial]) -> Vec<Tally> {
    let mut trials = trials.to_vec();
    trials.sort_by(|left, right| left.records_per_second.total_cmp(&right.records_per_second));
    let tally = |same: &[Trial]| Tally {
        rate: same[0].records_per_second,
        held: same.iter().filter(|it| it.held).count(),
        missed: same.iter().filter(|it| !it.held).count(),
        best_p99: same.iter().map(|it| it.p99).fold(f64::INFINITY, f64::min),
    };
    let same = trials.chunk_by(|left, right| left.records_per_second == right.records_per_second);
    same.map(tally).collect()
}

/// The highest rate that held, and the next above it. Misses below that were noise.
pub fn bounds(trials: &[Trial]) -> (Option<Tally>, Option<Tally>) {
    let tallies = tallies(trials);
    let holding = (tallies.iter().rposition(|it| it.lead() > 0)).map_or(0, |last| last + 1);
    let (below, above) = tallies.split_at(holding);
    (below.last().copied(), above.first().copied())
}

impl Range {
    fn next(&self, trials: &[Trial]) -> Option<f64> {
        if trials.is_empty() {
            return Some(self.start);
        }
        let (held, missed) = bounds(trials);
        let new_rate = || {
            let rate = match (held.map(|it| it.rate), missed.map(|it| it.rate)) {
                (Some(low), Some(high)) => (high > low * PRECISION).then(|| (low * high).sqrt()),
                (Some(low), None) => self.may_rise.then_some(low * STEP_UP),
                (None, high) => {
                    let high = high.filter(|high| *high > self.floor * PRECISION)?;
                    Some((high / 2f64.powi(tallies(trials).len() as i32)).max(self.floor))
                }
            };
            let is_new = |rate: &f64| trials.iter().all(|it| it.records_per_second != *rate);
            (rate.map(f64::ceil)).filter(|rate| is_new(rate) && trials.len() < MOST_TRIALS)
        };
        let doubted = || {
            let all = tallies(trials);
            let misses =
                &all[all.partition_point(|it| held.is_some_and(|held| it.rate <= held.rate))..];
            let is_doubted = |higher: &&Tally| {
                let is_far_worse = |it: &Tally| it.best_p99 > higher.best_p99 * FAR_WORSE;
                misses
                    .iter()
                    .any(|it| it.rate < higher.rate && is_far_worse(it))
            };
            misses
                .iter()
                .filter(is_doubted)
                .find_map(|it| it.short_of(-LEAD_TO_MISS))
        };
        (missed.and_then(|it| it.short_of(-LEAD_TO_GO_ON)))
            .or_else(doubted)
            .or_else(new_rate)
            .or_else(|| held?.short_of(LEAD_TO_HOLD))
            .or_else(|| missed?.short_of(-LEAD_TO_MISS))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LIMIT: f64 = 10.0;

    /// The answer and the trials, where `p99` is given each trial's rate and number.
    fn search(start: f64, may_rise: bool, mut p99: impl FnMut(f64, usize) -> f64) -> (f64, usize) {
        let range = Range {
            start,
            floor: 100.0,
            may_rise,
        };
        let mut trials = Vec::new();
        while let Some(records_per_second) = range.next(&trials) {
            assert!(records_per_second >= 100.0 && trials.len() < 100);
            let p99 = p99(records_per_second, trials.len());
            trials.push(Trial {
                records_per_second,
                p99,
                held: p99 <= LIMIT,
            });
        }
        (bounds(&trials).0.map_or(0.0, |it| it.rate), trials.len())
    }

    /// A queue, whose p99 reaches the limit at `capacity`.
    fn quiet(rate: f64, capacity: f64) -> f64 {
        (LIMIT / 11.0 / (1.0 - rate / capacity / 1.1).max(0.0)).min(2000.0)
    }

    fn is_close(found: f64, capacity: f64) -> bool {
        (capacity / PRECISION..=capacity).contains(&found)
    }

    #[test]
    fn closes_in_on_the_capacity() {
        for capacity in [2000.0, 20_000.0, 49_000.0, 77_000.0, 99_000.0] {
            let (found, trials) = search(1e5, false, |rate, _| quiet(rate, capacity));
            assert!(is_close(found, capacity), "{found} of {capacity}");
            assert!(trials <= 20, "{trials} trials");
        }
    }

    #[test]
    fn stops_at_the_given_rate_and_at_the_floor() {
        assert_eq!(search(1e5, false, |_, _| 1.0), (1e5, 2));
        assert_eq!(search(1e5, false, |_, _| 99.0).0, 0.0);
    }

    #[test]
    fn a_poor_flat_out_run_is_no_ceiling() {
        let (found, _) = search(40_000.0, true, |rate, _| quiet(rate, 90_000.0));
        assert!(is_close(found, 90_000.0), "{found}");
    }

    #[test]
    fn a_miss_at_80_000_and_a_worse_one_at_41_772_do_not_halve_the_answer() {
        // From 80,000 down, every rate above 40,000 misses this many times.
        for spoilt in 1..=3 {
            let mut rates = Vec::new();
            let (found, _) = search(160_000.0, true, |rate, _| {
                rates.push(rate);
                match rate {
                    _ if rates.iter().filter(|it| **it == rate).count() > spoilt => {
                        quiet(rate, 90_000.0)
                    }
                    80_000.0 => 15.4,
                    40_001.0..80_000.0 => 114.0,
                    _ => quiet(rate, 90_000.0),
                }
            });
            assert!(is_close(found, 90_000.0), "{found} after {rates:?}");
        }
        // Trials in a row, wherever they fall.
        for (first, length) in (0..16).flat_map(|first| (1..=3).map(move |it| (first, it))) {
            let (found, _) = search(160_000.0, true, |rate, number| {
                let is_spoilt = (first..first + length).contains(&number);
                quiet(rate, 90_000.0) + if is_spoilt { 114.0 } else { 0.0 }
            });
            assert!(is_close(found, 90_000.0), "{found}: {first}, {length}");
        }
    }

    #[test]
    fn one_lucky_trial_does_not_raise_the_answer() {
        for lucky in 0..16 {
            let (found, _) = search(160_000.0, true, |rate, number| match number == lucky {
                true => 1.0,
                false => quiet(rate, 50_000.0),
            });
            assert!(is_close(found, 50_000.0), "{found} if {lucky} is lucky");
        }
    }

    #[test]
    fn with_a_fifth_of_the_trials_spoilt_it_is_seldom_far_off() {
        let (mut far_off, mut all_trials) = (0, 0);
        for seed in 0..1000 {
            let mut random = fastrand::Rng::with_seed(seed);
            let capacity = 20_000.0 + 120_000.0 * random.f64();
            let (found, trials) = search(160_000.0, true, |rate, _| {
                let spike = if random.f64() < 0.2 { 100.0 } else { 0.0 };
                quiet(rate, capacity) * (0.8 + 0.4 * random.f64()) + spike
            });
            assert!(found < capacity * PRECISION, "{found} of {capacity}");
            far_off += usize::from(found < capacity * 0.85);
            all_trials += trials;
        }
        assert!(far_off <= 25, "{far_off} of 1000 were 15% too low");
        assert!(all_trials <= 25 * 1000, "{all_trials} trials");
    }
}
