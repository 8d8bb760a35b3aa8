//! Consumer, share and streams groups: running their steps, and their coming and going.

use super::Coordinator;
use crate::group::modern::{Modern, ModernGroup, Protocol};
use crate::group::record::{ModernRecord, Record};
use crate::group::{Now, Step};
use crate::protocol::{ErrorCode, Refusal};

impl Coordinator {
    pub(super) fn any_modern(&self, id: &str) -> Option<&dyn ModernGroup> {
        self.groups.get(id)?.modern.as_deref()
    }

    pub(in crate::group) fn modern<P: Protocol>(&self, id: &str) -> Option<&Modern<P>> {
        self.groups.get(id)?.modern.as_ref()?.of()
    }

    /// For a step that only reads, or works on a group that is not stored yet.
    pub(super) fn step_for<'a>(&'a self, id: &'a str, now: Now) -> Step<'a> {
        Step::new(id, now, &self.settings, &self.configs, &self.budget)
    }

    /// Runs one step of a group, if there is such a group, and stores its outcome. Also returns
    /// whether the step wrote anything.
    pub(super) fn step_any_modern<T>(
        &mut self,
        id: &str,
        now: Now,
        action: impl FnOnce(&mut dyn ModernGroup, &Step) -> Option<T>,
    ) -> Option<(T, bool)> {
        let group = self.groups.get_mut(id)?.modern.as_deref_mut()?;
        let step = Step::new(id, now, &self.settings, &self.configs, &self.budget);
        let result = action(group, &step)?;
        let records = group.take_unsaved(id);
        let has_changed = !records.is_empty();
        let batch_bytes_max = self.settings.batch_bytes_max;
        (self.batches).push_all(records.into_iter(), now.timestamp, batch_bytes_max);
        self.settle(id);
        Some((result, has_changed))
    }

    /// As [`Self::step_any_modern`], if the group is of this protocol.
    pub(super) fn step_modern<P: Protocol, T>(
        &mut self,
        id: &str,
        now: Now,
        action: impl FnOnce(&mut Modern<P>, &Step) -> T,
    ) -> Option<(T, bool)> {
        self.step_any_modern(id, now, |group, step| Some(action(group.of_mut()?, step)))
    }

    /// Stores a new group, in the place of a classic one if there is one.
    pub(super) fn install(&mut self, id: &str, mut modern: impl ModernGroup, now: Now) {
        let group = self.group_or_new(id);
        std::mem::take(&mut group.live).dissolve();
        group.stored_bytes = 0;
        let tombstone = (group.stored.take()).map(|_| Record::Group(id.to_owned(), None));
        let records = tombstone.into_iter().chain(modern.take_unsaved(id));
        group.modern = Some(Box::new(modern));
        (self.batches).push_all(records, now.timestamp, self.settings.batch_bytes_max);
        self.settle(id);
    }

    /// Leaves the group's offsets. `successor` goes into the same batch.
    pub(super) fn remove_modern(&mut self, id: &str, successor: Option<Record>, now: Now) {
        let Some(group) = self.any_modern(id) else {
            return;
        };
        let mut records = group.tombstones(id);
        records.extend(successor);
        let batch_bytes_max = self.settings.batch_bytes_max;
        (self.batches).push_all(records.iter().cloned(), now.timestamp, batch_bytes_max);
        records.into_iter().for_each(|record| self.apply(record));
    }

    pub(super) fn apply_to_modern<P: Protocol>(&mut self, id: &str, record: ModernRecord<P>) {
        if record.implies_group() && self.modern::<P>(id).is_none() {
            let group = self.group_or_new(id);
            (group.stored, group.stored_bytes) = (None, 0);
            group.modern = Some(Box::new(Modern::<P>::default()));
        }
        let Some(group) = self.groups.get_mut(id) else {
            return;
        };
        match (record, group.modern.as_mut().and_then(|it| it.of_mut())) {
            (ModernRecord::Epoch(None), Some(_)) => group.modern = None,
            (record, Some(modern)) => modern.stored.apply(record),
            (_, None) => {}
        }
    }

    pub(super) fn not_found<P: Protocol>(&self, id: &str) -> Refusal {
        let message = match self.groups.contains_key(id) {
            true => format!("Group {id:.200} is not a {} group.", P::TYPE),
            false => format!("Group {id:.200} not found."),
        };
        Refusal::new(ErrorCode::GROUP_ID_NOT_FOUND, message)
    }

    /// A share group's progress is not in offsets that it commits.
    pub(super) fn check_commits_offsets(&self, id: &str) -> Result<(), ErrorCode> {
        let commits = self.any_modern(id).is_none_or(|it| it.commits_offsets());
        commits.then_some(()).ok_or(ErrorCode::GROUP_ID_NOT_FOUND)
    }
}
