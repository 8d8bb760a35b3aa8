//! What a core's partitions hold, for monitoring.

use std::time::{Duration, Instant};

use super::Shard;
use crate::batch;
use crate::log::PartitionId;
use crate::runtime;

/// A record's time may have to come from the disk, and clients need that more.
const TIME_FOR_READS: Duration = Duration::from_millis(250);

#[derive(Clone, Copy)]
pub struct Extent {
    pub bytes: u64,
    pub start: i64,
    pub high_watermark: i64,
}

impl Shard {
    /// `None` for a partition that is offline.
    pub async fn extents(&self) -> Vec<(PartitionId, Option<Extent>)> {
        let partitions = self.partitions.borrow().clone();
        let mut extents = Vec::with_capacity(partitions.len());
        for (id, log) in partitions {
            let extent = log.filter(|log| log.check_readable().is_ok()).map(|log| {
                let offsets = log.offsets();
                Extent {
                    bytes: log.size(),
                    start: offsets.start,
                    high_watermark: offsets.high_watermark,
                }
            });
            extents.push((id, extent));
            runtime::yield_if_needed().await;
        }
        extents
    }

    /// The timestamps of the batches that hold these offsets, from the first for as long as
    /// there is time. Other cores' partitions are passed over.
    pub async fn timestamps(
        &self,
        places: &[(PartitionId, i64)],
    ) -> Vec<((PartitionId, i64), i64)> {
        let deadline = Instant::now() + TIME_FOR_READS;
        let mut found = Vec::new();
        for &(id, offset) in places.iter().take_while(|_| Instant::now() < deadline) {
            let log = self.partitions.borrow().get(&id).cloned().flatten();
            if let Some(log) = log
                && let Ok(records) = log.read(offset, 0, true).await
                && let Some((header, _)) = batch::first(&records.into_bytes())
            {
                found.push(((id, offset), header.max_timestamp()));
            }
            runtime::yield_if_needed().await;
        }
        found
    }
}
