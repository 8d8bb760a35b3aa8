//! `skidway profile`: where the brokers' time goes or went, and why it spiked.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use super::connection::{ConnectionArguments, parse_address};
use super::output::{Output, notice};
use super::time::{now, parse_moment};
use crate::ids::{NodeId, Timestamp};
use crate::tools::client::SnapshotClient;
use crate::tools::loadgen::Span;
use crate::tools::profile::{self, Node, Report, Seen, View};

#[derive(clap::Args, Debug)]
pub struct Arguments {
    #[command(flatten)]
    brokers: BrokerArguments,
    /// How long to watch
    #[arg(long, value_name = "TIME", default_value = "10s")]
    duration: Span,
    /// Look back instead, from this long ago (10m) or from this time in UTC (2026-01-31T08:00)
    #[arg(long, value_name = "TIME", value_parser = parse_moment, conflicts_with = "duration")]
    since: Option<Timestamp>,
    /// Where looking back ends, in the same forms [default: now]
    #[arg(long, value_name = "TIME", value_parser = parse_moment, requires = "since")]
    until: Option<Timestamp>,
    /// A request that takes this long is a spike [default: four times the usual p99, from 50ms to 250ms]
    #[arg(long, value_name = "TIME")]
    threshold: Option<Span>,
    /// Print only this breakdown, with all its rows
    #[arg(long, value_name = "WHAT", conflicts_with = "json")]
    by: Option<View>,
    /// Print JSON, which has every spike, event and row
    #[arg(long)]
    json: bool,
    /// Also draw it on one page
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// Also write a trace that Perfetto opens
    #[arg(long, value_name = "FILE")]
    trace: Option<PathBuf>,
}

/// Which brokers to watch.
#[derive(clap::Args, Debug)]
pub struct BrokerArguments {
    #[command(flatten)]
    connection: ConnectionArguments,
    /// Ask one broker's admin listener instead, which needs no login and names no users
    #[arg(long, value_name = "HOST:PORT", value_parser = parse_address, conflicts_with = "bootstrap_server")]
    admin: Option<String>,
    /// Only this node [default: all]
    #[arg(long, value_name = "N", conflicts_with = "admin")]
    node_id: Option<NodeId>,
}

impl BrokerArguments {
    /// With a note for each that is down.
    pub fn nodes(self) -> Result<(Vec<Node>, Vec<String>)> {
        if let Some(address) = self.admin {
            let client = SnapshotClient::at_admin_listener(address);
            return Ok((vec![Node::new(None, client)], Vec::new()));
        }
        let mut cluster = self.connection.connect()?;
        let (mut live, mut notes) = (cluster.brokers()?, Vec::new());
        if let Some(node) = self.node_id {
            ensure!(
                live.contains(&node),
                "choose one of the live nodes {live:?} with --node-id"
            );
            live = vec![node];
        } else {
            let all = cluster
                .describe_cluster()?
                .brokers
                .into_iter()
                .map(|it| it.broker_id);
            let down = all.filter(|node| !live.contains(node));
            notes.extend(down.map(|node| format!("node {node} was down, and is left out")));
        }
        let node = |id| Some(Node::new(Some(id), SnapshotClient::of_node(&cluster, id)?));
        Ok((live.into_iter().filter_map(node).collect(), notes))
    }
}

/// Makes a note of each failure, unless there is nothing else.
pub fn answered<T>(outcomes: Vec<Result<T>>, notes: &mut Vec<String>) -> Result<Vec<T>> {
    let has_answer = outcomes.iter().any(Result::is_ok);
    let mut answers = Vec::new();
    for outcome in outcomes {
        match outcome {
            Err(error) if has_answer => notes.push(format!("{error:#}")),
            outcome => answers.push(outcome?),
        }
    }
    ensure!(has_answer, "the cluster has no live node");
    Ok(answers)
}

pub fn run(arguments: Arguments, out: &mut Output) -> Result<()> {
    let (duration, threshold) = (arguments.duration.0, arguments.threshold.map(|it| it.0));
    ensure!(!duration.is_zero(), "--duration must be above 0");
    ensure!(
        threshold != Some(Duration::ZERO),
        "--threshold must be above 0"
    );
    let until = arguments.until.map_or(now(), |until| until.min(now()));
    let past = arguments.since.map(|since| since..until);
    ensure!(
        past.as_ref().is_none_or(|past| !past.is_empty()),
        "--since must be earlier than --until, and than now; a date without a zone is in UTC"
    );
    let (mut nodes, mut notes) = arguments.brokers.nodes()?;
    let outcomes = profile::on_each(&mut nodes, |node| match past.clone() {
        Some(past) => node.look_back(past),
        None => node.watch(duration),
    });
    let seen = answered(outcomes, &mut notes)?;
    let has_history = seen.iter().any(|node: &Seen| !node.within().is_empty());
    ensure!(
        has_history || past.is_none(),
        "nothing was recorded in that time; history goes back a day, and only while a broker ran"
    );
    let report = Report::of(&seen, notes, Duration::ZERO, threshold);

    // A file that cannot be written costs nothing else, and nor does a reader that has gone.
    let page = (arguments.html).map(|path| save(&path, profile::page(&report, &seen)?));
    let trace = (arguments.trace).map(|path| save(&path, profile::trace(&report, &seen)));
    let text = match arguments.json {
        true => serde_json::to_string_pretty(&report)?,
        false => profile::text(&report, arguments.by, false),
    };
    if arguments.json {
        (report.notes.iter()).for_each(|note| notice(format_args!("Note: {note}")));
    }
    let printed = text.lines().try_for_each(|line| out.line(line));
    page.into_iter().chain(trace).collect::<Result<()>>()?;
    Ok(printed?)
}

fn save(path: &Path, content: String) -> Result<()> {
    std::fs::write(path, content).with_context(|| format!("cannot write {path:?}"))
}
