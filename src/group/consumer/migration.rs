//! A group with members, from the classic protocol to the consumer protocol and back.
//!
//! Either change is one batch, so that no crash leaves half of the members.

use std::collections::{BTreeMap, BTreeSet};

use super::classic_members::{PROTOCOL_TYPE, by_id, subscriber};
use super::{Consumer, Partition, Refusal};
use crate::group::budget::Growth;
use crate::group::classic::Classic;
use crate::group::modern::partitions::by_topic;
use crate::group::modern::{
    CurrentAssignment, FIRST_EPOCH, MemberState, ModernGroup, check_fits, check_room,
};
use crate::group::record::{
    ClassicDetails, ConsumerRecord, FIXED_BYTES_MAX, StoredConsumer, StoredGroup, StoredMember,
    StoredTargetEpoch,
};
use crate::group::{Step, Topics};
use crate::protocol::ErrorCode;
use crate::protocol::messages::{
    ConsumerProtocolAssignment, ConsumerProtocolSubscription, read_consumer_protocol,
};

/// These can do without user data in an assignment, although librdkafka puts some there.
const STOCK_ASSIGNORS: [&str; 4] = ["range", "roundrobin", "sticky", "cooperative-sticky"];

impl Consumer {
    /// The same members with the same partitions. Their generation becomes their epoch.
    pub fn upgrade(classic: &Classic, topics: &impl Topics, step: &Step) -> Result<Self, Refusal> {
        let refuse = |reason: &str| {
            let id = step.group_id;
            let message = format!(
                "Cannot upgrade classic group {id:.200} to consumer group because {reason}."
            );
            Refusal::new(ErrorCode::GROUP_ID_NOT_FOUND, message)
        };
        let stored = classic.snapshot();
        if !step.settings.consumer.may_upgrade {
            return Err(refuse("online upgrade is disabled"));
        } else if !classic.is_of_consumers() {
            return Err(refuse(
                "the group does not use the consumer embedded protocol",
            ));
        } else if stored.members.len() > step.settings.consumer.group_size_max {
            return Err(refuse(
                "the group size exceeds the consumer group maximum size",
            ));
        }
        let malformed = || refuse("the embedded consumer protocol is malformed");
        let is_custom =
            (stored.protocol.as_deref()).is_none_or(|it| !STOCK_ASSIGNORS.contains(&it));
        let epoch = stored.generation.max(FIRST_EPOCH);
        let mut group = Self::default();
        let mut claims = Vec::new();
        for member in &stored.members {
            let protocols = classic.protocols(&member.member_id);
            let subscription: ConsumerProtocolSubscription = (protocols.first())
                .and_then(|preferred| read_consumer_protocol(&preferred.metadata).ok())
                .ok_or_else(malformed)?;
            let owned = by_id(&subscription.owned_partitions, topics);
            // Between its join and its sync, a cooperative member goes on with what it had.
            let assigned = if member.assignment.is_empty() {
                owned.clone()
            } else {
                let given: ConsumerProtocolAssignment =
                    read_consumer_protocol(&member.assignment).map_err(|_| malformed())?;
                if is_custom && given.user_data.is_some_and(|data| !data.is_empty()) {
                    return Err(refuse("an unsupported custom assignor is in use"));
                }
                by_id(&given.assigned_partitions, topics)
            };
            claims.push((&member.member_id, assigned, owned));
            let details = StoredConsumer {
                instance_id: member.instance_id.clone(),
                client_id: member.client_id.clone(),
                client_host: member.client_host.clone(),
                rebalance_timeout_ms: member.rebalance_timeout_ms,
                classic: Some(ClassicDetails {
                    session_timeout_ms: member.session_timeout_ms,
                    protocols: protocols.to_vec(),
                }),
                ..subscriber(&subscription)
            };
            let id = member.member_id.clone();
            group.write(ConsumerRecord::Member(id, Some(details)));
        }
        let topics_hash = group.hash_topics(topics);
        group.write_epoch(epoch, topics_hash);
        group.write_claims(claims, epoch);
        let timestamp = step.now.timestamp;
        let target_epoch = StoredTargetEpoch { epoch, timestamp };
        group.write(ConsumerRecord::TargetEpoch(Some(target_epoch)));
        // Even a stable group may lack partitions: a topic has grown, or a cooperative rebalance is
        // between its rounds. No classic leader will assign them now.
        if !classic.is_stable() || !group.targets_every_partition(topics) {
            group.raise_epoch(topics_hash);
        }

        let sizes = group.unsaved.iter().map(|it| it.size(step.group_id));
        let bytes = FIXED_BYTES_MAX + step.group_id.len() + sizes.sum::<usize>();
        check_fits(bytes, "state of the classic group", step)?;
        check_room(Growth::Existing, group.stored.bytes(step.group_id), step)?;
        group.resume(step);
        Ok(group)
    }

    fn targets_every_partition(&self, topics: &impl Topics) -> bool {
        let names = self.stored.subscribed_topics().into_iter();
        let found = names.filter_map(|name| topics.by_name(name));
        let wanted: usize = found.map(|topic| topic.partition_count).sum();
        let ids = self.stored.members().keys();
        ids.map(|id| self.stored.target(id).len()).sum::<usize>() == wanted
    }

    /// Takes each member's id, what it was assigned, and what it last said that it owns. The
    /// difference is what it has been told to revoke and may not have revoked yet.
    fn write_claims(
        &mut self,
        claims: Vec<(&String, BTreeSet<Partition>, BTreeSet<Partition>)>,
        epoch: i32,
    ) {
        let mut taken = BTreeSet::new();
        let mut take = |partitions: &BTreeSet<Partition>| -> BTreeMap<_, _> {
            let free = partitions.iter().filter(|&&it| taken.insert(it));
            free.map(|&it| (it, epoch)).collect()
        };
        let assigned: Vec<_> = claims.iter().map(|claim| take(&claim.1)).collect();
        for ((id, _, owned), assigned) in claims.iter().zip(assigned) {
            let revoking = take(owned);
            let target = Some(by_topic(assigned.keys()));
            self.write(ConsumerRecord::Target(id.to_string(), target));
            let current = CurrentAssignment {
                epoch,
                previous_epoch: epoch,
                state: match revoking.is_empty() {
                    true => MemberState::Stable,
                    false => MemberState::Revoking,
                },
                assigned,
                revoking,
            };
            self.write_current(id, &current);
        }
    }

    /// The classic group that this one should become, if only classic members are left.
    ///
    /// It waits until they are stable. They then have one epoch, to serve as their generation, and
    /// hold every partition, so a restart may resume the group as it is stored.
    pub fn downgrade(&self, topics: &impl Topics, step: &Step) -> Option<StoredGroup> {
        let members = self.stored.members();
        if !step.settings.consumer.may_downgrade
            || self.stored.classic_members() < members.len()
            || members.len() > step.settings.group_size_max
            || !self.is_stable()
        {
            return None;
        }
        let leader = members.keys().next()?;
        let protocol = self.common_protocol(self.protocols(leader))?;
        let stored_members = members.iter().map(|(id, member)| {
            let chosen = self.protocols(id).iter().find(|it| it.name == *protocol)?;
            Some(StoredMember {
                member_id: id.to_string(),
                instance_id: member.instance_id.clone(),
                client_id: member.client_id.clone(),
                client_host: member.client_host.clone(),
                rebalance_timeout_ms: member.rebalance_timeout_ms,
                session_timeout_ms: member.classic.as_ref()?.session_timeout_ms,
                subscription: chosen.metadata.clone(),
                assignment: self.classic_assignment(id, topics),
            })
        });
        let stored = StoredGroup {
            protocol_type: PROTOCOL_TYPE.to_owned(),
            generation: self.stored.target_epoch(),
            protocol: Some(protocol.clone()),
            leader: Some(leader.to_string()),
            state_timestamp: step.now.timestamp,
            members: stored_members.collect::<Option<_>>()?,
        };
        let tombstones = self.stored.tombstones();
        let sizes = tombstones.iter().map(|it| it.size(step.group_id));
        let bytes = step.group_id.len() + stored.size() + sizes.sum::<usize>();
        step.settings.fits_a_batch(bytes).then_some(stored)
    }
}
