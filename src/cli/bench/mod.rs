//! `skidway bench`: runs a workload against a broker and prints what it measured.

mod saving;
mod settings;
mod trials;

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use anyhow::{Context, Result, bail, ensure};
use rustix::process::{Resource, getrlimit, setrlimit};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

use self::saving::ResultArguments;
use self::settings::Settings;
use self::trials::{Runner, TrialArguments};
use super::connection::ConnectionArguments;
use super::output::{Output, notice};
use crate::tools::loadgen::sweep::{Point, describe};
use crate::tools::loadgen::{self, Bench, LocalBroker, Workload};

#[derive(clap::Args)]
#[command(mut_arg("bootstrap_server", |flag| {
    flag.help("Brokers to ask first, separated by commas [default: start one in a temporary directory]")
}))]
pub struct Arguments {
    /// A built-in workload's name, a TOML file, or a YAML file of OpenMessaging Benchmark's. Flags override its settings
    workload: Option<PathBuf>,
    /// List the built-in workloads
    #[arg(long, exclusive = true)]
    list: bool,
    #[command(flatten)]
    connection: ConnectionArguments,
    /// Run a generator thread on each of these cores [default: the last core]
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    cores: Vec<usize>,
    /// A shell command that starts `skidway bench-agent` on another machine, such as by ssh; may be repeated
    #[arg(long = "agent", value_name = "COMMAND")]
    agents: Vec<String>,
    /// A setting of the broker that is started for the run; may be repeated
    #[arg(long = "override", value_name = "KEY=VALUE")]
    overrides: Vec<String>,
    /// Name the topic, which must not exist yet [default: a random name]
    #[arg(long, value_name = "NAME")]
    topic: Option<String>,
    /// Do not delete the topic afterwards
    #[arg(long, requires = "topic")]
    keep_topic: bool,
    /// Run a shell command before the warm-up, once any backlog is written
    #[arg(long, value_name = "COMMAND")]
    before: Option<String>,
    /// Run a shell command after the measured part, before the check
    #[arg(long, value_name = "COMMAND")]
    after: Option<String>,
    #[command(flatten, next_help_heading = "Trials")]
    trials: TrialArguments,
    #[command(flatten, next_help_heading = "Results")]
    results: ResultArguments,
    #[command(flatten, next_help_heading = "Workload")]
    settings: Settings,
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
    workload.not_honoured.iter().for_each(notice);
    let points = Point::all(&workload, &arguments.trials.sweep)?;
    for point in &points {
        let validated = validate(&point.workload, &arguments);
        match point.choice.is_empty() {
            true => validated?,
            false => validated.with_context(|| format!("with {}", describe(&point.choice)))?,
        }
    }
    let saving = &arguments.results;
    let earlier = saving.begin(&points)?;
    let earlier_trials = earlier.trials.len();

    let bench = prepare(&arguments, &points)?;
    let mut runner = Runner::new(bench, earlier, saving.histogram_log.is_some())?;
    let ran = runner.run_all(&arguments.trials, &points);
    let (mut results, measurements) = runner.finish();
    if results.trials.len() == earlier_trials {
        return ran;
    }
    if let Err(error) = &ran {
        results.error = Some(format!("{error:#}"));
    }

    // A reader that has gone must neither cost the files nor hide a failure.
    let printed = saving.print(&results, output);
    saving.save(&results, &measurements)?;
    ran?;
    if let Some(search) = results.search {
        ensure!(
            search.highest_records_per_second.is_some(),
            "no rate held the p99"
        );
    }
    printed
}

fn validate(workload: &Workload, arguments: &Arguments) -> Result<()> {
    workload.validate(arguments.cores.len().max(1) as u32)?;
    // Agents tell their cores only once they are started.
    if arguments.agents.is_empty() {
        workload.validate_load(1, 1)?;
    }
    ensure!(
        !workload.has_backlog() || arguments.settings.warmup.is_none(),
        "a run with a backlog has no warm-up"
    );
    ensure!(
        arguments.trials.max_p99.is_none()
            || !(workload.has_backlog() || workload.pause_backlog.0 > 0),
        "--max-p99 cannot search a workload with a backlog"
    );
    Ok(())
}

fn prepare(arguments: &Arguments, points: &[Point]) -> Result<Bench> {
    let (cores, usable) = choose_cores(&arguments.cores)?;

    // The first signal lets us clean up, and a second does not wait for that.
    let [stop, signalled] = [(); 2].map(|()| Arc::new(AtomicBool::new(false)));
    for signal in [SIGINT, SIGTERM, SIGHUP] {
        signal_hook::flag::register_conditional_shutdown(signal, 128 + signal, signalled.clone())?;
        signal_hook::flag::register(signal, signalled.clone())?;
        signal_hook::flag::register(signal, stop.clone())?;
    }
    raise_open_file_limit();

    // A load goes only where the command itself says.
    let connection = arguments.connection.only_as_typed();
    let names_a_broker = !connection.bootstrap_server.is_empty()
        || connection.command_config.is_some()
        || connection.context.is_some()
        || (connection.properties()?.into_unused()).contains_key("bootstrap.servers");
    let mut options = connection.options()?;
    let (local_broker, label) = if names_a_broker {
        ensure!(
            arguments.overrides.is_empty() && points[0].broker_settings().is_empty(),
            "only a broker that is started for the run can be given settings: leave out the address"
        );
        (None, options.bootstrap_servers.join(","))
    } else {
        ensure!(
            !arguments.keep_topic,
            "--keep-topic needs a broker that stays: give --bootstrap-server or --command-config"
        );
        let others: Vec<_> = usable
            .iter()
            .copied()
            .filter(|core| !cores.contains(core))
            .collect();
        let broker_cores = if others.is_empty() { &usable } else { &others };
        let broker = LocalBroker::start(broker_cores, &arguments.overrides)?;
        eprintln!(
            "Started a broker on cores {broker_cores:?}, with its data in {:?}",
            broker.directory()
        );
        options.bootstrap_servers = vec![broker.address.clone()];
        (Some(broker), "Skidway".to_owned())
    };
    Ok(Bench {
        options,
        local_broker,
        label: arguments.results.label.clone().unwrap_or(label),
        cores,
        agents: arguments.agents.clone(),
        topic: arguments.topic.clone(),
        keep_topic: arguments.keep_topic,
        before: arguments.before.clone(),
        after: arguments.after.clone(),
        stop,
    })
}

/// The generator's cores, and all that this process may use.
pub fn choose_cores(asked: &[usize]) -> Result<(Vec<usize>, Vec<usize>)> {
    let usable = core_affinity::get_core_ids().unwrap_or_default();
    let usable = Vec::from_iter(usable.iter().map(|core| core.id));
    let mut cores = asked.to_vec();
    if cores.is_empty() {
        let last = usable.last().copied();
        cores.push(last.context("cannot tell which cores this process may use")?);
    }
    if let Some(core) = cores.iter().find(|core| !usable.contains(core)) {
        bail!("this process may not use core {core}: choose --cores from {usable:?}");
    }
    Ok((cores, usable))
}

pub fn raise_open_file_limit() {
    let mut open_files = getrlimit(Resource::Nofile);
    open_files.current = open_files.maximum;
    // If this fails, the connection that meets the limit says so.
    let _ = setrlimit(Resource::Nofile, open_files);
}
