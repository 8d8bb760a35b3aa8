//! What `skidway cluster` finds wrong.

use std::collections::BTreeMap;

use anyhow::Result;
use serde::Serialize;

use super::loss::awaited;
use crate::cli::output::joined;
use crate::ids::NodeId;
use crate::protocol::messages::{
    DescribeClusterBroker, MetadataResponsePartition, QuorumPartition,
};
use crate::server::skidway_admin::safety::{DescribeFaults, Faults};
use crate::terminal::first_of;
use crate::tools::client::{Cluster, Error, TopicPartition};

#[derive(Serialize)]
pub struct Problem {
    kind: &'static str,
    /// It names only the first few partitions.
    pub message: String,
    nodes: Vec<NodeId>,
    partitions: Vec<String>,
}

impl Problem {
    fn new(kind: &'static str, nodes: &[NodeId], message: String) -> Self {
        Self {
            kind,
            message,
            nodes: nodes.into(),
            partitions: Vec::new(),
        }
    }

    /// `None` without a partition. `say` is given their names.
    fn of_partitions(
        kind: &'static str,
        nodes: &[NodeId],
        partitions: Vec<String>,
        say: impl FnOnce(&str) -> String,
    ) -> Option<Self> {
        let problem = Self::new(kind, nodes, say(&first_of(&partitions)));
        (!partitions.is_empty()).then_some(Self {
            partitions,
            ..problem
        })
    }
}

pub fn no_quorum() -> Problem {
    let message = "The quorum does not answer, so all this may be out of date. Start most of the \
                   voters or, if they are gone for good, see `skidway cluster recover --help`.";
    Problem::new("no_quorum", &[], message.into())
}

pub fn of_nodes(nodes: &[DescribeClusterBroker], quorum: Option<&QuorumPartition>) -> Vec<Problem> {
    let problem = |node: &DescribeClusterBroker| {
        let id = node.broker_id;
        // Its vote is still with the Raft id that it has given up.
        let awaits_its_vote = quorum.is_some_and(|quorum| {
            let lists = [&quorum.current_voters, &quorum.observers];
            (lists.iter()).all(|members| members.iter().any(|it| it.replica_id == id))
        });
        let (kind, message) = match (node.is_fenced, awaits_its_vote) {
            (true, _) => ("node_down", format!("Node {id} is down.")),
            (_, true) => (
                "vote_missing",
                format!("Node {id} has not got its vote back yet."),
            ),
            _ => return None,
        };
        Some(Problem::new(kind, &[id], message))
    };
    nodes.iter().filter_map(problem).collect()
}

/// One for each topic and each thing that its partitions wait for.
pub fn leaderless(cluster: &mut Cluster) -> Result<Vec<Problem>> {
    let mut waiting = BTreeMap::<_, Vec<String>>::new();
    for (partition, state) in cluster.describe_partitions(None)? {
        if state.leader_id.is_none() {
            let key = (awaited(&state), partition.topic.clone());
            waiting.entry(key).or_default().push(partition.to_string());
        }
    }
    let problem = |((nodes, topic), partitions): ((Vec<NodeId>, String), _)| match nodes.is_empty()
    {
        true => Problem::of_partitions("lost", &[], partitions, |names| {
            format!(
                "No whole copy of {names}: see `skidway cluster accept-loss --topic {topic} --dry-run`"
            )
        }),
        false => Problem::of_partitions("leaderless", &nodes, partitions, |names| {
            format!("Waiting for node {}: {names}", joined(&nodes, " or "))
        }),
    };
    Ok(waiting.into_iter().filter_map(problem).collect())
}

/// One for each node that is behind a leader.
pub fn under_replicated(
    partitions: &[&(TopicPartition, MetadataResponsePartition)],
    moves: &BTreeMap<TopicPartition, Vec<NodeId>>,
) -> Vec<Problem> {
    let mut behind = BTreeMap::<NodeId, Vec<&TopicPartition>>::new();
    for (partition, state) in partitions.iter().filter(|it| it.1.leader_id.is_some()) {
        let is_new = |node| moves.get(partition).is_some_and(|it| it.contains(node));
        for node in &state.replica_nodes {
            if !state.isr_nodes.contains(node) && !is_new(node) {
                behind.entry(*node).or_default().push(partition);
            }
        }
    }
    let problem = |(node, mut partitions): (NodeId, Vec<&TopicPartition>)| {
        partitions.sort();
        let partitions = partitions.iter().map(|it| it.to_string()).collect();
        Problem::of_partitions("under_replicated", &[node], partitions, |names| {
            format!("Out of sync on node {node}: {names}")
        })
    };
    behind.into_iter().filter_map(problem).collect()
}

/// What each node that is up knows of itself. Kafka's brokers are not asked.
pub fn ask_nodes(
    cluster: &mut Cluster,
    nodes: &[DescribeClusterBroker],
    catches_up: bool,
) -> Vec<Problem> {
    let (mut problems, request) = (Vec::new(), DescribeFaults { catches_up });
    for id in nodes
        .iter()
        .filter(|it| !it.is_fenced)
        .map(|it| it.broker_id)
    {
        // Inside its container, the address that a lone broker advertises often means nothing.
        let answer = match nodes.len() {
            1 => cluster.with_any(|connection| connection.ask(&request)),
            _ => cluster.ask(id, &request),
        };
        match answer {
            Ok(faults) => problems.extend(of_faults(id, faults)),
            Err(Error::NotSkidway { .. }) => break,
            Err(error) => {
                let message = format!("Node {id} counts as up, but does not answer: {error}");
                problems.push(Problem::new("unreachable", &[id], message));
            }
        }
    }
    problems
}

fn of_faults(id: NodeId, faults: Faults) -> impl Iterator<Item = Problem> {
    let listeners = faults.expired_certificates.join(", ");
    let problems = [
        Problem::of_partitions("below_minimum", &[id], faults.below_minimum, |names| {
            format!("Too few replicas in sync for acks=all: {names}")
        }),
        Problem::of_partitions(
            "under_replicated",
            &[id],
            faults.hidden_out_of_sync,
            |names| {
                format!("Out of sync on node {id}, in topics that you may not describe: {names}")
            },
        ),
        Problem::of_partitions("offline", &[id], faults.offline, |names| {
            format!("Offline on node {id}, whose log says why: {names}")
        }),
        Problem::of_partitions("damaged", &[id], faults.damaged, |names| {
            format!("Damaged on node {id}, whose log says where: {names}")
        }),
        Problem::of_partitions("differing", &[id], faults.differing, |names| {
            format!("Other records on node {id} than on another replica: {names}")
        }),
        faults.is_disk_full.then(|| {
            let message = format!("The disk of node {id} is full, so it refuses producers.");
            Problem::new("disk_full", &[id], message)
        }),
        (!listeners.is_empty()).then(|| {
            let message =
                format!("A certificate of node {id} has expired, on listener {listeners}.");
            Problem::new("certificate_expired", &[id], message)
        }),
    ];
    problems.into_iter().flatten()
}
