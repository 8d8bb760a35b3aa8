//! `skidway cluster elect`: Kafka's `kafka-leader-election`, for preferred leaders.

use anyhow::{Result, ensure};
use serde::Serialize;

use crate::cli::output::{Output, cell, count, notice};
use crate::ids::NodeId;
use crate::tools::client::{Cluster, TopicPartition, check_code};

#[derive(clap::Args)]
pub struct Arguments {
    /// Only this topic's partitions [default: every topic's]
    #[arg(long)]
    topic: Option<String>,
    /// Only this partition of it
    #[arg(long, requires = "topic")]
    partition: Option<i32>,
    /// Show which leaders would change, and change none
    #[arg(long)]
    dry_run: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Election {
    #[serde(flatten)]
    partition: TopicPartition,
    old_leader: Option<NodeId>,
    preferred_leader: NodeId,
    /// Why it does not get the lead.
    error: Option<String>,
}

pub fn run(cluster: &mut Cluster, arguments: &Arguments, output: &mut Output) -> Result<()> {
    let mut elections = plan(cluster, arguments)?;
    let possible = elections.iter().filter(|it| it.error.is_none());
    let possible = Vec::from_iter(possible.map(|it| it.partition.clone()));
    if !arguments.dry_run && !possible.is_empty() {
        let mut failures = cluster.elect_preferred(&possible)?;
        for election in &mut elections {
            match failures.remove(&election.partition) {
                Some(error) if error.guarded_resource().is_some() => return Err(error.into()),
                Some(error) => election.error = Some(error.to_string()),
                None => {}
            }
        }
    }
    if arguments.json {
        output.json(&elections)?;
    } else if elections.is_empty() {
        output.line("Each partition has its preferred leader.")?;
    } else {
        let success = ["elected", "would be elected"][usize::from(arguments.dry_run)];
        let rows = elections.iter().map(|it| {
            vec![
                it.partition.topic.clone(),
                it.partition.partition.to_string(),
                cell(it.old_leader),
                it.preferred_leader.to_string(),
                it.error.as_deref().unwrap_or(success).into(),
            ]
        });
        let columns = ["TOPIC", "PARTITION", "LEADER", "PREFERRED", "RESULT"];
        output.table(&columns.map(|title| (title, 0)), &Vec::from_iter(rows))?;
    }
    output.flush()?;
    if elections.iter().any(|it| it.old_leader.is_none()) {
        notice("For a partition that has no copy in sync, see `skidway cluster accept-loss`.");
    }
    let failed = elections.iter().filter(|it| it.error.is_some()).count();
    ensure!(
        failed == 0,
        "the preferred replica cannot lead {}; try again once it is in sync",
        count(failed, "partition")
    );
    Ok(())
}

/// The partitions that their first replica does not lead.
fn plan(cluster: &mut Cluster, arguments: &Arguments) -> Result<Vec<Election>> {
    if let Some(name) = &arguments.topic {
        let topic = cluster.existing_topic(name)?;
        topic.partition(arguments.partition.unwrap_or(0))?;
    }
    let mut topics = cluster.all_topics()?;
    topics.retain(|name, _| arguments.topic.as_ref().is_none_or(|only| only == name));
    let mut elections = Vec::new();
    for (name, topic) in topics {
        check_code!(topic, "cannot describe topic '{name}'")?;
        for state in topic.partitions {
            if (arguments.partition).is_none_or(|only| only == state.partition_index)
                && let Some(&preferred) = state.replica_nodes.first()
                && preferred != state.leader_id
            {
                let is_behind = !state.isr_nodes.contains(&preferred);
                elections.push(Election {
                    partition: TopicPartition::new(&name, state.partition_index),
                    old_leader: Some(state.leader_id).filter(|id| id.is_some()),
                    preferred_leader: preferred,
                    error: is_behind.then(|| format!("node {preferred} is not in sync")),
                });
            }
        }
    }
    elections.sort_by(|one, other| one.partition.cmp(&other.partition));
    Ok(elections)
}
