//! `skidway cluster drain` and `retire`. Each step does nothing if it is done already.

use anyhow::{Result, bail, ensure};
use serde::Serialize;

use super::moves::{self, NO_PLACE, Pace};
use crate::cli::output::Output;
use crate::ids::NodeId;
use crate::metadata::balance::{Goal, NodeShare, Obstacle, Plan};
use crate::server::skidway_admin::moves::{Cordon, Uncordon};
use crate::tools::client::Cluster;

/// A smaller quorum stops when one voter does.
const SAFE_VOTER_COUNT: usize = 3;

#[derive(clap::Args)]
#[group(skip)]
pub struct Drain {
    node: NodeId,
    /// Let the node take replicas again
    #[arg(long, conflicts_with_all = ["dry_run", "at_once", "throttle"])]
    undo: bool,
    #[command(flatten)]
    pace: Pace,
}

#[derive(clap::Args)]
#[group(skip)]
pub struct Retire {
    #[command(flatten)]
    drain: Drain,
    /// The node that gets its vote [default: a running one, in the rack with the fewest voters]
    #[arg(long, value_name = "NODE", conflicts_with = "undo")]
    vote_to: Option<NodeId>,
    /// Go on if no node can take its vote, although fewer than three voters are left
    #[arg(long, conflicts_with_all = ["undo", "vote_to"])]
    fewer_voters: bool,
}

#[derive(Serialize)]
struct DryRun<'a> {
    #[serde(flatten)]
    plan: &'a Plan,
    loses_vote: bool,
    vote_to: Option<NodeId>,
}

fn cordon(cluster: &mut Cluster, node: NodeId, retires: bool, validate_only: bool) -> Result<bool> {
    Ok(cluster.ask_any(&Cordon {
        node,
        retires,
        validate_only,
    })?)
}

fn undo(cluster: &mut Cluster, node: NodeId, output: &mut Output) -> Result<()> {
    Ok(output.line(match cluster.ask_any(&Uncordon(node))? {
        true => format!(
            "Node {node} takes replicas again. The cluster gives it its share, or `skidway cluster \
             rebalance` does so now. A vote comes back with `skidway cluster replace-voter`."
        ),
        false => format!("Node {node} was neither drained nor retired."),
    })?)
}

fn empty(cluster: &mut Cluster, goal: &Goal, pace: &Pace, output: &mut Output) -> Result<Plan> {
    let plan = moves::carry_out(cluster, goal, pace, output)?;
    check_all(&plan)?;
    Ok(plan)
}

fn check_all(plan: &Plan) -> Result<()> {
    moves::check(plan, NO_PLACE)?;
    moves::check(plan, &[Obstacle::Leaderless, Obstacle::Damaged])
}

pub fn drain(cluster: &mut Cluster, arguments: Drain, output: &mut Output) -> Result<()> {
    let Drain { node, pace, .. } = &arguments;
    if arguments.undo {
        return undo(cluster, *node, output);
    }
    let goal = Goal::Drain(vec![*node]);
    let plan = moves::plan(cluster, &goal)?;
    if pace.dry_run {
        match pace.json {
            true => output.json(&plan)?,
            false => moves::show(&plan, output)?,
        }
        return check_all(&plan);
    }
    moves::check(&plan, NO_PLACE)?;
    let is_cordoned = cordon(cluster, *node, false, false)?;
    empty(cluster, &goal, pace, output)?;
    Ok(output.line(match is_cordoned {
        true => format!(
            "Node {node} holds no replica, and takes none until `skidway cluster drain {node} --undo`."
        ),
        false => format!(
            "Node {node} holds no replica. Stop it before new topics are placed on it, \
             then run `skidway cluster remove {node}`."
        ),
    })?)
}

pub fn retire(cluster: &mut Cluster, arguments: Retire, output: &mut Output) -> Result<()> {
    let Drain { node, pace, .. } = &arguments.drain;
    if arguments.drain.undo {
        return undo(cluster, *node, output);
    }
    let goal = Goal::Retire(vec![*node]);
    let plan = moves::plan(cluster, &goal)?;
    let voters = super::voters(cluster)?;
    let loses_vote = voters.contains(node);
    let heir = loses_vote.then(|| heir(&arguments, &plan, &voters));
    if pace.dry_run {
        let vote_to = heir.as_ref().and_then(|heir| *heir.as_ref().ok()?);
        if pace.json {
            output.json(&DryRun {
                plan: &plan,
                loses_vote,
                vote_to,
            })?;
        } else {
            moves::show(&plan, output)?;
            vote_to.map_or(Ok(()), |to| {
                output.line(format_args!("Node {to} would take its vote."))
            })?;
        }
        return check_all(&plan).and(heir.transpose().map(drop));
    }
    cordon(cluster, *node, true, true)?;
    moves::check(&plan, NO_PLACE)?;
    let heir = heir.transpose()?.flatten();

    cordon(cluster, *node, true, false)?;
    if loses_vote {
        super::replace_voter(cluster, Some(*node), heir, output)?;
    }
    let plan = empty(cluster, &goal, pace, output)?;
    if (plan.nodes.iter()).any(|it| it.node == *node && it.is_running) {
        return Ok(output.line(format_args!(
            "Node {node} is retired: it holds no replica and has no vote. Stop it, and the cluster forgets it."
        ))?);
    }
    cluster.unregister(*node)?;
    Ok(output.line(format_args!(
        "Node {node} is retired, and the cluster has forgotten it."
    ))?)
}

/// The node that takes a retiring voter's place, if one must.
fn heir(arguments: &Retire, plan: &Plan, voters: &[NodeId]) -> Result<Option<NodeId>> {
    let node = arguments.drain.node;
    let is_fit = |it: &&NodeShare| it.is_running && !it.is_cordoned && !voters.contains(&it.node);
    let fit = plan.nodes.iter().filter(is_fit);
    if let Some(chosen) = arguments.vote_to {
        ensure!(
            chosen != node && (voters.contains(&chosen) || fit.clone().any(|it| it.node == chosen)),
            "node {chosen} cannot take the vote: it must run, and be neither drained nor retired"
        );
        return Ok(Some(chosen));
    } else if voters.len().is_multiple_of(2) {
        // So it is after an earlier run has added one, and an even number bears no more failures.
        return Ok(None);
    }
    let voters_in_rack = |of: &&NodeShare| {
        let staying = (plan.nodes.iter()).filter(|it| it.node != node && voters.contains(&it.node));
        staying
            .filter(|it| it.rack.is_some() && it.rack == of.rack)
            .count()
    };
    match fit.min_by_key(voters_in_rack) {
        Some(heir) => Ok(Some(heir.node)),
        None if voters.len() == 1 => {
            bail!("no running node can take the only vote; add a node first")
        }
        None if voters.len() > SAFE_VOTER_COUNT || arguments.fewer_voters => Ok(None),
        None => bail!(
            "no running node can take the vote of node {node}, and with two voters the cluster \
             stops when one does; add a node first, or add --fewer-voters"
        ),
    }
}
