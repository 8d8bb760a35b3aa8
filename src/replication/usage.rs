//! Measures what a core's replicas hold and how fast they grow, for the balancer.

use std::rc::Rc;
use std::time::Duration;

use futures_lite::FutureExt;

use crate::controller::Controller;
use crate::host;
use crate::host::hash::HashMap;
use crate::metadata::balance::{Disk, LoadMeter, NodeUsage};
use crate::partition::ReplicaManager;
use crate::storage::PartitionId;

const INTERVAL: Duration = Duration::from_secs(5);
/// Each this many replicas lengthen the interval by [`INTERVAL`], so that idle ones cost little.
const REPLICAS_PER_STEP: usize = 1000;
const MOST_STEPS: usize = 12;

pub async fn measure(replicas: Rc<ReplicaManager>, controller: Controller) {
    let mut meters = HashMap::<PartitionId, LoadMeter>::default();
    while !replicas.is_stopping() {
        let reserve = replicas.config.disk_reserve_bytes;
        let disk = replicas.store.measure_space().await.ok().map(|space| Disk {
            total: space.total,
            available: space.available.saturating_sub(reserve),
        });
        let mut usage = NodeUsage {
            disk,
            ..NodeUsage::default()
        };
        let (before, image) = (std::mem::take(&mut meters), replicas.applied());
        for (id, partition) in replicas.held() {
            let state = (image.topic_by_id(id.topic)).and_then(|topic| topic.partition(id.index));
            // Catching up is no load.
            let is_in_sync =
                state.is_some_and(|state| state.isr.contains(&replicas.config.node_id));
            if let Some(partition) = partition.filter(|_| is_in_sync) {
                let (now, offsets, bytes) =
                    (host::now(), partition.offsets(), partition.log.size());
                let watermark = offsets.high_watermark;
                let mut meter =
                    (before.get(&id).copied()).unwrap_or(LoadMeter::new(now, watermark));
                let records = offsets.end.since(offsets.start).max(1);
                meter.note(now, watermark, bytes as f64 / records as f64);
                meters.insert(id, meter);
                if bytes > 0 {
                    (usage.topics.entry(id.topic).or_default()).push(meter.usage(id.index, bytes));
                }
            }
            host::yield_if_needed().await;
        }
        drop((before, image));
        controller.note_usage(replicas.core, replicas.cores, usage);
        let steps = (1 + replicas.count() / REPLICAS_PER_STEP).min(MOST_STEPS) as u32;
        let stopped = async {
            while !replicas.is_stopping() {
                replicas.changed_since(replicas.version()).await;
            }
        };
        host::sleep(INTERVAL * steps).or(stopped).await;
    }
}
