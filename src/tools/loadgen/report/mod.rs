//! Runs side by side: one self-contained HTML page, and each of its charts as an SVG file.

mod axis;
mod chart;
mod page;
mod sweeps;
mod tables;
mod trials;

use axis::Axis;
use chart::{Chart, Series};

use super::outcome::{Latency, Moment, Outcome};
use super::results::Results;
use super::table::printable;

type Points = Vec<(f64, f64)>;
/// An axis, with what a chart's title says of it.
type Scale = (&'static str, fn(&[f64]) -> Axis);

const BY_PERCENTILE: Scale = ("by percentile", Axis::percentiles);
const OVER_TIME: Scale = ("over time", Axis::seconds);
const LATENCY: Scale = ("ms", Axis::logarithmic);
const RATE: Scale = ("MiB/s", Axis::linear);

pub struct Report<'a> {
    title: &'a str,
    runs: Vec<Run<'a>>,
    /// File names and drawings.
    charts: Vec<(String, String)>,
    /// Those that have a swept setting along them.
    sweep_charts: Vec<(String, String)>,
}

struct Run<'a> {
    /// Unique within the report.
    name: String,
    results: &'a Results,
    /// Of the trial that is shown in full.
    outcome: &'a Outcome,
}

impl<'a> Report<'a> {
    pub fn new(title: &'a str, results: &'a [Results]) -> Self {
        let mut report = Self {
            title,
            runs: name_runs(results),
            charts: Vec::new(),
            sweep_charts: Vec::new(),
        };
        report.sweep_charts = sweeps::charts(&report.runs);
        report.by_percentile("Publish latency", |run| &run.publish_latency);
        report.by_percentile("End-to-end latency", |run| &run.end_to_end_latency);
        report.over_time("Publish p99", LATENCY, |at| at.publish_p99);
        report.over_time("End-to-end p99", LATENCY, |at| at.end_to_end_p99);
        report.over_time("Produced", RATE, |at| Some(at.produced_mib_per_second));
        report.over_time("Consumed", RATE, |at| Some(at.consumed_mib_per_second));
        report
    }

    /// Each file's name and contents.
    pub fn files(&self) -> impl Iterator<Item = (String, String)> {
        let page = ("index.html".into(), self.to_string());
        let charts = self.sweep_charts.iter().chain(&self.charts);
        charts.cloned().chain([page])
    }

    /// Those for which one trial can stand, with their numbers.
    fn plain_runs(&self) -> impl Iterator<Item = (usize, &Run<'a>)> {
        (self.runs.iter().enumerate()).filter(|(_, run)| !run.results.is_sweep())
    }

    fn by_percentile(&mut self, subject: &str, latency: fn(&Outcome) -> &Option<Latency>) {
        self.draw(subject, BY_PERCENTILE, LATENCY, |outcome| {
            Vec::from_iter(latency(outcome).iter().flat_map(|it| it.curve.clone()))
        });
    }

    fn over_time(&mut self, subject: &str, y: Scale, value: fn(&Moment) -> Option<f64>) {
        let point = |moment: &Moment| Some((moment.second, value(moment)?));
        self.draw(subject, OVER_TIME, y, |outcome| {
            outcome.timeline.iter().filter_map(point).collect()
        });
    }

    /// A run that has nothing to show is left out, and so is a chart without runs.
    fn draw(&mut self, subject: &str, x: Scale, y: Scale, points: impl Fn(&Outcome) -> Points) {
        let all = self.plain_runs().map(|(index, run)| Series {
            name: run.name.clone(),
            dots: Vec::new(),
            index,
            points: points(run.outcome),
        });
        let has_values = |series: &Series| series.points.iter().any(|(_, value)| *value > 0.0);
        let chart = Chart {
            title: &format!("{subject} {}, {}", x.0, y.0),
            x_axis: &x.1,
            y_axis: y.1,
            series: all.filter(has_values).collect(),
        };
        if !chart.series.is_empty() {
            self.charts.push((file_name(subject), chart.to_string()));
        }
    }
}

/// By label, and by workload and number where labels are not enough.
fn name_runs(results: &[Results]) -> Vec<Run<'_>> {
    let outcomes = Vec::from_iter(results.iter().map(|it| &it.shown().outcome));
    let one_workload = outcomes
        .windows(2)
        .all(|pair| pair[0].workload.name == pair[1].workload.name);
    let plain = |outcome: &&Outcome| match one_workload {
        true => outcome.label.clone(),
        false => format!("{}: {}", outcome.label, outcome.workload.name),
    };
    let names: Vec<_> = outcomes.iter().map(plain).collect();
    let runs = outcomes
        .iter()
        .zip(&names)
        .enumerate()
        .map(|(index, (outcome, name))| {
            let namesakes = |among: &[String]| among.iter().filter(|other| *other == name).count();
            let name = match namesakes(&names) {
                1 => name.clone(),
                _ => format!("{name} #{}", namesakes(&names[..=index])),
            };
            Run {
                name,
                results: &results[index],
                outcome,
            }
        });
    runs.collect()
}

/// Whatever the subject holds, the file stays in its directory.
fn file_name(subject: &str) -> String {
    let name = shortened(subject, 100).to_lowercase();
    name.replace(|it: char| !it.is_ascii_alphanumeric(), "-") + ".svg"
}

fn shortened(text: &str, characters: usize) -> String {
    match text.chars().nth(characters) {
        Some(_) => format!("{text:.0$}…", characters - 1),
        None => text.into(),
    }
}

/// Makes any text safe between tags and in quoted attributes.
fn escape(text: &str) -> String {
    printable(text)
        .replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;")
        .replace('"', "&quot;")
}
