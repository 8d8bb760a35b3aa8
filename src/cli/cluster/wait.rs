//! `skidway cluster wait`: returns when nothing is wrong, or when a node may be stopped.

use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use serde::Serialize;

use super::problems::Problem;
use super::status;
use crate::cli::output::{Output, notice};
use crate::cli::time::parse_duration;
use crate::ids::NodeId;
use crate::metadata::StopCheck;
use crate::server::skidway_admin::safety::CheckStop;
use crate::tools::client::{self, Cluster, Options};

const PAUSE: Duration = Duration::from_millis(250);
const NOTICE_INTERVAL: Duration = Duration::from_secs(5);

#[derive(clap::Args)]
#[group(id = "wait")]
pub struct Arguments {
    /// Wait only until this node may be stopped: every partition keeps its minimum of in-sync
    /// replicas without it, and the quorum its majority
    #[arg(long, value_name = "NODE")]
    can_stop: Option<NodeId>,
    /// Pass over partitions and quorums that could never spare the node, such as those of one replica
    #[arg(long, requires = "can_stop")]
    accept_outage: bool,
    /// Give up after this long, and exit with 1; 0s asks once
    #[arg(long, value_name = "DURATION", value_parser = parse_duration, default_value = "10m")]
    timeout: Duration,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Default, Serialize)]
struct Answer {
    /// None, once the wait is over.
    obstacles: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    problems: Option<Vec<Problem>>,
    #[serde(flatten)]
    check: Option<StopCheck>,
}

fn ask(options: &Options, arguments: &Arguments) -> Result<Answer> {
    let cluster = &mut Cluster::connect(options)?;
    let mut answer = Answer::default();
    if let Some(node) = arguments.can_stop {
        let check = cluster.with_any(|connection| connection.ask(&CheckStop { node }))?;
        answer.obstacles = check.obstacles(arguments.accept_outage);
        answer.check = Some(check);
    } else {
        let problems = status::gather(cluster, true)?.problems;
        let sentences = problems.iter().map(|it| it.message.trim_end_matches('.'));
        answer.obstacles = sentences.map(String::from).collect();
        answer.problems = Some(problems);
    }
    Ok(answer)
}

pub fn run(mut options: Options, arguments: &Arguments, output: &mut Output) -> Result<()> {
    // This loop is the retry.
    options.retry_timeout = Duration::ZERO;
    let (began, mut last_notice) = (Instant::now(), None::<Instant>);
    let (answer, is_hopeless) = loop {
        let answer = match ask(&options, arguments) {
            Err(error)
                if error
                    .downcast_ref()
                    .is_some_and(client::Error::is_retriable) =>
            {
                Answer {
                    obstacles: vec![format!("{error:#}")],
                    ..Answer::default()
                }
            }
            answer => answer?,
        };
        let is_hopeless = !arguments.accept_outage
            && (answer.check.as_ref()).is_some_and(StopCheck::is_outage_certain);
        if answer.obstacles.is_empty() || is_hopeless || began.elapsed() >= arguments.timeout {
            break (answer, is_hopeless);
        } else if last_notice.is_none_or(|last| last.elapsed() >= NOTICE_INTERVAL) {
            notice(format_args!("Waiting: {}", answer.obstacles.join("; ")));
            last_notice = Some(Instant::now());
        }
        // The first may be the very node that is starting, or is cut off.
        options.bootstrap_servers.rotate_left(1);
        std::thread::sleep(PAUSE);
    };
    let printed = match arguments.can_stop {
        _ if arguments.json => output.json(&answer),
        _ if !answer.obstacles.is_empty() => Ok(()),
        Some(node) => Ok(output.line(format_args!("Node {node} may be stopped."))?),
        None => Ok(output.line("Nothing is wrong.")?),
    };
    let obstacles = answer.obstacles.join("; ");
    if is_hopeless {
        bail!(
            "{obstacles}; add replicas or voters, or stop it anyway after a wait with --accept-outage"
        );
    }
    ensure!(obstacles.is_empty(), "gave up waiting: {obstacles}");
    printed
}
