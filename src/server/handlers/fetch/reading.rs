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
use crate::shard::{Class, Location, Need, Recipient, ResponseCharge};

/// While wide requests wait for memory, a fetch must not sit on it.
const CROWDED_MAX_WAIT_MS: i32 = 100;
/// What was read is not thrown away unless its limit has since shrunk by more than this factor.
const TOLERANCE: usize = 4;

pub struct Reading<'a> {
    context: &'a Context,
    recipient: Recipient,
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
        Self {
            context,
            recipient,
            min_bytes: (request.min_bytes.max(0) as usize).min(max_bytes.max(1)),
            max_bytes,
            deadline: now + Duration::from_millis(max_wait_ms as u64),
        }
    }

    pub fn long_poll(&self) -> Arc<LongPoll> {
        LongPoll::new(self.context.shard().cores(), self.min_bytes, self.deadline)
    }

    /// An answer waits for its client on this core, whichever cores have read it. If there is no room
    /// for it, `read` is called again once there is. It is given the outcomes so far, without records.
    pub async fn within_memory(
        &self,
        long_poll: &LongPoll,
        mut outcomes: Vec<Outcome>,
        mut read: impl AsyncFnMut(ReadLimit, Vec<Outcome>) -> (Vec<Outcome>, Laps),
    ) -> Vec<Outcome> {
        let (context, recipient) = (self.context, self.recipient);
        let memory = &context.shard().responses;
        let mut reserved: Option<ResponseCharge> = None;
        loop {
            let most = (reserved.as_ref()).map_or(self.max_bytes, ResponseCharge::bytes);
            let limit = ReadLimit {
                max_bytes: most.min(memory.max_bytes(recipient)),
                recipient: reserved.is_none().then_some(recipient),
            };
            let end_on_hangup = async {
                context.hangup().await;
                long_poll.end();
                std::future::pending().await
            };
            let laps;
            (outcomes, laps) = read(limit, outcomes).or(end_on_hangup).await;
            context.timeline(|timeline| timeline.lap_all(&laps));
            // Other answers may have taken the room meanwhile.
            let size = self.shrink(&mut outcomes);
            if reserved.is_some() || memory.admits(recipient, size) {
                return outcomes;
            }
            for fetched in outcomes.iter_mut().flatten() {
                (fetched.records, fetched.aborted) = (Records::default(), Vec::new());
            }
            context
                .hangup()
                .or(memory.room(recipient, Need::Answer))
                .await;
            context.lap(Stage::Queue);
            if context.channel.has_hung_up.get() {
                return outcomes;
            }
            // Or all that have waited would read at once, and most of them in vain.
            reserved = Some(memory.charge(size, recipient.is_proven()));
        }
    }

    /// Gives the size of the records that stay.
    fn shrink(&self, outcomes: &mut [Outcome]) -> usize {
        let memory = &self.context.shard().responses;
        let size: usize = outcomes.iter().map(size_of_records).sum();
        let limit = memory.max_bytes(self.recipient);
        if size <= limit
            || size <= TOLERANCE * limit && memory.has_room(self.recipient, Need::Answer)
        {
            return size;
        }
        fit(outcomes.iter_mut().map(|outcome| (outcome, limit)), limit);
        outcomes.iter().map(size_of_records).sum()
    }

    /// Tells the request's timeline which partition it has read most from.
    pub fn name_largest(&self, outcomes: &[Outcome], locate: impl Fn(usize) -> Option<Location>) {
        let largest = (0..outcomes.len()).max_by_key(|&place| size_of_records(&outcomes[place]));
        let largest = largest.and_then(locate);
        self.context.timeline(|timeline| {
            timeline.partition = largest.map(|location| (location.id.topic, location.id.index));
        });
    }
}
