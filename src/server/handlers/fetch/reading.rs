//! How long a fetch waits, and how much of the core's memory its answer may take.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_lite::FutureExt;

use super::Terms;
use crate::host;
use crate::metrics::{Laps, Stage};
use crate::partition::LongPoll;
use crate::protocol::Records;
use crate::protocol::messages::FetchRequest;
use crate::server::Context;
use crate::shard::fetch::{Outcome, ReadLimit, fit, size_of_records};
use crate::shard::{Claim, Class, Location, Need, Recipient, ResponseCharge};

/// While wide requests wait for memory, a fetch must not sit on it.
const CROWDED_MAX_WAIT_MS: i32 = 100;
/// What was read is not thrown away unless its limit has since shrunk by more than this factor.
const TOLERANCE: usize = 4;
/// How long a fetch waits for room beyond its own deadline, so that one without a wait does not spin.
/// It outlasts a stalled connection, but not a follower's patience.
const ROOM_WAIT: Duration = Duration::from_millis(4500);

pub struct Reading<'a> {
    context: &'a Context,
    claim: Claim,
    min_bytes: usize,
    max_bytes: usize,
    pub deadline: Instant,
}

impl<'a> Reading<'a> {
    pub async fn begin(context: &'a Context, terms: Terms, request: &FetchRequest) -> Self {
        let (shard, now) = (context.shard(), host::now());
        let mut max_wait_ms = request.max_wait_ms.max(0);
        if !shard.wide_requests.has_room(Class::Small) {
            max_wait_ms = max_wait_ms.min(CROWDED_MAX_WAIT_MS);
        }
        let recipient = match terms.follower() {
            Some(_) => Recipient::Follower,
            None => context.channel.drain.recipient(now),
        };
        shard.responses.pace(recipient).await;
        context.lap(Stage::Queue);
        let max_bytes = (request.max_bytes.max(0) as usize).min(context.config().fetch_max_bytes);
        let max_bytes = max_bytes.min(context.most_to_fetch());
        let deadline = now + Duration::from_millis(max_wait_ms as u64);
        let turned_away_since = context.channel.drain.turned_away_since.get();
        Self {
            context,
            claim: Claim {
                recipient,
                since: turned_away_since.unwrap_or(now),
                deadline: deadline + ROOM_WAIT,
            },
            min_bytes: (request.min_bytes.max(0) as usize).min(max_bytes.max(1)),
            max_bytes,
            deadline,
        }
    }

    pub fn long_poll(&self) -> Arc<LongPoll> {
        LongPoll::new(self.context.shard().cores(), self.min_bytes, self.deadline)
    }

    /// An answer waits for its client on this core, whichever cores have read it. If there is no room
    /// for it, `read` is called again once there is. It is given the outcomes so far, without records.
    /// Those are the answer if no room comes in time.
    pub async fn within_memory(
        &self,
        long_poll: &LongPoll,
        mut outcomes: Vec<Outcome>,
        mut read: impl AsyncFnMut(ReadLimit, Vec<Outcome>) -> (Vec<Outcome>, Laps),
    ) -> Vec<Outcome> {
        let (context, claim, recipient) = (self.context, self.claim, self.claim.recipient);
        let memory = &context.shard().responses;
        let mut reserved: Option<ResponseCharge> = None;
        loop {
            let most = (reserved.as_ref()).map_or(self.max_bytes, ResponseCharge::bytes);
            let limit = ReadLimit {
                max_bytes: most.min(memory.max_bytes(recipient)),
                claim: reserved.is_none().then_some(claim),
            };
            let end_on_hangup = async {
                context.hangup().await;
                long_poll.abandon();
                std::future::pending().await
            };
            let laps;
            (outcomes, laps) = read(limit, outcomes).or(end_on_hangup).await;
            context.timeline(|timeline| timeline.lap_all(&laps));
            // Other answers may have taken the room meanwhile.
            let size = self.shrink(&mut outcomes);
            if reserved.is_some() || memory.admits(claim, size) {
                break;
            }
            for fetched in outcomes.iter_mut().flatten() {
                (fetched.records, fetched.aborted) = (Records::default(), Vec::new());
            }
            let hung_up = async {
                context.hangup().await;
                false
            };
            let is_admitted = Box::pin(hung_up.or(memory.room(claim, Need::Answer))).await;
            context.lap(Stage::Queue);
            if !is_admitted {
                long_poll.turn_away();
                break;
            }
            // Or all that have waited would read at once, and most of them in vain.
            reserved = Some(memory.charge(size, recipient.is_proven()));
        }
        let since = long_poll.is_turned_away().then_some(claim.since);
        context.channel.drain.turned_away_since.set(since);
        outcomes
    }

    /// Gives the size of the records that stay.
    fn shrink(&self, outcomes: &mut [Outcome]) -> usize {
        let memory = &self.context.shard().responses;
        let size: usize = outcomes.iter().map(size_of_records).sum();
        let limit = memory.max_bytes(self.claim.recipient);
        if size <= limit
            || size <= TOLERANCE * limit && memory.has_room(self.claim.recipient, Need::Answer)
        {
            return size;
        }
        fit(outcomes.iter_mut().map(|outcome| (outcome, limit)), limit);
        outcomes.iter().map(size_of_records).sum()
    }

    /// Tells the request's timeline which partition it has read most from, and what it has read of each.
    pub fn name_largest(&self, outcomes: &[Outcome], locate: impl Fn(usize) -> Option<Location>) {
        if self.claim.recipient != Recipient::Follower {
            let sizes = outcomes.iter().map(size_of_records).enumerate();
            for (place, size) in sizes.filter(|&(_, size)| size > 0) {
                locate(place).inspect(|&at| self.context.note_moved(at, size));
            }
        }
        let largest = (0..outcomes.len()).max_by_key(|&place| size_of_records(&outcomes[place]));
        let largest = largest.and_then(locate);
        self.context.timeline(|timeline| {
            timeline.partition = largest.map(|location| (location.id.topic, location.id.index));
        });
    }
}
