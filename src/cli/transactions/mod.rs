//! `skidway transactions`: Kafka's `kafka-transactions`.

mod abort;
mod hanging;
mod producers;

use anyhow::{Context, Result};
use serde::Serialize;

use super::connection::ConnectionArguments;
use super::output::{Output, cell, joined};
use super::time::{self, format_duration};
use crate::ids::{ProducerEpoch, ProducerId, Timestamp};
use crate::protocol::messages::{DescribedTransaction, ListTransactionsRequest};
use crate::tools::client::{Cluster, TopicPartition};

const ONGOING: &str = "Ongoing";
const STATES: [&str; 7] = [
    "Empty",
    ONGOING,
    "PrepareCommit",
    "PrepareAbort",
    "PrepareEpochFence",
    "CompleteCommit",
    "CompleteAbort",
];

#[derive(clap::Args)]
#[command(mut_args(|argument| argument.global(true)))]
pub struct Arguments {
    #[command(subcommand)]
    action: Option<Action>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    connection: ConnectionArguments,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Show the transactional ids, and what each has open (the default)
    List(Filter),
    /// Show one transactional id
    Describe {
        /// The producer's transactional.id
        #[arg(long, value_name = "ID")]
        transactional_id: String,
    },
    /// Show the producers that a topic's partitions remember, and their open transactions
    DescribeProducers {
        /// The topic
        #[arg(long)]
        topic: String,
        /// Only this partition
        #[arg(long)]
        partition: Option<i32>,
    },
    /// Find transactions that a partition has open and no coordinator will end
    FindHanging(hanging::Search),
    /// Abort an open transaction by its id, or a hanging one by where it starts
    #[command(alias = "forceTerminateTransaction")]
    Abort(abort::Arguments),
}

#[derive(clap::Args, Default)]
struct Filter {
    /// Only those in these states
    #[arg(long, value_delimiter = ',', ignore_case = true, value_parser = STATES)]
    state: Vec<String>,
    /// Only those that have been open for this long
    #[arg(long, value_name = "MILLISECONDS")]
    duration_filter: Option<u32>,
    /// Only those whose whole id matches
    #[arg(long, value_name = "REGEX", value_parser = super::consume::parse_pattern)]
    transactional_id_pattern: Option<regex_lite::Regex>,
}

#[derive(Serialize)]
struct Transaction {
    transactional_id: String,
    state: String,
    producer_id: ProducerId,
    producer_epoch: ProducerEpoch,
    timeout_ms: i32,
    /// These two are only of one that has not ended.
    started_ms: Option<Timestamp>,
    open_ms: Option<i64>,
    partitions: Vec<TopicPartition>,
}

impl From<DescribedTransaction> for Transaction {
    fn from(found: DescribedTransaction) -> Self {
        let state = found.transaction_state;
        let is_open = state == ONGOING || state.starts_with("Prepare");
        let started = Some(found.transaction_start_time_ms).filter(|it| is_open && it.is_some());
        let partitions = found.topics.iter().flat_map(|topic| {
            (topic.partitions.iter()).map(|&index| TopicPartition::new(&topic.name, index))
        });
        let mut partitions = Vec::from_iter(partitions);
        partitions.sort();
        Self {
            transactional_id: found.transactional_id,
            state,
            producer_id: found.producer_id,
            producer_epoch: found.producer_epoch,
            timeout_ms: found.transaction_timeout_ms,
            started_ms: started,
            open_ms: started.map(|started| time::now().since(started).max(0)),
            partitions,
        }
    }
}

pub fn run(arguments: Arguments, output: &mut Output) -> Result<()> {
    let (cluster, json) = (&mut arguments.connection.connect()?, arguments.json);
    match arguments.action.unwrap_or(Action::List(Filter::default())) {
        Action::List(filter) => print(&list(cluster, &filter)?, json, output),
        Action::Describe { transactional_id } => {
            print(&[existing(cluster, &transactional_id)?], json, output)
        }
        Action::DescribeProducers { topic, partition } => {
            let partitions = producers::partitions_of(cluster, &topic, partition)?;
            producers::print(&producers::of(cluster, &partitions)?, json, output)
        }
        Action::FindHanging(search) => hanging::find(cluster, &search, json, output),
        Action::Abort(arguments) => abort::run(cluster, &arguments, json, output),
    }
}

fn existing(cluster: &mut Cluster, id: &str) -> Result<Transaction> {
    let found = cluster.describe_transaction(id)?.with_context(|| {
        format!("there is no transactional id '{id}'; `skidway transactions list` shows them")
    })?;
    Ok(found.into())
}

/// It filters here, since older brokers pass over some of the request's filters in silence.
fn list(cluster: &mut Cluster, filter: &Filter) -> Result<Vec<Transaction>> {
    let mut transactions = Vec::new();
    for listed in cluster.list_transactions(&ListTransactionsRequest::default())? {
        let (id, states) = (&listed.transactional_id, &filter.state);
        let is_its_state = |state: &String| state.eq_ignore_ascii_case(&listed.transaction_state);
        if (states.is_empty() || states.iter().any(is_its_state))
            && (filter.transactional_id_pattern.as_ref()).is_none_or(|it| it.is_match(id))
        {
            transactions.extend(cluster.describe_transaction(id)?.map(Transaction::from));
        }
    }
    transactions.retain(|it| it.open_ms >= filter.duration_filter.map(i64::from));
    Ok(transactions)
}

fn print(transactions: &[Transaction], json: bool, output: &mut Output) -> Result<()> {
    if json {
        return output.json(&transactions);
    }
    let rows = transactions.iter().map(|it| {
        vec![
            it.transactional_id.clone(),
            it.state.clone(),
            it.producer_id.to_string(),
            it.producer_epoch.to_string(),
            cell(it.open_ms.map(format_duration)),
            format_duration(it.timeout_ms.into()),
            cell(Some(joined(&it.partitions, ","))),
        ]
    });
    let columns = [
        "TRANSACTIONAL-ID",
        "STATE",
        "PRODUCER-ID",
        "EPOCH",
        "OPEN-FOR",
        "TIMEOUT",
        "PARTITIONS",
    ];
    Ok(output.table(&columns.map(|title| (title, 0)), &Vec::from_iter(rows))?)
}
