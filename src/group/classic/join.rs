//! JoinGroup: who may join, and whether that starts a rebalance.

use std::collections::HashSet;
use std::time::Duration;

use bytes::Bytes;
use futures_channel::oneshot::{Receiver, Sender, channel};
use uuid::Uuid;

use super::members::{Member, MemberId};
use super::{Classic, PENDING_BYTES, State, Step, timeout};
use crate::group::budget::Growth;
use crate::protocol::ErrorCode;
use crate::protocol::messages::{
    JoinGroupRequest, JoinGroupRequestProtocol, JoinGroupResponse, JoinGroupResponseMember,
};

/// A client that times out while it waits joins again under a new id. This sheds the old one.
const NEW_MEMBER_TIMEOUT: Duration = Duration::from_secs(300);
/// Keeps a member id within the length of a protocol string.
const ID_PREFIX_BYTES_MAX: usize = 1024;

/// What a member's request header and connection say.
pub struct RequestContext {
    pub version: i16,
    pub client_id: String,
    pub client_host: String,
}

pub fn join_error(member_id: &str, error_code: ErrorCode) -> JoinGroupResponse {
    JoinGroupResponse {
        error_code,
        member_id: member_id.to_owned(),
        ..Default::default()
    }
}

pub fn new_member_id(request: &JoinGroupRequest, joiner: &RequestContext, unique: Uuid) -> String {
    let prefix = (request.group_instance_id.as_ref()).unwrap_or(&joiner.client_id);
    let prefix = &prefix[..prefix.floor_char_boundary(ID_PREFIX_BYTES_MAX)];
    format!("{prefix}-{unique}")
}

enum Outcome {
    Answer(Box<JoinGroupResponse>),
    /// The member waits for the next generation.
    Wait {
        id: MemberId,
        is_new: bool,
        reason: &'static str,
    },
}

impl Classic {
    /// `unique` goes into the member's id, if it needs one.
    pub fn join(
        &mut self,
        request: &JoinGroupRequest,
        joiner: &RequestContext,
        unique: Uuid,
        step: &Step,
    ) -> Receiver<JoinGroupResponse> {
        let (answer, receiver) = channel();
        match self.admit(request, joiner, unique, step) {
            Ok(Outcome::Answer(response)) => _ = answer.send(*response),
            Ok(Outcome::Wait { id, is_new, reason }) => {
                self.park_joiner(id, is_new, answer, step);
                self.rebalance(reason, step);
            }
            // A member that is over the limit loses its place and its id.
            Err(error @ ErrorCode::GROUP_MAX_SIZE_REACHED) => {
                _ = answer.send(join_error("", error));
                self.remove_pending(&request.member_id);
                if self.remove_member(&request.member_id, error).is_some() {
                    self.rebalance("the group is over its size limit", step);
                }
                self.end_joining_if_all_joined(step);
            }
            Err(error) => _ = answer.send(join_error(&request.member_id, error)),
        }
        receiver
    }

    fn admit(
        &mut self,
        request: &JoinGroupRequest,
        joiner: &RequestContext,
        unique: Uuid,
        step: &Step,
    ) -> Result<Outcome, ErrorCode> {
        if !self.shares_a_protocol_with(request) {
            return Err(ErrorCode::INCONSISTENT_GROUP_PROTOCOL);
        }
        let instance_id = request.group_instance_id.as_deref();
        let is_pending = instance_id.is_none() && self.pending.contains(&request.member_id);
        let known_id = match instance_id {
            _ if is_pending => None,
            _ if !request.member_id.is_empty() => {
                Some(self.members.identify(&request.member_id, instance_id)?)
            }
            Some(instance_id) => self.members.id_of_instance(instance_id).cloned(),
            None => None,
        };
        if !self.has_room_for(known_id.as_deref(), step.settings.group_size_max) {
            return Err(ErrorCode::GROUP_MAX_SIZE_REACHED);
        }
        let member = new_member(request, joiner);
        let id: MemberId = match request.member_id.as_str() {
            "" => new_member_id(request, joiner, unique).into(),
            id => id.into(),
        };
        if let Some(known_id) = known_id {
            let known = self.members.get(&known_id);
            let known_bytes = known.map(|known| known.bytes(&known_id) - known.assignment.len());
            let growth = member.bytes(&id).saturating_sub(known_bytes.unwrap_or(0));
            step.budget.admit(Growth::Existing, growth)?;
            return Ok(match known_id == id {
                true => self.rejoin(known_id, member, step),
                false => self.replace_static(&known_id, id, member, joiner, step),
            });
        }
        let bytes = member.bytes(&id) + request.protocol_type.len();
        step.budget.admit(Growth::NewMemberOrOffset, bytes)?;
        if instance_id.is_none() && !is_pending && joiner.version >= 4 {
            self.pending
                .set(&id, step.now.instant + member.session_timeout);
            self.pending_bytes += PENDING_BYTES + id.len();
            let response = join_error(&id, ErrorCode::MEMBER_ID_REQUIRED);
            return Ok(Outcome::Answer(Box::new(response)));
        }
        self.remove_pending(&id);
        if self.members.is_empty() {
            self.protocol_type.clone_from(&request.protocol_type);
            self.leader = Some(id.clone());
        }
        if let Some(delay) = &mut self.initial_delay {
            delay.member_arrived = true;
        }
        self.members.insert(id.clone(), member);
        Ok(Outcome::Wait {
            id,
            is_new: true,
            reason: "a member joined",
        })
    }

    fn has_room_for(&self, known_id: Option<&str>, size_max: usize) -> bool {
        match self.state {
            State::Empty => true,
            // Counting joiners lets a group that is over a lowered limit shrink to it.
            State::PreparingRebalance => {
                known_id.is_some_and(|id| self.joining.contains_key(id))
                    || self.joining.len() < size_max
            }
            State::CompletingRebalance | State::Stable => {
                known_id.is_some() || self.members.len() < size_max
            }
        }
    }

    fn shares_a_protocol_with(&self, request: &JoinGroupRequest) -> bool {
        let same_type = match self.state {
            State::Empty => !request.protocol_type.is_empty(),
            _ => request.protocol_type == self.protocol_type,
        };
        let mut protocols = request.protocols.iter();
        same_type && protocols.any(|protocol| self.members.all_support(&protocol.name))
    }

    fn rejoin(&mut self, id: MemberId, mut member: Member, step: &Step) -> Outcome {
        if let Some(known) = self.members.get(&id) {
            let unchanged = known.protocols == member.protocols;
            // A leader rejoins to make a new assignment. Anyone else only lost our last answer.
            let repeats = match self.state {
                State::CompletingRebalance => unchanged,
                State::Stable => unchanged && !self.is_leader(&id),
                State::Empty | State::PreparingRebalance => false,
            };
            if repeats {
                self.renew_session(&id, step.now);
                return Outcome::Answer(Box::new(self.join_response(&id)));
            }
            member.instance_id.clone_from(&known.instance_id);
            member.assignment = known.assignment.clone();
        }
        self.members.insert(id.clone(), member);
        Outcome::Wait {
            id,
            is_new: false,
            reason: "a member joined again",
        }
    }

    /// A static member that restarted takes over from its old self, with no rebalance if it can.
    fn replace_static(
        &mut self,
        old_id: &str,
        id: MemberId,
        mut member: Member,
        joiner: &RequestContext,
        step: &Step,
    ) -> Outcome {
        let was_leader = self.is_leader(old_id);
        if let Some(old) = self.remove_member(old_id, ErrorCode::FENCED_INSTANCE_ID) {
            member.assignment = old.assignment;
        }
        self.members.insert(id.clone(), member);
        if was_leader {
            self.leader = Some(id.clone());
        }
        if self.state != State::Stable
            || self.members.vote() != self.protocol
            || !self.fits_a_batch(step)
        {
            return Outcome::Wait {
                id,
                is_new: false,
                reason: "a static member restarted",
            };
        }
        self.unsaved = true;
        self.renew_session(&id, step.now);
        let mut response = self.join_response(&id);
        if was_leader && joiner.version >= 9 {
            response.skip_assignment = true;
        } else if was_leader {
            // An older client cannot be told to skip assigning, so it must not think it leads.
            response.leader = old_id.to_owned();
            response.members.clear();
        }
        Outcome::Answer(Box::new(response))
    }

    fn park_joiner(
        &mut self,
        id: MemberId,
        is_new: bool,
        answer: Sender<JoinGroupResponse>,
        step: &Step,
    ) {
        if is_new {
            self.sessions
                .set(&id, step.now.instant + NEW_MEMBER_TIMEOUT);
        } else {
            self.sessions.remove(&id);
        }
        if let Some(superseded) = self.joining.insert(id.clone(), answer) {
            _ = superseded.send(join_error(&id, ErrorCode::REBALANCE_IN_PROGRESS));
        }
    }

    pub(super) fn is_leader(&self, id: &str) -> bool {
        self.leader.as_deref() == Some(id)
    }

    /// The current generation, as told to one member. Only the leader learns of the others.
    pub(super) fn join_response(&self, id: &str) -> JoinGroupResponse {
        let members = self.is_leader(id).then(|| self.members.iter());
        let members = (members.into_iter().flatten()).map(|(id, member)| JoinGroupResponseMember {
            member_id: id.to_string(),
            group_instance_id: member.instance_id.clone(),
            metadata: self.subscription(member),
        });
        JoinGroupResponse {
            generation_id: self.generation,
            protocol_type: Some(self.protocol_type.clone()),
            protocol_name: self.protocol.clone(),
            leader: self.leader.as_deref().unwrap_or_default().to_owned(),
            member_id: id.to_owned(),
            members: members.collect(),
            ..Default::default()
        }
    }
}

fn new_member(request: &JoinGroupRequest, joiner: &RequestContext) -> Member {
    let mut seen = HashSet::new();
    let protocols = request.protocols.iter().filter(|it| seen.insert(&it.name));
    let session_timeout = timeout(request.session_timeout_ms).unwrap_or_default();
    Member {
        instance_id: request.group_instance_id.clone(),
        client_id: joiner.client_id.clone(),
        client_host: joiner.client_host.clone(),
        session_timeout,
        rebalance_timeout: timeout(request.rebalance_timeout_ms).unwrap_or(session_timeout),
        protocols: protocols.map(copy_protocol).collect(),
        assignment: Bytes::new(),
    }
}

/// A slice would keep the connection's whole read buffer alive.
pub fn copy_protocol(protocol: &JoinGroupRequestProtocol) -> JoinGroupRequestProtocol {
    JoinGroupRequestProtocol {
        name: protocol.name.clone(),
        metadata: Bytes::copy_from_slice(&protocol.metadata),
    }
}
