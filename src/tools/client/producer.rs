//! Writing records to one topic.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::str::FromStr;

use bytes::Bytes;

use super::connection::api_versions_request;
use super::partitions::by_topic;
use super::{Cluster, Error, Result, Topic, TopicPartition, check_reason, partition_for_key};
use crate::batch::{BatchBuilder, Codec};
use crate::ids::{NodeId, ProducerEpoch, ProducerId, Timestamp};
use crate::protocol::messages::{PartitionProduceData, ProduceRequest, TopicProduceData};

/// Keeps a request for a topic of many partitions well below what a broker accepts.
const BUFFERED_BYTES_MAX: usize = 4 << 20;

/// An upper bound on what a record, or one of its headers, adds to its own bytes.
const RECORD_OVERHEAD: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Acks {
    None = 0,
    Leader = 1,
    All = -1,
}

impl FromStr for Acks {
    type Err = String;

    fn from_str(text: &str) -> std::result::Result<Self, String> {
        match text {
            "0" => Ok(Self::None),
            "1" => Ok(Self::Leader),
            "all" | "-1" => Ok(Self::All),
            _ => Err(format!("acks must be 0, 1 or all, not {text:?}")),
        }
    }
}

impl fmt::Display for Acks {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(match self {
            Self::None => "0",
            Self::Leader => "1",
            Self::All => "all",
        })
    }
}

#[derive(Clone)]
pub struct ProducerSettings {
    pub acks: Acks,
    /// A retry never stores a record twice. It needs [`Acks::All`].
    pub is_idempotent: bool,
    /// How often a batch may be sent again, within the time for retries.
    pub retries: Option<u32>,
    pub codec: Codec,
    /// Before compression. A larger record gets a batch of its own.
    pub batch_bytes: usize,
    /// Overrides the placement by key.
    pub partition: Option<i32>,
}

#[derive(Debug, Default, PartialEq)]
pub struct NewRecord<'a> {
    pub key: Option<&'a [u8]>,
    pub value: Option<&'a [u8]>,
    pub headers: Vec<(&'a [u8], Option<&'a [u8]>)>,
    /// Overrides every other placement.
    pub partition: Option<i32>,
}

impl NewRecord<'_> {
    fn size_max(&self) -> usize {
        let size = |key: Option<&[u8]>, value: Option<&[u8]>| {
            RECORD_OVERHEAD + key.unwrap_or_default().len() + value.unwrap_or_default().len()
        };
        let headers = self
            .headers
            .iter()
            .map(|&(key, value)| size(Some(key), value));
        size(self.key, self.value) + headers.sum::<usize>()
    }
}

struct OpenBatch {
    builder: BatchBuilder,
    sequence: i32,
}

/// Batches with their record counts, waiting for an acknowledgement.
type Unacknowledged = BTreeMap<TopicPartition, (Bytes, usize)>;

/// Has one request in flight at a time. After an error it is of no further use.
pub struct Producer {
    cluster: Cluster,
    topic: Topic,
    settings: ProducerSettings,
    identity: Option<(ProducerId, ProducerEpoch)>,
    batches: BTreeMap<i32, OpenBatch>,
    buffered_bytes: usize,
    /// Records without a key fill one partition's batch, then move on to the next.
    sticky_partition: usize,
    /// Brokers that were sent something that they will not acknowledge.
    unconfirmed: BTreeSet<NodeId>,
    written: u64,
}

impl Producer {
    pub fn new(mut cluster: Cluster, topic: Topic, settings: ProducerSettings) -> Result<Self> {
        let idempotent = settings.is_idempotent;
        Ok(Self {
            identity: idempotent.then(|| cluster.init_producer_id()).transpose()?,
            sticky_partition: fastrand::usize(..topic.leaders.len()),
            cluster,
            topic,
            settings,
            batches: BTreeMap::new(),
            buffered_bytes: 0,
            unconfirmed: BTreeSet::new(),
            written: 0,
        })
    }

    pub fn topic(&self) -> &Topic {
        &self.topic
    }

    /// How many records have been acknowledged, or with [`Acks::None`] sent.
    pub fn written(&self) -> u64 {
        self.written
    }

    /// Buffers the record, after sending what is buffered if that leaves no room for it.
    pub fn send(&mut self, timestamp: Timestamp, record: &NewRecord) -> Result<()> {
        let size = record.size_max();
        let overflows = self
            .batches
            .get(&self.partition_of(record))
            .is_some_and(|open| {
                !open.builder.is_empty() && open.builder.size() + size > self.settings.batch_bytes
            });
        if overflows || self.buffered_bytes + size > BUFFERED_BYTES_MAX {
            self.flush()?;
        }
        let codec = self.settings.codec;
        let open = self.batches.entry(self.partition_of(record));
        let open = open.or_insert_with(|| OpenBatch {
            builder: BatchBuilder::new(codec),
            sequence: 0,
        });
        open.builder
            .push_with_headers(timestamp, record.key, record.value, &record.headers);
        self.buffered_bytes += size;
        Ok(())
    }

    /// Sends what is buffered, and waits for its acknowledgement.
    pub fn flush(&mut self) -> Result<()> {
        let mut pending = Unacknowledged::new();
        for (&partition, open) in &mut self.batches {
            let count = open.builder.record_count();
            if count == 0 {
                continue;
            }
            if let Some((id, epoch)) = self.identity {
                open.builder.set_producer(id, epoch, open.sequence);
                open.sequence = open.sequence.wrapping_add(count as i32) & i32::MAX;
            }
            let partition = TopicPartition::new(&self.topic.name, partition);
            pending.insert(partition, (open.builder.finish(), count));
        }
        if pending.is_empty() {
            return Ok(());
        }
        self.buffered_bytes = 0;
        self.sticky_partition = (self.sticky_partition + 1) % self.topic.leaders.len();
        let records =
            |pending: &Unacknowledged| pending.values().map(|batch| batch.1 as u64).sum::<u64>();
        let sent = records(&pending);
        let (acks, unconfirmed) = (self.settings.acks, &mut self.unconfirmed);
        let mut retries = 0..self.settings.retries.unwrap_or(u32::MAX);
        let result = self.cluster.retry(|cluster| {
            // Waiting for a leader sends nothing, and uses up no retry.
            cluster.by_leader(pending.keys().map(|partition| (partition, ())))?;
            match deliver(cluster, acks, &mut pending, unconfirmed) {
                Err(error) if retries.next().is_some() => Err(error),
                outcome => Ok(outcome),
            }
        });
        self.written += sent - records(&pending);
        result?
    }

    /// Flushes, and makes sure that the brokers have read what they will not acknowledge.
    pub fn finish(&mut self) -> Result<()> {
        self.flush()?;
        for &broker in &self.unconfirmed {
            self.cluster.call(broker, &api_versions_request())?;
        }
        Ok(())
    }

    fn partition_of(&self, record: &NewRecord) -> i32 {
        (record.partition.or(self.settings.partition)).unwrap_or_else(|| match record.key {
            Some(key) => partition_for_key(key, self.topic.leaders.len()),
            None => self.sticky_partition as i32,
        })
    }
}

/// One attempt. Leaves in `pending` only what has not been acknowledged.
fn deliver(
    cluster: &mut Cluster,
    acks: Acks,
    pending: &mut Unacknowledged,
    unconfirmed: &mut BTreeSet<NodeId>,
) -> Result<()> {
    let batches = pending.clone();
    let mut failures = Vec::new();
    let part = |partition: &TopicPartition, batch: &Bytes| PartitionProduceData {
        index: partition.partition,
        records: batch.clone().into(),
    };
    let parts = batches.iter().map(|(to, (batch, _))| (to, part(to, batch)));
    for (leader, parts) in cluster.by_leader(parts)? {
        let partitions: Vec<_> = parts.iter().map(|part| part.0).collect();
        let request = ProduceRequest {
            transactional_id: None,
            acks: acks as i16,
            timeout_ms: cluster.options().broker_timeout_ms(),
            topic_data: by_topic(parts, |name, partition_data| TopicProduceData {
                name,
                partition_data,
                ..Default::default()
            }),
        };
        if acks == Acks::None {
            cluster.with_broker(leader, |connection| connection.send(&request))?;
            unconfirmed.insert(leader);
            pending.retain(|partition, _| !partitions.contains(&partition));
            continue;
        }
        for topic in cluster.call(leader, &request)?.responses {
            for mut result in topic.partition_responses {
                let partition = TopicPartition::new(&topic.name, result.index);
                let record_error = result.record_errors.into_iter().next();
                let reason = record_error.and_then(|error| error.batch_index_error_message);
                result.error_message = reason.or(result.error_message);
                match check_reason!(result needs Write, "cannot write to {partition}") {
                    Ok(()) => drop(pending.remove(&partition)),
                    Err(error) => failures.push(error),
                }
            }
        }
    }
    match failures.into_iter().min_by_key(Error::is_retriable) {
        Some(error) => Err(error),
        None if pending.is_empty() => Ok(()),
        None => Err(Error::Incomplete),
    }
}
