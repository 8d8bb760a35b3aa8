//! The membership of a share group (KIP-932). Members may share a partition, so none ever waits for
//! another to let go. Which member holds which record is up to the partition's leader.

mod assignor;
mod heartbeat;
mod partitions;

use std::collections::BTreeSet;

pub use heartbeat::check_share_heartbeat;
pub use partitions::SharePartitions;

use super::modern::partitions::{Partition, by_topic, flatten, named};
use super::modern::{
    CurrentAssignment, Member, MemberState, Modern, ModernGroup, Protocol, Stored, names_bytes,
};
use super::record::{
    ShareProtocol, StoredShareAssignment, StoredShareMember, StoredSharePartitions,
};
use super::{Settings, Topic, Topics, TopicsVersion};
use crate::config::{GroupConfig, Timing};
use crate::protocol::messages::{ConsumerAssignment, DescribedShareGroup, DescribedShareMember};

/// An estimate of the memory behind a member and its indexes. Its text comes on top.
const MEMBER_BYTES: usize = 1024;

pub type Share = Modern<ShareProtocol>;

#[derive(Default)]
pub struct Live {
    /// The topics for which every subscribed partition was last found to be in the record.
    recorded_for: Option<TopicsVersion>,
    /// Whether it has gained partitions to initialize or to delete, since this was last taken.
    pub has_work: bool,
}

impl Protocol for ShareProtocol {
    const TYPE: &str = "share";
    const COMMITS_OFFSETS: bool = false;
    type Item = Partition;
    /// With an estimate of their memory. Their epoch is not filled in.
    type Extra = (SharePartitions, usize);
    type Live = Live;

    fn timing(config: &GroupConfig) -> &Timing {
        &config.share
    }

    fn size_max(settings: &Settings) -> usize {
        settings.share_group_size_max
    }

    fn read_target(value: &ConsumerAssignment) -> BTreeSet<Partition> {
        flatten(&value.topic_partitions)
    }

    fn write_target(sorted: &[Partition]) -> ConsumerAssignment {
        by_topic(sorted)
    }

    fn read_current(value: &StoredShareAssignment) -> CurrentAssignment<Partition> {
        let assigned = flatten(&value.assigned).into_iter();
        CurrentAssignment {
            epoch: value.epoch,
            previous_epoch: value.previous_epoch,
            state: MemberState::Stable,
            assigned: assigned.map(|it| (it, value.epoch)).collect(),
            revoking: Default::default(),
        }
    }

    fn write_current(current: &CurrentAssignment<Partition>) -> StoredShareAssignment {
        StoredShareAssignment {
            epoch: current.epoch,
            previous_epoch: current.previous_epoch,
            state: MemberState::Stable as i8,
            assigned: by_topic(current.assigned.keys()).topic_partitions,
        }
    }

    fn apply_own(extra: &mut Self::Extra, record: Option<StoredSharePartitions>) {
        let partitions = SharePartitions::read(record.unwrap_or_default());
        extra.1 = partitions.bytes();
        extra.0 = partitions;
    }

    fn own_tombstones(_: &Self::Extra) -> Vec<Self::Own> {
        vec![None]
    }

    fn own_bytes(group: &Share) -> usize {
        group.stored.extra().1
    }

    fn subscribed_topics(stored: &Stored<Self>) -> BTreeSet<&str> {
        let names = stored.members().values().flat_map(|it| &it.topic_names);
        names.map(String::as_str).collect()
    }

    fn item_for(_: &Stored<Self>, _: Topic, _: i32) -> Option<Partition> {
        None
    }

    fn state(group: &Share) -> &'static str {
        if group.is_empty() { "Empty" } else { "Stable" }
    }
}

impl Member for StoredShareMember {
    fn bytes(&self, id: &str) -> usize {
        MEMBER_BYTES
            + 3 * id.len()
            + self.rack_id.as_ref().map_or(0, String::len)
            + self.client_id.len()
            + self.client_host.len()
            + names_bytes(&self.topic_names)
    }

    fn sort(&mut self) {
        self.topic_names.sort_unstable();
    }
}

impl Share {
    pub fn description(&self, group_id: &str, topics: &impl Topics) -> DescribedShareGroup {
        let members = self.stored.members().iter().map(|(id, member)| {
            let current = self.stored.current(id);
            DescribedShareMember {
                member_id: id.to_string(),
                rack_id: member.rack_id.clone(),
                member_epoch: current.epoch,
                client_id: member.client_id.clone(),
                client_host: member.client_host.clone(),
                subscribed_topic_names: member.topic_names.clone(),
                assignment: named(by_topic(current.assigned.keys()), topics),
            }
        });
        DescribedShareGroup {
            group_id: group_id.to_owned(),
            group_state: ShareProtocol::state(self).to_owned(),
            group_epoch: self.stored.epoch(),
            assignment_epoch: self.assignment_epoch(),
            assignor_name: assignor::NAME.to_owned(),
            members: members.collect(),
            ..Default::default()
        }
    }
}
