//! `skidway doctor`: says whether `skidway serve` would run well here with the same arguments.

use anyhow::{Result, ensure};
use serde_json::json;

use super::output::Output;
use super::serve;
use crate::config::BrokerConfig;
use crate::tools::doctor::{self, Finding, Verdict};

#[derive(clap::Args)]
#[group(id = "doctor")]
pub struct Arguments {
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    broker: serve::Arguments,
}

fn examine(arguments: serve::Arguments) -> Result<(Vec<String>, Vec<Finding>)> {
    let (config, notices) = BrokerConfig::new(&arguments.into_settings()?.0)?;
    Ok((notices, doctor::examine(&config)))
}

pub fn run(arguments: Arguments, out: &mut Output) -> Result<()> {
    let (notices, findings) = match examine(arguments.broker) {
        Err(error) if arguments.json => {
            let finding = Finding {
                subject: "settings",
                verdict: Verdict::Failure,
                text: format!("{error:#}"),
            };
            (Vec::new(), vec![finding])
        }
        examined => examined?,
    };
    let failures = findings.iter().filter(|it| it.verdict == Verdict::Failure);
    let mut failed = Vec::from_iter(failures.map(|finding| finding.subject));
    failed.dedup();
    if arguments.json {
        out.json(&json!({"can_run": failed.is_empty(), "notes": notices, "findings": findings}))?;
    } else {
        let mut line =
            |mark, subject, text: &str| out.line(format!("{mark:5} {subject:14} {text}"));
        for notice in &notices {
            line("note", "settings", notice)?;
        }
        for finding in &findings {
            let mark = match finding.verdict {
                Verdict::Fine => "ok",
                Verdict::Warning => "warn",
                Verdict::Failure => "FAIL",
            };
            line(mark, finding.subject, &finding.text)?;
        }
    }
    ensure!(
        failed.is_empty(),
        "a broker cannot run here: see {}",
        failed.join(", ")
    );
    Ok(())
}
