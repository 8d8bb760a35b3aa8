//! Making a run's topics, finding their leaders, and removing what the run made.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};

use super::plan::Plan;
use super::table::printable;
use crate::ids::{NodeId, Offset};
use crate::protocol::ErrorCode;
use crate::protocol::messages::{CreatableTopic, CreatableTopicConfig, MetadataResponseTopic};
use crate::tools::client::{self, Cluster, OffsetSpec, Topic, check};

/// Kafka limits the work of one request.
const PARTITIONS_IN_A_REQUEST: u32 = 1000;

fn topics_in_a_request(plan: &Plan) -> usize {
    (PARTITIONS_IN_A_REQUEST / plan.workload.partitions).clamp(1, 100) as usize
}

/// Adds to `created` each topic that is now ours to remove, also when it fails.
pub fn create(
    cluster: &mut Cluster,
    plan: &Plan,
    created: &mut Vec<String>,
    go_on: impl Fn() -> Result<()>,
) -> Result<Vec<Topic>> {
    let (workload, names) = (&plan.workload, plan.topics());
    let setting = |(name, value): (&String, &String)| CreatableTopicConfig {
        name: name.clone(),
        value: Some(value.clone()),
    };
    let topic = |name: &String| CreatableTopic {
        name: name.clone(),
        num_partitions: workload.partitions as i32,
        replication_factor: workload.replication_factor as i16,
        configs: workload.topic_config.iter().map(setting).collect(),
        ..Default::default()
    };
    let mut topics = Vec::new();
    for names in names.chunks(topics_in_a_request(plan)) {
        go_on()?;
        cluster.create_topics(names.iter().map(topic).collect(), |name| {
            created.push(name.into())
        })?;
        // A leader is named in the metadata before it takes requests, so ask each one something.
        let named = with_leaders(cluster, plan, names)?;
        let partitions = Vec::from_iter(named.iter().flat_map(Topic::partitions));
        cluster.list_offsets(&partitions, OffsetSpec::Latest)?;
        topics.extend(named);
    }
    Ok(topics)
}

/// A new share group would start at the end of the log, wherever that is at its first fetch.
pub fn create_share_groups(
    cluster: &mut Cluster,
    plan: &Plan,
    topics: &[Topic],
    go_on: impl Fn() -> Result<()>,
) -> Result<()> {
    for (topic, number) in topics.iter().zip(0..) {
        let starts = topic.partitions().map(|it| (it, Offset::ZERO)).collect();
        for group in 0..plan.workload.groups {
            go_on()?;
            cluster.set_start_offsets(&plan.group(number, group), &starts)?;
        }
    }
    Ok(())
}

/// Waits until every partition has one.
pub fn with_leaders(cluster: &mut Cluster, plan: &Plan, names: &[String]) -> Result<Vec<Topic>> {
    let topics = cluster.retry(|cluster| {
        let topics = look_up(cluster, names)?;
        let is_led =
            |it: &Topic| !it.leaders.is_empty() && it.leaders.iter().all(|id| id.is_some());
        if let Some(topic) = topics.iter().find(|topic| !is_led(topic)) {
            check(ErrorCode::LEADER_NOT_AVAILABLE, || {
                format!("cannot use topic '{}'", topic.name)
            })?;
        }
        Ok(topics)
    })?;
    let wanted = plan.workload.partitions as usize;
    for count in topics.iter().map(|topic| topic.leaders.len()) {
        ensure!(
            count == wanted,
            "the broker gave the topic {count} partitions instead of {wanted}"
        );
    }
    Ok(topics)
}

/// One attempt. A topic that the broker cannot tell of has no partitions.
pub fn look_up(cluster: &mut Cluster, names: &[String]) -> client::Result<Vec<Topic>> {
    let wanted = Vec::from_iter(names.iter().map(String::as_str));
    let leaders = |mut topic: MetadataResponseTopic| {
        topic.partitions.sort_by_key(|it| it.partition_index);
        let leaders: Vec<NodeId> = topic.partitions.iter().map(|it| it.leader_id).collect();
        (topic.name.unwrap_or_default(), leaders)
    };
    let topics = cluster.metadata(Some(&wanted), false)?.topics;
    let mut found = BTreeMap::from_iter(topics.into_iter().map(leaders));
    let topic = |name: &String| Topic {
        name: name.clone(),
        leaders: found.remove(name).unwrap_or_default(),
    };
    Ok(names.iter().map(topic).collect())
}

/// Deletes the topics, and the groups if any were joined. What stays is named.
pub fn remove(cluster: &mut Cluster, plan: &Plan, topics: &[String], has_joined: bool) {
    let left_behind = |what: String, error: client::Error| {
        eprintln!(
            "skidway: {}",
            printable(&format!("{what} left behind: {error}"))
        );
    };
    for names in topics.chunks(topics_in_a_request(plan)) {
        if let Err(error) = cluster.ensure_topics_deleted(names) {
            let what = match topics {
                [only] => format!("the topic {only} is"),
                _ => format!("the topics from {} on are", names[0]),
            };
            return left_behind(what, error);
        }
    }
    let workload = &plan.workload;
    let groups = if has_joined { workload.groups } else { 0 };
    for (topic, group) in (0..workload.topics).flat_map(|it| (0..groups).map(move |n| (it, n))) {
        let group = plan.group(topic, group);
        match cluster.delete_group(&group) {
            Err(error) if error.code() != Some(ErrorCode::GROUP_ID_NOT_FOUND) => {
                return left_behind(format!("the groups from {group} on are"), error);
            }
            _ => {}
        }
    }
}
