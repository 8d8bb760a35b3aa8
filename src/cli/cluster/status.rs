//! `skidway cluster status`.

use anyhow::{Result, ensure};
use serde::Serialize;

use super::all_partitions;
use super::problems::{self, Problem};
use crate::cli::output::{Output, cell, count};
use crate::ids::{NodeId, Offset};
use crate::protocol::messages::{
    DescribeClusterBroker, MetadataResponsePartition, QuorumPartition, QuorumReplica,
};
use crate::tools::client::Cluster;

const COLUMNS: &[(&str, u16)] = &[
    ("NODE", 4),
    ("ADDRESS", 15),
    ("RACK", 4),
    ("STATE", 5),
    ("QUORUM", 7),
    ("LAG", 3),
    ("LEADS", 5),
    ("REPLICAS", 8),
    ("OUT-OF-SYNC", 0),
];

#[derive(clap::Args)]
#[group(id = "status")]
pub struct Arguments {
    /// Print JSON
    #[arg(long)]
    pub json: bool,
    /// Exit with 1 only if the quorum does not answer, and ask no other node
    #[arg(long)]
    pub quorum_only: bool,
}

#[derive(Serialize)]
pub struct Status {
    cluster_id: String,
    quorum_leader: Option<NodeId>,
    nodes: Vec<Node>,
    partitions: Counts,
    pub problems: Vec<Problem>,
}

#[derive(Serialize)]
struct Node {
    id: NodeId,
    address: String,
    rack: Option<String>,
    is_up: bool,
    quorum_role: Option<&'static str>,
    quorum_lag_entries: Option<i64>,
    leads: usize,
    replicas: usize,
    out_of_sync: usize,
}

#[derive(Serialize)]
struct Counts {
    total: usize,
    under_replicated: usize,
    leaderless: usize,
    moving: usize,
}

/// Without a quorum it has what the node knew last.
pub fn gather(cluster: &mut Cluster, asks_every_node: bool) -> Result<Status> {
    // It comes first, because it also brings the node's own metadata up to date.
    let (quorum, mut problems) = match cluster.describe_quorum() {
        Err(error) if error.is_retriable() && error.code().is_some() => {
            (None, vec![problems::no_quorum()])
        }
        quorum => (Some(quorum?), Vec::new()),
    };
    let described = cluster.describe_cluster()?;
    let partitions = all_partitions(cluster)?;
    let count = |is_counted: &dyn Fn(&MetadataResponsePartition) -> bool| {
        partitions
            .iter()
            .filter(|(_, state)| is_counted(state))
            .count()
    };
    let node = |node: &DescribeClusterBroker| {
        let id = node.broker_id;
        let (role, lag) = quorum.as_ref().and_then(|it| place_in(it, id)).unzip();
        let holds = |state: &MetadataResponsePartition| state.replica_nodes.contains(&id);
        Node {
            id,
            address: format!("{}:{}", node.host, node.port),
            rack: node.rack.clone(),
            is_up: !node.is_fenced,
            quorum_role: role,
            quorum_lag_entries: lag,
            leads: count(&|state| state.leader_id == id),
            replicas: count(&holds),
            out_of_sync: count(&|state| holds(state) && !state.isr_nodes.contains(&id)),
        }
    };
    let moves = cluster.reassignments()?;
    // A replica that a move is still filling is not missed.
    let under_replicated = Vec::from_iter(partitions.iter().filter(|(partition, state)| {
        state.isr_nodes.len() + moves.get(partition).map_or(0, Vec::len) < state.replica_nodes.len()
    }));
    let leaderless = count(&|state| state.leader_id.is_none());
    problems.extend(problems::of_nodes(&described.brokers, quorum.as_ref()));
    if leaderless > 0 {
        problems.extend(problems::leaderless(cluster)?);
    }
    problems.extend(problems::under_replicated(&under_replicated, &moves));
    if asks_every_node {
        problems.extend(problems::ask_nodes(
            cluster,
            &described.brokers,
            quorum.is_some(),
        ));
    }
    Ok(Status {
        quorum_leader: quorum.as_ref().map(|quorum| quorum.leader_id),
        nodes: described.brokers.iter().map(node).collect(),
        cluster_id: described.cluster_id,
        partitions: Counts {
            total: partitions.len(),
            under_replicated: under_replicated.len(),
            leaderless,
            moving: moves.len(),
        },
        problems,
    })
}

pub fn show(cluster: &mut Cluster, arguments: &Arguments, output: &mut Output) -> Result<()> {
    let status = gather(cluster, !arguments.quorum_only)?;
    let printed = match arguments.json {
        true => output.json(&status),
        false => print(&status, output),
    };
    // The verdict holds even for a reader that has seen enough, such as `head`.
    ensure!(status.quorum_leader.is_some(), "the quorum does not answer");
    ensure!(
        arguments.quorum_only || status.problems.is_empty(),
        "the cluster has {}",
        count(status.problems.len(), "problem")
    );
    printed
}

fn print(status: &Status, output: &mut Output) -> Result<()> {
    let row = |node: &Node| {
        vec![
            node.id.to_string(),
            node.address.clone(),
            cell(node.rack.as_ref()),
            if node.is_up { "up" } else { "down" }.into(),
            cell(node.quorum_role),
            cell(node.quorum_lag_entries),
            node.leads.to_string(),
            node.replicas.to_string(),
            node.out_of_sync.to_string(),
        ]
    };
    output.line(format_args!("Cluster {}", status.cluster_id))?;
    output.table(COLUMNS, &Vec::from_iter(status.nodes.iter().map(row)))?;
    let counts = &status.partitions;
    output.line(format_args!(
        "Partitions: {}, under-replicated: {}, without a leader: {}, moving: {}",
        counts.total, counts.under_replicated, counts.leaderless, counts.moving,
    ))?;
    Ok((status.problems.iter()).try_for_each(|problem| output.line(&problem.message))?)
}

/// The node's role, and how many entries it is behind.
fn place_in(quorum: &QuorumPartition, id: NodeId) -> Option<(&'static str, i64)> {
    let lag = |members: &[QuorumReplica]| {
        let member = members.iter().find(|member| member.replica_id == id)?;
        let end = member.log_end_offset.max(Offset::ZERO);
        Some(quorum.high_watermark.since(end).max(0))
    };
    match (lag(&quorum.observers), lag(&quorum.current_voters)) {
        (Some(lag), _) => Some(("learner", lag)),
        (_, lag) if id == quorum.leader_id => Some(("leader", lag?)),
        (_, lag) => Some(("voter", lag?)),
    }
}
