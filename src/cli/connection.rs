//! The flags with which every subcommand finds a broker.

use std::path::PathBuf;

use anyhow::{Context, ensure};

use super::output::notice;
use super::properties::{Properties, parse_property, read_settings};
use crate::config::{Settings, properties, providers};
use crate::tools::client::{Cluster, Options};

const DEFAULT_ADDRESS: &str = "localhost:9092";

#[derive(clap::Args, Clone, Debug)]
pub struct ConnectionArguments {
    /// Brokers to ask first, separated by commas [default: localhost:9092]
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
}

impl ConnectionArguments {
    /// A command takes those that are its own, and gives the rest to [`Self::options_with`].
    pub fn properties(&self) -> anyhow::Result<Properties> {
        let file = self.command_config.as_deref().map(read_settings);
        let mut settings = file.transpose()?.unwrap_or_default();
        for (name, value) in &self.command_property {
            settings.insert(name.clone(), properties::trim(value).into());
        }
        match providers::resolve(&mut settings).pop() {
            Some(fault) => Err(fault.context(self.failure())),
            None => Ok(Properties::new(settings)),
        }
    }

    pub fn options_with(&self, properties: Properties) -> anyhow::Result<Options> {
        let mut options = Options::new(self.bootstrap_server.clone());
        apply(properties.into_unused(), &mut options).with_context(|| self.failure())?;
        if options.bootstrap_servers.is_empty() {
            options.bootstrap_servers.push(DEFAULT_ADDRESS.into());
        }
        Ok(options)
    }

    pub fn options(&self) -> anyhow::Result<Options> {
        self.options_with(self.properties()?)
    }

    /// They name no broker if neither a flag nor a property does.
    pub fn options_without_default(&self) -> anyhow::Result<Options> {
        let mut options = Options::new(self.bootstrap_server.clone());
        apply(self.properties()?.into_unused(), &mut options).with_context(|| self.failure())?;
        Ok(options)
    }

    pub fn connect(&self) -> anyhow::Result<Cluster> {
        Ok(Cluster::connect(&self.options()?)?)
    }

    fn failure(&self) -> String {
        match &self.command_config {
            Some(path) => format!("cannot use the client properties in {path:?}"),
            None => "cannot use the client properties".into(),
        }
    }
}

fn apply(mut properties: Settings, options: &mut Options) -> anyhow::Result<()> {
    if let Some(list) = properties.remove("bootstrap.servers")
        && options.bootstrap_servers.is_empty()
    {
        let servers: Result<_, _> = (list.split(','))
            .filter(|item| !item.trim().is_empty())
            .map(parse_address)
            .collect();
        ensure!(servers != Ok(Vec::new()), "bootstrap.servers is empty");
        options.bootstrap_servers = servers
            .map_err(anyhow::Error::msg)
            .context("bootstrap.servers")?;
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
