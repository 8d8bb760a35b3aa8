//! The questions that profiles are made from. They come over HTTP, or from a client in DescribeLogDirs.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use async_lock::Semaphore;
use hyper::StatusCode;

use super::Admin;
use super::cores::Cores;
use super::http::Response;
use crate::host::clock::system_ms;
use crate::host::side::{self, lock};
use crate::ids::Timestamp;
use crate::metrics::flight::History;
use crate::metrics::{Profile, Snapshot};

const DEFAULT_PROFILE_SECONDS: f64 = 10.0;
const MAX_PROFILE_SECONDS: f64 = 300.0;
/// Of each kind. One over HTTP holds a connection while it waits, and probes need the others.
const AT_ONCE: usize = 2;
/// Reading an hour back takes a while, and the cores come first.
const NICENESS: i32 = 5;

/// Who asks. A login does not tell whether a user exists, so an open listener must not either.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Audience {
    Anyone,
    MayDescribeTheCluster,
}

pub struct Profiles {
    /// Unless the flight recorder is off.
    pub history: OnceLock<Arc<History>>,
    being_taken: Semaphore,
    looking_back: Semaphore,
    from_clients: Arc<Semaphore>,
    /// For those, since a thread that a core started would share its CPU.
    thread: side::Thread,
}

impl Profiles {
    pub fn new() -> std::io::Result<Self> {
        Ok(Self {
            history: OnceLock::new(),
            being_taken: Semaphore::new(AT_ONCE),
            looking_back: Semaphore::new(AT_ONCE),
            from_clients: Semaphore::new(AT_ONCE).into(),
            thread: side::Thread::start_without_sockets("profiles")?,
        })
    }

    pub fn snapshot(&self, cores: &Cores, audience: Audience) -> Result<Response, String> {
        json(snapshot(cores, audience)?)
    }

    pub fn take(&self, cores: &Cores, query: &str) -> Result<Response, String> {
        let seconds = match query {
            "" => Some(DEFAULT_PROFILE_SECONDS),
            _ => (query.strip_prefix("seconds=")).and_then(|seconds| seconds.parse().ok()),
        };
        let Some(seconds) = seconds.filter(|&s| s > 0.0 && s <= MAX_PROFILE_SECONDS) else {
            let expected = format!("expected seconds=N, above 0 and up to {MAX_PROFILE_SECONDS}");
            return Ok(Response::line(StatusCode::BAD_REQUEST, &expected));
        };
        let _place = (self.being_taken.try_acquire()).ok_or("too many profiles are being taken")?;
        let earlier = snapshot(cores, Audience::Anyone)?;
        std::thread::sleep(Duration::from_secs_f64(seconds));
        let later = snapshot(cores, Audience::Anyone)?;
        json(Profile::between(&earlier, &later).map_err(|error| error.to_string())?)
    }

    pub fn look_back(&self, query: &str, audience: Audience) -> Result<Response, String> {
        let Some(history) = self.history.get() else {
            let reason = "skidway.flight.recorder is false";
            return Ok(Response::line(StatusCode::NOT_FOUND, reason));
        };
        let range = || {
            let (from, to) = query.strip_prefix("from=")?.split_once("&to=")?;
            Some(from.parse::<Timestamp>().ok()?..to.parse().ok()?)
        };
        let Some(range) = range() else {
            let expected = "expected from=N&to=N, in milliseconds since 1970";
            return Ok(Response::line(StatusCode::BAD_REQUEST, expected));
        };
        let place = || self.looking_back.try_acquire();
        let _place = match audience {
            Audience::Anyone => Some(place().ok_or("too many are reading the history")?),
            Audience::MayDescribeTheCluster => None,
        };
        let mut page = history.page(range, system_ms());
        if audience == Audience::Anyone {
            (page.frames.iter_mut()).for_each(|frame| frame.withhold_users());
        }
        json(page)
    }
}

impl Admin {
    /// For a client that may describe the cluster. Gives HTTP's status, and the body.
    pub async fn answer(self: Arc<Self>, question: String) -> (i16, String) {
        let place = self.profiles.from_clients.acquire_arc().await;
        let admin = self.clone();
        let respond = move || {
            // The work goes on if its connection closes, so it is what holds the place.
            let _place = place;
            // On Linux a priority belongs to the calling thread. Keeping the old one is harmless.
            let _ = rustix::process::setpriority_process(None, NICENESS);
            let (cores, audience) = (lock(&admin.cores).clone()?, Audience::MayDescribeTheCluster);
            match question.split_once('?').unwrap_or((&question, "")) {
                ("/snapshot", _) => admin.profiles.snapshot(&cores, audience),
                ("/history", query) => admin.profiles.look_back(query, audience),
                _ => Ok(Response::line(StatusCode::BAD_REQUEST, "unknown question")),
            }
        };
        let responding = (self.profiles.thread).spawn(async { side::compute(respond).await });
        let response = (responding.await.and_then(|inner| inner))
            .unwrap_or_else(|error| Err(error.to_string()))
            .unwrap_or_else(|reason| Response::line(StatusCode::SERVICE_UNAVAILABLE, &reason));
        (response.status.as_u16() as i16, response.body)
    }
}

fn snapshot(cores: &Cores, audience: Audience) -> Result<Snapshot, String> {
    let mut snapshot = cores.snapshot()?;
    if audience == Audience::Anyone {
        snapshot.withhold_users();
    }
    Ok(snapshot)
}

fn json(value: impl serde::Serialize) -> Result<Response, String> {
    Ok(Response {
        status: StatusCode::OK,
        content_type: "application/json",
        body: serde_json::to_string(&value).map_err(|error| error.to_string())? + "\n",
    })
}
