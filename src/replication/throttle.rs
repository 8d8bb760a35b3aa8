//! Limits how fast a node copies, or sends, the replicas that a reassignment has marked as throttled,
//! and how fast it copies those of planned moves.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use super::backoff::LAST_RETRY;
use super::partition::Partition;
use super::session::Session;
use crate::config::FOLLOWER_THROTTLE;
use crate::host::side::lock;
use crate::ids::Offset;
use crate::metadata::Image;

/// How soon a replica that has to wait for another's filling asks again.
const TURN: Duration = Duration::from_millis(10);

/// What a node's fetchers share.
#[derive(Default)]
pub struct FollowerThrottles {
    /// For `follower.replication.throttled.replicas`.
    marked: Throttle,
    planned: Throttle,
}

/// A throttled partition's rates, in the order of the fields of [`FollowerThrottles`].
fn rates(partition: &Partition, image: &Image) -> [Option<u64>; 2] {
    let followed = &partition.followed;
    let marked = (followed.is_throttled).then(|| image.throttle_rate(FOLLOWER_THROTTLE));
    [
        marked.flatten(),
        followed.planned.map(|planned| image.throttle_of(planned)),
    ]
}

impl FollowerThrottles {
    fn rest(&self, partition: &mut Partition, image: &Image, bytes: [usize; 2], now: Instant) {
        let [marked, planned] = rates(partition, image);
        let marked = marked.map(|rate| self.marked.charge(bytes[0], rate, now));
        let planned = planned.map(|rate| self.planned.charge(bytes[1], rate, now));
        let rest = marked.max(planned.filter(|_| !partition.filling.is_close()));
        let rest = rest.filter(|rest| !rest.is_zero());
        partition.backoff.until = rest.map(|rest| now + rest.min(LAST_RETRY));
    }

    /// Lets the partitions that are ahead of their rate rest. Of those that are being filled, only
    /// one is fetched at a time, so that an answer stays small. Gives the end of the first rest,
    /// whatever its cause.
    pub(super) fn rest_those_ahead(
        &self,
        session: &mut Session,
        image: impl Fn() -> Arc<Image>,
        now: Instant,
    ) -> Option<Instant> {
        let (mut first, mut filling) = (None, Vec::new());
        session.for_each_active(|place, partition| {
            if partition.is_throttled() && partition.is_due() {
                self.rest(partition, &image(), [0; 2], now);
                if partition.followed.planned.is_some()
                    && partition.is_due()
                    && !partition.filling.is_close()
                {
                    filling.push((!partition.filling.has_begun(), place));
                }
            }
            first = first.into_iter().chain(partition.backoff.until).min();
        });
        filling.sort_unstable();
        for &(_, place) in filling.iter().skip(1) {
            session.partition(place).backoff.until = Some(now + TURN);
            first = first.into_iter().chain([now + TURN]).min();
        }
        first
    }

    /// The most that one fetch may bring of a throttled partition.
    pub(super) fn fetch_bytes(partition: &Partition, image: &Image) -> u64 {
        let [marked, planned] = rates(partition, image);
        let planned = planned.map(|rate| partition.filling.fetch_bytes(rate));
        marked.into_iter().chain(planned).min().unwrap_or(u64::MAX)
    }

    /// Counts an answer that a throttled partition has taken in. It rests at once, so that the next
    /// fetch does not wait for its sync.
    pub(super) fn charge(
        &self,
        partition: &mut Partition,
        image: &Image,
        (bytes, watermark): (usize, Offset),
        now: Instant,
    ) {
        let copied = (
            partition.fetched_from,
            partition.followed.partition.offsets().end,
        );
        let backlog = partition.filling.note(bytes, copied, watermark);
        self.rest(partition, image, [bytes, backlog], now);
    }
}

/// Shared by the cores. Only fetches for throttled replicas touch it.
#[derive(Default)]
pub struct Throttle(Mutex<Debt>);

/// Bytes that were copied ahead of the rate. Counting those rather than time lets a new rate apply
/// at once.
#[derive(Default)]
struct Debt {
    bytes: f64,
    as_of: Option<Instant>,
}

impl Throttle {
    /// Counts `bytes` as copied, and says how long it is until more may be, at `rate` a second.
    pub fn charge(&self, bytes: usize, rate: u64, now: Instant) -> Duration {
        let mut debt = lock(&self.0);
        let rate = rate.max(1) as f64;
        let elapsed = now.saturating_duration_since(debt.as_of.unwrap_or(now));
        debt.bytes = (debt.bytes - elapsed.as_secs_f64() * rate).max(0.0) + bytes as f64;
        debt.as_of = debt.as_of.max(Some(now));
        Duration::from_secs_f64(debt.bytes / rate)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bytes_are_repaid_at_the_present_rate_and_idle_time_is_not_saved_up() {
        let (throttle, start) = (Throttle::default(), Instant::now());
        let wait = |bytes, rate, second| {
            let now = start + Duration::from_secs(second);
            throttle.charge(bytes, rate, now).as_secs()
        };
        assert_eq!(wait(1000, 100, 60), 10);
        assert_eq!(wait(0, 100, 64), 6);
        assert_eq!(wait(0, 300, 64), 2);
        assert_eq!(wait(0, 300, 67), 0);
    }
}
