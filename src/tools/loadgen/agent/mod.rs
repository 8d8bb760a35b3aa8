//! Generators on other machines.
//!
//! An agent listens on no port. The run starts it with a command of the user's, such as `ssh`, and
//! talks to it over that command's standard input and output, a line of JSON at a time. So whoever
//! can give it orders can already run programs there.

mod remote;
mod serve;

use std::io::{BufRead, Read, Write};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

pub use self::remote::Agent;
pub use self::serve::serve_as_agent;
use super::findings::Findings;
use super::plan::Plan;
use super::progress::Reading;
use super::worker::Step;

const VERSION: &str = env!("CARGO_PKG_VERSION");
/// Room for the largest file of values, or for a long run's histograms.
const LONGEST_LINE: u64 = 256 << 20;

#[derive(Serialize, Deserialize)]
enum Order {
    ReadClock,
    Prepare {
        plan: Arc<Plan>,
        first_thread: u32,
        bootstrap_servers: Vec<String>,
    },
    Take(Step),
    /// Also ends a step that is under way.
    Finish,
}

#[derive(Serialize, Deserialize)]
enum Report {
    Hello {
        version: String,
        threads: u32,
    },
    Clock(u64),
    Progress(Reading),
    /// An order to prepare or to take a step has been carried out, or has failed.
    Done(Result<(), String>),
    Findings(Option<Box<Findings>>),
}

fn send(out: &mut impl Write, message: &impl Serialize) -> Result<()> {
    out.write_all((serde_json::to_string(message)? + "\n").as_bytes())?;
    Ok(out.flush()?)
}

/// `None` at the end.
fn receive<T: DeserializeOwned>(input: &mut impl BufRead) -> Result<Option<T>> {
    let mut line = Vec::new();
    let length = input.take(LONGEST_LINE).read_until(b'\n', &mut line)?;
    ensure!((length as u64) < LONGEST_LINE, "a message is too long");
    let start = || String::from_utf8_lossy(&line[..length.min(60)]).into_owned();
    let parse = || {
        serde_json::from_slice(&line)
            .with_context(|| format!("{:?} is no message of skidway {VERSION}", start()))
    };
    (length > 0).then(parse).transpose()
}
