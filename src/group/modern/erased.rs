//! What the coordinator asks of a group whichever of the three protocols it has.

use std::any::Any;
use std::collections::HashSet;
use std::time::Instant;

use super::{Member, MemberState, Modern, Protocol};
use crate::group::record::Record;
use crate::group::{Step, Topic};
use crate::protocol::ErrorCode;
use crate::protocol::messages::ListedGroup;

pub trait ModernGroup: Any {
    /// Ends a replay. Every member gets a whole session to find us again.
    fn resume(&mut self, step: &Step);
    fn tick(&mut self, step: &Step);
    fn next_deadline(&self) -> Option<Instant>;
    fn take_unsaved(&mut self, id: &str) -> Vec<Record>;
    fn tombstones(&self, id: &str) -> Vec<Record>;
    fn bytes(&self, id: &str) -> usize;
    fn member_count(&self) -> usize;
    fn listing(&self, id: &str) -> ListedGroup;
    fn commits_offsets(&self) -> bool;
    /// None while it has no members.
    fn subscribed_topics(&self) -> HashSet<String>;

    /// Whether there is such a member, at exactly this epoch.
    fn check_member(&self, id: &str, epoch: i32) -> Result<(), ErrorCode>;
    /// Whether there is such a member, and it speaks the group's protocol.
    fn has_native_member(&self, id: &str) -> bool;
    /// Whether a member at `epoch` may commit these partitions. An older epoch than its own will
    /// do for those that it has held ever since.
    fn admit_commit(
        &self,
        id: &str,
        epoch: i32,
        partitions: &mut dyn Iterator<Item = (Topic, i32)>,
    ) -> Result<(), ErrorCode>;

    fn is_empty(&self) -> bool {
        self.member_count() == 0
    }
}

impl dyn ModernGroup {
    pub fn of<P: Protocol>(&self) -> Option<&Modern<P>> {
        (self as &dyn Any).downcast_ref()
    }

    pub fn of_mut<P: Protocol>(&mut self) -> Option<&mut Modern<P>> {
        (self as &mut dyn Any).downcast_mut()
    }
}

impl<P: Protocol> ModernGroup for Modern<P> {
    fn resume(&mut self, step: &Step) {
        // A step that took several batches may have been cut short.
        for id in self.stored.ids_without_member() {
            self.forget(&id);
        }
        P::tidy(self, None);
        let mut ids = self.stored.members().keys();
        if !self.stored.is_target_stale() && ids.any(|id| !self.stored.has_target(id)) {
            self.raise_epoch(self.stored.topics_hash());
        }
        for id in self.stored.members().keys().cloned().collect::<Vec<_>>() {
            self.renew_session(&id, step);
            if self.stored.current(&id).state == MemberState::Revoking {
                self.start_rebalance_timer(&id, step);
            }
        }
    }

    fn tick(&mut self, step: &Step) {
        while let Some(id) = self.sessions.due(step.now.instant) {
            self.remove_member(&id, "its session timed out", step);
        }
        while let Some(id) = self.rebalances.due(step.now.instant) {
            self.remove_member(&id, "its rebalance timeout passed", step);
        }
    }

    fn next_deadline(&self) -> Option<Instant> {
        let deadlines = [self.sessions.earliest(), self.rebalances.earliest()];
        deadlines.into_iter().flatten().min()
    }

    fn take_unsaved(&mut self, id: &str) -> Vec<Record> {
        let records = std::mem::take(&mut self.unsaved).into_iter();
        records.map(|it| P::of_group(id.to_owned(), it)).collect()
    }

    fn tombstones(&self, id: &str) -> Vec<Record> {
        let records = self.stored.tombstones().into_iter();
        records.map(|it| P::of_group(id.to_owned(), it)).collect()
    }

    fn bytes(&self, id: &str) -> usize {
        self.stored.bytes(id) + P::own_bytes(self)
    }

    fn member_count(&self) -> usize {
        self.stored.members().len()
    }

    fn listing(&self, id: &str) -> ListedGroup {
        ListedGroup {
            group_id: id.to_owned(),
            protocol_type: P::TYPE.to_owned(),
            group_state: P::state(self).to_owned(),
            group_type: P::TYPE.to_owned(),
        }
    }

    fn commits_offsets(&self) -> bool {
        P::COMMITS_OFFSETS
    }

    fn subscribed_topics(&self) -> HashSet<String> {
        let topics = (!self.is_empty()).then(|| self.stored.subscribed_topics());
        topics.into_iter().flatten().map(Into::into).collect()
    }

    fn check_member(&self, id: &str, epoch: i32) -> Result<(), ErrorCode> {
        match self.stored.members().get(id) {
            None => Err(ErrorCode::UNKNOWN_MEMBER_ID),
            Some(_) if epoch == self.stored.current(id).epoch => Ok(()),
            Some(member) if member.is_classic() => Err(ErrorCode::ILLEGAL_GENERATION),
            Some(_) => Err(ErrorCode::STALE_MEMBER_EPOCH),
        }
    }

    fn has_native_member(&self, id: &str) -> bool {
        (self.stored.members().get(id)).is_some_and(|member| !member.is_classic())
    }

    fn admit_commit(
        &self,
        id: &str,
        epoch: i32,
        partitions: &mut dyn Iterator<Item = (Topic, i32)>,
    ) -> Result<(), ErrorCode> {
        if epoch < 0 && self.is_empty() {
            return Ok(());
        }
        let Err(error) = self.check_member(id, epoch) else {
            return Ok(());
        };
        let current = self.stored.current(id);
        let mut since = partitions.map(|(topic, partition)| {
            current.assigned_at(&P::item_for(&self.stored, topic, partition)?)
        });
        let is_behind = error != ErrorCode::UNKNOWN_MEMBER_ID && epoch < current.epoch;
        match is_behind && since.all(|it| it.is_some_and(|at| at <= epoch)) {
            true => Ok(()),
            false => Err(error),
        }
    }
}
