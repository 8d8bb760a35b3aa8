//! A topology by itself: what makes one valid, and finding things in it.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use super::layout::repartition_counts;
use crate::group::modern::names_bytes;
use crate::protocol::messages::{CopartitionGroup, InternalTopic, Subtopology, Topology};
use crate::protocol::{ErrorCode, Refusal};

/// Estimates of the memory behind an entry. Its text comes on top.
const SUBTOPOLOGY_BYTES: usize = 512;
const ENTRY_BYTES: usize = 96;

#[derive(Debug, PartialEq)]
pub struct IndexedTopology {
    pub sorted: Topology,
    /// The subtopology that reads each source and repartition topic.
    pub readers: BTreeMap<String, Rc<str>>,
    /// With what is worked out from it.
    pub bytes: usize,
}

impl IndexedTopology {
    pub fn new(mut topology: Topology) -> Self {
        sort(&mut topology);
        let mut readers = BTreeMap::new();
        for part in &topology.subtopologies {
            let id = Rc::<str>::from(&*part.subtopology_id);
            readers.extend(part.inputs().map(|name| (name.clone(), id.clone())));
        }
        Self {
            bytes: bytes(&topology),
            sorted: topology,
            readers,
        }
    }

    pub fn place_of(&self, id: &str) -> Option<usize> {
        let parts = &self.sorted.subtopologies;
        (parts.binary_search_by(|it| rank(&it.subtopology_id).cmp(&rank(id)))).ok()
    }
}

/// Ids are numbers, and this puts them in numerical order.
fn rank(id: &str) -> (usize, &str) {
    (id.len(), id)
}

/// Puts in order what has none of its own, so that the same topology always compares equal.
pub fn sort(topology: &mut Topology) {
    let parts = &mut topology.subtopologies;
    parts.sort_by(|a, b| rank(&a.subtopology_id).cmp(&rank(&b.subtopology_id)));
    for part in parts {
        let topics = part.state_changelog_topics.iter_mut();
        for topic in topics.chain(&mut part.repartition_source_topics) {
            topic.topic_configs.sort_by(|a, b| a.key.cmp(&b.key));
        }
    }
}

pub fn bytes(topology: &Topology) -> usize {
    let each = topology.subtopologies.iter().map(|part| {
        let settings = part.internal_topics().flat_map(|it| &it.topic_configs);
        let settings = settings.map(|it| ENTRY_BYTES + it.key.len() + it.value.len());
        let groups = part.copartition_groups.iter().map(|it| {
            let lists = [
                &it.source_topics,
                &it.source_topic_regex,
                &it.repartition_source_topics,
            ];
            ENTRY_BYTES + lists.map(|list| 2 * list.len()).iter().sum::<usize>()
        });
        SUBTOPOLOGY_BYTES
            + 2 * part.subtopology_id.len()
            + 2 * (names_bytes(part.topics()) + settings.sum::<usize>())
            + groups.sum::<usize>()
    });
    each.sum()
}

/// Refuses a sorted topology that could not run, whatever topics there were.
pub fn check(topology: &Topology) -> Result<(), Refusal> {
    let invalid = |fault| Err(Refusal::new(ErrorCode::STREAMS_INVALID_TOPOLOGY, fault));
    let (mut ids, mut read) = (BTreeSet::new(), BTreeSet::new());
    for part in &topology.subtopologies {
        let id = &part.subtopology_id;
        let mut changelogs = part.state_changelog_topics.iter();
        let mut copartitioned = (part.copartition_groups.iter()).flat_map(|it| part.members(it));
        if !ids.insert(id) {
            return invalid(format!("Subtopology {id} is there twice."));
        } else if part.inputs().next().is_none() {
            return invalid(format!("Subtopology {id} has no source topics."));
        } else if let Some(name) = part.inputs().find(|name| !read.insert(*name)) {
            return invalid(format!("Topic {name} is a source twice."));
        } else if let Some(InternalTopic { name, .. }) = changelogs.find(|it| it.partitions != 0) {
            return invalid(format!(
                "Changelog topic {name} must have an undefined partition count."
            ));
        } else if let Some(topic) = part.internal_topics().find(|it| it.partitions < 0) {
            return invalid(format!(
                "Topic {} has a negative partition count.",
                topic.name
            ));
        } else if copartitioned.any(|name| name.is_none()) {
            return invalid(format!(
                "A copartition group of subtopology {id} has a wrong index."
            ));
        }
    }
    let counts = repartition_counts(topology, |_| 1);
    let mut all = (topology.subtopologies.iter()).flat_map(|it| &it.repartition_source_topics);
    match all.find(|topic| !counts.contains_key(&*topic.name)) {
        Some(InternalTopic { name, .. }) => invalid(format!(
            "The partition count of repartition topic {name} cannot be worked out: no source topic leads to it."
        )),
        None => Ok(()),
    }
}

impl Subtopology {
    /// Every topic that it names.
    pub fn topics(&self) -> impl Iterator<Item = &String> + Clone {
        let changelogs = self.state_changelog_topics.iter().map(|it| &it.name);
        (self.inputs().chain(&self.repartition_sink_topics)).chain(changelogs)
    }

    pub(super) fn inputs(&self) -> impl Iterator<Item = &String> + Clone {
        let repartitioned = self.repartition_source_topics.iter().map(|it| &it.name);
        self.source_topics.iter().chain(repartitioned)
    }

    pub(super) fn internal_topics(&self) -> impl Iterator<Item = &InternalTopic> {
        (self.repartition_source_topics.iter()).chain(&self.state_changelog_topics)
    }

    /// A group's topics. A repartition topic comes with the count that it insists on, or 0.
    pub(super) fn members<'a>(
        &'a self,
        group: &'a CopartitionGroup,
    ) -> impl Iterator<Item = Option<(&'a str, Option<i32>)>> {
        let sources = (group.source_topics.iter())
            .map(|&at| Some((&**self.source_topics.get(at as usize)?, None)));
        let repartitioned = group.repartition_source_topics.iter().map(|&at| {
            let topic = self.repartition_source_topics.get(at as usize)?;
            Some((&*topic.name, Some(topic.partitions)))
        });
        sources.chain(repartitioned)
    }
}
