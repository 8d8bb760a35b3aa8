//! Notices a dead process without waiting for a timeout: its machine closes its connections and
//! refuses new ones. A node whose machine dies says nothing, and is found out by its silence.

use std::io::ErrorKind;
use std::sync::Arc;
use std::time::Duration;

use openraft::type_config::alias::VoteOf;

use super::messages::{NodeInfo, Types, node_of};
use super::node::RaftNode;
use crate::host;
use crate::host::side::{lock, sleep, timeout};

const PAUSE: Duration = Duration::from_millis(100);
/// A process that is dying may still take a connection, and then reset it.
const PROBES: usize = 3;

impl RaftNode {
    /// For a peer whose connection has ended, which it may have for any reason.
    pub async fn check_on(self: Arc<Self>, peer: NodeInfo) {
        if lock(&self.checking_on).insert(peer.raft_id) {
            let _ = timeout(2 * self.session_timeout(), self.replace_if_gone(&peer)).await;
            lock(&self.checking_on).remove(&peer.raft_id);
        }
    }

    async fn replace_if_gone(&self, peer: &NodeInfo) {
        let id = peer.raft_id;
        // A dead leader's lease ends by then. More pre-votes would only burden a slow machine.
        let election = Duration::from_millis(self.config.quorum_election_timeout_ms);
        let hurry_until = host::now() + election * 5 / 4;
        while (self.leader()).is_none_or(|leader| [id, self.id()].contains(&leader))
            && self.is_gone(peer).await
        {
            if self.leader() == Some(self.id()) {
                return self.close_session_of(peer);
            } else if host::now() < hurry_until {
                self.campaign_if(move |vote| vote.committed && vote.leader_id.node_id == id)
                    .await;
            }
            tokio::select! {
                biased;
                () = sleep(PAUSE) => {}
                () = self.new_leader(Some(id)) => {}
            }
        }
    }

    async fn is_gone(&self, peer: &NodeInfo) -> bool {
        for _ in 0..PROBES {
            match self.transport.connect(&peer.address).await {
                Ok(connection) => return connection.peer.raft_id != peer.raft_id,
                Err(error) if error.kind() == ErrorKind::ConnectionRefused => return true,
                Err(_) => sleep(PAUSE).await,
            }
        }
        false
    }

    /// Unless the node has come back meanwhile, at another address or with another disk.
    fn close_session_of(&self, peer: &NodeInfo) {
        let (id, node) = (peer.raft_id, node_of(peer.raft_id));
        let image = self.current().image;
        let registered = image.broker(node).filter(|broker| broker.raft_id == id);
        if registered.is_some()
            && self
                .metrics(|metrics| metrics.membership_config.get_node(&id) == Some(&peer.address))
        {
            self.with_sessions(|sessions| sessions.close(node));
        }
    }

    /// Spares a new cluster, and one whose leader has restarted, the wait for an election timeout.
    pub async fn call_first_election(self: Arc<Self>) {
        let last = self.raft.with_raft_state(|state| *state.vote_ref()).await;
        let Some(last) = last.ok().filter(|vote| vote.leader_id.node_id == self.id()) else {
            return;
        };
        for pauses in 1..=3 {
            sleep(pauses * PAUSE).await;
            self.campaign_if(move |vote| {
                !vote.committed && vote.leader_id.term == last.leader_id.term
            })
            .await;
        }
    }

    /// Begins a pre-vote, which fails without harm while a leader's lease runs. It asks Raft for
    /// the vote, since the metrics may not show an election that this would disturb.
    async fn campaign_if(&self, is_due: impl FnOnce(&VoteOf<Types>) -> bool + Send + 'static) {
        let is_due = self.raft.with_raft_state(|state| is_due(state.vote_ref()));
        if matches!(is_due.await, Ok(true)) {
            // It fails only when Raft has stopped, which the heartbeats report.
            let _ = self.raft.trigger().elect(true).await;
        }
    }
}
