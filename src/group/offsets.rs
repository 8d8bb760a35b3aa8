//! One group's committed offsets.

use std::collections::BTreeMap;

use super::pending::Pending;
use super::record::{CommittedOffset, OffsetKey};
use crate::ids::ProducerId;

/// Estimates of the memory behind an entry, tree nodes included. Its text comes on top.
pub const TOPIC_BYTES: usize = 1024;
const OFFSET_BYTES: usize = 192;

#[derive(Default, Debug, PartialEq)]
pub struct Offsets {
    topics: BTreeMap<String, BTreeMap<i32, CommittedOffset>>,
    bytes: usize,
    pub pending: Pending,
}

/// The names are held once, but count for each offset: deleting a group builds every key at once.
pub fn offset_bytes(group: &str, topic: &str, metadata: &str) -> usize {
    OFFSET_BYTES + group.len() + topic.len() + metadata.len()
}

impl Offsets {
    pub fn get(&self, topic: &str, partition: i32) -> Option<&CommittedOffset> {
        self.topics.get(topic)?.get(&partition)
    }

    pub fn set(&mut self, key: &OffsetKey, committed: CommittedOffset) {
        self.pending.supersede(key);
        self.store(key, committed);
    }

    pub fn end_transaction(&mut self, group: &str, producer_id: ProducerId, is_commit: bool) {
        for (topic, partition, committed) in self.pending.end(producer_id, is_commit) {
            self.store(&OffsetKey::new(group, &topic, partition), committed);
        }
    }

    fn store(&mut self, key: &OffsetKey, committed: CommittedOffset) {
        self.bytes += offset_bytes(&key.group, &key.topic, &committed.metadata);
        if let Some(partitions) = self.topics.get_mut(&key.topic) {
            if let Some(old) = partitions.insert(key.partition, committed) {
                self.bytes -= offset_bytes(&key.group, &key.topic, &old.metadata);
            }
        } else {
            self.bytes += TOPIC_BYTES;
            let partitions = BTreeMap::from([(key.partition, committed)]);
            self.topics.insert(key.topic.clone(), partitions);
        }
    }

    pub fn remove(&mut self, key: &OffsetKey) {
        self.pending.remove(key);
        let Some(partitions) = self.topics.get_mut(&key.topic) else {
            return;
        };
        if let Some(old) = partitions.remove(&key.partition) {
            self.bytes -= offset_bytes(&key.group, &key.topic, &old.metadata);
        }
        if partitions.is_empty() {
            self.topics.remove(&key.topic);
            self.bytes -= TOPIC_BYTES;
        }
    }

    pub fn topics(&self) -> &BTreeMap<String, BTreeMap<i32, CommittedOffset>> {
        &self.topics
    }

    /// Pending offsets count too.
    pub fn has_topic(&self, topic: &str) -> bool {
        self.topics.contains_key(topic) || self.pending.has_topic(topic)
    }

    /// The keys of the offsets that `chosen` picks, pending ones too, given each one's topic and value.
    pub fn keys_where(
        &self,
        group: &str,
        chosen: impl Fn(&str, &CommittedOffset) -> bool,
    ) -> Vec<OffsetKey> {
        self.keys_among(&self.topics, group, chosen)
    }

    /// As [`Self::keys_where`], in one topic.
    pub fn keys_in(
        &self,
        group: &str,
        topic: &str,
        chosen: impl Fn(&CommittedOffset) -> bool,
    ) -> Vec<OffsetKey> {
        let stored = self.topics.get_key_value(topic);
        self.keys_among(stored, group, |name, it| name == topic && chosen(it))
    }

    fn keys_among<'a>(
        &self,
        topics: impl IntoIterator<Item = (&'a String, &'a BTreeMap<i32, CommittedOffset>)>,
        group: &str,
        chosen: impl Fn(&str, &CommittedOffset) -> bool,
    ) -> Vec<OffsetKey> {
        let mut keys = Vec::new();
        for (topic, partitions) in topics {
            let picked = partitions.iter().filter(|(_, it)| chosen(topic, it));
            keys.extend(picked.map(|(&partition, _)| OffsetKey::new(group, topic, partition)));
        }
        for (topic, partition, committed) in self.pending.iter() {
            let stored = self.get(topic, partition);
            if chosen(topic, committed) && !stored.is_some_and(|stored| chosen(topic, stored)) {
                keys.push(OffsetKey::new(group, topic, partition));
            }
        }
        keys
    }

    pub fn is_empty(&self) -> bool {
        self.topics.is_empty() && self.pending.is_empty()
    }

    pub fn bytes(&self) -> usize {
        self.bytes + self.pending.bytes()
    }
}
