//! The planner's picture of a cluster, and what moving one replica or leader would gain.
//!
//! Three things are wanted, each only as far as those before it allow: a partition's replicas in
//! different racks, a topic's spread over the nodes, and nodes that carry alike. The last is the
//! least sum of squares of what each node has in replicas, bytes and load.

use std::ops::Range;

use super::Disk;

/// Of replicas, bytes and load, each in units of a node's fair share.
pub type Weight = [f64; 3];

/// Where nodes have less than this on average, differences count as if they had this much. So an
/// idle cluster does not chase a few kilobytes.
const LEAST_SHARE: Weight = [4.0, (4u64 << 30) as f64, (1u64 << 20) as f64];
/// A partition below this size may go to any disk that is not full.
const SMALL_BYTES: u64 = 1 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    Open,
    /// It keeps what it has, and takes nothing.
    Closed,
    Leaving,
}

#[derive(Clone, Debug)]
pub struct Node {
    pub rack: Option<usize>,
    pub standing: Standing,
    pub disk: Option<Disk>,
    /// The bytes that moves under way will bring.
    pub incoming: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Freedom {
    Free,
    /// It moves only where it must.
    Pinned,
    Fixed,
}

#[derive(Clone, Debug)]
pub struct Partition {
    /// Places in the list of nodes, the preferred leader first.
    pub replicas: Vec<usize>,
    pub out_of_sync: Vec<usize>,
    pub damaged: Vec<usize>,
    pub bytes: u64,
    pub load: u64,
    pub freedom: Freedom,
}

#[derive(Clone, Debug, Default)]
pub struct Cluster {
    pub nodes: Vec<Node>,
    pub partitions: Vec<Partition>,
    /// Each topic's places in `partitions`.
    pub topics: Vec<Range<usize>>,
}

/// What is being moved.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Replica,
    /// The first place among a partition's replicas.
    Leader,
}

/// Compared in this order. Above zero is better.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub struct Gain {
    pub racks: isize,
    pub spread: isize,
    /// By how much of a fair share the giver would still be above the taker, had both the partition.
    pub slope: f64,
}

#[derive(Clone, Copy, Debug)]
pub struct Step {
    pub partition: usize,
    pub from: usize,
    pub to: usize,
}

/// A cluster as a plan in the making would leave it.
#[derive(Clone)]
pub struct Layout<'a> {
    pub cluster: &'a Cluster,
    pub role: Role,
    pub replicas: Vec<Vec<usize>>,
    pub open: Vec<usize>,
    /// Whether only what the plan has changed anyway may change further.
    pub copies_no_more: bool,
    /// The share of each disk that must stay free.
    free_share: f64,
    /// Space that a move frees does not count, since it may be the last to be made.
    incoming: Vec<u64>,
    pub weights: Vec<Weight>,
    /// How far each node is above its fair share.
    pub levels: Vec<Weight>,
}

pub fn sum(term: impl Fn(usize) -> f64) -> f64 {
    term(0) + term(1) + term(2)
}

impl<'a> Layout<'a> {
    pub fn new(cluster: &'a Cluster, free_share: f64) -> Self {
        let is_open = |at: &usize| cluster.nodes[*at].standing == Standing::Open;
        let mut layout = Self {
            cluster,
            role: Role::Replica,
            replicas: Vec::from_iter(cluster.partitions.iter().map(|it| it.replicas.clone())),
            open: (0..cluster.nodes.len()).filter(is_open).collect(),
            copies_no_more: false,
            free_share,
            incoming: cluster.nodes.iter().map(|node| node.incoming).collect(),
            weights: Vec::new(),
            levels: Vec::new(),
        };
        layout.weigh(Role::Replica);
        layout
    }

    /// Turns to `role`, and takes its fair shares from the layout as it is now.
    pub fn weigh(&mut self, role: Role) {
        self.role = role;
        let stores = f64::from(role == Role::Replica);
        let weight = |it: &Partition| [1.0, it.bytes as f64 * stores, it.load as f64];
        self.weights = self.cluster.partitions.iter().map(weight).collect();
        self.levels = vec![[0.0; 3]; self.cluster.nodes.len()];
        for partition in 0..self.replicas.len() {
            for slot in 0..self.holders(partition).len() {
                self.charge(partition, self.replicas[partition][slot], 1.0);
            }
        }
        let count = self.open.len().max(1) as f64;
        let sizes = (self.open.iter()).map(|at| Some(self.cluster.nodes[*at].disk?.total as f64));
        let sizes: Option<Vec<f64>> = sizes.map(|size| size.filter(|it| *it > 0.0)).collect();
        let mean_size = sizes.as_ref().map(|all| all.iter().sum::<f64>() / count);
        for kind in 0..3 {
            let open = self.open.iter();
            let mean = open.map(|at| self.levels[*at][kind]).sum::<f64>() / count;
            let by_disk = sizes.as_ref().zip(mean_size).filter(|_| kind == 1);
            let least = by_disk.map_or(f64::MAX, |(_, size)| size / 8.0);
            let mut unit = mean.max(LEAST_SHARE[kind].min(least)).max(1.0);
            if (role, kind) == (Role::Leader, 2) {
                // Followers do much of the same work, so who leads is only part of a node's load.
                unit *= 2.0;
            }
            for (place, at) in self.open.iter().enumerate() {
                // A larger disk has a larger share of the bytes.
                let share = by_disk.map_or(1.0, |(sizes, size)| sizes[place] / size);
                self.levels[*at][kind] -= mean * share;
            }
            let all = self.weights.iter_mut().chain(&mut self.levels);
            all.for_each(|weight| weight[kind] /= unit);
        }
    }

    pub fn unevenness(&self) -> f64 {
        let squares = |at: &usize| sum(|kind| self.levels[*at][kind].powi(2));
        self.open.iter().map(squares).sum()
    }

    pub fn holders(&self, partition: usize) -> &[usize] {
        let replicas = &self.replicas[partition];
        match self.role {
            Role::Replica => replicas,
            Role::Leader => &replicas[..1],
        }
    }

    /// How many of a topic's replicas, or leaders, each node has.
    pub fn held_of(&self, topic: Range<usize>) -> Vec<isize> {
        let mut held = vec![0; self.cluster.nodes.len()];
        for node in topic.flat_map(|partition| self.holders(partition)) {
            held[*node] += 1;
        }
        held
    }

    pub fn is_open(&self, node: usize) -> bool {
        self.cluster.nodes[node].standing == Standing::Open
    }

    pub fn may_give(&self, partition: usize, from: usize) -> bool {
        let Partition {
            replicas, freedom, ..
        } = &self.cluster.partitions[partition];
        let is_new = || !replicas.contains(&from);
        self.is_open(from)
            && match (self.copies_no_more, self.role) {
                (false, _) => *freedom == Freedom::Free,
                (true, Role::Replica) => is_new(),
                (true, Role::Leader) => *freedom == Freedom::Free && is_new(),
            }
    }

    pub fn may_take(&self, partition: usize, to: usize) -> bool {
        let replicas = &self.replicas[partition];
        self.is_open(to)
            && match self.role {
                Role::Replica => !replicas.contains(&to) && self.has_room(partition, to),
                Role::Leader => replicas[1..].contains(&to),
            }
    }

    fn has_room(&self, partition: usize, node: usize) -> bool {
        let Partition {
            replicas, bytes, ..
        } = &self.cluster.partitions[partition];
        let Some(Disk { total, available }) = self.cluster.nodes[node].disk else {
            return true;
        };
        let needed = self.incoming[node].saturating_add(*bytes);
        needed < available.saturating_sub((total as f64 * self.free_share) as u64)
            || (*bytes < SMALL_BYTES && needed < available / 100)
            || replicas.contains(&node)
    }

    /// How many of the partition's replicas share `node`'s rack, apart from any on `without`.
    pub fn crowding(&self, partition: usize, node: usize, without: usize) -> isize {
        let rack = |at: usize| self.cluster.nodes[at].rack;
        if self.role == Role::Leader || rack(node).is_none() {
            return 0;
        }
        let others = self.replicas[partition].iter();
        (others.filter(|at| **at != without && rack(**at) == rack(node))).count() as isize
    }

    pub fn racks_gained(&self, step: Step) -> isize {
        let Step {
            partition,
            from,
            to,
        } = step;
        self.crowding(partition, from, from) - self.crowding(partition, to, from)
    }

    pub fn slope(&self, weight: Weight, from: usize, to: usize) -> f64 {
        let (giver, taker) = (self.levels[from], self.levels[to]);
        let gained = sum(|kind| weight[kind] * (giver[kind] - taker[kind] - weight[kind]));
        gained / sum(|kind| weight[kind].abs())
    }

    /// The best way to move a partition's replica or leader off `from`, of those that `accepts`.
    pub fn best_step(
        &self,
        (partition, from): (usize, usize),
        held: &[isize],
        accepts: impl Fn(Step, Gain) -> bool,
    ) -> Option<(Gain, Step)> {
        let candidates = match self.role {
            Role::Replica => &self.open,
            Role::Leader => &self.replicas[partition],
        };
        let mut best: Option<(Gain, Step)> = None;
        for &to in candidates {
            let step = Step {
                partition,
                from,
                to,
            };
            let gain = Gain {
                racks: self.racks_gained(step),
                spread: held[from] - held[to] - 1,
                slope: self.slope(self.weights[partition], from, to),
            };
            if accepts(step, gain)
                && best.is_none_or(|(known, _)| gain > known)
                && self.may_take(partition, to)
            {
                best = Some((gain, step));
            }
        }
        best
    }

    pub fn take(&mut self, step: Step, held: &mut [isize]) {
        let Step {
            partition,
            from,
            to,
        } = step;
        // For a leader, the two change places.
        for node in &mut self.replicas[partition] {
            if *node == from {
                *node = to;
            } else if *node == to {
                *node = from;
            }
        }
        self.count(partition, from, -1, held);
        self.count(partition, to, 1, held);
    }

    /// Counts one more, or one fewer, of a partition on a node.
    pub fn count(&mut self, partition: usize, node: usize, change: isize, held: &mut [isize]) {
        held[node] += change;
        self.charge(partition, node, change as f64);
        let Partition {
            replicas, bytes, ..
        } = &self.cluster.partitions[partition];
        if self.role == Role::Replica && !replicas.contains(&node) {
            self.incoming[node] = match change {
                1 => self.incoming[node].saturating_add(*bytes),
                _ => self.incoming[node].saturating_sub(*bytes),
            };
        }
    }

    fn charge(&mut self, partition: usize, node: usize, times: f64) {
        for (level, weight) in self.levels[node].iter_mut().zip(self.weights[partition]) {
            *level += times * weight;
        }
    }
}
