//! `skidway consume`: Kafka's `kafka-console-consumer`.

mod format;
mod session;

use anyhow::{Context, Result, ensure};

use super::configs::parse_setting;
use super::connection::ConnectionArguments;
use super::output::{Output, notice};
use super::time::parse_moment;
use crate::client::{Cluster, Offsets, Place, TopicPartition};
use format::RecordFormat;
use session::Session;

#[derive(clap::Args)]
pub struct Arguments {
    /// The topic to read
    #[arg(long)]
    topic: String,
    /// Start at the oldest record, instead of waiting for new ones
    #[arg(long, group = "start")]
    from_beginning: bool,
    /// Start at this offset: a number, earliest or latest
    #[arg(long, group = "start", value_parser = parse_offset, allow_negative_numbers = true)]
    offset: Option<Start>,
    /// Start at a time: a duration such as 24h, or a date (in UTC unless it has a zone)
    #[arg(long, group = "start", value_name = "TIME", value_parser = parse_moment)]
    since: Option<i64>,
    /// Read only this partition
    #[arg(long, value_parser = clap::value_parser!(i32).range(0..))]
    partition: Option<i32>,
    /// Join this group, start at its committed offsets if it has any, and commit what is printed
    #[arg(long, conflicts_with_all = ["partition", "offset"])]
    group: Option<String>,
    /// How long the group waits for this member if it dies
    #[arg(
        long,
        value_name = "MILLISECONDS",
        default_value_t = 10_000,
        requires = "group"
    )]
    session_timeout_ms: u64,
    /// Stop after this many records
    #[arg(long, value_name = "COUNT")]
    max_messages: Option<u64>,
    /// With read_committed, leave out aborted transactions and stop before open ones
    #[arg(long, value_name = "LEVEL", value_parser = ["read_uncommitted", "read_committed"], default_value = "read_uncommitted")]
    isolation_level: String,
    /// Stop at the records that were the newest at the start
    #[arg(long)]
    exit_at_end: bool,
    /// Stop when no record has come for this long
    #[arg(long, value_name = "MILLISECONDS")]
    timeout_ms: Option<u64>,
    /// Print each record as one line of JSON, with its key, headers, place and time
    #[arg(long, conflicts_with = "property")]
    json: bool,
    /// What to print: print.timestamp, print.partition, print.offset, print.headers, print.key,
    /// print.value, key.separator, headers.separator, null.literal
    #[arg(long, visible_alias = "formatter-property", value_name = "NAME=VALUE", value_parser = parse_setting)]
    property: Vec<(String, String)>,
    #[command(flatten)]
    connection: ConnectionArguments,
}

#[derive(Clone, Copy)]
enum Start {
    Place(Place),
    Offset(i64),
}

fn parse_offset(text: &str) -> Result<Start, &'static str> {
    match (text, text.parse()) {
        ("earliest", _) => Ok(Start::Place(Place::Earliest)),
        ("latest", _) => Ok(Start::Place(Place::Latest)),
        (_, Ok(offset @ 0..)) => Ok(Start::Offset(offset)),
        _ => Err("expected earliest, latest, or a number from 0"),
    }
}

impl Arguments {
    /// Where to begin in partitions that have no committed offset.
    fn start_offsets(
        &self,
        cluster: &mut Cluster,
        partitions: &[TopicPartition],
    ) -> Result<Offsets> {
        let place = match (self.offset, self.since) {
            (Some(Start::Offset(offset)), _) => return exact_offsets(cluster, partitions, offset),
            (Some(Start::Place(place)), _) => place,
            (None, Some(time)) => Place::Time(time),
            (None, None) if self.from_beginning => Place::Earliest,
            (None, None) => Place::Latest,
        };
        Ok(cluster.list_offsets(partitions, place)?)
    }
}

/// A partition that has not come so far is read from its end, provided that another has.
fn exact_offsets(
    cluster: &mut Cluster,
    partitions: &[TopicPartition],
    offset: i64,
) -> Result<Offsets> {
    let ends = cluster.list_offsets(partitions, Place::Latest)?;
    let furthest = ends.values().copied().max().unwrap_or(0);
    ensure!(
        offset <= furthest,
        "offset {offset} is beyond the end of the log, which is at {furthest}"
    );
    Ok(ends
        .into_iter()
        .map(|(partition, end)| (partition, offset.min(end)))
        .collect())
}

pub fn run(arguments: Arguments, output: &mut Output) -> Result<()> {
    let name = &arguments.topic;
    let format = RecordFormat::new(name, arguments.json, &arguments.property)?;
    let mut cluster = arguments.connection.connect()?;
    cluster.reads_committed = arguments.isolation_level == "read_committed";
    let topic = cluster
        .topic(name)?
        .with_context(|| format!("topic '{name}' does not exist"))?;
    if let Some(partition) = arguments.partition {
        let last = topic.leaders.len() - 1;
        ensure!(
            partition as usize <= last,
            "topic '{name}' has partitions 0 to {last}, not {partition}"
        );
    }
    let printed = Session::new(&arguments, cluster, &topic)?.run(&format, output)?;
    notice(format_args!("Processed a total of {printed} messages"));
    Ok(())
}
