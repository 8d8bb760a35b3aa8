//! `skidway cluster rebalance`.

use std::collections::BTreeSet;

use anyhow::Result;

use super::moves::{self, Pace};
use crate::cli::output::{Output, count};
use crate::metadata::balance::{Goal, Plan};
use crate::server::skidway_admin::moves::Unpin;
use crate::tools::client::Cluster;

#[derive(clap::Args)]
#[group(skip)]
pub struct Arguments {
    /// Move only this topic's replicas; may be repeated
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    topic: Vec<String>,
    /// Also move partitions that were assigned by hand, and let the cluster move them from now on
    #[arg(long)]
    unpin: bool,
    #[command(flatten)]
    pace: Pace,
}

pub fn run(cluster: &mut Cluster, arguments: Arguments, output: &mut Output) -> Result<()> {
    let Arguments { topic, unpin, pace } = arguments;
    let topics = BTreeSet::from_iter(topic);
    let goal = Goal::Even {
        topics: topics.clone(),
        unpins: unpin,
    };
    if pace.dry_run {
        let plan = moves::plan(cluster, &goal)?;
        if pace.json {
            return output.json(&plan);
        }
        moves::show(&plan, output)?;
        return tell_of_pins(&plan, output);
    } else if unpin {
        // A topic that is misspelt must change nothing.
        moves::plan(cluster, &goal)?;
        cluster.ask_any(&Unpin(topics.clone()))?;
    }
    let plan = moves::carry_out(cluster, &goal, &pace, output)?;
    cluster.elect_preferred_leaders(&topics)?;
    tell_of_pins(&plan, output)?;
    Ok(output.line(match (plan.pinned_partitions, topics.len()) {
        (0, 0) => "The cluster is balanced.",
        (0, 1) => "The topic is balanced.",
        (0, _) => "The topics are balanced.",
        _ => "Nothing else is left to move.",
    })?)
}

fn tell_of_pins(plan: &Plan, output: &mut Output) -> Result<()> {
    if plan.pinned_partitions > 0 {
        let partitions = count(plan.pinned_partitions, "partition");
        output.line(format_args!(
            "Left as assigned by hand: {partitions}. To move those too, add --unpin."
        ))?;
    }
    Ok(())
}
