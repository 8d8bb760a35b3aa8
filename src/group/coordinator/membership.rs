//! JoinGroup, SyncGroup, Heartbeat and LeaveGroup, routed to their group.

use futures_channel::oneshot::{Receiver, channel};

use super::Coordinator;
use crate::group::classic::{join_error, sync_error};
use crate::group::{Joiner, Now};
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
        joiner: &Joiner,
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
    pub fn sync(&mut self, request: &SyncGroupRequest, now: Now) -> Receiver<SyncGroupResponse> {
        let answer = self.step(&request.group_id, now, |group, step| {
            group.live.sync(request, group.stored_bytes, step)
        });
        answer.unwrap_or_else(|| answered(sync_error(ErrorCode::UNKNOWN_MEMBER_ID)))
    }

    pub fn heartbeat(&mut self, request: &HeartbeatRequest, now: Now) -> ErrorCode {
        let instance_id = request.group_instance_id.as_deref();
        let outcome = self.step(&request.group_id, now, |group, _| {
            group
                .live
                .heartbeat(&request.member_id, instance_id, request.generation_id, now)
        });
        outcome.map_or(ErrorCode::UNKNOWN_MEMBER_ID, |outcome| {
            outcome.err().unwrap_or_default()
        })
    }

    /// Returns each leaver's outcome.
    pub fn leave(
        &mut self,
        group_id: &str,
        leavers: &[MemberIdentity],
        now: Now,
    ) -> Vec<ErrorCode> {
        let outcomes = self.step(group_id, now, |group, step| group.live.leave(leavers, step));
        outcomes.unwrap_or_else(|| vec![ErrorCode::UNKNOWN_MEMBER_ID; leavers.len()])
    }
}

fn answered<T>(response: T) -> Receiver<T> {
    let (answer, receiver) = channel();
    _ = answer.send(response);
    receiver
}
