//! Reading records from chosen partitions.

use std::collections::VecDeque;
use std::ops::ControlFlow;
use std::slice;

use bytes::Bytes;

use super::isolation::without_aborted;
use super::partitions::by_topic;
use super::{Cluster, Error, OffsetSpec, Offsets, Result, TopicPartition, check_code};
use crate::batch::{self, Header, Record, Records};
use crate::ids::{Offset, Timestamp};
use crate::protocol::ErrorCode;
use crate::protocol::messages::{FetchPartition, FetchRequest, FetchTopic};

const FETCH_BYTES_MAX: i32 = 32 << 20;
const PARTITION_BYTES_MAX: i32 = 1 << 20;
const IDLE_WAIT_MS: i32 = 250;

/// A position that was outside its partition, and where it was moved.
pub struct OffsetReset {
    pub partition: TopicPartition,
    pub from: Offset,
    pub to: Offset,
}

/// Reads at the isolation level of its [`Cluster`], and skips transaction markers.
#[derive(Default)]
pub struct Consumer {
    /// The offset of the next record to hand out.
    positions: Offsets,
    /// Where reading stops, for those partitions in which it does.
    ends: Offsets,
    fetched: VecDeque<(TopicPartition, Bytes)>,
    /// While there is a backlog, no fetch waits on a broker that has none.
    busy: bool,
    fetch_count: usize,
}

impl Consumer {
    pub fn new(positions: Offsets, ends: Offsets) -> Self {
        Self {
            positions,
            ends,
            ..Self::default()
        }
    }

    pub fn positions(&self) -> &Offsets {
        &self.positions
    }

    /// Starts on one more partition, unless it is being read already.
    pub fn add(&mut self, partition: TopicPartition, offset: Offset) {
        self.positions.entry(partition).or_insert(offset);
    }

    pub fn stop_at(&mut self, ends: Offsets) {
        self.ends = ends;
    }

    /// Stops reading the other partitions.
    pub fn retain(&mut self, keeps: impl Fn(&TopicPartition) -> bool) {
        self.positions.retain(|partition, _| keeps(partition));
    }

    /// Whether every partition has reached the end that it was given.
    pub fn is_finished(&self) -> bool {
        self.unfinished().next().is_none()
    }

    pub fn has_fetched(&self) -> bool {
        !self.fetched.is_empty()
    }

    /// Asks for more, waiting briefly if there is none. Call it when nothing fetched is left.
    /// An unknown topic is not waited for, since only the caller can tell whether it was deleted.
    pub fn fetch(&mut self, cluster: &mut Cluster) -> Result<Vec<OffsetReset>> {
        let wait_ms = if self.busy { 0 } else { IDLE_WAIT_MS };
        let mut wanted: Vec<_> = self.unfinished().collect();
        if wanted.is_empty() {
            std::thread::sleep(std::time::Duration::from_millis(wait_ms as u64));
        } else {
            // A broker fills partitions in order, so each must have its turn at the front.
            let front = self.fetch_count % wanted.len();
            wanted.rotate_left(front);
        }
        let attempt = |cluster: &mut _| match fetch(cluster, &wanted, wait_ms, PARTITION_BYTES_MAX)
        {
            Err(error) if error.is_unknown_topic() => Ok(Err(error)),
            answers => answers.map(Ok),
        };
        let answers = cluster.retry(attempt)??;
        self.fetch_count += 1;
        let mut resets = Vec::new();
        for (partition, batches) in answers {
            let Some(position) = self.positions.get_mut(&partition) else {
                continue;
            };
            if let Some(batches) = batches {
                self.fetched
                    .extend(batch::split(batches).map(|batch| (partition.clone(), batch)));
                continue;
            }
            let one = slice::from_ref(&partition);
            let earliest = cluster.list_offsets(one, OffsetSpec::Earliest)?[&partition];
            let latest = cluster.list_offsets(one, OffsetSpec::Latest)?[&partition];
            let to = (*position).min(latest).max(earliest);
            // A log that was cut short will not reach the end that we were waiting for.
            self.ends
                .entry(partition.clone())
                .and_modify(|end| *end = latest.min(*end));
            resets.push(OffsetReset {
                partition,
                from: std::mem::replace(position, to),
                to,
            });
        }
        self.busy = self.has_fetched();
        Ok(resets)
    }

    /// Hands the records of the next fetched batch to `visit`. The position moves past each
    /// record that `visit` takes without an error, also the one on which it breaks.
    pub fn visit_batch<E: From<Error>>(
        &mut self,
        mut visit: impl FnMut(
            &TopicPartition,
            &Header,
            &Record,
        ) -> std::result::Result<ControlFlow<()>, E>,
    ) -> std::result::Result<(), E> {
        let Some((partition, batch)) = self.fetched.pop_front() else {
            return Ok(());
        };
        let end = self.ends.get(&partition).copied().unwrap_or(Offset::MAX);
        let Some(position) = self.positions.get_mut(&partition) else {
            return Ok(());
        };
        let start = *position;
        let damaged = |cause: &dyn std::fmt::Display| Error::Damaged {
            partition: partition.clone(),
            offset: start,
            cause: cause.to_string(),
        };
        if !batch::crc_matches(&batch) {
            return Err(damaged(&"the batch's checksum is wrong").into());
        }
        let records = Records::decode(&batch).map_err(|error| damaged(&error))?;
        if !records.header().is_control() {
            for record in records.iter() {
                let record = record.map_err(|error| damaged(&error))?;
                if (start..end).contains(&record.offset) {
                    let flow = visit(&partition, records.header(), &record)?;
                    *position = record.offset + 1;
                    if flow.is_break() {
                        self.fetched.clear();
                        return Ok(());
                    }
                }
            }
        }
        // Compaction may have removed the batch's last records.
        *position = records.header().next_offset().min(end).max(*position);
        Ok(())
    }

    fn unfinished(&self) -> impl Iterator<Item = (&TopicPartition, Offset)> {
        let positions = self
            .positions
            .iter()
            .map(|(partition, &position)| (partition, position));
        positions.filter(|(partition, position)| {
            self.ends.get(partition).is_none_or(|end| position < end)
        })
    }
}

impl Cluster {
    /// The timestamp of the first record at or after `offset`, if there is one.
    pub fn timestamp_at(
        &mut self,
        partition: &TopicPartition,
        offset: Offset,
    ) -> Result<Option<Timestamp>> {
        let earliest =
            self.list_offsets(slice::from_ref(partition), OffsetSpec::Earliest)?[partition];
        let start = Offsets::from([(partition.clone(), offset.max(earliest))]);
        let mut consumer = Consumer::new(start, Offsets::new());
        let mut timestamp = None;
        while timestamp.is_none() {
            let before = consumer.positions[partition];
            // However small the limit, a fetch returns its first batch whole.
            let answers = self.retry(|cluster| fetch(cluster, &[(partition, before)], 0, 1))?;
            let batches = answers
                .into_iter()
                .filter_map(|answer| answer.1)
                .flat_map(batch::split);
            consumer.fetched = batches.map(|batch| (partition.clone(), batch)).collect();
            consumer.visit_batch(|_, _, record| {
                timestamp = Some(record.timestamp);
                Ok::<_, Error>(ControlFlow::Break(()))
            })?;
            if consumer.positions[partition] == before {
                break;
            }
        }
        Ok(timestamp)
    }
}

/// One attempt. A partition's batches are `None` if its offset is out of range.
fn fetch(
    cluster: &mut Cluster,
    wanted: &[(&TopicPartition, Offset)],
    wait_ms: i32,
    partition_max_bytes: i32,
) -> Result<Vec<(TopicPartition, Option<Bytes>)>> {
    let leaders = cluster.by_leader(wanted.iter().map(|&(partition, fetch_offset)| {
        let part = FetchPartition {
            partition: partition.partition,
            fetch_offset,
            partition_max_bytes,
            ..Default::default()
        };
        (partition, part)
    }))?;
    // The brokers are asked one after another, so they share the wait.
    let max_wait_ms = wait_ms / leaders.len().max(1) as i32;
    let mut answers = Vec::new();
    for (leader, parts) in leaders {
        let request = FetchRequest {
            max_wait_ms,
            min_bytes: 1,
            max_bytes: FETCH_BYTES_MAX,
            isolation_level: cluster.reads_committed.into(),
            topics: by_topic(parts, |topic, partitions| FetchTopic {
                topic,
                partitions,
                ..Default::default()
            }),
            ..Default::default()
        };
        let response = cluster.call(leader, &request)?;
        check_code!(response, "cannot fetch from broker {leader}")?;
        for topic in response.responses {
            for answer in topic.partitions {
                let partition = TopicPartition::new(&topic.topic, answer.partition_index);
                if answer.error_code == ErrorCode::OFFSET_OUT_OF_RANGE {
                    answers.push((partition, None));
                    continue;
                }
                check_code!(answer needs Read, "cannot read {partition}")?;
                let batches = answer.records.into_bytes();
                // Without this check the same unreadable bytes would be fetched for ever.
                if Header::read(&batches).is_some_and(|header| !header.is_plausible()) {
                    let position = wanted.iter().find(|wanted| *wanted.0 == partition);
                    let offset = position.map_or(Offset::NONE, |position| position.1);
                    let cause = batch::Error::NotABatch.to_string();
                    return Err(Error::Damaged {
                        partition,
                        offset,
                        cause,
                    });
                }
                let aborted = answer.aborted_transactions.unwrap_or_default();
                answers.push((partition, Some(without_aborted(batches, aborted))));
            }
        }
    }
    Ok(answers)
}
