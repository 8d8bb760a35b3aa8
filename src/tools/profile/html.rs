//! A report as one page. It loads nothing and runs nothing.

use std::collections::BTreeMap;
use std::fmt::{self, Write};

use super::charts::{Charts, Mark};
use super::diagnosis::Spike;
use super::node::Seen;
use super::report::{NodeEvent, Report};
use super::text;
use crate::tools::loadgen::breakdown::{Table, clock, time};
use crate::tools::loadgen::printable;

const LISTED_SPIKES: usize = 100;
const LISTED_EVENTS: usize = 200;
/// Of each kind of event. A lane is full long before.
const MOST_MARKS: usize = 2000;

pub(super) fn escape(text: &str) -> String {
    printable(text)
        .replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;")
        .replace('"', "&quot;")
}

pub fn page(report: &Report, seen: &[Seen]) -> Result<String, fmt::Error> {
    let nodes = Vec::from_iter(report.nodes.iter().map(|node| node.node_id.to_string()));
    let title = format!(
        "Profile of node{} {}",
        if nodes.len() == 1 { "" } else { "s" },
        nodes.join(", ")
    );
    let mut out = format!(
        r#"<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>{title}</title>
<style>{}</style>
<h1>{title}</h1>
<p>From {}.</p>
"#,
        include_str!("page.css"),
        text::period(report)
    );
    for note in &report.notes {
        writeln!(out, r#"<p class="warning">Note: {}</p>"#, escape(note))?;
    }
    if let Some(charts) = Charts::of(seen) {
        let spikes = text::worst_spikes(report, LISTED_SPIKES);
        write_charts(&mut out, &charts, &spikes, &report.events)?;
        writeln!(
            out,
            "<h2>{}</h2>",
            text::spikes_title(spikes.len(), report.spikes.len())
        )?;
        for (number, spike) in spikes.into_iter().enumerate() {
            write_spike(&mut out, number, spike)?;
        }
    }
    writeln!(out, r#"<h2>Where the time went</h2><section class="card">"#)?;
    for table in text::tables(report, LISTED_EVENTS) {
        write_table(&mut out, &table)?;
    }
    Ok(out + "</section>\n</html>\n")
}

fn write_charts(
    out: &mut String,
    charts: &Charts,
    spikes: &[&Spike],
    events: &[NodeEvent],
) -> fmt::Result {
    writeln!(out, r#"<section class="card">"#)?;
    for request in ["Produce", "Fetch"].into_iter().filter(|it| charts.has(it)) {
        charts.heat_map(out, request)?;
        charts.axis(out)?;
        charts.stages(out, request)?;
    }
    writeln!(out, "<h3>Spikes and events</h3>")?;
    let mark = |(number, spike): (usize, &&Spike)| Mark {
        start_ms: spike.start_ms,
        end_ms: spike.end_ms,
        title: format!("{}. {}", text::headline(spike, "%T"), spike.explanation),
        link: Some(format!("spike-{number}")),
    };
    charts.lane(
        out,
        "spike",
        "spikes",
        &Vec::from_iter(spikes.iter().enumerate().map(mark)),
    )?;
    let mut lanes = BTreeMap::<_, Vec<_>>::new();
    for NodeEvent { node_id, event } in events {
        lanes.entry(event.kind).or_default().push(Mark {
            start_ms: event.start_ms,
            end_ms: event.end_ms,
            title: format!(
                "{} on node {node_id}: {}",
                clock(event.start_ms, "%T"),
                text::describe(event)
            ),
            link: None,
        });
    }
    for (kind, marks) in lanes {
        let step = marks.len().div_ceil(MOST_MARKS);
        charts.lane(
            out,
            kind.name(),
            "",
            &Vec::from_iter(marks.into_iter().step_by(step)),
        )?;
    }
    writeln!(
        out,
        "<h3>The machine <small>the worst of any node; waits are its pressure</small></h3>"
    )?;
    let percent = |share| format!("{share:.0}%");
    charts.bars(out, "Stall", 5e3, |it| it.stall_us, time)?;
    charts.bars(out, "Disk write", 1e3, |it| it.disk_us, time)?;
    charts.bars(out, "CPU wait", 100.0, |it| it.cpu_pressure, percent)?;
    charts.bars(out, "I/O wait", 100.0, |it| it.io_pressure, percent)?;
    charts.axis(out)?;
    let seconds = charts.column_seconds();
    writeln!(
        out,
        r#"<p class="keys">Times are in UTC. A column is {seconds} s, and has the requests that ended in it. Point at one for its figures.</p></section>"#
    )
}

fn write_spike(out: &mut String, number: usize, spike: &Spike) -> fmt::Result {
    let (headline, hit) = (
        escape(&text::headline(spike, "%F %T%.3f")),
        escape(&text::hit(spike)),
    );
    writeln!(
        out,
        r#"<section class="card spike" id="spike-{number}"><h3>{}</h3>"#,
        escape(&spike.explanation)
    )?;
    writeln!(out, "<p>{headline}.</p><p>Hit: {hit}.</p><ul>")?;
    for evidence in &spike.evidence {
        writeln!(out, "<li>{}</li>", escape(evidence))?;
    }
    writeln!(out, "</ul></section>")
}

fn write_table(out: &mut String, table: &Table) -> fmt::Result {
    writeln!(
        out,
        r#"<h3>{}</h3><div class="scrolls"><table>"#,
        escape(&table.title)
    )?;
    for (place, row) in table.rows.iter().enumerate() {
        let tag = if place == 0 { "th" } else { "td" };
        write!(out, "<tr>")?;
        for (column, cell) in row.iter().enumerate() {
            let class = if table.numbers.contains(&column) {
                r#" class="number""#
            } else {
                ""
            };
            write!(out, "<{tag}{class}>{}</{tag}>", escape(cell))?;
        }
        writeln!(out, "</tr>")?;
    }
    writeln!(out, "</table></div>")
}
