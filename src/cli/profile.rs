//! `skidway profile`: where a running broker's time goes.

use anyhow::{Context, Result, bail, ensure};

use super::connection::{ConnectionArguments, parse_address};
use super::output::Output;
use crate::ids::NodeId;
use crate::metrics::Profile;
use crate::tools::client::SnapshotClient;
use crate::tools::loadgen::{Span, breakdown};

#[derive(clap::Args, Debug)]
pub struct Arguments {
    #[command(flatten)]
    broker: BrokerArguments,
    /// How long to watch
    #[arg(long, value_name = "TIME", default_value = "10s")]
    duration: Span,
    /// Print JSON, which also has the stages of each core
    #[arg(long)]
    json: bool,
}

/// Which broker to watch.
#[derive(clap::Args, Debug)]
pub struct BrokerArguments {
    #[command(flatten)]
    connection: ConnectionArguments,
    /// The broker's admin listener [default: ask the bootstrap server]
    #[arg(long, value_name = "HOST:PORT", value_parser = parse_address, conflicts_with = "bootstrap_server")]
    admin: Option<String>,
    /// The node to watch, where the cluster has several
    #[arg(long, value_name = "N", conflicts_with = "admin")]
    node_id: Option<NodeId>,
}

impl BrokerArguments {
    pub fn client(self) -> Result<SnapshotClient> {
        if let Some(address) = self.admin {
            return Ok(SnapshotClient::at(address));
        }
        let mut cluster = self.connection.connect()?;
        let nodes = cluster.brokers()?;
        let node = match (self.node_id, &nodes[..]) {
            (Some(node), _) if nodes.contains(&node) => node,
            (None, &[only]) => only,
            _ => bail!("choose one of the nodes {nodes:?} with --node-id"),
        };
        SnapshotClient::find(&mut cluster, node)
            .context("cannot ask for the admin listener; name it with --admin")?
            .with_context(|| format!("node {node} is not Skidway, or its admin listener is off"))
    }
}

pub fn run(arguments: Arguments, out: &mut Output) -> Result<()> {
    ensure!(
        !arguments.duration.0.is_zero(),
        "--duration must be above 0"
    );
    let client = arguments.broker.client()?;
    let earlier = client.snapshot()?;
    std::thread::sleep(arguments.duration.0);
    let profile = Profile::between(&earlier, &client.snapshot()?)?;
    let text = match arguments.json {
        true => serde_json::to_string_pretty(&profile)?,
        false => breakdown::text(&profile),
    };
    Ok(text.lines().try_for_each(|line| out.line(line))?)
}
