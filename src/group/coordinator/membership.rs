//! JoinGroup, SyncGroup, Heartbeat and LeaveGroup, routed to their group.

use futures_channel::oneshot::{Receiver, channel};

use super::Coordinator;
use crate::group::classic::{join_error, new_member_id, sync_error};
use crate::group::consumer::Consumer;
use crate::group::{Now, RequestContext, Topics};
use crate::protocol::ErrorCode;
use crate::protocol::messages::{
    HeartbeatRequest, JoinGroupRequest, JoinGroupResponse, MemberIdentity, SyncGroupRequest,
    SyncGroupResponse,
};

impl Coordinator {
    /// The answer may come in this step or a later one.
    pub fn join(
        &mut self,
        request: &JoinGroupRequest,
        joiner: &RequestContext,
        topics: &impl Topics,
        now: Now,
    ) -> Receiver<JoinGroupResponse> {
        let id = &request.group_id;
        let refuse = |error| answered(join_error(&request.member_id, error));
        let allowed = self.settings.session_timeout_min.as_millis()
            ..=self.settings.session_timeout_max.as_millis();
        if !u128::try_from(request.session_timeout_ms)
            .is_ok_and(|timeout| allowed.contains(&timeout))
        {
            return refuse(ErrorCode::INVALID_SESSION_TIMEOUT);
        }
        if request.member_id.is_empty() && !self.groups.contains_key(id.as_str()) {
            if let Err(error) = self.admit_group(id, 0) {
                return refuse(error);
            }
            self.group_or_new(id);
        }
        let unique =
            uuid::Builder::from_random_bytes(self.random.u128(..).to_be_bytes()).into_uuid();
        let modern = self.any_modern(id);
        if modern.is_some_and(|it| it.is_empty() && it.commits_offsets()) {
            if request.member_id.is_empty() {
                self.remove_modern(id, None, now);
            }
        } else if modern.is_some() && self.consumer(id).is_none() {
            return answered(join_error("", ErrorCode::INCONSISTENT_GROUP_PROTOCOL));
        } else if modern.is_some() {
            let new_id = new_member_id(request, joiner, unique);
            let joined = self.step_consumer(id, topics, now, |consumer, step| {
                consumer.classic_join(request, joiner, &new_id, topics, step)
            });
            return joined
                .unwrap_or(Err(ErrorCode::UNKNOWN_MEMBER_ID))
                .map_or_else(refuse, answered);
        }
        let answer = self.step(id, now, |group, step| {
            group.live.join(request, joiner, unique, step)
        });
        if let Some(instance_id) = &request.group_instance_id
            && request.member_id.is_empty()
            && let Some(group) = self.groups.get(id.as_str())
            && let Some(stored) = &group.stored
            && let Some(renamed) = group.live.with_current_id(stored, instance_id)
        {
            self.write_group(id, Some(renamed), now);
            self.settle(id);
        }
        answer.unwrap_or_else(|| refuse(ErrorCode::UNKNOWN_MEMBER_ID))
    }

    /// The answer may come in this step or a later one.
    pub fn sync(
        &mut self,
        request: &SyncGroupRequest,
        topics: &impl Topics,
        now: Now,
    ) -> Receiver<SyncGroupResponse> {
        let synced = self.step_consumer(&request.group_id, topics, now, |consumer, step| {
            consumer.classic_sync(request, topics, step)
        });
        if let Some(synced) = synced {
            return answered(synced.unwrap_or_else(sync_error));
        }
        let answer = self.step(&request.group_id, now, |group, step| {
            group.live.sync(request, group.stored_bytes, step)
        });
        answer.unwrap_or_else(|| answered(sync_error(ErrorCode::UNKNOWN_MEMBER_ID)))
    }

    pub fn heartbeat(
        &mut self,
        request: &HeartbeatRequest,
        topics: &impl Topics,
        now: Now,
    ) -> Result<(), ErrorCode> {
        let outcome = self.step_consumer(&request.group_id, topics, now, |consumer, step| {
            consumer.classic_heartbeat(request, topics, step)
        });
        let instance_id = request.group_instance_id.as_deref();
        let outcome = outcome.or_else(|| {
            self.step(&request.group_id, now, |group, _| {
                (group.live).heartbeat(&request.member_id, instance_id, request.generation_id, now)
            })
        });
        outcome.unwrap_or(Err(ErrorCode::UNKNOWN_MEMBER_ID))
    }

    /// Returns each leaver's outcome.
    pub fn leave(
        &mut self,
        group_id: &str,
        leavers: &[MemberIdentity],
        now: Now,
    ) -> Vec<ErrorCode> {
        let outcomes = self.step_modern(group_id, now, |consumer: &mut Consumer, step| {
            let outcomes = leavers.iter().map(|it| consumer.classic_leave(it, step));
            outcomes.map(|it| it.err().unwrap_or_default()).collect()
        });
        if let Some((outcomes, _)) = outcomes {
            return outcomes;
        }
        let outcomes = self.step(group_id, now, |group, step| group.live.leave(leavers, step));
        outcomes.unwrap_or_else(|| vec![ErrorCode::UNKNOWN_MEMBER_ID; leavers.len()])
    }
}

fn answered<T>(response: T) -> Receiver<T> {
    let (answer, receiver) = channel();
    _ = answer.send(response);
    receiver
}
