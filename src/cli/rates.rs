//! Rates, which a command finds by looking twice, and sizes as people read them.

use std::time::Duration;

#[derive(clap::Args)]
pub struct Interval {
    /// How long to watch for the rates; with 0 there are none [default: 1s]
    #[arg(long, value_name = "DURATION", value_parser = parse_interval)]
    interval: Option<Duration>,
}

impl Interval {
    /// Waits for the second look, and says whether there is to be one.
    pub fn pass(&self) -> bool {
        let interval = self.interval.unwrap_or(Duration::from_secs(1));
        std::thread::sleep(interval);
        !interval.is_zero()
    }
}

fn parse_interval(text: &str) -> Result<Duration, &'static str> {
    match text {
        "0" => Ok(Duration::ZERO),
        _ => super::time::parse_duration(text),
    }
}

/// To one decimal, which is all that so short a look can tell.
pub fn per_second(growth: u64, elapsed: Duration) -> f64 {
    (growth as f64 / elapsed.as_secs_f64().max(1e-3) * 10.0).round() / 10.0
}

/// With no space, so that it stays one column.
pub fn format_bytes(bytes: u64) -> String {
    indicatif::HumanBytes(bytes).to_string().replace(' ', "")
}
