//! StreamsGroupHeartbeat: joining, staying and leaving.

use std::borrow::Cow;
use std::collections::BTreeSet;

use super::layout::Survey;
use super::task::{Task, by_role};
use super::{Status, Streams, topology};
use crate::group::modern::{JOINING, ModernGroup, check_fits};
use crate::group::record::{StoredStreamsMember, StreamsRecord};
use crate::group::{RequestContext, Step, Topics};
use crate::protocol::messages::{
    InternalTopic, StreamsGroupHeartbeatRequest as Request,
    StreamsGroupHeartbeatResponse as Response, StreamsStatus, Topology,
};
use crate::protocol::{ErrorCode, Refusal};

/// Kafka's default. A client measures only warm-up tasks against it.
const ACCEPTABLE_RECOVERY_LAG: i64 = 10_000;
const FIRST_WITH_MISSING_TAGS: i16 = 1;

impl Streams {
    /// Also returns the internal topics that the caller should create.
    pub fn heartbeat(
        &mut self,
        request: &Request,
        sender: &RequestContext,
        topics: &impl Topics,
        step: &Step,
    ) -> Result<(Response, Vec<InternalTopic>), Refusal> {
        let (id, epoch) = (request.member_id.as_str(), request.member_epoch);
        let instance_id = request.instance_id.as_deref();
        let mut response = Response {
            member_id: id.to_owned(),
            member_epoch: epoch,
            ..Default::default()
        };
        if epoch < JOINING {
            self.identify(id, instance_id)?;
            self.note_shutdown(request);
            self.leave(id, instance_id, epoch, step)?;
            return Ok((response, Vec::new()));
        }
        let owned = request.owned();
        let has_changed = self.update_member(request, sender, owned.as_ref(), topics, step)?;
        // The others carry on with the old target. One who asks for too much is turned away.
        if let Err(refusal) = self.refresh_target(has_changed, step)
            && epoch == JOINING
        {
            self.remove_member(id, "there is no room for the group's tasks", step);
            return Err(refusal);
        }
        self.renew_session(id, step);
        self.note_shutdown(request);
        let has_other_tasks = self.reconcile(id, owned.as_ref(), step);

        let current = self.stored.current(id);
        // A client sends its tasks again after an error, and then it may have missed an assignment.
        let differs = owned.is_some_and(|owned| !owned.iter().eq(current.assigned.keys()));
        if epoch == JOINING || has_other_tasks || differs {
            let tasks = by_role(current.assigned.keys());
            response.active_tasks = Some(tasks.active_tasks);
            response.standby_tasks = Some(tasks.standby_tasks);
            response.warmup_tasks = Some(tasks.warmup_tasks);
        }
        response.member_epoch = current.epoch;
        response.heartbeat_interval_ms = step.config().streams.heartbeat_interval_ms;
        response.task_offset_interval_ms = step.config().tasks.offset_interval_ms;
        response.acceptable_recovery_lag = ACCEPTABLE_RECOVERY_LAG;
        response.status = Some(self.statuses(id, sender.version, step));
        response.endpoint_information_epoch = self.endpoints_epoch(topics);
        if response.endpoint_information_epoch != request.endpoint_information_epoch {
            response.partitions_by_user_endpoint = Some(self.endpoints(topics));
        }
        let obstacle = self
            .live
            .survey
            .as_ref()
            .and_then(|it| it.outcome.as_ref().err());
        Ok((
            response,
            obstacle.map_or_else(Vec::new, |it| it.missing.clone()),
        ))
    }

    /// Returns whether the member has changed in a way that needs a new assignment. If it is
    /// refused, nothing is written.
    fn update_member(
        &mut self,
        request: &Request,
        sender: &RequestContext,
        owned: Option<&BTreeSet<Task>>,
        topics: &impl Topics,
        step: &Step,
    ) -> Result<bool, Refusal> {
        let (id, instance_id) = (request.member_id.as_str(), request.instance_id.as_deref());
        let replaces = self.authenticate(id, instance_id, request.member_epoch, owned)?;
        let replaces = replaces.as_deref();
        let first = self.first_topology(request.topology.as_ref(), step)?;
        let old = self.stored.members().get(replaces.unwrap_or(id));
        let member = match request.updated(old, sender) {
            Cow::Borrowed(_) if replaces.is_none() => None,
            member => Some(member.into_owned()),
        };
        let has_changed =
            (member.as_ref()).is_some_and(|new| old.is_none_or(|old| matters(old, new)));
        self.admit(
            id,
            replaces,
            member.as_ref(),
            first.map_or(0, topology::bytes),
            step,
        )?;
        if let Some(topology) = first {
            self.write(StreamsRecord::Own(Some(topology.clone())));
        }
        if (self.live.survey.as_ref()).is_none_or(|it| it.version != topics.version()) {
            self.live.survey = self.topology().map(|it| Survey::of(&it.sorted, topics));
        }
        // One that brings a topology owns no tasks.
        owned
            .into_iter()
            .flatten()
            .try_for_each(|it| self.check_task(it))?;
        if self.is_empty() && !self.is_delayed(step) {
            self.live.delayed_until = Some(step.now.instant + step.config().tasks.initial_delay);
        }
        if let Some(member) = member {
            self.write_member(id, member, replaces);
            replaces.and_then(|old_id| self.live.reports.forget(old_id));
        }
        self.live.reports.take(request, step);
        Ok(has_changed)
    }

    /// The topology that a joiner brings, if the group has none. An older one is let in.
    fn first_topology<'a>(
        &self,
        given: Option<&'a Topology>,
        step: &Step,
    ) -> Result<Option<&'a Topology>, Refusal> {
        match (given, self.topology().map(|it| &it.sorted)) {
            (Some(given), None) => {
                let record = StreamsRecord::Own(Some(given.clone()));
                check_fits(record.size(step.group_id), "topology", step).map(|()| Some(given))
            }
            (Some(given), Some(own)) if given.epoch >= own.epoch && given != own => {
                Err(Refusal::new(
                    ErrorCode::INVALID_REQUEST,
                    "Topology updates are not supported: the group has other topics or subtopologies. \
                 Use a new application.id, or stop the application and delete its group.",
                ))
            }
            _ => Ok(None),
        }
    }

    fn check_task(&self, task: &Task) -> Result<(), Refusal> {
        let (Some(topology), Some(counts)) = (self.topology(), self.task_counts()) else {
            return Ok(());
        };
        let Task {
            subtopology,
            partition,
            ..
        } = task;
        let place = topology.place_of(subtopology);
        if place.is_some_and(|place| (0..counts[place]).contains(partition)) {
            return Ok(());
        }
        let fault = format!("The topology has no task {subtopology}_{partition}.");
        Err(Refusal::new(ErrorCode::INVALID_REQUEST, fault))
    }

    fn note_shutdown(&mut self, request: &Request) {
        if request.shutdown_application && self.live.shutdown.is_none() {
            let id = &request.member_id;
            let detail =
                format!("Member {id:.200} has asked for the whole application to shut down.");
            self.live.shutdown = Some(Status::ShutDown.with(detail));
        }
    }

    fn statuses(&self, id: &str, version: i16, step: &Step) -> Vec<StreamsStatus> {
        let (member, mut all) = (&self.stored.members()[id], Vec::new());
        let (own, epoch) = (
            member.topology_epoch,
            self.topology().map_or(0, |it| it.sorted.epoch),
        );
        if own < epoch {
            let detail = format!("The member's topology has epoch {own}, and the group's {epoch}.");
            all.push(Status::StaleTopology.with(detail));
        }
        if self.stored.is_target_stale() {
            all.push(Status::AssignmentDelayed.with(match self.is_delayed(step) {
                true => "The group waits for more members; see streams.initial.rebalance.delay.ms.",
                false => "The group waits to assign again; see streams.assignment.interval.ms.",
            }));
        }
        let obstacle = self
            .live
            .survey
            .iter()
            .flat_map(|it| it.outcome.as_ref().err());
        all.extend(obstacle.map(|it| it.status.clone()));
        all.extend(self.live.shutdown.clone());
        let tags = step.config().tasks.standby_tags.iter();
        let missing = Vec::from_iter(tags.filter(|key| member.tag(key).is_none()));
        if !missing.is_empty() && version >= FIRST_WITH_MISSING_TAGS {
            let detail =
                format!("The group needs the client tags {missing:?}; set client.tag.NAME.");
            all.push(Status::MissingClientTags.with(detail));
        }
        all
    }
}

/// A static member may come back from another host without a rebalance.
fn matters(old: &StoredStreamsMember, new: &StoredStreamsMember) -> bool {
    new.instance_id.is_none()
        || (old.topology_epoch, &old.rack_id) != (new.topology_epoch, &new.rack_id)
        || (&old.process_id, &old.client_tags) != (&new.process_id, &new.client_tags)
}
