//! How far each group is behind in each topic.

use std::cmp::Reverse;
use std::sync::Arc;

use foldhash::HashMap;

use super::cores::Cores;
use crate::group::Positions;
use crate::log::PartitionId;
use crate::metadata::Image;
use crate::runtime;
use crate::shard::Extent;

/// A partition, and the first offset in it that a group has yet to read.
type Place = (PartitionId, i64);

pub struct Lag {
    pub group: Arc<str>,
    pub topic: String,
    pub records: i64,
    /// The age of the oldest unread record. `None` if there was no time to look at any.
    pub seconds: Option<f64>,
    /// Partitions that this node has no working replica of.
    pub unmeasured: usize,
}

/// Remembers the timestamps of the last scrape, so that a group that stands still costs no reads.
#[derive(Default)]
pub struct LagMeter(HashMap<Place, i64>);

impl LagMeter {
    pub fn measure(
        &mut self,
        cores: &Cores,
        image: &Image,
        positions: Vec<Positions>,
        extents: &HashMap<PartitionId, Option<Extent>>,
    ) -> Result<Vec<Lag>, String> {
        let mut lags: Vec<_> = (positions.into_iter())
            .filter_map(|positions| count_records(image, positions, extents))
            .collect();
        lags.sort_by(|(a, _), (b, _)| (&a.group, &a.topic).cmp(&(&b.group, &b.topic)));

        // Each group's worst partition of each topic comes before anyone's second worst.
        let known = std::mem::take(&mut self.0);
        let mut unknown = Vec::new();
        for (rank, place) in lags.iter().flat_map(|lag| lag.1.iter().enumerate()) {
            match known.get(place) {
                Some(&timestamp) => self.0.extend([(*place, timestamp)]),
                None => unknown.push((rank, *place)),
            }
        }
        unknown.sort_unstable();
        unknown.dedup();
        let unknown: Arc<[Place]> = unknown.into_iter().map(|(_, place)| place).collect();
        let found = cores.ask(move |shard| async move { shard.timestamps(&unknown).await })?;
        self.0.extend(found.into_iter().flatten());

        let now_ms = runtime::now_ms();
        let with_age = |(lag, behind): (Lag, Vec<Place>)| {
            let timestamps = behind.iter().filter_map(|place| self.0.get(place));
            let oldest = timestamps.filter(|&&timestamp| timestamp >= 0).min();
            let age = oldest.map(|oldest| (now_ms - oldest).max(0) as f64 / 1e3);
            let seconds = age.or(behind.is_empty().then_some(0.0));
            Lag { seconds, ..lag }
        };
        Ok(lags.into_iter().map(with_age).collect())
    }
}

/// Also gives the places where the group is behind, the worst first.
fn count_records(
    image: &Image,
    positions: Positions,
    extents: &HashMap<PartitionId, Option<Extent>>,
) -> Option<(Lag, Vec<Place>)> {
    let topic = image.topic(&positions.topic)?.id;
    let (mut behind, mut unmeasured) = (Vec::new(), 0);
    for (index, committed) in positions.offsets {
        let id = PartitionId { topic, index };
        match extents.get(&id) {
            // A negative offset is how a client commits none.
            _ if committed < 0 => {}
            Some(Some(extent)) => {
                let next = committed.max(extent.start);
                let records = extent.high_watermark - next;
                behind.extend((records > 0).then_some((records, (id, next))));
            }
            _ => unmeasured += 1,
        }
    }
    behind.sort_unstable_by_key(|&(records, _)| Reverse(records));
    let lag = Lag {
        group: positions.group,
        topic: positions.topic,
        records: behind.iter().map(|(records, _)| records).sum(),
        seconds: None,
        unmeasured,
    };
    Some((lag, behind.into_iter().map(|(_, place)| place).collect()))
}
