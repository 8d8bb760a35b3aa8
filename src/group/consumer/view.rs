//! What administration and the requests about offsets ask of a consumer group.

use std::collections::BTreeSet;

use super::assignment::by_topic;
use super::classic_members::PROTOCOL_TYPE;
use super::{Consumer, Partition};
use crate::group::{Settings, Topics};
use crate::protocol::ErrorCode;
use crate::protocol::messages::{
    ConsumerAssignment, DescribedAssignment, DescribedConsumer, DescribedConsumerGroup,
    DescribedPartitions, ListedGroup,
};

impl Consumer {
    /// Whether a member at `epoch` may commit these partitions. An older epoch than its own will
    /// do for those that it has held ever since.
    pub fn admit_commit(
        &self,
        id: &str,
        epoch: i32,
        mut partitions: impl Iterator<Item = Partition>,
    ) -> Result<(), ErrorCode> {
        if epoch < 0 && self.is_empty() {
            return Ok(());
        }
        let Err(error) = self.check_member(id, epoch) else {
            return Ok(());
        };
        let current = self.stored.current(id);
        let has_held = |it| current.assigned_at(&it).is_some_and(|at| at <= epoch);
        let is_member = error != ErrorCode::UNKNOWN_MEMBER_ID;
        match is_member && epoch < current.epoch && partitions.all(has_held) {
            true => Ok(()),
            false => Err(error),
        }
    }

    /// Whether there is such a member, at exactly this epoch.
    pub fn check_member(&self, id: &str, epoch: i32) -> Result<(), ErrorCode> {
        match self.stored.members().get(id) {
            None => Err(ErrorCode::UNKNOWN_MEMBER_ID),
            Some(_) if epoch == self.stored.current(id).epoch => Ok(()),
            Some(member) if member.classic.is_some() => Err(ErrorCode::ILLEGAL_GENERATION),
            Some(_) => Err(ErrorCode::STALE_MEMBER_EPOCH),
        }
    }

    /// Whether there is such a member, and it speaks the consumer protocol.
    pub fn has_native_member(&self, id: &str) -> bool {
        (self.stored.members().get(id)).is_some_and(|member| member.classic.is_none())
    }

    pub(super) fn is_stable(&self) -> bool {
        let mut ids = self.stored.members().keys();
        !self.stored.is_target_stale() && ids.all(|id| self.is_reconciled(id))
    }

    fn state(&self) -> &'static str {
        if self.is_empty() {
            "Empty"
        } else if self.stored.is_target_stale() {
            "Assigning"
        } else if self.is_stable() {
            "Stable"
        } else {
            "Reconciling"
        }
    }

    pub fn listing(&self, group_id: &str) -> ListedGroup {
        ListedGroup {
            group_id: group_id.to_owned(),
            protocol_type: PROTOCOL_TYPE.to_owned(),
            group_state: self.state().to_owned(),
            group_type: "consumer".to_owned(),
        }
    }

    pub fn description(
        &self,
        group_id: &str,
        topics: &impl Topics,
        settings: &Settings,
    ) -> DescribedConsumerGroup {
        let members = self.stored.members().iter().map(|(id, member)| {
            let current = self.stored.current(id);
            DescribedConsumer {
                member_id: id.to_string(),
                instance_id: member.instance_id.clone(),
                rack_id: member.rack_id.clone(),
                member_epoch: current.epoch,
                client_id: member.client_id.clone(),
                client_host: member.client_host.clone(),
                subscribed_topic_names: member.topic_names.clone(),
                subscribed_topic_regex: member.pattern.clone(),
                assignment: named(by_topic(BTreeSet::from_iter(current.partitions())), topics),
                target_assignment: named(by_topic(self.stored.target(id)), topics),
                member_type: member.classic.is_none().into(),
            }
        });
        DescribedConsumerGroup {
            group_id: group_id.to_owned(),
            group_state: self.state().to_owned(),
            group_epoch: self.stored.epoch(),
            assignment_epoch: match self.is_empty() {
                true => self.stored.epoch(),
                false => self.stored.target_epoch(),
            },
            assignor_name: self.assignor(settings).name().to_owned(),
            members: members.collect(),
            ..Default::default()
        }
    }
}

/// Leaves out the topics that have been deleted.
fn named(assignment: ConsumerAssignment, topics: &impl Topics) -> DescribedAssignment {
    let named = assignment.topic_partitions.into_iter().filter_map(|it| {
        Some(DescribedPartitions {
            topic_id: it.topic_id,
            topic_name: topics.by_id(it.topic_id)?.name.to_owned(),
            partitions: it.partitions,
        })
    });
    DescribedAssignment {
        topic_partitions: named.collect(),
    }
}
