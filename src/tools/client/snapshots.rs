//! Takes snapshots and history from a Skidway broker: as a client of it, or from its admin listener.

use std::net::SocketAddr;
use std::ops::Range;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use bytes::Bytes;
use serde::de::DeserializeOwned;

use super::{Cluster, ConfigResource, Connection, Options, check_code};
use crate::config::ADMIN_LISTENER;
use crate::ids::{NodeId, Timestamp};
use crate::metrics::Snapshot;
use crate::metrics::flight::{Frame, Page};
use crate::protocol::messages::DescribeLogDirsRequest;

const TIMEOUT: Duration = Duration::from_secs(10);
const MAX_ANSWER_BYTES: u64 = 64 << 20;
const NOT_FOUND: u16 = 404;

pub struct SnapshotClient {
    address: String,
    /// `None` for an admin listener.
    options: Option<Options>,
    connection: Option<Connection>,
}

impl SnapshotClient {
    pub fn at_admin_listener(address: String) -> Self {
        Self {
            address,
            options: None,
            connection: None,
        }
    }

    /// `None` unless the cluster's last metadata had the node.
    pub fn of_node(cluster: &Cluster, node: NodeId) -> Option<Self> {
        Some(Self {
            address: cluster.address(node)?.into(),
            options: Some(cluster.options().clone()),
            connection: None,
        })
    }

    /// Asks a broker where its admin listener is. `None` if it has none, or is not Skidway.
    pub fn find(cluster: &mut Cluster, node: NodeId) -> Result<Option<Self>> {
        let settings = cluster.describe_configs(&ConfigResource::Broker(node))?;
        let setting = settings.into_iter().find(|it| it.name == ADMIN_LISTENER);
        let Some(Ok(bound)) = setting.and_then(|it| Some(it.value?.parse::<SocketAddr>())) else {
            return Ok(None);
        };
        let address = match cluster.address(node).and_then(|it| it.rsplit_once(':')) {
            Some((host, _)) if bound.ip().is_unspecified() => format!("{host}:{}", bound.port()),
            _ => bound.to_string(),
        };
        Ok(Some(Self::at_admin_listener(address)))
    }

    /// In Prometheus's text format. Only an admin listener has them.
    pub fn metrics(&self) -> Result<String> {
        Ok(String::from_utf8(get(&self.address, "/metrics")?.1.into())?)
    }

    pub fn snapshot(&mut self) -> Result<Snapshot> {
        let answer = self.ask("/snapshot")?;
        self.parse(answer)
    }

    /// All the frames that touch `range`, in one page. `None` if the flight recorder is off.
    pub fn history(&mut self, range: Range<Timestamp>) -> Result<Option<Page>> {
        let (mut from, mut frames) = (range.start, Vec::new());
        loop {
            let answer = self.ask(&format!("/history?from={from}&to={}", range.end))?;
            if answer.0 == NOT_FOUND && answer.1.starts_with(b"skidway.") {
                return Ok(None);
            }
            let mut page: Page = self.parse(answer)?;
            extend(&mut frames, &mut page.frames);
            match page.next_ms {
                Some(next) if from < next && next < range.end => from = next,
                _ => return Ok(Some(Page { frames, ..page })),
            }
        }
    }

    fn parse<T: DeserializeOwned>(&self, (status, body): (u16, Bytes)) -> Result<T> {
        let parse = || {
            if status != 200 {
                let text = String::from_utf8_lossy(&body);
                let reason = text.lines().next().unwrap_or_default();
                bail!("status {status}: {reason:.200}");
            }
            serde_json::from_slice(&body).context("its answer is not from this version of Skidway")
        };
        parse().with_context(|| match self.options {
            Some(_) => format!("the broker at {} failed", self.address),
            None => format!("the admin listener at {} failed", self.address),
        })
    }

    fn ask(&mut self, path: &str) -> Result<(u16, Bytes)> {
        let address = &self.address;
        let Some(options) = &self.options else {
            return match get(address, path) {
                Ok(answer) => Ok(answer),
                Err(ureq::Error::Protocol(_)) => bail!(
                    "the admin listener at {address} does not speak HTTP; is that the port for Kafka clients?"
                ),
                Err(error) => bail!(
                    "cannot reach the admin listener at {address}, which by default is open only to \
                     the broker's own machine: {error}"
                ),
            };
        };
        let request = DescribeLogDirsRequest {
            topics: Some(Vec::new()),
            profile_question: path.into(),
        };
        let call = |mut connection: Connection| {
            connection.set_timeout(TIMEOUT)?;
            connection
                .call(&request)
                .map(|response| (connection, response))
        };
        let began = Instant::now();
        let (connection, response) = match self.connection.take().map(call) {
            Some(outcome) if outcome.is_ok() || began.elapsed() >= TIMEOUT => outcome?,
            // The broker may have closed an idle connection, or restarted.
            _ => call(Connection::connect(address, options)?)?,
        };
        self.connection = Some(connection);
        check_code!(
            response,
            "a profile needs the right to describe the cluster"
        )?;
        ensure!(
            response.profile_status != 0,
            "the broker at {address} is not Skidway, or is an earlier release"
        );
        Ok((response.profile_status as u16, response.profile_answer))
    }
}

/// Between two pages, seconds that were already read may have become a minute, which replaces them.
fn extend(frames: &mut Vec<Frame>, later: &mut Vec<Frame>) {
    if let Some(first) = later.first().filter(|it| it.covered_ms > 2000) {
        while frames.pop_if(|it| it.start_ms >= first.start_ms).is_some() {}
    }
    frames.append(later);
}

fn get(address: &str, path: &str) -> Result<(u16, Bytes), ureq::Error> {
    // By default ureq would go wherever a variable or a redirect sends it, and wait for ever.
    let request = ureq::get(format!("http://{address}{path}"))
        .config()
        .proxy(None)
        .max_redirects(0)
        .timeout_global(Some(TIMEOUT))
        .http_status_as_error(false);
    let mut response = request.build().call()?;
    let body = response.body_mut().with_config().limit(MAX_ANSWER_BYTES);
    let body = body.read_to_vec()?;
    Ok((response.status().as_u16(), body.into()))
}

#[test]
fn seconds_that_become_a_minute_between_two_pages_count_once() {
    let frame = |start: i64, seconds: i64| Frame {
        start_ms: Timestamp(start * 1000),
        end_ms: Timestamp((start + seconds) * 1000),
        covered_ms: seconds as u64 * 1000,
        ..Frame::default()
    };
    let mut frames = vec![frame(0, 60), frame(60, 1)];
    extend(&mut frames, &mut vec![frame(61, 1)]);
    assert_eq!(frames.len(), 3);
    extend(&mut frames, &mut vec![frame(60, 60), frame(120, 1)]);
    assert_eq!(frames, [frame(0, 60), frame(60, 60), frame(120, 1)]);
}
