//! The workers of a run: which partitions each has, their connections, and their pinned threads.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use core_affinity::CoreId;

use super::bench::Bench;
use super::consumer::Consumer;
use super::local_broker::LocalBroker;
use super::pacing::Timetable;
use super::producer::{Producer, Rotation};
use super::progress::{Goal, Progress};
use super::worker::{Stopped, Worker};
use super::workload::Workload;
use crate::ids::NodeId;
use crate::tools::client::{Cluster, Topic};

const WATCH_PERIOD: Duration = Duration::from_millis(250);

pub struct WorkerPool<'a> {
    pub workers: Vec<Worker>,
    bench: &'a Bench,
    workload: &'a Workload,
    topic: &'a Topic,
}

impl<'a> WorkerPool<'a> {
    pub fn new(bench: &'a Bench, workload: &'a Workload, topic: &'a Topic) -> Result<Self> {
        let worker = |_| Worker::new(workload, &topic.name, &bench.options, bench.stop.clone());
        Ok(Self {
            workers: bench.cores.iter().map(worker).collect::<Result<_>>()?,
            bench,
            workload,
            topic,
        })
    }

    /// A producer writes to all its thread's partitions, over one connection to each leader.
    pub fn connect_producers(&mut self, cluster: &mut Cluster) -> Result<()> {
        let (batches, mut number) = (self.workload.batches_per_request as usize, 0);
        for thread in 0..self.workers.len() {
            let count = self.share(self.workload.producers, thread).len();
            let leaders = self.by_leader(self.share(self.workload.partitions, thread));
            let worker = &mut self.workers[thread];
            for index in 0..count {
                for (leader, partitions) in &leaders {
                    ensure!(!self.bench.stop.load(Relaxed), Stopped);
                    ensure!(
                        batches <= partitions.len(),
                        "a request of {batches} batches needs as many partitions on each broker for each generator core, not {}",
                        partitions.len()
                    );
                    let identity = self.workload.idempotent.then(|| cluster.init_producer_id());
                    let identity = identity.transpose()?;
                    let rotation = Rotation {
                        producer: number,
                        partitions: partitions.clone(),
                        first: (index * partitions.len() / count) as u64,
                    };
                    number += 1;
                    let failure = || format!("cannot open producer connection {number}");
                    let link = worker.link(cluster.open(*leader).with_context(failure)?)?;
                    let producer = Producer::new(link, worker.producers.len(), identity, rotation);
                    worker.producers.push(producer);
                }
            }
        }
        Ok(())
    }

    /// Each group divides the partitions among its `consumers`.
    pub fn connect_consumers(&mut self, cluster: &mut Cluster, consumers: u32) -> Result<()> {
        let (topic, batch_records) = (&self.topic.name, self.workload.batch_records);
        for thread in 0..self.workers.len() {
            let count = self.share(consumers, thread).len();
            for index in (0..self.workload.groups).flat_map(|_| 0..count) {
                let partitions = self.share(self.workload.partitions, thread);
                for (leader, partitions) in self.by_leader(partitions.skip(index).step_by(count)) {
                    ensure!(!self.bench.stop.load(Relaxed), Stopped);
                    let link = self.workers[thread].link(cluster.open(leader)?)?;
                    let consumer = Consumer::new(link, topic, &partitions, batch_records);
                    self.workers[thread].consumers.push(consumer);
                }
            }
        }
        Ok(())
    }

    /// Each worker's part of the workload's rate, if it has one.
    pub fn timetables(&self, start: u64) -> Vec<Option<Timetable>> {
        let (workers, workload) = (&self.workers, self.workload);
        let rate = workload.rate.records_per_second(workload.record_size);
        let connections: usize = workers.iter().map(|worker| worker.producers.len()).sum();
        let timetable = |(thread, worker): (usize, &Worker)| {
            let spacing = 1e9 * workload.request_records() as f64 / rate?;
            Some(Timetable {
                start: start.saturating_add((spacing * thread as f64) as u64),
                interval: spacing * connections as f64 / worker.producers.len() as f64,
                producers: worker.producers.len() as u64,
            })
        };
        workers.iter().enumerate().map(timetable).collect()
    }

    /// Runs `job` for each worker on its core, and shows their progress. One failure stops all.
    pub fn run(
        &mut self,
        phase: &str,
        goal: Goal,
        job: impl Fn(usize, &mut Worker) -> Result<()> + Sync,
    ) -> Result<()> {
        let bench = self.bench;
        let gauges = Vec::from_iter(self.workers.iter().map(|worker| worker.gauges.clone()));
        let mut progress = Progress::new(phase.into(), goal, self.workload.record_size);
        let mut watch = || {
            progress.update(&gauges);
            let broker = bench.local_broker.as_ref();
            broker.map_or(Ok(()), LocalBroker::ensure_room)
        };
        let (sender, results) = mpsc::channel();
        thread::scope(|scope| {
            for (thread, (worker, &id)) in self.workers.iter_mut().zip(&bench.cores).enumerate() {
                let (sender, job) = (sender.clone(), &job);
                scope.spawn(move || {
                    let pinned = core_affinity::set_for_current(CoreId { id }).then_some(());
                    let pinned = pinned.with_context(|| format!("cannot run on core {id}"));
                    let _ = sender.send(pinned.and_then(|()| job(thread, worker)));
                });
            }
            drop(sender);
            loop {
                let result = match results.recv_timeout(WATCH_PERIOD) {
                    Ok(result) => result,
                    Err(mpsc::RecvTimeoutError::Timeout) => watch(),
                    Err(mpsc::RecvTimeoutError::Disconnected) => return Ok(()),
                };
                result.inspect_err(|_| bench.stop.store(true, Relaxed))?;
            }
        })
    }

    /// The numbers below `total` that fall to a thread.
    fn share(&self, total: u32, thread: usize) -> impl ExactSizeIterator<Item = usize> + use<> {
        (thread..total as usize).step_by(self.workers.len())
    }

    fn by_leader(&self, partitions: impl Iterator<Item = usize>) -> Vec<(NodeId, Arc<[i32]>)> {
        let mut led = BTreeMap::<NodeId, Vec<i32>>::new();
        for partition in partitions {
            led.entry(self.topic.leaders[partition])
                .or_default()
                .push(partition as i32);
        }
        led.into_iter()
            .map(|(leader, partitions)| (leader, partitions.into()))
            .collect()
    }
}
