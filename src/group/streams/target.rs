//! A streams group's target assignment, and each member's steps towards it.

use std::collections::BTreeSet;

use super::Streams;
use super::assignor::{self, Candidate, Work};
use super::task::{ROLES, Role, Task};
use crate::config::Tasks;
use crate::group::Step;
use crate::group::record::{StoredStreamsEpoch, StreamsRecord};
use crate::protocol::Refusal;
use crate::protocol::messages::KeyValue;

impl Streams {
    /// By subtopology, unless the topics are not as they must be.
    pub(super) fn task_counts(&self) -> Option<&[i32]> {
        self.live.survey.as_ref()?.outcome.as_deref().ok()
    }

    pub(super) fn is_delayed(&self, step: &Step) -> bool {
        (self.live.delayed_until).is_some_and(|end| step.now.instant < end)
    }

    /// If it fails, the old target stays.
    pub(super) fn refresh_target(&mut self, has_changed: bool, step: &Step) -> Result<(), Refusal> {
        let old = self.stored.epoch_value();
        let ready = self.task_counts().and(self.topology());
        let mut new = StoredStreamsEpoch {
            topics_hash: self.live.survey.as_ref().map_or(0, |it| it.topics_hash),
            ready_topology_epoch: ready.map_or(-1, |it| it.sorted.epoch),
            assignment_settings: Some(assignment_settings(&step.config().tasks)),
            ..*old
        };
        if has_changed || new != *old {
            new.epoch = self.stored.epoch().saturating_add(1);
            self.write(StreamsRecord::Epoch(Some(new)));
        }
        if self.is_delayed(step) {
            return Ok(());
        }
        self.assign_if_due(step, |group| Ok((assignor::NAME, group.assign(step)?)))
    }

    /// While the topics are not as they must be, there are no tasks.
    fn assign(&self, step: &Step) -> Result<Vec<Vec<Task>>, Refusal> {
        let config = &step.config().tasks;
        let parts = (self.topology().into_iter()).flat_map(|it| &it.sorted.subtopologies);
        let counts = self.task_counts().unwrap_or_default();
        let work = Vec::from_iter(parts.zip(counts).map(|(part, &tasks)| Work {
            subtopology: part.subtopology_id.as_str().into(),
            tasks: tasks as usize,
            is_stateful: !part.state_changelog_topics.is_empty(),
        }));
        let members = Vec::from_iter(self.stored.members().iter().map(|(id, member)| {
            Candidate {
                process: &member.process_id,
                tags: config
                    .standby_tags
                    .iter()
                    .map(|key| member.tag(key))
                    .collect(),
                previous: self.stored.target(id),
                reported: self.live.reports.of(id).map_or(&[], |it| &it.offsets),
            }
        }));
        let processes = BTreeSet::from_iter(members.iter().map(|it| it.process));
        let standbys = (config.standby_replicas).min(processes.len().saturating_sub(1));
        let copies = |it: &Work| it.tasks * (1 + standbys * usize::from(it.is_stateful));
        let text = work.iter().map(|it| it.subtopology.len()).max();
        self.check_room_for(work.iter().map(copies).sum(), text.unwrap_or(0), step)?;
        Ok(assignor::assign(&work, &members, standbys))
    }

    /// Returns whether the member is assigned other tasks than before.
    ///
    /// An active task has one member at a time. A process has a task once at most, in any role,
    /// because its threads share a directory. A member whose role in a task changes keeps the task
    /// meanwhile, and so its state.
    pub(super) fn reconcile(
        &mut self,
        id: &str,
        owned: Option<&BTreeSet<Task>>,
        step: &Step,
    ) -> bool {
        if self.is_reconciled(id) {
            return false;
        }
        let (stored, members) = (&self.stored, self.stored.members());
        let (old, target) = (stored.current(id), stored.target(id));
        let process = &members[id].process_id;
        let siblings = (members.iter()).filter(|it| **it.0 != *id && it.1.process_id == *process);
        let beside = BTreeSet::from_iter(siblings.flat_map(|it| stored.current(it.0).held()));
        let is_beside = |task: &Task| ROLES.iter().any(|&it| beside.contains(&task.in_role(it)));
        let is_held =
            |task: &Task| is_beside(task) || task.role == Role::Active && stored.is_held(task);
        let is_wanted = |task: &Task| target.binary_search(task).is_ok();

        let copies = old.assigned.keys().filter(|it| it.role != Role::Active);
        let promoted = Vec::from_iter(copies.filter(|it| is_wanted(&it.in_role(Role::Active))));
        let mut kept = Vec::from_iter(target.iter().chain(promoted.iter().copied()).cloned());
        kept.sort_unstable();
        let next = old.advance(&kept, stored.target_epoch(), owned, is_held);
        let next = next.map(|mut next| {
            for copy in promoted {
                if next.assigned.contains_key(&copy.in_role(Role::Active)) {
                    next.assigned.remove(copy);
                }
            }
            let demoted = next.revoking.keys().map(|it| it.in_role(Role::Standby));
            (next.assigned).extend(demoted.filter(is_wanted).map(|it| (it, next.epoch)));
            next
        });
        self.move_member(id, next, step)
    }
}

/// As Kafka stores them.
fn assignment_settings(config: &Tasks) -> Vec<KeyValue> {
    let all = [
        ("num.standby.replicas", config.standby_replicas.to_string()),
        ("rack.aware.assignment.tags", config.standby_tags.join(",")),
    ];
    let given = all.into_iter().filter(|(_, value)| !value.is_empty());
    Vec::from_iter(given.map(|(key, value)| KeyValue {
        key: key.into(),
        value,
    }))
}
