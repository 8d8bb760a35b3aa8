//! Transactions as the partitions see them.

use anyhow::Result;
use serde::Serialize;

use super::Transaction;
use crate::cli::output::{Output, cell};
use crate::cli::time::format_moment;
use crate::ids::{Offset, ProducerId, Timestamp};
use crate::protocol::messages::ProducerState;
use crate::tools::client::{self, Cluster, TopicPartition};

#[derive(Serialize)]
pub struct Producer {
    #[serde(flatten)]
    pub partition: TopicPartition,
    pub producer_id: ProducerId,
    producer_epoch: i32,
    last_sequence: i32,
    pub last_timestamp_ms: Timestamp,
    pub transaction_start_offset: Option<Offset>,
    #[serde(skip)]
    pub state: ProducerState,
}

impl Producer {
    /// The same for as long as one transaction stays open.
    pub fn key(&self) -> (TopicPartition, ProducerId, Option<Offset>) {
        let start = self.transaction_start_offset;
        (self.partition.clone(), self.producer_id, start)
    }
}

pub fn partitions_of(
    cluster: &mut Cluster,
    topic: &str,
    only: Option<i32>,
) -> Result<Vec<TopicPartition>> {
    let topic = cluster.existing_topic(topic)?;
    Ok(match only {
        Some(index) => vec![topic.partition(index)?],
        None => topic.partitions().collect(),
    })
}

pub fn of(cluster: &mut Cluster, partitions: &[TopicPartition]) -> client::Result<Vec<Producer>> {
    cluster.retry(|cluster| {
        let (producers, failures) = of_those_that_answer(cluster, partitions);
        let first = failures.into_iter().next();
        first.map_or(Ok(producers), |(_, error)| Err(error))
    })
}

/// One attempt.
pub fn of_those_that_answer(
    cluster: &mut Cluster,
    partitions: &[TopicPartition],
) -> (Vec<Producer>, Vec<(TopicPartition, client::Error)>) {
    let (mut producers, mut failures) = (Vec::new(), Vec::new());
    for (partition, states) in cluster.describe_producers(partitions) {
        let states = states.map_err(|error| failures.push((partition.clone(), error)));
        let mut states = states.unwrap_or_default();
        states.sort_by_key(|state| state.producer_id);
        producers.extend(states.into_iter().map(|state| Producer {
            partition: partition.clone(),
            producer_id: state.producer_id,
            producer_epoch: state.producer_epoch,
            last_sequence: state.last_sequence,
            last_timestamp_ms: state.last_timestamp,
            transaction_start_offset:
                Some(state.current_txn_start_offset).filter(|it| it.is_some()),
            state,
        }));
    }
    (producers, failures)
}

impl Transaction {
    /// Whether its coordinator has yet to end it in that producer's partition.
    pub(super) fn covers(&self, producer: &Producer) -> bool {
        self.producer_id == producer.producer_id && self.partitions.contains(&producer.partition)
    }
}

pub fn print(producers: &[Producer], json: bool, output: &mut Output) -> Result<()> {
    if json {
        return output.json(&producers);
    }
    let rows = producers.iter().map(|it| {
        vec![
            it.partition.topic.clone(),
            it.partition.partition.to_string(),
            it.producer_id.to_string(),
            it.producer_epoch.to_string(),
            it.last_sequence.to_string(),
            cell(format_moment(it.last_timestamp_ms)),
            cell(it.transaction_start_offset),
        ]
    });
    let columns = [
        "TOPIC",
        "PARTITION",
        "PRODUCER-ID",
        "EPOCH",
        "LAST-SEQUENCE",
        "LAST-TIMESTAMP",
        "START-OFFSET",
    ];
    Ok(output.table(&columns.map(|title| (title, 0)), &Vec::from_iter(rows))?)
}
