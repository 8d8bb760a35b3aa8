//! Runs several nodes as one cluster, each on a loopback address of its own.

use std::net::{SocketAddr, TcpListener};

use kafka_protocol::messages::create_topics_request::{
    CreatableReplicaAssignment, CreatableTopic, CreatableTopicConfig,
};
use kafka_protocol::messages::describe_quorum_request::{PartitionData, TopicData};
use kafka_protocol::messages::{
    BrokerId, CreateTopicsRequest, DescribeQuorumRequest, MetadataRequest,
};
use rustix::process::{Signal, WaitId, WaitIdOptions};

use super::broker::usable_cores;
use super::client::text;
use super::requests::outcome;
use super::{Broker, Client, Partition, Topic, wait_for, wait_until};

/// A partition as one node tells of it. `isr` is sorted.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct State {
    pub leader: i32,
    pub leader_epoch: i32,
    pub replicas: Vec<i32>,
    pub isr: Vec<i32>,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Quorum {
    pub leader: i32,
    pub voters: Vec<i32>,
    pub learners: Vec<i32>,
}

pub struct Cluster {
    /// By node id.
    nodes: Vec<Broker>,
    paused: Vec<i32>,
    overrides: Vec<(String, String)>,
    pub voters: String,
}

fn ids(brokers: &[BrokerId]) -> Vec<i32> {
    brokers.iter().map(|id| id.0).collect()
}

/// A port on the node's own address, where no other test can take it.
pub fn quorum_address(node: &Broker) -> SocketAddr {
    let socket = TcpListener::bind((node.address.ip(), 0)).unwrap();
    // Below the ports that the kernel hands out, so that the node's other listeners cannot get it.
    (
        node.address.ip(),
        10_000 + socket.local_addr().unwrap().port() % 10_000,
    )
        .into()
}

impl Cluster {
    /// Nodes 0 to `count - 1`, all running. The first three vote.
    pub fn start(count: usize, overrides: &[(&str, &str)]) -> Self {
        let mut cluster = Self::stopped(count, overrides);
        cluster.start_all();
        cluster
    }

    pub fn stopped(count: usize, overrides: &[(&str, &str)]) -> Self {
        Self::of((0..count).map(|_| Broker::stopped()).collect(), overrides)
    }

    /// Makes stopped brokers the nodes of a cluster, in the order of their ids.
    pub fn of(nodes: Vec<Broker>, overrides: &[(&str, &str)]) -> Self {
        let voters = nodes.iter().take(3).enumerate();
        let voters = voters.map(|(id, node)| format!("{id}@{}", quorum_address(node)));
        let owned = |(key, value): &(&str, &str)| (key.to_string(), value.to_string());
        let mut cluster = Self {
            voters: Vec::from_iter(voters).join(","),
            nodes: Vec::new(),
            paused: Vec::new(),
            overrides: overrides.iter().map(owned).collect(),
        };
        for mut node in nodes {
            cluster.configure(&mut node, cluster.nodes.len() as i32);
            cluster.nodes.push(node);
        }
        cluster
    }

    /// Gives a broker this cluster's settings, and one core unless the node's id is even.
    pub fn configure(&self, node: &mut Broker, id: i32) {
        node.cores = usable_cores().into_iter().take(2).collect();
        if id % 2 == 1 {
            node.cores = node.cores.split_off(node.cores.len() - 1);
        }
        node.arguments = ["--node-id", &id.to_string(), "--voters", &self.voters]
            .map(String::from)
            .into();
        node.set("offsets.topic.num.partitions", "3");
        // Or else a leader could change between any two steps of a test.
        node.set("auto.leader.rebalance.enable", "false");
        node.set("skidway.balance.enable", "false");
        for (key, value) in &self.overrides {
            node.set(key, value);
        }
    }

    /// Starts the nodes that are not running, and waits until every node knows of all.
    #[track_caller]
    pub fn start_all(&mut self) {
        let all = Vec::from_iter(0..self.nodes.len() as i32);
        let stopped = all
            .iter()
            .copied()
            .filter(|id| !self.nodes[*id as usize].is_running());
        self.start_nodes(&Vec::from_iter(stopped));
        for node in &self.nodes {
            wait_until("every node knows of all", || {
                node.client().broker_ids() == all
            });
        }
    }

    /// Together, since none is ready before most of the voters run.
    #[track_caller]
    pub fn start_nodes(&mut self, ids: &[i32]) {
        ids.iter().for_each(|id| self.node(*id).spawn());
        ids.iter().for_each(|id| self.node(*id).wait_until_ready());
    }

    /// Starts one more node, which does not vote, and returns its id.
    #[track_caller]
    pub fn add_node(&mut self) -> i32 {
        let (mut node, id) = (Broker::stopped(), self.nodes.len() as i32);
        self.configure(&mut node, id);
        node.run();
        self.nodes.push(node);
        id
    }

    pub fn node(&mut self, id: i32) -> &mut Broker {
        &mut self.nodes[id as usize]
    }

    pub fn client(&self, id: i32) -> Client {
        self.nodes[id as usize].client()
    }

    fn awake(&self) -> impl Iterator<Item = &Broker> {
        let nodes = self.nodes.iter().zip(0..);
        let awake = nodes.filter(|(node, id)| node.is_running() && !self.paused.contains(id));
        awake.map(|(node, _)| node)
    }

    /// `None` unless that node runs and is not paused.
    pub fn awake_client(&self, id: i32) -> Option<Client> {
        let node = self.nodes.get(usize::try_from(id).ok()?)?;
        (node.is_running() && !self.paused.contains(&id)).then(|| node.client())
    }

    pub fn any_node(&self) -> &Broker {
        self.awake().next().expect("a node is running")
    }

    /// `kill -9`.
    #[track_caller]
    pub fn kill(&mut self, id: i32) {
        self.paused.retain(|paused| *paused != id);
        self.node(id).kill();
    }

    pub fn pause(&mut self, id: i32) {
        let pid = self.node(id).pid();
        rustix::process::kill_process(pid, Signal::STOP).unwrap();
        // Its threads run on until one of them has taken the signal.
        rustix::process::waitid(WaitId::Pid(pid), WaitIdOptions::STOPPED).unwrap();
        self.paused.push(id);
    }

    pub fn resume(&mut self, id: i32) {
        rustix::process::kill_process(self.node(id).pid(), Signal::CONT).unwrap();
        self.paused.retain(|paused| *paused != id);
    }

    /// Takes a stopped node's disk away.
    pub fn wipe(&mut self, id: i32) {
        assert!(!self.node(id).is_running());
        std::fs::remove_dir_all(self.node(id).data_dir()).unwrap();
    }

    /// A topic with a partition for each list of replicas. Every running node knows of it.
    #[track_caller]
    pub fn new_topic(&self, replicas: &[&[i32]], configs: &[(&str, &str)]) -> Topic {
        let assignments = replicas.iter().zip(0..).map(|(replicas, index)| {
            CreatableReplicaAssignment::default()
                .with_partition_index(index)
                .with_broker_ids(replicas.iter().copied().map(BrokerId).collect())
        });
        let configs = configs.iter().map(|(key, value)| {
            CreatableTopicConfig::default()
                .with_name(text(key))
                .with_value(Some(text(value)))
        });
        let topic = CreatableTopic::default()
            .with_num_partitions(-1)
            .with_replication_factor(-1)
            .with_assignments(assignments.collect())
            .with_configs(configs.collect());
        self.create(topic)
    }

    /// A topic whose replicas the cluster places.
    #[track_caller]
    pub fn new_placed_topic(&self, partitions: i32, factor: i16) -> Topic {
        let topic = CreatableTopic::default().with_num_partitions(partitions);
        self.create(topic.with_replication_factor(factor))
    }

    #[track_caller]
    fn create(&self, topic: CreatableTopic) -> Topic {
        let name = Topic::unknown().name;
        let request =
            CreateTopicsRequest::default().with_topics(vec![topic.with_name(text(&name))]);
        let created = self.any_node().client().call(7, &request).topics.remove(0);
        assert_eq!(
            outcome(created.error_code),
            Ok(()),
            "{:?}",
            created.error_message
        );
        let id = created.topic_id;
        let topic = Topic { name, id };
        self.wait_for_state("the topic is known", &topic.partition(0), |_| true);
        topic
    }

    /// Waits until every running node tells of the same state, and it meets the condition.
    #[track_caller]
    pub fn wait_for_state(
        &self,
        what: &str,
        partition: &Partition,
        condition: impl Fn(&State) -> bool,
    ) -> State {
        let mut clients = Vec::from_iter(self.awake().map(Broker::client));
        wait_for(what, || {
            let mut states = clients.iter_mut().map(|client| client.state(partition));
            let first = states.next()??;
            (condition(&first) && states.all(|state| state.as_ref() == Some(&first)))
                .then_some(first)
        })
    }

    #[track_caller]
    pub fn wait_for_isr(&self, partition: &Partition, isr: &[i32]) -> State {
        let what = format!("the in-sync set is {isr:?}");
        self.wait_for_state(&what, partition, |state| state.isr == isr)
    }

    #[track_caller]
    pub fn quorum(&self) -> Quorum {
        let topic = TopicData::default()
            .with_topic_name(text("__cluster_metadata"))
            .with_partitions(vec![PartitionData::default()]);
        let request = DescribeQuorumRequest::default().with_topics(vec![topic]);
        let mut response = self.any_node().client().call(2, &request);
        assert_eq!(outcome(response.error_code), Ok(()));
        let quorum = response.topics.remove(0).partitions.remove(0);
        let [voters, learners] = [quorum.current_voters, quorum.observers]
            .map(|members| members.iter().map(|member| member.replica_id.0).collect());
        Quorum {
            leader: quorum.leader_id.0,
            voters,
            learners,
        }
    }
}

impl Client {
    /// The nodes that clients are told of.
    pub fn broker_ids(&mut self) -> Vec<i32> {
        let request = MetadataRequest::default().with_topics(Some(Vec::new()));
        let brokers = self.call(12, &request).brokers;
        brokers.iter().map(|broker| broker.node_id.0).collect()
    }

    /// `None` if this node does not know of the partition.
    pub fn state(&mut self, partition: &Partition) -> Option<State> {
        let topic = self.describe_topic(&partition.topic.name);
        let found = topic.partitions.get(partition.index as usize)?;
        let mut isr = ids(&found.isr_nodes);
        isr.sort_unstable();
        Some(State {
            leader: found.leader_id.0,
            leader_epoch: found.leader_epoch,
            replicas: ids(&found.replica_nodes),
            isr,
        })
    }
}
