//! A fetch across cores. Each core gets one message, waits in place, reads and replies.

use std::rc::Rc;
use std::sync::Arc;

use futures_util::future::join_all;

use super::scatter::{Gather, Items};
use super::{Class, Location, Shard};
use crate::metrics::{Laps, Stage};
use crate::partition::{Fetched, LongPoll, Reader, Wanted};
use crate::protocol::ErrorCode;

/// A core's part of `max_bytes` is never cut below this.
const LEAST_SHARE: usize = 1 << 20;

/// Followers draw on the part of the budget that consumers cannot use up.
pub fn memory_class(is_follower: bool) -> Class {
    if is_follower {
        Class::Small
    } else {
        Class::Large
    }
}

impl Shard {
    /// Results keep the order of `partitions`, and are filled in that order up to `max_bytes`.
    /// The laps are those of the core that finished last.
    pub async fn fetch(
        self: &Rc<Self>,
        partitions: &[(Result<Location, ErrorCode>, Wanted)],
        max_bytes: usize,
        long_poll: &Arc<LongPoll>,
    ) -> (Vec<Result<Fetched, ErrorCode>>, Laps) {
        let (scatter, mut gather) = Gather::of(partitions.iter().copied());
        if partitions.iter().any(|(location, _)| location.is_err()) {
            long_poll.end();
        }
        let share = (max_bytes / scatter.cores().max(1))
            .max(LEAST_SHARE)
            .min(max_bytes);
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
        let mut results = gather.into_results();

        // Every core let its first batch exceed the limits. Only the first of them all may.
        let mut total = 0;
        for (result, (_, wanted)) in results.iter_mut().zip(partitions) {
            let Ok(Fetched { records, .. }) = result else {
                continue;
            };
            let room = wanted.max_bytes.min(max_bytes.saturating_sub(total));
            if total > 0 && records.len() > room {
                records.keep_batches_within(room);
            }
            total += records.len();
        }
        (results, last_laps)
    }

    async fn fetch_own(
        self: Rc<Self>,
        partitions: Items<usize, Wanted>,
        max_bytes: usize,
        long_poll: Arc<LongPoll>,
        journey: Stage,
    ) -> (Vec<(usize, Result<Fetched, ErrorCode>)>, Laps) {
        let mut laps = Laps::default();
        laps.take(journey);
        let open = |&(_, id, wanted): &(_, _, _)| Reader::open(&self.replicas, id, wanted);
        let readers = Vec::from_iter(partitions.iter().map(open));
        long_poll.wait(self.core, &readers).await;
        laps.take(Stage::Wait);

        let follower = readers.first().and_then(|first| first.wanted.follower);
        self.responses.room(memory_class(follower.is_some())).await;
        laps.take(Stage::Queue);
        let mut stage = Stage::Handle;
        let max_bytes = max_bytes.min(self.responses.limit(Class::Large) / 4);
        let most: usize = readers.iter().map(|reader| reader.wanted.max_bytes).sum();
        let _charge = self.responses.charge(most.min(max_bytes));
        let mut results = Vec::with_capacity(readers.len());
        let mut total = 0;
        for (reader, (slot, ..)) in readers.iter().zip(partitions) {
            let room = max_bytes.saturating_sub(total);
            let result = reader.read(room, total == 0, &mut stage).await;
            total += result.as_ref().map_or(0, |fetched| fetched.records.len());
            results.push((slot, result.map_err(ErrorCode::from)));
        }
        laps.take(stage);
        (results, laps)
    }
}
