//! `skidway topics`: Kafka's `kafka-topics`.

mod describe;
mod removal;
mod stats;

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail, ensure};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use clap::ArgGroup;
use regex_lite::Regex;
use uuid::Uuid;

use super::configs::parse_setting;
use super::output::{Output, notice};
use super::zookeeper::ConnectionOrZooKeeper;
use crate::ids::NodeId;
use crate::protocol::ErrorCode;
use crate::protocol::messages::*;
use crate::tools::client::{self, Cluster};

/// What only --create, --alter and --describe take.
const OF_OTHER_ACTIONS: [&str; 6] = [
    "topic_id",
    "partitions",
    "replication_factor",
    "replica_assignment",
    "config",
    "if_not_exists",
];

#[derive(clap::Args)]
#[command(group(ArgGroup::new("action").required(true)))]
#[command(group(ArgGroup::new("counts").args(["partitions", "replication_factor"]).multiple(true)))]
pub struct Arguments {
    /// Create a topic
    #[arg(long, group = "action", requires = "topic")]
    create: bool,
    /// Show topics' partitions, replicas and settings
    #[arg(long, group = "action")]
    describe: bool,
    /// Show topics' names
    #[arg(long, group = "action")]
    list: bool,
    /// Raise topics' partition count, or change their replication factor
    #[arg(long, group = "action", requires_all = ["topic", "counts"])]
    alter: bool,
    /// Delete topics
    #[arg(long, group = "action", requires = "topic")]
    delete: bool,
    /// Show topics' sizes, watermarks and rates
    #[arg(long, group = "action", conflicts_with_all = OF_OTHER_ACTIONS)]
    stats: bool,
    /// Delete all of topics' records, and keep the topics
    #[arg(long, group = "action", requires = "topic", conflicts_with_all = OF_OTHER_ACTIONS)]
    purge: bool,
    /// Delete the records before an offset or a time
    #[arg(long, group = "action", requires_all = ["topic", "before"])]
    #[arg(conflicts_with_all = OF_OTHER_ACTIONS)]
    trim: bool,

    /// A topic's name; except with --create, also a list of names or a regular expression
    #[arg(long)]
    topic: Option<String>,
    /// With --describe, the topic that has this id, whatever --topic says
    #[arg(long, value_name = "ID", value_parser = parse_topic_id, allow_hyphen_values = true)]
    #[arg(conflicts_with_all = ["create", "list", "alter", "delete"])]
    topic_id: Option<Uuid>,
    /// The number of partitions [default: the broker's num.partitions]
    #[arg(long, value_name = "COUNT", value_parser = clap::value_parser!(i32).range(1..))]
    #[arg(allow_negative_numbers = true, conflicts_with_all = ["describe", "list", "delete"])]
    partitions: Option<i32>,
    /// The copies of each partition [default: the broker's default.replication.factor]
    #[arg(long, value_name = "COUNT", value_parser = clap::value_parser!(i16).range(1..))]
    #[arg(allow_negative_numbers = true, conflicts_with_all = ["describe", "list", "delete"])]
    replication_factor: Option<i16>,
    /// Each partition's brokers, as in 0:1,1:2,2:0
    #[arg(long, value_name = "BROKERS", value_delimiter = ',', value_parser = parse_replicas)]
    #[arg(conflicts_with_all = ["describe", "list", "delete", "replication_factor"])]
    replica_assignment: Vec<Replicas>,
    /// A setting of the new topic; may be repeated. To change one, see `skidway configs`
    #[arg(long, value_name = "NAME=VALUE", value_parser = parse_setting)]
    #[arg(conflicts_with_all = ["describe", "list", "alter", "delete"])]
    config: Vec<(String, String)>,
    /// Do nothing if the topic exists
    #[arg(long, conflicts_with_all = ["describe", "list", "alter", "delete"])]
    if_not_exists: bool,
    /// Do nothing if no topic matches
    #[arg(long, conflicts_with = "create")]
    if_exists: bool,
    /// Leave out internal topics
    #[arg(long, conflicts_with = "create")]
    exclude_internal: bool,
    /// Print JSON
    #[arg(long, conflicts_with_all = ["create", "alter"])]
    json: bool,
    #[command(flatten)]
    filter: describe::Filter,
    #[command(flatten)]
    connection: ConnectionOrZooKeeper,
    #[command(flatten, next_help_heading = "Sizes and rates")]
    measuring: stats::Arguments,
    #[command(flatten, next_help_heading = "Deleting")]
    removal: removal::Arguments,
}

#[derive(Clone)]
struct Replicas(Vec<NodeId>);

fn parse_replicas(text: &str) -> Result<Replicas, &'static str> {
    let brokers: Result<_, _> = text
        .split(':')
        .map(|broker| broker.trim().parse())
        .collect();
    brokers
        .map(Replicas)
        .map_err(|_| "expected broker ids, such as 0:1,1:2")
}

fn parse_topic_id(text: &str) -> Result<Uuid, &'static str> {
    let bytes = URL_SAFE_NO_PAD.decode(text).unwrap_or_default();
    Uuid::from_slice(&bytes)
        .map_err(|_| "expected 22 characters of base64, as in partition.metadata")
}

type Topics = BTreeMap<String, MetadataResponseTopic>;

pub fn run(arguments: Arguments, output: &mut Output) -> Result<()> {
    let mut cluster = arguments.connection.connect()?;
    if arguments.create {
        return create(&mut cluster, arguments, output);
    }
    let topics = matching(&mut cluster, &arguments)?;
    let json = arguments.json;
    if arguments.list && json {
        return output.json(&Vec::from_iter(topics.keys()));
    } else if arguments.list {
        return Ok(topics.keys().try_for_each(|name| output.line(name))?);
    } else if arguments.describe {
        return describe::run(&mut cluster, topics, &arguments.filter, json, output);
    } else if arguments.stats {
        return stats::run(&mut cluster, &topics, &arguments.measuring, json, output);
    } else if arguments.delete {
        return removal::delete(&mut cluster, &topics, &arguments, output);
    } else if arguments.purge || arguments.trim {
        return removal::trim(&mut cluster, &topics, &arguments, output);
    }
    for (name, topic) in topics {
        if let Some(factor) = arguments.replication_factor {
            super::replication_factor::change(&mut cluster, &name, factor, output)?;
        }
        if let Some(count) = arguments.partitions {
            // As in Kafka, the assignment also lists the partitions that exist.
            let added = arguments
                .replica_assignment
                .iter()
                .skip(topic.partitions.len());
            let added = added.map(|replicas| CreatePartitionsAssignment {
                broker_ids: replicas.0.clone(),
            });
            let assignments = (!arguments.replica_assignment.is_empty()).then(|| added.collect());
            cluster.create_partitions(CreatePartitionsTopic {
                name,
                count,
                assignments,
            })?;
        }
    }
    Ok(())
}

fn create(cluster: &mut Cluster, arguments: Arguments, output: &mut Output) -> Result<()> {
    ensure!(
        arguments.replica_assignment.is_empty() || arguments.partitions.is_none(),
        "--replica-assignment sets the number of partitions: leave out --partitions"
    );
    let assignments = (0..)
        .zip(arguments.replica_assignment)
        .map(|(partition_index, replicas)| CreatableReplicaAssignment {
            partition_index,
            broker_ids: replicas.0,
        });
    let configs = arguments.config.into_iter();
    let created = cluster.create_topic(CreatableTopic {
        name: arguments.topic.unwrap_or_default(),
        num_partitions: arguments.partitions.unwrap_or(-1),
        replication_factor: arguments.replication_factor.unwrap_or(-1),
        assignments: assignments.collect(),
        configs: configs
            .map(|(name, value)| CreatableTopicConfig {
                name,
                value: Some(value.trim().into()),
            })
            .collect(),
    });
    match created {
        Err(error)
            if arguments.if_not_exists && error.code() == Some(ErrorCode::TOPIC_ALREADY_EXISTS) =>
        {
            Ok(())
        }
        created => Ok(output.line(format_args!("Created topic {}.", created?.name))?),
    }
}

/// The topics that the arguments name.
fn matching(cluster: &mut Cluster, arguments: &Arguments) -> Result<Topics> {
    // Kafka's tool takes the id of all zeros for none.
    let id = arguments.topic_id.filter(|id| !id.is_nil());
    if id.is_some() && arguments.topic.is_some() {
        notice("--topic has no effect beside --topic-id.");
    }
    let name = arguments.topic.as_deref().filter(|_| id.is_none());
    let pattern = name.map(topic_pattern).transpose()?;
    let mut topics = cluster.all_topics()?;
    topics.retain(|name, topic| {
        !(arguments.exclude_internal && topic.is_internal)
            && id.is_none_or(|id| id == topic.topic_id)
            && pattern.as_ref().is_none_or(|it| it.is_match(name))
    });
    match (id, name) {
        _ if !topics.is_empty() || arguments.list || arguments.if_exists => Ok(topics),
        (Some(id), _) => bail!("no topic has the id {}", URL_SAFE_NO_PAD.encode(id)),
        (_, Some(name)) => {
            // The list leaves out what the user may not describe, and asking by name says so.
            let asked = cluster.topic(name).err();
            let denied = asked.filter(|error| error.guarded_resource().is_some());
            let denied = denied.filter(|_| crate::metadata::check_topic_name(name).is_ok());
            Err(denied
                .unwrap_or(client::Error::NoSuchTopic(name.into()))
                .into())
        }
        _ => Ok(topics),
    }
}

/// Plain names match only themselves, so that deleting `a.b` never takes `a-b` with it.
fn topic_pattern(text: &str) -> Result<Regex> {
    // A Windows shell passes single quotes on, and Kafka's tool drops them.
    let text = text.trim().trim_matches(['"', '\'']);
    let plain = |character: char| character.is_ascii_alphanumeric() || "._-, ".contains(character);
    let mut pattern = text.replace(' ', "").replace(',', "|");
    if text.chars().all(plain) {
        pattern = pattern.replace('.', r"\.");
    }
    Regex::new(&format!("^(?:{pattern})$"))
        .with_context(|| format!("--topic '{text}' is neither a name nor a regular expression"))
}
