//! Turns the metadata into the planner's picture of it, and the planner's layout into moves.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::evening::even_out;
use super::layout::{Cluster, Freedom, Node, Partition, Standing};
use super::replacing::replace;
use super::{Goal, Usage};
use crate::ids::NodeId;
use crate::metadata::{Broker, Image, PartitionState, Refusal, Topic, is_internal};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PlannedMove {
    pub topic: Arc<str>,
    pub topic_id: Uuid,
    pub partition: i32,
    pub from: Vec<NodeId>,
    pub to: Vec<NodeId>,
    pub size_bytes: u64,
}

impl PlannedMove {
    pub fn added(&self) -> impl Iterator<Item = NodeId> {
        self.to.iter().copied().filter(|id| !self.from.contains(id))
    }
}

/// Why a partition cannot reach the goal.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Obstacle {
    Leaderless,
    NoOtherNode,
    NoRoom,
    /// Every replica in sync is.
    Damaged,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Share {
    pub replicas: usize,
    pub preferred_leaders: usize,
    pub size_bytes: u64,
    pub written_bytes_per_second: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct NodeShare {
    pub node: NodeId,
    pub rack: Option<String>,
    pub is_running: bool,
    pub is_cordoned: bool,
    /// Once the moves under way are done.
    pub before: Share,
    pub after: Share,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Plan {
    pub moves: Vec<PlannedMove>,
    /// Moves that have begun, of partitions that the goal is about.
    pub under_way: Vec<PlannedMove>,
    /// By the partition's name.
    pub obstacles: Vec<(String, Obstacle)>,
    /// How many partitions are left where they are because they were placed by hand.
    pub pinned_partitions: usize,
    pub nodes: Vec<NodeShare>,
}

/// A partition in the metadata, at the same place as in the planner's picture.
type Entry<'a> = (&'a Topic, i32, &'a PartitionState);

struct Picture<'a> {
    image: &'a Image,
    goal: &'a Goal,
    cluster: Cluster,
    entries: Vec<Entry<'a>>,
}

impl<'a> Picture<'a> {
    /// It shows each move that is under way as done.
    fn new(image: &'a Image, usage: &Usage, goal: &'a Goal) -> Self {
        let brokers = image.brokers();
        let racks = Vec::from_iter(BTreeSet::from_iter(brokers.iter().flat_map(|it| &it.rack)));
        let node = |broker: &Broker| Node {
            rack: (broker.rack.as_ref()).and_then(|rack| racks.binary_search(&rack).ok()),
            standing: match broker.is_active() && !image.is_cordoned(broker.id) {
                _ if goal.leaving().contains(&broker.id) => Standing::Leaving,
                true => Standing::Open,
                false => Standing::Closed,
            },
            disk: usage.disk(broker.id),
            incoming: 0,
        };
        let mut cluster = Cluster {
            nodes: brokers.iter().map(node).collect(),
            ..Cluster::default()
        };
        let place = |id: &NodeId| brokers.binary_search_by_key(id, |it| it.id).ok();
        let (sizes, mut entries) = (usage.by_partition(image), Vec::new());
        let mut topics = Vec::from_iter(image.topics());
        topics.sort_unstable_by_key(|topic| &topic.name);
        for topic in topics {
            let (first, is_meant) = (entries.len(), goal.is_about(&topic.name));
            for (state, index) in topic.partitions.iter().zip(0..) {
                let Some(replicas) = state.target().iter().map(place).collect() else {
                    continue;
                };
                let size = sizes.get(&(topic.id, index)).copied().unwrap_or_default();
                for at in state.adding.iter().filter_map(place) {
                    let incoming = &mut cluster.nodes[at].incoming;
                    *incoming = incoming.saturating_add(size.bytes);
                }
                let out_of_sync = state.replicas.iter().filter(|id| !state.isr.contains(id));
                let can_be_copied = state.leader.is_some() && !state.awaits_repair();
                cluster.partitions.push(Partition {
                    replicas,
                    out_of_sync: out_of_sync.filter_map(place).collect(),
                    damaged: state.damaged.iter().filter_map(place).collect(),
                    bytes: size.bytes,
                    load: size.load,
                    freedom: match state.is_pinned && !goal.unpins() {
                        _ if !is_meant || state.is_moving() || !can_be_copied => Freedom::Fixed,
                        true => Freedom::Pinned,
                        false => Freedom::Free,
                    },
                });
                entries.push((&**topic, index, state));
            }
            cluster.topics.push(first..entries.len());
        }
        Self {
            image,
            goal,
            cluster,
            entries,
        }
    }

    /// The nodes that stay, whether they run or not.
    fn staying(&self) -> usize {
        let ids = self.image.brokers().iter().map(|broker| broker.id);
        let stays = |id: &NodeId| !self.image.is_cordoned(*id) && !self.goal.leaving().contains(id);
        ids.filter(stays).count()
    }

    fn factor_of(&self, place: usize, staying: usize) -> usize {
        let present = self.cluster.partitions[place].replicas.len();
        match self.goal {
            Goal::Resize { factor, .. } => *factor,
            // Their factor is capped at the number of nodes.
            Goal::Retire(_) if is_internal(&self.entries[place].0.name) => {
                present.min(staying.max(1))
            }
            _ => present,
        }
    }

    fn shares<'b>(&self, layout: impl Iterator<Item = &'b Vec<usize>>) -> Vec<Share> {
        let mut shares = vec![Share::default(); self.cluster.nodes.len()];
        for (replicas, partition) in layout.zip(&self.cluster.partitions) {
            for (slot, at) in replicas.iter().enumerate() {
                let share = &mut shares[*at];
                share.replicas += 1;
                share.preferred_leaders += usize::from(slot == 0);
                share.size_bytes = share.size_bytes.saturating_add(partition.bytes);
                share.written_bytes_per_second =
                    (share.written_bytes_per_second).saturating_add(partition.load);
            }
        }
        shares
    }

    fn plan(&self) -> Plan {
        let (brokers, staying) = (self.image.brokers(), self.staying());
        let layout = match self.goal {
            Goal::Even { .. } => even_out(&self.cluster),
            _ => replace(&self.cluster, |place| self.factor_of(place, staying)),
        };
        let is_leaving = |id: &NodeId| self.goal.leaving().contains(id);
        let nodes = self.cluster.nodes.iter();
        let open = nodes.filter(|it| it.standing == Standing::Open).count();
        let mut plan = Plan::default();
        for (place, &(topic, index, state)) in self.entries.iter().enumerate() {
            let is_concerned =
                self.goal.leaving().is_empty() || state.replicas.iter().any(is_leaving);
            if !is_concerned || !self.goal.is_about(&topic.name) {
                continue;
            }
            let (partition, replicas) = (&self.cluster.partitions[place], &layout[place]);
            let planned = || PlannedMove {
                topic: topic.name.clone(),
                topic_id: topic.id,
                partition: index,
                from: state.origin(),
                to: replicas.iter().map(|at| brokers[*at].id).collect(),
                size_bytes: partition.bytes,
            };
            if state.is_moving() && state.leader.is_some() && !state.awaits_repair() {
                plan.under_way.push(planned());
                continue;
            } else if *replicas != partition.replicas {
                plan.moves.push(planned());
            }
            let standing = |at: &&usize| self.cluster.nodes[**at].standing;
            let count = |wanted| replicas.iter().filter(|it| standing(it) == wanted).count();
            let is_short = count(Standing::Leaving) > 0
                || replicas.len() != self.factor_of(place, staying)
                || state.is_moving();
            let obstacle = match self.goal {
                _ if is_short && state.awaits_repair() => Obstacle::Damaged,
                Goal::Even { .. } => {
                    plan.pinned_partitions += usize::from(partition.freedom == Freedom::Pinned);
                    continue;
                }
                _ if !is_short => continue,
                _ if state.leader.is_none() => Obstacle::Leaderless,
                _ if count(Standing::Open) == open => Obstacle::NoOtherNode,
                _ => Obstacle::NoRoom,
            };
            (plan.obstacles).push((format!("{}-{index}", topic.name), obstacle));
        }
        let before = self.shares(self.cluster.partitions.iter().map(|it| &it.replicas));
        let shares = before.into_iter().zip(self.shares(layout.iter()));
        let node = |(broker, (before, after)): (&Broker, _)| NodeShare {
            node: broker.id,
            rack: broker.rack.clone(),
            is_running: broker.is_active(),
            is_cordoned: self.image.is_cordoned(broker.id),
            before,
            after,
        };
        plan.nodes = brokers.iter().zip(shares).map(node).collect();
        plan
    }
}

impl Plan {
    pub fn new(image: &Image, usage: &Usage, goal: &Goal) -> Result<Self, Refusal> {
        goal.check(image)?;
        Ok(Picture::new(image, usage, goal).plan())
    }
}
