//! Where new replicas go: round the running nodes, and each partition's in different racks.

use std::collections::BTreeMap;

use super::Broker;
use crate::ids::NodeId;

pub(super) struct Placer<'a> {
    /// The running nodes first, and neighbours in different racks.
    ring: Vec<&'a Broker>,
    active_count: usize,
}

impl<'a> Placer<'a> {
    pub fn new(brokers: &'a [Broker]) -> Self {
        let mut seen_in_rack = BTreeMap::<_, usize>::new();
        let ranked = brokers.iter().map(|broker| {
            let seen = seen_in_rack.entry(&broker.rack).or_default();
            *seen += 1;
            ((!broker.is_active(), *seen, &broker.rack), broker)
        });
        Self {
            ring: BTreeMap::from_iter(ranked).into_values().collect(),
            active_count: brokers.iter().filter(|broker| broker.is_active()).count(),
        }
    }

    pub fn active_count(&self) -> usize {
        self.active_count
    }

    /// The replicas of the partition whose `turn` it is. Some node must be running.
    pub fn place(&self, turn: usize, factor: usize) -> Vec<NodeId> {
        let leader = self.ring[turn % self.active_count].id;
        self.extend(vec![leader], turn, factor)
    }

    /// Adds to `replicas` until there are `factor`, or no more nodes.
    pub fn extend(&self, mut replicas: Vec<NodeId>, turn: usize, factor: usize) -> Vec<NodeId> {
        if replicas.len() >= factor {
            return replicas;
        }
        let mut others = self.ring.clone();
        others[..self.active_count].rotate_left(turn % self.active_count);
        let taken = others.extract_if(.., |broker| replicas.contains(&broker.id));
        let mut racks = Vec::from_iter(taken.filter_map(|broker| broker.rack.as_ref()));
        // Each round starts further on, so that a node's partitions fail over to all the others.
        let running = others.iter().filter(|broker| broker.is_active()).count();
        others[..running].rotate_left(turn / self.active_count % running.max(1));
        while replicas.len() < factor {
            let cost = |at: &usize| {
                let rack = others[*at].rack.as_ref();
                let sharing = racks.iter().filter(|used| Some(**used) == rack).count();
                (!others[*at].is_active(), sharing)
            };
            let Some(best) = (0..others.len()).min_by_key(cost) else {
                break;
            };
            let broker = others.remove(best);
            replicas.push(broker.id);
            racks.extend(&broker.rack);
        }
        replicas
    }
}
