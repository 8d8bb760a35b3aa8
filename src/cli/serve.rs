//! `skidway serve`: gathers the settings and runs the broker.

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use anyhow::{Context, Result};
use signal_hook::consts::SIGHUP;

use crate::config::{self, BrokerConfig, LogFormat, Settings, container};
use crate::{daemon, logging};

/// Each flag stands for a setting, and is checked as that setting.
#[derive(clap::Args, Debug)]
pub struct Arguments {
    /// A Kafka server.properties. SKIDWAY_* variables win over it, and flags over both
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Take the KAFKA_* variables, CLUSTER_ID, files and defaults of Apache Kafka's container image
    #[arg(long)]
    container: bool,
    /// Where to keep the logs [default: ./data]
    #[arg(long, value_name = "DIR")]
    data_dir: Option<String>,
    /// Where to listen; port 0 picks a free one [default: 127.0.0.1:9092]
    #[arg(long, value_name = "HOST:PORT")]
    listen: Option<String>,
    /// Where clients are told to connect [default: the address listened on]
    #[arg(long, value_name = "HOST:PORT")]
    advertise: Option<String>,
    /// The cores to run on, such as 0-3,6 [default: as many as the CPU quota and the memory allow]
    #[arg(long, value_name = "LIST")]
    cores: Option<String>,
    /// This node's id [default: 0]
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    node_id: Option<String>,
    /// The nodes that form the cluster, with the port for their own traffic [default: run alone]
    #[arg(long, value_name = "ID@HOST:PORT,...")]
    voters: Option<String>,
    /// The ceiling for buffers and caches, such as 512M [default: 1G for each core, or about half of the memory if that is less]
    #[arg(long, value_name = "SIZE")]
    memory: Option<String>,
    /// Where to serve metrics, health and profiles; '' for nowhere [default: 127.0.0.1:9644, or a free port]
    #[arg(long, value_name = "HOST:PORT")]
    admin: Option<String>,
    /// Any setting, by its name; wins over all else, and may be repeated
    #[arg(long = "override", value_name = "KEY=VALUE", value_parser = parse_override)]
    overrides: Vec<(String, String)>,
}

pub fn run(arguments: Arguments) -> Result<ExitCode> {
    let is_container = arguments.container;
    let (settings, warnings) = arguments.into_settings()?;
    let (config, notices) = BrokerConfig::new(&settings)?;
    // `systemctl reload` sends SIGHUP, which by default would end the process.
    signal_hook::flag::register(SIGHUP, Arc::new(AtomicBool::new(false)))?;
    let format = config.log_format;
    logging::start(format).context("cannot start the log's thread")?;
    for warning in warnings {
        tracing::warn!("{warning}");
    }
    for notice in notices {
        tracing::info!("{notice}");
    }
    let on_ready = || {
        if is_container {
            tracing::info!("{}", container::READY);
        }
    };
    let result = match daemon::serve(config, on_ready) {
        // Whatever collects JSON lines should get the most important one too.
        Err(error) if format == LogFormat::Json => {
            tracing::error!("{error:#}");
            Ok(ExitCode::FAILURE)
        }
        served => served.map(|()| ExitCode::SUCCESS),
    };
    logging::flush();
    result
}

impl Arguments {
    /// Also returns warnings about the file and the variables.
    pub fn into_settings(self) -> Result<(Settings, Vec<String>)> {
        // One that cannot even be looked for is an error, and not the same as none.
        let is_there = |path: &&Path| self.container && path.try_exists().unwrap_or(true);
        let mounted = Some(Path::new(container::FILE)).filter(is_there);
        let file = self.config.as_deref().or(mounted).map(config::files::read);
        let (mut settings, mut warnings) = file.transpose()?.unwrap_or_default();
        if self.container {
            let (variables, secrets) = (std::env::vars_os(), Path::new(container::SECRETS));
            warnings.extend(container::add_variables(&mut settings, variables, secrets)?);
        }
        settings.extend(config::from_environment(std::env::vars_os())?);
        let flags = [
            ("log.dirs", self.data_dir),
            ("listeners", self.listen.map(as_listener)),
            ("advertised.listeners", self.advertise.map(as_listener)),
            ("node.id", self.node_id),
            (
                "skidway.quorum.of.one",
                self.voters.as_ref().map(|_| "true".into()),
            ),
            ("controller.quorum.voters", self.voters),
            ("skidway.cores", self.cores),
            ("skidway.memory.bytes", self.memory),
            ("skidway.admin.listener", self.admin),
        ];
        settings.extend(
            flags
                .into_iter()
                .filter_map(|(name, value)| Some((name.into(), value?))),
        );
        settings.extend(self.overrides);
        if self.container {
            let mounts =
                std::fs::read("/proc/self/mountinfo").context("cannot list the volumes")?;
            container::add_defaults(&mut settings, &String::from_utf8_lossy(&mounts));
        }
        match config::providers::resolve(&mut settings).pop() {
            Some(fault) => Err(fault),
            None => Ok((settings, warnings)),
        }
    }
}

fn as_listener(address: String) -> String {
    if address.contains("://") {
        address
    } else {
        format!("PLAINTEXT://{address}")
    }
}

fn parse_override(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text.split_once('=').ok_or("expected KEY=VALUE")?;
    Ok((name.trim().into(), value.into()))
}
