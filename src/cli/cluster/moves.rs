//! `skidway cluster rebalance` and `drain`. Either may be interrupted and run again.

use std::num::NonZeroUsize;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, ensure};

use super::all_partitions;
use crate::cli::output::{Output, joined};
use crate::ids::NodeId;
use crate::metadata::balance::{self, Racks};
use crate::tools::client::{Cluster, TopicPartition};

const POLL_INTERVAL: Duration = Duration::from_millis(100);
const REMINDER_INTERVAL: Duration = Duration::from_secs(10);

#[derive(clap::Args)]
pub struct Pace {
    /// Print the moves, and make none
    #[arg(long)]
    dry_run: bool,
    /// How many partitions are copied at once
    #[arg(long, value_name = "N", default_value = "20")]
    at_once: NonZeroUsize,
}

fn running_nodes(cluster: &mut Cluster) -> Result<Racks> {
    let nodes = cluster.describe_cluster()?.brokers.into_iter();
    let running = nodes.filter(|node| !node.is_fenced);
    Ok(running.map(|node| (node.broker_id, node.rack)).collect())
}

pub fn rebalance(cluster: &mut Cluster, pace: &Pace, output: &mut Output) -> Result<()> {
    let racks = running_nodes(cluster)?;
    carry_out(cluster, pace, output, |_, layout| {
        balance::rebalance(layout, &racks);
        Ok(())
    })?;
    if !pace.dry_run {
        cluster.elect_preferred_leaders()?;
        output.line("The cluster is balanced.")?;
    }
    Ok(())
}

pub fn drain(cluster: &mut Cluster, node: NodeId, pace: &Pace, output: &mut Output) -> Result<()> {
    let nodes = cluster.describe_cluster()?.brokers;
    let is_known = nodes.iter().any(|known| known.broker_id == node);
    ensure!(is_known, "the cluster has no node {node}");
    let mut racks = running_nodes(cluster)?;
    racks.remove(&node);
    let plan = |names: &[TopicPartition], layout: &mut [Vec<NodeId>]| {
        balance::drain(layout, &racks, node).map_err(|position| {
            anyhow!(
                "every other running node holds {} already; add a node, or give it fewer replicas",
                names[position]
            )
        })
    };
    // A topic that is created meanwhile may get a replica there.
    while carry_out(cluster, pace, output, plan)? > 0 {}
    if !pace.dry_run {
        output.line(format_args!(
            "Node {node} holds no replica. Stop it before new topics are placed on it, \
             then run `skidway cluster remove {node}`."
        ))?;
    }
    Ok(())
}

/// Returns how many partitions it has moved.
fn carry_out(
    cluster: &mut Cluster,
    pace: &Pace,
    output: &mut Output,
    plan: impl Fn(&[TopicPartition], &mut [Vec<NodeId>]) -> Result<()>,
) -> Result<usize> {
    if !pace.dry_run {
        // While a partition moves, its replicas are those that it has and those that it will have.
        follow(cluster, &[], pace, output)?;
    }
    let partitions = all_partitions(cluster)?.into_iter();
    let (names, before): (Vec<_>, Vec<_>) = partitions
        .map(|(name, state)| (name, state.replica_nodes))
        .unzip();
    let mut after = before.clone();
    plan(&names, &mut after)?;
    let mut moves = Vec::new();
    for ((name, before), after) in names.into_iter().zip(before).zip(after) {
        if before != after {
            output.line(format_args!(
                "{name}: {} -> {}",
                joined(&before, ","),
                joined(&after, ",")
            ))?;
            moves.push((name, after));
        }
    }
    if pace.dry_run {
        output.line(format_args!("{} partition(s) would change.", moves.len()))?;
        return Ok(0);
    }
    follow(cluster, &moves, pace, output)?;
    Ok(moves.len())
}

/// Begins the moves a few at a time, and returns when none is under way.
fn follow(
    cluster: &mut Cluster,
    moves: &[(TopicPartition, Vec<NodeId>)],
    pace: &Pace,
    output: &mut Output,
) -> Result<()> {
    let mut waiting = moves;
    let mut last_told = (0, Instant::now());
    loop {
        let under_way = cluster.reassignments()?.len();
        let left = under_way + waiting.len();
        if left != last_told.0 || last_told.1.elapsed() >= REMINDER_INTERVAL {
            last_told = (left, Instant::now());
            output.line(match moves.len() {
                0 => format!("Waiting for {left} earlier move(s)."),
                count => format!("Moved {} of {count}.", count.saturating_sub(left)),
            })?;
            output.flush()?;
        }
        let room = pace.at_once.get().saturating_sub(under_way);
        let (next, rest) = waiting.split_at(room.min(waiting.len()));
        waiting = rest;
        match next {
            _ if left == 0 => return Ok(()),
            [] => std::thread::sleep(POLL_INTERVAL),
            next => cluster.reassign(next)?,
        }
    }
}
