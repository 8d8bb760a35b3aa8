//! ConsumerGroupHeartbeat: joining, staying and leaving.

use std::borrow::Cow;

use super::update::Update;
use super::{Consumer, Matches, Refusal};
use crate::group::modern::partitions::{by_topic, flatten};
use crate::group::modern::{AWAY, JOINING, LEAVING, check_ids, sorted, take_given};
use crate::group::record::StoredConsumer;
use crate::group::{RequestContext, Step, Topics};
use crate::protocol::ErrorCode;
use crate::protocol::messages::{
    ConsumerGroupHeartbeatRequest as Request, ConsumerGroupHeartbeatResponse as Response,
};

/// A heartbeat that has passed [`check_heartbeat`], with its member's id filled in.
pub struct ConsumerHeartbeat {
    pub request: Request,
    pub sender: RequestContext,
    /// What its pattern matches, if the coordinator has asked for that.
    pub matches: Option<Matches>,
}

/// The checks that need no group. `assignors` are the names that may be asked for.
pub fn check_heartbeat(request: &Request, version: i16, assignors: &[&str]) -> Result<(), Refusal> {
    let epoch = request.member_epoch;
    let needs_id = version >= 1 || epoch > 0 || epoch == LEAVING;
    check_ids(&[
        ("MemberId", needs_id.then_some(&request.member_id)),
        ("GroupId", Some(&request.group_id)),
        ("InstanceId", request.instance_id.as_deref()),
        ("RackId", request.rack_id.as_deref()),
    ])?;
    let has_no_subscription =
        request.subscribed_topic_names.is_none() && request.subscribed_topic_regex.is_none();
    let fault = match epoch {
        JOINING if request.rebalance_timeout_ms == -1 => {
            Some("RebalanceTimeoutMs must be provided in first request.")
        }
        JOINING if !request.topic_partitions.as_ref().is_some_and(Vec::is_empty) => {
            Some("TopicPartitions must be empty when (re-)joining.")
        }
        JOINING if has_no_subscription => Some(
            "Either SubscribedTopicNames or SubscribedTopicRegex must be non-null when (re-)joining.",
        ),
        AWAY if request.instance_id.is_none() => Some("InstanceId can't be null."),
        ..AWAY => Some("MemberEpoch is invalid."),
        _ => None,
    };
    if let Some(fault) = fault {
        return Err(Refusal::new(ErrorCode::INVALID_REQUEST, fault));
    }
    match request.server_assignor.as_deref() {
        Some(name) if !assignors.contains(&name) => Err(Refusal::new(
            ErrorCode::UNSUPPORTED_ASSIGNOR,
            format!(
                "ServerAssignor {name:.200} is not supported. Supported assignors: {}.",
                assignors.join(", ")
            ),
        )),
        _ => Ok(()),
    }
}

impl Consumer {
    /// The sender's pattern, if it must be matched before its heartbeat is served.
    pub fn pattern_due<'a>(
        &'a self,
        request: &'a Request,
        topics: &impl Topics,
        step: &Step,
    ) -> Option<&'a String> {
        let known = || self.stored.members().get(&*request.member_id)?.pattern();
        let pattern = request.subscribed_topic_regex.as_ref().or_else(known)?;
        let is_due = self.live.get(pattern).is_none_or(|&(version, at)| {
            // Even with the same topics, the right to see them may have changed.
            let interval = match version == topics.version() {
                true => step.settings.consumer.pattern_refresh_interval,
                false => step.config().consumer.assignment_interval,
            };
            at + interval <= step.now.instant
        });
        (is_due && !pattern.is_empty() && request.member_epoch >= JOINING).then_some(pattern)
    }

    pub fn heartbeat(
        &mut self,
        beat: &mut ConsumerHeartbeat,
        topics: &impl Topics,
        step: &Step,
    ) -> Result<Response, Refusal> {
        let request = &beat.request;
        let (id, epoch) = (request.member_id.as_str(), request.member_epoch);
        let instance_id = request.instance_id.as_deref();
        if epoch < JOINING {
            return self.leave(id, instance_id, epoch, step).map(|()| Response {
                member_id: Some(id.to_owned()),
                member_epoch: epoch,
                ..Default::default()
            });
        }
        let owned = request.topic_partitions.as_deref().map(flatten);
        let replaces = self.authenticate(id, instance_id, epoch, owned.as_ref())?;
        let old = self.stored.members().get(replaces.as_deref().unwrap_or(id));
        let member = match updated(old, request, &beat.sender) {
            Cow::Borrowed(_) if replaces.is_none() => None,
            member => Some(member.into_owned()),
        };
        let update = Update {
            id,
            replaces,
            member,
            matches: beat.matches.take(),
            owned,
        };
        let has_changed = self.update(update, topics, step)?;

        let current = self.stored.current(id);
        // A client sends every field after an error, and then it may have missed an assignment.
        let is_full = request.rebalance_timeout_ms != -1
            && request.topic_partitions.is_some()
            && (request.subscribed_topic_names.is_some()
                || request.subscribed_topic_regex.is_some());
        let has_missed_an_epoch = epoch != current.epoch && request.topic_partitions.is_some();
        Ok(Response {
            member_id: Some(id.to_owned()),
            member_epoch: current.epoch,
            heartbeat_interval_ms: step.config().consumer.heartbeat_interval_ms,
            assignment: (has_changed || is_full || has_missed_an_epoch)
                .then(|| by_topic(current.assigned.keys())),
            ..Default::default()
        })
    }
}

/// Borrowed if the heartbeat changes nothing, as nearly all do.
fn updated<'a>(
    old: Option<&'a StoredConsumer>,
    request: &Request,
    sender: &RequestContext,
) -> Cow<'a, StoredConsumer> {
    let blank = || StoredConsumer {
        pattern: Some(String::new()),
        ..Default::default()
    };
    let mut member = old.map_or_else(|| Cow::Owned(blank()), Cow::Borrowed);
    let names = request.subscribed_topic_names.as_deref().map(sorted);
    let has_names = names.is_some();
    let names = names.unwrap_or_default();
    take_given! { member:
        instance_id = request.instance_id, if request.instance_id.is_some();
        rack_id = request.rack_id, if request.rack_id.is_some();
        client_id = sender.client_id, if true;
        client_host = sender.client_host, if true;
        topic_names = names, if has_names;
        pattern = request.subscribed_topic_regex, if request.subscribed_topic_regex.is_some();
        rebalance_timeout_ms = request.rebalance_timeout_ms, if request.rebalance_timeout_ms != -1;
        assignor = request.server_assignor, if request.server_assignor.is_some();
    }
    if member.classic.is_some() {
        member.to_mut().classic = None;
    }
    member
}
