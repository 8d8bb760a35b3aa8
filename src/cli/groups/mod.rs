//! `skidway groups`: Kafka's `kafka-consumer-groups`, for share groups and Streams groups too.

mod describe;
mod json;
mod offsets_file;
mod reset;
mod share;
mod streams;

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use clap::ArgGroup;

use super::connection::ConnectionArguments;
use super::output::{Output, notice};
use crate::group::Pattern;
use crate::protocol::ErrorCode;
use crate::tools::client::{Cluster, GroupType, TopicPartition};

const STATES: [&str; 8] = [
    "Stable",
    "Empty",
    "PreparingRebalance",
    "CompletingRebalance",
    "Assigning",
    "Reconciling",
    "NotReady",
    "Dead",
];

#[derive(clap::Args)]
#[command(group(ArgGroup::new("action").required(true)))]
#[command(group(ArgGroup::new("groups").conflicts_with("list")))]
#[command(group(ArgGroup::new("view").conflicts_with_all(["delete", "reset_offsets", "delete_offsets"])))]
#[command(group(ArgGroup::new("topics").conflicts_with_all(["list", "describe", "delete"])))]
pub struct Arguments {
    /// Show the groups' names
    #[arg(long, group = "action")]
    list: bool,
    /// Show a group's offsets and lag, members or state
    #[arg(long, group = "action", requires = "groups")]
    describe: bool,
    /// Delete a group that has no members, with its offsets
    #[arg(long, group = "action", requires = "groups")]
    delete: bool,
    /// Move the offsets of a group that has no members. Only shows the plan without --execute
    #[arg(long, group = "action", requires_all = ["groups", "target"])]
    reset_offsets: bool,
    /// Delete a group's offsets of topics that it no longer reads
    #[arg(long, group = "action", requires_all = ["groups", "topic"])]
    delete_offsets: bool,

    /// Say whether this is a regular expression that a consumer may subscribe to
    #[arg(long, group = "action", value_name = "REGEX")]
    #[arg(conflicts_with_all = ["groups", "view", "topics", "types", "verbose", "reset"])]
    validate_regex: Option<String>,

    /// A group's id; may be repeated
    #[arg(long, group = "groups")]
    group: Vec<String>,
    /// Every group
    #[arg(long, group = "groups")]
    all_groups: bool,
    /// Describe the offsets (the default)
    #[arg(long, group = "view", conflicts_with = "list")]
    offsets: bool,
    /// Describe the members
    #[arg(long, group = "view", conflicts_with = "list")]
    members: bool,
    /// Show the state. With --list and a value, list only groups in those states
    #[arg(long, group = "view", num_args = 0..=1, value_delimiter = ',', ignore_case = true)]
    #[arg(value_parser = STATES)]
    state: Option<Vec<String>>,
    /// With --list, show the type. With a value, list only groups of those types
    #[arg(long = "type", value_name = "TYPE", num_args = 0..=1, value_delimiter = ',', ignore_case = true)]
    #[arg(value_parser = ["Classic", "Consumer", "Share", "Streams"], conflicts_with = "groups")]
    types: Option<Vec<String>>,
    /// Also show epochs, and with --members each member's partitions
    #[arg(long, conflicts_with_all = ["list", "delete", "reset_offsets", "delete_offsets"])]
    verbose: bool,
    /// A topic, or some of its partitions as in orders:0,2; may be repeated
    #[arg(long, group = "topics", value_name = "TOPIC[:PARTITIONS]")]
    topic: Vec<String>,
    /// Every topic for which the group has offsets
    #[arg(long, group = "topics", conflicts_with = "delete_offsets")]
    all_topics: bool,
    /// How long to wait for an answer, and to retry [default: 30000]
    #[arg(long, value_name = "MILLISECONDS", value_parser = clap::value_parser!(u32).range(1..))]
    timeout: Option<u32>,
    /// Print JSON
    #[arg(long, conflicts_with_all = ["delete", "delete_offsets", "validate_regex", "export"])]
    json: bool,
    #[command(flatten)]
    connection: ConnectionArguments,
    #[command(flatten)]
    reset: reset::Arguments,
}

pub fn run(arguments: Arguments, output: &mut Output) -> Result<()> {
    if let Some(regex) = &arguments.validate_regex {
        return Ok(output.line(match Pattern::compile(regex) {
            Ok(_) => format!("The regular expression `{regex}` is valid."),
            Err(refusal) => {
                let reason = refusal.message.rsplit(": ").next().unwrap_or_default();
                format!("The regular expression `{regex}` is invalid: {reason}")
            }
        })?);
    }
    let mut options = arguments.connection.options()?;
    if let Some(timeout) = arguments.timeout {
        options.request_timeout = Duration::from_millis(timeout.into());
        options.retry_timeout = options.request_timeout;
        options.connect_timeout = options.connect_timeout.min(options.request_timeout);
    }
    let mut cluster = Cluster::connect(&options)?;
    if arguments.list {
        return list(&mut cluster, &arguments, output);
    }
    let mut groups = BTreeSet::from_iter(arguments.group.iter().cloned());
    if arguments.all_groups {
        groups.extend(
            cluster
                .list_groups()?
                .into_iter()
                .map(|group| group.group_id),
        );
    }
    let groups = Vec::from_iter(groups);
    if arguments.delete {
        return delete(&mut cluster, &groups, output);
    } else if arguments.describe {
        return describe::run(&mut cluster, &arguments, &groups, output);
    }
    // A broker refuses a request that names a partition twice.
    let mut partitions = BTreeSet::new();
    for selection in &arguments.topic {
        partitions.extend(selected_partitions(&mut cluster, selection)?);
    }
    let partitions = Vec::from_iter(partitions);
    if arguments.reset_offsets {
        return reset::run(&mut cluster, &arguments, &groups, &partitions, output);
    }
    for group in &groups {
        let described = cluster.describe_group(group)?;
        match described.map(|it| it.group_type) {
            Some(GroupType::Share) => {
                share::delete_offsets(&mut cluster, group, &arguments, output)?
            }
            _ => delete_offsets(&mut cluster, group, &partitions, output)?,
        }
    }
    Ok(())
}

fn list(cluster: &mut Cluster, arguments: &Arguments, output: &mut Output) -> Result<()> {
    let (types, states) = (arguments.types.as_deref(), arguments.state.as_deref());
    let mut groups = cluster.list_groups()?.into_iter();
    if types.is_none() && states.is_none() && !arguments.json {
        return Ok(groups.try_for_each(|group| output.line(group.group_id))?);
    }
    let passes = |filter: Option<&[String]>, name: &str| {
        let wanted = filter.unwrap_or_default();
        wanted.is_empty() || wanted.iter().any(|one| one.eq_ignore_ascii_case(name))
    };
    let groups =
        groups.filter(|it| passes(types, &it.group_type) && passes(states, &it.group_state));
    if arguments.json {
        return output.json(&Vec::from_iter(groups.map(json::listed)));
    }
    let mut columns = vec![("GROUP", 25)];
    columns.extend(types.map(|_| ("TYPE", 20)));
    columns.extend(states.map(|_| ("STATE", 20)));
    let rows = groups.map(|mut group| {
        // Brokers send "classic", and Kafka's tool prints "Classic".
        if let Some(initial) = group.group_type.get_mut(..1) {
            initial.make_ascii_uppercase();
        }
        let mut row = vec![group.group_id];
        row.extend(types.map(|_| group.group_type));
        row.extend(states.map(|_| group.group_state));
        row
    });
    Ok(output.table(&columns, &Vec::from_iter(rows))?)
}

fn delete(cluster: &mut Cluster, groups: &[String], output: &mut Output) -> Result<()> {
    let (mut deleted, mut failures) = (Vec::new(), Vec::new());
    for group in groups {
        match cluster.delete_group(group) {
            Ok(()) => deleted.push(format!("'{group}'")),
            Err(error) => {
                let failure = format!("cannot delete group '{group}'");
                failures.push(anyhow::Error::new(error).context(failure));
            }
        }
    }
    let mut written = Ok(());
    if !deleted.is_empty() {
        let deleted = deleted.join(", ");
        written = output.line(format_args!(
            "Deletion of requested consumer groups ({deleted}) was successful."
        ));
    }
    let last = failures.pop();
    (failures.iter()).for_each(|failure| notice(format_args!("skidway: {failure:#}")));
    last.map_or_else(|| Ok(written?), Err)
}

fn delete_offsets(
    cluster: &mut Cluster,
    group: &str,
    partitions: &[TopicPartition],
    output: &mut Output,
) -> Result<()> {
    let outcomes = cluster.delete_offsets(group, partitions)?;
    let failed = outcomes.values().any(|code| code.is_error());
    if !failed {
        output.line(format_args!(
            "Request succeeded for deleting offsets from group {group}."
        ))?;
    }
    let rows = outcomes.into_iter().map(|(partition, code)| {
        vec![
            partition.topic,
            partition.partition.to_string(),
            status(code),
        ]
    });
    output.end_line()?;
    output.table(
        &[("TOPIC", 15), ("PARTITION", 10), ("STATUS", 15)],
        &Vec::from_iter(rows),
    )?;
    ensure!(!failed, "some offsets of group '{group}' were not deleted");
    Ok(())
}

fn status(code: ErrorCode) -> String {
    match code.is_error() {
        true => format!("Error: {code}"),
        false => "Successful".into(),
    }
}

/// The partitions that `TOPIC` or `TOPIC:0,1` names, all of which must exist.
fn selected_partitions(cluster: &mut Cluster, selection: &str) -> Result<Vec<TopicPartition>> {
    let (name, numbers) = selection
        .split_once(':')
        .map_or((selection, None), |split| (split.0, Some(split.1)));
    let topic = cluster.existing_topic(name)?;
    let Some(numbers) = numbers else {
        return Ok(topic.partitions().collect());
    };
    let last = topic.leaders.len() as i32 - 1;
    let partition = |number: &str| match number.trim().parse() {
        Ok(number) if (0..=last).contains(&number) => Ok(TopicPartition::new(name, number)),
        _ => bail!("topic '{name}' has partitions 0 to {last}, not '{number}'"),
    };
    numbers.split(',').map(partition).collect()
}

/// Those of `partitions` that exist and have a leader. Offsets can outlive their topic.
fn available(
    cluster: &mut Cluster,
    partitions: Vec<TopicPartition>,
) -> Result<Vec<TopicPartition>> {
    let mut found = Vec::new();
    for same_topic in partitions.chunk_by(|left, right| left.topic == right.topic) {
        let leaders = cluster
            .topic(&same_topic[0].topic)?
            .map_or(Vec::new(), |topic| topic.leaders);
        let led = |partition: &&TopicPartition| {
            leaders
                .get(partition.partition as usize)
                .is_some_and(|leader| leader.is_some())
        };
        found.extend(same_topic.iter().filter(led).cloned());
    }
    Ok(found)
}
