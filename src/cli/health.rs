//! `skidway health`: asks the admin listener of a broker on this machine whether it is ready.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use serde_json::json;

use super::output::Output;
use super::serve;
use super::time::parse_duration;
use crate::config::{ADMIN_LISTENER, Address};

const DEFAULT_ADDRESS: &str = "127.0.0.1:9644";
/// A little longer than the listener waits for a core.
const TIMEOUT: Duration = Duration::from_secs(4);
const PAUSE: Duration = Duration::from_millis(250);
const ANSWER_BYTES_MAX: u64 = 16 << 10;

#[derive(clap::Args)]
#[group(id = "health")]
pub struct Arguments {
    /// Also require that the node has caught up, so that another may be stopped
    #[arg(long)]
    in_sync: bool,
    /// Instead require that the node may be stopped, as `skidway cluster wait --can-stop` does
    #[arg(long, conflicts_with = "in_sync")]
    can_stop: bool,
    /// Pass over partitions and quorums that could never spare the node
    #[arg(long, requires = "can_stop")]
    accept_outage: bool,
    /// Ask again for up to this long, such as 60s
    #[arg(long, value_name = "DURATION", value_parser = parse_duration, default_value = "0s")]
    wait: Duration,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    broker: serve::Arguments,
}

pub fn run(arguments: Arguments, output: &mut Output) -> Result<()> {
    let (settings, _) = arguments.broker.into_settings()?;
    let given = settings.get(ADMIN_LISTENER);
    let given = given.map_or(DEFAULT_ADDRESS, |given| given.trim());
    ensure!(
        !given.is_empty(),
        "{ADMIN_LISTENER} is empty, so the broker has no admin listener to ask"
    );
    let mut address: Address = (given.parse()).map_err(|why| anyhow!("{ADMIN_LISTENER}: {why}"))?;
    if address.is_wildcard() {
        address.host = "127.0.0.1".into();
    }
    let (path, failure) = match (arguments.can_stop, arguments.in_sync) {
        (true, _) if arguments.accept_outage => ("can-stop?accept-outage", "not safe to stop"),
        (true, _) => ("can-stop", "not safe to stop"),
        (false, true) => ("in-sync", "not ready"),
        (false, false) => ("readyz", "not ready"),
    };
    let ask = || {
        let (is_ready, answer) = get(&format!("http://{address}/{path}"))
            .with_context(|| format!("cannot reach the admin listener at {address}"))?;
        let answer = answer.lines().next().unwrap_or_default();
        ensure!(is_ready, "{failure}: {answer}");
        Ok(answer.to_owned())
    };
    let began = Instant::now();
    let answer: Result<String> = loop {
        match ask() {
            Err(_) if began.elapsed() < arguments.wait => std::thread::sleep(PAUSE),
            answer => break answer,
        }
    };
    if !arguments.json {
        return Ok(output.line(answer?)?);
    }
    let reason = answer.as_ref().err().map(|error| format!("{error:#}"));
    let printed = output.json(&json!({"is_ok": answer.is_ok(), "reason": reason}));
    answer.and(printed)
}

fn get(url: &str) -> Result<(bool, String), ureq::Error> {
    let request = ureq::get(url)
        .config()
        .proxy(None)
        .max_redirects(0)
        .timeout_global(Some(TIMEOUT))
        .http_status_as_error(false);
    let mut response = request.build().call()?;
    let body = response.body_mut().with_config().limit(ANSWER_BYTES_MAX);
    let body = body.read_to_string()?;
    Ok((response.status() == 200, body))
}
