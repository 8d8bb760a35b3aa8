//! What share groups know of their records, as state machines without I/O.
//!
//! A share partition is one group's view of one partition. Its [`Window`] lives with the partition's
//! leader, and says who holds which records. A [`Coordinator`] stores, in a partition of
//! `__share_group_state`, which of them are done with. The groups' members are in `crate::group`.

mod acknowledgements;
mod coordinator;
mod dead_letters;
mod deliveries;
mod operations;
mod record;
#[cfg(test)]
mod tests;
mod window;

use std::fmt;
use std::sync::Arc;

use base64::display::Base64Display;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use uuid::Uuid;

pub use acknowledgements::Acknowledgements;
pub use coordinator::{Coordinator, Settings};
pub use dead_letters::{DeadLetter, Origin, compose};
pub use operations::{Answer, Operation, UNINITIALIZED};
pub use record::display_record;
pub use window::{Extent, Holder, Rules, Taking, Tally, Window};

/// A window never spans more offsets with records than this, however large a batch is. Its state
/// then fits in a batch of 1 MiB.
const WINDOW_OFFSETS_MAX: i64 = 1 << 15;

/// Names a share partition.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key {
    pub group: Arc<str>,
    pub topic: Uuid,
    pub index: i32,
}

impl Key {
    /// Which partition of `__share_group_state` holds it.
    pub fn partition(&self, partition_count: usize) -> i32 {
        crate::group::partition_for(&self.to_string(), partition_count as i32)
    }

    /// Reads the form that FindCoordinator takes. A group's id may have colons of its own.
    pub fn parse(text: &str) -> Option<Self> {
        let mut parts = text.rsplitn(3, ':');
        let index = parts.next()?.parse().ok()?;
        let topic = base64::Engine::decode(&URL_SAFE_NO_PAD, parts.next()?).ok()?;
        Some(Self {
            group: parts.next().filter(|it| !it.trim().is_empty())?.into(),
            topic: Uuid::from_slice(&topic).ok()?,
            index,
        })
    }
}

impl fmt::Display for Key {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let topic = Base64Display::new(self.topic.as_bytes(), &URL_SAFE_NO_PAD);
        write!(out, "{}:{topic}:{}", self.group, self.index)
    }
}
