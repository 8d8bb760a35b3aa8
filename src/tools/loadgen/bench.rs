//! A run from start to end: the topics, the backlog, the measured part and the check.

use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use super::generators::Generators;
use super::local_broker::LocalBroker;
use super::outcome::{Measurements, Outcome};
use super::pacing;
use super::plan::Plan;
use super::profiler::Profiler;
use super::progress::{Goal, Progress};
use super::samples::Samples;
use super::topics;
use super::units::{Rate, figure};
use super::worker::{Step, Stopped};
use super::workload::Workload;
use crate::metrics::Profile;
use crate::tools::client::{Cluster, Options, Topic};

/// Where and how workloads are run.
pub struct Bench {
    pub options: Options,
    /// The broker that `options` names, if it is ours.
    pub local_broker: Option<LocalBroker>,
    pub label: String,
    /// One thread runs on each.
    pub cores: Vec<usize>,
    /// Shell commands that each start `skidway bench-agent` somewhere.
    pub agents: Vec<String>,
    pub topic: Option<String>,
    pub keep_topic: bool,
    /// Shell commands for just before and just after the measured part.
    pub before: Option<String>,
    pub after: Option<String>,
    pub stop: Arc<AtomicBool>,
}

/// What a run has come to so far, which outlasts its failure.
#[derive(Default)]
struct Course {
    topics: Vec<String>,
    has_joined: bool,
    started_at: Option<jiff::Timestamp>,
    broker_profiles: Vec<Profile>,
}

impl Bench {
    /// A run that fails once its warm-up has begun still has an outcome, which names the failure.
    pub fn run(&self, workload: &Workload) -> Result<(Outcome, Measurements)> {
        let mut workload = workload.clone();
        let samples = Samples::load(&mut workload)?;
        let mut cluster = Cluster::connect(&self.options)?;
        let mut generators = Generators::start(self)?;
        let threads = generators.threads();
        workload.validate(threads)?;
        workload.validate_load(generators.most_threads(), threads)?;
        let id = format!("{:08x}", fastrand::u32(..));
        let id_prefix = format!("{}-{id}", self.topic.as_deref().unwrap_or("bench"));
        let name = self.topic.clone().unwrap_or_else(|| id_prefix.clone());
        let plan = Arc::new(Plan {
            workload,
            samples,
            name,
            id_prefix,
            threads,
        });

        let mut course = Course::default();
        let result = self.conduct(&mut cluster, &mut generators, &plan, &mut course);
        let (findings, collected) = generators.finish();
        let result = result.and(collected);
        let broker_is_about_to_go = self.local_broker.is_some() && result.is_err();
        if !self.keep_topic && !broker_is_about_to_go {
            topics::remove(&mut cluster, &plan, &course.topics, course.has_joined);
        }

        let Some((mut findings, started_at)) = findings.zip(course.started_at) else {
            return result.and_then(|()| Err(Stopped.into()));
        };
        // Some of the records were never looked for.
        findings
            .check
            .take_if(|check| result.is_err() && check.faults == Default::default());
        let measurements = Measurements {
            started_at,
            findings,
            error: result.err().map(|error| format!("{error:#}")),
            broker_profiles: course.broker_profiles,
        };
        let mut outcome = Outcome::new(&self.label, &plan.workload, &measurements);
        outcome.generator.agents = self.agents.len();
        Ok((outcome, measurements))
    }

    fn conduct(
        &self,
        cluster: &mut Cluster,
        generators: &mut Generators,
        plan: &Arc<Plan>,
        course: &mut Course,
    ) -> Result<()> {
        let workload = &plan.workload;
        let show =
            |phase: &str, goal| Some(Progress::new(phase.into(), goal, workload.record_size));
        let topics = topics::create(cluster, plan, &mut course.topics, || self.go_on())?;
        if workload.share {
            course.has_joined = true;
            topics::create_share_groups(cluster, plan, &topics, || self.go_on())?;
        }
        generators.prepare(plan)?;
        generators.take_step(Step::ConnectProducers, None)?;

        let mut goal = Goal::Time(workload.warmup.0 + workload.duration.0);
        if workload.has_backlog() {
            let phase = format!("Writing a backlog of {}", workload.backlog);
            let written = Goal::Produced(workload.backlog.0.div_ceil(workload.record_size.0));
            generators.take_step(Step::Fill, show(&phase, written))?;
            goal = Goal::Consumed(generators.reading().lag);
        }
        if workload.consumers > 0 {
            course.has_joined |= workload.has_members();
            generators.take_step(Step::ConnectConsumers, None)?;
        }

        self.run_hook("--before", &self.before)?;
        let everywhere = Topic {
            name: plan.name.clone(),
            leaders: topics.into_iter().flat_map(|topic| topic.leaders).collect(),
        };
        let profiler = Profiler::begin(cluster, &everywhere);
        let (start, warmup) = (generators.agree_on_start()?, workload.warmup_in_effect().0);
        let head_start = Duration::from_nanos(start.saturating_sub(pacing::now()));
        course.started_at = Some(jiff::Timestamp::now() + head_start + warmup);
        let phase = match workload.rate {
            Rate::Records(rate) => format!("Measuring at {} records/s", figure(rate)),
            _ => "Measuring".to_owned(),
        };
        let mut measured = Ok(());
        course.broker_profiles = profiler.around(warmup, || {
            measured = generators.take_step(Step::Measure { start }, show(&phase, goal));
            Ok(())
        })?;
        measured?;
        self.run_hook("--after", &self.after)?;

        if workload.check {
            let reading = generators.reading();
            let all = Goal::Consumed(reading.consumed + reading.lag);
            generators.take_step(Step::Check, show("Checking", all))?;
        }
        if course.has_joined {
            generators.take_step(Step::Leave, None)?;
        }
        Ok(())
    }

    /// Fails when the run is to stop.
    pub(super) fn go_on(&self) -> Result<()> {
        ensure!(!self.stop.load(Relaxed), Stopped);
        self.local_broker
            .as_ref()
            .map_or(Ok(()), LocalBroker::ensure_room)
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
        self.go_on()?;
        ensure!(status.success(), "the {flag} command failed ({status})");
        Ok(())
    }
}
