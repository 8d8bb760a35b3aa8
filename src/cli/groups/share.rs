//! The views and actions in which a share group differs from the others.

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::describe::assignment;
use super::{Arguments, available};
use crate::cli::output::{Output, cell};
use crate::tools::client::{Cluster, GroupDescription, OffsetSpec, Offsets, TopicPartition};

fn ends<'a>(
    cluster: &mut Cluster,
    partitions: impl Iterator<Item = &'a TopicPartition>,
) -> Result<Offsets> {
    let partitions = available(cluster, partitions.cloned().collect())?;
    Ok(cluster.list_offsets(&partitions, OffsetSpec::Latest)?)
}

pub fn offsets(
    cluster: &mut Cluster,
    group: &str,
    verbose: bool,
    output: &mut Output,
) -> Result<()> {
    let offsets = cluster.share_offsets(group)?;
    let ends = ends(cluster, offsets.keys())?;
    let mut columns = vec![("GROUP", 15), ("TOPIC", 15), ("PARTITION", 10)];
    columns.extend(verbose.then_some(("LEADER-EPOCH", 13)));
    columns.extend([("START-OFFSET", 13), ("LAG", 13), ("LOG-END-OFFSET", 0)]);
    let rows = offsets.iter().map(|(partition, it)| {
        let mut row = vec![
            group.into(),
            partition.topic.clone(),
            partition.partition.to_string(),
        ];
        row.extend(verbose.then(|| cell(it.leader_epoch)));
        row.extend([cell(it.start), cell(it.lag), cell(ends.get(partition))]);
        row
    });
    Ok(output.table(&columns, &Vec::from_iter(rows))?)
}

pub fn offsets_as_json(cluster: &mut Cluster, group: &str) -> Result<Vec<Value>> {
    let offsets = cluster.share_offsets(group)?;
    let ends = ends(cluster, offsets.keys())?;
    let objects = offsets.iter().map(|(partition, it)| {
        json!({
            "topic": partition.topic,
            "partition": partition.partition,
            "start_offset": it.start,
            "leader_epoch": it.leader_epoch,
            "log_end_offset": ends.get(partition),
            "lag": it.lag,
        })
    });
    Ok(objects.collect())
}

pub fn members(group: &GroupDescription, verbose: bool, output: &mut Output) -> Result<()> {
    let mut columns = vec![
        ("GROUP", 15),
        ("CONSUMER-ID", 15),
        ("HOST", 15),
        ("CLIENT-ID", 15),
        ("#PARTITIONS", 12),
    ];
    columns.extend(verbose.then_some(("MEMBER-EPOCH", 13)));
    columns.push(("ASSIGNMENT", 0));
    let rows = group.members.iter().map(|member| {
        let names = [&group.id, &member.id, &member.host, &member.client_id];
        let mut row = Vec::from(names.map(|name| cell(Some(name))));
        row.push(member.partitions.len().to_string());
        row.extend(verbose.then(|| member.epoch.to_string()));
        row.push(assignment(&member.partitions));
        row
    });
    Ok(output.table(&columns, &Vec::from_iter(rows))?)
}

pub fn delete_offsets(
    cluster: &mut Cluster,
    group: &str,
    arguments: &Arguments,
    output: &mut Output,
) -> Result<()> {
    let mut topics = Vec::from_iter(arguments.topic.iter().map(String::as_str));
    ensure!(
        !topics.iter().any(|topic| topic.contains(':')),
        "'{group}' is a share group, whose offsets are deleted in whole topics: leave out the partitions"
    );
    topics.sort_unstable();
    topics.dedup();
    let outcomes = cluster.delete_start_offsets(group, &topics)?;
    let rows = outcomes
        .iter()
        .map(|(topic, &code)| vec![topic.clone(), super::status(code)]);
    output.end_line()?;
    output.table(&[("TOPIC", 15), ("STATUS", 15)], &Vec::from_iter(rows))?;
    let failed = outcomes.values().any(|code| code.is_error());
    ensure!(!failed, "some offsets of group '{group}' were not deleted");
    Ok(())
}
