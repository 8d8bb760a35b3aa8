//! The flags that say where results go, and writing them there.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::cli::output::Output;
use crate::tools::loadgen::sweep::{Point, describe};
use crate::tools::loadgen::{self, Measurements, Results};

#[derive(clap::Args)]
pub struct ResultArguments {
    /// Print JSON instead of a table
    #[arg(long)]
    json: bool,
    /// Also save the JSON, for `skidway report` and `skidway compare`
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Add the trials to those that the --output file has, so that two brokers can take turns
    #[arg(long, requires = "output")]
    append: bool,
    /// Save each interval's latencies in HdrHistogram's log format
    #[arg(long, value_name = "FILE")]
    pub histogram_log: Option<PathBuf>,
    /// What reports call this run [default: the broker's address]
    #[arg(long, value_name = "TEXT")]
    pub label: Option<String>,
}

impl ResultArguments {
    /// The results to add to. Fails before a long run rather than after it.
    pub fn begin(&self, points: &[Point]) -> Result<Results> {
        let mut paths = [&self.output, &self.histogram_log].into_iter().flatten();
        paths.try_for_each(|path| ensure_writable(path))?;
        match &self.output {
            Some(path) if self.append && path.exists() => {
                let results = Results::read(path)?;
                (results.ensure_same(points))
                    .with_context(|| format!("cannot append to {path:?}"))?;
                ensure_writable(&beside(path))?;
                Ok(results)
            }
            _ => Ok(Results::default()),
        }
    }

    /// `measurements` are those of the last trials.
    pub fn save(&self, results: &Results, measurements: &[Measurements]) -> Result<()> {
        if let Some(path) = &self.output {
            let json = results.to_json()? + "\n";
            let written = match self.append {
                // A full disk must not cost the earlier trials.
                true => std::fs::write(beside(path), json)
                    .and_then(|()| std::fs::rename(beside(path), path)),
                false => std::fs::write(path, json),
            };
            written.with_context(|| format!("cannot write {path:?}"))?;
        }
        if let Some(path) = &self.histogram_log {
            let trials = &results.trials[results.trials.len() - measurements.len()..];
            let shown = results.search.is_some().then(|| results.shown());
            let logged = (trials.iter().zip(measurements))
                .filter(|(trial, _)| shown.is_none_or(|shown| std::ptr::eq(shown, *trial)))
                .map(|(it, measured)| {
                    (
                        format!("Round {} {}", it.round, describe(&it.settings)),
                        measured,
                    )
                });
            let write = || -> Result<()> {
                let mut file = BufWriter::new(File::create(path)?);
                loadgen::write_histogram_log(&Vec::from_iter(logged), &mut file)?;
                Ok(file.flush()?)
            };
            write().with_context(|| format!("cannot write {path:?}"))?;
        }
        Ok(())
    }

    pub fn print(&self, results: &Results, output: &mut Output) -> Result<()> {
        let text = match self.json {
            true => results.to_json()?,
            false => results.to_string(),
        };
        Ok(text.lines().try_for_each(|line| output.line(line))?)
    }
}

fn beside(path: &Path) -> PathBuf {
    path.with_added_extension("partial")
}

/// Leaves the file as it was.
fn ensure_writable(path: &Path) -> Result<()> {
    let is_new = path.symlink_metadata().is_err();
    File::options()
        .append(true)
        .create(true)
        .open(path)
        .with_context(|| format!("cannot write {path:?}"))?;
    if is_new {
        std::fs::remove_file(path)?;
    }
    Ok(())
}
