//! When the scrubber reads, where and how fast. No I/O.
//!
//! A pass begins every half period and ends within that half. So however a byte's turn shifts from
//! one pass to the next, it is read at least once in each period.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::ids::{Offset, Timestamp};
use crate::storage::PartitionId;

/// In bytes a second. A small node is soon done, and then does nothing.
pub const LEAST_RATE: u64 = 1 << 20;
/// The part of the period that a pass aims to take, which leaves a tenth of its time to spare.
const PASS: f64 = 0.45;
/// A pass that is late goes at most this many times as fast, since producers come first.
const CATCHING_UP: f64 = 2.0;

/// All of it is stored, so that a pass goes on after a restart.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Schedule {
    /// When the last whole pass began, or until there has been one, when the scrubber first ran.
    pub scrubbed_since_ms: Timestamp,
    began_ms: Option<Timestamp>,
    /// While a pass is under way.
    next: Option<Place>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Place {
    topic: Uuid,
    index: i32,
    pub offset: Offset,
    /// The log's end when its turn began. It may grow faster than it is read.
    pub end: Option<Offset>,
}

impl Place {
    pub fn id(&self) -> PartitionId {
        let (topic, index) = (self.topic, self.index);
        PartitionId { topic, index }
    }

    fn start_of(PartitionId { topic, index }: PartitionId) -> Self {
        Self {
            topic,
            index,
            ..Self::default()
        }
    }

    /// Where the turn of a partition at or after this place goes on.
    pub fn within(self, id: PartitionId) -> Self {
        if self.id() == id {
            self
        } else {
            Self::start_of(id)
        }
    }

    pub fn after_partition(self) -> Self {
        Self {
            index: self.index.saturating_add(1),
            ..Self::start_of(self.id())
        }
    }
}

impl Schedule {
    pub fn new(now_ms: Timestamp) -> Self {
        Self {
            scrubbed_since_ms: now_ms,
            began_ms: None,
            next: None,
        }
    }

    /// Where to read next, or else how long it is until the next pass.
    pub fn next(&mut self, now_ms: Timestamp, period: Duration) -> Result<Place, Duration> {
        // A clock that was ahead must not put the next pass off.
        self.began_ms = self.began_ms.map(|began| began.min(now_ms));
        self.scrubbed_since_ms = self.scrubbed_since_ms.min(now_ms);
        if let Some(next) = self.next {
            return Ok(next);
        }
        match (period / 2).saturating_sub(self.elapsed(now_ms)) {
            Duration::ZERO => {
                self.began_ms = Some(now_ms);
                Ok(*self.next.insert(Place::default()))
            }
            wait => Err(wait),
        }
    }

    fn elapsed(&self, now_ms: Timestamp) -> Duration {
        let since = |began| Duration::from_millis(now_ms.since(began).max(0) as u64);
        self.began_ms.map_or(Duration::MAX, since)
    }

    /// In bytes a second, with `left` of the node's `total` bytes to go.
    pub fn rate(&self, total: u64, left: u64, now_ms: Timestamp, period: Duration) -> u64 {
        let length = period.as_secs_f64() * PASS;
        let time_left = (length - self.elapsed(now_ms).as_secs_f64()).max(f64::EPSILON);
        let usual = total as f64 / length;
        let rate = (left as f64 / time_left).clamp(usual, usual * CATCHING_UP);
        (rate as u64).max(LEAST_RATE)
    }

    pub fn advance(&mut self, next: Place) {
        self.next = Some(next);
    }

    pub fn finish(&mut self) {
        self.next = None;
        self.scrubbed_since_ms = self.began_ms.unwrap_or(self.scrubbed_since_ms);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOUR_MS: i64 = 3_600_000;
    const PERIOD: Duration = Duration::from_secs(14 * 24 * 3600);
    const SEGMENT: u64 = 1 << 30;

    /// Runs a node of this many segments for ten periods. Each day it is down for some hours, and
    /// loses the segment in hand. Gives the oldest that a reading got, and the highest rate.
    fn run(segments: u64, hours_down: i64) -> (Duration, u64) {
        let (mut schedule, mut now) = (Schedule::new(Timestamp(0)), Timestamp(0));
        let (mut read_at, mut oldest, mut fastest) = (vec![now; segments as usize], 0, 0);
        while now.0 < 10 * PERIOD.as_millis() as i64 {
            let stop = Timestamp((now.0 / (24 * HOUR_MS) * 24 + 24 - hours_down) * HOUR_MS);
            while now < stop {
                let place = match schedule.next(now, PERIOD) {
                    Ok(place) => place,
                    Err(wait) => {
                        now = stop.min(now + wait.as_millis() as i64);
                        continue;
                    }
                };
                let left = (segments - place.index as u64) * SEGMENT;
                let rate = schedule.rate(segments * SEGMENT, left, now, PERIOD);
                (now, fastest) = (now + (SEGMENT * 1000 / rate) as i64, fastest.max(rate));
                if now < stop {
                    read_at[place.index as usize] = now;
                    schedule.advance(place.after_partition());
                    oldest = oldest.max(now.since(schedule.scrubbed_since_ms));
                    if left == SEGMENT {
                        schedule.finish();
                        assert!(read_at.iter().all(|&at| at >= schedule.scrubbed_since_ms));
                    }
                }
            }
            now = now.max(stop + hours_down * HOUR_MS);
            schedule = serde_json::from_str(&serde_json::to_string(&schedule).unwrap()).unwrap();
        }
        oldest = oldest.max(now.since(schedule.scrubbed_since_ms));
        (Duration::from_millis(oldest as u64), fastest >> 20)
    }

    #[test]
    fn a_node_that_is_restarted_daily_reads_everything_within_each_period() {
        for (segments, hours_down, most_mib) in [(3, 1, 1), (4096, 0, 8), (4096, 4, 15)] {
            let (oldest, fastest) = run(segments, hours_down);
            assert!(
                oldest < PERIOD && fastest <= most_mib,
                "{oldest:?} {fastest}"
            );
        }
    }

    #[test]
    fn a_node_that_is_mostly_down_is_late_rather_than_hasty() {
        let (oldest, fastest) = run(4096, 20);
        assert!(oldest > PERIOD && oldest < 5 * PERIOD, "{oldest:?}");
        assert_eq!(fastest, 15);
    }

    #[test]
    fn a_clock_that_was_ahead_delays_no_pass_by_more_than_its_half_period() {
        let mut schedule = Schedule::new(Timestamp(i64::MAX / 2));
        schedule.next(Timestamp(i64::MAX / 2), PERIOD).unwrap();
        schedule.finish();
        assert_eq!(schedule.next(Timestamp(0), PERIOD), Err(PERIOD / 2));
        assert!(schedule.next(Timestamp(7 * 24 * HOUR_MS), PERIOD).is_ok());
    }
}
