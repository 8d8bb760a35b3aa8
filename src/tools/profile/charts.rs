//! The page's charts, which share one axis of time. Their shapes stretch with the window, and their
//! labels are plain text beside them, so that they stay legible on a narrow screen.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::{self, Write};

use super::html::escape;
use super::node::Seen;
use crate::host::kernel::Measure;
use crate::ids::Timestamp;
use crate::metrics::flight::Frame;
use crate::metrics::{Histogram, RequestSnapshot, Stage};
use crate::tools::loadgen::breakdown::{clock, count, label, time};

const MOST_COLUMNS: i64 = 240;
const COLUMN_SECONDS: [i64; 12] = [1, 2, 3, 5, 10, 15, 30, 60, 120, 180, 300, 600];
const TICK_SECONDS: [i64; 14] = [
    1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600, 7200, 14_400, 28_800,
];
const MOST_TICKS: i64 = 4;
const ROWS_IN_A_DECADE: i32 = 8;
const SHADES: usize = 6;

/// All nodes together, in one column's time.
#[derive(Default)]
pub struct Column {
    requests: BTreeMap<String, RequestSnapshot>,
    pub stall_us: f64,
    pub disk_us: f64,
    /// The highest of any node in any frame, in per cent.
    pub cpu_pressure: f64,
    pub io_pressure: f64,
}

/// Something to mark on a lane.
pub struct Mark {
    pub start_ms: Timestamp,
    pub end_ms: Timestamp,
    pub title: String,
    pub link: Option<String>,
}

pub struct Charts {
    start: i64,
    column_seconds: i64,
    columns: Vec<Column>,
}

impl Charts {
    /// `None` without any frame.
    pub fn of(seen: &[Seen]) -> Option<Self> {
        let frames = || seen.iter().flat_map(Seen::within);
        let second = |frame: &Frame| frame.end_ms.0.clamp(0, i64::MAX / 4) / 1000 - 1;
        let (first, last) = (frames().map(second).min()?, frames().map(second).max()?);
        // A frame of a minute must not be squeezed into less.
        let is_minute = |it: &Frame| {
            it.covered_ms > 30_000 && it.stalls.iter().all(|it| it.length_us < 25_000_000)
        };
        let least =
            ((last - first) / MOST_COLUMNS + 1).max(if frames().any(is_minute) { 60 } else { 1 });
        let column_seconds = COLUMN_SECONDS
            .into_iter()
            .find(|&it| it >= least)
            .unwrap_or(least);
        let start = first - first.rem_euclid(column_seconds);
        let mut columns = Vec::new();
        columns.resize_with(
            ((last - start) / column_seconds) as usize + 1,
            Column::default,
        );
        for frame in frames() {
            columns[((second(frame) - start) / column_seconds) as usize].add(frame);
        }
        Some(Self {
            start,
            column_seconds,
            columns,
        })
    }

    pub fn column_seconds(&self) -> i64 {
        self.column_seconds
    }

    pub fn has(&self, request: &str) -> bool {
        self.columns
            .iter()
            .any(|it| it.requests.contains_key(request))
    }

    /// In columns from the left edge.
    fn place(&self, time: Timestamp) -> f64 {
        let place = (time.0 as f64 / 1e3 - self.start as f64) / self.column_seconds as f64;
        place.clamp(0.0, self.columns.len() as f64)
    }

    fn time_of(&self, column: usize) -> String {
        clock(
            Timestamp((self.start + column as i64 * self.column_seconds) * 1000),
            "%T",
        )
    }

    fn plot(
        &self,
        out: &mut String,
        class: &str,
        side: &str,
        height: i32,
        shapes: &str,
    ) -> fmt::Result {
        let width = self.columns.len();
        writeln!(
            out,
            r#"<div class="plot {class}"><div class="side">{side}</div><svg viewBox="0 0 {width} {height}" preserveAspectRatio="none">{shapes}</svg></div>"#
        )
    }

    /// A clear shape over each column, with the text that pointing at it shows.
    fn tips(&self, height: i32, tip: impl Fn(&Column) -> Option<String>) -> String {
        let shape = |(x, column)| {
            let (at, tip) = (self.time_of(x), escape(&tip(column)?));
            Some(format!(
                r#"<rect class="tip" x="{x}" width="1" height="{height}"><title>{at}: {tip}</title></rect>"#
            ))
        };
        self.columns.iter().enumerate().filter_map(shape).collect()
    }

    pub fn heat_map(&self, out: &mut String, request: &str) -> fmt::Result {
        let total = |column: &Column| Some(column.requests.get(request)?.total.clone());
        let mut cells = BTreeMap::<(usize, i32), f64>::new();
        for (x, column) in self.columns.iter().enumerate() {
            for (nanoseconds, count) in total(column).iter().flat_map(Histogram::buckets) {
                let row = (nanoseconds.max(1000) as f64).log10() * f64::from(ROWS_IN_A_DECADE);
                *cells.entry((x, row as i32)).or_default() += count as f64;
            }
        }
        let decades = || cells.keys().map(|(_, row)| row / ROWS_IN_A_DECADE);
        let (low, high) = (
            decades().min().unwrap_or(3),
            decades().max().unwrap_or(3) + 1,
        );
        let (height, most) = (
            (high - low) * ROWS_IN_A_DECADE,
            cells.values().copied().fold(2.0, f64::max),
        );
        let (mut side, mut shapes, mut paths) =
            (String::new(), String::new(), BTreeMap::<_, String>::new());
        for decade in low..=high {
            let (y, name) = (
                (high - decade) * ROWS_IN_A_DECADE,
                time(10_f64.powi(decade - 3)),
            );
            let name = name.replace(".00", "").replace(".0", "");
            write!(
                side,
                r#"<span style="top:{}%">{name}</span>"#,
                100 * y / height
            )?;
            write!(
                shapes,
                r#"<path class="rule" d="M0 {y}H{}"/>"#,
                self.columns.len()
            )?;
        }
        for ((x, row), count) in cells {
            let shade = (count.max(1.0).log(most) * (SHADES - 1) as f64).round() as usize;
            let y = high * ROWS_IN_A_DECADE - row - 1;
            write!(paths.entry(shade).or_default(), "M{x} {y}h1v1h-1z")?;
        }
        for (shade, path) in paths {
            write!(shapes, r#"<path class="heat{shade}" d="{path}"/>"#)?;
        }
        shapes += &self.tips(height, |column| {
            let all = total(column)?;
            let [p50, p99, max] =
                [0.5, 0.99, 1.0].map(|it| time(all.quantile(it, all.count()) as f64 / 1e3));
            Some(format!(
                "{} requests, p50 {p50}, p99 {p99}, max {max}",
                count(all.count())
            ))
        });
        let keys = String::from_iter((0..SHADES).map(|it| format!(r#"<i class="heat{it}"></i>"#)));
        writeln!(
            out,
            r#"<h3>{request} latency <small>1 {keys} {} requests</small></h3>"#,
            count(most as u64)
        )?;
        self.plot(out, "tall", &side, height, &shapes)
    }

    /// Each stage's share of the time that requests spent in the broker.
    pub fn stages(&self, out: &mut String, request: &str) -> fmt::Result {
        let shares = |column: &Column| {
            let request = column.requests.get(request)?;
            let stages = request
                .stages
                .iter()
                .filter(|(stage, _)| **stage != Stage::Wait);
            let share = |all: &Histogram| 100.0 * all.sum as f64 / request.total.sum.max(1) as f64;
            Some(Vec::from_iter(
                stages.map(|(&stage, all)| (stage, share(all))),
            ))
        };
        let (mut paths, mut shown) = (BTreeMap::<Stage, String>::new(), BTreeSet::new());
        for (x, column) in self.columns.iter().enumerate() {
            let mut y = 100.0;
            for (stage, share) in shares(column).into_iter().flatten() {
                y -= share;
                write!(
                    paths.entry(stage).or_default(),
                    "M{x} {y:.1}h1v{share:.1}h-1z"
                )?;
                shown.extend((share >= 1.0).then_some(stage));
            }
        }
        let path =
            |(stage, path): (Stage, _)| format!(r#"<path class="{}" d="{path}"/>"#, stage.name());
        let shapes = String::from_iter(paths.into_iter().map(path))
            + &self.tips(100, |column| {
                let large = shares(column)?.into_iter().filter(|it| it.1 >= 1.0);
                Some(
                    Vec::from_iter(large.map(|(stage, it)| format!("{} {it:.0}%", label(stage))))
                        .join(", "),
                )
            });
        self.plot(out, "middle", "Share of each stage", 100, &shapes)?;
        let key = |it: Stage| {
            format!(
                r#"<span><i class="{}"></i> {}</span> "#,
                it.name(),
                label(it)
            )
        };
        writeln!(
            out,
            r#"<p class="keys">{}</p>"#,
            String::from_iter(shown.into_iter().map(key))
        )
    }

    /// Bars from 0 to the largest value, or to `least` if that is more.
    pub fn bars(
        &self,
        out: &mut String,
        name: &str,
        least: f64,
        value: fn(&Column) -> f64,
        show: fn(f64) -> String,
    ) -> fmt::Result {
        let most = self.columns.iter().map(value).fold(least, f64::max);
        let bar = |(x, column)| format!("M{x} 100h1v-{:.1}h-1z", 100.0 * value(column) / most);
        let path = String::from_iter(self.columns.iter().enumerate().map(bar));
        let shapes = format!(r#"<path class="bar" d="{path}"/>"#)
            + &self.tips(100, |it| Some(show(value(it))));
        self.plot(
            out,
            "low",
            &format!("{name}<br>≤{}", show(most).replace(' ', "&nbsp;")),
            100,
            &shapes,
        )
    }

    pub fn lane(&self, out: &mut String, name: &str, class: &str, marks: &[Mark]) -> fmt::Result {
        let mut shapes = String::new();
        for mark in marks {
            let (x, title) = (self.place(mark.start_ms), escape(&mark.title));
            let width = (self.place(mark.end_ms) - x).max(1e-3);
            let shape = format!(
                r#"<rect x="{x:.3}" width="{width:.3}" height="1"><title>{title}</title></rect>"#
            );
            shapes += &match &mark.link {
                Some(link) => format!(r##"<a href="#{link}">{shape}</a>"##),
                None => shape,
            };
        }
        self.plot(out, &format!("lane {class}"), name, 1, &shapes)
    }

    pub fn axis(&self, out: &mut String) -> fmt::Result {
        let length = self.columns.len() as i64 * self.column_seconds;
        let step = TICK_SECONDS
            .into_iter()
            .find(|step| length / step < MOST_TICKS)
            .unwrap_or(length);
        write!(out, r#"<div class="plot"><div></div><div class="axis">"#)?;
        let first = (-self.start).rem_euclid(step);
        for offset in (first..length).step_by(step as usize) {
            let at = clock(
                Timestamp((self.start + offset) * 1000),
                if step < 60 { "%T" } else { "%R" },
            );
            let left = 100.0 * offset as f64 / length as f64;
            // One that is nearer the edge would not fit.
            if left <= 85.0 {
                write!(out, r#"<span style="left:{left:.2}%">{at}</span>"#)?;
            }
        }
        writeln!(out, "</div></div>")
    }
}

impl Column {
    fn add(&mut self, frame: &Frame) {
        for (name, request) in frame
            .requests
            .iter()
            .filter(|it| RequestSnapshot::moves_records(it.0))
        {
            self.requests.entry(name.clone()).or_default().add(request);
        }
        let share = |it| {
            frame
                .kernel
                .get(&it)
                .map_or(0.0, |&it| it as f64 / 10.0 / frame.covered_ms.max(1) as f64)
        };
        let stalls = frame.stalls.iter().map(|stall| stall.length_us as f64);
        self.stall_us = stalls.fold(self.stall_us, f64::max);
        self.disk_us = self.disk_us.max(frame.disk.max() as f64 / 1e3);
        self.cpu_pressure = self
            .cpu_pressure
            .max(share(Measure::CpuPressureUs).min(100.0));
        self.io_pressure = self
            .io_pressure
            .max(share(Measure::IoPressureUs).min(100.0));
    }
}
