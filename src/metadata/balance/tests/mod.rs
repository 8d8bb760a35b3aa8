mod balancer;
mod damage;
mod planner;
mod plans;

use std::collections::BTreeMap;
use std::sync::Arc;

use super::usage::ReplicaUsage;
use super::*;
use crate::config::{BrokerConfig, settings};
use crate::ids::NodeId;
use crate::metadata::*;

const GIB: u64 = 1 << 30;

/// A cluster's metadata, with nodes that report what they are told to.
struct World {
    change: Change,
    /// Of every partition.
    bytes: u64,
    available: BTreeMap<i32, u64>,
}

fn ids(numbers: &[i32]) -> Vec<NodeId> {
    numbers.iter().copied().map(NodeId).collect()
}

impl World {
    fn new(count: i32) -> Self {
        Self::at_level(count, 2)
    }

    fn at_level(count: i32, level: i16) -> Self {
        let given = settings(&[("controller.quorum.voters", "0@one:1,1@two:1")]);
        let (config, _) = BrokerConfig::new(&given).unwrap();
        let mut world = Self {
            change: Change::new(&Image::new("cluster", &config)),
            bytes: 0,
            available: BTreeMap::new(),
        };
        (0..count).for_each(|id| world.start(id));
        let update = FeatureUpdate {
            name: Feature::Skidway.name().into(),
            level,
            may_downgrade: false,
        };
        world.change.update_features(&[update]).unwrap();
        world
    }

    fn image(&self) -> &Image {
        self.change.image()
    }

    fn start(&mut self, id: i32) {
        self.start_on(id, uuid::Uuid::nil());
    }

    fn start_on(&mut self, id: i32, directory: uuid::Uuid) {
        let broker = Broker {
            id: NodeId(id),
            epoch: self.image().broker(NodeId(id)).map_or(0, |it| it.epoch + 1),
            directory,
            ..Broker::local(&BrokerConfig::default())
        };
        self.change.register(broker, Startup::default());
        self.change.unfence(NodeId(id));
        self.change.agree_on_defaults();
    }

    fn stop(&mut self, nodes: &[i32]) {
        self.change.fence(&ids(nodes));
    }

    fn set(&mut self, resource: Resource, name: &str, value: &str) {
        let edit = Edit {
            name,
            operation: Operation::Set,
            value: Some(value),
        };
        self.change.edit_settings(resource, &[edit]).unwrap();
    }

    fn try_create(&mut self, name: &str, count: i32, factor: i16) -> Result<Arc<Topic>, Refusal> {
        self.change.create_topic(NewTopic {
            partition_count: count,
            replication_factor: factor,
            ..NewTopic::with_defaults(name)
        })
    }

    fn create(&mut self, name: &str, count: i32, factor: i16) {
        self.try_create(name, count, factor).unwrap();
    }

    fn try_assign(&mut self, name: &str, lists: &[&[i32]]) -> Result<Arc<Topic>, Refusal> {
        self.change.create_topic(NewTopic {
            assignments: (0..).zip(lists.iter().map(|list| ids(list))).collect(),
            ..NewTopic::with_defaults(name)
        })
    }

    fn reassign(
        &mut self,
        topic: &str,
        index: i32,
        replicas: Option<&[i32]>,
    ) -> Result<(), Refusal> {
        let replicas = replicas.map(ids);
        let one = Move {
            topic,
            index,
            replicas: replicas.as_deref(),
        };
        self.change.reassign([one].into_iter(), true).remove(0)
    }

    fn states(&self, topic: &str) -> Vec<PartitionState> {
        self.image().topic(topic).unwrap().partitions.clone()
    }

    /// How many replicas each node has of the topic, or is being given.
    fn held(&self, topic: &str) -> Vec<usize> {
        let (states, nodes) = (self.states(topic), self.image().brokers().iter());
        let held = |id| states.iter().filter(|it| it.replicas.contains(&id)).count();
        nodes.map(|node| held(node.id)).collect()
    }

    fn usage(&self) -> Usage {
        let mut usage = Usage::default();
        for broker in self.image().brokers() {
            let available = self.available.get(&broker.id.0).copied();
            let replica = |index| ReplicaUsage {
                index: index as i32,
                bytes: self.bytes,
                ..Default::default()
            };
            let topics = self.image().topics();
            let node = NodeUsage {
                disk: Some(Disk {
                    total: 1000 * GIB,
                    available: available.unwrap_or(900 * GIB),
                }),
                topics: (topics.map(|it| (it.id, (0..it.partitions.len()).map(replica).collect())))
                    .collect(),
            };
            usage.note(broker.id, broker.epoch, node.into());
        }
        usage
    }

    fn plan(&self, goal: &Goal) -> Result<Plan, Refusal> {
        Plan::new(self.image(), &self.usage(), goal)
    }

    fn report(&mut self, topic: &str, index: i32, node: NodeId, finding: Finding) {
        let topic = self.image().topic(topic).unwrap().id;
        let report = ReplicaReport {
            topic,
            index,
            finding,
        };
        self.change.take_reports(node, &[report]);
    }

    fn mend(&mut self, topic: &str, index: i32, node: NodeId) {
        let partition_epoch = self.states(topic)[index as usize].partition_epoch;
        self.report(topic, index, node, Finding::Sound { partition_epoch });
    }

    /// Every running replica of a partition that has a leader catches up.
    fn catch_up(&mut self) {
        let image = self.image().clone();
        for topic in image.topics() {
            for (state, index) in topic.partitions.iter().zip(0..) {
                let running = state.replicas.iter().filter(|id| image.is_active(**id));
                let change = IsrChange {
                    topic: topic.id,
                    index,
                    leader_epoch: state.leader_epoch,
                    partition_epoch: state.partition_epoch,
                    isr: running
                        .map(|id| (*id, image.broker(*id).unwrap().epoch))
                        .collect(),
                };
                self.change.alter_isr(state.leader, &[change]);
            }
        }
    }

    /// As a command would. Gives the last plan.
    fn reach(&mut self, goal: &Goal) -> Plan {
        let plan = self.plan(goal).unwrap();
        let begun = self.change.begin_moves(&plan.moves, None).unwrap();
        assert!(begun.iter().all(|it| *it));
        self.catch_up();
        let last = self.plan(goal).unwrap();
        assert_eq!((&last.moves, &last.under_way), (&vec![], &vec![]));
        last
    }
}
