//! `skidway compare`: says how two results differ, and whether that is more than noise.

use std::path::PathBuf;

use anyhow::{Result, ensure};

use super::output::Output;
use crate::tools::loadgen::comparison::{Comparison, Threshold};
use crate::tools::loadgen::{Results, printable};

#[derive(clap::Args)]
pub struct Arguments {
    /// A file from `skidway bench --output`. Given alone, each value of its sweep is compared with the first
    baseline: PathBuf,
    /// The results to judge
    candidate: Option<PathBuf>,
    /// Exit with status 1 if throughput or a p99, or the named figure, is this much worse beyond the noise; may be repeated
    #[arg(long, value_name = "[FIGURE=]N%")]
    threshold: Vec<Threshold>,
    /// Print JSON instead of a table
    #[arg(long)]
    json: bool,
}

pub fn run(arguments: Arguments, output: &mut Output) -> Result<()> {
    let baseline = Results::read(&arguments.baseline)?;
    let mut comparison = match &arguments.candidate {
        Some(path) => Comparison::between(&baseline, &Results::read(path)?)?,
        None => Comparison::within(&baseline)?,
    };
    comparison.hold_to(&arguments.threshold)?;
    let text = if arguments.json {
        serde_json::to_string(&comparison)?
    } else {
        let notes = comparison
            .notes
            .iter()
            .map(|it| format!("\n{}", printable(it)));
        comparison.table().text() + &String::from_iter(notes)
    };
    // A reader that has gone must not hide a regression.
    let printed = text.lines().try_for_each(|line| output.line(line));
    ensure!(
        comparison.regressions.is_empty(),
        comparison.regressions.join("; ")
    );
    Ok(printed?)
}
