//! `skidway topics --stats`: sizes, watermarks and rates, from requests that Kafka serves too.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

use anyhow::Result;
use serde::Serialize;

use super::Topics;
use crate::cli::output::{Output, cell, notice};
use crate::cli::rates::{Interval, format_bytes, per_second};
use crate::ids::{NodeId, Offset};
use crate::protocol::messages::MetadataResponsePartition;
use crate::tools::client::{Cluster, OffsetSpec, Offsets, TopicPartition};

const OTHER_ACTIONS: [&str; 7] = [
    "create", "describe", "list", "alter", "delete", "purge", "trim",
];

#[derive(clap::Args)]
#[group(skip)]
#[command(mut_arg("interval", |flag| flag.conflicts_with_all(OTHER_ACTIONS)))]
pub struct Arguments {
    /// A row for each partition, with its watermarks
    #[arg(long, conflicts_with_all = OTHER_ACTIONS)]
    by_partition: bool,
    /// The order. Figures go from the largest down [default: name]
    #[arg(long, value_name = "COLUMN", conflicts_with_all = OTHER_ACTIONS)]
    sort: Option<Order>,
    #[command(flatten)]
    interval: Interval,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Order {
    Name,
    Records,
    Size,
    Disk,
    Rate,
    Growth,
}

/// `None` where a broker did not tell.
#[derive(Serialize)]
struct Figures {
    /// The offsets between the watermarks, which compaction and markers make more than the records.
    records: Option<u64>,
    /// The leader's copy.
    size_bytes: Option<u64>,
    /// The copies on all brokers that answered.
    disk_bytes: Option<u64>,
    records_per_second: Option<f64>,
    /// How fast the leader's copy grows.
    bytes_per_second: Option<f64>,
}

#[derive(Serialize)]
struct TopicRow {
    topic: String,
    #[serde(flatten)]
    figures: Figures,
    partitions: Vec<PartitionRow>,
}

#[derive(Serialize)]
struct PartitionRow {
    partition: i32,
    leader: Option<NodeId>,
    low_watermark: Option<Offset>,
    high_watermark: Option<Offset>,
    #[serde(flatten)]
    figures: Figures,
}

/// What one look finds, and when.
struct Look {
    ends: (Offsets, Instant),
    sizes: BTreeMap<NodeId, (BTreeMap<TopicPartition, u64>, Instant)>,
}

/// What to ask, and of whom.
struct Survey {
    led: Vec<TopicPartition>,
    held: BTreeMap<NodeId, Vec<TopicPartition>>,
}

impl Survey {
    fn new(cluster: &mut Cluster, topics: &Topics) -> Result<Self> {
        let live = BTreeSet::from_iter(cluster.brokers()?);
        let (mut led, mut held) = (Vec::new(), BTreeMap::<_, Vec<_>>::new());
        for (name, topic) in topics {
            for state in &topic.partitions {
                let partition = TopicPartition::new(name, state.partition_index);
                for node in state.replica_nodes.iter().filter(|it| live.contains(it)) {
                    held.entry(*node).or_default().push(partition.clone());
                }
                match live.contains(&state.leader_id) {
                    true => led.push(partition),
                    false => notice(format_args!("{partition} has no leader to ask.")),
                }
            }
        }
        Ok(Self { led, held })
    }

    /// A broker that does not tell its sizes is not asked again.
    fn look(&mut self, cluster: &mut Cluster) -> Result<Look> {
        let ends = cluster.list_offsets(&self.led, OffsetSpec::Latest)?;
        let (ends, mut sizes) = ((ends, Instant::now()), BTreeMap::new());
        self.held.retain(|&node, partitions| {
            match cluster.replica_sizes(node, &*partitions) {
                Ok(found) => drop(sizes.insert(node, (found, Instant::now()))),
                Err(error) => notice(format_args!("Some sizes are missing: {error}")),
            }
            sizes.contains_key(&node)
        });
        Ok(Look { ends, sizes })
    }
}

impl Look {
    fn end(&self, partition: &TopicPartition) -> Option<(u64, Instant)> {
        Some((self.ends.0.get(partition)?.0.max(0) as u64, self.ends.1))
    }

    fn size(&self, node: NodeId, partition: &TopicPartition) -> Option<(u64, Instant)> {
        let (sizes, at) = self.sizes.get(&node)?;
        Some((*sizes.get(partition)?, *at))
    }
}

pub fn run(
    cluster: &mut Cluster,
    topics: &Topics,
    arguments: &Arguments,
    json: bool,
    output: &mut Output,
) -> Result<()> {
    let mut survey = Survey::new(cluster, topics)?;
    let (mut earlier, mut latest) = (None, survey.look(cluster)?);
    if !topics.is_empty() && arguments.interval.pass() {
        earlier = Some(std::mem::replace(&mut latest, survey.look(cluster)?));
    }
    let starts = cluster.list_offsets(&survey.led, OffsetSpec::Earliest)?;
    let order = arguments.sort.unwrap_or(Order::Name);
    let mut rows = Vec::new();
    for (name, topic) in topics {
        let row = |state| partition_row(name, state, &starts, earlier.as_ref(), &latest);
        let mut partitions = Vec::from_iter(topic.partitions.iter().map(row));
        partitions.sort_by_key(|row| row.partition);
        rows.push(TopicRow {
            topic: name.clone(),
            figures: Figures::total(&partitions),
            partitions,
        });
    }
    if arguments.by_partition && !json {
        return print_partitions(&rows, order, output);
    }
    rows.sort_by(|one, other| one.figures.compare(&other.figures, order));
    if json {
        return output.json(&rows);
    }
    let rows = rows.iter().map(|row| {
        let front = [row.topic.clone(), row.partitions.len().to_string()];
        [&front[..], &row.figures.cells()].concat()
    });
    print(&["TOPIC", "PARTITIONS"], rows.collect(), output)
}

fn partition_row(
    topic: &str,
    state: &MetadataResponsePartition,
    starts: &Offsets,
    earlier: Option<&Look>,
    latest: &Look,
) -> PartitionRow {
    let partition = &TopicPartition::new(topic, state.partition_index);
    let rate = |figure: &dyn Fn(&Look) -> Option<(u64, Instant)>| {
        let (before, after) = (figure(earlier?)?, figure(latest)?);
        let growth = after.0.saturating_sub(before.0);
        Some(per_second(growth, after.1 - before.1))
    };
    let (low, high) = (starts.get(partition), latest.ends.0.get(partition));
    let size = |&node: &NodeId| Some(latest.size(node, partition)?.0);
    let copies = state.replica_nodes.iter().filter_map(size);
    PartitionRow {
        partition: state.partition_index,
        leader: Some(state.leader_id).filter(|id| id.is_some()),
        low_watermark: low.copied(),
        high_watermark: high.copied(),
        figures: Figures {
            records: (high.zip(low)).map(|(high, &low)| high.since(low).max(0) as u64),
            size_bytes: size(&state.leader_id),
            disk_bytes: copies.reduce(u64::saturating_add),
            records_per_second: rate(&|look| look.end(partition)),
            bytes_per_second: rate(&|look| look.size(state.leader_id, partition)),
        },
    }
}

impl Figures {
    /// A sum with a part missing would be wrong, so there is none.
    fn total(partitions: &[PartitionRow]) -> Self {
        let all = || partitions.iter().map(|row| &row.figures);
        let rounded = |sum: Option<f64>| sum.map(|sum| (sum * 10.0).round() / 10.0);
        Self {
            records: all().map(|it| it.records).sum(),
            size_bytes: all().map(|it| it.size_bytes).sum(),
            disk_bytes: all().map(|it| it.disk_bytes).sum(),
            records_per_second: rounded(all().map(|it| it.records_per_second).sum()),
            bytes_per_second: rounded(all().map(|it| it.bytes_per_second).sum()),
        }
    }

    fn compare(&self, other: &Self, order: Order) -> std::cmp::Ordering {
        let figure = |it: &Self| match order {
            Order::Name => None,
            Order::Records => it.records.map(|count| count as f64),
            Order::Size => it.size_bytes.map(|bytes| bytes as f64),
            Order::Disk => it.disk_bytes.map(|bytes| bytes as f64),
            Order::Rate => it.records_per_second,
            Order::Growth => it.bytes_per_second,
        };
        (figure(other).unwrap_or(-1.0)).total_cmp(&figure(self).unwrap_or(-1.0))
    }

    fn cells(&self) -> [String; 5] {
        [
            cell(self.records),
            cell(self.size_bytes.map(format_bytes)),
            cell(self.disk_bytes.map(format_bytes)),
            cell(self.records_per_second),
            cell(self.bytes_per_second.map(|rate| format_bytes(rate as u64))),
        ]
    }
}

fn print_partitions(topics: &[TopicRow], order: Order, output: &mut Output) -> Result<()> {
    let rows = (topics.iter()).flat_map(|it| it.partitions.iter().map(|row| (&it.topic, row)));
    let mut rows = Vec::from_iter(rows);
    rows.sort_by(|one, other| one.1.figures.compare(&other.1.figures, order));
    let rows = rows.into_iter().map(|(topic, row)| {
        let front = [
            topic.clone(),
            row.partition.to_string(),
            cell(row.leader),
            cell(row.low_watermark),
            cell(row.high_watermark),
        ];
        [front, row.figures.cells()].concat()
    });
    let front = ["TOPIC", "PARTITION", "LEADER", "LOW", "HIGH"];
    print(&front, rows.collect(), output)
}

fn print(front: &[&str], rows: Vec<Vec<String>>, output: &mut Output) -> Result<()> {
    let titles = [front, &["RECORDS", "SIZE", "DISK", "RECORDS/S", "GROWTH/S"]].concat();
    let columns = Vec::from_iter(titles.into_iter().map(|title| (title, 0)));
    Ok(output.table(&columns, &rows)?)
}
