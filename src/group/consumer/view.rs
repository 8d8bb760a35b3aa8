//! A consumer group as it is described.

use std::collections::BTreeSet;

use super::Consumer;
use crate::group::modern::partitions::{by_topic, named};
use crate::group::{Settings, Topics};
use crate::protocol::messages::{DescribedConsumer, DescribedConsumerGroup};

impl Consumer {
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
                assignment: named(by_topic(BTreeSet::from_iter(current.held())), topics),
                target_assignment: named(by_topic(self.stored.target(id)), topics),
                member_type: member.classic.is_none().into(),
            }
        });
        DescribedConsumerGroup {
            group_id: group_id.to_owned(),
            group_state: self.progress().to_owned(),
            group_epoch: self.stored.epoch(),
            assignment_epoch: self.assignment_epoch(),
            assignor_name: self.assignor(settings).name().to_owned(),
            members: members.collect(),
            ..Default::default()
        }
    }
}
