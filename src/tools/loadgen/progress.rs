//! Live progress on standard error: a bar on a terminal, and otherwise a line for each phase.

use std::iter::Sum;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressFinish, ProgressStyle};
use serde::{Deserialize, Serialize};

use super::outcome::milliseconds;
use super::units::{MIB, Size, figure};

const STEPS: u64 = 1000;

/// Records since the run began.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Reading {
    pub produced: u64,
    pub consumed: u64,
    pub lag: u64,
    pub publish_p99: u64,
}

/// Where a worker or an agent shows its progress while it runs.
#[derive(Clone, Default)]
pub struct Gauge(Arc<Mutex<Reading>>);

impl Gauge {
    pub fn set(&self, reading: Reading) {
        *self.0.lock().expect("copying does not panic") = reading;
    }

    pub fn get(&self) -> Reading {
        *self.0.lock().expect("copying does not panic")
    }
}

impl Sum for Reading {
    fn sum<I: Iterator<Item = Self>>(readings: I) -> Self {
        readings.fold(Self::default(), |sum, it| Self {
            produced: sum.produced + it.produced,
            consumed: sum.consumed + it.consumed,
            lag: sum.lag + it.lag,
            publish_p99: sum.publish_p99.max(it.publish_p99),
        })
    }
}

/// What ends a phase.
#[derive(Clone, Copy)]
pub enum Goal {
    Time(Duration),
    Produced(u64),
    Consumed(u64),
}

pub struct Progress {
    bar: ProgressBar,
    goal: Goal,
    record_size: Size,
    start: Instant,
    /// When the bar was last drawn, and the records by then.
    previous: Option<(Instant, u64)>,
}

impl Progress {
    pub fn new(phase: String, goal: Goal, record_size: Size) -> Self {
        let bar = ProgressBar::with_draw_target(Some(STEPS), ProgressDrawTarget::stderr());
        if bar.is_hidden() {
            eprintln!("{phase}");
        }
        let style = ProgressStyle::with_template("{prefix} [{bar:16}] {wide_msg}")
            .expect("the template is valid");
        let bar = bar
            .with_style(style.progress_chars("=> "))
            .with_prefix(phase)
            .with_finish(ProgressFinish::AndClear);
        Self {
            bar,
            goal,
            record_size,
            start: Instant::now(),
            previous: None,
        }
    }

    pub fn update(&mut self, reading: Reading) {
        let Reading {
            produced, consumed, ..
        } = reading;
        let (records, share) = match self.goal {
            Goal::Time(length) => (produced, self.start.elapsed().div_duration_f64(length)),
            Goal::Produced(all) => (produced, produced as f64 / all as f64),
            Goal::Consumed(all) => (consumed, consumed as f64 / all as f64),
        };
        let now = Instant::now();
        if let Some((then, before)) = self.previous.replace((now, records)) {
            let rate = records.saturating_sub(before) as f64 / (now - then).as_secs_f64();
            let mut message = format!(
                "{} records/s  {} MiB/s",
                figure(rate),
                figure(rate * self.record_size.0 as f64 / MIB)
            );
            if let p99 @ 1.. = reading.publish_p99 {
                message += &format!("  p99 {} ms", figure(milliseconds(p99)));
            }
            self.bar.set_message(message);
        }
        self.bar
            .set_position((share.min(1.0) * STEPS as f64) as u64);
    }
}
