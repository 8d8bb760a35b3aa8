//! The flags with which every subcommand finds a broker.

use crate::client::{Cluster, Options};

const DEFAULT_ADDRESS: &str = "localhost:9092";

#[derive(clap::Args, Clone, Debug)]
pub struct ConnectionArguments {
    /// Brokers to ask first, separated by commas [default: localhost:9092]
    #[arg(long, value_name = "HOST:PORT", value_delimiter = ',', value_parser = parse_address)]
    pub bootstrap_server: Vec<String>,
}

impl ConnectionArguments {
    pub fn options(&self) -> anyhow::Result<Options> {
        let mut servers = self.bootstrap_server.clone();
        if servers.is_empty() {
            servers.push(DEFAULT_ADDRESS.into());
        }
        Ok(Options::new(servers))
    }

    pub fn connect(&self) -> anyhow::Result<Cluster> {
        Ok(Cluster::connect(&self.options()?)?)
    }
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
