//! The loop that fetches, prints and commits.

use std::collections::BTreeSet;
use std::ops::ControlFlow;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::Result;
use signal_hook::consts::{SIGINT, SIGTERM};

use super::format::RecordFormat;
use super::selection::Selection;
use super::{Reading, Start};
use crate::cli::output::{Output, notice};
use crate::cli::time;
use crate::ids::{Offset, Timestamp};
use crate::tools::client::{self, Cluster, Consumer, Member, OffsetSpec, Offsets, TopicPartition};

const COMMIT_INTERVAL: Duration = Duration::from_secs(1);
const TOPIC_CHECK_INTERVAL: Duration = Duration::from_secs(2);
const UNKNOWN_TOPIC_PAUSE: Duration = Duration::from_millis(100);

pub struct Session<'a> {
    reading: &'a Reading,
    cluster: Cluster,
    consumer: Consumer,
    member: Option<Member>,
    committed: Offsets,
    /// Any other is newer than the session, so all its records are new.
    first_partitions: BTreeSet<TopicPartition>,
    partitions: BTreeSet<TopicPartition>,
    printed: u64,
    /// The time at which to stop, until it has come.
    awaited: Option<Timestamp>,
}

impl<'a> Session<'a> {
    pub fn new(reading: &'a Reading, mut cluster: Cluster) -> Result<Self> {
        let partitions = reading.selection.partitions(&mut cluster)?;
        if partitions.is_empty() {
            notice("No topic matches yet.");
        }
        let group = reading.group.as_ref();
        let mut session = Self {
            reading,
            cluster,
            consumer: Consumer::default(),
            member: group.map(|group| Member::new(group, reading.session_timeout)),
            committed: Offsets::new(),
            first_partitions: partitions.clone(),
            partitions: partitions.clone(),
            printed: 0,
            awaited: reading.awaited,
        };
        if session.member.is_none() {
            session.begin(&Vec::from_iter(partitions))?;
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
        let (limit, patience) = (self.reading.limit, self.reading.patience);
        let [mut active_at, mut committed_at, mut checked_at] = [Instant::now(); 3];
        let mut unknown_since = None;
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
            // Before what was fetched is printed, since that may be from after the time.
            if self.awaited.take_if(|time| *time <= time::now()).is_some() {
                let partitions = Vec::from_iter(self.consumer.positions().keys().cloned());
                let ends = self.reading.ends(&mut self.cluster, &partitions)?;
                self.consumer.stop_at(ends);
            }
            if self.consumer.has_fetched() {
                self.consumer.visit_batch(|partition, batch, record| {
                    format.print(partition, batch, record, None, output)?;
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
            if self.reading.exit_at_end && self.awaited.is_none() && self.consumer.is_finished() {
                break;
            }
            if checked_at.elapsed() >= TOPIC_CHECK_INTERVAL {
                self.follow_partitions(output)?;
                checked_at = Instant::now();
            }
            let resets = match self.consumer.fetch(&mut self.cluster) {
                Err(error) if error.is_unknown_topic() => {
                    // Unless the topic has been deleted, a node has yet to learn of it.
                    let since = *unknown_since.get_or_insert_with(Instant::now);
                    if since.elapsed() > self.cluster.options().retry_timeout {
                        return Err(error.into());
                    }
                    self.cluster.forget_leaders();
                    if !self.follow_partitions(output)? {
                        std::thread::sleep(UNKNOWN_TOPIC_PAUSE);
                    }
                    continue;
                }
                resets => resets?,
            };
            unknown_since = None;
            for reset in resets {
                notice(format_args!(
                    "{} has no offset {}: continuing from {}.",
                    reset.partition, reset.from, reset.to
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
            .partition(|partition| self.first_partitions.contains(partition));
        let (reading, cluster) = (self.reading, &mut self.cluster);
        let stops = reading.exit_at_end && self.awaited.is_none();
        let mut ends = match stops || matches!(reading.start, Start::Last(_)) {
            true => reading.ends(cluster, partitions)?,
            false => Offsets::new(),
        };
        positions.extend(reading.start.offsets(cluster, &old, &ends)?);
        positions.extend(cluster.list_offsets(&new, OffsetSpec::Earliest)?);
        ends.retain(|_, _| stops);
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
        let topics = BTreeSet::from_iter(self.partitions.iter().map(|one| one.topic.clone()));
        let partitions = member.join(&mut self.cluster, &Vec::from_iter(topics))?;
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
        let Some(member) = &mut self.member else {
            return Ok(());
        };
        if !self.reading.commits || *self.consumer.positions() == self.committed {
            return Ok(());
        }
        // A commit that names a deleted topic would be retried until the time ran out.
        if let Selection::Pattern { .. } = self.reading.selection {
            let partitions = self.reading.selection.partitions(&mut self.cluster)?;
            let topics = BTreeSet::from_iter(partitions.into_iter().map(|one| one.topic));
            self.consumer.retain(|one| topics.contains(&one.topic));
        }
        let positions = self.consumer.positions();
        if positions.is_empty() {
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

    /// Returns whether any have come or gone.
    fn follow_partitions(&mut self, output: &mut Output) -> Result<bool> {
        let mut partitions = self.reading.selection.partitions(&mut self.cluster)?;
        if self.reading.exit_at_end && self.awaited.is_none() {
            partitions.retain(|partition| self.partitions.contains(partition));
        }
        // A node that lags may not know a topic's newest partitions yet.
        let topics = BTreeSet::from_iter(partitions.iter().map(|one| one.topic.clone()));
        let exists = |partition: &TopicPartition| topics.contains(&partition.topic);
        self.consumer.retain(exists);
        self.first_partitions.retain(exists);
        partitions.extend(self.partitions.iter().filter(|one| exists(one)).cloned());
        if partitions == self.partitions {
            return Ok(false);
        }
        self.partitions = partitions;
        if self.member.is_some() {
            self.rebalance(output)?;
        } else {
            for partition in &self.partitions {
                self.consumer.add(partition.clone(), Offset::ZERO);
            }
        }
        Ok(true)
    }
}

/// The first signal asks for a clean end; a second one ends the process at once.
pub fn catch_interruptions() -> Result<Arc<AtomicBool>> {
    let interrupted = Arc::new(AtomicBool::new(false));
    for signal in [SIGINT, SIGTERM] {
        signal_hook::flag::register_conditional_default(signal, interrupted.clone())?;
        signal_hook::flag::register(signal, interrupted.clone())?;
    }
    Ok(interrupted)
}
