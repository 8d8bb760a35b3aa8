//! The workers of a run: which partitions each has, their connections, and their pinned threads.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use core_affinity::CoreId;

use super::consumer::Consumer;
use super::link::Link;
use super::pacing::Timetable;
use super::payload::Identity;
use super::producer::Producer;
use super::worker::{Gauges, Stopped, Worker};
use super::workload::Workload;
use crate::ids::NodeId;
use crate::tools::client::{Cluster, Topic};

const WATCH_PERIOD: Duration = Duration::from_millis(250);

pub struct WorkerPool<'a> {
    pub workers: Vec<Worker>,
    cores: &'a [usize],
    workload: &'a Workload,
    topic: &'a Topic,
    stop: Arc<AtomicBool>,
}

impl<'a> WorkerPool<'a> {
    /// Setting `stop` ends whatever the pool is doing.
    pub fn new(
        cluster: &mut Cluster,
        workload: &'a Workload,
        topic: &'a Topic,
        cores: &'a [usize],
        stop: &Arc<AtomicBool>,
    ) -> Result<Self> {
        let workers = cores
            .iter()
            .map(|_| Worker::new(workload, &topic.name, cluster.options(), stop.clone()));
        let mut pool = Self {
            workers: workers.collect::<Result<_>>()?,
            cores,
            workload,
            topic,
            stop: stop.clone(),
        };
        pool.connect_producers(cluster)?;
        Ok(pool)
    }

    /// A producer writes to all its thread's partitions, over one connection to each leader.
    fn connect_producers(&mut self, cluster: &mut Cluster) -> Result<()> {
        let mut number = 0;
        for thread in 0..self.cores.len() {
            let count = self.share(self.workload.producers, thread);
            let leaders = self.by_leader(self.partitions(thread));
            for index in 0..count {
                for (leader, partitions) in &leaders {
                    ensure!(!self.stop.load(Relaxed), Stopped);
                    ensure!(
                        self.workload.batches_per_request as usize <= partitions.len(),
                        "a request of {} batches needs as many partitions on each broker for each generator core, not {}",
                        self.workload.batches_per_request,
                        partitions.len()
                    );
                    let identity = self
                        .workload
                        .idempotent
                        .then(|| cluster.init_producer_id())
                        .transpose()?;
                    let identity = identity.map(|(id, epoch)| Identity { id, epoch });
                    let worker = &mut self.workers[thread];
                    let (registry, token) = worker.next_registration();
                    let connection = cluster.open(*leader).with_context(|| {
                        format!("cannot open producer connection {}", number + 1)
                    })?;
                    let link = Link::new(connection, registry, token)?;
                    let first = (index * partitions.len() / count) as u64;
                    worker.producers.push(Producer::new(
                        link,
                        token.0,
                        identity,
                        number,
                        partitions.clone(),
                        first,
                    ));
                    number += 1;
                }
            }
        }
        Ok(())
    }

    /// Each group divides the partitions among its `consumers`.
    pub fn connect_consumers(&mut self, cluster: &mut Cluster, consumers: u32) -> Result<()> {
        for thread in 0..self.cores.len() {
            let count = self.share(consumers, thread);
            for index in (0..self.workload.groups).flat_map(|_| 0..count) {
                for (leader, partitions) in
                    self.by_leader(self.partitions(thread).skip(index).step_by(count))
                {
                    ensure!(!self.stop.load(Relaxed), Stopped);
                    let worker = &mut self.workers[thread];
                    let (registry, token) = worker.next_registration();
                    let link = Link::new(cluster.open(leader)?, registry, token)?;
                    worker.consumers.push(Consumer::new(
                        link,
                        &self.topic.name,
                        &partitions,
                        self.workload.batch_records,
                    ));
                }
            }
        }
        Ok(())
    }

    /// Each worker's part of the workload's rate, if it has one.
    pub fn timetables(&self, start: u64) -> Vec<Option<Timetable>> {
        let rate = self
            .workload
            .rate
            .records_per_second(self.workload.record_size);
        let connections: usize = self
            .workers
            .iter()
            .map(|worker| worker.producers.len())
            .sum();
        let timetable = |(thread, worker): (usize, &Worker)| {
            let spacing = 1e9 * self.workload.request_records() as f64 / rate?;
            Some(Timetable {
                start: start.saturating_add((spacing * thread as f64) as u64),
                interval: spacing * connections as f64 / worker.producers.len() as f64,
                producers: worker.producers.len() as u64,
            })
        };
        self.workers.iter().enumerate().map(timetable).collect()
    }

    /// Runs `job` for each worker on its core, and `watch` here until they end. One failure stops all.
    pub fn work(
        &mut self,
        job: impl Fn(usize, &mut Worker) -> Result<()> + Sync,
        mut watch: impl FnMut(&[Arc<Gauges>]) -> Result<()>,
    ) -> Result<()> {
        let gauges: Vec<_> = self
            .workers
            .iter()
            .map(|worker| worker.gauges.clone())
            .collect();
        let (sender, results) = mpsc::channel();
        thread::scope(|scope| {
            for (thread, (worker, &id)) in self.workers.iter_mut().zip(self.cores).enumerate() {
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
                    Err(mpsc::RecvTimeoutError::Timeout) => watch(&gauges),
                    Err(mpsc::RecvTimeoutError::Disconnected) => return Ok(()),
                };
                result.inspect_err(|_| self.stop.store(true, Relaxed))?;
            }
        })
    }

    fn share(&self, total: u32, thread: usize) -> usize {
        (thread..total as usize).step_by(self.cores.len()).len()
    }

    fn partitions(&self, thread: usize) -> impl Iterator<Item = usize> {
        (thread..self.workload.partitions as usize).step_by(self.cores.len())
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
