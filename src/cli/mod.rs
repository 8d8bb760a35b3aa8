//! The command line: one file per subcommand, which parses, calls and prints.

mod acls;
mod advice;
mod bench;
mod bench_agent;
mod cluster;
mod compare;
mod configs;
mod connection;
mod connections;
mod consume;
mod context;
mod decode;
mod deserializer;
mod doctor;
mod dump;
mod groups;
mod health;
mod json_record;
mod kafka_flags;
mod lines;
mod man;
#[cfg(test)]
mod manual;
mod moving;
mod output;
mod produce;
mod profile;
mod properties;
mod quotas;
mod rates;
mod replication_factor;
mod report;
mod serve;
mod time;
mod top;
mod topics;
mod transactions;
mod users;
mod verify;
mod zookeeper;

use std::io::Write;
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

#[derive(Parser)]
#[command(version, about, propagate_version = true)]
struct CommandLine {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run a broker
    Serve(Box<serve::Arguments>),
    /// Check that a broker would run well here, with its keys and the other nodes, and measure the disk
    Doctor(Box<doctor::Arguments>),
    /// Succeed if the broker that runs here with these arguments is ready
    Health(Box<health::Arguments>),
    /// Measure any Kafka-compatible broker, or one started for the purpose
    Bench(Box<bench::Arguments>),
    /// Generate load for a `skidway bench --agent` on another machine
    BenchAgent(bench_agent::Arguments),
    /// Draw the results of benchmarks side by side, as an HTML page and SVG charts
    Report(report::Arguments),
    /// Say how the results of two benchmarks differ, and whether that is more than noise
    Compare(compare::Arguments),
    /// Show where the brokers' time goes or went, and why it spiked
    Profile(profile::Arguments),
    /// Show where the brokers' time goes, live
    Top(top::Arguments),
    /// Create, describe, list, measure, grow, trim or delete topics
    Topics(topics::Arguments),
    /// Show or change the settings of topics, brokers, groups and loggers
    Configs(configs::Arguments),
    /// Show a cluster's nodes, even them out, drain one or replace a voter
    Cluster(cluster::Arguments),
    /// Write a record for each line of standard input
    Produce(produce::Arguments),
    /// Print topics' records
    Consume(consume::Arguments),
    /// List, describe or delete consumer, share and Streams groups, or move their offsets
    Groups(groups::Arguments),
    /// List, describe or abort transactions, or find those that hang
    Transactions(transactions::Arguments),
    /// Save a connection, so that no address or login is typed twice
    #[command(subcommand)]
    Context(context::Action),
    /// List the clients' connections with their rates, or close some
    Connections(connections::Arguments),
    /// List the users, or set or remove their passwords
    Users(users::Arguments),
    /// List, add or remove ACLs
    Acls(Box<acls::Arguments>),
    /// List, set or remove the quotas of users, client ids and addresses
    Quotas(quotas::Arguments),
    /// Print a segment or an index file
    Dump(dump::Arguments),
    /// Check the files of running nodes or of a stopped one, and repair damage
    Verify(Box<verify::Arguments>),
    /// Take over the directory of a stopped single-node Kafka, in place
    Adopt(moving::AdoptArguments),
    /// Give a stopped broker's directory to Kafka, in place
    Release(moving::ReleaseArguments),
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
    /// Write the manual pages
    Man(man::Arguments),
}

/// Runs the `skidway` command with the process's arguments.
pub fn run() -> ExitCode {
    let arguments = kafka_flags::translate(CommandLine::command, std::env::args_os());
    let arguments = arguments.unwrap_or_else(|error| error.exit());
    let result: anyhow::Result<ExitCode> = match CommandLine::parse_from(arguments).command {
        Command::Serve(arguments) => serve::run(*arguments),
        Command::Doctor(arguments) => output::run(|out| doctor::run(*arguments, out)),
        Command::Health(arguments) => output::run(|out| health::run(*arguments, out)),
        Command::Man(arguments) => output::run(|_| man::run(arguments, CommandLine::command())),
        Command::Bench(arguments) => output::run(|out| bench::run(*arguments, out)),
        Command::BenchAgent(arguments) => output::run(|_| bench_agent::run(arguments)),
        Command::Report(arguments) => output::run(|_| report::run(arguments)),
        Command::Compare(arguments) => output::run(|out| compare::run(arguments, out)),
        Command::Profile(arguments) => output::run(|out| profile::run(arguments, out)),
        Command::Top(arguments) => output::run(|_| top::run(arguments)),
        Command::Topics(arguments) => output::run(|out| topics::run(arguments, out)),
        Command::Configs(arguments) => output::run(|out| configs::run(arguments, out)),
        Command::Cluster(arguments) => output::run(|out| cluster::run(arguments, out)),
        Command::Produce(arguments) => output::run(|_| produce::run(arguments)),
        Command::Consume(arguments) => output::run(|out| consume::run(arguments, out)),
        Command::Groups(arguments) => output::run(|out| groups::run(arguments, out)),
        Command::Transactions(arguments) => output::run(|out| transactions::run(arguments, out)),
        Command::Context(action) => output::run(|out| context::run(action, out)),
        Command::Connections(arguments) => output::run(|out| connections::run(arguments, out)),
        Command::Users(arguments) => output::run(|out| users::run(arguments, out)),
        Command::Acls(arguments) => output::run(|out| acls::run(*arguments, out)),
        Command::Quotas(arguments) => output::run(|out| quotas::run(arguments, out)),
        Command::Dump(arguments) => output::run(|out| dump::run(arguments, out)),
        Command::Verify(arguments) => output::run(|out| verify::run(*arguments, out)),
        Command::Adopt(arguments) => output::run(|out| moving::adopt(arguments, out)),
        Command::Release(arguments) => output::run(|out| moving::release(arguments, out)),
        Command::Completions { shell } => {
            let mut command = CommandLine::command();
            clap_complete::generate(shell, &mut command, "skidway", &mut std::io::stdout());
            Ok(ExitCode::SUCCESS)
        }
    };
    result.unwrap_or_else(|error| {
        // Unlike `eprintln`, this does not panic when standard error is full.
        let _ = writeln!(std::io::stderr(), "skidway: {error:#}");
        ExitCode::FAILURE
    })
}

/// clap finds out only at run time that a flag's parser gives another type than its field has.
#[test]
fn flags_with_typed_ids_parse() {
    for line in [
        "cluster drain 1",
        "cluster replace-voter --remove 1 --add 2",
        "consume --topic t --since 1h",
        "groups --reset-offsets --group g --to-offset -1",
        "groups --reset-offsets --group g --by-duration 1h",
        "profile --node-id 1",
        "topics --create --topic t --replica-assignment 0:1",
        "users --describe --data-dir d --node-id 1",
    ] {
        let words = ["skidway"].into_iter().chain(line.split(' '));
        assert!(CommandLine::try_parse_from(words).is_ok(), "{line}");
    }
}

/// A new command either prints JSON, or is named here with the reason why not.
#[test]
fn every_command_that_reads_prints_json() {
    const ONLY_ACT: &[&str] = &[
        "serve",
        "bench-agent",
        "adopt",
        "release",
        "cluster accept-loss",
        "cluster recover",
        "cluster remove",
        "cluster replace-voter",
        "context delete",
        "context save",
        "context use",
    ];
    // `profile --json` has what `top` shows, and `bench --json` what `report` draws.
    const HAVE_A_FORMAT: &[&str] = &["completions", "man", "report", "top"];

    fn without_json(command: &clap::Command, path: &str, found: &mut Vec<String>) {
        let has_json = (command.get_arguments()).any(|flag| flag.get_long() == Some("json"));
        if !has_json && !command.is_subcommand_required_set() {
            found.push(path.into());
        }
        for child in command
            .get_subcommands()
            .filter(|it| it.get_name() != "help")
        {
            without_json(child, format!("{path} {}", child.get_name()).trim(), found);
        }
    }
    let (mut command, mut found) = (CommandLine::command(), Vec::new());
    command.build();
    without_json(&command, "", &mut found);
    let excused = [ONLY_ACT, HAVE_A_FORMAT].concat();
    found.retain(|path| !excused.contains(&path.as_str()));
    assert_eq!(found, [""; 0]);
}
