//! This node as a member of the quorum, and how it reaches whichever node leads.

use std::collections::BTreeSet;
use std::io;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use openraft::async_runtime::WatchReceiver;
use openraft::{RaftMetrics, SnapshotPolicy};
use serde::de::DeserializeOwned;
use tokio::sync::watch;

use super::balancing::Balancing;
use super::leader::{Answer, Leadership};
use super::machine::{Applied, Machine};
use super::messages::{
    ControllerError, ControllerRequest, ControllerResponse, QuorumRequest, Raft, RaftId, Types,
    node_of,
};
use super::network::{Network, SNAPSHOT_TIMEOUT};
use super::storage::Storage;
use super::transport::{Connection, Transport, within};
use crate::config::{Address, BrokerConfig};
use crate::host::side::{self, lock, sleep};
use crate::metadata::{Image, Refusal};
use crate::protocol::ErrorCode;

const RETRY_PAUSE: Duration = Duration::from_millis(50);
const REDIRECTIONS_MAX: usize = 2;
const IDLE_CONNECTIONS_MAX: usize = 3;
/// How long one try at a change may take before it is made again on a new connection.
pub const ATTEMPT_TIMEOUT: Duration = Duration::from_secs(3);

pub struct RaftNode {
    pub config: Arc<BrokerConfig>,
    pub raft: Raft,
    pub transport: Arc<Transport>,
    pub applied: watch::Receiver<Applied>,
    pub leadership: Leadership,
    pub balancing: Balancing,
    /// The peers that may have died, while this node finds out.
    pub checking_on: Mutex<BTreeSet<RaftId>>,
    /// Where to look for the leader while Raft knows of none.
    seeds: Vec<Address>,
    idle: Mutex<Vec<(Address, Connection)>>,
}

/// A follower waits out the timeout as the leader's lease, and then about as long again.
///
/// The minimum is also how long a vote may take, sync included, so it is high. Candidates need
/// little jitter: openraft ranks those of one term by their ids, so votes do not split.
fn raft_config(config: &BrokerConfig) -> openraft::Config {
    let timeout = config.quorum_election_timeout_ms;
    openraft::Config {
        heartbeat_interval: timeout / 4,
        election_timeout_min: timeout * 9 / 10,
        election_timeout_max: timeout,
        enable_pre_vote: Some(true),
        // A leader sends entries before it has synced them. If it led on in the same term after a
        // crash, it would give their ids to other entries, and followers would keep the first.
        enable_leader_restore: Some(false),
        // A follower whose disk was rolled back beneath it must not stop the leader.
        allow_log_reversion: Some(true),
        // Until the node knows that it may campaign.
        enable_elect: false,
        backoff: "50ms 100ms ...200ms".into(),
        max_payload_entries: 16,
        install_snapshot_timeout: SNAPSHOT_TIMEOUT.as_millis() as u64,
        snapshot_policy: SnapshotPolicy::LogsSinceLast(config.quorum_snapshot_entries),
        max_in_snapshot_log_to_keep: config.quorum_snapshot_entries / 4,
        ..Default::default()
    }
}

impl RaftNode {
    pub async fn start(
        config: Arc<BrokerConfig>,
        cluster_id: &str,
        storage: Storage,
        transport: Arc<Transport>,
        seeds: Vec<Address>,
    ) -> anyhow::Result<Arc<Self>> {
        let machine = Machine::new(storage.clone(), &Image::new(cluster_id, &config));
        let applied = machine.applied.subscribe();
        let settings = Arc::new(raft_config(&config).validate()?);
        let network = Network(transport.clone());
        let raft = Raft::new(storage.raft_id, settings, network, storage, machine).await?;
        let node = Arc::new(Self {
            config,
            raft,
            transport,
            applied,
            leadership: Leadership::default(),
            balancing: Balancing::default(),
            checking_on: Mutex::default(),
            seeds,
            idle: Mutex::default(),
        });
        side::spawn(node.clone().watch_sessions());
        side::spawn(node.clone().maintain_partitions());
        side::spawn(node.clone().maintain_membership());
        Ok(node)
    }

    pub fn id(&self) -> RaftId {
        *self.raft.node_id()
    }

    pub fn current(&self) -> Applied {
        self.applied.borrow().clone()
    }

    pub fn session_timeout(&self) -> Duration {
        Duration::from_millis(self.config.broker_session_timeout_ms)
    }

    pub fn metrics<R>(&self, read: impl FnOnce(&RaftMetrics<Types>) -> R) -> R {
        read(&self.raft.metrics().borrow_watched())
    }

    pub fn leader(&self) -> Option<RaftId> {
        self.metrics(|metrics| metrics.current_leader)
    }

    pub fn leader_address(&self) -> Option<Address> {
        self.metrics(|metrics| {
            let leader = metrics.current_leader.filter(|id| *id != self.id())?;
            metrics.membership_config.get_node(&leader).cloned()
        })
    }

    /// Returns once another node than `known` leads.
    pub async fn new_leader(&self, known: Option<RaftId>) {
        let mut metrics = self.raft.server_metrics();
        loop {
            let leader = metrics.borrow_and_update().current_leader;
            if leader.is_some() && leader != known {
                return;
            } else if metrics.changed().await.is_err() {
                std::future::pending::<()>().await;
            }
        }
    }

    pub async fn reach(&self, version: u64) {
        let mut applied = self.applied.clone();
        if applied.wait_for(|it| it.version >= version).await.is_err() {
            std::future::pending::<()>().await;
        }
    }

    /// Asks the leader, for as long as it takes. A try that takes longer than `patience` is made again.
    pub async fn ask<R: DeserializeOwned>(
        self: &Arc<Self>,
        ask: ControllerRequest,
        patience: Duration,
    ) -> Result<ControllerResponse<R>, Refusal> {
        loop {
            let leader = self.leader();
            tokio::select! {
                biased;
                outcome = self.ask_around(leader, &ask, patience) => return outcome,
                () = self.new_leader(leader) => {}
            }
        }
    }

    /// What Raft knows comes first, but a node that has been cut off may know wrong.
    async fn ask_around<R: DeserializeOwned>(
        self: &Arc<Self>,
        leader: Option<RaftId>,
        ask: &ControllerRequest,
        patience: Duration,
    ) -> Result<ControllerResponse<R>, Refusal> {
        let mut seeds = self.seeds.iter().cycle();
        loop {
            let known = leader.map(|_| self.leader_address());
            for mut address in known.into_iter().chain([seeds.next().cloned()]) {
                for _ in 0..REDIRECTIONS_MAX {
                    match within(patience, self.ask_at(address, ask.clone())).await {
                        Ok(Ok(ControllerResponse { version, value })) => {
                            let value = serde_json::from_value(value).map_err(|_| {
                                let reason = "the quorum's leader gave an answer of the wrong kind";
                                Refusal::new(ErrorCode::UNKNOWN_SERVER_ERROR, reason)
                            })?;
                            return Ok(ControllerResponse { version, value });
                        }
                        Ok(Err(ControllerError::Refused(refusal))) => return Err(refusal),
                        Ok(Err(ControllerError::TryAgain(Some(hint)))) => address = Some(hint),
                        _ => break,
                    }
                }
            }
            sleep(RETRY_PAUSE).await;
        }
    }

    /// `None` is this node.
    async fn ask_at(
        self: &Arc<Self>,
        address: Option<Address>,
        ask: ControllerRequest,
    ) -> io::Result<Answer> {
        let Some(address) = address else {
            return side::spawn(self.clone().answer(ask)).await;
        };
        let idle = {
            let mut idle = lock(&self.idle);
            idle.retain(|(to, _)| *to == address);
            idle.pop()
        };
        let mut connection = match idle {
            Some((_, connection)) => connection,
            None => self.transport.connect(&address).await?,
        };
        let outcome = connection.call(&QuorumRequest::Controller(ask)).await?;
        let mut idle = lock(&self.idle);
        if idle.len() < IDLE_CONNECTIONS_MAX {
            idle.push((address, connection));
        }
        Ok(outcome)
    }

    /// Passes the quorum's leadership to the running voter that is furthest on, if this node has it.
    pub async fn resign(&self) {
        let image = self.current().image;
        let successor = self.metrics(|metrics| {
            let progress = metrics.replication.as_ref()?;
            let voters = metrics.membership_config.voter_ids();
            let others = voters.filter(|id| *id != self.id() && image.is_active(node_of(*id)));
            others.max_by_key(|id| progress.get(id).copied().flatten())
        });
        if let Some(successor) = successor
            && self.raft.trigger().transfer_leader(successor).await.is_ok()
        {
            self.new_leader(Some(self.id())).await;
        }
    }
}
