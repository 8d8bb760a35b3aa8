//! The flags with which every subcommand finds a broker.

use std::path::PathBuf;
use std::sync::OnceLock;

use anyhow::{Context, Result, anyhow, ensure};

use super::context::{Saved, parse_name};
use super::output::notice;
use super::properties::{Properties, parse_property, read_settings};
use crate::config::{Settings, properties, providers};
use crate::tools::client::{Cluster, Options};

pub const SERVERS: &str = "bootstrap.servers";
const DEFAULT_ADDRESS: &str = "localhost:9092";

#[derive(clap::Args, Clone, Debug)]
pub struct ConnectionArguments {
    /// Brokers to ask first, separated by commas [default: the saved connection's, or localhost:9092]
    #[arg(long, value_name = "HOST:PORT", value_delimiter = ',', value_parser = parse_address)]
    #[arg(alias = "broker-list")]
    pub bootstrap_server: Vec<String>,
    /// A file of Kafka's client properties, such as security.protocol and sasl.jaas.config
    #[arg(long, value_name = "FILE", aliases = ["producer.config", "consumer.config"])]
    pub command_config: Option<PathBuf>,
    /// One such property, which wins over the file; may be repeated
    #[arg(long, value_name = "NAME=VALUE", value_parser = parse_property)]
    #[arg(aliases = ["producer-property", "consumer-property"])]
    command_property: Vec<(String, String)>,
    /// A connection that `skidway context save` has saved; the flags above win over it
    #[arg(long, value_name = "NAME", value_parser = parse_name)]
    pub context: Option<String>,
    #[arg(skip)]
    is_only_as_typed: bool,
    /// Files are read once, so that a pipe will do and each notice comes once.
    #[arg(skip)]
    gathered: OnceLock<Saved>,
}

impl ConnectionArguments {
    /// For a command that must not reach a cluster that its own flags do not name.
    pub fn only_as_typed(&self) -> Self {
        Self {
            is_only_as_typed: true,
            ..self.clone()
        }
    }

    /// What the flags give, on top of the saved connection that applies.
    pub fn gather(&self) -> Result<Saved> {
        if let Some(gathered) = self.gathered.get() {
            return Ok(gathered.clone());
        }
        let file = self.command_config.as_deref().map(read_settings);
        let mut typed = file.transpose()?.unwrap_or_default();
        for (name, value) in &self.command_property {
            typed.insert(name.clone(), properties::trim(value).into());
        }
        let mut all = match &self.context {
            Some(name) => Saved::of_context(name)?,
            None if self.is_only_as_typed => Saved::default(),
            None => self.saved_beside(&typed)?,
        };
        all.settings.extend(typed);
        (all.origins).extend(self.command_config.iter().map(|path| format!("{path:?}")));
        Ok(self.gathered.get_or_init(|| all).clone())
    }

    /// A saved login is neither sent to other brokers than its own, nor mixed with another file.
    fn saved_beside(&self, typed: &Settings) -> Result<Saved> {
        let servers = match typed.get(SERVERS) {
            Some(list) if self.bootstrap_server.is_empty() => {
                parse_servers(list).unwrap_or_else(|_| vec![list.clone()])
            }
            _ => self.bootstrap_server.clone(),
        };
        if self.command_config.is_some() && !servers.is_empty() {
            return Ok(Saved::default());
        }
        let mut saved = Saved::of_environment()?;
        if self.command_config.is_some() {
            saved.settings.retain(|name, _| name == SERVERS);
        }
        Ok(Some(saved)
            .filter(|it| it.is_for(&servers))
            .unwrap_or_default())
    }

    /// A command takes those that are its own, and gives the rest to [`Self::options_with`].
    pub fn properties(&self) -> Result<Properties> {
        let settings = filled(self.gather()?.settings).with_context(|| self.failure())?;
        Ok(Properties::new(settings))
    }

    pub fn options_with(&self, properties: Properties) -> Result<Options> {
        let mut options = Options::new(self.bootstrap_server.clone());
        apply(properties.into_unused(), &mut options).with_context(|| self.failure())?;
        if options.bootstrap_servers.is_empty() {
            options.bootstrap_servers.push(DEFAULT_ADDRESS.into());
        }
        Ok(options)
    }

    pub fn options(&self) -> Result<Options> {
        self.options_with(self.properties()?)
    }

    /// They name no broker if neither a flag nor a property does.
    pub fn options_without_default(&self) -> Result<Options> {
        let mut options = Options::new(self.bootstrap_server.clone());
        apply(self.properties()?.into_unused(), &mut options).with_context(|| self.failure())?;
        Ok(options)
    }

    pub fn connect(&self) -> Result<Cluster> {
        Ok(Cluster::connect(&self.options()?)?)
    }

    fn failure(&self) -> String {
        match self.gathered.get().map(|all| all.origins.join(" and ")) {
            Some(files) if !files.is_empty() => {
                format!("cannot use the client properties in {files}")
            }
            _ => "cannot use the client properties".into(),
        }
    }
}

pub fn options_of(settings: Settings) -> Result<Options> {
    let mut options = Options::new(Vec::new());
    apply(filled(settings)?, &mut options)?;
    Ok(options)
}

fn filled(mut settings: Settings) -> Result<Settings> {
    let fault = providers::resolve(&mut settings).pop();
    fault.map_or(Ok(settings), Err)
}

fn apply(mut properties: Settings, options: &mut Options) -> Result<()> {
    if let Some(list) = properties.remove(SERVERS)
        && options.bootstrap_servers.is_empty()
    {
        ensure!(
            list.split(',').any(|item| !item.trim().is_empty()),
            "{SERVERS} is empty"
        );
        options.bootstrap_servers = parse_servers(&list).context(SERVERS)?;
    }
    let unused = options.apply_properties(properties)?;
    if !unused.is_empty() {
        notice(format_args!(
            "These client properties have no effect: {}",
            unused.join(", ")
        ));
    }
    Ok(())
}

pub fn parse_servers(list: &str) -> Result<Vec<String>> {
    let items = list.split(',').filter(|item| !item.trim().is_empty());
    let parse = |item| parse_address(item).map_err(|cause| anyhow!("{cause}, and not '{item}'"));
    items.map(parse).collect()
}

pub fn parse_address(text: &str) -> Result<String, &'static str> {
    // Kafka's tools accept a listener's name in front, and ignore it.
    let address = text
        .split_once("://")
        .map_or(text, |(_, address)| address)
        .trim();
    match address.rsplit_once(':') {
        // As in Java, no host means this machine.
        Some(("", port)) if port.parse::<u16>().is_ok() => Ok(format!("localhost:{port}")),
        Some((_, port)) if port.parse::<u16>().is_ok() => Ok(address.into()),
        _ => Err("expected HOST:PORT, such as localhost:9092"),
    }
}
