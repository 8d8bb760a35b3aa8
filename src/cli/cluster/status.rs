//! `skidway cluster status`.

use std::collections::BTreeMap;

use anyhow::Result;

use super::all_partitions;
use super::loss::awaited;
use crate::cli::output::{Output, joined};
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

/// Without a quorum it shows what the node knew last, and then fails.
pub fn show(cluster: &mut Cluster, output: &mut Output) -> Result<()> {
    let quorum = cluster.describe_quorum();
    let described = cluster.describe_cluster()?;
    let partitions = all_partitions(cluster)?;
    let count = |is_counted: &dyn Fn(&MetadataResponsePartition) -> bool| {
        partitions
            .iter()
            .filter(|(_, state)| is_counted(state))
            .count()
    };
    let row = |node: &DescribeClusterBroker| {
        let id = node.broker_id;
        let (role, lag) = quorum
            .as_ref()
            .ok()
            .and_then(|quorum| place_in(quorum, id))
            .unzip();
        let holds = |state: &MetadataResponsePartition| state.replica_nodes.contains(&id);
        vec![
            id.to_string(),
            format!("{}:{}", node.host, node.port),
            node.rack.clone().unwrap_or("-".into()),
            if node.is_fenced { "down" } else { "up" }.into(),
            role.unwrap_or("-").into(),
            lag.map_or("-".into(), |lag| lag.to_string()),
            count(&|state| state.leader_id == id).to_string(),
            count(&holds).to_string(),
            count(&|state| holds(state) && !state.isr_nodes.contains(&id)).to_string(),
        ]
    };
    let moves = cluster.reassignments()?;
    // A replica that a move is still filling is not missed.
    let under_replicated = partitions.iter().filter(|(partition, state)| {
        state.isr_nodes.len() + moves.get(partition).map_or(0, Vec::len) < state.replica_nodes.len()
    });
    let leaderless = count(&|state| state.leader_id.is_none());
    output.line(format_args!("Cluster {}", described.cluster_id))?;
    output.table(COLUMNS, &Vec::from_iter(described.brokers.iter().map(row)))?;
    output.line(format_args!(
        "Partitions: {}, under-replicated: {}, without a leader: {}, moving: {}",
        partitions.len(),
        under_replicated.count(),
        leaderless,
        moves.len(),
    ))?;
    if leaderless > 0 {
        name_leaderless(cluster, output)?;
    }
    quorum?;
    Ok(())
}

/// A line for each topic and each thing that its partitions wait for.
fn name_leaderless(cluster: &mut Cluster, output: &mut Output) -> Result<()> {
    let mut waiting = BTreeMap::<_, Vec<i32>>::new();
    for (partition, state) in cluster.describe_partitions(None)? {
        if state.leader_id.is_none() {
            let key = (joined(awaited(&state), " or "), partition.topic);
            waiting.entry(key).or_default().push(partition.partition);
        }
    }
    for ((nodes, topic), indexes) in waiting {
        let names = joined(indexes.iter().map(|index| format!("{topic}-{index}")), ", ");
        output.line(match nodes.is_empty() {
            true => format!(
                "No whole copy of {names}: see `skidway cluster accept-loss --topic {topic} --dry-run`"
            ),
            false => format!("Waiting for node {nodes}: {names}"),
        })?;
    }
    Ok(())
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
