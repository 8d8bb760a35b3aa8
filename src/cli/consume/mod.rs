//! `skidway consume`: Kafka's `kafka-console-consumer`.

mod format;
mod last;
mod selection;
mod session;
mod share;
mod template;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use regex_lite::Regex;

use super::connection::ConnectionArguments;
use super::deserializer::Deserializer;
use super::output::{Output, joined, notice};
use super::properties::{Properties, parse_property};
use super::time::{Bound, now, parse_bound, parse_moment};
use crate::ids::{Offset, Timestamp};
use crate::tools::client::{Cluster, OffsetSpec, Offsets, TopicPartition};
use format::RecordFormat;
use selection::Selection;
pub use selection::parse_pattern;
use session::Session;
use share::Sharing;
use template::Template;

#[derive(clap::Args)]
#[command(group(clap::ArgGroup::new("topics").required(true)))]
#[command(group(clap::ArgGroup::new("format").multiple(true).conflicts_with("json")))]
pub struct Arguments {
    /// A topic to read; may be a list, or be repeated
    #[arg(long, group = "topics", value_delimiter = ',')]
    topic: Vec<String>,
    /// Read every topic whose whole name matches this regular expression
    #[arg(long, alias = "whitelist", group = "topics", value_name = "REGEX")]
    #[arg(value_parser = parse_pattern, conflicts_with = "partition")]
    include: Option<Regex>,
    /// Start at the oldest record, instead of waiting for new ones
    #[arg(long, group = "start")]
    from_beginning: bool,
    /// Start at this offset: a number, earliest or latest
    #[arg(long, group = "start", value_parser = parse_offset, allow_negative_numbers = true)]
    offset: Option<Start>,
    /// Start at a time: a duration such as 24h, or a date (in UTC unless it has a zone)
    #[arg(long, group = "start", value_name = "TIME", value_parser = parse_moment)]
    since: Option<Timestamp>,
    /// Print the newest records, this many from all partitions together, and stop
    #[arg(long, group = "start", value_name = "COUNT", conflicts_with = "group")]
    last: Option<usize>,
    /// With --last, go on with new records
    #[arg(long, requires = "last")]
    #[arg(conflicts_with_all = ["until", "exit_at_end", "from_beginning", "offset", "since"])]
    follow: bool,
    /// Stop before this offset or time. Unless that is still to come, the start is the oldest record
    #[arg(long, value_name = "OFFSET|TIME", value_parser = parse_bound)]
    until: Option<Bound>,
    /// Read only this partition
    #[arg(long, value_parser = clap::value_parser!(i32).range(0..))]
    partition: Option<i32>,
    /// Join this group, start at its committed offsets if it has any, and commit what is printed
    #[arg(long, conflicts_with_all = ["partition", "offset"])]
    group: Option<String>,
    /// Read as a queue: --group is a share group, and each record is accepted once it is printed. A new
    /// share group starts at the end of the log, unless its share.auto.offset.reset says otherwise
    #[arg(long)]
    share: bool,
    /// How long the group waits for this member if it dies [default: 10000]
    #[arg(long, value_name = "MILLISECONDS")]
    session_timeout_ms: Option<u64>,
    /// Stop after this many records
    #[arg(long, value_name = "COUNT", allow_negative_numbers = true)]
    #[arg(value_parser = clap::value_parser!(i64).range(-1..))]
    max_messages: Option<i64>,
    /// With read_committed, leave out aborted transactions and stop before open ones
    /// [default: read_uncommitted]
    #[arg(long = "isolation-level", value_name = "LEVEL", value_parser = parse_isolation)]
    reads_committed: Option<bool>,
    /// Stop at the records that were the newest at the start
    #[arg(long)]
    exit_at_end: bool,
    /// Stop when no record has come for this long
    #[arg(long, value_name = "MILLISECONDS", allow_negative_numbers = true)]
    timeout_ms: Option<i64>,
    /// Print each record as one line of JSON, with its key, headers, place and time
    #[arg(long)]
    json: bool,
    /// Print each record by a pattern, such as '%t %p %o %k %s\n' for its topic, partition, offset,
    /// key and value. There are also %T and %d for its time, %h and %H{NAME} for its headers, %K
    /// and %S for sizes, %D for the delivery count, and {hex}, {base64} and {json} after %k and %s
    #[arg(long = "format", value_name = "PATTERN", value_parser = Template::parse)]
    #[arg(conflicts_with_all = ["json", "property", "formatter_config", "formatter"])]
    template: Option<Template>,
    /// What to print: print.timestamp, print.partition, print.offset, print.delivery, print.epoch,
    /// print.headers, print.key, print.value, key.separator, line.separator, headers.separator, null.literal,
    /// key.deserializer, value.deserializer, headers.deserializer
    #[arg(long, visible_alias = "formatter-property", group = "format")]
    #[arg(value_name = "NAME=VALUE", value_parser = parse_property)]
    property: Vec<(String, String)>,
    /// A file of those properties
    #[arg(long, group = "format", value_name = "FILE")]
    formatter_config: Option<PathBuf>,
    /// One of Kafka's own formatters, such as NoOpMessageFormatter
    #[arg(long, group = "format", value_name = "CLASS")]
    formatter: Option<String>,
    /// One of Kafka's own deserializers, such as LongDeserializer
    #[arg(long, group = "format", value_name = "CLASS", value_parser = Deserializer::of_class)]
    key_deserializer: Option<Deserializer>,
    /// The same for values
    #[arg(long, group = "format", value_name = "CLASS", value_parser = Deserializer::of_class)]
    value_deserializer: Option<Deserializer>,
    /// Go on after a record that a deserializer cannot read
    #[arg(long)]
    skip_message_on_error: bool,
    #[command(flatten)]
    connection: ConnectionArguments,
}

/// In Kafka's tool a negative number stands for no limit.
fn limited(number: Option<i64>) -> Option<u64> {
    number.and_then(|number| u64::try_from(number).ok())
}

impl Arguments {
    fn limit(&self) -> u64 {
        limited(self.max_messages).unwrap_or(u64::MAX)
    }

    fn patience(&self) -> Duration {
        limited(self.timeout_ms).map_or(Duration::MAX, Duration::from_millis)
    }
}

fn parse_group(arguments: &Arguments, client: &mut Properties) -> Result<Option<String>> {
    match (arguments.group.clone(), client.text("group.id")) {
        (Some(flag), Some(id)) if flag != id => {
            bail!("--group is '{flag}', but group.id is '{id}'")
        }
        (flag, id) => Ok(flag.or(id)),
    }
}

/// Where to begin in partitions that have no committed offset.
#[derive(Clone, Copy)]
enum Start {
    Spec(OffsetSpec),
    Offset(Offset),
    Last(usize),
    Nowhere,
}

fn parse_offset(text: &str) -> Result<Start, &'static str> {
    match (text.to_ascii_lowercase().as_str(), text.parse()) {
        ("earliest", _) => Ok(Start::Spec(OffsetSpec::Earliest)),
        ("latest", _) => Ok(Start::Spec(OffsetSpec::Latest)),
        (_, Ok(offset @ 0..)) => Ok(Start::Offset(Offset(offset))),
        _ => Err("expected earliest, latest, or a number from 0"),
    }
}

/// The value of `auto.offset.reset`, in Java's words or librdkafka's.
fn parse_reset(text: &str) -> Result<Start, &'static str> {
    match (text, text.strip_prefix("by_duration:")) {
        (_, Some(duration)) => Ok(Start::Spec(OffsetSpec::Time(parse_moment(duration)?))),
        ("earliest" | "smallest" | "beginning", _) => Ok(Start::Spec(OffsetSpec::Earliest)),
        ("latest" | "largest" | "end", _) => Ok(Start::Spec(OffsetSpec::Latest)),
        ("none" | "error", _) => Ok(Start::Nowhere),
        _ => Err("expected earliest, latest, none or by_duration:PT1H"),
    }
}

fn parse_isolation(text: &str) -> Result<bool, &'static str> {
    match text.to_ascii_lowercase().as_str() {
        "read_committed" => Ok(true),
        "read_uncommitted" => Ok(false),
        _ => Err("expected read_committed or read_uncommitted"),
    }
}

/// What the flags and the client properties ask for together.
struct Reading {
    selection: Selection,
    start: Start,
    group: Option<String>,
    session_timeout: Duration,
    commits: bool,
    reads_committed: bool,
    limit: u64,
    patience: Duration,
    exit_at_end: bool,
    until: Option<Bound>,
    /// It is a time that had not come at the start, and is waited for.
    awaited: Option<Timestamp>,
}

impl Reading {
    /// A flag wins over a property, which is then left to be named as having no effect.
    fn new(arguments: &Arguments, client: &mut Properties) -> Result<Self> {
        let awaited = match arguments.until {
            Some(Bound::Time(time)) if time > now() && !arguments.exit_at_end => Some(time),
            _ => None,
        };
        let is_in_order = match (arguments.offset, arguments.since, arguments.until) {
            (Some(Start::Offset(start)), _, Some(Bound::Offset(end))) => start <= end,
            (_, Some(start), Some(Bound::Time(end))) => start <= end,
            _ => true,
        };
        ensure!(
            is_in_order,
            "--until is before the start; a duration goes back from now, and a date without a zone is in UTC"
        );
        let start = match (arguments.offset, arguments.since) {
            (Some(start), _) => Some(start),
            (_, Some(time)) => Some(Start::Spec(OffsetSpec::Time(time))),
            _ if arguments.from_beginning => Some(Start::Spec(OffsetSpec::Earliest)),
            _ if arguments.last.is_some() => arguments.last.map(Start::Last),
            _ if arguments.until.is_some() && awaited.is_none() => {
                Some(Start::Spec(OffsetSpec::Earliest))
            }
            _ if arguments.partition.is_some() => None,
            _ => client.parsed("auto.offset.reset", parse_reset)?,
        };
        let group = match (arguments.partition, arguments.offset, arguments.last) {
            (None, None, None) => parse_group(arguments, client)?,
            _ => None,
        };
        let (mut session_timeout_ms, mut commits) = (arguments.session_timeout_ms, true);
        if group.is_some() {
            let in_properties = client.parsed("session.timeout.ms", str::parse)?;
            session_timeout_ms = session_timeout_ms.or(in_properties);
            commits = client.flag("enable.auto.commit")?.unwrap_or(true);
        }
        ensure!(
            group.is_some() || session_timeout_ms.is_none(),
            "--session-timeout-ms needs --group"
        );
        let selection = match arguments.include.clone() {
            Some(regex) => Selection::Pattern {
                regex,
                has_internal: client.flag("exclude.internal.topics")? == Some(false),
            },
            None => Selection::Topics {
                names: arguments.topic.iter().map(|it| it.trim().into()).collect(),
                only: arguments.partition,
            },
        };
        let isolation = client.parsed("isolation.level", parse_isolation)?;
        Ok(Self {
            selection,
            start: start.unwrap_or(Start::Spec(OffsetSpec::Latest)),
            group,
            session_timeout: Duration::from_millis(session_timeout_ms.unwrap_or(10_000)),
            commits,
            reads_committed: arguments.reads_committed.or(isolation).unwrap_or(false),
            limit: arguments.limit(),
            patience: arguments.patience(),
            exit_at_end: arguments.exit_at_end
                || arguments.until.is_some()
                || arguments.last.is_some() && !arguments.follow,
            until: arguments.until,
            awaited,
        })
    }

    /// Where reading would stop if it stopped now.
    fn ends(&self, cluster: &mut Cluster, partitions: &[TopicPartition]) -> Result<Offsets> {
        let spec = match self.until {
            Some(Bound::Time(time)) => OffsetSpec::Time(time),
            _ => OffsetSpec::Latest,
        };
        let mut ends = cluster.list_offsets(partitions, spec)?;
        if let Some(Bound::Offset(until)) = self.until {
            ends.values_mut().for_each(|end| *end = until.min(*end));
        }
        Ok(ends)
    }
}

impl Start {
    fn offsets(
        self,
        cluster: &mut Cluster,
        partitions: &[TopicPartition],
        ends: &Offsets,
    ) -> Result<Offsets> {
        match self {
            _ if partitions.is_empty() => Ok(Offsets::new()),
            Self::Spec(spec) => Ok(cluster.list_offsets(partitions, spec)?),
            Self::Offset(offset) => exact_offsets(cluster, partitions, offset),
            Self::Last(count) => last::starts(cluster, ends, count),
            Self::Nowhere => bail!(
                "auto.offset.reset is none, and there is no committed offset in {}",
                joined(partitions, ", ")
            ),
        }
    }
}

/// A partition that has not come so far is read from its end, provided that another has.
fn exact_offsets(
    cluster: &mut Cluster,
    partitions: &[TopicPartition],
    offset: Offset,
) -> Result<Offsets> {
    let ends = cluster.list_offsets(partitions, OffsetSpec::Latest)?;
    let furthest = ends.values().copied().max().unwrap_or_default();
    ensure!(
        offset <= furthest,
        "offset {offset} is beyond the end of the log, which is at {furthest}; `skidway topics --stats --by-partition` shows each partition's"
    );
    Ok(ends
        .into_iter()
        .map(|(partition, end)| (partition, offset.min(end)))
        .collect())
}

pub fn run(arguments: Arguments, output: &mut Output) -> Result<()> {
    let format = RecordFormat::new(&arguments)?;
    let mut client = arguments.connection.properties()?;
    let printed = if arguments.share {
        let sharing = Sharing::new(&arguments, &mut client)?;
        let cluster = Cluster::connect(&arguments.connection.options_with(client)?)?;
        sharing.run(cluster, &format, output)?
    } else {
        let reading = Reading::new(&arguments, &mut client)?;
        let mut cluster = Cluster::connect(&arguments.connection.options_with(client)?)?;
        cluster.reads_committed = reading.reads_committed;
        Session::new(&reading, cluster)?.run(&format, output)?
    };
    notice(format_args!("Processed a total of {printed} messages"));
    Ok(())
}
