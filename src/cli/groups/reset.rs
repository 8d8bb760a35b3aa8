//! `skidway groups --reset-offsets`.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::ArgGroup;
use serde_json::json;

use super::{available, offsets_file};
use crate::cli::output::{Output, notice};
use crate::cli::time::parse_moment;
use crate::ids::{Offset, Timestamp};
use crate::tools::client::{Cluster, Generation, GroupType, OffsetSpec, Offsets, TopicPartition};

#[derive(clap::Args)]
#[group(id = "reset", conflicts_with_all = ["list", "describe", "delete", "delete_offsets"])]
#[command(
    group(ArgGroup::new("target")),
    next_help_heading = "Resetting offsets"
)]
pub struct Arguments {
    /// To the oldest record
    #[arg(long, group = "target")]
    to_earliest: bool,
    /// To the end of the log
    #[arg(long, group = "target")]
    to_latest: bool,
    /// To where they are; to the end of the log where there is none
    #[arg(long, group = "target")]
    to_current: bool,
    /// To this offset
    #[arg(
        long,
        group = "target",
        value_name = "OFFSET",
        allow_negative_numbers = true
    )]
    to_offset: Option<Offset>,
    /// Forward by this many records, or back if it is negative
    #[arg(
        long,
        group = "target",
        value_name = "COUNT",
        allow_negative_numbers = true
    )]
    shift_by: Option<i64>,
    /// To a date, such as 2026-01-31T08:00:00.000 (in UTC unless it has a zone)
    #[arg(long, group = "target", value_name = "DATE", value_parser = parse_moment)]
    to_datetime: Option<Timestamp>,
    /// To this long ago, such as 24h or PT24H
    #[arg(long, group = "target", value_name = "DURATION", value_parser = parse_moment)]
    by_duration: Option<Timestamp>,
    /// To the offsets in a file that --export wrote
    #[arg(long, group = "target", value_name = "FILE")]
    from_file: Option<PathBuf>,
    /// The group is a share group. Needed only for one that does not exist yet
    #[arg(long, conflicts_with = "all_groups")]
    share: bool,
    /// Commit the new offsets
    #[arg(long)]
    execute: bool,
    /// Only show the plan (the default)
    #[arg(long, conflicts_with = "execute")]
    dry_run: bool,
    /// Print the plan as CSV
    #[arg(long)]
    export: bool,
}

pub fn run(
    cluster: &mut Cluster,
    selection: &super::Arguments,
    groups: &[String],
    partitions: &[TopicPartition],
    output: &mut Output,
) -> Result<()> {
    let arguments = &selection.reset;
    ensure!(
        selection.all_topics || !partitions.is_empty() || arguments.from_file.is_some(),
        "--reset-offsets needs --topic or --all-topics"
    );
    let read = |path: &PathBuf| {
        offsets_file::read(cluster, path, groups, partitions)
            .with_context(|| format!("cannot use {}", path.display()))
    };
    let mut in_file = arguments.from_file.as_ref().map(read).transpose()?;
    // Every plan is made before any is carried out, so a mistake changes nothing.
    let (mut plans, mut share_groups) = (BTreeMap::new(), BTreeSet::new());
    for group in groups {
        let is_share = check_group(cluster, group, arguments.share)?;
        share_groups.extend(is_share.then_some(group));
        let wanted = match &mut in_file {
            Some(plans) => plans.remove(group).unwrap_or_default(),
            None => plan(cluster, arguments, (group, is_share), partitions)?,
        };
        ensure!(
            !wanted.is_empty() || selection.all_groups,
            "there are no offsets to reset for group '{group}'"
        );
        plans.insert(group, within_logs(cluster, wanted)?);
    }
    if arguments.execute {
        for (group, offsets) in plans.iter().filter(|plan| !plan.1.is_empty()) {
            match share_groups.contains(group) {
                true => cluster.set_start_offsets(group, offsets)?,
                false => cluster.commit_offsets(group, &Generation::NONE, offsets)?,
            }
        }
    } else if !arguments.dry_run {
        notice("This is a dry run: add --execute to commit these offsets.");
    }
    if selection.json {
        let rows = plans.iter().flat_map(|(group, offsets)| {
            offsets.iter().map(move |(it, offset)| {
                json!({"group": group, "topic": it.topic, "partition": it.partition, "new_offset": offset})
            })
        });
        return output.json(&Vec::from_iter(rows));
    }
    let rows = plans.iter().flat_map(|(&group, offsets)| {
        offsets.iter().map(move |(partition, offset)| {
            vec![
                group.clone(),
                partition.topic.clone(),
                partition.partition.to_string(),
                offset.to_string(),
            ]
        })
    });
    if arguments.export {
        for row in rows {
            offsets_file::write_row(&row[usize::from(selection.group.len() == 1)..], output)?;
        }
        return Ok(());
    }
    output.end_line()?;
    let columns = [
        ("GROUP", 15),
        ("TOPIC", 15),
        ("PARTITION", 10),
        ("NEW-OFFSET", 0),
    ];
    Ok(output.table(&columns, &Vec::from_iter(rows))?)
}

/// Returns whether it is a share group, or is to become one.
fn check_group(cluster: &mut Cluster, id: &str, as_share: bool) -> Result<bool> {
    let Some(group) = cluster.describe_group(id)? else {
        return Ok(as_share);
    };
    let is_share = group.group_type == GroupType::Share;
    ensure!(
        is_share || !as_share,
        "group '{id}' exists, and is not a share group"
    );
    ensure!(
        group.state == "Empty",
        "group '{id}' is {}: stop its members before resetting its offsets",
        group.state
    );
    Ok(is_share)
}

/// With no `partitions`, plans for those in which the group has offsets.
fn plan(
    cluster: &mut Cluster,
    arguments: &Arguments,
    (group, is_share): (&str, bool),
    partitions: &[TopicPartition],
) -> Result<Offsets> {
    let committed = match is_share {
        true => cluster.start_offsets(group)?,
        false => cluster.committed_offsets(group)?,
    };
    let mut partitions = partitions.to_vec();
    if partitions.is_empty() {
        partitions = available(cluster, committed.keys().cloned().collect())?;
        for left_out in committed
            .keys()
            .filter(|one| partitions.binary_search(one).is_err())
        {
            notice(format_args!(
                "Leaving out {left_out}, which is deleted or has no leader."
            ));
        }
    }
    let spec = match arguments.to_datetime.or(arguments.by_duration) {
        Some(time) => OffsetSpec::Time(time),
        None if arguments.to_earliest => OffsetSpec::Earliest,
        None => OffsetSpec::Latest,
    };
    let mut offsets = cluster.list_offsets(&partitions, spec)?;
    for (partition, offset) in &mut offsets {
        let current = committed.get(partition).copied();
        if let Some(shift) = arguments.shift_by {
            let current = current.with_context(|| {
                format!("group '{group}' has no offset in {partition} to shift")
            })?;
            *offset = current.saturating_add(shift);
        } else if let Some(chosen) = arguments
            .to_offset
            .or(current.filter(|_| arguments.to_current))
        {
            *offset = chosen;
        }
    }
    Ok(offsets)
}

fn within_logs(cluster: &mut Cluster, mut offsets: Offsets) -> Result<Offsets> {
    let partitions = Vec::from_iter(offsets.keys().cloned());
    let starts = cluster.list_offsets(&partitions, OffsetSpec::Earliest)?;
    let ends = cluster.list_offsets(&partitions, OffsetSpec::Latest)?;
    for (partition, offset) in &mut offsets {
        let nearest = (*offset).min(ends[partition]).max(starts[partition]);
        if nearest != *offset {
            notice(format_args!(
                "{partition} has no offset {offset}: using {nearest}."
            ));
            *offset = nearest;
        }
    }
    Ok(offsets)
}
