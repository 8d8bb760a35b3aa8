//! The report's HTML. It loads nothing and runs nothing.

use std::fmt::{self, Formatter};

use super::chart::colour;
use super::{Report, escape};
use crate::tools::loadgen::breakdown::{self, Table};
use crate::tools::loadgen::outcome::{Latency, Outcome, Throughput};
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
        writeln!(out, r#"<h2>Charts</h2><div class="cards">"#)?;
        self.charts
            .iter()
            .try_for_each(|(_, drawing)| out.write_str(drawing))?;
        writeln!(out, r#"</div><h2>Runs</h2><div class="cards">"#)?;
        (0..self.runs.len()).try_for_each(|index| self.run_card(out, index))?;
        writeln!(out, "</div>")?;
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
        let all = self.runs.iter().filter_map(|run| pick(run.outcome));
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
        let rows = self.runs.iter().enumerate().filter_map(|(index, run)| {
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

    /// With whatever should make a reader doubt its figures.
    fn run_name(&self, index: usize) -> String {
        let (name, outcome) = (escape(&self.runs[index].name), self.runs[index].outcome);
        let mut markup = format!(
            r#"<span class="key" style="background:{}"></span>{name}"#,
            colour(index)
        );
        for (applies, warning) in [
            (outcome.failure().is_some(), "check failed"),
            (outcome.unsent_records > 0, "rate not sustained"),
            (
                outcome.generator.limit.is_some(),
                "limited by the generator",
            ),
        ] {
            if applies {
                markup += &format!(r#"<br><small class="warning">{warning}</small>"#);
            }
        }
        markup
    }

    fn profiles(&self, out: &mut Formatter<'_>, index: usize) -> fmt::Result {
        for profile in &self.runs[index].outcome.broker_profiles {
            let name = escape(&self.runs[index].name);
            writeln!(out, "<h2>Where the time went: {name}</h2>")?;
            writeln!(out, r#"<section class="card profile">"#)?;
            for table in breakdown::tables(profile) {
                profile_table(out, &table)?;
            }
            writeln!(out, "</section>")?;
        }
        Ok(())
    }

    fn run_card(&self, out: &mut Formatter<'_>, index: usize) -> fmt::Result {
        let outcome = self.runs[index].outcome;
        let (name, workload) = (self.run_name(index), &outcome.workload);
        let (description, shape) = (escape(&workload.description), escape(&workload.to_string()));
        let (seconds, start) = (figure(outcome.seconds), escape(&outcome.started_at));
        writeln!(out, r#"<section class="card"><h3>{name}</h3>"#)?;
        writeln!(out, "<p>{description}</p>\n<p><code>{shape}</code></p><ul>")?;
        writeln!(out, "<li>Measured for {seconds} s from {start}.</li>")?;
        for note in outcome.notes() {
            writeln!(out, "<li>{}</li>", escape(&note))?;
        }
        writeln!(out, "</ul></section>")
    }
}

fn profile_table(out: &mut Formatter<'_>, table: &Table) -> fmt::Result {
    writeln!(out, "<h3>{}</h3><table>", escape(&table.title))?;
    for (index, row) in table.rows.iter().enumerate() {
        let (before, tag, after) = match index {
            0 => ("<thead>", "th", "</thead>"),
            _ => ("", "td", ""),
        };
        write!(out, "{before}<tr>")?;
        for (column, cell) in row.iter().enumerate() {
            let class = if table.numbers.contains(&column) {
                ""
            } else {
                r#" class="words""#
            };
            write!(out, "<{tag}{class}>{}</{tag}>", escape(cell))?;
        }
        writeln!(out, "</tr>{after}")?;
    }
    writeln!(out, "</table>")
}

fn cells(values: &[f64]) -> String {
    values
        .iter()
        .map(|value| format!("<td>{}</td>", figure(*value)))
        .collect()
}
