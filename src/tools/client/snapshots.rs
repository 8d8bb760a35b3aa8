//! Takes snapshots from a Skidway broker's admin listener.

use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};

use super::{Cluster, ConfigResource};
use crate::config::ADMIN_LISTENER;
use crate::ids::NodeId;
use crate::metrics::Snapshot;

const TIMEOUT: Duration = Duration::from_secs(10);
const MAX_ANSWER_BYTES: u64 = 64 << 20;

pub struct SnapshotClient {
    address: String,
    /// The cluster and node that should answer. A loopback address may lead to another.
    expected: Option<(String, NodeId)>,
}

impl SnapshotClient {
    pub fn at(address: String) -> Self {
        Self {
            address,
            expected: None,
        }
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
        let cluster_id = cluster.metadata(Some(&[]), false)?.cluster_id;
        Ok(Some(Self {
            address,
            expected: cluster_id.map(|id| (id, node)),
        }))
    }

    pub fn snapshot(&self) -> Result<Snapshot> {
        let address = &self.address;
        let snapshot = match self.get("/snapshot") {
            Ok((status, body)) => parse(status, &body),
            Err(ureq::Error::Protocol(_)) => Err(anyhow!(
                "it does not speak HTTP; is that the port for Kafka clients?"
            )),
            Err(error) => bail!(
                "cannot reach the admin listener at {address}, which by default is open only to \
                 the broker's own machine: {error}"
            ),
        };
        let snapshot =
            snapshot.with_context(|| format!("the admin listener at {address} failed"))?;
        if let Some((cluster_id, node)) = &self.expected {
            ensure!(
                (cluster_id, *node) == (&snapshot.cluster_id, snapshot.node_id),
                "another broker answers at {address}; run this on the machine of node {node}"
            );
        }
        Ok(snapshot)
    }

    /// In Prometheus's text format.
    pub fn metrics(&self) -> Result<String> {
        Ok(String::from_utf8(self.get("/metrics")?.1)?)
    }

    fn get(&self, path: &str) -> Result<(u16, Vec<u8>), ureq::Error> {
        // By default ureq would go wherever a variable or a redirect sends it, and wait for ever.
        let request = ureq::get(format!("http://{}{path}", self.address))
            .config()
            .proxy(None)
            .max_redirects(0)
            .timeout_global(Some(TIMEOUT))
            .http_status_as_error(false);
        let mut response = request.build().call()?;
        let body = response.body_mut().with_config().limit(MAX_ANSWER_BYTES);
        let body = body.read_to_vec()?;
        Ok((response.status().as_u16(), body))
    }
}

fn parse(status: u16, body: &[u8]) -> Result<Snapshot> {
    if status != 200 {
        let text = String::from_utf8_lossy(body);
        let reason = text.lines().next().unwrap_or_default();
        bail!("status {status}: {reason:.200}");
    }
    serde_json::from_slice(body).context("its answer is not from this version of Skidway")
}
