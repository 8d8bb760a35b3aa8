//! ShareGroupHeartbeat: joining, staying and leaving.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};

use super::{Share, assignor};
use crate::group::modern::partitions::{Partition, Subscription, by_topic, pools};
use crate::group::modern::{CurrentAssignment, JOINING, LEAVING, check_ids, sorted, take_given};
use crate::group::record::StoredShareMember;
use crate::group::{RequestContext, Step, Topics};
use crate::protocol::messages::{
    ShareGroupHeartbeatRequest as Request, ShareGroupHeartbeatResponse as Response,
};
use crate::protocol::{ErrorCode, Refusal};

/// As in Kafka, where it is the length of a UUID.
const MEMBER_ID_LENGTH_MAX: usize = 36;

/// The checks that need no group.
pub fn check_share_heartbeat(request: &Request) -> Result<(), Refusal> {
    check_ids(&[
        ("MemberId", Some(&request.member_id)),
        ("GroupId", Some(&request.group_id)),
        ("RackId", request.rack_id.as_deref()),
    ])?;
    let fault = match request.member_epoch {
        _ if request.member_id.encode_utf16().count() > MEMBER_ID_LENGTH_MAX => {
            "MemberId can't be longer than 36 characters."
        }
        JOINING if (request.subscribed_topic_names.as_ref()).is_none_or(Vec::is_empty) => {
            "SubscribedTopicNames must be set in first request."
        }
        epoch if epoch < LEAVING => "MemberEpoch is invalid.",
        _ => return Ok(()),
    };
    Err(Refusal::new(ErrorCode::INVALID_REQUEST, fault))
}

impl Share {
    pub fn heartbeat(
        &mut self,
        request: &Request,
        sender: &RequestContext,
        topics: &impl Topics,
        step: &Step,
    ) -> Result<Response, Refusal> {
        let (id, epoch) = (request.member_id.as_str(), request.member_epoch);
        let mut response = Response {
            member_id: Some(id.to_owned()),
            member_epoch: epoch,
            ..Default::default()
        };
        if epoch == LEAVING {
            return self.leave(id, None, epoch, step).map(|()| response);
        }
        self.authenticate(id, None, epoch, Some(&BTreeSet::new()))?;
        let has_missed_an_epoch = epoch != self.stored.current(id).epoch;
        let old = self.stored.members().get(id);
        let mut has_resubscribed = false;
        if let Cow::Owned(member) = updated(old, request, sender) {
            self.admit(id, None, Some(&member), 0, step)?;
            has_resubscribed = old.is_none_or(|old| old.topic_names != member.topic_names);
            self.write_member(id, member, None);
        }
        self.refresh_epoch(has_resubscribed, topics);
        let recorded = self.record_subscribed(has_resubscribed, topics, step);
        let assigned = self.assign_if_due(step, |group| group.assign(topics, step));
        // The others carry on with the old target. One who asks for too much is turned away.
        if let Err(refusal) = recorded.and(assigned)
            && has_resubscribed
        {
            self.remove_member(id, "there is no room for its partitions", step);
            return Err(refusal);
        }
        self.renew_session(id, step);
        let has_changed = (has_resubscribed || !self.is_reconciled(id))
            && self.move_member(id, Some(self.next_assignment(id, topics)), step);

        let current = self.stored.current(id);
        response.member_epoch = current.epoch;
        response.heartbeat_interval_ms = step.config().share.heartbeat_interval_ms;
        // A client sends its topics again after an error, and then it may have missed an assignment.
        let is_full = request.subscribed_topic_names.is_some();
        if has_changed || is_full || has_missed_an_epoch {
            response.assignment = Some(by_topic(current.assigned.keys()));
        }
        Ok(response)
    }

    /// Until the assignor has run, the target may have topics that the member has given up.
    fn next_assignment(&self, id: &str, topics: &impl Topics) -> CurrentAssignment<Partition> {
        let (old, epoch) = (self.stored.current(id), self.stored.target_epoch());
        let names = &self.stored.members()[id].topic_names;
        let is_wanted = |partition: &&Partition| {
            (topics.by_id(partition.0))
                .is_some_and(|topic| names.binary_search_by(|it| (**it).cmp(topic.name)).is_ok())
        };
        let target = self.stored.target(id).iter().filter(is_wanted);
        CurrentAssignment {
            epoch,
            previous_epoch: match old.epoch == epoch {
                true => old.previous_epoch,
                false => old.epoch,
            },
            assigned: target.map(|&it| (it, epoch)).collect(),
            ..CurrentAssignment::NOTHING.clone()
        }
    }

    fn assign(
        &self,
        topics: &impl Topics,
        step: &Step,
    ) -> Result<(&'static str, Vec<Vec<Partition>>), Refusal> {
        let members = self.stored.members();
        let mut alike = BTreeMap::<_, Vec<usize>>::new();
        for (slot, member) in members.values().enumerate() {
            alike.entry(&member.topic_names).or_default().push(slot);
        }
        let subscriptions = Vec::from_iter(alike.into_iter().map(|(names, members)| {
            let found = names.iter().filter_map(|name| topics.by_name(name));
            let topics = found.map(|it| (it.id, it.partition_count)).collect();
            Subscription { topics, members }
        }));
        let previous = Vec::from_iter(members.keys().map(|id| self.stored.target(id)));
        let initialized = &self.partitions().initialized;
        let pools = pools(&subscriptions).into_iter().map(|pool| {
            let ready = pool.topics.iter().flat_map(|&(id, count)| {
                let indexes = initialized.get(&id).into_iter();
                (indexes.flat_map(move |it| it.range(0..count as i32))).map(move |&it| (id, it))
            });
            assignor::Pool {
                partitions: ready.collect(),
                members: pool.members(&subscriptions).collect(),
            }
        });
        let pools = Vec::from_iter(pools);
        self.check_room_for(pools.iter().map(assignor::Pool::places).sum(), 0, step)?;
        Ok((assignor::NAME, assignor::assign(&pools, &previous)))
    }
}

fn updated<'a>(
    old: Option<&'a StoredShareMember>,
    request: &Request,
    sender: &RequestContext,
) -> Cow<'a, StoredShareMember> {
    let mut member = old.map_or_else(Cow::default, Cow::Borrowed);
    let names = sorted(
        request
            .subscribed_topic_names
            .as_deref()
            .unwrap_or_default(),
    );
    take_given! { member:
        rack_id = request.rack_id, if request.rack_id.is_some();
        client_id = sender.client_id, if true;
        client_host = sender.client_host, if true;
        topic_names = names, if request.subscribed_topic_names.is_some();
    }
    member
}
