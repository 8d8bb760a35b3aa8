//! Listing and closing a node's connections.

use std::net::SocketAddr;

use serde::{Deserialize, Serialize};

use crate::host;
use crate::protocol::Refusal;
use crate::protocol::messages::AdminRequest;
use crate::server::{Context, OpenConnection};

/// So that a long list holds up no other request of the core.
const PAGE: usize = 500;

#[derive(Serialize, Deserialize)]
pub struct ListConnections {
    /// The last id of the page before, or 0.
    pub after: u64,
}

#[derive(Serialize, Deserialize)]
pub struct ConnectionsPage {
    /// Without the one that asks.
    pub connections: Vec<OpenConnection>,
    /// What to ask for next, unless this is the last page.
    pub next: Option<u64>,
}

impl AdminRequest for ListConnections {
    const NAME: &str = "list connections";
    type Answer = ConnectionsPage;
}

pub async fn list(context: &Context, request: ListConnections) -> Result<ConnectionsPage, Refusal> {
    let registry = &context.channel.server.connections;
    let mut connections = registry.list(request.after, PAGE, context.config());
    let next = connections.get(PAGE - 1).map(|last| last.id);
    connections.retain(|it| it.address != context.channel.address);
    Ok(ConnectionsPage { connections, next })
}

/// By their ids and addresses.
#[derive(Serialize, Deserialize)]
pub struct CloseConnections(pub Vec<(u64, SocketAddr)>);

impl AdminRequest for CloseConnections {
    const NAME: &str = "close connections";
    /// The ids of those that were still open.
    type Answer = Vec<u64>;
}

pub async fn close(context: &Context, request: CloseConnections) -> Result<Vec<u64>, Refusal> {
    let mut closed = Vec::new();
    for (id, address) in request.0 {
        if context.channel.server.connections.close(id, address) {
            closed.push(id);
        }
        host::yield_if_needed().await;
    }
    let (count, asker) = (closed.len(), context.channel.address);
    tracing::info!("closed {count} of the connections, as the client at {asker} asked");
    Ok(closed)
}
