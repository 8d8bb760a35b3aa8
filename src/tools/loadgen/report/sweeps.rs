//! Charts with a swept setting along them, above all latency against rate.

use std::collections::{BTreeMap, BTreeSet};

use super::axis::Axis;
use super::chart::{Chart, Dot, Series};
use super::{Run, file_name, shortened};
use crate::tools::loadgen::figures::{FIGURES, Figure};
use crate::tools::loadgen::results::{Repeats, fell_behind};
use crate::tools::loadgen::sweep::{RATE, describe};

/// As many as can be told apart.
const MOST_LINES: usize = 18;
/// Of a setting's name, so that a title fits its chart.
const LONGEST_SETTING: usize = 26;

/// The points of one run that differ only in the setting along the chart.
struct Line<'a> {
    name: String,
    colour: usize,
    points: Vec<Repeats<'a>>,
}

/// File names and drawings.
pub fn charts(runs: &[Run]) -> Vec<(String, String)> {
    let mut charts = Vec::new();
    let settings = Vec::from_iter(runs.iter().map(main_setting));
    for (number, setting) in BTreeSet::from_iter(settings.iter().flatten())
        .into_iter()
        .enumerate()
    {
        let sweeping =
            (runs.iter().enumerate()).filter(|(index, _)| settings[*index] == Some(setting));
        let lines = lines(sweeping, setting, runs.len());
        for figure in FIGURES
            .iter()
            .filter(|it| it.unit == "ms")
            .chain(FIGURES.iter().filter(|it| it.unit != "ms"))
        {
            let name = match *setting {
                RATE => format!("{} against rate", figure.key),
                _ => format!("{} against setting {}", figure.key, number + 1),
            };
            charts.extend(against(setting, figure, &lines).map(|chart| (file_name(&name), chart)));
        }
    }
    for (index, run) in runs
        .iter()
        .enumerate()
        .filter(|(_, it)| it.results.is_sweep())
    {
        let name = file_name(&format!("Publish latency of run {}", index + 1));
        charts.extend(by_percentile(run).map(|chart| (name, chart)));
    }
    charts
}

/// The rate if that varies, and otherwise the setting with the most values.
fn main_setting<'a>(run: &Run<'a>) -> Option<&'a str> {
    let mut values = BTreeMap::<&str, BTreeSet<&str>>::new();
    for (name, value) in run.results.trials.iter().flat_map(|it| &it.settings) {
        values.entry(name).or_default().insert(value);
    }
    values.retain(|_, values| values.len() > 1);
    let main = values
        .iter()
        .max_by_key(|(name, values)| (**name == RATE, values.len()));
    Some(*main?.0)
}

fn lines<'a>(
    runs: impl Iterator<Item = (usize, &'a Run<'a>)>,
    setting: &str,
    mut next_colour: usize,
) -> Vec<Line<'a>> {
    let mut lines: Vec<Line> = Vec::new();
    for (index, run) in runs {
        let first = lines.len();
        for point in run.results.points() {
            let mut others = point.settings.clone();
            others.remove(setting);
            let name = format!("{} {}", run.name, describe(&others))
                .trim_end()
                .to_owned();
            if let Some(line) = lines[first..].iter_mut().find(|it| it.name == name) {
                line.points.push(point);
                continue;
            }
            // A run's first line has the colour that the run has everywhere.
            let colour = if lines.len() == first {
                index
            } else {
                next_colour
            };
            next_colour += usize::from(lines.len() > first);
            let points = vec![point];
            lines.push(Line {
                name,
                colour,
                points,
            });
        }
    }
    lines
}

fn against(setting: &str, figure: &Figure, lines: &[Line]) -> Option<String> {
    let mut names = Vec::new();
    let mut series = Vec::new();
    for line in lines {
        let mut drawn = Series {
            name: line.name.clone(),
            index: line.colour,
            ..Series::default()
        };
        for point in &line.points {
            let value = point.settings.get(setting).map_or("", String::as_str);
            if !names.contains(&value) {
                names.push(value);
            }
            let along = match setting {
                RATE => point.rate(),
                _ => names.iter().position(|it| *it == value)? as f64,
            };
            // Flat out, latency shows the depth of the queue, and continues no line of fixed rates.
            let is_apart = setting == RATE && figure.unit == "ms" && point.asked_rate().is_none();
            if is_apart {
                continue;
            }
            drawn
                .points
                .extend(point.spread(figure).map(|it| (along, it.median)));
            drawn.dots.extend(point.trials.iter().filter_map(|trial| {
                Some(Dot {
                    at: (along, (figure.of)(&trial.outcome)?),
                    is_hollow: fell_behind(&trial.outcome),
                })
            }));
        }
        drawn
            .points
            .sort_by(|left, right| left.0.total_cmp(&right.0));
        series.extend(Some(drawn).filter(|it| !it.points.is_empty()));
    }
    let along = match setting {
        RATE if figure.more_is_better => "the rate asked for".into(),
        RATE => "records/s".into(),
        _ => shortened(setting, LONGEST_SETTING),
    };
    let chart = Chart {
        title: &format!("{}, against {along}", figure.heading()),
        x_axis: &|values| match setting {
            RATE => Axis::rates(values),
            _ => Axis::names(&names),
        },
        y_axis: match figure.more_is_better {
            true if setting == RATE => Axis::rates,
            false if figure.unit == "ms" => Axis::logarithmic,
            _ => Axis::linear,
        },
        series,
    };
    (!chart.series.is_empty()).then(|| chart.to_string())
}

/// The middle trial of each point.
fn by_percentile(run: &Run) -> Option<String> {
    let points = run.results.points();
    let series = points.iter().enumerate().filter_map(|(index, point)| {
        Some(Series {
            name: describe(point.settings),
            index,
            points: point
                .middle()
                .outcome
                .publish_latency
                .as_ref()?
                .curve
                .clone(),
            dots: Vec::new(),
        })
    });
    let name = shortened(&run.name, LONGEST_SETTING);
    let chart = Chart {
        title: &format!("{name}: publish latency, ms"),
        x_axis: &Axis::percentiles,
        y_axis: Axis::logarithmic,
        series: series.collect(),
    };
    ((1..=MOST_LINES).contains(&chart.series.len())).then(|| chart.to_string())
}
