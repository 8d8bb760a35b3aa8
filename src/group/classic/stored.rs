//! Between a live group and its record.

use std::time::Duration;

use bytes::Bytes;

use super::members::{Member, MemberId};
use super::{Classic, State, Step, timeout};
use crate::group::record::{StoredGroup, StoredMember};
use crate::ids::Timestamp;
use crate::protocol::messages::JoinGroupRequestProtocol;

impl Classic {
    /// The group as it was stored. Every member gets a whole session to find us again.
    pub fn resume(stored: &StoredGroup, step: &Step) -> Self {
        let mut group = Self {
            state: if stored.members.is_empty() {
                State::Empty
            } else {
                State::Stable
            },
            state_since: Some(stored.state_timestamp).filter(|at| at.is_some()),
            generation: stored.generation,
            protocol_type: stored.protocol_type.clone(),
            protocol: stored.protocol.clone(),
            leader: stored.leader.as_deref().map(MemberId::from),
            ..Self::default()
        };
        for member in &stored.members {
            let id = MemberId::from(member.member_id.as_str());
            let session_timeout = timeout(member.session_timeout_ms).unwrap_or_default();
            let member = Member {
                instance_id: member.instance_id.clone(),
                client_id: member.client_id.clone(),
                client_host: member.client_host.clone(),
                session_timeout,
                rebalance_timeout: timeout(member.rebalance_timeout_ms).unwrap_or(session_timeout),
                protocols: vec![JoinGroupRequestProtocol {
                    name: stored.protocol.clone().unwrap_or_default(),
                    metadata: member.subscription.clone(),
                }],
                assignment: member.assignment.clone(),
            };
            group.members.insert(id.clone(), member);
            group.renew_session(&id, step.now);
        }
        if group.members.len() > step.settings.group_size_max {
            group.rebalance("the group is over its size limit", step);
        }
        group
    }

    /// The state to store, once after each change that must outlast a restart.
    pub fn take_unsaved(&mut self) -> Option<StoredGroup> {
        std::mem::take(&mut self.unsaved).then(|| self.snapshot())
    }

    /// `stored` with a static member's new id, if it has an older one. Without this, a restart in
    /// mid-rebalance would fence the newcomer for good.
    pub fn with_current_id(&self, stored: &StoredGroup, instance_id: &str) -> Option<StoredGroup> {
        let id = self.members.id_of_instance(instance_id)?.to_string();
        let is_stale = |member: &StoredMember| {
            member.instance_id.as_deref() == Some(instance_id) && member.member_id != id
        };
        let index = stored.members.iter().position(is_stale)?;
        let mut renamed = stored.clone();
        let old_id = std::mem::replace(&mut renamed.members[index].member_id, id.clone());
        if renamed.leader == Some(old_id) {
            renamed.leader = Some(id);
        }
        Some(renamed)
    }

    pub fn snapshot(&self) -> StoredGroup {
        let milliseconds =
            |timeout: Duration| i32::try_from(timeout.as_millis()).unwrap_or(i32::MAX);
        let members = self.members.iter().map(|(id, member)| StoredMember {
            member_id: id.to_string(),
            instance_id: member.instance_id.clone(),
            client_id: member.client_id.clone(),
            client_host: member.client_host.clone(),
            rebalance_timeout_ms: milliseconds(member.rebalance_timeout),
            session_timeout_ms: milliseconds(member.session_timeout),
            subscription: self.subscription(member),
            assignment: member.assignment.clone(),
        });
        StoredGroup {
            protocol_type: self.protocol_type.clone(),
            generation: self.generation,
            protocol: self.protocol.clone(),
            leader: self.leader.as_deref().map(str::to_owned),
            state_timestamp: self.state_since.unwrap_or(Timestamp::NONE),
            members: members.collect(),
        }
    }

    pub(super) fn fits_a_batch(&self, step: &Step) -> bool {
        (step.settings).fits_a_batch(step.group_id.len() + self.snapshot().size())
    }

    /// The member's metadata for the chosen protocol.
    pub(super) fn subscription(&self, member: &Member) -> Bytes {
        let metadata = self
            .protocol
            .as_deref()
            .and_then(|protocol| member.metadata(protocol));
        metadata.cloned().unwrap_or_default()
    }
}
