//! What the log says of a consumer group's subscriptions, and how its assignments are stored.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

use super::{Consumer, Partition};
use crate::config::{GroupConfig, Timing};
use crate::group::modern::partitions::{by_topic, flatten};
use crate::group::modern::{
    CurrentAssignment, Member, MemberState, Protocol, Stored, Tally, names_bytes,
};
use crate::group::record::{
    AssignedPartitions, ConsumerProtocol, ConsumerRecord, StoredAssignment, StoredConsumer,
    SubscriptionRecord,
};
use crate::group::{Settings, Topic, TopicsVersion};
use crate::protocol::messages::ConsumerAssignment;

/// Estimates of the memory behind an entry and its indexes. Its text comes on top.
const MEMBER_BYTES: usize = 1536;
const PROTOCOL_BYTES: usize = 128;

#[derive(Debug, Default, PartialEq)]
pub struct Subscriptions {
    /// The sorted names of each pattern's topics.
    matches: BTreeMap<String, Vec<String>>,
    matches_bytes: usize,
    names: Tally<String>,
    patterns: Tally<String>,
    classic_members: usize,
}

impl Protocol for ConsumerProtocol {
    const TYPE: &str = "consumer";
    const COMMITS_OFFSETS: bool = true;
    type Item = Partition;
    type Extra = Subscriptions;
    /// What each pattern was last matched against, and when.
    type Live = BTreeMap<String, (TopicsVersion, Instant)>;

    fn timing(config: &GroupConfig) -> &Timing {
        &config.consumer
    }

    fn size_max(settings: &Settings) -> usize {
        settings.consumer.group_size_max
    }

    fn read_target(value: &ConsumerAssignment) -> BTreeSet<Partition> {
        flatten(&value.topic_partitions)
    }

    fn write_target(sorted: &[Partition]) -> ConsumerAssignment {
        by_topic(sorted)
    }

    fn read_current(stored: &StoredAssignment) -> CurrentAssignment<Partition> {
        let read = |topics: &[AssignedPartitions]| {
            let mut held = BTreeMap::new();
            for topic in topics {
                let epochs = topic.epochs.as_deref().unwrap_or_default();
                for (slot, &index) in topic.partitions.iter().enumerate() {
                    let epoch = epochs.get(slot).copied().unwrap_or(stored.epoch.max(0));
                    held.insert((topic.topic_id, index), epoch);
                }
            }
            held
        };
        CurrentAssignment {
            epoch: stored.epoch,
            previous_epoch: stored.previous_epoch,
            state: MemberState::numbered(stored.state),
            assigned: read(&stored.assigned),
            revoking: read(&stored.revoking),
        }
    }

    fn write_current(current: &CurrentAssignment<Partition>) -> StoredAssignment {
        let write = |held: &BTreeMap<Partition, i32>| {
            let mut epochs = held.values().copied();
            let topics = by_topic(held.keys()).topic_partitions.into_iter();
            let topics = topics.map(|topic| AssignedPartitions {
                topic_id: topic.topic_id,
                epochs: Some(epochs.by_ref().take(topic.partitions.len()).collect()),
                partitions: topic.partitions,
            });
            topics.collect()
        };
        StoredAssignment {
            epoch: current.epoch,
            previous_epoch: current.previous_epoch,
            state: current.state as i8,
            assigned: write(&current.assigned),
            revoking: write(&current.revoking),
        }
    }

    fn apply_own(extra: &mut Subscriptions, record: SubscriptionRecord) {
        if let SubscriptionRecord::Pattern(pattern, matches) = record {
            let old = extra.matches.remove(&pattern);
            extra.matches_bytes -= old.map_or(0, |old| names_bytes(&old));
            if let Some(mut names) = matches.map(|matches| matches.topics) {
                names.sort_unstable();
                extra.matches_bytes += names_bytes(&names);
                extra.matches.insert(pattern, names);
            }
        }
    }

    fn own_tombstones(extra: &Subscriptions) -> Vec<SubscriptionRecord> {
        let patterns = extra.matches.keys().cloned();
        let patterns = patterns.map(|pattern| SubscriptionRecord::Pattern(pattern, None));
        patterns.chain([SubscriptionRecord::Topics(None)]).collect()
    }

    fn index_member(extra: &mut Subscriptions, member: &StoredConsumer, is_added: bool) {
        match is_added {
            true => extra.classic_members += usize::from(member.is_classic()),
            false => extra.classic_members -= usize::from(member.is_classic()),
        }
        for name in &member.topic_names {
            extra.names.count(name, is_added);
        }
        if let Some(pattern) = member.pattern() {
            extra.patterns.count(pattern, is_added);
        }
    }

    fn own_bytes(group: &Consumer) -> usize {
        group.stored.extra().matches_bytes
    }

    fn tidy(group: &mut Consumer, gone: Option<(&str, &StoredConsumer)>) {
        if gone.is_none_or(|(_, member)| member.pattern().is_some()) {
            group.forget_unused_patterns();
        }
    }

    fn subscribed_topics(stored: &Stored<Self>) -> BTreeSet<&str> {
        let Subscriptions { names, matches, .. } = stored.extra();
        let names = names.0.keys().chain(matches.values().flatten());
        names.map(String::as_str).collect()
    }

    fn item_for(_: &Stored<Self>, topic: Topic, partition: i32) -> Option<Partition> {
        Some((topic.id, partition))
    }

    fn state(group: &Consumer) -> &'static str {
        group.progress()
    }
}

impl Stored<ConsumerProtocol> {
    pub fn classic_members(&self) -> usize {
        self.extra().classic_members
    }

    pub fn matches(&self, pattern: &str) -> Option<&[String]> {
        self.extra().matches.get(pattern).map(Vec::as_slice)
    }

    /// The topics that a member names, and those that its pattern matches. Each list is sorted.
    pub fn subscription<'a>(&'a self, member: &'a StoredConsumer) -> [&'a [String]; 2] {
        let matched = member.pattern().and_then(|pattern| self.matches(pattern));
        [&member.topic_names, matched.unwrap_or_default()]
    }
}

impl Consumer {
    pub(super) fn forget_unused_patterns(&mut self) {
        let extra = self.stored.extra();
        let unused = (extra.matches.keys()).filter(|it| !extra.patterns.0.contains_key(*it));
        for pattern in Vec::from_iter(unused.cloned()) {
            self.live.remove(&pattern);
            let tombstone = SubscriptionRecord::Pattern(pattern, None);
            self.write(ConsumerRecord::Own(tombstone));
        }
    }
}

impl StoredConsumer {
    /// An empty pattern is how a client says that it has none.
    pub fn pattern(&self) -> Option<&String> {
        self.pattern.as_ref().filter(|pattern| !pattern.is_empty())
    }
}

impl Member for StoredConsumer {
    fn bytes(&self, id: &str) -> usize {
        let length = |text: &Option<String>| text.as_ref().map_or(0, String::len);
        let protocols = self.classic.iter().flat_map(|classic| &classic.protocols);
        let protocols = protocols.map(|it| PROTOCOL_BYTES + it.name.len() + it.metadata.len());
        MEMBER_BYTES
            + 3 * id.len()
            + 2 * length(&self.instance_id)
            + 4 * length(&self.pattern)
            + length(&self.rack_id)
            + self.client_id.len()
            + self.client_host.len()
            + names_bytes(&self.topic_names)
            + protocols.sum::<usize>()
    }

    fn instance_id(&self) -> Option<&String> {
        self.instance_id.as_ref()
    }

    fn session_timeout_ms(&self) -> i32 {
        self.classic.as_ref().map_or(-1, |it| it.session_timeout_ms)
    }

    fn rebalance_timeout_ms(&self) -> i32 {
        self.rebalance_timeout_ms
    }

    fn is_classic(&self) -> bool {
        self.classic.is_some()
    }

    fn sort(&mut self) {
        self.topic_names.sort_unstable();
    }
}
