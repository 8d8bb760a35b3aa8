//! The metadata of a cluster. `openraft` replicates its records, on one thread beside the cores.

mod balancing;
mod failure_detector;
mod formation;
mod greeting;
mod heartbeats;
mod joining;
mod leader;
mod lineage;
mod machine;
mod members;
mod messages;
mod network;
mod node;
mod recovered;
mod recovery;
mod rejoining;
mod runs;
mod runtime;
mod service;
mod storage;
mod survey;
mod transport;

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use openraft::{LogIdOptionExt, LogIndexOptionExt};
use serde::de::DeserializeOwned;
use tokio::sync::{SetOnce, watch};

use super::writer::Published;
use super::{DataDir, DiskWatch};
use crate::config::BrokerConfig;
use crate::host;
use crate::host::net::Port;
use crate::host::side::{self, timeout};
use crate::ids::NodeId;
use crate::metadata::{Image, Lease, Refusal};
use crate::peer::Credentials;
use crate::protocol::ErrorCode;
pub use balancing::BalancerGauges;
pub use greeting::{Greeted, greet_voters};
use heartbeats::{Lifecycle, beat_until_leaving};
use joining::Joiner;
pub use machine::Applied;
pub use messages::{ControllerRequest, MemberStatus, Proposal, QuorumStatus};
use messages::{Run, node_of};
use node::{ATTEMPT_TIMEOUT, RaftNode};
pub use recovery::{Recoverer, RecoveryPlan};
pub use runs::FILE as RUNS_FILE;
use runs::Runs;
pub use service::CONNECTIONS_MAX;
pub use storage::{FILE, read_image};

/// How long a client's change waits for a quorum.
const CHANGE_TIMEOUT: Duration = Duration::from_secs(10);
const LEASE_POLL: Duration = Duration::from_millis(5);

/// The quorum as this node sees it, without asking another.
pub struct QuorumGauges {
    pub leader: Option<NodeId>,
    pub is_voter: bool,
    pub term: u64,
    /// Entries of the log: those applied, and those not yet dropped for a snapshot.
    pub applied: u64,
    pub kept: u64,
    pub nodes_up: usize,
    pub nodes_down: usize,
    pub has_lease: bool,
    pub balancer: BalancerGauges,
}

/// This node, registered with its cluster. Any thread may call it.
pub struct Quorum {
    /// Raft needs no farewell: it syncs before it answers.
    pub(super) thread: Arc<side::Thread>,
    pub(super) node: Arc<RaftNode>,
    pub(super) lifecycle: Arc<Lifecycle>,
    pub(super) first_image: Arc<Image>,
    runs: Runs,
}

fn no_quorum() -> Refusal {
    let reason = "The cluster's quorum did not answer in time; most of its voters must be running.";
    Refusal::new(ErrorCode::REQUEST_TIMED_OUT, reason)
}

/// For a client's request, which cannot wait for a quorum for ever.
pub async fn in_time<R>(work: impl Future<Output = Result<R, Refusal>>) -> Result<R, Refusal> {
    let outcome = timeout(CHANGE_TIMEOUT, work).await;
    outcome.map_err(|_| no_quorum())?
}

impl Quorum {
    /// Returns when the node is registered, fenced, and up to date.
    pub async fn join(
        data_dir: &Arc<DataDir>,
        config: &Arc<BrokerConfig>,
        credentials: Arc<Credentials>,
        port: Port,
        stopped_cleanly: bool,
    ) -> Result<Self> {
        host::clock::doubt();
        let thread = Arc::new(side::Thread::start("quorum")?);
        let (directory, settings) = (data_dir.clone(), config.clone());
        let joined = thread.spawn(async move {
            let joiner = Joiner::new(&directory, &settings, credentials, port).await?;
            joiner.join(stopped_cleanly).await
        });
        let (node, epoch, runs) = joined.await??;
        let first = node.current();
        let lifecycle = Arc::new(Lifecycle {
            run: Run {
                node: config.node_id,
                epoch,
            },
            lease: Arc::new(Lease::expired(epoch, host::now())),
            disk: DiskWatch::start(&thread, data_dir.path(), config),
            is_ready: watch::Sender::new(false),
            published: Published(watch::Sender::new(first.version)),
            expulsion: SetOnce::new(),
            leaving: SetOnce::new(),
        });
        let storage = runs.storage.clone();
        thread.spawn(beat_until_leaving(node.clone(), storage, lifecycle.clone()));
        thread.spawn(balancing::report_usage(node.clone(), lifecycle.run));
        thread.spawn(balancing::keep_balancing(node.clone(), lifecycle.clone()));
        Ok(Self {
            thread,
            node,
            lifecycle,
            first_image: first.image,
            runs,
        })
    }

    pub fn gauges(&self) -> QuorumGauges {
        let image = self.node.current().image;
        let fenced = image.brokers().iter().filter(|it| it.is_fenced).count();
        self.node.metrics(|metrics| QuorumGauges {
            leader: metrics.current_leader.map(node_of),
            is_voter: (metrics.membership_config.voter_ids()).any(|id| id == metrics.id),
            term: metrics.current_term,
            applied: metrics.last_applied.next_index(),
            kept: (metrics.last_log_index.next_index()).saturating_sub(metrics.purged.next_index()),
            nodes_up: image.brokers().len() - fenced,
            nodes_down: fenced,
            has_lease: self.lifecycle.lease.is_good(host::now()),
            balancer: self.node.balancing.gauges(),
        })
    }

    /// Whether the vote of this node is still with a Raft id that it has given up.
    pub fn awaits_its_vote(&self) -> bool {
        self.node.metrics(|metrics| {
            let mut voters = metrics.committed_membership_config.voter_ids();
            voters.any(|id| id != metrics.id && node_of(id) == node_of(metrics.id))
        })
    }

    /// Returns, with the reason, if the cluster will no longer have this node.
    pub async fn expulsion(&self) -> String {
        self.lifecycle.expulsion.wait().await.clone()
    }

    /// Returns once this node's cores have seen the outcome.
    pub(super) fn ask<R: DeserializeOwned + Send>(
        &self,
        ask: ControllerRequest,
    ) -> impl Future<Output = Result<R, Refusal>> + use<R> {
        let (node, lifecycle) = (self.node.clone(), self.lifecycle.clone());
        async move {
            let answer = node.ask(ask, ATTEMPT_TIMEOUT).await?;
            lifecycle.published.reach(answer.version).await;
            Ok(answer.value)
        }
    }

    /// The version that shows the records, unless another change came first. Even a proposal
    /// without records goes to the leader, since this node's image may be behind.
    pub(super) async fn propose(&self, proposal: Proposal) -> Result<Option<u64>, Refusal> {
        let request = ControllerRequest::Propose(proposal);
        let answer = self.node.ask::<bool>(request, ATTEMPT_TIMEOUT).await?;
        self.node.reach(answer.version).await;
        Ok(answer.value.then_some(answer.version))
    }

    /// Says that the logs are recovered, and waits until this node may lead and follow.
    pub async fn begin_serving(&self) {
        self.lifecycle.is_ready.send_replace(true);
        while !self.lifecycle.lease.is_good(host::now()) {
            side::sleep(LEASE_POLL).await;
        }
    }

    /// Waits until other nodes lead what this one led. The wait is bounded, since the last nodes
    /// of a cluster to stop have no quorum to hand over to.
    pub async fn hand_over(&self) {
        let _ = self.lifecycle.leaving.set(());
        if self.node.transport.successor().is_some() {
            return;
        }
        let node = self.node.clone();
        let leave = self.ask::<()>(ControllerRequest::Leave(self.lifecycle.run));
        let noted = self.runs.clone().note_leaving(node.current().version);
        let handed_over = self.thread.spawn(async move {
            let election = Duration::from_millis(node.config.quorum_election_timeout_ms);
            let leave = async {
                let unnoted =
                    |error| Refusal::new(ErrorCode::KAFKA_STORAGE_ERROR, format!("{error:#}"));
                noted.await.map_err(unnoted)?;
                leave.await
            };
            let left = timeout(node.session_timeout() + election, leave).await;
            let _ = timeout(election, node.resign()).await;
            left.map_err(|_| no_quorum())?
        });
        if let Ok(Err(refusal)) = handed_over.await {
            tracing::warn!("stopping without a handover: {}", refusal.message);
        }
    }
}

#[cfg(test)]
mod tests;
