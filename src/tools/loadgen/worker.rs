//! One thread's event loop, which drives the producers and consumers of its own partitions.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use anyhow::{Result, bail, ensure};
use mio::Token;

use super::consumer::Consumer;
use super::link::Link;
use super::outcome::Check;
use super::pacing::{self, SECOND, Timetable, Waiter};
use super::payload::Payload;
use super::producer::{Demand, Producer, Production};
use super::recorder::Recorder;
use super::workload::Workload;
use crate::protocol::Request;
use crate::tools::client::{Acks, Connection, Options};

const GAUGE_PERIOD: u64 = SECOND / 10;

/// What a worker shows of its progress while it runs.
#[derive(Default)]
pub struct Gauges {
    pub produced: AtomicU64,
    pub consumed: AtomicU64,
    pub publish_p99: AtomicU64,
}

pub struct Worker {
    /// Their tokens count up from 0, and the consumers' go on from there.
    pub producers: Vec<Producer>,
    pub consumers: Vec<Consumer>,
    pub recorder: Recorder,
    pub gauges: Arc<Gauges>,
    pub busy_share: f64,
    workload: Workload,
    payload: Payload,
    production: Production,
    waiter: Waiter,
    /// The tokens of the connections that have something to do, perhaps twice.
    ready: Vec<usize>,
    backlog_records: u64,
    stop: Arc<AtomicBool>,
    timeout: u64,
    checked_at: u64,
    progressed_at: u64,
}

impl Worker {
    pub fn new(
        workload: &Workload,
        topic: &str,
        options: &Options,
        stop: Arc<AtomicBool>,
    ) -> Result<Self> {
        Ok(Self {
            producers: Vec::new(),
            consumers: Vec::new(),
            recorder: Recorder::unmeasured(),
            gauges: Arc::default(),
            busy_share: 0.0,
            workload: workload.clone(),
            payload: Payload::new(workload),
            production: Production::new(workload, topic, options.broker_timeout_ms()),
            waiter: Waiter::new()?,
            ready: Vec::new(),
            backlog_records: 0,
            stop,
            timeout: options.request_timeout.as_nanos() as u64,
            checked_at: 0,
            progressed_at: 0,
        })
    }

    /// For the next producer or consumer that is added.
    pub fn link<R: Request>(&self, connection: Connection) -> Result<Link<R>> {
        let token = Token(self.producers.len() + self.consumers.len());
        Link::new(connection, self.waiter.registry(), token)
    }

    /// Writes a backlog, unmeasured.
    pub fn fill(&mut self, batches: u64) -> Result<()> {
        self.backlog_records = batches * u64::from(self.workload.batch_records);
        self.begin(Demand::Fill { batches });
        while !self.production.is_finished() {
            self.turn(None, true)?;
        }
        Ok(())
    }

    /// Runs the warm-up from `start`, then the measured window, and waits for what was due in it.
    pub fn measure(&mut self, start: u64, warmup: u64, timetable: Option<Timetable>) -> Result<()> {
        let duration = self.workload.duration.nanoseconds();
        let likely_duration = if self.workload.has_backlog() {
            duration / 8
        } else {
            duration
        };
        let window = start + warmup..start + warmup + duration;
        self.recorder = Recorder::new(window.clone(), likely_duration);
        while pacing::now() < start {
            self.waiter
                .wait(Some(start))?
                .for_each(|event| notice(&mut self.producers, &mut self.consumers, event));
        }
        self.begin(match timetable {
            Some(timetable) => Demand::Paced {
                timetable,
                released: 0,
            },
            None if self.workload.has_backlog() => Demand::Idle,
            None => Demand::FlatOut { until: window.end },
        });

        self.run_until(window.start)?;
        let (opened, busy_before) = (pacing::now(), self.waiter.busy_time());
        self.run_until(window.end)?;
        let busy = self.waiter.busy_time().wrapping_sub(busy_before) as i64;
        let closed = pacing::now();
        self.busy_share = busy.max(0) as f64 / (closed - opened) as f64;
        self.recorder.window.end = closed.min(window.end);

        self.release(self.recorder.window.end - 1)?;
        self.finish_producing(closed + duration.clamp(2 * SECOND, self.timeout.max(2 * SECOND)))?;
        if !self.workload.has_backlog() {
            self.finish_consuming()?;
        }
        Ok(())
    }

    /// Reads, unmeasured, whatever the consumers have not yet read.
    pub fn read_rest(&mut self) -> Result<()> {
        self.begin(Demand::Idle);
        self.finish_consuming()
    }

    pub fn add_findings(&self, check: &mut Check) {
        for cursor in self.consumers.iter().flat_map(|consumer| &consumer.cursors) {
            check.records_read +=
                cursor.arrivals.batches() * u64::from(self.workload.batch_records);
            check.faults += match self.workload.acks {
                Acks::None => cursor.arrivals.faults_without_promises(),
                _ => cursor
                    .arrivals
                    .faults(self.production.acknowledged[cursor.partition as usize]),
            };
        }
    }

    fn begin(&mut self, demand: Demand) {
        self.production.demand = demand;
        self.progressed_at = pacing::now();
        self.ready
            .extend(0..self.producers.len() + self.consumers.len());
    }

    /// Ends early when the backlog has been read.
    fn run_until(&mut self, end: u64) -> Result<()> {
        let backlog = self.backlog_records * u64::from(self.workload.groups);
        loop {
            let now = pacing::now();
            if now >= end || (1..=self.recorder.all_consumed).contains(&backlog) {
                return Ok(());
            }
            let next_due = self.release(now)?;
            self.turn(
                next_due.map(|due| due.min(end)),
                self.production.in_flight > 0,
            )?;
        }
    }

    /// Sends what has fallen due by `now`, and returns when the next request does.
    fn release(&mut self, now: u64) -> Result<Option<u64>> {
        let Demand::Paced {
            timetable,
            released,
        } = &mut self.production.demand
        else {
            return Ok(None);
        };
        let (timetable, first) = (*timetable, *released);
        if timetable.due(first) > now {
            return Ok(Some(timetable.due(first)));
        }
        *released = timetable.due_by(now);
        let end = *released;
        for request in first..end.min(first + 10_000) {
            self.recorder.noticed(timetable.due(request), now);
        }
        for request in first..end.min(first + timetable.producers) {
            self.advance((request % timetable.producers) as usize)?;
        }
        Ok(Some(timetable.due(end)))
    }

    /// A broker that cannot keep the rate would take ever longer to catch up, hence the deadline.
    fn finish_producing(&mut self, deadline: u64) -> Result<()> {
        while !self.production.is_finished() {
            if pacing::now() >= deadline {
                for producer in &self.producers {
                    producer.give_up(&self.production, &mut self.recorder);
                }
                self.production.demand = Demand::Idle;
            }
            self.turn(None, true)?;
        }
        Ok(())
    }

    fn finish_consuming(&mut self) -> Result<()> {
        let since = pacing::now();
        self.progressed_at = since;
        while !self
            .consumers
            .iter()
            .all(|consumer| consumer.is_finished(&self.production.acknowledged, since))
        {
            self.turn(None, true)?;
        }
        Ok(())
    }

    /// Waits for events, no later than `until`, and serves each connection that is ready once.
    fn turn(&mut self, until: Option<u64>, expects_progress: bool) -> Result<()> {
        let had_some = !self.ready.is_empty();
        let until = if had_some { Some(0) } else { until };
        for event in self.waiter.wait(until)? {
            notice(&mut self.producers, &mut self.consumers, event);
            self.ready.push(event.token().0);
        }
        if had_some {
            self.ready.sort_unstable();
            self.ready.dedup();
        }
        let count = self.ready.len();
        for index in 0..count {
            self.advance(self.ready[index])?;
        }
        self.ready.drain(..count);
        self.check_progress(expects_progress)
    }

    fn advance(&mut self, token: usize) -> Result<()> {
        let has_more = match token.checked_sub(self.producers.len()) {
            None => self.producers[token].advance(
                &mut self.production,
                &mut self.payload,
                &mut self.recorder,
            )?,
            Some(index) => self.consumers[index].advance(&self.payload, &mut self.recorder)?,
        };
        if has_more {
            self.ready.push(token);
        }
        Ok(())
    }

    /// Now and then: shows progress, and notices an interrupt or a broker that has gone silent.
    fn check_progress(&mut self, expects_progress: bool) -> Result<()> {
        let now = pacing::now();
        if now < self.checked_at + GAUGE_PERIOD {
            return Ok(());
        }
        self.checked_at = now;
        if self.stop.load(Relaxed) {
            bail!(Stopped);
        }
        let (gauges, recorder) = (&self.gauges, &self.recorder);
        let produced = gauges.produced.swap(recorder.all_produced, Relaxed);
        let consumed = gauges.consumed.swap(recorder.all_consumed, Relaxed);
        let p99 = recorder.recent_p99().unwrap_or(0);
        gauges.publish_p99.store(p99, Relaxed);
        if !expects_progress
            || produced != recorder.all_produced
            || consumed != recorder.all_consumed
        {
            self.progressed_at = now;
        }
        ensure!(
            now - self.progressed_at < self.timeout,
            "the broker has not answered for {} s",
            self.timeout / SECOND
        );
        Ok(())
    }
}

/// The run was told to stop.
#[derive(Debug, thiserror::Error)]
#[error("interrupted")]
pub struct Stopped;

fn notice(producers: &mut [Producer], consumers: &mut [Consumer], event: &mio::event::Event) {
    match event.token().0.checked_sub(producers.len()) {
        None => producers[event.token().0].link.notice(event),
        Some(index) => consumers[index].link.notice(event),
    }
}
