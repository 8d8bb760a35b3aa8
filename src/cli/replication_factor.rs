//! `skidway topics --alter --replication-factor`.

use anyhow::Result;

use super::cluster::moves::{self, NO_PLACE, Pace};
use super::output::Output;
use crate::metadata::balance::{Goal, Obstacle};
use crate::tools::client::Cluster;

/// Returns once every partition of the topic has that many replicas.
pub fn change(cluster: &mut Cluster, topic: &str, factor: i16, output: &mut Output) -> Result<()> {
    let goal = Goal::Resize {
        topic: topic.into(),
        factor: factor.max(0) as usize,
    };
    moves::check(&moves::plan(cluster, &goal)?, NO_PLACE)?;
    let plan = moves::carry_out(cluster, &goal, &Pace::ALL_AT_ONCE, output)?;
    moves::check(&plan, NO_PLACE)?;
    moves::check(&plan, &[Obstacle::Leaderless])?;
    Ok(output.line(format_args!(
        "The replication factor of {topic} is {factor}."
    ))?)
}
