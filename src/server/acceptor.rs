//! Accepts connections within their limits, and deals them out to the cores.

use std::cell::Cell;
use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::sync::Arc;

use anyhow::anyhow;
use futures_util::future::try_join_all;

use super::Server;
use super::connection::buffers::BufferPool;
use super::connection::quotas::ConnectionQuotas;
use super::connection::{self, Accepted};
use crate::config::{Address, BrokerConfig};
use crate::host::net::{Connection, Port, RETRY_AFTER_ERROR};
use crate::host::side;
use crate::shard::Shards;

/// So that a flood on one listener starves neither the others nor a signal.
const ACCEPTS_PER_TURN: usize = 32;

pub struct Acceptor {
    ports: Vec<Port>,
    pub(super) quotas: Arc<ConnectionQuotas>,
    buffers: Option<BufferPool>,
}

impl Acceptor {
    /// Binds every listener, and puts the chosen port in place of a 0.
    pub fn bind(
        config: &mut BrokerConfig,
        descriptors: usize,
        buffer_bytes: Option<usize>,
    ) -> anyhow::Result<Self> {
        let quotas = ConnectionQuotas::new(config, descriptors)?.into();
        let mut ports = Vec::new();
        for listener in &mut config.listeners {
            let port = listen(&listener.bind, "--listen")?;
            listener.set_bound_port(port.address()?.port());
            if config.flight_recorder
                && let Err(error) = port.stamp_arrivals()
            {
                tracing::warn!("profiles will leave out the time in sockets' buffers: {error}");
            }
            ports.push(port);
        }
        let buffers = buffer_bytes.map(BufferPool::new);
        Ok(Self {
            ports,
            quotas,
            buffers,
        })
    }

    /// It returns only if it fails. Dropping it closes the ports.
    pub async fn run(self, shards: &Shards, server: &Arc<Server>) -> io::Result<()> {
        let (quotas, next_core) = (&self.quotas, Cell::new(0));
        let deal = |listener, stream, address: SocketAddr| {
            let address = SocketAddr::new(address.ip().to_canonical(), address.port());
            if let Some(mut slot) = quotas.admit(listener, address.ip()) {
                let share = self.buffers.as_ref().map(BufferPool::take);
                slot.buffers = share.inspect(|share| share.apply(&stream));
                let accepted = Accepted {
                    stream,
                    address,
                    listener,
                    slot,
                    server: server.clone(),
                };
                let core = next_core.replace((next_core.get() + 1) % shards.count());
                shards.send(core, |shard| connection::start(shard, accepted));
            }
        };
        let ports = self.ports.into_iter().enumerate();
        let accepting = ports.map(|(listener, port)| accept_all(listener, port, quotas, deal));
        try_join_all(accepting).await.map(drop)
    }
}

async fn accept_all(
    listener: usize,
    port: Port,
    quotas: &ConnectionQuotas,
    deal: impl Fn(usize, Connection, SocketAddr),
) -> io::Result<()> {
    let incoming = port.incoming()?;
    loop {
        for _ in 0..ACCEPTS_PER_TURN {
            if let Some(wait) = quotas.wait(listener) {
                side::sleep(wait).await;
                continue;
            }
            match incoming.accept().await {
                Ok((stream, address)) => deal(listener, stream, address),
                Err(error) if error.kind() == ErrorKind::ConnectionAborted => {}
                Err(error) => {
                    tracing::warn!("cannot accept a connection: {error}");
                    side::sleep(RETRY_AFTER_ERROR).await;
                }
            }
        }
        futures_lite::future::yield_now().await;
    }
}

/// Binds a port, or says what to do about it. `flag` is what the user should change.
pub fn listen(address: &Address, flag: &str) -> anyhow::Result<Port> {
    let remedy = format!("choose another address with {flag}");
    Port::bind(&address.host, address.port).map_err(|error| match error.kind() {
        ErrorKind::NotFound => anyhow!("cannot resolve {address}: {error}; {remedy}"),
        ErrorKind::AddrInUse => {
            anyhow!("{address} is already in use; stop what listens there, or {remedy}")
        }
        _ => anyhow!("cannot listen on {address}: {error}; {remedy}"),
    })
}
