//! ConsumerGroupHeartbeat: joining, staying and leaving.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::rc::Rc;

use super::assignment::{CurrentAssignment, PartitionEpochs, by_topic, flatten};
use super::update::Update;
use super::{Consumer, Matches, Partition, Refusal};
use crate::group::record::StoredConsumer;
use crate::group::{Now, RequestContext, Settings, Step, Topics};
use crate::protocol::ErrorCode;
use crate::protocol::messages::{
    ConsumerGroupHeartbeatRequest as Request, ConsumerGroupHeartbeatResponse as Response,
};

const JOINING: i32 = 0;
const LEAVING: i32 = -1;
/// A static member's partitions wait for it until its session ends.
pub(super) const AWAY: i32 = -2;

/// A heartbeat that has passed [`check_heartbeat`], with its member's id filled in.
pub struct ConsumerHeartbeat {
    pub request: Request,
    pub sender: RequestContext,
    /// What its pattern matches, if the coordinator has asked for that.
    pub matches: Option<Matches>,
}

/// The checks that need no group. `assignors` are the names that may be asked for.
pub fn check_heartbeat(request: &Request, version: i16, assignors: &[&str]) -> Result<(), Refusal> {
    let is_blank = |text: &str| text.trim().is_empty();
    let epoch = request.member_epoch;
    let has_no_subscription =
        request.subscribed_topic_names.is_none() && request.subscribed_topic_regex.is_none();
    let fault = match epoch {
        _ if (version >= 1 || epoch > 0 || epoch == LEAVING) && is_blank(&request.member_id) => {
            Some("MemberId can't be empty.")
        }
        _ if is_blank(&request.group_id) => Some("GroupId can't be empty."),
        _ if request.instance_id.as_deref().is_some_and(is_blank) => {
            Some("InstanceId can't be empty.")
        }
        _ if request.rack_id.as_deref().is_some_and(is_blank) => Some("RackId can't be empty."),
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
        settings: &Settings,
        now: Now,
    ) -> Option<&'a String> {
        let known = || self.stored.members().get(&*request.member_id)?.pattern();
        let pattern = request.subscribed_topic_regex.as_ref().or_else(known)?;
        let is_due = self.matched.get(pattern).is_none_or(|&(version, at)| {
            // Even with the same topics, the right to see them may have changed.
            let interval = match version == topics.version() {
                true => settings.consumer.pattern_refresh_interval,
                false => settings.consumer.assignment_interval,
            };
            at + interval <= now.instant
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
        if epoch < JOINING {
            return self.leave(request, step);
        }
        let owned = request.topic_partitions.as_deref().map(flatten);
        let replaces = if epoch == JOINING {
            self.predecessor(request)?
        } else {
            self.identify(id, request.instance_id.as_deref())?;
            check_epoch(self.stored.current(id), epoch, owned.as_ref())?;
            None
        };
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
            heartbeat_interval_ms: step.settings.consumer.heartbeat_interval_ms,
            assignment: (has_changed || is_full || has_missed_an_epoch)
                .then(|| by_topic(current.assigned.keys())),
            ..Default::default()
        })
    }

    /// The member whose place a static joiner takes. One that speaks this protocol must have left.
    fn predecessor(&self, request: &Request) -> Result<Option<Rc<str>>, Refusal> {
        let Some(instance_id) = &request.instance_id else {
            return Ok(None);
        };
        let known = self.stored.id_of_instance(instance_id);
        let Some(known) = known.filter(|known| ***known != *request.member_id) else {
            return Ok(None);
        };
        if self.stored.current(known).epoch == AWAY || self.is_classic(known) {
            return Ok(Some(known.clone()));
        }
        Err(Refusal::new(
            ErrorCode::UNRELEASED_INSTANCE_ID,
            format!(
                "Static member {} with instance id {instance_id} cannot join the group because \
                 the instance id is owned by {known} member.",
                request.member_id
            ),
        ))
    }

    fn leave(&mut self, request: &Request, step: &Step) -> Result<Response, Refusal> {
        let id = self.identify(&request.member_id, request.instance_id.as_deref())?;
        if request.member_epoch == AWAY {
            let current = CurrentAssignment {
                epoch: AWAY,
                revoking: PartitionEpochs::new(),
                ..self.stored.current(&id).clone()
            };
            self.write_current(&id, &current);
            self.rebalances.remove(&id);
        } else {
            self.remove_member(&id, "it left", step);
        }
        Ok(Response {
            member_id: Some(request.member_id.clone()),
            member_epoch: request.member_epoch,
            ..Default::default()
        })
    }
}

fn check_epoch(
    current: &CurrentAssignment,
    epoch: i32,
    owned: Option<&BTreeSet<Partition>>,
) -> Result<(), Refusal> {
    let missed_our_answer = epoch < current.epoch
        && epoch == current.previous_epoch
        && owned.is_some_and(|owned| owned.iter().all(|it| current.assigned_at(it).is_some()));
    if epoch == current.epoch || missed_our_answer {
        return Ok(());
    }
    let relation = match epoch > current.epoch {
        true => "greater",
        false => "smaller",
    };
    Err(Refusal::new(
        ErrorCode::FENCED_MEMBER_EPOCH,
        format!(
            "The consumer group member has a {relation} member epoch ({epoch}) than the one known \
             by the group coordinator ({}). The member must abandon all its partitions and rejoin.",
            current.epoch
        ),
    ))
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
    macro_rules! set {
        ($($field:ident = $value:expr, if $is_given:expr;)*) => {$(
            if $is_given && member.$field != $value {
                member.to_mut().$field.clone_from(&$value);
            }
        )*};
    }
    let names = request.subscribed_topic_names.as_deref().map(sorted);
    let has_names = names.is_some();
    let names = names.unwrap_or_default();
    set! {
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

/// Each name once, in order.
pub(super) fn sorted(names: &[String]) -> Vec<String> {
    let mut names = names.to_vec();
    names.sort_unstable();
    names.dedup();
    names
}
