//! A topology on the topics that exist: how many partitions its internal topics need, how many
//! tasks it has, and what keeps it from running.
//!
//! The counts are those that Kafka arrives at, since the topics may have been created there.

use std::collections::{BTreeMap, BTreeSet};

use super::Status;
use crate::group::modern::hash_topics;
use crate::group::{Topics, TopicsVersion};
use crate::protocol::messages::{InternalTopic, StreamsStatus, Subtopology, Topology};

/// One heartbeat is given no more to create.
const MISSING_TOPICS_MAX: usize = 1000;

type Counts<'a> = BTreeMap<&'a str, i32>;

pub struct Survey {
    pub version: TopicsVersion,
    pub topics_hash: i64,
    /// Each subtopology's number of tasks.
    pub outcome: Result<Vec<i32>, Obstacle>,
}

pub struct Obstacle {
    pub status: StreamsStatus,
    /// The internal topics to create, with their partition counts.
    pub missing: Vec<InternalTopic>,
}

impl Survey {
    pub fn of(topology: &Topology, topics: &impl Topics) -> Self {
        let names = topology.subtopologies.iter().flat_map(Subtopology::topics);
        Self {
            version: topics.version(),
            topics_hash: hash_topics(BTreeSet::from_iter(names.map(String::as_str)), topics),
            outcome: task_counts(topology, topics),
        }
    }
}

fn obstacle(status: Status, detail: String) -> Obstacle {
    Obstacle {
        status: status.with(detail),
        missing: Vec::new(),
    }
}

fn task_counts(topology: &Topology, topics: &impl Topics) -> Result<Vec<i32>, Obstacle> {
    let parts = &topology.subtopologies;
    let actual = |name: &str| Some(topics.by_name(name)?.partition_count as i32);
    let sources = parts.iter().flat_map(|it| &it.source_topics);
    let absent = BTreeSet::from_iter(sources.filter(|name| actual(name).is_none()));
    if !absent.is_empty() {
        let detail = format!("Source topics {} are missing.", some_of(absent.into_iter()));
        return Err(obstacle(Status::MissingSourceTopics, detail));
    }

    let mut needed = repartition_counts(topology, |name| actual(name).unwrap_or(0));
    let count =
        |needed: &Counts, name: &str| actual(name).or(needed.get(name).copied()).unwrap_or(0);
    for part in parts {
        for group in &part.copartition_groups {
            let members = part.members(group).flatten();
            let members = Vec::from_iter(members.map(|(it, own)| (it, own, count(&needed, it))));
            let common = common_count(&members)?;
            let repartitioned = members.iter().filter(|it| it.1 == Some(0));
            needed.extend(repartitioned.map(|it| (it.0, common)));
        }
    }
    let widest = |part: &Subtopology| {
        part.inputs()
            .map(|it| count(&needed, it))
            .max()
            .unwrap_or(0)
    };
    let tasks = Vec::from_iter(parts.iter().map(widest));
    let mut changelogs = Counts::new();
    for (part, &tasks) in parts.iter().zip(&tasks) {
        for topic in &part.state_changelog_topics {
            let most = changelogs.entry(&topic.name).or_default();
            *most = tasks.max(*most);
        }
    }
    needed.extend(changelogs);

    let mut missing = BTreeMap::new();
    for topic in parts.iter().flat_map(Subtopology::internal_topics) {
        let (name, partitions) = (&topic.name, needed.get(&*topic.name).copied().unwrap_or(0));
        match actual(name) {
            None => {
                _ = missing.insert(
                    name,
                    InternalTopic {
                        partitions,
                        ..topic.clone()
                    },
                )
            }
            Some(found) if found == partitions => {}
            Some(found) => {
                let detail =
                    format!("Topic {name} has {found} partitions, and needs {partitions}.");
                return Err(obstacle(Status::WronglyPartitionedTopics, detail));
            }
        }
    }
    if missing.is_empty() {
        return Ok(tasks);
    }
    let detail = format!(
        "Internal topics are missing: {}",
        some_of(missing.keys().copied())
    );
    Err(Obstacle {
        status: Status::MissingInternalTopics.with(detail),
        missing: missing.into_values().take(MISSING_TOPICS_MAX).collect(),
    })
}

/// A repartition topic that insists on no count gets that of its writer's widest input.
///
/// Kafka goes round the subtopologies, and each decides at its first turn with an input whose count
/// is known. This takes them in that same order, but never visits one that must still wait.
pub fn repartition_counts(topology: &Topology, of_source: impl Fn(&str) -> i32) -> Counts<'_> {
    let parts = &topology.subtopologies;
    let (mut counts, mut readers, mut turns) = (Counts::new(), BTreeMap::new(), BTreeSet::new());
    for (place, part) in parts.iter().enumerate() {
        let inputs = part.repartition_source_topics.iter();
        let fixed = inputs.clone().filter(|it| it.partitions != 0);
        if !part.source_topics.is_empty() || fixed.clone().next().is_some() {
            turns.insert((0, place));
        }
        counts.extend(fixed.map(|it| (&*it.name, it.partitions)));
        readers.extend(inputs.map(|it| (&*it.name, place)));
    }
    let mut has_decided = vec![false; parts.len()];
    while let Some((round, place)) = turns.pop_first() {
        if std::mem::replace(&mut has_decided[place], true) {
            continue;
        }
        let part = &parts[place];
        let known = (part.repartition_source_topics.iter()).flat_map(|it| counts.get(&*it.name));
        let sources = part.source_topics.iter().map(|name| of_source(name));
        let widest = sources.chain(known.copied()).max().unwrap_or(0);
        for sink in &part.repartition_sink_topics {
            counts.entry(sink).or_insert(widest);
            if let Some(&reader) = readers.get(&**sink) {
                turns.insert((round + usize::from(reader <= place), reader));
            }
        }
    }
    counts
}

/// The count that copartitioned topics must all have. Each comes with the count that it insists
/// on if it is a repartition topic, and with the one that it has or would get.
fn common_count(members: &[(&str, Option<i32>, i32)]) -> Result<i32, Obstacle> {
    let mut fixed = members.iter().filter(|it| it.1 != Some(0));
    let Some((first, _, count)) = fixed.next() else {
        return Ok(members.iter().map(|it| it.2).max().unwrap_or(0));
    };
    match fixed.find(|it| it.2 != *count) {
        None => Ok(*count),
        Some((other, _, found)) => Err(obstacle(
            Status::WronglyPartitionedTopics,
            format!(
                "Topics {first} and {other} are joined, but have {count} and {found} partitions."
            ),
        )),
    }
}

fn some_of<'a>(names: impl ExactSizeIterator<Item = &'a String>) -> String {
    const SHOWN: usize = 3;
    let others = names.len().saturating_sub(SHOWN);
    let shown = Vec::from_iter(names.take(SHOWN).map(String::as_str)).join(", ");
    match others {
        0 => shown,
        _ => format!("{shown} and {others} more"),
    }
}
