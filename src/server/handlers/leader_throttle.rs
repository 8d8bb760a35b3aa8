//! Holds what a leader sends to followers that are out of sync to `leader.replication.throttled.rate`.

use std::time::Instant;

use crate::config::LEADER_THROTTLE;
use crate::host;
use crate::ids::NodeId;
use crate::metadata::Topic;
use crate::partition::Wanted;
use crate::protocol::ErrorCode;
use crate::server::Context;
use crate::shard::Location;

const REPLICAS: &str = "leader.replication.throttled.replicas";

/// The places, in one follower's fetch, of the partitions that are throttled.
#[derive(Default)]
pub struct Throttled(Vec<usize>);

impl Throttled {
    pub fn note(
        &mut self,
        context: &Context,
        slot: usize,
        topic: &Topic,
        index: i32,
        follower: NodeId,
    ) {
        if (topic.partition(index)).is_some_and(|state| !state.isr.contains(&follower))
            && topic.throttles(REPLICAS, index, context.config().node_id)
        {
            self.0.push(slot);
        }
    }

    /// Cuts down what they may get. If that is nothing, the fetch ends when they may get more.
    pub fn limit(
        &self,
        context: &Context,
        partitions: &mut [(Result<Location, ErrorCode>, Wanted)],
        deadline: &mut Instant,
    ) {
        let Some(rate) = self.rate(context) else {
            return;
        };
        let now = host::now();
        let rest = context.channel.server.leader_throttle.charge(0, rate, now);
        for &slot in &self.0 {
            let (_, wanted) = &mut partitions[slot];
            wanted.max_bytes = wanted.max_bytes.min(rate as usize / self.0.len());
            wanted.is_held_back = !rest.is_zero();
        }
        if !rest.is_zero() {
            *deadline = now + rest.min(deadline.saturating_duration_since(now));
        }
    }

    pub fn slots(&self) -> &[usize] {
        &self.0
    }

    /// Counts the bytes that each was sent.
    pub fn charge(&self, context: &Context, sizes: impl Iterator<Item = usize>) {
        if let Some(rate) = self.rate(context) {
            (context.channel.server.leader_throttle).charge(sizes.sum(), rate, host::now());
        }
    }

    #[inline]
    fn rate(&self, context: &Context) -> Option<u64> {
        self.0.first()?;
        context.image().throttle_rate(LEADER_THROTTLE)
    }
}
