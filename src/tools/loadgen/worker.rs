//! One thread's part in each step of a run.

mod consume;
mod measure;
mod queue;
mod rate_control;

use std::mem::{replace, take};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread::JoinHandle;

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use super::consumer::Membership;
use super::event_loop::EventLoop;
use super::findings::Findings;
use super::outcome::Check;
use super::pacing::{self, SECOND, Waiter};
use super::plan::Plan;
use super::producer::{Producer, Seat};
use super::progress::{Gauge, Reading};
use super::queue::ShareConsumer;
use super::recorder::Recorder;
use super::shared::{Demand, Shared};
use crate::tools::client::{Acks, Cluster, Options};

const WATCH_PERIOD: u64 = SECOND / 10;

/// Every thread of every generator ends a step before any begins the next.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Step {
    ConnectProducers,
    Fill,
    ConnectConsumers,
    /// The warm-up begins at `start`.
    Measure {
        start: u64,
    },
    Check,
    Leave,
}

/// The run was told to stop.
#[derive(Debug, thiserror::Error)]
#[error("interrupted")]
pub struct Stopped;

pub struct Worker {
    pub gauge: Gauge,
    /// Among those of all generators.
    thread: u32,
    plan: Arc<Plan>,
    clients: EventLoop,
    /// Needed only to connect the producers.
    cluster: Option<Cluster>,
    halt: Arc<AtomicBool>,
    /// What the window's recorder and the thread's load were, once it is over.
    measured: Option<(Recorder, f64)>,
    is_checked: bool,
    backlog_records: u64,
    watched_at: u64,
    progressed_at: u64,
    progress: (u64, u64),
}

impl Worker {
    pub fn new(
        plan: Arc<Plan>,
        thread: u32,
        options: &Options,
        halt: Arc<AtomicBool>,
    ) -> Result<Self> {
        let (waiter, mut cluster) = (Waiter::new()?, Cluster::connect(options)?);
        let shared = Shared::new(&plan, thread, &mut cluster, waiter.registry())?;
        Ok(Self {
            gauge: Gauge::default(),
            thread,
            plan,
            clients: EventLoop::new(shared, waiter),
            cluster: Some(cluster),
            halt,
            measured: None,
            is_checked: false,
            backlog_records: 0,
            watched_at: 0,
            progressed_at: 0,
            progress: (0, 0),
        })
    }

    pub fn take_step(&mut self, step: Step) -> Result<()> {
        self.clients.shared.resumed_at = pacing::now();
        self.begin(Demand::Idle);
        let result = match step {
            Step::ConnectProducers => self.connect_producers(),
            Step::Fill => self.fill(),
            Step::ConnectConsumers if self.plan.workload.share => self.connect_share_consumers(),
            Step::ConnectConsumers => self.connect_consumers(self.plan.workload.consumers),
            Step::Measure { start } => self.measure(start),
            Step::Check => self.check(),
            Step::Leave if self.plan.workload.share => self.leave_share_groups(),
            Step::Leave => self.leave(),
        };
        self.show_progress();
        result
    }

    fn connect_producers(&mut self) -> Result<()> {
        let mut cluster = self.cluster.take().expect("producers connect once");
        let EventLoop {
            producers, shared, ..
        } = &mut self.clients;
        let id_prefix = format!("{}-producer-{}", self.plan.id_prefix, self.thread);
        for portion in 0..shared.portions.len() {
            let count = shared.portions[portion].share.of(shared.workload.producers);
            for index in 0..count {
                ensure!(!self.halt.load(Relaxed), Stopped);
                let seat = Seat {
                    client: producers.len(),
                    portion,
                    index,
                    count,
                };
                producers.push(Producer::connect(seat, &id_prefix, &mut cluster, shared)?);
            }
        }
        Ok(())
    }

    /// Writes a backlog, unmeasured.
    fn fill(&mut self) -> Result<()> {
        let EventLoop {
            producers, shared, ..
        } = &mut self.clients;
        let workload = &shared.workload;
        let stamp_size = (workload.record_size.0 * workload.stamp_records()) as f64;
        let left = (workload.backlog.0 as f64 * shared.weight() / stamp_size).ceil() as u64;
        let count = producers.len() as u64;
        for (producer, index) in producers.iter_mut().zip(0..) {
            producer.set_quota(left.saturating_sub(index).div_ceil(count));
        }
        self.begin(Demand::Fill { left });
        self.finish_producing(u64::MAX)?;
        self.backlog_records = self.clients.shared.lag();
        Ok(())
    }

    /// Also returns the threads of the members, which leave their groups if they have not.
    pub fn finish(mut self) -> (Option<Findings>, Vec<JoinHandle<()>>) {
        let open = Vec::from_iter(
            self.clients
                .troubles()
                .map(|(it, trouble, at)| (it, trouble.clone(), at)),
        );
        let EventLoop {
            consumers,
            share_consumers,
            groups,
            shared,
            ..
        } = &mut self.clients;
        let members = consumers.iter_mut().filter_map(|it| it.membership.take());
        let threads = members
            .map(Membership::end)
            .chain(share_consumers.drain(..).map(ShareConsumer::leave))
            .collect();
        let Some((recorder, busy_share)) = self.measured else {
            return (None, threads);
        };
        for (service, trouble, partition) in open {
            shared.note_outage(service, trouble, partition, false);
        }
        let mut outages = take(&mut shared.outages);
        outages.count_from(recorder.window.start);
        let (stamp_records, is_promised) = (
            shared.workload.stamp_records(),
            shared.workload.acks != Acks::None,
        );
        let mut check = Check::default();
        for group in &*groups {
            for (cursor, ledger) in group
                .cursors
                .iter()
                .zip(&shared.portions[group.portion].ledgers)
            {
                let (faults, excused) = cursor.arrivals.verdict(ledger, is_promised);
                check.records_read += cursor.arrivals.stamps() * stamp_records;
                check.resent_records += excused * stamp_records;
                check.redelivered_records += cursor.deliveries.repeated;
                check.faults += faults;
                check.faults.returned += cursor.deliveries.returned;
            }
        }
        let ledgers = shared.portions.iter().flat_map(|portion| &portion.ledgers);
        let loads = ledgers.map(|ledger| ledger.stamps() * stamp_records);
        let findings = Findings {
            recorder,
            busy_shares: vec![busy_share],
            check: self.is_checked.then_some(check),
            outages,
            aborted_records: shared.aborted,
            records_per_partition: [loads.clone().min(), loads.max()].map(|it| it.unwrap_or(0)),
        };
        (Some(findings), threads)
    }

    fn begin(&mut self, demand: Demand) {
        (self.clients.shared.demand, self.clients.shared.is_closing) = (demand, false);
        self.progressed_at = pacing::now();
        self.clients.wake_all();
    }

    /// A broker that cannot keep the rate would take ever longer to catch up, hence the deadline.
    fn finish_producing(&mut self, deadline: u64) -> Result<()> {
        self.clients.shared.is_closing = true;
        self.clients.wake_all();
        while !self.clients.shared.has_sent_all() {
            let EventLoop {
                producers, shared, ..
            } = &mut self.clients;
            if pacing::now() >= deadline && !matches!(shared.demand, Demand::Idle) {
                producers
                    .iter()
                    .for_each(|producer| producer.give_up(shared));
                shared.demand = Demand::Idle;
                self.clients.wake_all();
            }
            self.clients.turn(None)?;
            self.watch(Some(0))?;
        }
        Ok(())
    }

    /// Now and then: shows progress, and notices an interrupt or a run that has come to a stand.
    /// `patience` is how long beyond `delivery_timeout` that may last, if progress is expected.
    fn watch(&mut self, patience: Option<u64>) -> Result<()> {
        let now = pacing::now();
        if now < self.watched_at + WATCH_PERIOD {
            return Ok(());
        }
        self.watched_at = now;
        ensure!(!self.halt.load(Relaxed), Stopped);
        self.clients.look_after(now)?;
        self.show_progress();
        let shared = &self.clients.shared;
        let progress = (shared.written, shared.read);
        if replace(&mut self.progress, progress) != progress || patience.is_none() {
            self.progressed_at = now;
        }
        // An outage is noticed a little sooner, since it can name the cause.
        let limit = shared.workload.delivery_timeout.nanoseconds() + patience.unwrap_or(0) + SECOND;
        ensure!(
            now.saturating_sub(self.progressed_at) < limit,
            "the broker has not answered for {} s",
            limit / SECOND
        );
        Ok(())
    }

    fn show_progress(&self) {
        let shared = &self.clients.shared;
        self.gauge.set(Reading {
            produced: shared.written,
            consumed: shared.read,
            lag: shared.lag(),
            publish_p99: shared.recorder.recent_p99().unwrap_or(0),
        });
    }
}
