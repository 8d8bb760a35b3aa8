//! The flags with which every subcommand finds a broker.

use std::path::PathBuf;

use anyhow::Context;

use super::output::notice;
use crate::client::{Cluster, Options};
use crate::config::properties;

const DEFAULT_ADDRESS: &str = "localhost:9092";

#[derive(clap::Args, Clone, Debug)]
pub struct ConnectionArguments {
    /// Brokers to ask first, separated by commas [default: localhost:9092]
    #[arg(long, value_name = "HOST:PORT", value_delimiter = ',', value_parser = parse_address)]
    pub bootstrap_server: Vec<String>,
    /// A file of Kafka's client properties, such as security.protocol and sasl.jaas.config
    #[arg(long, value_name = "FILE", aliases = ["producer.config", "consumer.config"])]
    pub command_config: Option<PathBuf>,
}

impl ConnectionArguments {
    pub fn options(&self) -> anyhow::Result<Options> {
        let mut options = Options::new(self.bootstrap_server.clone());
        if let Some(path) = &self.command_config {
            let applied = std::fs::read(path)
                .map_err(Into::into)
                .and_then(|bytes| apply(&bytes, &mut options));
            applied.with_context(|| format!("cannot use the client properties in {path:?}"))?;
        }
        if options.bootstrap_servers.is_empty() {
            options.bootstrap_servers.push(DEFAULT_ADDRESS.into());
        }
        Ok(options)
    }

    pub fn connect(&self) -> anyhow::Result<Cluster> {
        Ok(Cluster::connect(&self.options()?)?)
    }
}

fn apply(file: &[u8], options: &mut Options) -> anyhow::Result<()> {
    let mut properties = properties::parse(file)?;
    if let Some(list) = properties.remove("bootstrap.servers")
        && options.bootstrap_servers.is_empty()
    {
        let servers: Result<_, _> = list.split(',').map(parse_address).collect();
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
        Some((host, port)) if !host.is_empty() && port.parse::<u16>().is_ok() => Ok(address.into()),
        _ => Err("expected HOST:PORT, such as localhost:9092"),
    }
}
