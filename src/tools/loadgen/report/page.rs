//! The report's HTML. It loads nothing and runs nothing.

use std::fmt::{self, Formatter};

use super::chart::colour;
use super::{Report, escape, tables};
use crate::tools::loadgen::breakdown;
use crate::tools::loadgen::outcome::{Latency, Outcome, Throughput};
use crate::tools::loadgen::setup::Setup;
use crate::tools::loadgen::summary::doubts;
use crate::tools::loadgen::sweep::describe;
use crate::tools::loadgen::units::figure;

impl fmt::Display for Report<'_> {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        let title = escape(self.title);
        writeln!(
            out,
            r#"<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>{title}</title>
<style>{}</style>
<h1>{title}</h1>"#,
            include_str!("page.css")
        )?;
        self.findings(out)?;
        self.sweeps(out)?;
        self.throughput_table(out, "Produced", |outcome| {
            Some(outcome.produced).filter(|produced| produced.records > 0)
        })?;
        self.throughput_table(out, "Consumed", |outcome| outcome.consumed)?;
        self.latency_table(out, "Publish latency, ms", |outcome| {
            outcome.publish_latency.as_ref()
        })?;
        self.latency_table(out, "End-to-end latency, ms", |outcome| {
            outcome.end_to_end_latency.as_ref()
        })?;
        self.latency_table(out, "Committing a transaction, ms", |outcome| {
            outcome.transactions.as_ref()?.commit_latency.as_ref()
        })?;
        self.latency_table(out, "Committing offsets, ms", |outcome| {
            outcome.groups.as_ref()?.commit_latency.as_ref()
        })?;
        self.latency_table(out, "Rejoining a group, ms", |outcome| {
            outcome.groups.as_ref()?.rejoin_latency.as_ref()
        })?;
        self.spreads(out)?;
        self.comparison(out)?;
        if !self.charts.is_empty() {
            writeln!(out, r#"<h2>Charts</h2><div class="cards">"#)?;
            (self.charts.iter()).try_for_each(|(_, drawing)| out.write_str(drawing))?;
            writeln!(out, "</div>")?;
        }
        writeln!(out, r#"<h2>Runs</h2><div class="cards">"#)?;
        (0..self.runs.len()).try_for_each(|index| self.run_card(out, index))?;
        writeln!(out, "</div>")?;
        self.every_trial(out)?;
        (0..self.runs.len()).try_for_each(|index| self.profiles(out, index))?;
        writeln!(out, "</html>")
    }
}

impl Report<'_> {
    fn throughput_table(
        &self,
        out: &mut Formatter<'_>,
        heading: &str,
        pick: fn(&Outcome) -> Option<Throughput>,
    ) -> fmt::Result {
        let all = self.plain_runs().filter_map(|(_, run)| pick(run.outcome));
        let best = all
            .map(|rates| rates.mib_per_second)
            .fold(f64::MIN_POSITIVE, f64::max);
        self.table(out, heading, &["records/s", "batches/s", "MiB/s", ""], |index, outcome| {
            let rates = pick(outcome)?;
            let figures = cells(&[rates.records_per_second, rates.batches_per_second, rates.mib_per_second]);
            let width = (100.0 * rates.mib_per_second / best).max(0.0);
            Some(format!(r#"{figures}<td class="bar"><div style="width:{width:.1}%;background:{}"></div></td>"#, colour(index)))
        })
    }

    fn latency_table(
        &self,
        out: &mut Formatter<'_>,
        heading: &str,
        pick: fn(&Outcome) -> Option<&Latency>,
    ) -> fmt::Result {
        self.table(out, heading, &Latency::COLUMNS, |_, outcome| {
            Some(cells(&pick(outcome)?.columns()))
        })
    }

    /// A table without rows is left out.
    fn table(
        &self,
        out: &mut Formatter<'_>,
        heading: &str,
        columns: &[&str],
        row: impl Fn(usize, &Outcome) -> Option<String>,
    ) -> fmt::Result {
        let rows = self.plain_runs().filter_map(|(index, run)| {
            Some(format!(
                "<tr><th scope=\"row\">{}</th>{}</tr>\n",
                self.run_name(index),
                row(index, run.outcome)?
            ))
        });
        let rows: String = rows.collect();
        if rows.is_empty() {
            return Ok(());
        }
        write!(
            out,
            r#"<h2>{heading}</h2><div class="card"><table><thead><tr><th>Run</th>"#
        )?;
        columns
            .iter()
            .try_for_each(|column| write!(out, "<th>{column}</th>"))?;
        writeln!(out, "</tr></thead><tbody>\n{rows}</tbody></table></div>")
    }

    pub(super) fn keyed_name(&self, index: usize) -> String {
        let (colour, name) = (colour(index), escape(&self.runs[index].name));
        format!(r#"<span class="key" style="background:{colour}"></span>{name}"#)
    }

    /// With whatever should make a reader doubt the figures of the trial that is shown.
    fn run_name(&self, index: usize) -> String {
        let (results, mut markup) = (self.runs[index].results, self.keyed_name(index));
        if results.trials.len() > 1 {
            markup += &format!("<br><small>one of {} trials</small>", results.trials.len());
        }
        let doubts = doubts(&results.shown().into());
        if !doubts.is_empty() {
            markup += &format!(r#"<br><small class="warning">{doubts}</small>"#);
        }
        markup
    }

    fn profiles(&self, out: &mut Formatter<'_>, index: usize) -> fmt::Result {
        for profile in &self.runs[index].outcome.broker_profiles {
            let settings = describe(&self.runs[index].results.shown().settings);
            let name = escape(format!("{} {settings}", self.runs[index].name).trim_end());
            writeln!(out, "<h2>Where the time went: {name}</h2>")?;
            writeln!(out, r#"<section class="card profile">"#)?;
            for table in breakdown::tables(profile) {
                writeln!(out, "<h3>{}</h3>", escape(&table.title))?;
                tables::write(out, &table, false)?;
            }
            writeln!(out, "</section>")?;
        }
        Ok(())
    }

    fn run_card(&self, out: &mut Formatter<'_>, index: usize) -> fmt::Result {
        let (results, outcome) = (self.runs[index].results, self.runs[index].outcome);
        let (name, workload) = (self.keyed_name(index), &outcome.workload);
        let (description, shape) = (escape(&workload.description), escape(&workload.to_string()));
        let seconds = figure(outcome.seconds);
        let start = escape(&results.trials[0].outcome.started_at);
        writeln!(out, r#"<section class="card"><h3>{name}</h3>"#)?;
        writeln!(out, "<p>{description}</p>\n<p><code>{shape}</code></p><ul>")?;
        match results.trials.len() {
            1 => writeln!(out, "<li>Measured for {seconds} s from {start}.</li>")?,
            count => writeln!(out, "<li>{count} trials of {seconds} s from {start}.</li>")?,
        }
        for note in results.notes() {
            writeln!(out, "<li>{}</li>", escape(&note))?;
        }
        writeln!(out, "</ul>")?;
        if let Some(setup) = &results.setup {
            setup_of(out, setup, outcome)?;
        }
        writeln!(out, "</section>")
    }
}

fn setup_of(out: &mut Formatter<'_>, setup: &Setup, outcome: &Outcome) -> fmt::Result {
    let cores = Vec::from_iter(setup.generator_cores.iter().map(usize::to_string));
    writeln!(
        out,
        "<h4>The generator</h4><p>Skidway {} on {} {} of a machine with {}.</p>",
        escape(&outcome.generator_version),
        if cores.len() == 1 { "core" } else { "cores" },
        cores.join(", "),
        escape(&setup.machine)
    )?;
    writeln!(out, "<h4>The brokers</h4>")?;
    for broker in &setup.brokers {
        writeln!(out, "<p>{}</p>", escape(&broker.to_string()))?;
        match &broker.settings {
            Some(settings) => {
                let lines = settings
                    .iter()
                    .map(|(name, value)| format!("{name}={value}"));
                folded(out, "Its settings that are not defaults", lines)?;
            }
            None => writeln!(out, "<p>It did not let its settings be read.</p>")?,
        }
    }
    writeln!(
        out,
        "<h4>To repeat it</h4><pre>{}</pre>",
        escape(&setup.command)
    )?;
    if setup.times_run > 1 {
        writeln!(out, "<p>It was run {} times.</p>", setup.times_run)?;
    }
    match toml::to_string(&outcome.workload) {
        Ok(file) => folded(
            out,
            "The workload as a file",
            file.lines().map(String::from),
        ),
        Err(_) => Ok(()),
    }
}

fn folded(
    out: &mut Formatter<'_>,
    title: &str,
    lines: impl Iterator<Item = String>,
) -> fmt::Result {
    let lines = Vec::from_iter(lines.map(|line| escape(&line))).join("\n");
    writeln!(
        out,
        "<details><summary>{title}</summary><pre>{lines}</pre></details>"
    )
}

fn cells(values: &[f64]) -> String {
    values
        .iter()
        .map(|value| format!("<td>{}</td>", figure(*value)))
        .collect()
}
