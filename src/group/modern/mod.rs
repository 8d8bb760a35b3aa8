//! What consumer, share and streams groups have in common: the broker assigns, and the members
//! follow by heartbeats. Kafka calls such groups modern.
//!
//! ```text
//! group epoch    rises when members, what they ask for, or their topics change
//! target epoch   catches up when the assignor has run
//! member epoch   catches up when the member has let go of all that is not in its target
//! ```
//!
//! Unlike a classic group, all of it but its deadlines is in the log: a step changes `stored` only
//! by writing records, so a restart carries on in mid-rebalance.

mod assignment;
mod erased;
mod members;
pub mod partitions;
mod protocol;
mod stored;
mod target;

use std::time::Instant;

pub use assignment::{CurrentAssignment, MemberState};
pub use erased::ModernGroup;
pub use members::{AWAY, JOINING, LEAVING, check_ids};
pub use protocol::{Item, Member, Protocol};
pub use stored::{FIRST_EPOCH, HELD_BYTES, Stored, TARGET_BYTES, Tally, names_bytes};
pub use target::hash_topics;

use super::budget::Growth;
use super::deadlines::Deadlines;
use super::record::{EpochValue, ModernRecord};
use super::{Step, TopicsVersion, timeout};
use crate::protocol::{ErrorCode, Refusal};

#[derive(Default)]
pub struct Modern<P: Protocol> {
    pub stored: Stored<P>,
    pub live: P::Live,
    /// Applied to the stored state, and not yet handed to the log.
    pub unsaved: Vec<ModernRecord<P>>,
    /// How many records it has written, which tells whether anything has changed.
    pub revision: u64,
    sessions: Deadlines,
    /// When a member must have done what it was asked: to revoke or, if classic, to join or sync.
    pub rebalances: Deadlines,
    /// The topics that the stored hash was last checked against.
    topics_seen: Option<TopicsVersion>,
    assigned_at: Option<Instant>,
}

impl<P: Protocol> Modern<P> {
    pub fn write(&mut self, record: ModernRecord<P>) {
        self.revision += 1;
        self.unsaved.push(record.clone());
        self.stored.apply(record);
    }

    pub fn raise_epoch(&mut self, topics_hash: i64) {
        self.write_epoch(self.stored.epoch().saturating_add(1), topics_hash);
    }

    pub fn write_epoch(&mut self, epoch: i32, topics_hash: i64) {
        let mut value = self.stored.epoch_value().clone();
        value.set(epoch, topics_hash);
        self.write(ModernRecord::Epoch(Some(value)));
    }

    pub fn write_current(&mut self, id: &str, current: &CurrentAssignment<P::Item>) {
        let value = P::write_current(current);
        self.write(ModernRecord::Current(id.to_owned(), Some(value)));
    }

    pub fn renew_session(&mut self, id: &str, step: &Step) {
        if let Some((id, member)) = self.stored.members().get_key_value(id) {
            let own = timeout(member.session_timeout_ms());
            let timeout = own.unwrap_or(P::timing(step.config()).session_timeout);
            self.sessions.set(id, step.now.instant + timeout);
        }
    }

    /// Gives the member its rebalance timeout, unless that is running already.
    pub fn start_rebalance_timer(&mut self, id: &str, step: &Step) {
        if let Some((id, member)) = self.stored.members().get_key_value(id)
            && !self.rebalances.contains(id)
        {
            let own = timeout(member.rebalance_timeout_ms());
            let timeout = own.unwrap_or(P::timing(step.config()).session_timeout);
            self.rebalances.set(id, step.now.instant + timeout);
        }
    }

    pub fn is_reconciled(&self, id: &str) -> bool {
        let current = self.stored.current(id);
        current.state == MemberState::Stable && current.epoch == self.stored.target_epoch()
    }

    pub fn is_stable(&self) -> bool {
        let mut ids = self.stored.members().keys();
        !self.stored.is_target_stale() && ids.all(|id| self.is_reconciled(id))
    }

    /// How far the members are from holding their targets, in Kafka's words.
    pub fn progress(&self) -> &'static str {
        if self.is_empty() {
            "Empty"
        } else if self.stored.is_target_stale() {
            "Assigning"
        } else if self.is_stable() {
            "Stable"
        } else {
            "Reconciling"
        }
    }

    /// The target's epoch as it is described. Without members there is nothing to assign.
    pub fn assignment_epoch(&self) -> i32 {
        match self.is_empty() {
            true => self.stored.epoch(),
            false => self.stored.target_epoch(),
        }
    }
}

pub fn check_fits(record_bytes: usize, what: &str, step: &Step) -> Result<(), Refusal> {
    if step.settings.fits_a_batch(record_bytes) {
        return Ok(());
    }
    Err(Refusal::new(
        ErrorCode::UNKNOWN_SERVER_ERROR,
        format!("The {what} exceeds max.message.bytes of __consumer_offsets."),
    ))
}

pub fn check_room(growth: Growth, bytes: usize, step: &Step) -> Result<(), Refusal> {
    step.budget.admit(growth, bytes).map_err(|code| {
        let message = "The broker has no room for more group state: raise skidway.max.groups or skidway.memory.bytes, as its log says.";
        Refusal::new(code, message)
    })
}

/// Each name once, in order.
pub fn sorted(names: &[String]) -> Vec<String> {
    let mut names = names.to_vec();
    names.sort_unstable();
    names.dedup();
    names
}

/// Gives a member in a `Cow` the values that a heartbeat brings. It stays borrowed if they are the
/// same, as nearly all are.
macro_rules! take_given {
    ($member:ident: $($field:ident = $value:expr, if $is_given:expr;)*) => {$(
        if $is_given && $member.$field != $value {
            $member.to_mut().$field.clone_from(&$value);
        }
    )*};
}

pub(super) use take_given;
