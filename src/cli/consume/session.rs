//! The loop that fetches, prints and commits.

use std::ops::ControlFlow;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use signal_hook::consts::{SIGINT, SIGTERM};

use super::Arguments;
use super::format::RecordFormat;
use crate::cli::output::{Output, notice};
use crate::client::{self, Cluster, Consumer, Member, Offsets, Place, Topic, TopicPartition};

const COMMIT_INTERVAL: Duration = Duration::from_secs(1);
const TOPIC_CHECK_INTERVAL: Duration = Duration::from_secs(2);

pub struct Session<'a> {
    arguments: &'a Arguments,
    cluster: Cluster,
    consumer: Consumer,
    member: Option<Member>,
    committed: Offsets,
    /// Partitions from this number on are newer than the session, so all their records are new.
    first_partition_count: usize,
    partition_count: usize,
    printed: u64,
}

impl<'a> Session<'a> {
    pub fn new(arguments: &'a Arguments, cluster: Cluster, topic: &Topic) -> Result<Self> {
        let session_timeout = Duration::from_millis(arguments.session_timeout_ms);
        let member = arguments
            .group
            .as_ref()
            .map(|group| Member::new(group, &topic.name, session_timeout));
        let mut session = Self {
            arguments,
            cluster,
            consumer: Consumer::default(),
            member,
            committed: Offsets::new(),
            first_partition_count: topic.leaders.len(),
            partition_count: topic.leaders.len(),
            printed: 0,
        };
        if session.member.is_none() {
            let chosen = |partition: &TopicPartition| {
                arguments
                    .partition
                    .is_none_or(|only| only == partition.partition)
            };
            session.begin(&Vec::from_iter(topic.partitions().filter(chosen)))?;
        }
        Ok(session)
    }

    /// Returns how many records were printed.
    pub fn run(mut self, format: &RecordFormat, output: &mut Output) -> Result<u64> {
        let mut result = self.print_records(format, output);
        // A broker that has been given up on is not waited for a second time.
        let failure = result.as_ref().err().and_then(|error| error.downcast_ref());
        if !failure.is_some_and(client::Error::is_retriable) {
            result = result.and(self.commit(output));
            if let Some(member) = self.member {
                member.leave(&mut self.cluster);
            }
        }
        result.map(|()| self.printed)
    }

    fn print_records(&mut self, format: &RecordFormat, output: &mut Output) -> Result<()> {
        let interrupted = catch_interruptions()?;
        let limit = self.arguments.max_messages.unwrap_or(u64::MAX);
        let patience = self
            .arguments
            .timeout_ms
            .map_or(Duration::MAX, Duration::from_millis);
        let [mut active_at, mut committed_at, mut checked_at] = [Instant::now(); 3];
        while self.printed < limit && !interrupted.load(Ordering::Relaxed) {
            if self.member.as_ref().is_some_and(Member::must_join) {
                self.rebalance(output)?;
                active_at = Instant::now();
                continue;
            }
            if committed_at.elapsed() >= COMMIT_INTERVAL {
                self.commit(output)?;
                committed_at = Instant::now();
                continue;
            }
            if self.consumer.has_fetched() {
                self.consumer.visit_batch(|partition, batch, record| {
                    format.print(partition, batch, record, output)?;
                    self.printed += 1;
                    anyhow::Ok(if self.printed < limit {
                        ControlFlow::Continue(())
                    } else {
                        ControlFlow::Break(())
                    })
                })?;
                active_at = Instant::now();
                continue;
            }
            output.flush()?;
            if self.arguments.exit_at_end && self.consumer.is_finished() {
                break;
            }
            if checked_at.elapsed() >= TOPIC_CHECK_INTERVAL {
                self.follow_new_partitions(output)?;
                checked_at = Instant::now();
            }
            for jump in self.consumer.fetch(&mut self.cluster)? {
                notice(format_args!(
                    "{} has no offset {}: continuing from {}.",
                    jump.partition, jump.from, jump.to
                ));
            }
            if !self.consumer.has_fetched() && active_at.elapsed() >= patience {
                break;
            }
        }
        Ok(())
    }

    fn begin(&mut self, partitions: &[TopicPartition]) -> Result<()> {
        let mut positions = self.committed.clone();
        let uncommitted = partitions
            .iter()
            .filter(|partition| !positions.contains_key(partition));
        let (old, new): (Vec<_>, Vec<_>) = uncommitted
            .cloned()
            .partition(|partition| (partition.partition as usize) < self.first_partition_count);
        positions.extend(self.arguments.start_offsets(&mut self.cluster, &old)?);
        positions.extend(self.cluster.list_offsets(&new, Place::Earliest)?);
        let bounded = if self.arguments.exit_at_end {
            partitions
        } else {
            &[]
        };
        let ends = self.cluster.list_offsets(bounded, Place::Latest)?;
        self.consumer = Consumer::new(positions, ends);
        Ok(())
    }

    fn rebalance(&mut self, output: &mut Output) -> Result<()> {
        self.commit(output)?;
        let Some(member) = &mut self.member else {
            return Ok(());
        };
        // The old partitions are no longer ours to commit, even if joining fails.
        self.consumer = Consumer::default();
        self.committed.clear();
        let partitions = member.join(&mut self.cluster)?;
        self.committed = self.cluster.committed_offsets(member.group())?;
        self.committed
            .retain(|partition, _| partitions.contains(partition));
        self.begin(&partitions)?;
        // If we died before a first commit, our successor would start at a later end of the log.
        self.commit(output)
    }

    /// Commits only what has left this process.
    fn commit(&mut self, output: &mut Output) -> Result<()> {
        output.flush()?;
        let positions = self.consumer.positions();
        let Some(member) = &mut self.member else {
            return Ok(());
        };
        if positions.is_empty() || *positions == self.committed {
            return Ok(());
        }
        if member.commit(&mut self.cluster, positions)? {
            self.committed = positions.clone();
        } else {
            notice("The group rebalanced before a commit: some records may be read again.");
            self.consumer = Consumer::default();
        }
        Ok(())
    }

    fn follow_new_partitions(&mut self, output: &mut Output) -> Result<()> {
        let name = &self.arguments.topic;
        let topic = self
            .cluster
            .topic(name)?
            .with_context(|| format!("topic '{name}' was deleted"))?;
        let count = topic.leaders.len();
        if count <= self.partition_count
            || self.arguments.partition.is_some()
            || self.arguments.exit_at_end
        {
            return Ok(());
        }
        self.partition_count = count;
        if self.member.is_some() {
            return self.rebalance(output);
        }
        topic
            .partitions()
            .for_each(|partition| self.consumer.add(partition, 0));
        Ok(())
    }
}

/// The first signal asks for a clean end; a second one ends the process at once.
fn catch_interruptions() -> Result<Arc<AtomicBool>> {
    let interrupted = Arc::new(AtomicBool::new(false));
    for signal in [SIGINT, SIGTERM] {
        signal_hook::flag::register_conditional_default(signal, interrupted.clone())?;
        signal_hook::flag::register(signal, interrupted.clone())?;
    }
    Ok(interrupted)
}
