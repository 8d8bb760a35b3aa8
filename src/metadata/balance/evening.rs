//! Evens a layout out. Each step makes it better by a measure that no step makes worse, so plans
//! cannot go round in a circle. And a plan that gains little is dropped, so noise moves nothing.

use std::ops::Range;

use super::layout::{Cluster, Gain, Layout, Role, Step, Weight, sum};

/// The share of each disk that evening out leaves free.
const FREE_SHARE: f64 = 0.15;
/// The steepest steps come first, so that few are needed.
const SLOPES: [f64; 5] = [0.5, 0.25, 0.12, 0.06, 0.03];
/// An exchange copies twice as much as a step.
const LEAST_SLOPE_OF_EXCHANGE: f64 = 0.06;
const SWEEPS_AT_A_SLOPE: usize = 6;
const PARTNERS_TRIED: usize = 24;
/// The least fall in unevenness that is worth copying for. It is that of one node a fifth above
/// its share and another a fifth below it.
const WORTHWHILE: f64 = 0.08;
/// In a large cluster the nodes' noise adds up. But an empty node must always be worth filling.
const WORTHWHILE_FOR_EACH_NODE: f64 = 0.01;
const ALWAYS_WORTHWHILE: f64 = 0.6;

/// Each partition's replicas in a balanced cluster.
pub fn even_out(cluster: &Cluster) -> Vec<Vec<usize>> {
    let mut layout = Layout::new(cluster, FREE_SHARE);
    let for_noise = layout.open.len() as f64 * WORTHWHILE_FOR_EACH_NODE;
    let worthwhile = for_noise.clamp(WORTHWHILE, ALWAYS_WORTHWHILE);
    let has_moved = layout.improve(Some(worthwhile));
    layout.weigh(Role::Leader);
    layout.improve((!has_moved).then_some(worthwhile));
    layout.replicas
}

impl Layout<'_> {
    /// Changes nothing unless racks or a topic's spread need mending, or the gain is `worthwhile`.
    /// But then it goes all the way, so that it ends far from where noise would set it off again.
    /// Says whether it has.
    pub(super) fn improve(&mut self, worthwhile: Option<f64>) -> bool {
        let has_spread = self.spread();
        let (worthwhile, before) = (worthwhile.filter(|_| !has_spread), self.unevenness());
        if worthwhile.is_some_and(|least| before <= least) {
            return false;
        }
        let unchanged = worthwhile.map(|least| (least, self.clone()));
        // Levelling may open the way to a better spread.
        while {
            self.level();
            self.spread()
        } {}
        let after = self.unevenness();
        // Where a few large partitions keep the nodes apart, their noise makes larger differences.
        let stands_out = before.sqrt() - after.sqrt() > WORTHWHILE.sqrt();
        match unchanged {
            Some((least, unchanged)) if before - after <= least || !stands_out => {
                *self = unchanged;
                false
            }
            _ => true,
        }
    }

    /// Takes each partition's best step, of those that `accepts`. Says whether there was any.
    fn sweep(
        &mut self,
        topic: Range<usize>,
        held: &mut [isize],
        may_gain: impl Fn(&Self, &[isize], usize, usize) -> bool,
        accepts: impl Fn(&[isize], Step, Gain) -> bool,
    ) -> bool {
        let mut has_moved = false;
        for partition in topic {
            let holders = self.holders(partition).iter().copied();
            let givers = holders.filter(|from| {
                may_gain(self, held, partition, *from) && self.may_give(partition, *from)
            });
            let steps = givers.filter_map(|from| {
                self.best_step((partition, from), held, |step, gain| {
                    accepts(held, step, gain)
                })
            });
            if let Some((_, step)) = steps.reduce(|a, b| if b.0 > a.0 { b } else { a }) {
                self.take(step, held);
                has_moved = true;
            }
        }
        has_moved
    }

    /// Says whether anything has moved.
    fn spread(&mut self) -> bool {
        let mut has_moved = false;
        for topic in &self.cluster.topics {
            let held = &mut self.held_of(topic.clone());
            let is_crowded = |layout: &Self, _: &[isize], partition, from| {
                layout.crowding(partition, from, from) > 0
            };
            while self.sweep(topic.clone(), held, is_crowded, |_, _, gain| gain.racks > 0) {
                has_moved = true;
            }
            let total: isize = self.open.iter().map(|at| held[*at]).sum();
            let count = self.open.len().max(1) as isize;
            let (floor, ceiling) = (total / count, (total + count - 1) / count);
            // Steps across the mean come first, since none of those has to be made up for.
            for mean in [Some(ceiling), Some(floor), None] {
                while let Some(least) = self.open.iter().map(|at| held[*at]).min()
                    && self.sweep(
                        topic.clone(),
                        held,
                        |_, held, _, from| held[from] > mean.unwrap_or(0).max(least + 1),
                        |held, step, gain| {
                            let is_below = mean.is_none_or(|mean| held[step.to] < mean);
                            gain.racks >= 0 && gain.spread > 0 && is_below
                        },
                    )
                {
                    has_moved = true;
                }
            }
        }
        has_moved
    }

    fn level(&mut self) {
        for slope in SLOPES {
            for _ in 0..SWEEPS_AT_A_SLOPE {
                let may_exchange = slope >= LEAST_SLOPE_OF_EXCHANGE;
                if !(self.step_down(slope) || may_exchange && self.exchange_down(slope)) {
                    break;
                }
            }
        }
    }

    fn lowest(&self) -> Weight {
        let of_kind = |kind: usize| self.open.iter().map(move |at| self.levels[*at][kind]);
        [0, 1, 2].map(|kind| of_kind(kind).fold(f64::MAX, f64::min))
    }

    fn step_down(&mut self, slope: f64) -> bool {
        let (lowest, mut has_moved) = (self.lowest(), false);
        let may_gain = |layout: &Self, _: &[isize], partition: usize, from: usize| {
            let (weight, level) = (layout.weights[partition], layout.levels[from]);
            sum(|kind| weight[kind] * (level[kind] - lowest[kind] - weight[kind] - slope)) > 0.0
        };
        let accepts =
            |_: &[isize], _, gain: Gain| gain.racks >= 0 && gain.spread >= 0 && gain.slope > slope;
        for topic in &self.cluster.topics {
            let held = &mut self.held_of(topic.clone());
            has_moved |= self.sweep(topic.clone(), held, may_gain, accepts);
        }
        has_moved
    }

    /// Lets a topic's heavy partitions change nodes with its light ones, which keeps its spread.
    fn exchange_down(&mut self, slope: f64) -> bool {
        let (lowest, mut has_moved) = (self.lowest(), false);
        for topic in self.cluster.topics.iter().filter(|topic| topic.len() > 1) {
            let held = &mut self.held_of(topic.clone());
            let size = |partition: &usize| sum(|kind| self.weights[*partition][kind]);
            let mut by_size = Vec::from_iter(topic.clone());
            by_size.sort_by(|a, b| size(a).total_cmp(&size(b)));
            for (place, &heavy) in by_size.iter().enumerate().rev() {
                let is_high =
                    |at: &usize| (1..3).any(|kind| self.levels[*at][kind] - lowest[kind] > slope);
                if !self.holders(heavy).iter().any(is_high) {
                    continue;
                }
                let stride = place.div_ceil(PARTNERS_TRIED).max(1);
                let partners = by_size[..place].iter().skip(place % stride).step_by(stride);
                let exchanges =
                    partners.filter_map(|light| self.best_exchange(heavy, *light, slope));
                if let Some((_, steps)) = exchanges.max_by(|a, b| a.0.total_cmp(&b.0)) {
                    steps.into_iter().for_each(|step| self.take(step, held));
                    has_moved = true;
                }
            }
        }
        has_moved
    }

    /// With how much it gains.
    fn best_exchange(&self, heavy: usize, light: usize, least: f64) -> Option<(f64, [Step; 2])> {
        let (more, less) = (self.weights[heavy], self.weights[light]);
        let difference = [0, 1, 2].map(|kind| more[kind] - less[kind]);
        let size = sum(|kind| difference[kind].abs());
        // Two that are nearly alike would be copied for nothing.
        if size <= (more[1] + more[2]) / 4.0 {
            return None;
        }
        let is_allowed = |step: &Step| {
            self.may_give(step.partition, step.from)
                && self.may_take(step.partition, step.to)
                && self.racks_gained(*step) >= 0
        };
        let mut best = None;
        for &from in self.holders(heavy) {
            for &to in self.holders(light) {
                let slope = self.slope(difference, from, to);
                let steps =
                    [(heavy, from, to), (light, to, from)].map(|(partition, from, to)| Step {
                        partition,
                        from,
                        to,
                    });
                if slope > best.map_or(least, |(known, _)| known) && steps.iter().all(is_allowed) {
                    best = Some((slope, steps));
                }
            }
        }
        best.map(|(slope, steps)| (slope * size, steps))
    }
}
