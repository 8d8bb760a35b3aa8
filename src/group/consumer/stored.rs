//! What the log says of a consumer group, with indexes.
//!
//! A record replaces what its key held and needs no other record before it, so the state comes
//! out the same from whatever compaction has left.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use super::Partition;
use super::assignment::{CurrentAssignment, NOTHING, flatten};
use crate::group::record::{ConsumerRecord, StoredConsumer};

/// Estimates of the memory behind an entry and its indexes. Its text comes on top.
const MEMBER_BYTES: usize = 1536;
const NAME_BYTES: usize = 128;
pub const TARGET_BYTES: usize = 64;
pub const HELD_BYTES: usize = 128;

/// As in Kafka. Epoch 0 means "joining", so no member may be given it.
pub const FIRST_EPOCH: i32 = 1;

#[derive(Debug, Default, PartialEq)]
pub struct StoredState {
    epoch: i32,
    topics_hash: i64,
    target_epoch: i32,
    members: BTreeMap<Rc<str>, StoredConsumer>,
    targets: BTreeMap<String, Vec<Partition>>,
    assignments: BTreeMap<String, CurrentAssignment>,
    /// The sorted names of each pattern's topics.
    matches: BTreeMap<String, Vec<String>>,

    instances: BTreeMap<String, Rc<str>>,
    /// Counts, since a compacted log may show a partition's new holder before its old one lets go.
    holders: Tally<Partition>,
    names: Tally<String>,
    patterns: Tally<String>,
    classic_members: usize,
    bytes: usize,
}

type Tally<K> = BTreeMap<K, usize>;

fn count_in<K: Ord + Clone>(tally: &mut Tally<K>, key: &K) {
    match tally.get_mut(key) {
        Some(count) => *count += 1,
        None => _ = tally.insert(key.clone(), 1),
    }
}

fn count_out<K: Ord>(tally: &mut Tally<K>, key: &K) {
    match tally.get_mut(key) {
        Some(count @ 2..) => *count -= 1,
        _ => _ = tally.remove(key),
    }
}

impl StoredState {
    pub fn apply(&mut self, record: ConsumerRecord) {
        match record {
            ConsumerRecord::Epoch(stored) => {
                let stored = stored.unwrap_or_default();
                (self.epoch, self.topics_hash) = (stored.epoch, stored.topics_hash);
            }
            ConsumerRecord::Topics(_) => {}
            ConsumerRecord::TargetEpoch(stored) => {
                self.target_epoch = stored.unwrap_or_default().epoch;
            }
            ConsumerRecord::Member(id, member) => {
                self.remove_member(&id);
                if let Some(member) = member {
                    self.insert_member(id.into(), member);
                }
            }
            ConsumerRecord::Target(id, target) => {
                self.bytes -= self.targets.remove(&id).map_or(0, |old| old.len()) * TARGET_BYTES;
                if let Some(target) = target {
                    let target = Vec::from_iter(flatten(&target.topic_partitions));
                    self.bytes += target.len() * TARGET_BYTES;
                    self.targets.insert(id, target);
                }
            }
            ConsumerRecord::Current(id, current) => {
                let old = self.assignments.remove(&id);
                for partition in old.iter().flat_map(CurrentAssignment::partitions) {
                    count_out(&mut self.holders, partition);
                    self.bytes -= HELD_BYTES;
                }
                if let Some(current) = current.as_ref().map(CurrentAssignment::from_stored) {
                    for partition in current.partitions() {
                        count_in(&mut self.holders, partition);
                        self.bytes += HELD_BYTES;
                    }
                    self.assignments.insert(id, current);
                }
            }
            ConsumerRecord::Pattern(pattern, matches) => {
                let old = self.matches.remove(&pattern);
                self.bytes -= old.map_or(0, |old| names_bytes(&old));
                if let Some(mut names) = matches.map(|matches| matches.topics) {
                    names.sort_unstable();
                    self.bytes += names_bytes(&names);
                    self.matches.insert(pattern, names);
                }
            }
        }
    }

    fn insert_member(&mut self, id: Rc<str>, mut member: StoredConsumer) {
        member.topic_names.sort_unstable();
        self.bytes += member.bytes(&id);
        self.classic_members += usize::from(member.classic.is_some());
        if let Some(instance_id) = &member.instance_id {
            self.instances.insert(instance_id.clone(), id.clone());
        }
        for name in &member.topic_names {
            count_in(&mut self.names, name);
        }
        if let Some(pattern) = member.pattern() {
            count_in(&mut self.patterns, pattern);
        }
        self.members.insert(id, member);
    }

    fn remove_member(&mut self, id: &str) {
        let Some(member) = self.members.remove(id) else {
            return;
        };
        self.bytes -= member.bytes(id);
        self.classic_members -= usize::from(member.classic.is_some());
        if let Some(instance_id) = &member.instance_id
            && (self.id_of_instance(instance_id)).is_some_and(|known| **known == *id)
        {
            self.instances.remove(instance_id);
        }
        for name in &member.topic_names {
            count_out(&mut self.names, name);
        }
        if let Some(pattern) = member.pattern() {
            count_out(&mut self.patterns, pattern);
        }
    }

    pub fn epoch(&self) -> i32 {
        self.epoch.max(FIRST_EPOCH)
    }

    pub fn target_epoch(&self) -> i32 {
        self.target_epoch.max(FIRST_EPOCH)
    }

    pub fn is_target_stale(&self) -> bool {
        self.epoch() > self.target_epoch()
    }

    pub fn topics_hash(&self) -> i64 {
        self.topics_hash
    }

    pub fn members(&self) -> &BTreeMap<Rc<str>, StoredConsumer> {
        &self.members
    }

    pub fn classic_members(&self) -> usize {
        self.classic_members
    }

    pub fn id_of_instance(&self, instance_id: &str) -> Option<&Rc<str>> {
        self.instances.get(instance_id)
    }

    /// Sorted.
    pub fn target(&self, id: &str) -> &[Partition] {
        self.targets.get(id).map_or(&[], Vec::as_slice)
    }

    pub fn has_target(&self, id: &str) -> bool {
        self.targets.contains_key(id)
    }

    pub fn current(&self, id: &str) -> &CurrentAssignment {
        self.assignments.get(id).unwrap_or(&NOTHING)
    }

    pub fn is_held(&self, partition: &Partition) -> bool {
        self.holders.contains_key(partition)
    }

    pub fn matches(&self, pattern: &str) -> Option<&[String]> {
        self.matches.get(pattern).map(Vec::as_slice)
    }

    /// The topics that a member names, and those that its pattern matches. Each list is sorted.
    pub fn subscription<'a>(&'a self, member: &'a StoredConsumer) -> [&'a [String]; 2] {
        let matched = member.pattern().and_then(|pattern| self.matches(pattern));
        [&member.topic_names, matched.unwrap_or_default()]
    }

    /// The topics that anyone subscribes to, whether they exist or not.
    pub fn subscribed_topics(&self) -> BTreeSet<&str> {
        let names = self.names.keys().chain(self.matches.values().flatten());
        names.map(String::as_str).collect()
    }

    pub fn unused_patterns(&self) -> Vec<String> {
        let known = self.matches.keys();
        let unused = known.filter(|pattern| !self.patterns.contains_key(*pattern));
        unused.cloned().collect()
    }

    pub fn ids_without_member(&self) -> BTreeSet<String> {
        let ids = self.targets.keys().chain(self.assignments.keys());
        let strays = ids.filter(|id| !self.members.contains_key(id.as_str()));
        strays.cloned().collect()
    }

    /// What deletes the group, in the order that Kafka insists on when it loads them.
    pub fn tombstones(&self) -> Vec<ConsumerRecord> {
        let members = self.members.keys().flat_map(|id| member_tombstones(id));
        let patterns = self.matches.keys();
        let patterns = patterns.map(|pattern| ConsumerRecord::Pattern(pattern.clone(), None));
        let last = [
            ConsumerRecord::TargetEpoch(None),
            ConsumerRecord::Topics(None),
            ConsumerRecord::Epoch(None),
        ];
        members.chain(patterns).chain(last).collect()
    }

    /// The group's id is held once, but a rebalance builds every member's keys at once.
    pub fn bytes(&self, group_id: &str) -> usize {
        self.bytes + 3 * group_id.len() * self.members.len()
    }
}

/// In the order that Kafka insists on.
pub fn member_tombstones(id: &str) -> [ConsumerRecord; 3] {
    [
        ConsumerRecord::Current(id.to_owned(), None),
        ConsumerRecord::Target(id.to_owned(), None),
        ConsumerRecord::Member(id.to_owned(), None),
    ]
}

pub fn names_bytes(names: &[String]) -> usize {
    names.iter().map(|name| NAME_BYTES + 2 * name.len()).sum()
}

impl StoredConsumer {
    /// An empty pattern is how a client says that it has none.
    pub fn pattern(&self) -> Option<&String> {
        self.pattern.as_ref().filter(|pattern| !pattern.is_empty())
    }

    pub fn bytes(&self, id: &str) -> usize {
        let length = |text: &Option<String>| text.as_ref().map_or(0, String::len);
        let protocols = self.classic.iter().flat_map(|classic| &classic.protocols);
        let protocols = protocols.map(|it| NAME_BYTES + it.name.len() + it.metadata.len());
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
}
