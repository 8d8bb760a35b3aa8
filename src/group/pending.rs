//! One group's offsets that were committed in transactions which are still open.

use std::collections::BTreeMap;

use super::offsets::offset_bytes;
use super::record::{CommittedOffset, OffsetKey};
use crate::ids::ProducerId;

/// Of two commits to one partition, the one that is later in the log counts, whichever transaction
/// ends first. Compaction leaves that one too.
#[derive(Default, Debug, PartialEq)]
pub struct Pending {
    /// By topic and partition, in the log's order.
    commits: BTreeMap<(String, i32), Vec<Commit>>,
    bytes: usize,
}

#[derive(Debug, PartialEq)]
struct Commit {
    producer_id: ProducerId,
    committed: CommittedOffset,
    /// A later commit counts already.
    is_superseded: bool,
    bytes: usize,
}

fn place(key: &OffsetKey) -> (String, i32) {
    (key.topic.clone(), key.partition)
}

impl Pending {
    pub fn add(&mut self, producer_id: ProducerId, key: &OffsetKey, committed: CommittedOffset) {
        let bytes = 2 * offset_bytes(&key.group, &key.topic, &committed.metadata);
        let commits = self.commits.entry(place(key)).or_default();
        let replaced = commits.extract_if(.., |earlier| earlier.producer_id == producer_id);
        self.bytes = self.bytes + bytes - replaced.map(|earlier| earlier.bytes).sum::<usize>();
        commits.reserve_exact(1);
        commits.push(Commit {
            producer_id,
            committed,
            is_superseded: false,
            bytes,
        });
    }

    /// An offset has been committed outside any transaction.
    pub fn supersede(&mut self, key: &OffsetKey) {
        if !self.is_empty() {
            let commits = self.commits.get_mut(&place(key)).into_iter().flatten();
            commits.for_each(|commit| commit.is_superseded = true);
        }
    }

    pub fn remove(&mut self, key: &OffsetKey) {
        let commits = self.commits.remove(&place(key)).into_iter().flatten();
        self.bytes -= commits.map(|commit| commit.bytes).sum::<usize>();
    }

    /// Ends a transaction, and gives the offsets that count from now on.
    pub fn end(
        &mut self,
        producer_id: ProducerId,
        is_commit: bool,
    ) -> Vec<(String, i32, CommittedOffset)> {
        let mut counting = Vec::new();
        self.commits.retain(|(topic, partition), commits| {
            if let Some(slot) = commits.iter().position(|it| it.producer_id == producer_id) {
                let ended = commits.remove(slot);
                self.bytes -= ended.bytes;
                if is_commit && !ended.is_superseded {
                    (commits[..slot].iter_mut()).for_each(|earlier| earlier.is_superseded = true);
                    counting.push((topic.clone(), *partition, ended.committed));
                }
            }
            !commits.is_empty()
        });
        counting
    }

    pub fn has(&self, topic: &str, partition: i32) -> bool {
        !self.is_empty() && self.commits.contains_key(&(topic.into(), partition))
    }

    pub fn has_topic(&self, topic: &str) -> bool {
        let first = self.commits.range((topic.to_owned(), i32::MIN)..).next();
        first.is_some_and(|((name, _), _)| name == topic)
    }

    /// The newest commit to each partition.
    pub fn iter(&self) -> impl Iterator<Item = (&str, i32, &CommittedOffset)> {
        (self.commits.iter()).filter_map(|((topic, partition), commits)| {
            Some((&**topic, *partition, &commits.last()?.committed))
        })
    }

    pub fn is_empty(&self) -> bool {
        self.commits.is_empty()
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }
}
