//! The quorum's port: takes connections from other nodes, and answers their calls.

use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

use openraft::Snapshot;
use tokio::sync::watch;
use uuid::Uuid;

use super::messages::{NodeInfo, QuorumRequest, node_of};
use super::node::RaftNode;
use super::storage::Storage;
use super::transport::{Connection, IDLE_TIMEOUT, Transport, within};
use crate::host;
use crate::host::net::{self, Port};
use crate::host::side::{self, lock, timeout};

/// A node keeps about four connections to the leader, or from it.
pub const CONNECTIONS_MAX: usize = 512;
const WARNING_INTERVAL: Duration = Duration::from_secs(5);

pub struct Service {
    pub transport: Arc<Transport>,
    pub storage: Storage,
    /// This node keeps its Raft id, though its log may lack what it once held.
    pub is_in_doubt: AtomicBool,
    /// Its data directory's id, unless that is known to be an old copy.
    pub directory: Mutex<Option<Uuid>>,
    /// Set once this node runs Raft. Until then it only says who it is, and what its log holds.
    pub node: OnceLock<Arc<RaftNode>>,
    /// The last member of a cluster to call before then.
    pub caller: watch::Sender<Option<NodeInfo>>,
    last_warning: Mutex<Option<Instant>>,
}

impl Service {
    pub fn start(transport: Arc<Transport>, storage: Storage, port: Port) -> io::Result<Arc<Self>> {
        let socket = port.incoming()?;
        let service = Arc::new(Self {
            transport,
            storage,
            is_in_doubt: AtomicBool::new(false),
            directory: Mutex::default(),
            node: OnceLock::new(),
            caller: watch::Sender::new(None),
            last_warning: Mutex::new(None),
        });
        let serving = service.clone();
        let serve = move |stream, address| serving.clone().serve_and_warn(stream, address);
        side::spawn(socket.serve(CONNECTIONS_MAX, serve));
        Ok(service)
    }

    async fn serve_and_warn(self: Arc<Self>, stream: net::Connection, address: SocketAddr) {
        let Err(error) = self.serve(stream).await else {
            return;
        };
        let mut last = lock(&self.last_warning);
        // A node that is refused tries again many times a second.
        if [ErrorKind::PermissionDenied, ErrorKind::InvalidData].contains(&error.kind())
            && last.is_none_or(|last| host::since(last) >= WARNING_INTERVAL)
        {
            *last = Some(host::now());
            tracing::warn!("closed a connection from {address} to the quorum's port: {error}");
        }
    }

    async fn serve(&self, stream: net::Connection) -> io::Result<()> {
        // Taken first: only if this node was in its cluster all along was the caller's checked.
        let node = self.node.get();
        let mut connection = self.transport.accept(stream).await?;
        if connection.peer.cluster_id.is_none() {
            return Ok(());
        } else if node.is_none() {
            self.caller.send_replace(Some(connection.peer.clone()));
        }
        let (id, address) = (connection.peer.raft_id, connection.peer.address.clone());
        lock(&self.transport.last_seen).insert(node_of(id), (id, address));
        // A check makes no call, so that it does not set off another.
        let first = within(IDLE_TIMEOUT, connection.next_call()).await?;
        match (node, first) {
            (_, QuorumRequest::Inquire { seeks_leader }) => {
                let report = self.report_on(connection.peer.raft_id, seeks_leader).await;
                within(IDLE_TIMEOUT, connection.reply(&report)).await
            }
            (_, QuorumRequest::Survey) => {
                within(IDLE_TIMEOUT, connection.reply(&self.testify().await)).await
            }
            (Some(node), first) => {
                let ending = answer_all(node, first, &mut connection).await;
                side::spawn(node.clone().check_on(connection.peer));
                ending
            }
            (None, _) => Ok(()),
        }
    }
}

async fn answer_all(
    node: &Arc<RaftNode>,
    mut call: QuorumRequest,
    connection: &mut Connection,
) -> io::Result<()> {
    loop {
        within(IDLE_TIMEOUT, answer(node, call, connection)).await?;
        call = within(IDLE_TIMEOUT, connection.next_call()).await?;
    }
}

async fn answer(
    node: &Arc<RaftNode>,
    call: QuorumRequest,
    connection: &mut Connection,
) -> io::Result<()> {
    let raft = &node.raft;
    match call {
        QuorumRequest::Append(request) => {
            // Raft answers once earlier entries are synced. The next heartbeat must not queue
            // behind that, or a slow disk here would start an election.
            let patience = match request.entries.is_empty() {
                true => Duration::from_millis(raft.config().heartbeat_interval),
                false => IDLE_TIMEOUT,
            };
            let outcome = timeout(patience, raft.append_entries(request)).await;
            reply(connection, outcome.ok().transpose()).await
        }
        QuorumRequest::Vote(request) => reply(connection, raft.vote(request).await).await,
        QuorumRequest::PreVote(request) => reply(connection, raft.pre_vote(request).await).await,
        QuorumRequest::Snapshot(vote, meta, snapshot) => {
            let installed = raft.install_full_snapshot(vote, Snapshot { meta, snapshot });
            reply(connection, installed.await).await
        }
        QuorumRequest::TransferLeader(request) => {
            reply(connection, raft.handle_transfer_leader(request).await).await
        }
        QuorumRequest::Controller(ask) => connection.reply(&node.clone().answer(ask).await).await,
        QuorumRequest::Inquire { .. } | QuorumRequest::Survey => {
            Err(io::Error::other("an inquiry needs a connection of its own"))
        }
    }
}

async fn reply(
    connection: &mut Connection,
    outcome: Result<impl serde::Serialize, impl std::error::Error + Send + Sync + 'static>,
) -> io::Result<()> {
    connection.reply(&outcome.map_err(io::Error::other)?).await
}
