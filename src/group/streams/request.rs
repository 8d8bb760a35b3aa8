//! A StreamsGroupHeartbeat by itself, before it reaches its group.

use std::borrow::Cow;
use std::collections::BTreeSet;

use super::task::{Task, flatten};
use super::topology;
use crate::group::RequestContext;
use crate::group::modern::{AWAY, JOINING, check_ids, take_given};
use crate::group::record::StoredStreamsMember;
use crate::protocol::messages::StreamsGroupHeartbeatRequest as Request;
use crate::protocol::{ErrorCode, Refusal};

/// The checks that need no group. It also sorts the lists whose order means nothing.
pub fn check_streams_heartbeat(request: &mut Request) -> Result<(), Refusal> {
    check_ids(&[
        ("MemberId", Some(&request.member_id)),
        ("GroupId", Some(&request.group_id)),
        ("InstanceId", request.instance_id.as_deref()),
        ("RackId", request.rack_id.as_deref()),
    ])?;
    let lists = [
        &request.active_tasks,
        &request.standby_tasks,
        &request.warmup_tasks,
    ];
    let mut parts = request.topology.iter().flat_map(|it| &it.subtopologies);
    let fault = match request.member_epoch {
        _ if parts.any(|it| !it.source_topic_regex.is_empty()) => {
            "Regular expressions for source topics are not supported."
        }
        JOINING if request.rebalance_timeout_ms == -1 => {
            "RebalanceTimeoutMs must be provided in first request."
        }
        JOINING
            if !lists
                .iter()
                .all(|it| it.as_ref().is_some_and(Vec::is_empty)) =>
        {
            "ActiveTasks, StandbyTasks and WarmupTasks must be empty when (re-)joining."
        }
        JOINING if request.topology.is_none() => "Topology must be non-null when (re-)joining.",
        AWAY if request.instance_id.is_none() => "InstanceId can't be null.",
        epoch if epoch < AWAY => "MemberEpoch is invalid.",
        _ if lists.iter().any(|it| it.is_some() != lists[0].is_some()) => {
            "If one task-type is non-null, all must be non-null."
        }
        epoch if epoch != JOINING && request.topology.is_some() => {
            "Topology can only be provided when (re-)joining."
        }
        _ => {
            if let Some(tags) = &mut request.client_tags {
                tags.sort_by(|a, b| a.key.cmp(&b.key));
            }
            request.topology.iter_mut().for_each(topology::sort);
            return request.topology.iter().try_for_each(topology::check);
        }
    };
    Err(Refusal::new(ErrorCode::INVALID_REQUEST, fault))
}

impl Request {
    /// What the member says that it has, if it says.
    pub(super) fn owned(&self) -> Option<BTreeSet<Task>> {
        let lists = [&self.active_tasks, &self.standby_tasks, &self.warmup_tasks];
        let [active, standby, warmup] = lists.map(Option::as_ref);
        Some(flatten([active?, standby?, warmup?]))
    }

    pub(super) fn updated<'a>(
        &self,
        old: Option<&'a StoredStreamsMember>,
        sender: &RequestContext,
    ) -> Cow<'a, StoredStreamsMember> {
        let mut member = old.map_or_else(Cow::default, Cow::Borrowed);
        let is_joining = self.member_epoch == JOINING;
        let topology_epoch = self.topology.as_ref().map_or(0, |it| it.epoch);
        let process_id = self.process_id.clone().unwrap_or_default();
        let tags = self.client_tags.clone().unwrap_or_default();
        take_given! { member:
            instance_id = self.instance_id, if self.instance_id.is_some();
            rack_id = self.rack_id, if self.rack_id.is_some();
            client_id = sender.client_id, if true;
            client_host = sender.client_host, if true;
            rebalance_timeout_ms = self.rebalance_timeout_ms, if self.rebalance_timeout_ms != -1;
            topology_epoch = topology_epoch, if is_joining;
            process_id = process_id, if self.process_id.is_some();
            user_endpoint = self.user_endpoint, if is_joining || self.user_endpoint.is_some();
            client_tags = tags, if self.client_tags.is_some();
        }
        member
    }
}
