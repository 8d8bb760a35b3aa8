//! `skidway topics`: Kafka's `kafka-topics`.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail, ensure};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use clap::ArgGroup;
use regex_lite::Regex;
use uuid::Uuid;

use super::configs::parse_setting;
use super::output::{Output, joined, notice};
use super::zookeeper::ConnectionOrZooKeeper;
use crate::config::Source;
use crate::ids::NodeId;
use crate::protocol::ErrorCode;
use crate::protocol::messages::*;
use crate::tools::client::{Cluster, ConfigResource, TopicPartition, check_code};

#[derive(clap::Args)]
#[command(group(ArgGroup::new("action").required(true)))]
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
    /// Raise topics' partition count
    #[arg(long, group = "action", requires_all = ["topic", "partitions"])]
    alter: bool,
    /// Delete topics
    #[arg(long, group = "action", requires = "topic")]
    delete: bool,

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
    #[arg(allow_negative_numbers = true, conflicts_with_all = ["describe", "list", "alter", "delete"])]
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
    #[command(flatten)]
    filter: Filter,
    #[command(flatten)]
    connection: ConnectionOrZooKeeper,
}

#[derive(clap::Args, Default, PartialEq)]
#[group(conflicts_with_all = ["create", "list", "alter", "delete"])]
struct Filter {
    /// Describe only partitions with a replica that is out of sync
    #[arg(long)]
    under_replicated_partitions: bool,
    /// Describe only partitions without a leader
    #[arg(long)]
    unavailable_partitions: bool,
    /// Describe only partitions with fewer in-sync replicas than min.insync.replicas
    #[arg(long)]
    under_min_isr_partitions: bool,
    /// Describe only partitions with exactly min.insync.replicas in sync
    #[arg(long)]
    at_min_isr_partitions: bool,
    /// Describe only topics with settings that are not defaults, without their partitions
    #[arg(long)]
    topics_with_overrides: bool,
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

/// The replicas that moves are adding to partitions.
type Additions = BTreeMap<TopicPartition, Vec<NodeId>>;

pub fn run(arguments: Arguments, output: &mut Output) -> Result<()> {
    let mut cluster = arguments.connection.connect()?;
    if arguments.create {
        return create(&mut cluster, arguments, output);
    }
    // Describing a topic takes no right on the cluster, which this does.
    let moves = arguments.describe.then(|| cluster.reassignments().ok());
    let moves = moves.flatten().unwrap_or_default();
    for (name, topic) in matching(&mut cluster, &arguments)? {
        if arguments.list {
            output.line(name)?;
        } else if arguments.delete {
            cluster.delete_topic(&name)?;
        } else if let Some(count) = arguments.partitions {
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
        } else {
            describe(
                &mut cluster,
                &name,
                topic,
                &arguments.filter,
                &moves,
                output,
            )?;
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
fn matching(
    cluster: &mut Cluster,
    arguments: &Arguments,
) -> Result<BTreeMap<String, MetadataResponseTopic>> {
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
        (_, Some(name)) => bail!("topic '{name}' does not exist"),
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

fn describe(
    cluster: &mut Cluster,
    name: &str,
    mut topic: MetadataResponseTopic,
    filter: &Filter,
    moves: &Additions,
    output: &mut Output,
) -> Result<()> {
    check_code!(topic, "cannot describe topic '{name}'")?;
    let configs = match cluster.describe_configs(&ConfigResource::Topic(name.into())) {
        // It has been deleted since it was listed.
        Err(error) if error.code() == Some(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION) => return Ok(()),
        configs => configs?,
    };
    let overrides: Vec<_> = configs
        .iter()
        .filter(|config| config.config_source != Source::Default as i8)
        .map(|config| {
            format!(
                "{}={}",
                config.name,
                config.value.as_deref().unwrap_or("null")
            )
        })
        .collect();
    let in_sync_min = configs
        .iter()
        .find(|config| config.name == "min.insync.replicas");
    let in_sync_min = in_sync_min
        .and_then(|config| config.value.as_ref()?.parse().ok())
        .unwrap_or(1);
    topic
        .partitions
        .sort_by_key(|partition| partition.partition_index);

    // As in Kafka, a replica that a move is still filling does not count.
    let factor = |partition: &MetadataResponsePartition| {
        let adding = moves.get(&TopicPartition::new(name, partition.partition_index));
        (partition.replica_nodes.len()).saturating_sub(adding.map_or(0, Vec::len))
    };
    let everything = *filter == Filter::default();
    if everything || filter.topics_with_overrides && !overrides.is_empty() {
        output.line(format_args!(
            "Topic: {name}\tTopicId: {}\tPartitionCount: {}\tReplicationFactor: {}\tConfigs: {}",
            URL_SAFE_NO_PAD.encode(topic.topic_id),
            topic.partitions.len(),
            topic.partitions.first().map_or(0, factor),
            overrides.join(","),
        ))?;
    }
    for partition in &topic.partitions {
        let (in_sync, leaderless) = (partition.isr_nodes.len(), partition.leader_id.is_none());
        if everything
            || filter.under_replicated_partitions && in_sync < factor(partition)
            || filter.unavailable_partitions && leaderless
            || filter.under_min_isr_partitions && (leaderless || in_sync < in_sync_min)
            || filter.at_min_isr_partitions && in_sync == in_sync_min
        {
            output.line(format_args!(
                "\tTopic: {name}\tPartition: {}\tLeader: {}\tReplicas: {}\tIsr: {}",
                partition.partition_index,
                if leaderless {
                    "none".into()
                } else {
                    partition.leader_id.to_string()
                },
                joined(&partition.replica_nodes, ","),
                joined(&partition.isr_nodes, ","),
            ))?;
        }
    }
    Ok(())
}
