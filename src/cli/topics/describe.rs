//! `skidway topics --describe`.

use std::collections::BTreeMap;

use anyhow::Result;
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde::Serialize;

use super::Topics;
use crate::cli::output::{Output, joined};
use crate::config::Source;
use crate::ids::NodeId;
use crate::protocol::messages::{MetadataResponsePartition, MetadataResponseTopic};
use crate::tools::client::{Cluster, ConfigResource, TopicPartition, check_code};

#[derive(clap::Args, Default, PartialEq)]
#[group(conflicts_with_all = ["create", "list", "alter", "delete", "stats", "purge", "trim"])]
pub struct Filter {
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

/// The replicas that moves are adding to partitions.
type Additions = BTreeMap<TopicPartition, Vec<NodeId>>;

#[derive(Serialize)]
struct Description {
    name: String,
    id: String,
    is_internal: bool,
    partition_count: usize,
    replication_factor: usize,
    /// Those that are not defaults.
    configs: BTreeMap<String, Option<String>>,
    /// Those that the filter passes.
    partitions: Vec<Partition>,
}

#[derive(Serialize)]
struct Partition {
    partition: i32,
    leader: Option<NodeId>,
    replicas: Vec<NodeId>,
    isr: Vec<NodeId>,
}

pub fn run(
    cluster: &mut Cluster,
    topics: Topics,
    filter: &Filter,
    json: bool,
    output: &mut Output,
) -> Result<()> {
    // Describing a topic takes no right on the cluster, which this does.
    let moves = cluster.reassignments().unwrap_or_default();
    let mut all = Vec::new();
    for (name, topic) in topics {
        let Some(topic) = describe(cluster, name, topic, filter, &moves)? else {
            continue;
        };
        let has_title = *filter == Filter::default()
            || filter.topics_with_overrides && !topic.configs.is_empty();
        if !json {
            print(&topic, has_title, output)?;
        } else if has_title || !topic.partitions.is_empty() {
            all.push(topic);
        }
    }
    if json { output.json(&all) } else { Ok(()) }
}

/// `None` if it has been deleted since it was listed.
fn describe(
    cluster: &mut Cluster,
    name: String,
    mut topic: MetadataResponseTopic,
    filter: &Filter,
    moves: &Additions,
) -> Result<Option<Description>> {
    check_code!(topic needs Describe, "cannot describe topic '{name}'")?;
    let configs = match cluster.describe_configs(&ConfigResource::Topic(name.clone())) {
        Err(error) if error.is_unknown_topic() => return Ok(None),
        configs => configs?,
    };
    let in_sync_min = configs.iter().find(|it| it.name == "min.insync.replicas");
    let in_sync_min = in_sync_min.and_then(|config| config.value.as_ref()?.parse().ok());
    let in_sync_min = in_sync_min.unwrap_or(1);
    topic.partitions.sort_by_key(|it| it.partition_index);

    // As in Kafka, a replica that a move is still filling does not count.
    let factor = |partition: &MetadataResponsePartition| {
        let adding = moves.get(&TopicPartition::new(&name, partition.partition_index));
        (partition.replica_nodes.len()).saturating_sub(adding.map_or(0, Vec::len))
    };
    let passed = topic.partitions.iter().filter(|partition| {
        let (in_sync, leaderless) = (partition.isr_nodes.len(), partition.leader_id.is_none());
        *filter == Filter::default()
            || filter.under_replicated_partitions && in_sync < factor(partition)
            || filter.unavailable_partitions && leaderless
            || filter.under_min_isr_partitions && (leaderless || in_sync < in_sync_min)
            || filter.at_min_isr_partitions && in_sync == in_sync_min
    });
    let partitions = passed.map(|partition| Partition {
        partition: partition.partition_index,
        leader: Some(partition.leader_id).filter(|id| id.is_some()),
        replicas: partition.replica_nodes.clone(),
        isr: partition.isr_nodes.clone(),
    });
    let overrides = (configs.into_iter()).filter(|it| it.config_source != Source::Default as i8);
    Ok(Some(Description {
        id: URL_SAFE_NO_PAD.encode(topic.topic_id),
        is_internal: topic.is_internal,
        partition_count: topic.partitions.len(),
        replication_factor: topic.partitions.first().map_or(0, factor),
        configs: overrides.map(|it| (it.name, it.value)).collect(),
        partitions: partitions.collect(),
        name,
    }))
}

fn print(topic: &Description, has_title: bool, output: &mut Output) -> Result<()> {
    let name = &topic.name;
    if has_title {
        let configs = (topic.configs.iter())
            .map(|(name, value)| format!("{name}={}", value.as_deref().unwrap_or("null")));
        output.line(format_args!(
            "Topic: {name}\tTopicId: {}\tPartitionCount: {}\tReplicationFactor: {}\tConfigs: {}",
            topic.id,
            topic.partition_count,
            topic.replication_factor,
            joined(configs, ","),
        ))?;
    }
    for partition in &topic.partitions {
        output.line(format_args!(
            "\tTopic: {name}\tPartition: {}\tLeader: {}\tReplicas: {}\tIsr: {}",
            partition.partition,
            partition.leader.map_or("none".into(), |id| id.to_string()),
            joined(&partition.replicas, ","),
            joined(&partition.isr, ","),
        ))?;
    }
    Ok(())
}
