//! `skidway groups --describe`. Our own columns come after Kafka's, so scripts keep working.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};

use super::{Arguments, available, json, share, streams};
use crate::cli::output::{Output, cell, joined, notice};
use crate::cli::time;
use crate::group::partition_for;
use crate::ids::{Offset, Timestamp};
use crate::metadata::OFFSETS_TOPIC;
use crate::tools::client::{
    Cluster, GroupDescription, GroupType, MemberDescription, OffsetSpec, TopicPartition,
};

/// Where Kafka's tool puts it, after the partition.
const EPOCH_COLUMN: usize = 3;

/// A group that does not exist fails the command, but only after the others are shown.
pub fn run(
    cluster: &mut Cluster,
    arguments: &Arguments,
    ids: &[String],
    output: &mut Output,
) -> Result<()> {
    ensure!(
        arguments.state.as_deref().is_none_or(<[_]>::is_empty),
        "with --describe, --state takes no value"
    );
    let (mut missing, mut objects) = (Vec::new(), Vec::new());
    for id in ids {
        match cluster.describe_group(id)? {
            Some(group) if arguments.json => objects.push(json::described(cluster, group)?),
            Some(group) => show(cluster, arguments, group, output)?,
            // It went after it was listed.
            None if arguments.all_groups => {}
            None => missing.push(format!("group '{id}' does not exist")),
        }
    }
    if arguments.json {
        output.json(&objects)?;
    }
    let missing = missing.join("; ");
    ensure!(
        missing.is_empty(),
        "{missing}; `skidway groups --list` shows those that do"
    );
    Ok(())
}

fn show(
    cluster: &mut Cluster,
    arguments: &Arguments,
    mut group: GroupDescription,
    output: &mut Output,
) -> Result<()> {
    let id = &group.id;
    group.members.sort_by(|left, right| left.id.cmp(&right.id));
    output.flush()?;
    let kind = match group.group_type {
        GroupType::Classic | GroupType::Consumer => "Consumer",
        GroupType::Share => "Share",
        GroupType::Streams => "Streams",
    };
    match group.state.as_str() {
        "Stable" => {}
        "Empty" => notice(format_args!("{kind} group '{id}' has no active members.")),
        "NotReady" => notice(format_args!(
            "Warning: {kind} group '{id}' lacks some of its topics."
        )),
        _ => notice(format_args!("Warning: {kind} group '{id}' is rebalancing.")),
    }
    output.end_line()?;
    let verbose = arguments.verbose;
    match (group.group_type, arguments.members) {
        _ if arguments.state.is_some() => state(cluster, &group, verbose, output),
        (GroupType::Share, true) => share::members(&group, verbose, output),
        (GroupType::Share, false) => share::offsets(cluster, id, verbose, output),
        (GroupType::Streams, true) => streams::members(&group, verbose, output),
        (_, true) => members(&group, verbose, output),
        (_, false) => offsets(cluster, &group, verbose, output),
    }
}

fn offsets(
    cluster: &mut Cluster,
    group: &GroupDescription,
    verbose: bool,
    output: &mut Output,
) -> Result<()> {
    let committed = cluster.commits(&group.id)?;
    let mut owners = BTreeMap::from_iter(committed.keys().map(|it| (it.clone(), None)));
    for member in &group.members {
        for partition in &member.partitions {
            owners.insert(partition.clone(), Some(member));
        }
    }
    let idle = group.members.iter().filter(|it| it.partitions.is_empty());
    let partitions = available(cluster, owners.keys().cloned().collect())?;
    let ends = cluster.list_offsets(&partitions, OffsetSpec::Latest)?;
    let home = offsets_partition(cluster, &group.id);

    let mut rows = Vec::new();
    let owned = owners
        .iter()
        .map(|(partition, &owner)| (Some(partition), owner));
    for (partition, owner) in owned.chain(idle.map(|member| (None, Some(member)))) {
        let commit = partition.and_then(|partition| committed.get(partition).copied());
        let (current, epoch) = commit.unzip();
        let end = partition.and_then(|partition| ends.get(partition).copied());
        let time_lag = match (partition, current, end) {
            (Some(partition), Some(current), Some(end)) => {
                time_lag(cluster, partition, current, end)
            }
            _ => None,
        };
        let mut row = vec![
            group.id.clone(),
            cell(partition.map(|partition| &partition.topic)),
            cell(partition.map(|partition| partition.partition)),
            cell(current),
            cell(end),
            cell(end.zip(current).map(|(end, current)| end.since(current))),
            cell(owner.map(|member| &member.id)),
            cell(owner.map(|member| &member.host)),
            cell(owner.map(|member| &member.client_id)),
            cell(time_lag.map(|lag| match lag {
                0 => "0s".into(),
                lag => time::format_duration(lag),
            })),
            cell(home),
        ];
        if verbose {
            row.insert(EPOCH_COLUMN, cell(epoch.filter(|epoch| epoch.is_some())));
        }
        rows.push(row);
    }
    let mut columns = vec![
        ("GROUP", 15),
        ("TOPIC", 15),
        ("PARTITION", 10),
        ("CURRENT-OFFSET", 15),
        ("LOG-END-OFFSET", 15),
        ("LAG", 15),
        ("CONSUMER-ID", 15),
        ("HOST", 15),
        ("CLIENT-ID", 15),
        ("TIME-LAG", 10),
        ("OFFSETS-PARTITION", 0),
    ];
    if verbose {
        columns.insert(EPOCH_COLUMN, ("LEADER-EPOCH", 15));
    }
    Ok(output.table(&columns, &rows)?)
}

/// In milliseconds, the age of the oldest record that the group has not read. Finding it takes the right to
/// read the topic, which the rest of the table does not.
pub fn time_lag(
    cluster: &mut Cluster,
    partition: &TopicPartition,
    current: Offset,
    end: Offset,
) -> Option<i64> {
    if current >= end {
        return Some(0);
    }
    match cluster.timestamp_at(partition, current) {
        Ok(Some(at @ Timestamp(0..))) => Some(time::now().since(at).max(1)),
        Ok(Some(_)) => None,
        Ok(None) => Some(0),
        Err(error) => {
            notice(format_args!("No lag in time for {partition}: {error}"));
            None
        }
    }
}

fn members(group: &GroupDescription, verbose: bool, output: &mut Output) -> Result<()> {
    let any = |test: fn(&MemberDescription) -> bool| group.members.iter().any(test);
    let has_static = any(|member| member.instance_id.is_some());
    let epochs = group.epochs.filter(|_| verbose);
    let is_mixed = epochs.is_some() && any(|it| it.is_classic) && any(|it| !it.is_classic);
    let mut columns = vec![("GROUP", 15), ("CONSUMER-ID", 15)];
    columns.extend(has_static.then_some(("GROUP-INSTANCE-ID", 17)));
    columns.extend([("HOST", 15), ("CLIENT-ID", 15), ("#PARTITIONS", 15)]);
    columns.extend(epochs.map(|_| ("CURRENT-EPOCH", 15)));
    columns.extend(verbose.then_some(("CURRENT-ASSIGNMENT", 0)));
    columns.extend(
        epochs
            .iter()
            .flat_map(|_| [("TARGET-EPOCH", 15), ("TARGET-ASSIGNMENT", 0)]),
    );
    columns.extend(is_mixed.then_some(("UPGRADED", 0)));
    let rows = group.members.iter().map(|member| {
        let mut row = vec![group.id.clone(), member.id.clone()];
        row.extend(has_static.then(|| cell(member.instance_id.as_ref())));
        row.extend([
            cell(Some(&member.host)),
            cell(Some(&member.client_id)),
            member.partitions.len().to_string(),
        ]);
        row.extend(epochs.map(|_| member.epoch.to_string()));
        row.extend(verbose.then(|| assignment(&member.partitions)));
        row.extend(
            (epochs.iter()).flat_map(|it| [it.target.to_string(), assignment(&member.target)]),
        );
        row.extend(is_mixed.then(|| (!member.is_classic).to_string()));
        row
    });
    Ok(output.table(&columns, &Vec::from_iter(rows))?)
}

fn state(
    cluster: &mut Cluster,
    group: &GroupDescription,
    verbose: bool,
    output: &mut Output,
) -> Result<()> {
    let coordinator = cluster.retry(|cluster| cluster.coordinator(&group.id))?;
    let mut columns = vec![
        ("GROUP", 15),
        ("COORDINATOR (ID)", 25),
        ("ASSIGNMENT-STRATEGY", 20),
        ("STATE", 20),
    ];
    let mut row = vec![
        group.id.clone(),
        format!("{}  ({coordinator})", cell(cluster.address(coordinator))),
        cell(Some(&group.assignor)),
        group.state.clone(),
    ];
    if let Some(epochs) = group.epochs.filter(|_| verbose) {
        columns.extend([("GROUP-EPOCH", 15), ("TARGET-ASSIGNMENT-EPOCH", 25)]);
        row.extend([epochs.group.to_string(), epochs.target.to_string()]);
    }
    columns.extend([("#MEMBERS", 15), ("OFFSETS-PARTITION", 0)]);
    row.extend([
        group.members.len().to_string(),
        cell(offsets_partition(cluster, &group.id)),
    ]);
    Ok(output.table(&columns, &[row])?)
}

/// `None` if the broker will not show us the offsets topic.
fn offsets_partition(cluster: &mut Cluster, group: &str) -> Option<i32> {
    let topic = cluster.topic(OFFSETS_TOPIC).ok()??;
    Some(partition_for(group, topic.leaders.len() as i32))
}

/// As in `orders:0,1;refunds:2`.
pub fn assignment(partitions: &[TopicPartition]) -> String {
    let mut partitions = partitions.to_vec();
    partitions.sort();
    let topics = partitions
        .chunk_by(|left, right| left.topic == right.topic)
        .map(|run| {
            let indexes = joined(run.iter().map(|one| one.partition), ",");
            format!("{}:{indexes}", run[0].topic)
        });
    cell(Some(joined(topics, ";")))
}
