//! `skidway cluster`: shows a cluster's nodes, and changes what they hold and which of them vote.

mod elect;
mod loss;
pub mod moves;
mod problems;
mod rebalance;
mod recover;
mod retire;
mod status;
mod versions;
mod wait;

use anyhow::{Result, ensure};

use super::connection::ConnectionArguments;
use super::output::{Output, joined};
use crate::ids::NodeId;
use crate::protocol::messages::MetadataResponsePartition;
use crate::tools::client::{Cluster, TopicPartition, check_code};

#[derive(clap::Args)]
#[command(mut_args(|argument| {
    let is_of_status = ["json", "quorum_only"].contains(&argument.get_id().as_str());
    argument.global(!is_of_status)
}))]
pub struct Arguments {
    #[command(subcommand)]
    action: Option<Action>,
    #[command(flatten)]
    status: status::Arguments,
    #[command(flatten)]
    connection: ConnectionArguments,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Show the nodes, the quorum and the partitions, and exit with 1 if something is wrong (the default)
    Status(status::Arguments),
    /// Wait until nothing is wrong, or until a node may be stopped
    Wait(wait::Arguments),
    /// Show the cluster's id
    #[command(visible_alias = "cluster-id")]
    Id {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Show the requests that each broker serves, and their versions
    ApiVersions {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Even out replicas, leaders, bytes and load over the running nodes now
    Rebalance(rebalance::Arguments),
    /// Move every replica off a node, and keep new ones off it
    Drain(retire::Drain),
    /// Take a node out of the cluster for good, with its replicas and its vote; it may be dead
    Retire(retire::Retire),
    /// Give one node's vote in the quorum to another; either may be left out
    #[group(required = true)]
    ReplaceVoter {
        /// The voter that is to lose its vote
        #[arg(long, value_name = "NODE")]
        remove: Option<NodeId>,
        /// The running node that is to vote
        #[arg(long, value_name = "NODE")]
        add: Option<NodeId>,
    },
    /// Forget a node that is drained and stopped, and has no vote
    Remove { node: NodeId },
    /// Give a leader to partitions that have no whole copy, and give up the records that it lacks
    AcceptLoss(loss::Arguments),
    /// Rebuild the quorum when most voters are gone for good. Run it on one stopped survivor, with
    /// that node's arguments for `serve`, while the other survivors run
    Recover(Box<recover::Arguments>),
    /// Give partitions back to their preferred leaders, which are their first replicas
    Elect(elect::Arguments),
}

pub fn run(arguments: Arguments, output: &mut Output) -> Result<()> {
    let (connection, status) = (arguments.connection, arguments.status);
    ensure!(
        arguments.action.is_none() || !(status.json || status.quorum_only),
        "put --json or --quorum-only after the subcommand"
    );
    match arguments.action.unwrap_or(Action::Status(status)) {
        // Neither needs a node that answers.
        Action::Recover(arguments) => recover::run(*arguments, output),
        Action::Wait(arguments) => wait::run(connection.options()?, &arguments, output),
        action => act(&mut connection.connect()?, action, output),
    }
}

fn act(cluster: &mut Cluster, action: Action, output: &mut Output) -> Result<()> {
    match action {
        Action::Recover(_) | Action::Wait(_) => unreachable!("they run without a connection"),
        Action::Status(arguments) => status::show(cluster, &arguments, output),
        Action::Id { json } => match cluster.describe_cluster()?.cluster_id {
            id if json => output.json(&serde_json::json!({"cluster_id": id})),
            id => Ok(output.line(format_args!("Cluster ID: {id}"))?),
        },
        Action::ApiVersions { json } => versions::show(cluster, json, output),
        Action::Rebalance(arguments) => rebalance::run(cluster, arguments, output),
        Action::Drain(arguments) => retire::drain(cluster, arguments, output),
        Action::Retire(arguments) => retire::retire(cluster, arguments, output),
        Action::ReplaceVoter { remove, add } => replace_voter(cluster, remove, add, output),
        Action::AcceptLoss(arguments) => loss::accept(cluster, &arguments, output),
        Action::Elect(arguments) => elect::run(cluster, &arguments, output),
        Action::Remove { node } => {
            cluster.unregister(node)?;
            Ok(output.line(format_args!("Removed node {node}."))?)
        }
    }
}

fn voters(cluster: &mut Cluster) -> Result<Vec<NodeId>> {
    let voters = cluster.describe_quorum()?.current_voters;
    Ok(voters.iter().map(|voter| voter.replica_id).collect())
}

/// The new voter comes first, so that the quorum is never smaller than it was.
fn replace_voter(
    cluster: &mut Cluster,
    remove: Option<NodeId>,
    add: Option<NodeId>,
    output: &mut Output,
) -> Result<()> {
    ensure!(remove != add, "--remove and --add name the same node");
    if let Some(node) = remove {
        let voters = voters(cluster)?;
        ensure!(
            voters.contains(&node),
            "node {node} is not among the voters {voters:?}"
        );
    }
    for (node, is_voter, verb) in [(add, true, "now votes"), (remove, false, "no longer votes")] {
        if let Some(node) = node {
            cluster.set_voter(node, is_voter)?;
            output.line(format_args!("Node {node} {verb}."))?;
            output.flush()?;
        }
    }
    Ok(output.line(format_args!(
        "The voters are {}. A new node can join with --voters {}",
        joined(voters(cluster)?, ", "),
        joined(cluster.voter_addresses()?, ",")
    ))?)
}

/// In an order that takes from every topic alike, so that any part of it is a fair sample.
fn all_partitions(
    cluster: &mut Cluster,
) -> Result<Vec<(TopicPartition, MetadataResponsePartition)>> {
    let mut all = Vec::new();
    for (name, topic) in cluster.all_topics()? {
        check_code!(topic, "cannot describe topic '{name}'")?;
        let count = topic.partitions.len() as i64;
        for state in topic.partitions {
            let partition = TopicPartition::new(&name, state.partition_index);
            let rank = (i64::from(state.partition_index) << 24) / count;
            if !state.replica_nodes.is_empty() {
                all.push(((rank, partition), state));
            }
        }
    }
    all.sort_by(|left, right| left.0.cmp(&right.0));
    let unranked = |((_, partition), state)| (partition, state);
    Ok(all.into_iter().map(unranked).collect())
}
