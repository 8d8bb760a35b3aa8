//! Share groups: their members' requests, and the partitions that they have state for.
//!
//! That state is in another topic. The driver takes [`Coordinator::take_share_work`], initializes or
//! deletes the state there, and then says so here.

use std::collections::BTreeSet;

use uuid::Uuid;

use super::Coordinator;
use crate::group::modern::JOINING;
use crate::group::record::ShareProtocol;
use crate::group::share::{Share, SharePartitions};
use crate::group::{Now, RequestContext, Step, Topics};
use crate::protocol::Refusal;
use crate::protocol::messages::{
    DescribedShareGroup, ShareGroupHeartbeatRequest, ShareGroupHeartbeatResponse,
};

#[derive(Default)]
pub(super) struct ShareGroups {
    /// So that deleting a topic looks at no other groups.
    all: BTreeSet<String>,
    with_work: BTreeSet<String>,
}

impl ShareGroups {
    pub fn remove(&mut self, id: &str) {
        self.all.remove(id);
        self.with_work.remove(id);
    }
}

impl Coordinator {
    pub fn share_heartbeat(
        &mut self,
        request: &ShareGroupHeartbeatRequest,
        sender: &RequestContext,
        topics: &impl Topics,
        now: Now,
    ) -> Result<ShareGroupHeartbeatResponse, Refusal> {
        let may_create = request.member_epoch == JOINING;
        self.step_share(&request.group_id, may_create, now, |group, step| {
            group.heartbeat(request, sender, topics, step)
        })
    }

    pub fn describe_share_group(
        &self,
        id: &str,
        topics: &impl Topics,
    ) -> Result<DescribedShareGroup, Refusal> {
        Ok(self.share_group(id)?.description(id, topics))
    }

    /// The groups that have gained partitions to initialize or to delete since the last call.
    /// After a replay, all that have any. It decides nothing.
    pub fn take_share_work(&mut self) -> Vec<String> {
        Vec::from_iter(std::mem::take(&mut self.shares.with_work))
    }

    pub fn share_partitions(&self, id: &str) -> Result<SharePartitions, Refusal> {
        let group = self.share_group(id)?;
        Ok(SharePartitions {
            epoch: group.stored.epoch(),
            ..group.partitions().clone()
        })
    }

    /// Those of them that are still initializing may now be assigned.
    pub fn share_initialized(
        &mut self,
        id: &str,
        done: &[(Uuid, i32)],
        topics: &impl Topics,
        now: Now,
    ) {
        self.step_modern(id, now, |group: &mut Share, _| {
            group.finish_initializing(done, topics);
        });
    }

    /// For AlterShareGroupOffsets, which may create the group. Returns the group's new epoch.
    pub fn begin_share_alter(
        &mut self,
        id: &str,
        partitions: &[(Uuid, i32)],
        topics: &impl Topics,
        now: Now,
    ) -> Result<i32, Refusal> {
        self.step_share(id, true, now, |group, step| {
            group.begin_altering(partitions, topics, step)
        })
    }

    /// For DeleteShareGroupOffsets, and with `None` for DeleteGroups.
    pub fn begin_share_delete(
        &mut self,
        id: &str,
        which: Option<&[Uuid]>,
        topics: &impl Topics,
        now: Now,
    ) -> Result<(), Refusal> {
        self.step_share(id, false, now, |it, _| it.begin_deleting(which, topics))
    }

    pub fn share_deleted(&mut self, id: &str, done: &[Uuid], topics: &impl Topics, now: Now) {
        self.step_modern(id, now, |group: &mut Share, _| {
            group.finish_deleting(done, topics);
        });
    }

    /// Call whenever topics have been deleted.
    pub fn forget_deleted_share_topics(&mut self, topics: &impl Topics, now: Now) {
        for id in self.shares.all.clone() {
            self.step_modern(&id, now, |group: &mut Share, _| {
                group.forget_deleted_topics(topics);
            });
        }
    }

    /// Ends a replay.
    pub(super) fn resume_share_groups(&mut self, topics: &impl Topics, now: Now) {
        let ids = (self.groups.keys()).filter(|id| self.modern::<ShareProtocol>(id).is_some());
        self.shares.all = ids.map(|id| id.to_string()).collect();
        self.forget_deleted_share_topics(topics, now);
        let has_work = |id: &&String| {
            self.share_group(id)
                .is_ok_and(|it| it.partitions().has_work())
        };
        self.shares.with_work = self.shares.all.iter().filter(has_work).cloned().collect();
    }

    /// Whether it is a share group that has state left in the other topic.
    pub(super) fn has_share_state(&self, id: &str) -> bool {
        (self.modern(id)).is_some_and(|group: &Share| !group.partitions().is_empty())
    }

    fn share_group(&self, id: &str) -> Result<&Share, Refusal> {
        (self.modern(id)).ok_or_else(|| self.not_found::<ShareProtocol>(id))
    }

    /// No group of another type ever becomes a share group. If a new one is refused, nothing changes.
    fn step_share<T>(
        &mut self,
        id: &str,
        may_create: bool,
        now: Now,
        action: impl FnOnce(&mut Share, &Step) -> Result<T, Refusal>,
    ) -> Result<T, Refusal> {
        let action = |group: &mut Share, step: &Step| {
            let outcome = action(group, step);
            (outcome, std::mem::take(&mut group.live.has_work))
        };
        let (outcome, has_work) = if may_create && !self.groups.contains_key(id) {
            self.admit_group(id, 0)?;
            let mut group = Share::default();
            let (outcome, has_work) = action(&mut group, &self.step_for(id, now));
            let outcome = outcome?;
            self.install(id, group, now);
            self.shares.all.insert(id.to_owned());
            (Ok(outcome), has_work)
        } else {
            let stepped = self.step_modern(id, now, action);
            stepped
                .ok_or_else(|| self.not_found::<ShareProtocol>(id))?
                .0
        };
        if has_work {
            self.shares.with_work.insert(id.to_owned());
        }
        outcome
    }
}
