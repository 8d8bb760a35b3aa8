//! Shows a disk that hangs. Requests that wait for one never end, so no histogram counts them.

use std::time::{Duration, Instant};

use super::catalogue::DISK_STALL;
use super::cores::Cores;
use super::exposition::Exposition;
use crate::host;
use crate::host::hash::HashMap;
use crate::ids::Offset;
use crate::storage::PartitionId;

/// A partition with records that wait for a sync, and where its synced records end.
type Wait = (PartitionId, Offset);

/// When a scrape first saw each wait. Comparing scrapes costs the produce path nothing.
#[derive(Default)]
pub struct StallMeter(HashMap<Wait, Instant>);

impl StallMeter {
    pub fn write(&mut self, out: &mut Exposition, cores: &Cores) -> Result<(), String> {
        let waits = cores.ask(|shard| async move {
            let partitions = shard.replicas.partitions().into_iter();
            Vec::from_iter(partitions.filter_map(|it| Some((it.log.id, it.pending_sync()?))))
        })?;
        let longest = self.longest(waits.concat(), host::now());
        out.add(DISK_STALL, &[], longest.as_secs_f64());
        Ok(())
    }

    fn longest(&mut self, waits: Vec<Wait>, now: Instant) -> Duration {
        let since = |wait| (wait, self.0.get(&wait).copied().unwrap_or(now));
        self.0 = waits.into_iter().map(since).collect();
        now - self.0.values().copied().min().unwrap_or(now)
    }
}

#[test]
fn only_a_partition_whose_syncs_get_no_further_counts() {
    let (mut meter, start) = (StallMeter::default(), Instant::now());
    let mut scrape = |second, waits: &[(i32, i64)]| {
        let topic = uuid::Uuid::nil();
        let wait = |&(index, synced)| (PartitionId { topic, index }, Offset(synced));
        let now = start + Duration::from_secs(second);
        (meter.longest(waits.iter().map(wait).collect(), now)).as_secs()
    };
    assert_eq!(scrape(0, &[(0, 5)]), 0);
    assert_eq!(scrape(15, &[(0, 9), (1, 5)]), 0);
    assert_eq!(scrape(30, &[(0, 12), (1, 5)]), 15);
    assert_eq!(scrape(45, &[(0, 12), (1, 5)]), 30);
    assert_eq!(scrape(60, &[]), 0);
    assert_eq!(scrape(75, &[(1, 5)]), 0);
}
