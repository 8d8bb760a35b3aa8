//! A fetch across cores. Each core gets one message, waits in place, reads and replies.

use std::cell::Cell;
use std::rc::Rc;
use std::sync::Arc;

use futures_lite::FutureExt;
use futures_util::future::join_all;

use super::scatter::{Gather, Items};
use super::{Claim, Location, Need, Shard};
use crate::metrics::{Laps, Stage};
use crate::partition::{Fetched, LongPoll, Reader, Wanted};
use crate::protocol::ErrorCode;

/// A core's part of `max_bytes` is never cut below this.
const LEAST_SHARE: usize = 1 << 20;

/// What a fetch finds in one partition.
pub type Outcome = Result<Fetched, ErrorCode>;

#[derive(Clone, Copy)]
pub struct ReadLimit {
    pub max_bytes: usize,
    /// Whose memory the reading draws on. `None` if the caller has set it aside.
    pub claim: Option<Claim>,
}

impl ReadLimit {
    pub(super) fn shared_by(self, cores: usize) -> Self {
        let share = (self.max_bytes / cores.max(1)).max(LEAST_SHARE);
        Self {
            max_bytes: share.min(self.max_bytes),
            ..self
        }
    }
}

/// What a core's connections have been told by followers, or about them.
#[derive(Default)]
pub struct FollowerReads {
    pub bytes: Cell<u64>,
    pub referrals: Cell<u64>,
}

impl FollowerReads {
    #[inline]
    pub fn count(&self, fetched: &Fetched) {
        if fetched.referral.is_some() {
            self.referrals.update(|count| count + 1);
        } else if fetched.is_from_follower {
            (self.bytes).update(|bytes| bytes + fetched.records.len() as u64);
        }
    }
}

pub fn size_of_records(outcome: &Outcome) -> usize {
    outcome.as_ref().map_or(0, |fetched| fetched.records.len())
}

/// Fills an answer in order up to `max_bytes`, each outcome up to the limit that comes with it.
/// Every core let its first batch exceed the limits. Only the first of them all may.
pub fn fit<'a>(outcomes: impl Iterator<Item = (&'a mut Outcome, usize)>, max_bytes: usize) {
    let mut total = 0;
    for (outcome, own_limit) in outcomes {
        let Ok(Fetched { records, .. }) = outcome else {
            continue;
        };
        let mut room = own_limit.min(max_bytes.saturating_sub(total));
        if total == 0 && records.len() > room {
            room = room.max(records.first_batch_len());
        }
        if records.len() > room {
            records.keep_batches_within(room);
        }
        total += records.len();
    }
}

impl Shard {
    /// Outcomes keep the order of `partitions`, and are filled in that order up to the limit.
    /// The laps are those of the core that finished last.
    pub async fn fetch(
        self: &Rc<Self>,
        partitions: &[(Result<Location, ErrorCode>, Wanted)],
        limit: ReadLimit,
        long_poll: &Arc<LongPoll>,
    ) -> (Vec<Outcome>, Laps) {
        let (scatter, mut gather) = Gather::of(partitions.iter().copied());
        if partitions.iter().any(|(location, _)| location.is_err()) {
            long_poll.end();
        }
        let share = limit.shared_by(scatter.cores());
        let long_poll = long_poll.clone();
        let calls = scatter.send(self, move |owner, wanted, hops| async move {
            let journey = if hops { Stage::Hop } else { Stage::Handle };
            let fetched = owner.fetch_own(wanted, share, long_poll, journey).await;
            (fetched, journey)
        });
        let calls = calls.map(|call| async {
            let ((results, mut laps), journey) = call.await;
            laps.take(journey);
            (results, laps)
        });
        let mut last_laps = Laps::default();
        for (results, laps) in join_all(calls).await {
            last_laps = std::cmp::max_by_key(last_laps, laps, Laps::end);
            gather.add(results);
        }
        let mut outcomes = gather.into_results();
        let own_limits = partitions.iter().map(|(_, wanted)| wanted.max_bytes);
        fit(outcomes.iter_mut().zip(own_limits), limit.max_bytes);
        (outcomes, last_laps)
    }

    async fn fetch_own(
        self: Rc<Self>,
        partitions: Items<usize, Wanted>,
        limit: ReadLimit,
        long_poll: Arc<LongPoll>,
        journey: Stage,
    ) -> (Vec<(usize, Outcome)>, Laps) {
        let mut laps = Laps::default();
        laps.take(journey);
        let open = |&(_, id, wanted): &(_, _, _)| Reader::open(&self.replicas, id, wanted, None);
        let readers = Vec::from_iter(partitions.iter().map(open));
        long_poll.wait(self.core, &readers).await;
        laps.take(Stage::Wait);
        let slots = partitions.iter().map(|&(slot, ..)| slot);
        let outcomes = (self.read_all(slots.zip(&readers), limit, &long_poll, &mut laps)).await;
        (outcomes, laps)
    }

    /// Reads this core's partitions in order. Each comes with its slot. If no room comes in time,
    /// the outcomes have no records.
    pub(super) async fn read_all<'a>(
        &self,
        readers: impl Iterator<Item = (usize, &'a Reader)> + Clone,
        limit: ReadLimit,
        long_poll: &LongPoll,
        laps: &mut Laps,
    ) -> Vec<(usize, Outcome)> {
        let memory = &self.responses;
        let mut max_bytes = limit.max_bytes.min(memory.read_ceiling());
        let mut is_admitted = true;
        // Records from the tail take no memory of their own here.
        if let Some(claim) = limit.claim
            && !memory.is_next(claim, Need::Read)
            && readers.clone().any(|(_, reader)| reader.needs_disk())
        {
            let abandoned = async {
                long_poll.abandoned(self.core).await;
                false
            };
            // Boxed, so that other fetches do not carry its future.
            is_admitted = Box::pin(memory.room(claim, Need::Read).or(abandoned)).await;
            max_bytes = max_bytes.min(memory.max_bytes(claim.recipient));
        }
        if !is_admitted {
            long_poll.turn_away();
            max_bytes = 0;
        }
        laps.take(Stage::Queue);
        let mut stage = Stage::Handle;
        let _charge = limit.claim.map(|Claim { recipient, .. }| {
            max_bytes = max_bytes.min(memory.max_read(recipient));
            let most: usize = (readers.clone().map(|(_, it)| it.wanted.max_bytes)).sum();
            memory.charge_read(most.min(max_bytes), recipient)
        });
        let mut outcomes = Vec::with_capacity(readers.size_hint().1.unwrap_or(0));
        let mut total = 0;
        for (slot, reader) in readers {
            let room = max_bytes.saturating_sub(total);
            let at_least_one = is_admitted && total == 0;
            let outcome =
                (reader.read(room, at_least_one, &mut stage).await).map_err(ErrorCode::from);
            total += size_of_records(&outcome);
            outcomes.push((slot, outcome));
        }
        laps.take(stage);
        outcomes
    }
}
