//! `skidway verify`: checks the files of running nodes or of a stopped one, and repairs them on request.

mod running;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use indicatif::{HumanBytes, ProgressBar, ProgressFinish, ProgressStyle};
use serde::Serialize;

use super::connection::ConnectionArguments;
use super::output::{Output, Written, count};
use crate::controller::{self, DataDir};
use crate::host::disk::RealFs;
use crate::ids::NodeId;
use crate::metadata::Image;
use crate::partition::hosted;
use crate::storage::Description;
use crate::storage::verify::{Finding, Line, Observer, Remedy, Totals, verify};

#[derive(clap::Args)]
pub struct Arguments {
    /// The data directory of a stopped broker. Without it, the running nodes are checked
    #[arg(long, value_name = "DIR", conflicts_with_all = ["bootstrap_server", "context", "topic", "node"])]
    data_dir: Option<PathBuf>,
    #[command(flatten)]
    connection: ConnectionArguments,
    /// Check only this topic
    #[arg(long, value_name = "NAME")]
    topic: Option<String>,
    /// Check only this node
    #[arg(long, value_name = "ID")]
    node: Option<NodeId>,
    /// Set damaged bytes aside, so that the rest can be served, and say which offsets are gone
    #[arg(long)]
    repair: bool,
    /// How to end each transaction whose marker is lost, if no file tells how it ended
    #[arg(long, value_name = "OUTCOME", requires = "repair")]
    undecided: Option<Outcome>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Outcome {
    Commit,
    Abort,
}

impl Arguments {
    fn remedy(&self) -> Remedy {
        match self.undecided {
            _ if !self.repair => Remedy::None,
            None => Remedy::Repair,
            Some(Outcome::Commit) => Remedy::RepairAndCommit,
            Some(Outcome::Abort) => Remedy::RepairAndAbort,
        }
    }
}

/// One node's result.
#[derive(Serialize)]
struct Checked {
    node: NodeId,
    #[serde(flatten)]
    totals: Totals,
    /// Whether a copy of its metadata was damaged. Only a stopped node's is checked.
    metadata_damage: Option<bool>,
}

#[derive(Serialize)]
struct Found {
    node: NodeId,
    #[serde(flatten)]
    line: Line,
}

struct Terminal<'a> {
    bar: ProgressBar,
    out: &'a mut Output,
    written: Written,
    /// With `--json`, they are kept for the end.
    findings: Option<Vec<Found>>,
}

impl Terminal<'_> {
    fn advance(&mut self, done: u64, total: u64) {
        self.bar.set_length(total);
        self.bar.set_position(done);
    }

    fn show(&mut self, node: NodeId, names_node: bool, line: Line) {
        if let Some(findings) = &mut self.findings {
            findings.push(Found { node, line });
        } else if self.written.is_ok() {
            let name = names_node.then(|| format!("node {node}: "));
            let text = name.unwrap_or_default() + &line.text;
            let print = || self.out.line(text).and_then(|()| self.out.flush());
            self.written = self.bar.suspend(print);
        }
    }
}

impl Observer for (NodeId, &mut Terminal<'_>) {
    fn progress(&mut self, done: u64, total: u64) {
        self.1.advance(done, total);
    }

    fn found(&mut self, finding: Finding) {
        self.1.show(self.0, false, finding.into());
    }
}

pub fn run(arguments: Arguments, out: &mut Output) -> Result<()> {
    let template = "Checking [{bar:24}] {bytes} of {total_bytes}, {eta} left";
    let style = ProgressStyle::with_template(template)?.progress_chars("=> ");
    let bar = ProgressBar::new(0).with_style(style);
    let mut terminal = Terminal {
        bar: bar.with_finish(ProgressFinish::AndClear),
        out,
        written: Ok(()),
        findings: arguments.json.then(Vec::new),
    };
    let mut is_left_to_others = false;
    let nodes = match &arguments.data_dir {
        Some(path) => vec![stopped(
            &arguments,
            path,
            &mut terminal,
            &mut is_left_to_others,
        )?],
        None => running::verify(&arguments, &mut terminal)?,
    };
    terminal.bar.finish_and_clear();

    let repairs = arguments.repair;
    let written = match terminal.findings {
        Some(findings) => out.json(&serde_json::json!({"nodes": nodes, "findings": findings})),
        None => (terminal.written)
            .and_then(|()| {
                nodes
                    .iter()
                    .try_for_each(|it| out.line(it.summary(repairs)))
            })
            .map_err(Into::into),
    };
    let damaged = nodes.iter().map(|it| it.totals.damaged).sum();
    let has_bad_metadata = !repairs && nodes.iter().any(|it| it.metadata_damage == Some(true));
    // A reader that has gone must not turn damage into success.
    ensure!(
        damaged == 0 && !has_bad_metadata,
        match repairs {
            true if is_left_to_others => format!(
                "did not repair {}; one that is whole on another node is mended when this node starts",
                count(damaged, "partition")
            ),
            true => format!("could not repair {}", count(damaged, "partition")),
            false =>
                "there is damage; restore the files from a copy, or run this again with --repair"
                    .into(),
        }
    );
    written
}

impl Checked {
    fn summary(&self, repairs: bool) -> String {
        let totals = self.totals;
        let verdict = match (totals.damaged, totals.repaired) {
            (0, 0) if self.metadata_damage != Some(true) => "no damage".into(),
            (0, 0) if repairs => "the metadata is repaired".into(),
            (0, 0) => "the metadata is damaged".into(),
            (damaged, 0) => format!("{} damaged", count(damaged, "partition")),
            (0, repaired) => format!("{} repaired", count(repaired, "partition")),
            (damaged, repaired) => {
                format!("{} repaired, {damaged} not", count(repaired, "partition"))
            }
        };
        let (first, last) = match self.metadata_damage {
            Some(_) => ("the metadata, ", String::new()),
            None => ("", format!(" on node {}", self.node)),
        };
        format!(
            "Checked {first}{}, {} and {}{last}: {verdict}",
            count(totals.partitions, "partition"),
            count(totals.segments, "segment"),
            HumanBytes(totals.bytes),
        )
    }
}

fn stopped(
    arguments: &Arguments,
    path: &Path,
    terminal: &mut Terminal,
    is_left_to_others: &mut bool,
) -> Result<Checked> {
    let data_dir = DataDir::open_stopped(path)?;
    let image = controller::Store::read(&data_dir)?;
    let (path, node) = (data_dir.path(), data_dir.node_id());
    let metadata_damage = controller::Store::check(&data_dir, arguments.repair)?;
    for damage in &metadata_damage {
        let outcome = match arguments.repair {
            true => "it is mended from its other copy",
            false => "its other copy is sound",
        };
        let line = Line {
            kind: "metadata".into(),
            text: format!("{damage}; {outcome}"),
            ..Line::default()
        };
        terminal.show(node, false, line);
    }
    let mut partitions: Vec<_> = (image.topics().flat_map(|topic| hosted(topic, node))).collect();
    partitions.sort_by_key(|partition| (partition.topic_name.clone(), partition.id.index));
    let remedy = |partition: &Description| match arguments.repair {
        // A repaired copy would look whole, and could be elected in place of one that is.
        true if has_other_copy(&image, partition, node) => Remedy::Refill,
        _ => arguments.remedy(),
    };
    *is_left_to_others = partitions.iter().any(|it| remedy(it) == Remedy::Refill);
    let totals = verify(&RealFs, path, &partitions, remedy, &mut (node, terminal))
        .with_context(|| format!("cannot check {}", path.display()))?;
    Ok(Checked {
        node,
        totals,
        metadata_damage: Some(!metadata_damage.is_empty()),
    })
}

fn has_other_copy(image: &Image, partition: &Description, node: NodeId) -> bool {
    let topic = image.topic_by_id(partition.id.topic);
    let state = topic.and_then(|topic| topic.partition(partition.id.index));
    state.is_some_and(|state| state.isr.iter().chain(&state.elr).any(|&id| id != node))
}
