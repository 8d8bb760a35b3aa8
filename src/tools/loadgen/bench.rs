//! A run from start to end: the topic, the backlog, the measured part and the check.

use std::mem::replace;
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use anyhow::{Context, Result, ensure};

use super::local_broker::LocalBroker;
use super::outcome::{Check, Measurements, Outcome};
use super::pacing::{self, SECOND};
use super::pool::WorkerPool;
use super::profiler::Profiler;
use super::progress::Goal;
use super::recorder::Recorder;
use super::units::{Rate, figure};
use super::worker::{Stopped, Worker};
use super::workload::Workload;
use crate::protocol::messages::{CreatableTopic, CreatableTopicConfig};
use crate::tools::client::{Cluster, OffsetSpec, Options, Topic};

/// Lets every thread reach its core before the first request is due.
const HEAD_START: u64 = SECOND / 50;
/// For each thread, when the check has to read the records back.
const READ_BACK_CONSUMERS: u32 = 4;

/// Where and how workloads are run.
pub struct Bench {
    pub options: Options,
    /// The broker that `options` names, if it is ours.
    pub local_broker: Option<LocalBroker>,
    pub label: String,
    /// One thread runs on each.
    pub cores: Vec<usize>,
    pub topic: Option<String>,
    pub keep_topic: bool,
    /// Shell commands for just before and just after the measured part.
    pub before: Option<String>,
    pub after: Option<String>,
    pub stop: Arc<AtomicBool>,
}

impl Bench {
    pub fn run(&self, workload: &Workload) -> Result<(Outcome, Measurements)> {
        let mut cluster = Cluster::connect(&self.options)?;
        let name = self
            .topic
            .clone()
            .unwrap_or_else(|| format!("bench-{:08x}", fastrand::u32(..)));
        let setting = |(name, value): (&String, &String)| CreatableTopicConfig {
            name: name.clone(),
            value: Some(value.clone()),
        };
        let topic = cluster.create_topic(CreatableTopic {
            name: name.clone(),
            num_partitions: workload.partitions as i32,
            replication_factor: workload.replication_factor as i16,
            configs: workload.topic_config.iter().map(setting).collect(),
            ..Default::default()
        })?;
        let measured = with_leaders(&mut cluster, topic, workload)
            .and_then(|topic| self.measure(&mut cluster, workload, &topic));

        let broker_is_about_to_go = self.local_broker.is_some() && measured.is_err();
        if !self.keep_topic
            && !broker_is_about_to_go
            && let Err(error) = cluster.delete_topic(&name)
        {
            eprintln!("skidway: the topic {name} is left behind: {error}");
        }
        let measurements = measured?;
        Ok((
            Outcome::new(&self.label, workload, &measurements),
            measurements,
        ))
    }

    fn measure(
        &self,
        cluster: &mut Cluster,
        workload: &Workload,
        topic: &Topic,
    ) -> Result<Measurements> {
        let mut pool = WorkerPool::new(self, workload, topic)?;
        pool.connect_producers(cluster)?;

        let threads = self.cores.len() as u64;
        let batch_records = u64::from(workload.batch_records);
        let backlog_batches = workload
            .backlog
            .0
            .div_ceil(workload.record_size.0 * batch_records * threads);
        let backlog_records = backlog_batches * batch_records * threads;
        let mut goal = Goal::Time(workload.warmup.0 + workload.duration.0);
        if workload.has_backlog() {
            let name = format!("Writing a backlog of {}", workload.backlog);
            let written = Goal::Produced(backlog_records);
            pool.run(&name, written, |_, worker| worker.fill(backlog_batches))?;
            goal = Goal::Consumed(backlog_records * u64::from(workload.groups));
        }

        pool.connect_consumers(cluster, workload.consumers)?;
        self.run_hook("--before", &self.before)?;
        let profiler = Profiler::begin(cluster, topic);
        let start = pacing::now() + HEAD_START;
        let warmup = if workload.has_backlog() {
            0
        } else {
            workload.warmup.nanoseconds()
        };
        let started_at =
            jiff::Timestamp::now() + std::time::Duration::from_nanos(HEAD_START + warmup);
        let timetables = pool.timetables(start);
        let name = match workload.rate {
            Rate::Records(rate) => format!("Measuring at {} records/s", figure(rate)),
            _ => "Measuring".to_owned(),
        };
        let broker_profiles = profiler.around(std::time::Duration::from_nanos(warmup), || {
            pool.run(&name, goal, |thread, worker| {
                worker.measure(start, warmup, timetables[thread])
            })
        })?;
        self.run_hook("--after", &self.after)?;

        let take = |worker: &mut Worker| replace(&mut worker.recorder, Recorder::unmeasured());
        let mut recorders = pool.workers.iter_mut().map(take);
        let mut recorder = recorders.next().context("the generator has no core")?;
        recorders.for_each(|other| recorder.absorb(&other));

        let mut check = workload.check.then(Check::default);
        if let Some(check) = &mut check {
            if workload.consumers == 0 {
                let consumers = workload
                    .partitions
                    .min(READ_BACK_CONSUMERS * threads as u32);
                pool.connect_consumers(cluster, consumers)?;
            }
            let expected = (backlog_records + recorder.all_produced) * u64::from(workload.groups);
            let unread = Goal::Consumed(expected.saturating_sub(recorder.all_consumed));
            pool.run("Checking", unread, |_, worker| worker.read_rest())?;
            pool.workers
                .iter()
                .for_each(|worker| worker.add_findings(check));
        }
        Ok(Measurements {
            started_at,
            recorder,
            busy_shares: pool.workers.iter().map(|it| it.busy_share).collect(),
            check,
            broker_profiles,
        })
    }

    fn run_hook(&self, flag: &str, command: &Option<String>) -> Result<()> {
        let Some(command) = command else {
            return Ok(());
        };
        // Standard output is for the results alone.
        let status = Command::new("sh")
            .args(["-c", command])
            .stdout(std::io::stderr())
            .status();
        let status = status.with_context(|| format!("cannot run the {flag} command"))?;
        ensure!(!self.stop.load(Relaxed), Stopped);
        ensure!(status.success(), "the {flag} command failed ({status})");
        Ok(())
    }
}

/// A leader is named in the metadata before it takes requests, so ask each one something.
fn with_leaders(cluster: &mut Cluster, created: Topic, workload: &Workload) -> Result<Topic> {
    cluster.list_offsets(
        &created.partitions().collect::<Vec<_>>(),
        OffsetSpec::Latest,
    )?;
    let topic = cluster.topic(&created.name)?.unwrap_or(created);
    ensure!(
        topic.leaders.len() == workload.partitions as usize,
        "the broker gave the topic {} partitions instead of {}",
        topic.leaders.len(),
        workload.partitions
    );
    Ok(topic)
}
