//! The limits that all the coordinators of one core share.

use std::cell::Cell;
use std::rc::Rc;

use crate::protocol::ErrorCode;

/// What a request would add. The later kinds may use more of the budget, so that a flood of new
/// groups leaves room for new members, and a flood of those leaves room for rebalances.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Growth {
    NewGroup,
    NewMemberOrOffset,
    Existing,
}

pub struct Budget {
    max_groups: usize,
    max_bytes: usize,
    groups: Cell<usize>,
    bytes: Cell<usize>,
    refusals: Cell<u64>,
}

impl Budget {
    pub fn new(max_groups: usize, max_bytes: usize) -> Rc<Self> {
        Rc::new(Self {
            max_groups,
            max_bytes,
            groups: Cell::new(0),
            bytes: Cell::new(0),
            refusals: Cell::new(0),
        })
    }

    /// Only requests ask. Replay loads whatever the log holds, even above a lowered limit.
    pub(super) fn admit(&self, growth: Growth, bytes: usize) -> Result<(), ErrorCode> {
        let eighths = match growth {
            Growth::NewGroup => 6,
            Growth::NewMemberOrOffset => 7,
            Growth::Existing => 8,
        };
        let setting = if growth == Growth::NewGroup && self.groups.get() >= self.max_groups {
            "skidway.max.groups"
        } else if bytes > 0 && self.bytes.get() + bytes > self.max_bytes / 8 * eighths {
            "skidway.memory.bytes"
        } else {
            return Ok(());
        };
        let refusals = self.refusals.get() + 1;
        self.refusals.set(refusals);
        // A flood must not flood the log too.
        if refusals.is_power_of_two() {
            tracing::warn!(
                groups = self.groups.get(),
                bytes = self.bytes.get(),
                refusals,
                "this core has no room for more group state: delete groups or raise {setting}"
            );
        }
        Err(ErrorCode::POLICY_VIOLATION)
    }

    /// For a new share partition, or its stored state.
    pub fn admit_held(&self, bytes: usize) -> Result<(), ErrorCode> {
        self.admit(Growth::NewMemberOrOffset, bytes)
    }

    pub fn hold(self: &Rc<Self>) -> Held {
        Held(self.clone(), 0)
    }

    #[cfg(test)]
    pub(super) fn used(&self) -> (usize, usize) {
        (self.groups.get(), self.bytes.get())
    }
}

/// One group's part of the budget, given back when the group is dropped.
pub struct Charge {
    budget: Rc<Budget>,
    bytes: usize,
}

impl Charge {
    pub fn new(budget: &Rc<Budget>) -> Self {
        budget.groups.update(|groups| groups + 1);
        Self {
            budget: budget.clone(),
            bytes: 0,
        }
    }

    pub fn set(&mut self, bytes: usize) {
        self.budget.bytes.update(|total| total - self.bytes + bytes);
        self.bytes = bytes;
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.set(0);
        self.budget.groups.update(|groups| groups - 1);
    }
}

/// A part of the budget that is no group's own, given back when it is dropped.
pub struct Held(Rc<Budget>, usize);

impl Held {
    pub fn set(&mut self, bytes: usize) {
        self.0.bytes.update(|total| total - self.1 + bytes);
        self.1 = bytes;
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        self.set(0);
    }
}
