//! The quorum's port: takes connections from other nodes, and answers their calls.

use std::io::{self, ErrorKind};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use openraft::Snapshot;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{Semaphore, watch};
use tokio::time::timeout;

use super::messages::{Call, Profile};
use super::node::Node;
use super::transport::{Connection, Transport, within};

/// A node keeps about four connections to the leader, or from it.
pub const CONNECTIONS_MAX: usize = 512;
const IDLE_TIMEOUT: Duration = Duration::from_secs(120);
const RETRY_AFTER_ERROR: Duration = Duration::from_millis(100);
const WARNING_INTERVAL: Duration = Duration::from_secs(5);

pub struct Service {
    pub transport: Arc<Transport>,
    /// Set once this node belongs to a cluster. Until then it only says who it is.
    pub node: OnceLock<Arc<Node>>,
    /// The last member of a cluster to call before then.
    pub caller: watch::Sender<Option<Profile>>,
    last_warning: Mutex<Option<Instant>>,
}

impl Service {
    pub fn start(
        transport: Arc<Transport>,
        socket: std::net::TcpListener,
    ) -> io::Result<Arc<Self>> {
        socket.set_nonblocking(true)?;
        let socket = TcpListener::from_std(socket)?;
        let service = Arc::new(Self {
            transport,
            node: OnceLock::new(),
            caller: watch::Sender::new(None),
            last_warning: Mutex::new(None),
        });
        tokio::spawn(service.clone().accept(socket));
        Ok(service)
    }

    async fn accept(self: Arc<Self>, socket: TcpListener) {
        let seats = Arc::new(Semaphore::new(CONNECTIONS_MAX));
        while let Ok(seat) = seats.clone().acquire_owned().await {
            let Ok((stream, address)) = socket.accept().await else {
                tokio::time::sleep(RETRY_AFTER_ERROR).await;
                continue;
            };
            let service = self.clone();
            tokio::spawn(async move {
                let _seat = seat;
                if let Err(error) = service.serve(stream).await
                    && matches!(
                        error.kind(),
                        ErrorKind::PermissionDenied | ErrorKind::InvalidData
                    )
                    && service.may_warn()
                {
                    tracing::warn!(
                        "closed a connection from {address} to the quorum's port: {error}"
                    );
                }
            });
        }
    }

    /// A node that is refused tries again many times a second.
    fn may_warn(&self) -> bool {
        let mut last = self
            .last_warning
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        let may = last.is_none_or(|last| last.elapsed() >= WARNING_INTERVAL);
        if may {
            *last = Some(Instant::now());
        }
        may
    }

    async fn serve(&self, stream: TcpStream) -> io::Result<()> {
        // Taken first: only if this node was in its cluster all along was the caller's checked.
        let node = self.node.get();
        let mut connection = self.transport.accept(stream).await?;
        match node {
            _ if connection.peer.cluster_id.is_none() => {}
            None => drop(self.caller.send_replace(Some(connection.peer))),
            Some(node) => {
                // A check makes no call, so that it does not set off another.
                let first = within(IDLE_TIMEOUT, connection.next_call()).await?;
                let ending = answer_all(node, first, &mut connection).await;
                tokio::spawn(node.clone().check_on(connection.peer));
                return ending;
            }
        }
        Ok(())
    }
}

async fn answer_all(
    node: &Arc<Node>,
    mut call: Call,
    connection: &mut Connection,
) -> io::Result<()> {
    loop {
        within(IDLE_TIMEOUT, answer(node, call, connection)).await?;
        call = within(IDLE_TIMEOUT, connection.next_call()).await?;
    }
}

async fn answer(node: &Arc<Node>, call: Call, connection: &mut Connection) -> io::Result<()> {
    let raft = &node.raft;
    match call {
        Call::Append(request) => {
            // Raft answers once earlier entries are synced. The next heartbeat must not queue
            // behind that, or a slow disk here would start an election.
            let patience = match request.entries.is_empty() {
                true => Duration::from_millis(raft.config().heartbeat_interval),
                false => IDLE_TIMEOUT,
            };
            let reply = timeout(patience, raft.append_entries(request)).await.ok();
            connection
                .reply(&reply.transpose().map_err(io::Error::other)?)
                .await
        }
        Call::Vote(request) => {
            let reply = raft.vote(request).await;
            connection.reply(&reply.map_err(io::Error::other)?).await
        }
        Call::PreVote(request) => {
            let reply = raft.pre_vote(request).await;
            connection.reply(&reply.map_err(io::Error::other)?).await
        }
        Call::Snapshot(vote, meta, snapshot) => {
            let reply = raft
                .install_full_snapshot(vote, Snapshot { meta, snapshot })
                .await;
            connection.reply(&reply.map_err(io::Error::other)?).await
        }
        Call::TransferLeader(request) => {
            let reply = raft.handle_transfer_leader(request).await;
            connection.reply(&reply.map_err(io::Error::other)?).await
        }
        Call::Ask(ask) => connection.reply(&node.clone().answer(ask).await).await,
    }
}
