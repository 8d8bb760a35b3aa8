//! `skidway bench`: runs a workload against a broker and prints what it measured.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use anyhow::{Context, Result, bail, ensure};
use rustix::process::{Resource, getrlimit, setrlimit};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

use super::connection::ConnectionArguments;
use super::output::Output;
use crate::batch::Codec;
use crate::tools::client::{Acks, Options};
use crate::tools::loadgen::{self, Bench, LocalBroker, Rate, Size, Span, Workload};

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

#[derive(clap::Args)]
struct Settings {
    /// Producers, each with its own connection [default: 4]
    #[arg(long, value_name = "N")]
    producers: Option<u32>,
    /// Consumers in each group [default: 0]
    #[arg(long, value_name = "N")]
    consumers: Option<u32>,
    /// Groups, each of which reads every record [default: 1]
    #[arg(long, value_name = "N")]
    groups: Option<u32>,
    /// Partitions of the topic [default: 4]
    #[arg(long, value_name = "N")]
    partitions: Option<u32>,
    /// Replicas of each partition [default: 1]
    #[arg(long, value_name = "N")]
    replication_factor: Option<u16>,
    /// A setting of the topic; may be repeated
    #[arg(long, value_name = "KEY=VALUE")]
    topic_config: Vec<String>,
    /// The size of each value [default: 1KiB]
    #[arg(long, value_name = "SIZE")]
    record_size: Option<Size>,
    /// Distinct keys in each partition [default: 0, no keys]
    #[arg(long, value_name = "N")]
    keys: Option<u32>,
    /// Records in each batch [default: 16]
    #[arg(long, value_name = "N")]
    batch_records: Option<u32>,
    /// Batches in each request, for as many partitions [default: 1]
    #[arg(long, value_name = "N")]
    batches_per_request: Option<u32>,
    /// Unanswered requests on each connection [default: 5]
    #[arg(long, value_name = "N")]
    in_flight: Option<u32>,
    /// 0, 1 or all [default: 1]
    #[arg(long, allow_negative_numbers = true)]
    acks: Option<Acks>,
    /// Number the batches as an idempotent producer does; needs --acks all
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    idempotent: Option<bool>,
    /// none, gzip, snappy, lz4 or zstd [default: none]
    #[arg(long, value_name = "CODEC")]
    compression: Option<Codec>,
    /// The share of each value that compresses away, from 0 to 1 [default: 0.5]
    #[arg(long, value_name = "SHARE")]
    compressibility: Option<f64>,
    /// Records (5000) or bytes (100MiB) a second from all producers together, or max [default: max]
    #[arg(long)]
    rate: Option<Rate>,
    /// How long to run before measuring [default: 1s]
    #[arg(long, value_name = "TIME")]
    warmup: Option<Span>,
    /// How long to measure [default: 5s]
    #[arg(long, value_name = "TIME")]
    duration: Option<Span>,
    /// Write this much first, then measure until the consumers have read it [default: 0]
    #[arg(long, value_name = "SIZE")]
    backlog: Option<Size>,
    /// Do not check that every acknowledged record arrives once and in order
    #[arg(long)]
    no_check: bool,
}

impl Settings {
    fn apply(&self, workload: &mut Workload) -> Result<()> {
        let shape = workload.to_string();
        macro_rules! override_with {
            ($($setting:ident),*) => { $(workload.$setting = self.$setting.unwrap_or(workload.$setting);)* };
        }
        override_with!(producers, consumers, groups, partitions, replication_factor);
        override_with!(record_size, keys, batch_records, batches_per_request);
        override_with!(in_flight, acks, idempotent, compression, compressibility);
        override_with!(rate, warmup, duration, backlog);
        workload.check &= !self.no_check;
        for setting in &self.topic_config {
            let (key, value) = setting
                .split_once('=')
                .with_context(|| format!("--topic-config takes KEY=VALUE, not {setting:?}"))?;
            workload
                .topic_config
                .insert(key.to_owned(), value.to_owned());
        }
        if workload.to_string() != shape {
            // It describes another workload now.
            workload.description.clear();
        }
        Ok(())
    }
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
