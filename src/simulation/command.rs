//! The command line of `scripts/simulate.sh`.

use std::process::ExitCode;

use clap::Parser;

use super::runner::{run_own_seed, run_seeds};
use super::trace::RARE_PATHS;

/// Runs whole clusters on simulated time. docs/simulation.md says what is checked.
#[derive(Parser)]
#[command(bin_name = "scripts/simulate.sh")]
struct Arguments {
    /// The first seed [default: 1]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// How many seeds to run [default: 1 with --seed, and otherwise 1000]
    #[arg(long, value_name = "COUNT")]
    seeds: Option<usize>,
    /// Print every node's and client's lines
    #[arg(long)]
    trace: bool,
}

pub fn run() -> ExitCode {
    if run_own_seed() {
        return ExitCode::SUCCESS;
    }
    let Arguments { seed, seeds, trace } = Arguments::parse();
    let count = seeds.unwrap_or(if seed.is_some() { 1 } else { 1000 });
    let summary = run_seeds((seed.unwrap_or(1)..=u64::MAX).take(count), trace);
    println!("{:>8} {:>8}  rare path", "seeds", "times");
    for &(name, _) in RARE_PATHS {
        let (seeds, total) = summary.reached.get(name).copied().unwrap_or_default();
        println!("{seeds:8} {total:8}  {name}");
    }
    let (passed, failed) = (summary.passed, Vec::from_iter(summary.failed.keys()));
    println!("{passed} of {count} seeds passed; failed: {failed:?}");
    u8::from(!failed.is_empty()).into()
}
