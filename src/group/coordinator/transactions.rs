//! Offsets that are committed in a transaction. They count once its marker says so.

use super::{Coordinator, find_topic};
use crate::batch::Marker;
use crate::group::Topics;
use crate::group::record::{CommittedOffset, OffsetKey};
use crate::ids::ProducerId;
use crate::protocol::ErrorCode;
use crate::protocol::messages::{OffsetFetchResponsePartition, OffsetFetchResponseTopic};

impl Coordinator {
    /// For live traffic and replay alike.
    pub(super) fn apply_pending(
        &mut self,
        producer_id: ProducerId,
        key: &OffsetKey,
        committed: CommittedOffset,
    ) {
        let offsets = &mut self.group_or_new(&key.group).offsets;
        offsets.pending.add(producer_id, key, committed);
        self.index(&key.group, &key.topic);
        let groups = self.transactions.entry(producer_id).or_default();
        if !groups.contains(&key.group) {
            groups.insert(key.group.clone());
        }
    }

    /// The marker is in the log, after all batches that were taken from here.
    pub fn end_transaction(&mut self, marker: Marker) {
        let groups = self.transactions.remove(&marker.producer_id);
        for id in groups.into_iter().flatten() {
            if let Some(group) = self.groups.get_mut(&*id) {
                let mut topics = Vec::from_iter(group.offsets.pending.iter().map(|it| it.0));
                topics.dedup();
                let topics = Vec::from_iter(topics.into_iter().map(str::to_owned));
                (group.offsets).end_transaction(&id, marker.producer_id, marker.is_commit);
                topics.iter().for_each(|topic| self.index(&id, topic));
                self.settle(&id);
            }
        }
    }

    /// For a fetch that requires stable offsets: refuses those that a transaction may yet change.
    pub fn withhold_unstable(
        &self,
        group_id: &str,
        answers: &mut [OffsetFetchResponseTopic],
        topics: &impl Topics,
    ) {
        let pending = self.groups.get(group_id).map(|it| &it.offsets.pending);
        let Some(pending) = pending.filter(|pending| !pending.is_empty()) else {
            return;
        };
        for answer in answers {
            let Ok(topic) = find_topic(topics, &answer.name, answer.topic_id) else {
                continue;
            };
            for found in &mut answer.partitions {
                let (index, unstable) = (found.partition_index, ErrorCode::UNSTABLE_OFFSET_COMMIT);
                if !found.error_code.is_error() && pending.has(topic.name, index) {
                    *found = OffsetFetchResponsePartition::absent(index, unstable);
                }
            }
        }
    }
}
