//! Transactions as the partitions see them, and those that no coordinator knows.

use std::collections::BTreeSet;

use anyhow::Result;
use serde::Serialize;

use super::Transaction;
use crate::cli::output::{Output, cell, notice};
use crate::cli::time::{self, format_moment};
use crate::ids::{NodeId, Offset, ProducerId, Timestamp};
use crate::protocol::messages::{ListTransactionsRequest, ProducerState};
use crate::tools::client::{Cluster, TopicPartition};

#[derive(clap::Args)]
pub struct Search {
    /// Only in this topic [default: every topic]
    #[arg(long)]
    topic: Option<String>,
    /// Only in this partition of it
    #[arg(long, requires = "topic")]
    partition: Option<i32>,
    /// Only in the partitions that this broker leads
    #[arg(long, value_name = "N")]
    broker_id: Option<NodeId>,
    /// Only those whose last record is this old
    #[arg(long, value_name = "MINUTES", default_value_t = 15)]
    max_transaction_timeout: u32,
}

#[derive(Serialize)]
pub struct Producer {
    #[serde(flatten)]
    pub partition: TopicPartition,
    producer_id: ProducerId,
    producer_epoch: i32,
    last_sequence: i32,
    last_timestamp_ms: Timestamp,
    pub transaction_start_offset: Option<Offset>,
    #[serde(skip)]
    pub state: ProducerState,
}

impl Producer {
    /// The same for as long as one transaction stays open.
    fn key(&self) -> (TopicPartition, ProducerId, Option<Offset>) {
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

pub fn of(cluster: &mut Cluster, partitions: &[TopicPartition]) -> Result<Vec<Producer>> {
    let mut producers = Vec::new();
    for (partition, mut states) in cluster.describe_producers(partitions)? {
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
    Ok(producers)
}

/// The transactions that coordinators have for these producers.
pub(super) fn coordinated(
    cluster: &mut Cluster,
    producers: &[Producer],
) -> Result<Vec<Transaction>> {
    if producers.is_empty() {
        return Ok(Vec::new());
    }
    let ids = BTreeSet::from_iter(producers.iter().map(|it| it.producer_id));
    let request = ListTransactionsRequest {
        producer_id_filters: ids.into_iter().collect(),
        ..Default::default()
    };
    let mut transactions = Vec::new();
    for listed in cluster.list_transactions(&request)? {
        let found = cluster.describe_transaction(&listed.transactional_id)?;
        transactions.extend(found.map(Transaction::from));
    }
    Ok(transactions)
}

impl Transaction {
    /// Whether its coordinator has yet to end it in that producer's partition.
    pub(super) fn covers(&self, producer: &Producer) -> bool {
        self.producer_id == producer.producer_id && self.partitions.contains(&producer.partition)
    }
}

/// Drops those that have ended since they were seen, and so only looked unknown to a coordinator.
pub fn keep_still_open(cluster: &mut Cluster, producers: &mut Vec<Producer>) -> Result<()> {
    let partitions = BTreeSet::from_iter(producers.iter().map(|it| it.partition.clone()));
    let now = of(cluster, &Vec::from_iter(partitions))?;
    let open = BTreeSet::from_iter(now.iter().map(Producer::key));
    producers.retain(|producer| open.contains(&producer.key()));
    Ok(())
}

pub fn find_hanging(
    cluster: &mut Cluster,
    search: &Search,
    json: bool,
    output: &mut Output,
) -> Result<()> {
    let mut partitions = Vec::new();
    if let Some(topic) = &search.topic {
        partitions = partitions_of(cluster, topic, search.partition)?;
    } else {
        for (name, topic) in cluster.all_topics()? {
            let indexes = topic.partitions.iter().map(|it| it.partition_index);
            partitions.extend(indexes.map(|index| TopicPartition::new(&name, index)));
        }
    }
    if let Some(id) = search.broker_id {
        anyhow::ensure!(
            cluster.brokers()?.contains(&id),
            "broker {id} is not live; `skidway cluster` shows those that are"
        );
    }
    partitions.retain(|partition| {
        let leader = cluster.leader(partition);
        let leader = leader.inspect_err(|error| notice(format_args!("Not searched: {error}")));
        leader.is_ok_and(|leader| search.broker_id.is_none_or(|only| only == leader))
    });
    let least_age = i64::from(search.max_transaction_timeout) * 60_000;
    let mut producers = of(cluster, &partitions)?;
    producers.retain(|it| {
        it.transaction_start_offset.is_some()
            && time::now().since(it.last_timestamp_ms).max(0) >= least_age
    });
    let known = coordinated(cluster, &producers)?;
    producers.retain(|producer| !known.iter().any(|it| it.covers(producer)));
    keep_still_open(cluster, &mut producers)?;
    print(&producers, json, output)?;
    output.flush()?;
    if !producers.is_empty() {
        notice(
            "End one with `skidway transactions abort --topic T --partition N --start-offset N`.",
        );
    }
    Ok(())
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
