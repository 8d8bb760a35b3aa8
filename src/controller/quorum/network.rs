//! Carries openraft's calls to the other nodes.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use openraft::errors::{RPCError, ReplicationClosed, StreamingError, Unreachable};
use openraft::network::RPCOption;
use openraft::raft::{
    AppendEntriesRequest, AppendEntriesResponse, SnapshotResponse, TransferLeaderRequest,
    TransferLeaderResponse, VoteRequest, VoteResponse,
};
use openraft::type_config::alias::{SnapshotOf, VoteOf};
use openraft::{RaftNetworkFactory, RaftNetworkV2};
use serde::de::DeserializeOwned;
use tokio::sync::Mutex;

use super::messages::{QuorumRequest, RaftId, SnapshotData, Types, node_of};
use super::transport::{Connection, Transport, within};
use crate::config::Address;
use crate::host::side::{self, lock};

/// A connection that stays silent for this long is replaced, in case only it was lost.
const SHORT_CALL_TIMEOUT: Duration = Duration::from_secs(1);
const APPEND_TIMEOUT: Duration = Duration::from_secs(10);
pub const SNAPSHOT_TIMEOUT: Duration = Duration::from_secs(60);

type Voted = Result<VoteResponse<Types>, RPCError<Types>>;

/// Never less than Raft waits, which grows with the election timeout.
fn short_limit(option: &RPCOption) -> Duration {
    option.hard_ttl().max(SHORT_CALL_TIMEOUT)
}

pub struct Network(pub Arc<Transport>);

impl RaftNetworkFactory<Types> for Network {
    type Network = RaftClient;

    async fn new_client(&mut self, target: RaftId, address: &Address) -> RaftClient {
        // The voters' list finds a voter that has moved, even when no leader can record that.
        let info = self.0.info.borrow();
        let listed = info.voters.address_of(node_of(target));
        let addresses = [Some(address), listed.filter(|listed| *listed != address)];
        RaftClient(Arc::new(Mutex::new(RaftConnection {
            transport: self.0.clone(),
            target,
            addresses: addresses.into_iter().flatten().cloned().collect(),
            connection: None,
        })))
    }
}

pub struct RaftClient(Arc<Mutex<RaftConnection>>);

struct RaftConnection {
    transport: Arc<Transport>,
    target: RaftId,
    addresses: Vec<Address>,
    connection: Option<Connection>,
}

impl RaftConnection {
    /// A node that has lost its state answers under a new Raft id, and must not be taken for the old.
    async fn connect(&self) -> io::Result<Connection> {
        let mut outcome = Err(io::Error::other("another node answers there"));
        let node = node_of(self.target);
        let last_seen = lock(&self.transport.last_seen).get(&node).cloned();
        let moved = last_seen
            .filter(|(id, address)| *id == self.target && !self.addresses.contains(address))
            .map(|(_, address)| address);
        for address in moved.iter().chain(&self.addresses) {
            match self.transport.connect(address).await {
                Ok(connection) if connection.peer.raft_id == self.target => return Ok(connection),
                Ok(_) => {}
                Err(error) => outcome = Err(error),
            }
        }
        outcome
    }

    async fn call<R>(&mut self, call: &QuorumRequest, limit: Duration) -> io::Result<R>
    where
        R: DeserializeOwned + Send + 'static,
    {
        let mut connection = match self.connection.take() {
            Some(connection) => connection,
            None => self.connect().await?,
        };
        let reply = within(limit, connection.call(call)).await?;
        self.connection = Some(connection);
        Ok(reply)
    }
}

impl RaftClient {
    /// In a task of its own: openraft gives up on a late answer, which should not cost the connection.
    async fn call<R>(&self, call: QuorumRequest, limit: Duration) -> Result<R, Unreachable<Types>>
    where
        R: DeserializeOwned + Send + 'static,
    {
        let mut connection = self.0.clone().lock_owned().await;
        let task = side::spawn(async move { connection.call(&call, limit).await });
        let reply = task.await.flatten();
        reply.map_err(|error| Unreachable::new(&error))
    }
}

impl RaftNetworkV2<Types> for RaftClient {
    type SnapshotData = SnapshotData;

    async fn append_entries(
        &mut self,
        request: AppendEntriesRequest<Types>,
        option: RPCOption,
    ) -> Result<AppendEntriesResponse<Types>, RPCError<Types>> {
        let limit = match request.entries.is_empty() {
            true => short_limit(&option),
            false => APPEND_TIMEOUT,
        };
        let reply: Option<_> = self.call(QuorumRequest::Append(request), limit).await?;
        Ok(reply
            .ok_or_else(|| Unreachable::new(&io::Error::other("it is waiting for its disk")))?)
    }

    async fn vote(&mut self, request: VoteRequest<Types>, option: RPCOption) -> Voted {
        let call = QuorumRequest::Vote(request);
        Ok(self.call(call, short_limit(&option)).await?)
    }

    async fn pre_vote(&mut self, request: VoteRequest<Types>, option: RPCOption) -> Voted {
        let call = QuorumRequest::PreVote(request);
        Ok(self.call(call, short_limit(&option)).await?)
    }

    async fn full_snapshot(
        &mut self,
        vote: VoteOf<Types>,
        snapshot: SnapshotOf<Types, SnapshotData>,
        cancel: impl Future<Output = ReplicationClosed> + Send + 'static,
        _: RPCOption,
    ) -> Result<SnapshotResponse<Types>, StreamingError<Types>> {
        let call = QuorumRequest::Snapshot(vote, snapshot.meta, snapshot.snapshot);
        tokio::select! {
            biased;
            reply = self.call(call, SNAPSHOT_TIMEOUT) => Ok(reply?),
            closed = cancel => Err(closed.into()),
        }
    }

    async fn transfer_leader(
        &mut self,
        request: TransferLeaderRequest<Types>,
        option: RPCOption,
    ) -> Result<TransferLeaderResponse<Types>, RPCError<Types>> {
        let call = QuorumRequest::TransferLeader(request);
        Ok(self.call(call, short_limit(&option)).await?)
    }
}
