//! One member's current assignment, and its steps towards its target assignment.

use std::collections::{BTreeMap, BTreeSet};

use super::Item;

/// The numbers are those of a consumer's record.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MemberState {
    Stable = 0,
    /// It keeps its epoch until it reports that it has let go.
    Revoking = 1,
    /// Another member still holds a part of its target.
    Waiting = 2,
}

impl MemberState {
    /// One that we do not know makes the member take a step.
    pub fn numbered(number: i8) -> Self {
        match number {
            0 => Self::Stable,
            1 => Self::Revoking,
            _ => Self::Waiting,
        }
    }
}

/// Each item comes with the member epoch at which it was assigned.
#[derive(Clone, Debug, PartialEq)]
pub struct CurrentAssignment<T> {
    pub epoch: i32,
    /// Still good for a heartbeat, in case our last answer was lost.
    pub previous_epoch: i32,
    pub state: MemberState,
    pub assigned: BTreeMap<T, i32>,
    pub revoking: BTreeMap<T, i32>,
}

impl<T: Item> CurrentAssignment<T> {
    pub const NOTHING: &'static Self = &Self {
        epoch: 0,
        previous_epoch: 0,
        state: MemberState::Stable,
        assigned: BTreeMap::new(),
        revoking: BTreeMap::new(),
    };

    pub fn held(&self) -> impl Iterator<Item = &T> {
        self.assigned.keys().chain(self.revoking.keys())
    }

    pub fn assigned_at(&self, item: &T) -> Option<i32> {
        let epoch = self.assigned.get(item);
        epoch.or_else(|| self.revoking.get(item)).copied()
    }

    /// The next step towards `target`, which is sorted. `None` while the member has yet to revoke.
    /// `owned` is what it says it has, if it says.
    pub fn advance(
        &self,
        target: &[T],
        target_epoch: i32,
        owned: Option<&BTreeSet<T>>,
        is_held: impl Fn(&T) -> bool,
    ) -> Option<Self> {
        let may_own = |items: &BTreeMap<T, i32>| {
            !items.is_empty() && owned.is_none_or(|owned| items.keys().any(|it| owned.contains(it)))
        };
        if may_own(&self.revoking) {
            return None;
        }
        let (mut assigned, revoking) = self.split(|it| target.binary_search(it).is_ok());
        if may_own(&revoking) {
            return Some(Self {
                state: MemberState::Revoking,
                assigned,
                revoking,
                ..*self
            });
        }
        let mut state = MemberState::Stable;
        for item in target {
            if assigned.contains_key(item) {
                continue;
            }
            if is_held(item) && !self.revoking.contains_key(item) {
                state = MemberState::Waiting;
            } else {
                assigned.insert(item.clone(), target_epoch);
            }
        }
        Some(Self {
            epoch: target_epoch,
            previous_epoch: match self.epoch == target_epoch {
                true => self.previous_epoch,
                false => self.epoch.max(0),
            },
            state,
            assigned,
            revoking: BTreeMap::new(),
        })
    }

    /// For a member that gives up topics while it still has partitions to revoke.
    pub fn revoking_all_but(&self, is_kept: impl Fn(&T) -> bool) -> Self {
        let (assigned, mut revoking) = self.split(is_kept);
        revoking.extend(self.revoking.clone());
        Self {
            assigned,
            revoking,
            ..*self
        }
    }

    fn split(&self, is_kept: impl Fn(&T) -> bool) -> (BTreeMap<T, i32>, BTreeMap<T, i32>) {
        (self.assigned.clone().into_iter()).partition(|(it, _)| is_kept(it))
    }
}
