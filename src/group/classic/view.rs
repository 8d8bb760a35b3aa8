//! What administration and expiry ask of a group.

use std::collections::HashSet;

use bytes::Bytes;

use super::{Classic, State};
use crate::ids::Timestamp;
use crate::protocol::messages::{
    DescribedGroup, DescribedGroupMember, JoinGroupRequestProtocol, ListedGroup,
};
use crate::protocol::{Reader, Version};

impl Classic {
    pub fn listing(&self, group_id: &str) -> ListedGroup {
        ListedGroup {
            group_id: group_id.to_owned(),
            protocol_type: self.protocol_type.clone(),
            group_state: format!("{:?}", self.state),
            group_type: "classic".to_owned(),
        }
    }

    /// The protocol and the subscriptions are shown only while they hold. During a rebalance a
    /// member shows its last assignment.
    pub fn description(&self, group_id: &str) -> DescribedGroup {
        let stable = self.state == State::Stable;
        let if_stable = |bytes: Bytes| if stable { bytes } else { Bytes::new() };
        let members = self
            .members
            .iter()
            .map(|(id, member)| DescribedGroupMember {
                member_id: id.to_string(),
                group_instance_id: member.instance_id.clone(),
                client_id: member.client_id.clone(),
                client_host: member.client_host.clone(),
                member_metadata: if_stable(self.subscription(member)),
                member_assignment: member.assignment.clone(),
            });
        DescribedGroup {
            group_id: group_id.to_owned(),
            group_state: format!("{:?}", self.state),
            protocol_type: self.protocol_type.clone(),
            protocol_data: self.protocol.clone().filter(|_| stable).unwrap_or_default(),
            members: members.collect(),
            ..Default::default()
        }
    }

    /// When the last member left, if the group has had members and has none.
    pub fn empty_since(&self) -> Option<Timestamp> {
        self.state_since
            .filter(|_| self.state == State::Empty && !self.protocol_type.is_empty())
    }

    pub fn member_count(&self) -> usize {
        self.members.len()
    }

    pub fn is_stable(&self) -> bool {
        self.state == State::Stable
    }

    /// In the member's order of preference.
    pub fn protocols(&self, id: &str) -> &[JoinGroupRequestProtocol] {
        self.members.get(id).map_or(&[], |member| &member.protocols)
    }

    pub fn is_of_consumers(&self) -> bool {
        self.protocol_type == "consumer"
    }

    /// `None` if we cannot tell, in which case any topic may be in use.
    pub fn subscribed_topics(&self) -> Option<HashSet<String>> {
        let mut topics = HashSet::new();
        for (_, member) in self.members.iter() {
            let protocol = self
                .protocol
                .as_deref()
                .filter(|_| self.is_of_consumers())?;
            // Every version of a subscription starts with its version and its topics.
            let mut reader = Reader::new(member.metadata(protocol)?);
            reader.i16().ok()?;
            topics.extend(reader.read::<Vec<String>>(Version::classic(0)).ok()?);
        }
        Some(topics)
    }
}
