//! `skidway report`: draws the saved results of benchmarks side by side.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result};

use super::output;
use crate::tools::loadgen::Results;
use crate::tools::loadgen::report::Report;

#[derive(clap::Args)]
pub struct Arguments {
    /// Files from `skidway bench --json` or `--output`
    #[arg(required = true, value_name = "FILE")]
    results: Vec<PathBuf>,
    /// Where to put index.html and the charts
    #[arg(long, short, value_name = "DIR", default_value = "report")]
    output: PathBuf,
    /// The page's heading
    #[arg(long, value_name = "TEXT", default_value = "Benchmark report")]
    title: String,
}

pub fn run(arguments: Arguments) -> Result<()> {
    let runs = arguments
        .results
        .iter()
        .map(|path| Results::read(path))
        .collect::<Result<Vec<_>>>()?;
    let report = Report::new(&arguments.title, &runs);
    let directory = &arguments.output;
    fs::create_dir_all(directory).with_context(|| format!("cannot create {directory:?}"))?;
    for (name, contents) in report.files() {
        let path = directory.join(name);
        fs::write(&path, contents).with_context(|| format!("cannot write {path:?}"))?;
        output::notice(format!("Wrote {}", path.display()));
    }
    Ok(())
}
