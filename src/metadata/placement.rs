//! Where new replicas go: round the running nodes, and each partition's in different racks.
//! A cordoned node gets none.

use std::collections::BTreeMap;
use std::ops::Range;

use super::{Broker, Image, PartitionState};
use crate::ids::NodeId;

pub(super) struct Placer<'a> {
    /// The running nodes first, and neighbours in different racks.
    ring: Vec<&'a Broker>,
    active_count: usize,
}

impl<'a> Placer<'a> {
    pub fn new(image: &'a Image) -> Self {
        let mut seen_in_rack = BTreeMap::<_, usize>::new();
        let ranked = image.uncordoned().map(|broker| {
            let seen = seen_in_rack.entry(&broker.rack).or_default();
            *seen += 1;
            ((!broker.is_active(), *seen, &broker.rack), broker)
        });
        Self {
            ring: BTreeMap::from_iter(ranked).into_values().collect(),
            active_count: image
                .uncordoned()
                .filter(|broker| broker.is_active())
                .count(),
        }
    }

    pub fn active_count(&self) -> usize {
        self.active_count
    }

    /// The replicas of the partitions whose `turns` it is, in a topic that has the `earlier` ones.
    /// Some node must be running.
    pub fn place(
        &self,
        turns: Range<usize>,
        factor: usize,
        earlier: &[PartitionState],
    ) -> Vec<Vec<NodeId>> {
        let leader = |turn: usize| self.ring[turn % self.active_count].id;
        let mut lists =
            Vec::from_iter(turns.map(|turn| self.extend(vec![leader(turn)], turn, factor)));
        if factor < self.active_count {
            self.spread(&mut lists, earlier);
        }
        lists
    }

    /// Part of a round may leave some nodes with more of the topic than others, which the balancer
    /// would have to copy later. A new topic's leaders are even as they are.
    fn spread(&self, lists: &mut [Vec<NodeId>], earlier: &[PartitionState]) {
        let running = &self.ring[..self.active_count];
        let racks = BTreeMap::from_iter(running.iter().map(|it| (it.id, it.rack.as_ref())));
        let mut held = BTreeMap::from_iter(running.iter().map(|it| (it.id, 0)));
        let placed = earlier.iter().flat_map(PartitionState::target);
        for id in placed.chain(lists.iter().flatten().copied()) {
            held.entry(id).and_modify(|count| *count += 1);
        }
        let mut has_moved = true;
        while std::mem::take(&mut has_moved) {
            let least = held.values().copied().min().unwrap_or(0);
            for replicas in lists.iter_mut() {
                for slot in (usize::from(earlier.is_empty())..replicas.len()).rev() {
                    let from = replicas[slot];
                    if held[&from] <= least + 1 {
                        continue;
                    }
                    let crowding = |id: &NodeId| {
                        let others = replicas.iter().filter(|other| **other != from);
                        others
                            .filter(|other| racks[id].is_some() && racks[*other] == racks[id])
                            .count()
                    };
                    let lighter = held.iter().filter(|(_, count)| **count + 1 < held[&from]);
                    let fit = lighter.filter(|(id, _)| {
                        !replicas.contains(id) && crowding(id) <= crowding(&from)
                    });
                    if let Some((&to, _)) = fit.min_by_key(|(_, count)| **count) {
                        *held.entry(from).or_default() -= 1;
                        *held.entry(to).or_default() += 1;
                        (replicas[slot], has_moved) = (to, true);
                    }
                }
            }
        }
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
