//! Where the newest records begin.
//!
//! Counting back from the end would not do: compaction, markers and aborted transactions leave
//! offsets without a record. So the ends of the partitions are read, further back until there are enough.

use std::collections::{BTreeMap, BinaryHeap};
use std::ops::ControlFlow;

use anyhow::Result;

use crate::ids::{Offset, Timestamp};
use crate::tools::client::{self, Cluster, Consumer, OffsetSpec, Offsets, TopicPartition};

/// Each partition's last records, oldest first.
type Tails = BTreeMap<TopicPartition, Vec<(Timestamp, Offset)>>;

/// The offsets from which there are `count` records before `ends`, in all partitions together.
pub fn starts(cluster: &mut Cluster, ends: &Offsets, count: usize) -> Result<Offsets> {
    let partitions = Vec::from_iter(ends.keys().cloned());
    let earliest = cluster.list_offsets(&partitions, OffsetSpec::Earliest)?;
    let mut tails = Tails::new();
    // Of each partition that may have more to give, how far back it has been read.
    let mut reached = ends.clone();
    let mut step = i64::try_from(count).unwrap_or(i64::MAX);
    loop {
        reached.retain(|partition, offset| {
            *offset > earliest[partition] && tails.get(partition).map_or(0, Vec::len) < count
        });
        if reached.is_empty() {
            return Ok(newest(tails, ends.clone(), count));
        }
        let stops = reached.clone();
        for (partition, offset) in &mut reached {
            *offset = offset.saturating_sub(step).max(earliest[partition]);
        }
        for (partition, mut older) in read(cluster, Consumer::new(reached.clone(), stops))? {
            let tail = tails.entry(partition).or_default();
            older.drain(..(older.len() + tail.len()).saturating_sub(count));
            tail.splice(..0, older);
        }
        step = step.saturating_mul(2);
    }
}

fn read(cluster: &mut Cluster, mut consumer: Consumer) -> client::Result<Tails> {
    let mut found = Tails::new();
    while !consumer.is_finished() {
        if !consumer.has_fetched() {
            consumer.fetch(cluster)?;
        }
        consumer.visit_batch(|partition, _, record| {
            let tail = found.entry(partition.clone()).or_default();
            tail.push((record.timestamp, record.offset));
            client::Result::Ok(ControlFlow::Continue(()))
        })?;
    }
    Ok(found)
}

/// Takes one record at a time from the end of the partition whose last is the newest.
fn newest(tails: Tails, mut starts: Offsets, count: usize) -> Offsets {
    let last = |partition, index: usize| {
        let (timestamp, offset) = tails[partition][index.checked_sub(1)?];
        Some((timestamp, offset, partition, index - 1))
    };
    let lasts = tails.iter().filter_map(|(it, tail)| last(it, tail.len()));
    let mut heap = BinaryHeap::from_iter(lasts);
    for _ in 0..count {
        let Some((_, offset, partition, index)) = heap.pop() else {
            break;
        };
        starts.insert(partition.clone(), offset);
        heap.extend(last(partition, index));
    }
    starts
}
