//! DescribeGroups, ListGroups, DeleteGroups and OffsetDelete.

use super::Coordinator;
use crate::group::classic::{Classic, State};
use crate::group::record::OffsetKey;
use crate::group::{Now, Topics};
use crate::protocol::ErrorCode;
use crate::protocol::messages::{
    DescribedGroup, ListedGroup, OffsetDeleteRequest, OffsetDeleteResponsePartition,
    OffsetDeleteResponseTopic,
};

impl Coordinator {
    pub fn has_group(&self, id: &str) -> bool {
        self.groups.contains_key(id)
    }

    /// `None` unless it is a classic group.
    pub fn describe(&self, id: &str) -> Option<DescribedGroup> {
        let group = self.groups.get(id).filter(|it| it.modern.is_none())?;
        Some(group.live.description(id))
    }

    pub fn list(&self) -> Vec<ListedGroup> {
        let listed = self.groups.iter().map(|(id, group)| match &group.modern {
            Some(modern) => modern.listing(id),
            None => group.live.listing(id),
        });
        listed.collect()
    }

    /// A share group's state must have been deleted first.
    pub fn delete(&mut self, id: &str, now: Now) -> Result<(), ErrorCode> {
        if self.has_share_state(id) {
            return Err(ErrorCode::NON_EMPTY_GROUP);
        }
        let group = (self.groups.get_mut(id)).ok_or(ErrorCode::GROUP_ID_NOT_FOUND)?;
        if group.live.state() != State::Empty
            || group.modern.as_ref().is_some_and(|it| !it.is_empty())
        {
            return Err(ErrorCode::NON_EMPTY_GROUP);
        }
        group.live = Classic::default();
        let keys = group.offsets.keys_where(id, |_, _| true);
        // The group's own tombstone goes last, so that a crash leaves a group to delete again.
        self.write_tombstones(keys, now);
        self.write_group_tombstones(id, now);
        self.settle(id);
        Ok(())
    }

    pub fn delete_offsets(
        &mut self,
        request: &OffsetDeleteRequest,
        topics: &impl Topics,
        now: Now,
    ) -> Result<Vec<OffsetDeleteResponseTopic>, ErrorCode> {
        let id = request.group_id.as_str();
        self.check_commits_offsets(id)?;
        let group = self.groups.get(id).ok_or(ErrorCode::GROUP_ID_NOT_FOUND)?;
        if group.live.state() != State::Empty && !group.live.is_of_consumers() {
            return Err(ErrorCode::NON_EMPTY_GROUP);
        }
        let subscribed = group.subscribed_topics();
        let mut answers = Vec::new();
        for given in &request.topics {
            let topic = topics.by_name(&given.name);
            let in_use = (subscribed.as_ref()).is_none_or(|all| all.contains(&given.name));
            let mut partitions = Vec::new();
            for partition_index in given.partitions.iter().map(|given| given.partition_index) {
                let error_code = if !topic.is_some_and(|it| it.has_partition(partition_index)) {
                    ErrorCode::UNKNOWN_TOPIC_OR_PARTITION
                } else if in_use {
                    ErrorCode::GROUP_SUBSCRIBED_TO_TOPIC
                } else {
                    self.delete_offset(id, &given.name, partition_index, now);
                    ErrorCode::NONE
                };
                partitions.push(OffsetDeleteResponsePartition {
                    partition_index,
                    error_code,
                });
            }
            answers.push(OffsetDeleteResponseTopic {
                name: given.name.clone(),
                partitions,
            });
        }
        self.settle(id);
        Ok(answers)
    }

    fn delete_offset(&mut self, id: &str, topic: &str, partition: i32, now: Now) {
        if (self.groups.get(id)).is_some_and(|it| it.offsets.get(topic, partition).is_some()) {
            self.write_tombstones(vec![OffsetKey::new(id, topic, partition)], now);
        }
    }
}
