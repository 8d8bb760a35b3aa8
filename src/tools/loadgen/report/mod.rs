//! Runs side by side: one self-contained HTML page, and each of its charts as an SVG file.

mod axis;
mod chart;
mod page;

use axis::Axis;
use chart::{Chart, Series};

use super::outcome::{Latency, Moment, Outcome};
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
}

struct Run<'a> {
    /// Unique within the report.
    name: String,
    outcome: &'a Outcome,
}

impl<'a> Report<'a> {
    pub fn new(title: &'a str, outcomes: &'a [Outcome]) -> Self {
        let mut report = Self {
            title,
            runs: name_runs(outcomes),
            charts: Vec::new(),
        };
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
        self.charts.iter().cloned().chain([page])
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
        let all = self.runs.iter().enumerate().map(|(index, run)| Series {
            name: &run.name,
            index,
            points: points(run.outcome),
        });
        let has_values = |series: &Series| series.points.iter().any(|(_, value)| *value > 0.0);
        let chart = Chart {
            title: &format!("{subject} {}, {}", x.0, y.0),
            x_axis: x.1,
            y_axis: y.1,
            series: all.filter(has_values).collect(),
        };
        if !chart.series.is_empty() {
            let name = subject.to_lowercase().replace(' ', "-") + ".svg";
            self.charts.push((name, chart.to_string()));
        }
    }
}

/// By label, and by workload and number where labels are not enough.
fn name_runs(outcomes: &[Outcome]) -> Vec<Run<'_>> {
    let one_workload = outcomes
        .windows(2)
        .all(|pair| pair[0].workload.name == pair[1].workload.name);
    let plain = |outcome: &Outcome| match one_workload {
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
            Run { name, outcome }
        });
    runs.collect()
}

/// Makes any text safe between tags and in quoted attributes.
fn escape(text: &str) -> String {
    printable(text)
        .replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;")
        .replace('"', "&quot;")
}
