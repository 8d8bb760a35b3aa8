//! Finds out whether a broker with given settings would run well on this machine.

mod disk;
mod issuer;
mod machine;
mod security;
mod sizing;
mod speed;

use serde::Serialize;

use crate::config::BrokerConfig;
use crate::daemon::{Machine, Sizing};

#[derive(Serialize)]
pub struct Finding {
    pub subject: &'static str,
    pub verdict: Verdict,
    /// What was seen and, unless it is fine, what to change.
    pub text: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Fine,
    /// The broker would run, but worse than it could.
    Warning,
    /// The broker would not start, or would take no records.
    Failure,
}

/// What one check saw. An error is a [`Verdict::Failure`].
type Checked = anyhow::Result<(Verdict, String)>;

/// Runs every check that the earlier ones leave possible.
pub fn examine(config: &BrokerConfig) -> Vec<Finding> {
    let mut findings = Vec::new();
    let mut passes = |subject, checked: Checked| {
        let (verdict, text) =
            checked.unwrap_or_else(|error| (Verdict::Failure, format!("{error:#}")));
        findings.push(Finding {
            subject,
            verdict,
            text,
        });
        verdict != Verdict::Failure
    };

    passes("kernel", machine::kernel());
    if let Err(refusal) = config.check_workable() {
        passes("settings", Err(refusal.into()));
    }
    for listener in config.listeners.iter().filter(|it| it.takes_tokens()) {
        passes("token issuer", issuer::keys(listener));
    }
    for (subject, checked) in security::examine(config) {
        passes(subject, checked);
    }
    let (machine, config) = (Machine::examine(&config.data_dir), &mut config.clone());
    let fit = &mut Sizing::new(&machine, config);
    let cores = match fit.choose_cores() {
        Ok(cores) => cores,
        Err(error) => {
            passes("cores", Err(error));
            return findings;
        }
    };
    passes("cores", sizing::cores(fit, &cores));
    let cpus = &cores.cpus;
    passes("memory", sizing::memory(fit, &machine, cpus.len()));
    passes("open files", sizing::open_files(fit, cpus.len()));
    passes("volume", sizing::volume(fit, &machine, cpus.len()));
    let has_cores = passes("io", machine::io(config, &cores));

    let directory = disk::nearest_existing(&config.data_dir);
    if passes("directory", disk::directory(&config.data_dir, directory))
        && passes("file system", disk::file_system(directory))
        && passes("space", disk::space(config, cpus.len(), directory))
        && has_cores
    {
        let _ = passes("write rate", speed::write_rate(cpus[0], directory))
            && passes("sync time", speed::sync_time(cpus[0], directory));
    }
    findings
}

/// Fine, unless there is advice to add.
fn judged(seen: String, advice: Option<impl std::fmt::Display>) -> Checked {
    Ok(match advice {
        None => (Verdict::Fine, seen),
        Some(advice) => (Verdict::Warning, format!("{seen}; {advice}")),
    })
}

fn amount(bytes: u64) -> String {
    indicatif::BinaryBytes(bytes).to_string()
}
