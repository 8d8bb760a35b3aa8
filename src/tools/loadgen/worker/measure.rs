//! The warm-up and the measured window.

use std::mem::replace;

use anyhow::{Result, ensure};

use super::Worker;
use super::rate_control::{Counts, FIRST_RATE, RateControl};
use crate::tools::loadgen::event_loop::EventLoop;
use crate::tools::loadgen::pacing::{self, SECOND, Timetable};
use crate::tools::loadgen::recorder::Recorder;
use crate::tools::loadgen::shared::{Demand, Shared};
use crate::tools::loadgen::units::{Rate, Span};

/// The most that a record waits for the generator, where it would linger anyway.
const MOST_SLACK: u64 = 200_000;
/// OpenMessaging Benchmark takes a backlog of this many records for none.
const NO_BACKLOG: f64 = 1000.0;
const NEVER: u64 = u64::MAX / 4;

/// What the window must do at times of its own.
struct Schedule {
    slack: u64,
    next_restart: u64,
    restarts: usize,
    rate_control: Option<RateControl>,
}

impl Worker {
    /// Runs the warm-up from `start`, then the measured window, and waits for what was due in it.
    /// What was measured is kept even if that fails.
    pub(super) fn measure(&mut self, start: u64) -> Result<()> {
        let workload = &self.plan.workload;
        let (opens, duration) = (
            start + workload.warmup_in_effect().nanoseconds(),
            workload.duration.nanoseconds(),
        );
        let rate = workload.rate.records_per_second(workload.record_size);
        self.clients.shared.recorder = match rate.filter(|_| workload.pause_backlog.0 > 0) {
            Some(rate) => {
                let bytes_a_second =
                    rate * (workload.record_size.0 * u64::from(workload.groups)) as f64;
                let growing =
                    (workload.pause_backlog.0 as f64 / bytes_a_second * 1e9).min(1e17) as u64;
                Recorder::new(opens..NEVER, duration + 2 * growing)
            }
            None if workload.has_backlog() => Recorder::new(opens..opens + duration, duration / 8),
            None => Recorder::new(opens..opens + duration, duration),
        };
        let mut busy_share = 0.0;
        let result = self.run_window(start, rate, &mut busy_share);
        let mut recorder = replace(&mut self.clients.shared.recorder, Recorder::unmeasured());
        recorder.close(pacing::now());
        self.measured = Some((recorder, busy_share));
        result
    }

    fn run_window(&mut self, start: u64, rate: Option<f64>, busy_share: &mut f64) -> Result<()> {
        let plan = self.plan.clone();
        let (workload, window) = (&plan.workload, self.clients.shared.recorder.window.clone());
        while pacing::now() < start {
            self.clients.turn(Some(start))?;
        }
        let is_adjusted = workload.rate == Rate::Sustainable;
        self.begin(match rate.or(is_adjusted.then_some(FIRST_RATE)) {
            Some(rate) => self.paced(start, 0, rate),
            None if workload.has_backlog() => Demand::Idle,
            None => Demand::FlatOut { until: window.end },
        });
        self.pause_consumers(false);
        let mut schedule = Schedule {
            slack: match workload.accumulates() {
                true => MOST_SLACK.min(workload.linger().nanoseconds() / 8),
                false => 0,
            },
            next_restart: window.start + workload.rebalance_every.map_or(NEVER, Span::nanoseconds),
            restarts: 0,
            rate_control: is_adjusted
                .then(|| RateControl::new(workload, self.clients.shared.weight(), start)),
        };
        let backlog = self.backlog_records;
        let has_read_backlog = |shared: &Shared| (1..=shared.read).contains(&backlog);
        self.run_until(window.start, &mut schedule, has_read_backlog)?;

        let (opened, busy_before) = (pacing::now(), self.clients.waiter.busy_time());
        let result = match workload.pause_backlog.0 {
            0 => self.run_until(window.end, &mut schedule, has_read_backlog),
            _ => self.fall_behind_and_catch_up(&mut schedule),
        };
        let busy = self.clients.waiter.busy_time().wrapping_sub(busy_before) as i64;
        let closed = pacing::now();
        *busy_share = busy.max(0) as f64 / (closed - opened).max(1) as f64;
        self.clients.shared.recorder.close(closed);
        result?;

        self.clients
            .release(self.clients.shared.recorder.window.end - 1, 0)?;
        let longest = (self
            .clients
            .shared
            .network
            .options
            .request_timeout
            .as_nanos() as u64)
            .max(2 * SECOND);
        self.finish_producing(closed + workload.duration.nanoseconds().clamp(2 * SECOND, longest))?;
        if !workload.has_backlog() {
            self.finish_consuming()?;
        }
        Ok(())
    }

    /// This thread's part of the rate, from turn number `first` on.
    fn paced(&self, start: u64, first: u64, rate: f64) -> Demand {
        let EventLoop {
            producers, shared, ..
        } = &self.clients;
        let spacing = 1e9 * shared.workload.request_records() as f64 / rate;
        let timetable = Timetable {
            start: start.saturating_add((spacing * f64::from(self.thread)) as u64),
            first,
            interval: spacing / shared.weight(),
            producers: producers.len() as u64,
        };
        Demand::Paced {
            timetable,
            released: first,
            taken: first,
        }
    }

    /// Begins a new timetable, once every turn of the old one has been taken at its own time.
    /// Returns whether it has.
    fn adjust_rate(&mut self, control: &mut RateControl, now: u64) -> bool {
        let shared = &self.clients.shared;
        let first = match shared.demand {
            Demand::Paced {
                released, taken, ..
            } if taken == released => taken,
            _ => return false,
        };
        let read = match shared.workload.consumers {
            0 => shared.written,
            _ => shared.read / u64::from(shared.workload.groups),
        };
        let counts = Counts {
            sent: (first * shared.workload.request_records()) as f64 / shared.weight(),
            acknowledged: shared.written as f64 / shared.weight(),
            read: read as f64 / shared.weight(),
        };
        let rate = control.adjust(now, counts);
        self.clients.shared.demand = self.paced(now, first, rate);
        true
    }

    /// The consumers pause until they are `pause_backlog` behind, and `duration` begins once they
    /// have caught up.
    fn fall_behind_and_catch_up(&mut self, schedule: &mut Schedule) -> Result<()> {
        let (shared, workload) = (&self.clients.shared, &self.plan.workload);
        let (weight, duration) = (shared.weight(), workload.duration.nanoseconds());
        let records = workload.pause_backlog.0 as f64 / workload.record_size.0 as f64;
        let backlog = (records * weight).ceil() as u64;
        let left = ((1.0 - workload.drain_share) * records).max(NO_BACKLOG.min(records / 2.0));
        let drained = (left * weight).ceil() as u64;
        // A small backlog can double within one slow fetch.
        let hopeless = backlog + backlog.max((1 << 30) / workload.record_size.0);

        self.pause_consumers(true);
        self.run_until(NEVER, schedule, |shared| shared.lag() >= backlog)?;
        self.pause_consumers(false);
        self.run_until(NEVER, schedule, |shared| {
            !(drained + 1..hopeless).contains(&shared.lag())
        })?;
        ensure!(
            self.clients.shared.lag() < hopeless,
            "the consumers read the backlog more slowly than the producers add to it"
        );
        self.run_until(pacing::now() + duration, schedule, |_| false)
    }

    fn run_until(
        &mut self,
        end: u64,
        schedule: &mut Schedule,
        is_done: impl Fn(&Shared) -> bool,
    ) -> Result<()> {
        loop {
            let now = pacing::now();
            if now >= end || is_done(&self.clients.shared) {
                return Ok(());
            }
            if now >= schedule.next_restart {
                self.restart_members(schedule, now);
            }
            let control = schedule.rate_control.as_mut().filter(|it| it.is_due(now));
            let next_due = match control.is_none_or(|it| self.adjust_rate(it, now)) {
                true => self.clients.release(now, schedule.slack)?,
                false => None,
            };
            self.clients.turn(next_due.map(|due| due.min(end)))?;
            self.watch((self.clients.shared.unfinished > 0).then_some(0))?;
        }
    }

    /// One of each group, each in its turn. A group's first thread does it for all.
    fn restart_members(&mut self, schedule: &mut Schedule, now: u64) {
        let EventLoop {
            consumers,
            groups,
            shared,
            ..
        } = &mut self.clients;
        for group in groups
            .iter_mut()
            .filter(|it| shared.portions[it.portion].share.index == 0)
        {
            let members = &mut consumers[group.consumers.clone()];
            members[schedule.restarts % members.len()].restart(group);
        }
        schedule.restarts += 1;
        schedule.next_restart = now
            + shared
                .workload
                .rebalance_every
                .map_or(NEVER, Span::nanoseconds);
    }
}
