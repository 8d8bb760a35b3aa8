//! `skidway bench-agent`: one more generator for a `skidway bench` that has started it.

use std::io::IsTerminal;

use anyhow::{Result, ensure};

use super::bench::{choose_cores, raise_open_file_limit};
use super::connection::ConnectionArguments;
use crate::tools::loadgen::serve_as_agent;

#[derive(clap::Args)]
#[command(mut_arg("bootstrap_server", |flag| {
    flag.help("Brokers to ask first, separated by commas [default: those of the run]")
}))]
pub struct Arguments {
    #[command(flatten)]
    connection: ConnectionArguments,
    /// Run a generator thread on each of these cores [default: the last core]
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    cores: Vec<usize>,
}

pub fn run(arguments: Arguments) -> Result<()> {
    ensure!(
        !std::io::stdin().is_terminal(),
        "an agent takes its orders from `skidway bench --agent COMMAND`, and not from a terminal"
    );
    let (cores, _) = choose_cores(&arguments.cores)?;
    raise_open_file_limit();
    let connection = arguments.connection.only_as_typed();
    serve_as_agent(connection.options_without_default()?, &cores)
}
