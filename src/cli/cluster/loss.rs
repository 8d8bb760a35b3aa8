//! `skidway cluster accept-loss`: gives a leader to a partition that has no whole copy running.

use anyhow::{Result, bail, ensure};

use crate::cli::output::{Output, count, joined};
use crate::ids::NodeId;
use crate::tools::client::{Cluster, PartitionDescription, TopicPartition};

#[derive(clap::Args)]
pub struct Arguments {
    /// The topic whose partitions without a leader are to get one
    #[arg(long)]
    topic: String,
    /// Only this partition. It is needed for one whose whole copy is on a node that may come back
    #[arg(long, value_parser = clap::value_parser!(i32).range(0..))]
    partition: Option<i32>,
    /// Say what would be given up, and change nothing
    #[arg(long)]
    dry_run: bool,
}

/// The nodes whose return gives a partition without a leader one. With none, the partition waits
/// for an operator.
pub fn awaited(state: &PartitionDescription) -> Vec<NodeId> {
    let eligible = state.eligible_leader_replicas.as_deref();
    let eligible = eligible.filter(|nodes| !nodes.is_empty());
    let eligible = (eligible.or(state.last_known_elr.as_deref())).unwrap_or_default();
    let is_running = |node| !state.offline_replicas.contains(node);
    // One that runs and does not lead waits to be compared with the others.
    match eligible.iter().any(is_running) && !state.offline_replicas.is_empty() {
        true => state.offline_replicas.clone(),
        false => eligible.to_vec(),
    }
}

pub fn accept(cluster: &mut Cluster, arguments: &Arguments, output: &mut Output) -> Result<()> {
    let name = &arguments.topic;
    let topic = cluster.existing_topic(name)?;
    let mut partitions = cluster.describe_partitions(Some(name))?;
    if let Some(index) = arguments.partition {
        let only = topic.partition(index)?;
        partitions.retain(|partition, _| *partition == only);
    }
    partitions.retain(|_, state| state.leader_id.is_none());
    if partitions.is_empty() {
        return Ok(output.line("No such partition lacks a leader, so there is no loss to accept.")?);
    }
    output.is_a_plan = !arguments.dry_run;
    let mut left = 0;
    for (partition, state) in &partitions {
        if let Err(error) = accept_one(cluster, arguments, partition, state, output) {
            output.line(format_args!("{partition} stays without a leader: {error}."))?;
            left += 1;
        }
    }
    if arguments.dry_run {
        output.line("This was a dry run: nothing has changed.")?;
    }
    ensure!(left == 0, "no leader for {}", count(left, "partition"));
    Ok(())
}

fn accept_one(
    cluster: &mut Cluster,
    arguments: &Arguments,
    partition: &TopicPartition,
    state: &PartitionDescription,
    output: &mut Output,
) -> Result<()> {
    let awaited = joined(awaited(state), " or ");
    let replicas = state.replica_nodes.iter();
    let running = replicas.filter(|node| !state.offline_replicas.contains(node));
    let running = joined(running, " or ");
    if running.is_empty() {
        let replicas = joined(&state.replica_nodes, " or ");
        bail!(
            "no replica is running; start node {replicas}, with an empty disk if its own is gone"
        );
    } else if !awaited.is_empty() && arguments.partition.is_none() {
        bail!(
            "it gets one when node {awaited} comes back; to give up that copy, add --partition {}",
            partition.partition
        );
    }
    output.line(format_args!(
        "{partition} goes on from the copy on node {running}. Every acknowledged record that this \
         copy lacks is lost for good, and new records take its offset. An empty copy loses them all."
    ))?;
    if !awaited.is_empty() {
        output.line(format_args!(
            "Node {awaited} may still hold those records, and deletes them if it comes back."
        ))?;
    }
    if !arguments.dry_run {
        output.flush()?;
        cluster.elect_uncleanly(partition)?;
        let leader = cluster.retry(|cluster| cluster.leader(partition))?;
        output.line(format_args!("Node {leader} now leads {partition}."))?;
    }
    Ok(())
}
