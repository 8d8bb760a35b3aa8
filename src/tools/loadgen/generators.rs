//! All the generators of a run, which take its steps together: this process, and any agents.

use std::sync::Arc;

use anyhow::Result;

use super::agent::Agent;
use super::bench::Bench;
use super::findings::Findings;
use super::pacing::{self, SECOND};
use super::plan::Plan;
use super::pool::WorkerPool;
use super::progress::{Progress, Reading};
use super::worker::Step;

/// Lets every thread reach its core before the first request is due.
const HEAD_START: u64 = SECOND / 50;
const HEAD_START_WITH_AGENTS: u64 = SECOND / 5;

pub struct Generators<'a> {
    bench: &'a Bench,
    pool: Option<WorkerPool>,
    agents: Vec<Agent>,
}

impl<'a> Generators<'a> {
    pub fn start(bench: &'a Bench) -> Result<Self> {
        let start = |(number, command): (usize, &String)| Agent::start(number, command);
        let mut agents: Vec<_> = (1..).zip(&bench.agents).map(start).collect::<Result<_>>()?;
        (agents.iter_mut()).try_for_each(|agent| agent.greet(&|| bench.go_on()))?;
        Ok(Self {
            bench,
            pool: None,
            agents,
        })
    }

    pub fn threads(&self) -> u32 {
        self.bench.cores.len() as u32 + self.agents.iter().map(|it| it.threads).sum::<u32>()
    }

    /// Of any one generator.
    pub fn most_threads(&self) -> u32 {
        let of_agents = self.agents.iter().map(|it| it.threads);
        of_agents.fold(self.bench.cores.len() as u32, u32::max)
    }

    pub fn prepare(&mut self, plan: &Arc<Plan>) -> Result<()> {
        let Bench { cores, options, .. } = self.bench;
        let mut thread = cores.len() as u32;
        for agent in &mut self.agents {
            agent.prepare(plan, thread, &options.bootstrap_servers);
            thread += agent.threads;
        }
        self.pool = Some(WorkerPool::new(plan, 0, cores, options)?);
        self.wait_for_agents(&mut None)
    }

    /// A time by which every thread can be ready.
    pub fn agree_on_start(&mut self) -> Result<u64> {
        let bench = self.bench;
        (self.agents.iter_mut()).try_for_each(|agent| agent.read_clock(&|| bench.go_on()))?;
        let slowest = self.agents.iter().map(|agent| agent.round_trip).max();
        Ok(pacing::now() + slowest.map_or(HEAD_START, |it| HEAD_START_WITH_AGENTS + 2 * it))
    }

    pub fn reading(&self) -> Reading {
        let own = self.pool.as_ref().map(WorkerPool::reading);
        self.agents
            .iter()
            .map(|agent| agent.reading)
            .chain(own)
            .sum()
    }

    pub fn take_step(&mut self, step: Step, mut progress: Option<Progress>) -> Result<()> {
        self.agents.iter_mut().for_each(|agent| agent.begin(step));
        let pool = self.pool.as_mut().expect("the generators are prepared");
        pool.take_step(step, |own| {
            (self.agents.iter_mut()).try_for_each(|agent| agent.poll(false).map(drop))?;
            if let Some(progress) = &mut progress {
                progress.update(self.agents.iter().map(|it| it.reading).chain([own]).sum());
            }
            self.bench.go_on()
        })?;
        self.wait_for_agents(&mut progress)
    }

    fn wait_for_agents(&mut self, progress: &mut Option<Progress>) -> Result<()> {
        loop {
            let mut is_any_busy = false;
            for agent in &mut self.agents {
                is_any_busy |= agent.poll(!is_any_busy)?;
            }
            if !is_any_busy {
                return Ok(());
            }
            self.bench.go_on()?;
            if let Some(progress) = progress {
                progress.update(self.reading());
            }
        }
    }

    /// What was measured, if the run came so far, and why an agent's part is missing, if one is.
    pub fn finish(mut self) -> (Option<Findings>, Result<()>) {
        self.agents.iter_mut().for_each(Agent::finish);
        let (mut merged, mut result) = (self.pool.and_then(WorkerPool::finish), Ok(()));
        for agent in self.agents {
            match agent.findings() {
                Ok(findings) => merged = merged.into_iter().chain(findings).reduce(Findings::merge),
                Err(error) => result = result.and(Err(error)),
            }
        }
        (merged, result)
    }
}
