//! A broker's profile as tables, for the terminal and for the report.

use super::table::printable;
pub use super::units::{MIB, count, figure};
use crate::ids::{NodeId, Timestamp};
use crate::metrics::{Counter, Profile, RequestProfile, RequestSnapshot, SlowRequest, Stage};

const MAX_CELL_CHARACTERS: usize = 400;
/// The user of a client that has not logged in.
pub const ANONYMOUS: &str = "ANONYMOUS";

pub struct Table {
    pub title: String,
    /// The first holds the headings.
    pub rows: Vec<Vec<String>>,
    /// The columns of numbers, which align to the right.
    pub numbers: std::ops::Range<usize>,
}

pub fn text(profile: &Profile) -> String {
    let tables: Vec<_> = tables(profile).iter().map(Table::text).collect();
    tables.join("\n")
}

pub fn tables(profile: &Profile) -> Vec<Table> {
    let mut tables = vec![cores(profile)];
    if !profile.requests.is_empty() {
        tables.push(requests(profile));
        let moves_records = |it: &&RequestProfile| RequestSnapshot::moves_records(&it.request);
        tables.extend(profile.requests.iter().filter(moves_records).map(stages));
        tables.push(slowest(profile));
    }
    tables
}

pub fn headed(headings: &[&str], rows: impl Iterator<Item = Vec<String>>) -> Vec<Vec<String>> {
    let headings = headings.iter().map(|&heading| heading.to_owned()).collect();
    std::iter::once(headings).chain(rows).collect()
}

fn cores(profile: &Profile) -> Table {
    let nodes = || {
        profile
            .cores
            .chunk_by(|one, next| one.node_id == next.node_id)
    };
    let rows = nodes()
        .flat_map(|node| node.iter().enumerate())
        .map(|(number, core)| {
            let counted = |counter| core.counters.get(&counter).copied().unwrap_or(0) as f64;
            let rate = |counter, unit| figure(counted(counter) / unit / profile.seconds);
            let listed = core.requests.iter().map(|it| it.count as f64).sum();
            let requests = core.request_count.map_or(listed, |count| count as f64);
            let hits = counted(Counter::CacheHits);
            vec![
                core_name(profile, core.node_id, number),
                percent(core.busy, 1.0),
                count(core.connections),
                figure(requests / profile.seconds),
                rate(Counter::RecordsAppended, 1.0),
                rate(Counter::BytesReceived, MIB),
                rate(Counter::BytesSent, MIB),
                rate(Counter::DiskOperations, 1.0),
                percent(hits, hits + counted(Counter::CacheMisses)),
                match core.stalls {
                    0 => "0".to_owned(),
                    stalls => format!("{stalls}, up to {}", time(core.longest_stall_us)),
                },
            ]
        });
    let headings = [
        if is_of_several(profile) {
            "Node/core"
        } else {
            "Core"
        },
        "busy",
        "clients",
        "req/s",
        "records/s",
        "MiB/s in",
        "MiB/s out",
        "IOPS",
        "cached",
        "stalls",
    ];
    Table {
        title: match is_of_several(profile) {
            true => format!(
                "{} nodes over {} s",
                nodes().count(),
                figure(profile.seconds)
            ),
            false => format!(
                "Node {} over {} s",
                profile.node_id,
                figure(profile.seconds)
            ),
        },
        rows: headed(&headings, rows),
        numbers: 1..9,
    }
}

fn requests(profile: &Profile) -> Table {
    let rows = profile.requests.iter().map(|request| {
        let errors = request.errors.iter();
        let errors: Vec<_> = errors.map(|(code, n)| format!("{n} {code}")).collect();
        vec![
            request.request.clone(),
            figure(request.count as f64 / profile.seconds),
            time(request.total.mean_us),
            time(request.total.p50_us),
            time(request.total.p99_us),
            time(request.total.max_us),
            errors.join(", "),
        ]
    });
    let headings = ["Request", "a second", "mean", "p50", "p99", "max", "errors"];
    Table {
        title: "Time in the broker, without long polls".to_owned(),
        rows: headed(&headings, rows),
        numbers: 1..6,
    }
}

fn stages(request: &RequestProfile) -> Table {
    let spent = request.stages.iter().filter(|(_, it)| it.mean_us > 0.0);
    let rows = spent.map(|(&stage, it)| {
        let share = match stage {
            Stage::Wait => "apart".to_owned(),
            _ => percent(it.mean_us, request.total.mean_us),
        };
        let times = [it.mean_us, it.p50_us, it.p99_us, it.p99_9_us, it.max_us].map(time);
        [label(stage), share].into_iter().chain(times).collect()
    });
    let headings = ["Stage", "share", "mean", "p50", "p99", "p99.9", "max"];
    Table {
        title: format!("Stages of {}", request.request),
        rows: headed(&headings, rows),
        numbers: 1..7,
    }
}

fn slowest(profile: &Profile) -> Table {
    let rows = profile.slowest.iter().map(|slow| {
        let user = slow.user.as_ref().filter(|user| *user != ANONYMOUS);
        let user = user.map_or(String::new(), |user| format!(" as {user}"));
        vec![
            slow.request.clone(),
            time(slow.total_us),
            core_name(profile, slow.node_id, slow.core),
            // Results of earlier releases have no times.
            clock(slow.end_ms, if slow.end_ms.0 > 0 { "%T%.3f" } else { "" }),
            slow.partition.clone().unwrap_or_default(),
            format!("{} {}{user}", slow.client_id, slow.client_address),
            mostly(slow),
        ]
    });
    let headings = [
        "Request",
        "total",
        "core",
        "ended, UTC",
        "partition",
        "client",
        "mostly",
    ];
    Table {
        title: "Slowest requests".to_owned(),
        rows: headed(&headings, rows),
        numbers: 1..4,
    }
}

/// The request's larger stages.
pub fn mostly(slow: &SlowRequest) -> String {
    let mut stages: Vec<_> = slow.stages_us.iter().collect();
    stages.retain(|&(&stage, &spent)| stage != Stage::Wait && spent >= slow.total_us / 20.0);
    stages.sort_by(|left, right| right.1.total_cmp(left.1));
    let describe = |(&stage, &spent)| match (stage, slow.follower) {
        (Stage::Replicas, Some(node)) => format!("replicas {} for node {node}", time(spent)),
        _ => format!("{} {}", label(stage), time(spent)),
    };
    Vec::from_iter(stages.into_iter().map(describe)).join(", ")
}

fn is_of_several(profile: &Profile) -> bool {
    profile.node_id.is_none()
}

fn core_name(profile: &Profile, node: NodeId, core: usize) -> String {
    match is_of_several(profile) {
        true => format!("{node}/{core}"),
        false => core.to_string(),
    }
}

/// In UTC, as the broker's log is. `format` is as for `strftime`.
pub fn clock(time: Timestamp, format: &str) -> String {
    let time = jiff::Timestamp::from_millisecond(time.0);
    time.map_or(String::new(), |time| time.strftime(format).to_string())
}

pub fn label(stage: Stage) -> String {
    stage.name().replace('_', " ")
}

pub fn percent(part: f64, whole: f64) -> String {
    match whole > 0.0 {
        true => format!("{:.0}%", 100.0 * part / whole),
        false => "-".to_owned(),
    }
}

pub fn time(microseconds: f64) -> String {
    match microseconds {
        0.0 => "0".to_owned(),
        ..999.5 => format!("{} µs", figure(microseconds)),
        ..999_500.0 => format!("{} ms", figure(microseconds / 1e3)),
        _ => format!("{} s", figure(microseconds / 1e6)),
    }
}

impl Table {
    pub fn text(&self) -> String {
        // Clients choose their own names.
        let cell = |text: &String| printable(&format!("{text:.MAX_CELL_CHARACTERS$}"));
        let mut table = comfy_table::Table::new();
        table.load_style(comfy_table::presets::NOTHING);
        table.add_rows(self.rows.iter().map(|row| row.iter().map(cell)));
        for column in table.column_iter_mut() {
            column.set_padding((2, 0));
            if self.numbers.contains(&column.index) {
                column.set_cell_alignment(comfy_table::CellAlignment::Right);
            }
        }
        format!("{}\n{}\n", printable(&self.title), table.trim_fmt())
    }
}
