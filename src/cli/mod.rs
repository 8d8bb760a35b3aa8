//! The command line: one file per subcommand, which parses, calls and prints.

mod bench;
mod connection;
mod report;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

#[derive(Parser)]
#[command(version, about)]
struct CommandLine {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Measure any Kafka-compatible broker, or one started for the purpose
    Bench(Box<bench::Arguments>),
    /// Draw the results of benchmarks side by side, as an HTML page and SVG charts
    Report(report::Arguments),
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
}

/// Runs the `skidway` command with the process's arguments.
pub fn run() -> ExitCode {
    let result: anyhow::Result<ExitCode> = match CommandLine::parse().command {
        Command::Bench(arguments) => bench::run(*arguments),
        Command::Report(arguments) => report::run(arguments),
        Command::Completions { shell } => {
            let mut command = <CommandLine as clap::CommandFactory>::command();
            clap_complete::generate(shell, &mut command, "skidway", &mut std::io::stdout());
            Ok(ExitCode::SUCCESS)
        }
    };
    result.unwrap_or_else(|error| {
        eprintln!("skidway: {error:#}");
        ExitCode::FAILURE
    })
}
