//! OffsetFetch.

use std::collections::HashSet;

use super::{Coordinator, find_topic};
use crate::group::Topics;
use crate::group::record::CommittedOffset;
use crate::ids::{LeaderEpoch, Offset};
use crate::protocol::ErrorCode;
use crate::protocol::messages::{
    OffsetFetchRequestGroup, OffsetFetchRequestTopics, OffsetFetchResponsePartitions,
    OffsetFetchResponseTopics,
};

impl Coordinator {
    /// A member of a consumer group says who it is. Anyone else may read without that.
    pub fn admit_fetcher(&self, request: &OffsetFetchRequestGroup) -> Result<(), ErrorCode> {
        let (id, epoch) = (request.member_id.as_deref(), request.member_epoch);
        match self.consumer(&request.group_id) {
            Some(consumer) if id.is_some() || epoch >= 0 => {
                consumer.check_member(id.unwrap_or_default(), epoch)
            }
            _ => Ok(()),
        }
    }

    /// The offsets of the `wanted` partitions, or else all that the group has.
    pub fn fetch(
        &self,
        group_id: &str,
        wanted: Option<&[OffsetFetchRequestTopics]>,
        topics: &impl Topics,
    ) -> Vec<OffsetFetchResponseTopics> {
        let offsets = self.groups.get(group_id).map(|group| &group.offsets);
        let Some(wanted) = wanted else {
            let all = offsets.into_iter().flat_map(|offsets| offsets.topics());
            return all
                .map(|(name, partitions)| OffsetFetchResponseTopics {
                    name: name.clone(),
                    topic_id: topics
                        .by_name(name)
                        .map(|topic| topic.id)
                        .unwrap_or_default(),
                    partitions: partitions
                        .iter()
                        .map(|(&index, committed)| answer(index, Ok(Some(committed))))
                        .collect(),
                })
                .collect();
        };
        // Four bytes of request can ask for kilobytes of metadata, so that is sent only once.
        let mut metadata_sent = HashSet::new();
        let answer_topic = |given: &OffsetFetchRequestTopics| {
            let topic = find_topic(topics, &given.name, given.topic_id);
            let partitions = given
                .partition_indexes
                .iter()
                .filter_map(|&index| match topic {
                    Ok(topic) => {
                        let committed = offsets.and_then(|offsets| offsets.get(topic.name, index));
                        let has_metadata =
                            committed.is_some_and(|committed| !committed.metadata.is_empty());
                        (!has_metadata || metadata_sent.insert((topic.id, index)))
                            .then(|| answer(index, Ok(committed)))
                    }
                    Err(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION) => Some(answer(index, Ok(None))),
                    Err(error) => Some(answer(index, Err(error))),
                });
            OffsetFetchResponseTopics {
                name: given.name.clone(),
                topic_id: given.topic_id,
                partitions: partitions.collect(),
            }
        };
        wanted.iter().map(answer_topic).collect()
    }
}

fn answer(
    partition_index: i32,
    found: Result<Option<&CommittedOffset>, ErrorCode>,
) -> OffsetFetchResponsePartitions {
    let committed = found.unwrap_or_default();
    OffsetFetchResponsePartitions {
        partition_index,
        committed_offset: committed.map_or(Offset::NONE, |committed| committed.offset),
        committed_leader_epoch: committed
            .map_or(LeaderEpoch::NONE, |committed| committed.leader_epoch),
        metadata: Some(
            committed
                .map(|committed| committed.metadata.clone())
                .unwrap_or_default(),
        ),
        error_code: found.err().unwrap_or_default(),
    }
}
