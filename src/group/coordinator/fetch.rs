//! OffsetFetch.

use std::collections::HashSet;

use super::{Coordinator, find_topic};
use crate::group::Topics;
use crate::group::record::CommittedOffset;
use crate::protocol::ErrorCode;
use crate::protocol::messages::{
    OffsetFetchRequestGroup, OffsetFetchRequestTopic, OffsetFetchResponsePartition,
    OffsetFetchResponseTopic,
};

impl Coordinator {
    /// A member of a consumer or streams group says who it is. Anyone else may read without that.
    pub fn admit_fetcher(&self, request: &OffsetFetchRequestGroup) -> Result<(), ErrorCode> {
        let (id, epoch) = (request.member_id.as_deref(), request.member_epoch);
        match self.any_modern(&request.group_id) {
            Some(group) if group.commits_offsets() && (id.is_some() || epoch >= 0) => {
                group.check_member(id.unwrap_or_default(), epoch)
            }
            _ => Ok(()),
        }
    }

    /// The offsets of the `wanted` partitions, or else all that the group has.
    pub fn fetch(
        &self,
        group_id: &str,
        wanted: Option<&[OffsetFetchRequestTopic]>,
        topics: &impl Topics,
    ) -> Vec<OffsetFetchResponseTopic> {
        let offsets = self.groups.get(group_id).map(|group| &group.offsets);
        let Some(wanted) = wanted else {
            let all = offsets.into_iter().flat_map(|offsets| offsets.topics());
            let all = all.map(|(name, partitions)| OffsetFetchResponseTopic {
                name: name.clone(),
                topic_id: topics.by_name(name).map(|it| it.id).unwrap_or_default(),
                partitions: partitions.iter().map(|(&at, it)| answer(at, it)).collect(),
            });
            return all.collect();
        };
        // Four bytes of request can ask for kilobytes of metadata, so that is sent only once.
        let mut metadata_sent = HashSet::new();
        let answer_topic = |given: &OffsetFetchRequestTopic| {
            let topic = find_topic(topics, &given.name, given.topic_id);
            let partitions = given.partition_indexes.iter().filter_map(|&index| {
                let error_code = match topic {
                    Ok(topic)
                        if let Some(it) = offsets.and_then(|it| it.get(topic.name, index)) =>
                    {
                        let sends =
                            it.metadata.is_empty() || metadata_sent.insert((topic.id, index));
                        return sends.then(|| answer(index, it));
                    }
                    Ok(_) | Err(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION) => ErrorCode::NONE,
                    Err(code) => code,
                };
                Some(OffsetFetchResponsePartition::absent(index, error_code))
            });
            OffsetFetchResponseTopic {
                name: given.name.clone(),
                topic_id: given.topic_id,
                partitions: partitions.collect(),
            }
        };
        wanted.iter().map(answer_topic).collect()
    }
}

fn answer(partition_index: i32, committed: &CommittedOffset) -> OffsetFetchResponsePartition {
    OffsetFetchResponsePartition {
        partition_index,
        committed_offset: committed.offset,
        committed_leader_epoch: committed.leader_epoch,
        metadata: Some(committed.metadata.clone()),
        error_code: ErrorCode::NONE,
    }
}
