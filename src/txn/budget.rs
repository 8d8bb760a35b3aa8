//! The limits that all the transaction coordinators of one core share.

use std::cell::Cell;
use std::rc::Rc;

use crate::protocol::ErrorCode;

pub struct Budget {
    max_ids: usize,
    max_bytes: usize,
    ids: Cell<usize>,
    bytes: Cell<usize>,
}

impl Budget {
    pub fn new(max_ids: usize, max_bytes: usize) -> Rc<Self> {
        Rc::new(Self {
            max_ids,
            max_bytes,
            ids: 0.into(),
            bytes: 0.into(),
        })
    }

    /// New ids stop at three quarters, so that a flood of them leaves room for transactions.
    /// Only requests ask: replay loads whatever the log holds.
    pub(super) fn admit(&self, is_new_id: bool, bytes: usize) -> Result<(), ErrorCode> {
        let quarters = if is_new_id { 3 } else { 4 };
        let setting = if is_new_id && self.ids.get() >= self.max_ids {
            "skidway.max.transactional.ids"
        } else if self.bytes.get() + bytes > self.max_bytes / 4 * quarters {
            "skidway.memory.bytes"
        } else {
            return Ok(());
        };
        tracing::warn!(
            "this core has no room for more transactions: raise {setting}, or lower transactional.id.expiration.ms"
        );
        Err(ErrorCode::POLICY_VIOLATION)
    }

    pub(super) fn charge(self: &Rc<Self>, bytes: usize) -> Charge {
        self.ids.update(|ids| ids + 1);
        self.bytes.update(|total| total + bytes);
        Charge(self.clone(), bytes)
    }
}

/// One id's part of the budget, given back when it is dropped.
pub struct Charge(Rc<Budget>, usize);

impl Drop for Charge {
    fn drop(&mut self) {
        self.0.ids.update(|ids| ids - 1);
        self.0.bytes.update(|total| total - self.1);
    }
}
