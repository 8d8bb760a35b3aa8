//! The metrics of topics, and of partitions in trouble.

use std::collections::BTreeMap;
use std::sync::Arc;

use uuid::Uuid;

use super::catalogue::*;
use super::cores::Cores;
use super::exposition::Exposition;
use crate::ids::NodeId;
use crate::metadata::{self, Image, PartitionState};

/// The counts of deleted topics are kept until there are more than this many.
const MAX_DELETED_NAMES: usize = 100_000;

#[derive(Default)]
struct Totals {
    partitions: usize,
    bytes: u64,
}

pub fn write(out: &mut Exposition, cores: &Cores, image: &Image) -> Result<(), String> {
    let node = image.config().node_id;
    let held = cores.ask(|shard| async move {
        let unopened = shard.replicas.unopened();
        (unopened, shard.replicas.extents().await)
    })?;
    let (unopened, extents): (Vec<_>, Vec<_>) = held.into_iter().unzip();
    let unopened = unopened.concat();
    let mut topics = BTreeMap::<&str, Totals>::new();
    let (mut offline, mut damaged, mut differing, mut leaderless) = (0, 0, 0, 0);
    for (id, extent) in extents.into_iter().flatten() {
        let Some(topic) = image.topic_by_id(id.topic) else {
            continue;
        };
        let totals = topics.entry(&topic.name).or_default();
        if let Some(extent) = extent {
            totals.partitions += 1;
            totals.bytes += extent.bytes;
            damaged += usize::from(extent.is_damaged);
            differing += usize::from(extent.differs);
        } else {
            offline += 1;
            // A node alone stays the leader in name.
            let state = topic.partition(id.index);
            leaderless += usize::from(state.is_some_and(|state| state.leader == node));
        }
    }
    // A part of a topic's sum would pass for the whole.
    for topic in unopened.iter().filter_map(|id| image.topic_by_id(id.topic)) {
        topics.remove(&*topic.name);
    }
    for (name, totals) in &topics {
        out.add(TOPIC_PARTITIONS, &[name], totals.partitions);
        out.add(TOPIC_SIZE, &[name], totals.bytes);
    }

    let (mut lost, mut under_replicated, mut under_minimum) = (0, 0, 0);
    for topic in image.topics() {
        for state in &topic.partitions {
            if state.leader == NodeId::NONE {
                leaderless += 1;
                lost += usize::from(state.awaits_operator());
            } else if state.leader == node {
                // As in Kafka, a replica that a move is still filling is not missed.
                under_replicated += usize::from(state.isr.len() < state.replication_factor());
                under_minimum += usize::from(state.isr.len() < topic.min_isr(state));
            }
        }
    }
    out.add(UNOPENED, &[], unopened.len());
    out.add(OFFLINE, &[], offline);
    out.add(DAMAGED, &[], damaged);
    out.add(DIFFERING, &[], differing);
    out.add(LEADERLESS, &[], leaderless);
    out.add(LOST, &[], lost);
    out.add(UNDER_REPLICATED, &[], under_replicated);
    out.add(UNDER_MIN_ISR, &[], under_minimum);
    Ok(())
}

/// The records appended under each topic's name. The cores count by id, and a name that is
/// deleted and created again is the same series, which must not fall.
#[derive(Default)]
pub struct RecordCounts(BTreeMap<Arc<str>, Count>);

#[derive(Default)]
struct Count {
    topic: Uuid,
    current: u64,
    of_earlier_topics: u64,
}

impl RecordCounts {
    pub fn write(
        &mut self,
        out: &mut Exposition,
        cores: &Cores,
        image: &Image,
    ) -> Result<(), String> {
        let node = image.config().node_id;
        let counted = cores.ask(|shard| async move {
            // Newer than any topic that this core has a log of.
            let image = shard.replicas.applied();
            (shard.topic_records).read(|id| image.topic_by_id(id).is_some())
        })?;
        for topic in (image.topics()).filter(|topic| !metadata::is_internal(&topic.name)) {
            let records: u64 = counted.iter().filter_map(|core| core.get(&topic.id)).sum();
            let is_held = |state: &PartitionState| state.replicas.contains(&node);
            if records == 0 && !topic.partitions.iter().any(is_held) {
                continue;
            }
            let count = self.0.entry(topic.name.clone()).or_default();
            if std::mem::replace(&mut count.topic, topic.id) != topic.id {
                count.of_earlier_topics += std::mem::take(&mut count.current);
            }
            // The cores may have forgotten a topic that is being deleted.
            count.current = count.current.max(records);
        }
        let mut deleted = 0;
        for (name, count) in &self.0 {
            let records = count.of_earlier_topics + count.current;
            match image.topic(name) {
                Some(_) => out.add(TOPIC_RECORDS, &[name], records),
                None => deleted += 1,
            }
        }
        if deleted > MAX_DELETED_NAMES {
            self.0.retain(|name, _| image.topic(name).is_some());
        }
        Ok(())
    }
}
