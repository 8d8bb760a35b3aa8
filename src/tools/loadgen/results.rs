//! All that one `skidway bench` found: its trials and where they ran, and the file that holds them.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use super::figures::{FIGURES, Figure, Spread};
use super::outcome::{Outcome, Search};
use super::search::rate_of;
use super::setup::Setup;
use super::sweep::{Choice, Point, describe};
use super::workload::Workload;

/// The share of its rate that a trial must reach.
const SUSTAINED: f64 = 0.9;

#[derive(Default)]
pub struct Results {
    /// In the order in which they ran. Results without any are neither shown nor saved.
    pub trials: Vec<Trial>,
    pub search: Option<Search>,
    pub setup: Option<Setup>,
    /// Why the trials ended early.
    pub error: Option<String>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Trial {
    pub settings: Choice,
    /// From 1. A round has one trial of each choice of settings.
    pub round: u32,
    pub outcome: Outcome,
}

/// The trials with the same settings. There is at least one.
pub struct Repeats<'a> {
    pub settings: &'a Choice,
    pub trials: Vec<&'a Trial>,
}

/// One trial lies at the top, so that a program reads any results as it reads a single run's.
#[derive(Serialize)]
struct Written<'a> {
    #[serde(flatten)]
    outcome: Outcome,
    setup: &'a Option<Setup>,
    error: &'a Option<String>,
    points: Vec<Summary<'a>>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    trials: &'a [Trial],
}

#[derive(Serialize)]
struct Summary<'a> {
    settings: &'a Choice,
    trials: usize,
    /// In how many of them.
    not_sustained: usize,
    generator_was_limit: usize,
    figures: BTreeMap<&'static str, Spread>,
}

#[derive(Deserialize)]
struct BesideTheOutcome {
    setup: Option<Setup>,
    error: Option<String>,
    #[serde(default)]
    trials: Vec<Trial>,
}

impl Results {
    pub fn read(path: &Path) -> Result<Self> {
        let bytes = std::fs::read(path).with_context(|| format!("cannot read {path:?}"))?;
        Self::parse(&encoding_rs::UTF_8.decode(&bytes).0)
            .with_context(|| format!("{path:?} is not a result of `skidway bench`"))
    }

    fn parse(text: &str) -> serde_json::Result<Self> {
        let mut outcome: Outcome = serde_json::from_str(text)?;
        let mut rest: BesideTheOutcome = serde_json::from_str(text)?;
        let search = outcome.search.take();
        if rest.trials.is_empty() {
            rest.trials.push(Trial {
                settings: Choice::new(),
                round: 1,
                outcome,
            });
        }
        Ok(Self {
            trials: rest.trials,
            search,
            setup: rest.setup,
            error: rest.error,
        })
    }

    pub fn to_json(&self) -> serde_json::Result<String> {
        let points = self.points();
        let summaries = points.iter().map(|point| Summary {
            settings: point.settings,
            trials: point.trials.len(),
            not_sustained: point.not_sustained(),
            generator_was_limit: point.generator_was_limit(),
            figures: (FIGURES.iter())
                .filter_map(|figure| Some((figure.key, point.spread(figure)?)))
                .collect(),
        });
        serde_json::to_string(&Written {
            outcome: self.shown_outcome(),
            setup: &self.setup,
            error: &self.error,
            points: summaries.collect(),
            trials: if self.is_one_run() { &[] } else { &self.trials },
        })
    }

    pub fn is_one_run(&self) -> bool {
        matches!(&*self.trials, [only] if only.settings.is_empty())
    }

    /// Whether no one trial can stand for the others.
    pub fn is_sweep(&self) -> bool {
        let differ = |pair: &[Trial]| pair[0].settings != pair[1].settings;
        self.search.is_none() && self.trials.windows(2).any(differ)
    }

    /// In the order in which they were given, or by rate after a search.
    pub fn points(&self) -> Vec<Repeats<'_>> {
        let (mut points, mut places) = (Vec::new(), BTreeMap::new());
        for trial in &self.trials {
            let settings = &trial.settings;
            let place = *places.entry(settings).or_insert(points.len());
            if place == points.len() {
                let trials = Vec::new();
                points.push(Repeats { settings, trials });
            }
            points[place].trials.push(trial);
        }
        if self.search.is_some() {
            points.sort_by(|left, right| left.rate().total_cmp(&right.rate()));
        }
        points
    }

    /// The trial that is shown in full: one that failed, or else the middle one at the rate that
    /// a search found, or with the last settings.
    pub fn shown(&self) -> &Trial {
        if let Some(failed) = (self.trials.iter()).find(|it| it.outcome.failure().is_some()) {
            return failed;
        }
        let points = self.points();
        let Some(search) = &self.search else {
            return points.last().expect("there is a trial").middle();
        };
        let found = search.highest_records_per_second;
        let is_found = |it: &&Repeats| found.is_some() && it.asked_rate() == found;
        points.iter().find(is_found).unwrap_or(&points[0]).middle()
    }

    pub fn shown_outcome(&self) -> Outcome {
        let mut outcome = self.shown().outcome.clone();
        outcome.search.clone_from(&self.search);
        outcome
    }

    pub fn failure(&self) -> Option<String> {
        let of_a_trial = || self.trials.iter().find_map(|it| it.outcome.failure());
        self.error.clone().or_else(of_a_trial)
    }

    pub fn rounds(&self) -> u32 {
        self.trials.iter().map(|it| it.round).max().unwrap_or(0)
    }

    /// Trials count as repeats only if they measure the same.
    pub fn ensure_same(&self, planned: &[Point]) -> Result<()> {
        ensure!(self.search.is_none(), "it holds a search");
        for trial in &self.trials {
            let point = planned.iter().find(|it| it.choice == trial.settings);
            let point = point.with_context(|| match describe(&trial.settings) {
                none if none.is_empty() => "it holds no sweep".to_owned(),
                settings => format!("it has trials with {settings}, and this run has none"),
            })?;
            // Whether the records were checked does not change the figures.
            let [ours, theirs] = [&point.workload, &trial.outcome.workload].map(|it| Workload {
                check: true,
                ..it.without_secrets()
            });
            ensure!(
                serde_json::to_value(ours)? == serde_json::to_value(theirs)?,
                "it holds another workload"
            );
        }
        Ok(())
    }
}

/// Even if it caught up afterwards, its latency then depends on the length of the trial.
pub fn fell_behind(run: &Outcome) -> bool {
    let due = rate_of(&run.workload).unwrap_or(0.0) * run.seconds;
    // A request may fall on either side of each end of the window.
    let done = run.produced.records as f64 + 2.0 * run.workload.request_records() as f64;
    run.unsent_records > 0 || done < SUSTAINED * due
}

impl<'a> From<&'a Trial> for Repeats<'a> {
    fn from(trial: &'a Trial) -> Self {
        Self {
            settings: &trial.settings,
            trials: vec![trial],
        }
    }
}

impl<'a> Repeats<'a> {
    pub fn values(&self, figure: &Figure) -> Vec<f64> {
        let values = self.trials.iter().map(|it| (figure.of)(&it.outcome));
        values.flatten().collect()
    }

    pub fn spread(&self, figure: &Figure) -> Option<Spread> {
        Spread::of(self.values(figure))
    }

    pub fn not_sustained(&self) -> usize {
        self.count(fell_behind)
    }

    pub fn generator_was_limit(&self) -> usize {
        self.count(|it| it.generator.limit.is_some())
    }

    pub fn count(&self, holds: fn(&Outcome) -> bool) -> usize {
        self.trials.iter().filter(|it| holds(&it.outcome)).count()
    }

    /// In records a second, unless it ran flat out.
    pub fn asked_rate(&self) -> Option<f64> {
        rate_of(&self.trials[0].outcome.workload)
    }

    /// What was asked for, or flat out what was reached.
    pub fn rate(&self) -> f64 {
        let reached = self.trials.iter().map(|it| it.outcome.produced);
        let reached = Spread::of(reached.map(|it| it.records_per_second).collect());
        (self.asked_rate().or(reached.map(|it| it.median))).unwrap_or(0.0)
    }

    /// By publish p99, or where nothing is published, by how long the reading took.
    pub fn middle(&self) -> &'a Trial {
        let key = |it: &Outcome| (it.publish_latency.as_ref()).map_or(it.seconds, |it| it.p99);
        let mut trials = self.trials.clone();
        trials.sort_by(|left, right| key(&left.outcome).total_cmp(&key(&right.outcome)));
        trials[trials.len() / 2]
    }
}
