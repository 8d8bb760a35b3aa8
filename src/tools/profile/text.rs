//! A report as sentences and tables.

use super::diagnosis::Spike;
use super::report::{NodeEvent, NodeReport, Report, Row};
use crate::host::kernel::Measure;
use crate::tools::loadgen::breakdown::{
    self, ANONYMOUS, MIB, Table, clock, count, figure, headed, percent, time,
};
use crate::tools::loadgen::printable;

const LISTED_ROWS: usize = 8;
const LISTED_SPIKES: usize = 10;
const LISTED_EVENTS: usize = 20;
const LISTED_NAMES: usize = 3;

/// One breakdown, shown alone and whole.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum View {
    Client,
    User,
    Topic,
    Partition,
}

/// A `brief` one leaves a screen's room to the tables.
pub fn text(report: &Report, view: Option<View>, is_brief: bool) -> String {
    let mut parts = Vec::from_iter(report.notes.iter().map(|note| format!("Note: {note}\n")));
    if view.is_none() && is_brief {
        let line = |spike: &Spike| format!("{}: {}\n", headline(spike, "%T"), spike.explanation);
        parts.extend(report.spikes.iter().max_by_key(|it| it.end_ms).map(line));
    } else if view.is_none() && report.recorded_seconds > 0.0 {
        parts.push(spikes(report));
    }
    // Clients choose their own names.
    let safe = |part: &String| String::from_iter(part.lines().map(|line| printable(line) + "\n"));
    let tables = match view {
        Some(view) => vec![by(report, view, usize::MAX)],
        None => tables(report, LISTED_EVENTS),
    };
    Vec::from_iter(parts.iter().map(safe).chain(tables.iter().map(Table::text))).join("\n")
}

pub(super) fn period(report: &Report) -> String {
    format!(
        "{} to {} UTC",
        clock(report.start_ms, "%F %T"),
        clock(report.end_ms, "%F %T")
    )
}

/// The worst, in the order of time.
pub(super) fn worst_spikes(report: &Report, most: usize) -> Vec<&Spike> {
    let mut spikes = Vec::from_iter(&report.spikes);
    spikes.sort_by(|one, other| other.worst_us.total_cmp(&one.worst_us));
    spikes.truncate(most);
    spikes.sort_by_key(|spike| spike.start_ms);
    spikes
}

pub(super) fn spikes_title(listed: usize, all: usize) -> String {
    match all {
        0 => "No spikes".into(),
        1 => "1 spike".into(),
        _ if listed == all => format!("{all} spikes"),
        _ => format!("The {listed} worst of {all} spikes"),
    }
}

fn spikes(report: &Report) -> String {
    let listed = worst_spikes(report, LISTED_SPIKES);
    let title = spikes_title(listed.len(), report.spikes.len());
    let mut text = format!("{title} from {}\n", period(report));
    for spike in listed {
        text += &format!("\n  {}\n", headline(spike, "%F %T%.3f"));
        let mut line = |label, line: &str| text += &format!("    {label:<10}{}\n", printable(line));
        line("Hit:", &hit(spike));
        line("Cause:", &spike.explanation);
        for (place, evidence) in spike.evidence.iter().enumerate() {
            line(if place == 0 { "Evidence:" } else { "" }, evidence);
        }
    }
    text
}

pub(super) fn headline(spike: &Spike, format: &str) -> String {
    let lasted = time(spike.end_ms.since(spike.start_ms) as f64 * 1e3);
    let (at, worst) = (clock(spike.start_ms, format), time(spike.worst_us));
    let what = spike.request.as_deref().unwrap_or("a stall");
    format!(
        "{at} on node {}, for {lasted}: {what} took {worst}",
        spike.node_id
    )
}

pub(super) fn hit(spike: &Spike) -> String {
    let names = |kind: &str, names: Vec<&String>| {
        let listed = Vec::from_iter(names.iter().take(LISTED_NAMES).map(|it| format!("{it:?}")));
        match names.len() {
            0 => String::new(),
            1 => format!("; {kind} {}", listed[0]),
            2..=LISTED_NAMES => format!("; {kind}s {}", listed.join(", ")),
            _ => format!("; {kind}s {} and more", listed.join(", ")),
        }
    };
    let requests = match spike.slow_requests {
        0 => return "no request is known to have waited".into(),
        1 => "1 request".into(),
        slow => format!("about {} requests", count(slow)),
    };
    requests
        + &names("client", spike.clients.iter().collect())
        + &names(
            "user",
            spike.users.iter().filter(|it| *it != ANONYMOUS).collect(),
        )
        + &names("partition", spike.partitions.iter().collect())
}

pub(super) fn tables(report: &Report, most_events: usize) -> Vec<Table> {
    let mut tables = breakdown::tables(&report.profile);
    // The slowest requests stay after the breakdowns.
    let slowest = tables.pop_if(|_| !report.profile.requests.is_empty());
    tables.extend([nodes(report), followers(report)]);
    let has_users = (report.users.iter()).any(|it| it.name.as_deref() != Some(ANONYMOUS));
    let views = [View::Client, View::User, View::Topic, View::Partition].into_iter();
    let views = views.filter(|&view| view != View::User || has_users);
    tables.extend(views.map(|view| by(report, view, LISTED_ROWS)));
    tables.extend(slowest);
    tables.push(events(&report.events, most_events));
    tables.retain(|table| table.rows.len() > 1);
    tables
}

fn nodes(report: &Report) -> Table {
    let row = |node: &NodeReport| {
        let p99 = |name| {
            let request = node.requests.iter().find(|it| it.request == name);
            request.map_or("-".into(), |it| time(it.total.p99_us))
        };
        let share = |spent: u64| percent(spent as f64, node.recorded_seconds * 1e6);
        let of = |measure| {
            node.kernel
                .get(&measure)
                .map_or("-".into(), |&it| share(it))
        };
        vec![
            node.node_id.to_string(),
            p99("Produce"),
            p99("Fetch"),
            time(node.disk.p99_us),
            time(node.disk.max_us),
            of(Measure::CpuPressureUs),
            of(Measure::IoPressureUs),
            of(Measure::ThrottledUs),
            share(node.stolen_us),
        ]
    };
    let headings = [
        "Node",
        "Produce p99",
        "Fetch p99",
        "disk p99",
        "disk max",
        "CPU",
        "I/O",
        "throttled",
        "stolen",
    ];
    let recorded = report.nodes.iter().filter(|it| it.recorded_seconds > 0.0);
    Table {
        title: "By node, with the kernel's pressure".into(),
        rows: headed(&headings, recorded.map(row)),
        numbers: 1..9,
    }
}

fn followers(report: &Report) -> Table {
    let rows = report.nodes.iter().flat_map(|node| {
        node.followers.iter().map(|row| {
            vec![
                node.node_id.to_string(),
                row.name.clone().unwrap_or("others".into()),
                figure(row.requests as f64 / node.recorded_seconds),
                time(row.mean_us),
                time(row.max_us),
            ]
        })
    });
    Table {
        title: "Waiting for replicas, by the follower that came last".into(),
        rows: headed(&["Leader", "follower", "req/s", "mean", "max"], rows),
        numbers: 1..5,
    }
}

fn by(report: &Report, view: View, most: usize) -> Table {
    let (heading, rows) = match view {
        View::Client => ("Client", &report.clients),
        View::User => ("User", &report.users),
        View::Topic => ("Topic", &report.topics),
        View::Partition => ("Partition", &report.partitions),
    };
    let row = |row: &Row| {
        let bound = |amount: u64| {
            if row.is_partial && amount > 0 {
                "≥"
            } else {
                ""
            }
        };
        let rate = |amount, unit: f64| {
            bound(amount).to_owned() + &figure(amount as f64 / unit / report.recorded_seconds)
        };
        vec![
            match row.name.as_deref() {
                None => "(others)".into(),
                Some("") => "(no name)".into(),
                Some(name) => name.into(),
            },
            rate(row.requests, 1.0),
            rate(row.bytes_in, MIB),
            rate(row.bytes_out, MIB),
            time(row.mean_us),
            time(row.max_us),
        ]
    };
    let (name, headings) = (
        heading.to_lowercase(),
        [heading, "req/s", "MiB/s in", "MiB/s out", "mean", "max"],
    );
    Table {
        title: match rows.len() > most {
            true => format!("By {name}: the first {most} rows of {}", rows.len()),
            false => format!("By {name}"),
        },
        rows: headed(&headings, rows.iter().take(most).map(row)),
        numbers: 1..6,
    }
}

pub(super) fn describe(event: &crate::metrics::flight::Event) -> String {
    match event.more {
        0 => event.what.clone(),
        more => format!("{}, and {} more", event.what, count(more)),
    }
}

fn events(events: &[NodeEvent], most: usize) -> Table {
    let row = |NodeEvent { node_id, event }: &NodeEvent| {
        let lasted = Some(event.end_ms.since(event.start_ms)).filter(|&it| it > 0);
        vec![
            clock(event.start_ms, "%T%.3f"),
            node_id.to_string(),
            lasted.map_or(String::new(), |it| time(it as f64 * 1e3)),
            event.kind.name().into(),
            describe(event),
        ]
    };
    let latest = &events[events.len().saturating_sub(most)..];
    Table {
        title: match latest.len() < events.len() {
            true => format!("The last {most} of {} events", events.len()),
            false => "Events".into(),
        },
        rows: headed(
            &["Time, UTC", "node", "took", "event", "what"],
            latest.iter().map(row),
        ),
        numbers: 1..3,
    }
}
