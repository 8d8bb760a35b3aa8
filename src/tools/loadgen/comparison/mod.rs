//! Two results, or the values of one sweep, figure by figure: the difference, and whether it is noise.

mod noise;
mod threshold;

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, bail, ensure};
use serde::{Serialize, Serializer};
use serde_json::Value;

use self::noise::{Change, typical};
pub use self::threshold::Threshold;
use super::breakdown::Table;
use super::figures::{FIGURES, Figure, HIGHEST_RATE};
use super::outcome::Search;
use super::results::{Repeats, Results};
use super::search::bounds;
use super::sweep::describe;
use super::units::figure;

#[derive(Default, Serialize)]
pub struct Comparison {
    pub baseline: String,
    pub candidate: String,
    differences: Vec<Difference>,
    /// What a reader must know to trust it, a sentence each.
    pub notes: Vec<String>,
    pub regressions: Vec<String>,
    /// What is missing or has failed. No threshold passes with these.
    #[serde(skip)]
    gaps: Vec<String>,
}

#[derive(Serialize)]
struct Difference {
    /// The swept settings.
    point: String,
    #[serde(serialize_with = "by_key")]
    figure: &'static Figure,
    baseline: f64,
    candidate: f64,
    trials: [usize; 2],
    #[serde(flatten)]
    change: Change,
    verdict: Verdict,
}

fn by_key<S: Serializer>(figure: &&Figure, output: S) -> Result<S::Ok, S::Error> {
    output.serialize_str(figure.key)
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "snake_case")]
enum Verdict {
    Better,
    Worse,
    WithinNoise,
    NoiseUnknown,
}

impl Comparison {
    pub fn between(baseline: &Results, candidate: &Results) -> Result<Self> {
        let sides = [baseline, candidate];
        let [first, second] = sides.map(|it| it.shown().outcome.label.clone());
        let mut comparison = Self {
            baseline: first,
            candidate: second,
            ..Self::default()
        };
        comparison.note_failure("the baseline", baseline);
        comparison.note_failure("the candidate", candidate);
        let [ours, theirs] = sides.map(Results::points);
        let mut workloads = BTreeSet::new();
        if let (Some(before), Some(after)) = (&baseline.search, &candidate.search) {
            comparison.add_searches(before, after)?;
            workloads.extend(other_settings(&ours[0], &theirs[0], "rate"));
        } else {
            for before in &ours {
                let point = describe(before.settings);
                let Some(after) = theirs.iter().find(|it| it.settings == before.settings) else {
                    comparison.add_gap(format!("the candidate has no trial with {point}"));
                    continue;
                };
                workloads.extend(other_settings(before, after, ""));
                for figure in &FIGURES {
                    let values = [before, after].map(|it| it.values(figure));
                    if values.iter().all(|it| !it.is_empty()) {
                        let change = Change::between(&values[0], &values[1]);
                        comparison.add(&point, figure, values, change);
                    }
                }
            }
        }
        ensure!(
            !comparison.differences.is_empty(),
            "the results have no trials in common: run both with the same --sweep or --max-p99"
        );
        if !workloads.is_empty() {
            let settings = Vec::from_iter(workloads).join(", ");
            (comparison.notes).push(format!("The workloads differ: {settings}."));
        }
        if let (Some(before), Some(after)) = (&baseline.setup, &candidate.setup)
            && before.machine != after.machine
        {
            (comparison.notes).push("The generators ran on different machines.".into());
        }
        comparison.note_doubts(ours.iter().chain(&theirs));
        Ok(comparison)
    }

    /// Each choice of a sweep against its first, round by round.
    pub fn within(results: &Results) -> Result<Self> {
        ensure!(
            results.is_sweep(),
            "a file alone must hold a sweep; otherwise give two"
        );
        let points = results.points();
        let mut comparison = Self {
            baseline: describe(points[0].settings),
            candidate: match &points[1..] {
                [only] => describe(only.settings),
                _ => "each other choice".into(),
            },
            ..Self::default()
        };
        comparison.note_failure("the sweep", results);
        for (after, figure) in
            (points[1..].iter()).flat_map(|it| FIGURES.iter().map(move |of| (it, of)))
        {
            let [earlier, later] = [&points[0], after].map(|point| {
                let trials = point.trials.iter();
                BTreeMap::from_iter(
                    trials.filter_map(|it| Some((it.round, (figure.of)(&it.outcome)?))),
                )
            });
            let pairs =
                (earlier.iter()).filter_map(|(round, value)| Some((*value, *later.get(round)?)));
            let pairs = Vec::from_iter(pairs);
            if !pairs.is_empty() {
                let change = Change::of_pairs(&pairs);
                let values: (Vec<_>, Vec<_>) = pairs.into_iter().unzip();
                comparison.add(&describe(after.settings), figure, values.into(), change);
            }
        }
        comparison.note_doubts(points.iter());
        Ok(comparison)
    }

    fn add(&mut self, point: &str, figure: &'static Figure, values: [Vec<f64>; 2], change: Change) {
        let verdict = match change.interval {
            None => Verdict::NoiseUnknown,
            Some((low, high)) if low <= 0.0 && high >= 0.0 => Verdict::WithinNoise,
            _ if (change.percent > 0.0) == figure.more_is_better => Verdict::Better,
            _ => Verdict::Worse,
        };
        self.differences.push(Difference {
            point: point.into(),
            figure,
            baseline: typical(&values[0]),
            candidate: typical(&values[1]),
            trials: values.map(|it| it.len()),
            change,
            verdict,
        });
    }

    /// Each answer lies between a rate that held and one that missed, and that is its noise.
    fn add_searches(&mut self, before: &Search, after: &Search) -> Result<()> {
        ensure!(
            before.p99_limit == after.p99_limit,
            "the searches had different limits for the p99"
        );
        let [(low, high), (other_low, other_high)] = [before, after].map(|search| {
            let held = search.highest_records_per_second.unwrap_or(0.0);
            (held, bounds(&search.trials).1.map_or(held, |it| it.rate))
        });
        if low <= 0.0 {
            bail!("the baseline's search found no rate");
        }
        let percent = |from: f64, to: f64| 100.0 * (to / from - 1.0);
        let change = Change {
            percent: percent(low, other_low),
            interval: Some((percent(high, other_low), percent(low, other_high))),
        };
        self.add("", &HIGHEST_RATE, [vec![low], vec![other_low]], change);
        Ok(())
    }

    fn note_failure(&mut self, side: &str, results: &Results) {
        if let Some(failure) = results.failure() {
            self.add_gap(format!("{side} failed: {failure}"));
        }
    }

    fn add_gap(&mut self, gap: String) {
        self.notes.push(format!("Incomplete, since {gap}."));
        self.gaps.push(gap);
    }

    fn note_doubts<'a>(&mut self, mut points: impl Iterator<Item = &'a Repeats<'a>> + Clone) {
        if (self.differences.iter()).any(|it| it.change.interval.is_none()) {
            (self.notes).push("One trial cannot show the noise: use --repeat 5.".into());
        }
        if points.clone().any(|it| it.not_sustained() > 0) {
            let note = "Some trials did not sustain their rate, so their latency grew as they ran.";
            self.notes.push(note.into());
        }
        if points.any(|it| it.generator_was_limit() > 0) {
            let note = "The generator was the limit in some trials, which can hide a difference.";
            self.notes.push(note.into());
        }
    }

    pub fn table(&self) -> Table {
        let signed = |percent: f64| match percent {
            ..0.0 => format!("-{}%", percentage(-percent)),
            _ => format!("+{}%", percentage(percent)),
        };
        let headings = [
            "Figure",
            "baseline",
            "candidate",
            "change",
            "with noise",
            "",
        ];
        let mut rows = vec![headings.map(String::from).to_vec()];
        let mut point = "";
        for it in &self.differences {
            if it.point != point && it.point != self.candidate {
                point = &it.point;
                rows.push(vec![point.into()]);
            }
            let interval = |(low, high)| format!("{} to {}", signed(low), signed(high));
            let verdict = match it.verdict {
                Verdict::Better => "better",
                Verdict::Worse => "worse",
                Verdict::WithinNoise => "within the noise",
                Verdict::NoiseUnknown => "noise unknown",
            };
            rows.push(vec![
                it.figure.heading(),
                figure(it.baseline),
                figure(it.candidate),
                signed(it.change.percent),
                it.change.interval.map(interval).unwrap_or_default(),
                verdict.into(),
            ]);
        }
        Table {
            title: format!(
                "Baseline: {}. Candidate: {}.",
                self.baseline, self.candidate
            ),
            rows,
            numbers: 1..5,
        }
    }
}

fn percentage(value: f64) -> String {
    match value {
        ..100.0 => format!("{value:.1}"),
        ..1e9 => figure(value),
        _ => "∞".into(),
    }
}

/// Where two workloads differ, in all but their words and the setting `apart`.
fn other_settings(before: &Repeats, after: &Repeats, apart: &str) -> Vec<String> {
    let [before, after] = [before, after].map(|it| {
        let mut workload = it.trials[0].outcome.workload.clone();
        // Without consumers it means nothing, and the last release's results do not have it.
        workload.join_groups = workload.has_members();
        let saved = serde_json::to_value(workload);
        (saved.ok().as_ref().and_then(Value::as_object).cloned()).unwrap_or_default()
    });
    let names = BTreeSet::from_iter(before.keys().chain(after.keys()));
    let differing = names.into_iter().filter_map(|name| {
        let [one, other] = [&before, &after].map(|it| it.get(name).unwrap_or(&Value::Null));
        (one != other && !["name", "description", apart].contains(&name.as_str()))
            .then(|| format!("{name} {one} against {other}"))
    });
    differing.collect()
}
