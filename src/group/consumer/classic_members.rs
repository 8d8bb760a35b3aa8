//! Members that speak the classic protocol, while a group changes from one protocol to the other.
//!
//! Their join stands for a heartbeat, their generation is their member epoch, and their sync
//! fetches what the broker assigned. None of them is told that it leads, and none waits for another.

use std::collections::{BTreeSet, HashSet};
use std::rc::Rc;

use bytes::Bytes;

use super::update::Update;
use super::{Consumer, Partition};
use crate::group::classic::copy_protocol;
use crate::group::modern::partitions::by_topic;
use crate::group::modern::{MemberState, sorted};
use crate::group::record::{ClassicDetails, StoredConsumer};
use crate::group::{RequestContext, Step, Topics, join_error};
use crate::protocol::messages::{
    ConsumerProtocolAssignment, ConsumerProtocolSubscription, ConsumerProtocolTopic,
    HeartbeatRequest, JoinGroupRequest, JoinGroupRequestProtocol, JoinGroupResponse,
    MemberIdentity, SyncGroupRequest, SyncGroupResponse, read_consumer_protocol,
};
use crate::protocol::{ErrorCode, Version, write_versioned};

pub(super) const PROTOCOL_TYPE: &str = "consumer";

impl Consumer {
    /// `new_id` is for a member that has none.
    pub fn classic_join(
        &mut self,
        request: &JoinGroupRequest,
        joiner: &RequestContext,
        new_id: &str,
        topics: &impl Topics,
        step: &Step,
    ) -> Result<JoinGroupResponse, ErrorCode> {
        let (instance_id, is_new) = (&request.group_instance_id, request.member_id.is_empty());
        let id = if is_new { new_id } else { &request.member_id };
        let replaces = match instance_id {
            Some(instance_id) if is_new => self.stored.id_of_instance(instance_id).cloned(),
            Some(instance_id) => (self.identify(id, Some(instance_id)))
                .map(|_| None)
                .map_err(|refusal| refusal.code)?,
            None => None,
        };
        let settings = &step.settings.consumer;
        let is_welcome = settings.may_upgrade
            || settings.may_downgrade
            || self.is_classic(replaces.as_deref().unwrap_or(id));
        if !is_welcome
            || request.protocol_type != PROTOCOL_TYPE
            || self.common_protocol(&request.protocols).is_none()
        {
            return Err(ErrorCode::INCONSISTENT_GROUP_PROTOCOL);
        }
        if is_new && instance_id.is_none() && joiner.version >= 4 {
            return Ok(join_error(id, ErrorCode::MEMBER_ID_REQUIRED));
        }
        let preferred = &request.protocols[0];
        let subscription: ConsumerProtocolSubscription =
            read_consumer_protocol(&preferred.metadata)
                .map_err(|_| ErrorCode::INCONSISTENT_GROUP_PROTOCOL)?;
        let old = self.stored.members().get(id);
        let member = StoredConsumer {
            instance_id: (instance_id.clone()).or_else(|| old?.instance_id.clone()),
            client_id: joiner.client_id.clone(),
            client_host: joiner.client_host.clone(),
            rebalance_timeout_ms: match request.rebalance_timeout_ms {
                ..0 => request.session_timeout_ms,
                given => given,
            },
            classic: Some(ClassicDetails {
                session_timeout_ms: request.session_timeout_ms,
                protocols: request.protocols.iter().map(copy_protocol).collect(),
            }),
            ..subscriber(&subscription)
        };
        let update = Update {
            id,
            replaces,
            member: (old != Some(&member)).then_some(member),
            matches: None,
            owned: Some(by_id(&subscription.owned_partitions, topics)),
        };
        (self.update(update, topics, step)).map_err(|refusal| refusal.code)?;
        // It has joined, and now owes us a sync.
        self.rebalances.remove(id);
        self.start_rebalance_timer(id, step);
        Ok(JoinGroupResponse {
            generation_id: self.stored.current(id).epoch,
            protocol_type: Some(PROTOCOL_TYPE.to_owned()),
            protocol_name: Some(preferred.name.clone()),
            member_id: id.to_owned(),
            ..Default::default()
        })
    }

    pub fn classic_sync(
        &mut self,
        request: &SyncGroupRequest,
        topics: &impl Topics,
        step: &Step,
    ) -> Result<SyncGroupResponse, ErrorCode> {
        let instance_id = request.group_instance_id.as_deref();
        let id = self.identify_classic(&request.member_id, instance_id, request.generation_id)?;
        let protocols = self.protocols(&id);
        if (request.protocol_type.as_ref()).is_some_and(|given| given != PROTOCOL_TYPE)
            || (request.protocol_name.as_ref())
                .is_some_and(|given| protocols.iter().all(|known| known.name != *given))
        {
            return Err(ErrorCode::INCONSISTENT_GROUP_PROTOCOL);
        }
        let current = self.stored.current(&id);
        if current.epoch < self.stored.target_epoch() && current.state != MemberState::Revoking {
            self.start_rebalance_timer(&id, step);
            return Err(ErrorCode::REBALANCE_IN_PROGRESS);
        }
        let assignment = self.classic_assignment(&id, topics);
        self.rebalances.remove(&id);
        self.renew_session(&id, step);
        Ok(SyncGroupResponse {
            protocol_type: request.protocol_type.clone(),
            protocol_name: request.protocol_name.clone(),
            assignment,
            ..Default::default()
        })
    }

    /// Asks the member to join again whenever that would move it on.
    pub fn classic_heartbeat(
        &mut self,
        request: &HeartbeatRequest,
        topics: &impl Topics,
        step: &Step,
    ) -> Result<(), ErrorCode> {
        let instance_id = request.group_instance_id.as_deref();
        let id = self.identify_classic(&request.member_id, instance_id, request.generation_id)?;
        self.renew_session(&id, step);
        _ = self.refresh_target(false, topics, step);
        let current = self.stored.current(&id);
        let must_join = current.epoch != self.stored.target_epoch()
            || match current.state {
                MemberState::Stable => false,
                MemberState::Revoking => true,
                MemberState::Waiting => (self.stored.target(&id).iter())
                    .all(|it| current.assigned.contains_key(it) || !self.stored.is_held(it)),
            };
        if must_join {
            self.start_rebalance_timer(&id, step);
            return Err(ErrorCode::REBALANCE_IN_PROGRESS);
        }
        Ok(())
    }

    /// LeaveGroup is also how an administrator removes members, of either protocol.
    pub fn classic_leave(&mut self, leaver: &MemberIdentity, step: &Step) -> Result<(), ErrorCode> {
        let id = match leaver.group_instance_id.as_deref() {
            Some(instance_id) if leaver.member_id.is_empty() => {
                let id = self.stored.id_of_instance(instance_id);
                id.ok_or(ErrorCode::UNKNOWN_MEMBER_ID)?.clone()
            }
            instance_id => (self.identify(&leaver.member_id, instance_id)).map_err(|it| it.code)?,
        };
        self.remove_member(&id, "it left", step);
        Ok(())
    }

    fn identify_classic(
        &self,
        id: &str,
        instance_id: Option<&str>,
        generation: i32,
    ) -> Result<Rc<str>, ErrorCode> {
        let id = self.identify(id, instance_id).map_err(|it| it.code)?;
        if !self.is_classic(&id) {
            return Err(ErrorCode::UNKNOWN_MEMBER_ID);
        }
        if generation != self.stored.current(&id).epoch {
            return Err(ErrorCode::ILLEGAL_GENERATION);
        }
        Ok(id)
    }

    /// In the member's order of preference.
    pub(super) fn protocols(&self, id: &str) -> &[JoinGroupRequestProtocol] {
        let classic = (self.stored.members().get(id)).and_then(|member| member.classic.as_ref());
        classic.map_or(&[], |classic| &classic.protocols)
    }

    /// The classic members must keep a protocol in common, for the day that they are left alone.
    /// This is the first of `offered` that all of them support.
    pub(super) fn common_protocol<'a>(
        &self,
        offered: &'a [JoinGroupRequestProtocol],
    ) -> Option<&'a String> {
        let mut common: HashSet<_> = offered.iter().map(|it| it.name.as_str()).collect();
        for member in (self.stored.members().values()).filter_map(|it| it.classic.as_ref()) {
            let names = member.protocols.iter();
            common = names
                .filter_map(|it| common.get(it.name.as_str()).copied())
                .collect();
        }
        let mut names = offered.iter().map(|it| &it.name);
        names.find(|name| common.contains(name.as_str()))
    }

    /// In the version of the member's subscription, which it is sure to read.
    pub(super) fn classic_assignment(&self, id: &str, topics: &impl Topics) -> Bytes {
        let assigned = by_topic(self.stored.current(id).assigned.keys()).topic_partitions;
        let named = assigned.into_iter().filter_map(|it| {
            Some(ConsumerProtocolTopic {
                topic: topics.by_id(it.topic_id)?.name.to_owned(),
                partitions: it.partitions,
            })
        });
        let assignment = ConsumerProtocolAssignment {
            assigned_partitions: named.collect(),
            user_data: None,
        };
        let version = (self.protocols(id).first()).and_then(|it| it.metadata.first_chunk());
        let version = version.map_or(0, |&bytes| i16::from_be_bytes(bytes).clamp(0, 3));
        write_versioned(&assignment, Version::classic(version))
    }
}

/// What a classic subscription says of its member.
pub(super) fn subscriber(subscription: &ConsumerProtocolSubscription) -> StoredConsumer {
    StoredConsumer {
        rack_id: subscription.rack_id.clone().filter(|rack| !rack.is_empty()),
        topic_names: sorted(&subscription.topics),
        pattern: Some(String::new()),
        ..Default::default()
    }
}

/// Those of the named partitions that exist.
pub(super) fn by_id(named: &[ConsumerProtocolTopic], topics: &impl Topics) -> BTreeSet<Partition> {
    let mut partitions = BTreeSet::new();
    for given in named {
        if let Some(topic) = topics.by_name(&given.topic) {
            let indexes = (given.partitions.iter()).filter(|&&index| topic.has_partition(index));
            partitions.extend(indexes.map(|&index| (topic.id, index)));
        }
    }
    partitions
}
