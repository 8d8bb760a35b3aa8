//! The moves that must be made: off nodes that are leaving, and to another replication factor.

use super::layout::{Cluster, Freedom, Layout, Role, Standing, sum};

/// The share of each disk that even these moves leave free.
const FREE_SHARE: f64 = 0.05;

/// Each partition's replicas once none is on a leaving node, and each has as many as `factor_of`
/// says. One that finds no place for that gets as near to it as it can.
pub fn replace(cluster: &Cluster, factor_of: impl Fn(usize) -> usize) -> Vec<Vec<usize>> {
    let mut layout = Layout::new(cluster, FREE_SHARE);
    for topic in &cluster.topics {
        let held = &mut layout.held_of(topic.clone());
        for partition in topic.clone() {
            if cluster.partitions[partition].freedom != Freedom::Fixed {
                layout.resize(partition, factor_of(partition), held);
                layout.vacate(partition, held);
            }
        }
    }
    // A replica that has to be copied anyway may as well go to the best place.
    layout.copies_no_more = true;
    for role in [Role::Replica, Role::Leader] {
        layout.weigh(role);
        layout.improve(None);
    }
    layout.replicas
}

impl Layout<'_> {
    fn is_leaving(&self, node: usize) -> bool {
        self.cluster.nodes[node].standing == Standing::Leaving
    }

    fn vacate(&mut self, partition: usize, held: &mut [isize]) {
        for slot in 0..self.replicas[partition].len() {
            let from = self.replicas[partition][slot];
            if self.is_leaving(from)
                && let Some((_, step)) = self.best_step((partition, from), held, |_, _| true)
            {
                self.take(step, held);
            }
        }
    }

    /// How well a node could do without the partition: by racks, by spread, and by what it carries.
    fn burden(&self, partition: usize, node: usize, held: &[isize]) -> (isize, isize, f64) {
        let level = sum(|kind| self.weights[partition][kind] * self.levels[node][kind]);
        (self.crowding(partition, node, node), held[node], level)
    }

    fn resize(&mut self, partition: usize, factor: usize, held: &mut [isize]) {
        while self.replicas[partition].len() < factor {
            let free = self.open.iter().filter(|at| self.may_take(partition, **at));
            let burdens = free.map(|at| (self.burden(partition, *at, held), *at));
            let Some((_, node)) = burdens.reduce(|a, b| if b.0 < a.0 { b } else { a }) else {
                return;
            };
            self.replicas[partition].push(node);
            self.count(partition, node, 1, held);
        }
        while self.replicas[partition].len() > factor {
            let out_of_sync = &self.cluster.partitions[partition].out_of_sync;
            let damaged = &self.cluster.partitions[partition].damaged;
            let rank = |(slot, &node): (usize, &usize)| {
                let (crowding, held, level) = self.burden(partition, node, held);
                let is_unfit = (
                    self.is_leaving(node),
                    out_of_sync.contains(&node),
                    damaged.contains(&node),
                    !self.is_open(node),
                );
                ((is_unfit, crowding, slot > 0, held, level), slot)
            };
            let ranks = self.replicas[partition].iter().enumerate().map(rank);
            let Some((_, slot)) = ranks.reduce(|a, b| if b.0 > a.0 { b } else { a }) else {
                return;
            };
            let node = self.replicas[partition].remove(slot);
            self.count(partition, node, -1, held);
        }
    }
}
