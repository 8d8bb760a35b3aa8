//! The metrics of single partitions, for the topics that `skidway.metrics.partitions` names.

use std::collections::BTreeMap;
use std::rc::Rc;

use super::catalogue::*;
use super::cores::Cores;
use super::exposition::Exposition;
use crate::config::BrokerConfig;
use crate::host;
use crate::metadata::Image;
use crate::shard::Shard;
use crate::storage::PartitionId;

/// An item names a topic, or with a `*` at its end, all whose names begin so.
pub fn is_chosen(config: &BrokerConfig, topic: &str) -> bool {
    let mut items = config.metrics_partitions.split(',').map(str::trim);
    items.any(|item| (item.strip_suffix('*')).map_or(item == topic, |it| topic.starts_with(it)))
}

type Figures = [(&'static Metric, Option<i64>); 5];

async fn measure(shard: Rc<Shard>) -> Vec<(PartitionId, Figures)> {
    let (image, mut all) = (shard.image(), Vec::new());
    for (id, partition) in shard.replicas.held() {
        let topic = image.topic_by_id(id.topic);
        let is_chosen = topic.is_some_and(|topic| is_chosen(image.config(), &topic.name));
        if let Some(partition) = partition.filter(|it| is_chosen && it.log.check_readable().is_ok())
        {
            let offsets = partition.offsets();
            let figures = [
                (PARTITION_SIZE, Some(partition.log.size() as i64)),
                (PARTITION_START, Some(offsets.start.0)),
                (PARTITION_END, Some(offsets.end.0)),
                (PARTITION_WATERMARK, Some(offsets.high_watermark.0)),
                (PARTITION_FOLLOWER_LAG, partition.follower_lag()),
            ];
            all.push((id, figures));
        }
        host::yield_if_needed().await;
    }
    all
}

pub fn write(out: &mut Exposition, cores: &Cores, image: &Image) -> Result<(), String> {
    if image.config().metrics_partitions.is_empty() {
        return Ok(());
    }
    let measured = cores.ask(measure)?.into_iter().flatten();
    let in_order = BTreeMap::from_iter(measured.filter_map(|(id, figures)| {
        let topic = image.topic_by_id(id.topic)?;
        Some((
            (&topic.name, id.index),
            (topic, topic.partition(id.index)?, figures),
        ))
    }));
    for ((name, index), (topic, state, figures)) in in_order {
        let leads = state.leader == image.config().node_id;
        let of_leader = |count: usize| leads.then_some(count as i64);
        let of_metadata = [
            (PARTITION_LEADER, Some(leads.into())),
            (PARTITION_REPLICAS, of_leader(state.replication_factor())),
            (PARTITION_IN_SYNC, of_leader(state.isr.len())),
            (PARTITION_MIN_IN_SYNC, of_leader(topic.min_isr(state))),
        ];
        for (metric, value) in figures.into_iter().chain(of_metadata) {
            if let Some(value) = value {
                out.add(metric, &[name, &index], value);
            }
        }
    }
    Ok(())
}
