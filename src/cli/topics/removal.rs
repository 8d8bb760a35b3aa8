//! `skidway topics --delete`, `--purge` and `--trim`. Each says what goes.

use anyhow::{Context, Result, ensure};
use serde::Serialize;

use super::Topics;
use crate::cli::output::{Output, cell, confirm, count, joined, notice};
use crate::cli::time::{Bound, now, parse_bound};
use crate::ids::Offset;
use crate::tools::client::{Cluster, ConfigResource, OffsetSpec, Offsets, TopicPartition};

const HARMLESS: [&str; 5] = ["create", "describe", "list", "alter", "stats"];

#[derive(clap::Args)]
#[group(skip)]
pub struct Arguments {
    /// With --trim, what to keep from: an offset, a duration such as 7d, or a date
    #[arg(long, value_name = "OFFSET|TIME", value_parser = parse_bound)]
    #[arg(conflicts_with_all = HARMLESS, conflicts_with_all = ["delete", "purge"])]
    before: Option<Bound>,
    /// With --purge or --trim, only these partitions
    #[arg(long, value_name = "N,...", value_delimiter = ',')]
    #[arg(conflicts_with_all = HARMLESS, conflicts_with = "delete")]
    partition: Vec<i32>,
    /// Show what would be deleted, and change nothing
    #[arg(long, conflicts_with_all = HARMLESS)]
    dry_run: bool,
    /// Purge or trim without asking
    #[arg(long)]
    force: bool,
}

#[derive(Serialize)]
struct Doomed<'a> {
    topic: &'a str,
    partitions: usize,
    /// `None` unless every partition told.
    records: Option<i64>,
}

/// As Kafka's tool, it does not ask, and prints nothing on standard output unless told to.
pub fn delete(
    cluster: &mut Cluster,
    topics: &Topics,
    arguments: &super::Arguments,
    output: &mut Output,
) -> Result<()> {
    let mut doomed = Vec::new();
    for (name, topic) in topics {
        // A topic is often deleted because it is broken, so nothing waits for a leader.
        let is_led = topic.partitions.iter().all(|it| it.leader_id.is_some());
        let partitions = topic.partitions.len();
        let wants_count = is_led && arguments.removal.dry_run;
        let records = wants_count.then(|| count_records(cluster, name).ok());
        doomed.push(Doomed {
            topic: name,
            partitions,
            records: records.flatten(),
        });
        if !arguments.removal.dry_run {
            cluster.delete_topic(name)?;
            let partitions = count(partitions, "partition");
            notice(format_args!("Deleted topic {name}, of {partitions}."));
        }
    }
    if arguments.json {
        output.json(&doomed)?;
    } else if arguments.removal.dry_run {
        let row = |it: &Doomed| vec![it.topic.into(), it.partitions.to_string(), cell(it.records)];
        let columns = [("TOPIC", 0), ("PARTITIONS", 0), ("RECORDS", 0)];
        output.table(&columns, &Vec::from_iter(doomed.iter().map(row)))?;
    }
    if arguments.removal.dry_run {
        output.flush()?;
        let topics = count(doomed.len(), "topic");
        notice(format_args!(
            "This is a dry run: {topics} would be deleted."
        ));
    }
    Ok(())
}

fn count_records(cluster: &mut Cluster, topic: &str) -> Result<i64> {
    let partitions = Vec::from_iter(cluster.existing_topic(topic)?.partitions());
    let starts = cluster.list_offsets(&partitions, OffsetSpec::Earliest)?;
    let ends = cluster.list_offsets(&partitions, OffsetSpec::Latest)?;
    Ok(partitions.iter().map(|it| ends[it].since(starts[it])).sum())
}

#[derive(Serialize)]
struct Cut {
    #[serde(flatten)]
    partition: TopicPartition,
    low_watermark: Offset,
    new_low_watermark: Offset,
    high_watermark: Offset,
    deleted_records: i64,
}

/// It deletes what it has shown, and nothing that was written since.
pub fn trim(
    cluster: &mut Cluster,
    topics: &Topics,
    arguments: &super::Arguments,
    output: &mut Output,
) -> Result<()> {
    output.is_a_plan = !arguments.removal.dry_run;
    let partitions = choose(cluster, topics, &arguments.removal.partition)?;
    let plan = plan(cluster, &partitions, arguments.removal.before)?;
    if arguments.json {
        output.json(&plan)?;
    } else {
        print(&plan, output)?;
    }
    output.flush()?;
    let cuts = plan.iter().filter(|cut| cut.deleted_records > 0);
    let mut pending =
        Offsets::from_iter(cuts.map(|cut| (cut.partition.clone(), cut.new_low_watermark)));
    let records: i64 = plan.iter().map(|cut| cut.deleted_records).sum();
    let [records, places] = [(records as usize, "record"), (pending.len(), "partition")]
        .map(|(number, noun)| count(number, noun));
    let what = format!("{records} of {places}");
    if pending.is_empty() {
        notice("There is no such record to delete.");
    } else if arguments.removal.dry_run {
        notice(format_args!("This is a dry run: {what} would be deleted."));
    } else {
        if !arguments.removal.force {
            confirm(format_args!("Delete {what} for good?"), output)?;
        }
        let deleted = cluster.delete_records(&mut pending);
        deleted.with_context(|| format!("not done in {}", joined(pending.keys(), ", ")))?;
        notice(format_args!("Deleted {what}."));
    }
    Ok(())
}

/// What a broker would refuse is refused here, before any other topic has lost its records.
fn choose(cluster: &mut Cluster, topics: &Topics, only: &[i32]) -> Result<Vec<TopicPartition>> {
    let mut partitions = Vec::new();
    for (name, topic) in topics {
        ensure!(
            !topic.is_internal,
            "topic '{name}' is internal, and the brokers need its records; name others, or add --exclude-internal"
        );
        // Reading settings takes a right that deleting does not.
        let configs = cluster.describe_configs(&ConfigResource::Topic(name.clone()));
        let policy = (configs.into_iter().flatten()).find(|it| it.name == "cleanup.policy");
        ensure!(
            policy.and_then(|it| it.value).as_deref() != Some("compact"),
            "topic '{name}' is only compacted, so its records cannot be deleted by offset; first run \
             `skidway configs --alter --topic {name} --add-config 'cleanup.policy=[compact,delete]'`, \
             which also makes its retention apply"
        );
        let topic = cluster.existing_topic(name)?;
        for &index in only {
            topic.partition(index)?;
        }
        let is_chosen = |it: &TopicPartition| only.is_empty() || only.contains(&it.partition);
        partitions.extend(topic.partitions().filter(is_chosen));
    }
    Ok(partitions)
}

fn plan(
    cluster: &mut Cluster,
    partitions: &[TopicPartition],
    before: Option<Bound>,
) -> Result<Vec<Cut>> {
    let starts = cluster.list_offsets(partitions, OffsetSpec::Earliest)?;
    let by_time = match before {
        Some(Bound::Time(time)) => {
            ensure!(
                time <= now(),
                "--before is in the future; a date without a zone is in UTC, and --purge deletes all"
            );
            cluster.list_offsets(partitions, OffsetSpec::Time(time))?
        }
        _ => Offsets::new(),
    };
    let ends = cluster.list_offsets(partitions, OffsetSpec::Latest)?;
    let cut = |partition: &TopicPartition| {
        let (low, high) = (starts[partition], ends[partition]);
        let wanted = match before {
            Some(Bound::Offset(offset)) => offset,
            Some(Bound::Time(_)) => by_time[partition].min(high),
            None => high,
        };
        ensure!(
            wanted <= high,
            "{partition} ends at offset {high}, before {wanted}; choose partitions with --partition, or use --purge"
        );
        Ok(Cut {
            partition: partition.clone(),
            low_watermark: low,
            new_low_watermark: wanted.max(low),
            high_watermark: high,
            deleted_records: wanted.max(low).since(low),
        })
    };
    partitions.iter().map(cut).collect()
}

fn print(plan: &[Cut], output: &mut Output) -> Result<()> {
    let rows = plan.iter().map(|cut| {
        vec![
            cut.partition.topic.clone(),
            cut.partition.partition.to_string(),
            cut.low_watermark.to_string(),
            cut.new_low_watermark.to_string(),
            cut.high_watermark.to_string(),
            cut.deleted_records.to_string(),
        ]
    });
    let columns = ["TOPIC", "PARTITION", "LOW", "NEW-LOW", "HIGH", "DELETED"];
    Ok(output.table(&columns.map(|title| (title, 0)), &Vec::from_iter(rows))?)
}
