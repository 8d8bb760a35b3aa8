//! Consumers that read from a follower in their own rack (KIP-392).
//!
//! A follower serves only what is below its high watermark, which its leader has committed. Whatever
//! else a consumer asks of it, the leader must judge: a follower's log may start later or end earlier.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::{Duration, Instant};

use super::Partition;
use crate::host;
use crate::ids::{NodeId, Offset};

/// A consumer without a session is between two fetches for no longer than this.
const PAUSE: Duration = Duration::from_secs(30);

/// Which replica is to serve a consumer, as far as the metadata can tell.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    /// This one, if it leads.
    Leader,
    /// The follower that is named, if this replica leads and finds it fit. Otherwise this one.
    Nearer(NodeId),
    /// This follower, which is in sync. What it cannot serve goes back to the leader that is named.
    Follower(NodeId),
    /// The leader that is named, since this node must not.
    Elsewhere(NodeId),
}

/// The consumers of a follower. While it has any, its leader tells it of each new high watermark
/// at once, which costs both a fetch.
#[derive(Default)]
pub(super) struct Consumers(RefCell<Option<(Presence, Instant)>>);

/// A consumer counts for as long as it holds this, and for a while after it was given it.
#[derive(Clone, Default)]
pub(super) struct Presence(Rc<()>);

impl Consumers {
    pub fn join(&self, now: Instant) -> Presence {
        let joined = &mut *self.0.borrow_mut();
        let (presence, last) = joined.get_or_insert_with(|| (Presence::default(), now));
        *last = now;
        presence.clone()
    }

    fn are_any(&self, now: impl FnOnce() -> Instant) -> bool {
        (self.0.borrow().as_ref()).is_some_and(|(presence, last)| {
            Rc::strong_count(&presence.0) > 1 || now() < *last + PAUSE
        })
    }
}

impl Partition {
    /// What a follower knows to be committed, if consumers wait for more.
    pub fn awaited_watermark(&self) -> Option<Offset> {
        (self.consumers.are_any(host::now)).then(|| self.log.progress().watermark_limit)
    }

    /// Whether this replica leads, and may send a consumer at `offset` to its follower `node`.
    pub(super) fn may_refer(&self, node: NodeId, offset: Offset) -> bool {
        self.check_leads().is_ok()
            && offset >= self.offsets().start
            && self.ask_leader(|leader| leader.can_serve(node, offset, host::now())) == Some(true)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_consumer_counts_while_it_waits_and_between_its_fetches() {
        let (consumers, start) = (Consumers::default(), Instant::now());
        assert!(!consumers.are_any(|| start));
        let waiting = consumers.join(start);
        assert!(consumers.are_any(|| start + 2 * PAUSE));
        drop(waiting);
        assert!(consumers.are_any(|| start + PAUSE / 2));
        assert!(!consumers.are_any(|| start + PAUSE));
    }
}
