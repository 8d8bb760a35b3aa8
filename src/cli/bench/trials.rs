//! The flags that make many trials of one workload, and running those.

use anyhow::{Context, Result, bail, ensure};

use crate::cli::output::notice;
use crate::tools::loadgen::setup::{Broker, Setup};
use crate::tools::loadgen::sweep::{Point, Sweep, describe};
use crate::tools::loadgen::{self, Bench, Measurements, Outcome, Results, Span, Trial};

#[derive(clap::Args)]
pub struct TrialArguments {
    /// Run each of these values of a setting, such as rate=5000,10000 or acks=1,all; may be repeated
    #[arg(long, value_name = "SETTING=VALUE,...", conflicts_with = "topic")]
    pub sweep: Vec<Sweep>,
    /// Run this many trials of the workload, or of each value in a sweep [default: 1]
    #[arg(long, value_name = "N", conflicts_with = "topic")]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=10_000))]
    repeat: Option<u32>,
    /// Search for the highest rate at which p99 latency stays within this time
    #[arg(long, value_name = "TIME", conflicts_with_all = ["topic", "sweep", "repeat", "append"])]
    pub max_p99: Option<Span>,
}

/// Runs trials, and keeps what they measured whatever happens to the next.
pub struct Runner {
    bench: Bench,
    results: Results,
    /// Of each trial that this process ran, if they are wanted.
    measurements: Option<Vec<Measurements>>,
    /// The swept settings of the brokers that have been described.
    described: Vec<String>,
}

impl Runner {
    pub fn new(bench: Bench, mut results: Results, keeps_histograms: bool) -> Result<Self> {
        let here = Setup::here(&bench.cores);
        if let Some(trial) = results.trials.first() {
            let label = &trial.outcome.label;
            ensure!(
                *label == bench.label,
                "cannot append to the trials of {label}"
            );
        }
        match &mut results.setup {
            Some(setup) => {
                ensure!(
                    setup.machine == here.machine,
                    "cannot append to another machine's trials"
                );
                setup.times_run = setup.times_run.saturating_add(1);
            }
            None => results.setup = Some(here),
        }
        Ok(Self {
            bench,
            results,
            measurements: keeps_histograms.then(Vec::new),
            described: Vec::new(),
        })
    }

    /// Stops at the first trial that fails.
    pub fn run_all(&mut self, arguments: &TrialArguments, points: &[Point]) -> Result<()> {
        if let Some(limit) = arguments.max_p99 {
            let run = |point: &Point, round| self.run(point, round);
            let search = loadgen::highest_rate(&points[0].workload, limit, run)?;
            self.results.search = Some(search);
            return Ok(());
        }
        let (earlier, rounds) = (self.results.rounds(), arguments.repeat.unwrap_or(1));
        let (mut number, all) = (0, rounds as usize * points.len());
        for round in (1..=rounds).map(|round| earlier.saturating_add(round)) {
            // Back and forth, so that a machine that slows or warms up favours no value.
            let mut order = Vec::from_iter(points);
            if round % 2 == 0 {
                order.reverse();
            }
            for point in order {
                number += 1;
                if all > 1 {
                    let line = format!("Trial {number} of {all} {}", describe(&point.choice));
                    notice(line.trim_end());
                }
                self.run(point, round)?;
            }
        }
        Ok(())
    }

    fn run(&mut self, point: &Point, round: u32) -> Result<Outcome> {
        let settings = point.broker_settings();
        if !settings.is_empty() {
            // Even for the same settings, since one process may be luckier than the next.
            let broker = self
                .bench
                .local_broker
                .take()
                .context("the broker is not ours")?;
            let broker = broker.replaced(&settings)?;
            self.bench.options.bootstrap_servers = vec![broker.address.clone()];
            self.bench.local_broker = Some(broker);
        }
        self.describe_brokers(settings.join(" "))?;
        let (outcome, measurements) = self.bench.run(&point.workload)?;
        if let Some(all) = &mut self.measurements {
            all.push(measurements);
        }
        self.results.trials.push(Trial {
            settings: point.choice.clone(),
            round,
            outcome: outcome.clone(),
        });
        if let Some(faults) = outcome.faults() {
            bail!("the check failed: {faults}");
        }
        if let Some(error) = outcome.ended_by {
            bail!(error);
        }
        Ok(outcome)
    }

    fn describe_brokers(&mut self, started_with: String) -> Result<()> {
        if self.described.contains(&started_with) {
            return Ok(());
        }
        let known = &mut self
            .results
            .setup
            .as_mut()
            .expect("`new` gave it one")
            .brokers;
        for broker in Broker::all(&self.bench.options, &started_with)? {
            let is_it =
                |it: &&Broker| it.node_id == broker.node_id && it.started_with == started_with;
            match known.iter().find(is_it) {
                Some(earlier) => ensure!(
                    earlier.is_like(&broker),
                    "cannot append to another broker's trials. Then: {earlier} Now: {broker}"
                ),
                None => known.push(broker),
            }
        }
        self.described.push(started_with);
        Ok(())
    }

    /// Stops the broker, if it is ours.
    pub fn finish(self) -> (Results, Vec<Measurements>) {
        (self.results, self.measurements.unwrap_or_default())
    }
}
