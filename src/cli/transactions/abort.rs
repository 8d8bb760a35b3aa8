//! `skidway transactions abort`.

use std::time::Duration;

use anyhow::{Result, bail, ensure};
use clap::ArgGroup;

use super::{ONGOING, existing, hanging, producers};
use crate::cli::output::{Output, notice};
use crate::ids::Offset;
use crate::tools::client::{Cluster, Transactions};

#[derive(clap::Args)]
#[command(group(ArgGroup::new("which").required(true)))]
pub struct Arguments {
    /// Abort this id's open transaction in all its partitions, and fence its producer
    #[arg(long, group = "which", value_name = "ID", alias = "transactionalId")]
    #[arg(conflicts_with_all = ["partition", "start_offset"])]
    transactional_id: Option<String>,
    /// The topic of a hanging transaction, as find-hanging shows it
    #[arg(long, group = "which", requires_all = ["partition", "start_offset"])]
    topic: Option<String>,
    /// Its partition
    #[arg(long)]
    partition: Option<i32>,
    /// Its first offset
    #[arg(long, value_name = "OFFSET")]
    start_offset: Option<Offset>,
    /// Show what would be aborted, and change nothing
    #[arg(long)]
    dry_run: bool,
}

pub fn run(
    cluster: &mut Cluster,
    arguments: &Arguments,
    json: bool,
    output: &mut Output,
) -> Result<()> {
    output.is_a_plan = !arguments.dry_run;
    match &arguments.transactional_id {
        Some(id) => by_id(cluster, id, arguments.dry_run, json, output)?,
        None => by_offset(cluster, arguments, json, output)?,
    }
    notice(match arguments.dry_run {
        true => "This is a dry run: readers with read_committed would never get its records.",
        false => "Aborted: readers with read_committed go on, and never get its records.",
    });
    Ok(())
}

fn by_id(
    cluster: &mut Cluster,
    id: &str,
    dry_run: bool,
    json: bool,
    output: &mut Output,
) -> Result<()> {
    let transaction = existing(cluster, id)?;
    let state = &transaction.state;
    ensure!(
        state == ONGOING,
        "transactional id '{id}' is in the state {state}, so it has no transaction to abort"
    );
    let timeout = Duration::from_millis(transaction.timeout_ms.max(1) as u64);
    super::print(&[transaction], json, output)?;
    output.flush()?;
    if !dry_run {
        Transactions::begin(cluster, id, timeout)?;
    }
    Ok(())
}

fn by_offset(
    cluster: &mut Cluster,
    arguments: &Arguments,
    json: bool,
    output: &mut Output,
) -> Result<()> {
    let topic = arguments.topic.as_deref().unwrap_or_default();
    let partitions = producers::partitions_of(cluster, topic, arguments.partition)?;
    let (partition, start) = (&partitions[0], arguments.start_offset.unwrap_or_default());
    let mut found = producers::of(cluster, &partitions)?;
    found.retain(|it| it.transaction_start_offset == Some(start));
    // Its coordinator could still commit it in the other partitions.
    if let [known, ..] = &hanging::retain(cluster, &mut found)?[..] {
        bail!(
            "the transaction at offset {start} of {partition} is not hanging, and aborting only a \
             part would tear it; abort it whole with --transactional-id '{}'",
            known.transactional_id
        );
    }
    let [producer] = &found[..] else {
        bail!(
            "no open transaction starts at offset {start} of {partition}; \
             `skidway transactions describe-producers --topic {topic}` shows those that are open"
        );
    };
    producers::print(&found, json, output)?;
    output.flush()?;
    if !arguments.dry_run {
        cluster.write_abort_marker(partition, &producer.state)?;
    }
    Ok(())
}
