//! Plans the moves that even a cluster out, or empty one of its nodes.

use std::collections::BTreeMap;

use crate::ids::NodeId;

/// The nodes that may hold replicas, each with its rack.
pub type Racks = BTreeMap<NodeId, Option<String>>;

/// Replica lists, preferred leader first, with how many replicas each node holds.
struct Layout<'a> {
    racks: &'a Racks,
    load: BTreeMap<NodeId, usize>,
}

impl<'a> Layout<'a> {
    fn new(partitions: &[Vec<NodeId>], racks: &'a Racks) -> Self {
        let mut load: BTreeMap<_, _> = racks.keys().map(|id| (*id, 0)).collect();
        for id in partitions.iter().flatten() {
            load.entry(*id).and_modify(|count| *count += 1);
        }
        Self { racks, load }
    }

    /// What it costs to have `id` in place of the replica at `slot`: the other replicas in its
    /// rack, and then the other replicas on it.
    fn cost(&self, replicas: &[NodeId], slot: usize, id: NodeId) -> (usize, usize) {
        let rack = |id: &NodeId| self.racks.get(id).and_then(Option::as_ref);
        let others = replicas.iter().filter(|other| **other != replicas[slot]);
        let sharing = others.filter(|other| rack(&id).is_some() && rack(other) == rack(&id));
        let load = self.load[&id] - usize::from(id == replicas[slot]);
        (sharing.count(), load)
    }

    fn best_substitute(&self, replicas: &[NodeId], slot: usize) -> Option<NodeId> {
        let free = self.racks.keys().filter(|id| !replicas.contains(id));
        free.copied()
            .min_by_key(|id| self.cost(replicas, slot, *id))
    }

    fn substitute(&mut self, replica: &mut NodeId, id: NodeId) {
        self.load.entry(*replica).and_modify(|count| *count -= 1);
        self.load.entry(id).and_modify(|count| *count += 1);
        *replica = id;
    }
}

/// Moves every replica off `node`, which `racks` does not list. Fails with the position of a
/// partition that every other node holds already.
pub fn drain(partitions: &mut [Vec<NodeId>], racks: &Racks, node: NodeId) -> Result<(), usize> {
    let mut layout = Layout::new(partitions, racks);
    for (position, replicas) in partitions.iter_mut().enumerate() {
        if let Some(slot) = replicas.iter().position(|id| *id == node) {
            let id = layout.best_substitute(replicas, slot).ok_or(position)?;
            layout.substitute(&mut replicas[slot], id);
        }
    }
    Ok(())
}

/// Spreads each partition over racks, and then evens out replicas and preferred leaders over the
/// nodes. Replicas on a node that `racks` does not list stay there.
pub fn rebalance(partitions: &mut [Vec<NodeId>], racks: &Racks) {
    let mut layout = Layout::new(partitions, racks);
    // Every move lowers the cost, so this ends.
    let mut has_moved = true;
    while std::mem::take(&mut has_moved) {
        for replicas in partitions.iter_mut() {
            let slots = (0..replicas.len()).filter(|slot| racks.contains_key(&replicas[*slot]));
            let costs = slots.filter_map(|slot| {
                let id = layout.best_substitute(replicas, slot)?;
                let now = layout.cost(replicas, slot, replicas[slot]);
                (layout.cost(replicas, slot, id) < now).then_some((now, slot, id))
            });
            if let Some((_, slot, id)) = costs.max() {
                layout.substitute(&mut replicas[slot], id);
                has_moved = true;
            }
        }
    }
    even_out_leaders(partitions, racks);
}

fn even_out_leaders(partitions: &mut [Vec<NodeId>], racks: &Racks) {
    let mut led = BTreeMap::<NodeId, usize>::new();
    for replicas in partitions.iter() {
        *led.entry(replicas[0]).or_default() += 1;
    }
    let mut has_moved = true;
    while std::mem::take(&mut has_moved) {
        for replicas in partitions.iter_mut() {
            let count = |slot: &usize| led.get(&replicas[*slot]).copied().unwrap_or(0);
            let slots = (1..replicas.len()).filter(|slot| racks.contains_key(&replicas[*slot]));
            if let Some(slot) = slots
                .min_by_key(count)
                .filter(|slot| count(slot) + 1 < count(&0))
            {
                *led.entry(replicas[0]).or_default() -= 1;
                *led.entry(replicas[slot]).or_default() += 1;
                replicas.swap(0, slot);
                has_moved = true;
            }
        }
    }
}
