//! Transactions that a partition has open, and no coordinator knows.

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};

use super::Transaction;
use super::producers::{self, Producer};
use crate::cli::output::{Output, notice};
use crate::cli::time;
use crate::ids::{LeaderEpoch, NodeId};
use crate::metadata::TRANSACTIONS_TOPIC;
use crate::protocol::ErrorCode;
use crate::protocol::messages::ListTransactionsRequest;
use crate::terminal::first_of;
use crate::tools::client::{Cluster, OffsetSpec, TopicPartition, check_code};

const CANNOT_TELL: &str = "cannot tell a hanging transaction from a live one";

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

/// Keeps only the producers whose transactions hang, and gives the transactions of the others.
///
/// A broker lists only what it coordinates and the user may see. So a missing transaction proves
/// something only if nothing is hidden, and every coordinator has answered.
pub(super) fn retain(cluster: &mut Cluster, open: &mut Vec<Producer>) -> Result<Vec<Transaction>> {
    let mut known = retain_unlisted(cluster, open)?;
    if !open.is_empty() {
        let mut confirm = || {
            cluster.check_sees_every_transaction()?;
            let before = coordinators(cluster)?;
            known.extend(retain_unlisted(cluster, open)?);
            ensure!(
                coordinators(cluster)? == before,
                "a coordinator has just moved; try again"
            );
            Ok(())
        };
        confirm().context(CANNOT_TELL)?;
    }
    Ok(known)
}

fn retain_unlisted(cluster: &mut Cluster, open: &mut Vec<Producer>) -> Result<Vec<Transaction>> {
    if open.is_empty() {
        return Ok(Vec::new());
    }
    let ids = BTreeSet::from_iter(open.iter().map(|it| it.producer_id));
    let request = ListTransactionsRequest {
        producer_id_filters: ids.into_iter().collect(),
        ..Default::default()
    };
    let mut known = Vec::new();
    for listed in cluster.list_transactions(&request)? {
        let found = cluster.describe_transaction(&listed.transactional_id)?;
        let found = found.map(Transaction::from);
        known.extend(found.filter(|it| open.iter().any(|producer| it.covers(producer))));
    }
    open.retain(|producer| !known.iter().any(|it| it.covers(producer)));

    // One that has ended since it was seen only looks unknown.
    let partitions = BTreeSet::from_iter(open.iter().map(|it| it.partition.clone()));
    let now = producers::of(cluster, &Vec::from_iter(partitions))?;
    let still_open = BTreeSet::from_iter(now.iter().map(Producer::key));
    open.retain(|producer| still_open.contains(&producer.key()));
    Ok(known)
}

/// The leader of each partition of the transactions' topic. Fails unless all of them serve.
fn coordinators(cluster: &mut Cluster) -> Result<BTreeSet<(i32, NodeId, LeaderEpoch)>> {
    let found = cluster.retry(|cluster| cluster.metadata(Some(&[TRANSACTIONS_TOPIC]), false))?;
    let (mut leaders, mut partitions) = (BTreeSet::new(), Vec::new());
    for topic in found.topics {
        if topic.error_code != ErrorCode::UNKNOWN_TOPIC_OR_PARTITION {
            check_code!(topic needs Describe, "cannot describe topic '{TRANSACTIONS_TOPIC}'")?;
        }
        for state in topic.partitions {
            let partition = TopicPartition::new(TRANSACTIONS_TOPIC, state.partition_index);
            ensure!(
                state.leader_id.is_some(),
                "{partition} has no leader, so its coordinator cannot be asked; \
                 `skidway cluster` says what it waits for"
            );
            leaders.insert((state.partition_index, state.leader_id, state.leader_epoch));
            partitions.push(partition);
        }
    }
    // The metadata may name a leader that does not know it yet.
    cluster.list_offsets(&partitions, OffsetSpec::Earliest)?;
    Ok(leaders)
}

/// A partition that cannot be searched is named in the error, after what the others have.
pub fn find(cluster: &mut Cluster, search: &Search, json: bool, output: &mut Output) -> Result<()> {
    let partitions = choose(cluster, search)?;
    let (mut open, failures) = producers::of_those_that_answer(cluster, &partitions);
    let least_age = i64::from(search.max_transaction_timeout) * 60_000;
    open.retain(|it| {
        it.transaction_start_offset.is_some()
            && time::now().since(it.last_timestamp_ms).max(0) >= least_age
    });
    retain(cluster, &mut open)?;
    producers::print(&open, json, output)?;
    output.flush()?;
    if !open.is_empty() {
        notice(
            "End one with `skidway transactions abort --topic T --partition N --start-offset N`.",
        );
    }
    let (missed, errors): (Vec<_>, Vec<_>) = failures.into_iter().unzip();
    let first = errors.into_iter().next().map_or(Ok(()), Err);
    first.with_context(|| format!("searched all but {}", first_of(&missed)))
}

fn choose(cluster: &mut Cluster, search: &Search) -> Result<Vec<TopicPartition>> {
    let mut partitions = Vec::new();
    if let Some(topic) = &search.topic {
        partitions = producers::partitions_of(cluster, topic, search.partition)?;
    } else {
        for (name, topic) in cluster.all_topics()? {
            let indexes = topic.partitions.iter().map(|it| it.partition_index);
            partitions.extend(indexes.map(|index| TopicPartition::new(&name, index)));
        }
    }
    if let Some(id) = search.broker_id {
        ensure!(
            cluster.brokers()?.contains(&id),
            "broker {id} is not live; `skidway cluster` shows those that are"
        );
        partitions.retain(|partition| cluster.leader(partition).is_ok_and(|leader| leader == id));
    }
    Ok(partitions)
}
