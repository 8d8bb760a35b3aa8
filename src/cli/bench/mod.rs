//! `skidway bench`: runs a workload against a broker and prints what it measured.

mod settings;

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use anyhow::{Context, Result, bail, ensure};
use rustix::process::{Resource, getrlimit, setrlimit};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

use self::settings::Settings;
use super::connection::ConnectionArguments;
use super::output::Output;
use crate::tools::client::Options;
use crate::tools::loadgen::{self, Bench, LocalBroker, Span, Workload};

#[derive(clap::Args)]
#[command(mut_arg("bootstrap_server", |flag| {
    flag.help("Brokers to ask first, separated by commas [default: start one in a temporary directory]")
}))]
pub struct Arguments {
    /// A built-in workload's name, or a TOML file. Flags override its settings
    workload: Option<PathBuf>,
    /// List the built-in workloads
    #[arg(long, exclusive = true)]
    list: bool,
    #[command(flatten)]
    connection: ConnectionArguments,
    /// Run a generator thread on each of these cores [default: the last core]
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    cores: Vec<usize>,
    /// Search for the highest rate at which p99 latency stays within this time
    #[arg(long, value_name = "TIME", conflicts_with = "topic")]
    max_p99: Option<Span>,
    /// Name the topic, which must not exist yet [default: a random name]
    #[arg(long, value_name = "NAME")]
    topic: Option<String>,
    /// Do not delete the topic afterwards
    #[arg(long, requires_all = ["topic", "bootstrap_server"])]
    keep_topic: bool,
    /// Run a shell command before the warm-up, once any backlog is written
    #[arg(long, value_name = "COMMAND")]
    before: Option<String>,
    /// Run a shell command after the measured part, before the check
    #[arg(long, value_name = "COMMAND")]
    after: Option<String>,
    #[command(flatten, next_help_heading = "Results")]
    results: Results,
    #[command(flatten, next_help_heading = "Workload")]
    settings: Settings,
}

#[derive(clap::Args)]
struct Results {
    /// Print JSON instead of a table
    #[arg(long)]
    json: bool,
    /// Also save the JSON, for `skidway report`
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Save each interval's latencies in HdrHistogram's log format
    #[arg(long, value_name = "FILE")]
    histogram_log: Option<PathBuf>,
    /// What reports call this run [default: the broker's address]
    #[arg(long, value_name = "TEXT")]
    label: Option<String>,
}

fn list(output: &mut Output) -> Result<()> {
    for (name, _) in loadgen::BUILT_IN {
        output.line(format!(
            "{name:<14}{}",
            Workload::load(name.as_ref())?.description
        ))?;
    }
    Ok(())
}

pub fn run(arguments: Arguments, output: &mut Output) -> Result<()> {
    if arguments.list {
        return list(output);
    }
    let mut workload = arguments
        .workload
        .as_deref()
        .map(Workload::load)
        .transpose()?
        .unwrap_or_default();
    arguments.settings.apply(&mut workload)?;
    workload.validate(arguments.cores.len().max(1) as u32)?;
    if workload.has_backlog() {
        ensure!(
            arguments.settings.warmup.is_none(),
            "a run with a backlog has no warm-up"
        );
        ensure!(
            arguments.max_p99.is_none(),
            "--max-p99 cannot search a workload with a backlog"
        );
    }
    let results = &arguments.results;
    [&results.output, &results.histogram_log]
        .into_iter()
        .flatten()
        .try_for_each(|path| ensure_writable(path))?;

    let bench = prepare(&arguments)?;
    let (outcome, measurements) = match arguments.max_p99 {
        Some(limit) => loadgen::highest_rate(&workload, limit, |trial| bench.run(trial))?,
        None => bench.run(&workload)?,
    };
    drop(bench);

    let json = serde_json::to_string(&outcome)? + "\n";
    let text = if results.json {
        &json
    } else {
        &outcome.to_string()
    };
    // A reader that has gone must neither cost the files nor hide a failed check.
    let printed = text.lines().try_for_each(|line| output.line(line));
    if let Some(path) = &results.output {
        std::fs::write(path, json).with_context(|| format!("cannot write {path:?}"))?;
    }
    if let Some(path) = &results.histogram_log {
        let mut file = BufWriter::new(File::create(path)?);
        let written =
            loadgen::write_histogram_log(&measurements, &mut file).and_then(|()| Ok(file.flush()?));
        written.with_context(|| format!("cannot write {path:?}"))?;
    }
    if let Some(faults) = outcome.failure() {
        bail!("the check failed: {faults}");
    }
    if let Some(search) = outcome.search {
        ensure!(
            search.highest_records_per_second.is_some(),
            "no rate held the p99"
        );
    }
    Ok(printed?)
}

fn prepare(arguments: &Arguments) -> Result<Bench> {
    let usable = core_affinity::get_core_ids().unwrap_or_default();
    let usable = Vec::from_iter(usable.iter().map(|core| core.id));
    let mut cores = arguments.cores.clone();
    if cores.is_empty() {
        let last = usable.last().copied();
        cores.push(last.context("cannot tell which cores this process may use")?);
    }
    if let Some(core) = cores.iter().find(|core| !usable.contains(core)) {
        bail!("this process may not use core {core}: choose --cores from {usable:?}");
    }

    // The first signal lets us clean up, and a second does not wait for that.
    let [stop, signalled] = [(); 2].map(|()| Arc::new(AtomicBool::new(false)));
    for signal in [SIGINT, SIGTERM, SIGHUP] {
        signal_hook::flag::register_conditional_shutdown(signal, 128 + signal, signalled.clone())?;
        signal_hook::flag::register(signal, signalled.clone())?;
        signal_hook::flag::register(signal, stop.clone())?;
    }
    let mut open_files = getrlimit(Resource::Nofile);
    open_files.current = open_files.maximum;
    // If this fails, the connection that meets the limit says so.
    let _ = setrlimit(Resource::Nofile, open_files);

    let (options, local_broker, label) = if arguments.connection.bootstrap_server.is_empty()
        && arguments.connection.command_config.is_none()
    {
        let others: Vec<_> = usable
            .iter()
            .copied()
            .filter(|core| !cores.contains(core))
            .collect();
        let broker_cores = if others.is_empty() { &usable } else { &others };
        let broker = LocalBroker::start(broker_cores)?;
        eprintln!(
            "Started a broker on cores {broker_cores:?}, with its data in {:?}",
            broker.directory()
        );
        (
            Options::new(vec![broker.address.clone()]),
            Some(broker),
            "Skidway".to_owned(),
        )
    } else {
        let options = arguments.connection.options()?;
        let label = options.bootstrap_servers.join(",");
        (options, None, label)
    };
    Ok(Bench {
        options,
        local_broker,
        label: arguments.results.label.clone().unwrap_or(label),
        cores,
        topic: arguments.topic.clone(),
        keep_topic: arguments.keep_topic,
        before: arguments.before.clone(),
        after: arguments.after.clone(),
        stop,
    })
}

/// Fails before a long run rather than after it, and leaves the file as it was.
fn ensure_writable(path: &Path) -> Result<()> {
    let is_new = path.symlink_metadata().is_err();
    File::options()
        .append(true)
        .create(true)
        .open(path)
        .with_context(|| format!("cannot write {path:?}"))?;
    if is_new {
        std::fs::remove_file(path)?;
    }
    Ok(())
}
