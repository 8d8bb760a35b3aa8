//! The time that most nodes agree on. One wrong clock would otherwise let a leader's retention
//! delete everything, on every replica. The quorum's leader keeps this, and never stores it.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use crate::ids::{NodeId, Timestamp};

/// What each node's clock said, and when that was heard.
#[derive(Debug, Default)]
pub struct Clocks(BTreeMap<NodeId, (Timestamp, Instant)>);

impl Clocks {
    /// Far more than a heartbeat's delay, and little beside any retention.
    const TOLERANCE_MS: u64 = 60_000;
    const KEPT_FOR: Duration = Duration::from_secs(10);

    pub fn agree(one_ms: Timestamp, other_ms: Timestamp) -> bool {
        one_ms.0.abs_diff(other_ms.0) <= Self::TOLERANCE_MS
    }

    /// Notes a node's clock, and gives the agreed time if there is one.
    pub fn compare(
        &mut self,
        node: NodeId,
        clock_ms: Timestamp,
        voters: usize,
        now: Instant,
    ) -> Option<Timestamp> {
        self.0.insert(node, (clock_ms, now));
        self.0
            .retain(|_, (_, heard)| now - *heard <= Self::KEPT_FOR);
        let at_present = |&(ms, heard): &(Timestamp, Instant)| {
            ms.saturating_add((now - heard).as_millis() as i64)
        };
        let mut times = Vec::from_iter(self.0.values().map(at_present));
        times.sort_unstable();
        let median = times[times.len() / 2];
        let agreeing = times.iter().filter(|&&time| Self::agree(time, median));
        (2 * agreeing.count() > voters.max(times.len())).then_some(median)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_wrong_clock_of_three_decides_nothing() {
        const RIGHT: Timestamp = Timestamp(1_800_000_000_000);
        for wrong in [0, 2 * RIGHT.0, i64::MAX].map(Timestamp) {
            let (mut clocks, now) = (Clocks::default(), Instant::now());
            let mut compare = |node, clock_ms, at| clocks.compare(NodeId(node), clock_ms, 3, at);
            assert_eq!(compare(0, wrong, now), None);
            assert_eq!(compare(1, RIGHT, now), None);
            assert_eq!(compare(2, RIGHT, now), Some(RIGHT));
            let later = now + Duration::from_secs(1);
            assert_eq!(compare(0, wrong, later), Some(RIGHT + 1000));
            assert_eq!(compare(0, wrong, later + Clocks::KEPT_FOR), None);
        }
    }
}
