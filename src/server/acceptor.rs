//! Accepts connections within their limits, and deals them out to the cores.

use std::cell::{Cell, RefCell};
use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::anyhow;
use futures_util::future::try_join_all;

use super::Server;
use super::connection::quotas::{ConnectionQuotas, Rates};
use super::connection::{self, Accepted};
use crate::config::{Address, BrokerConfig};
use crate::host::net::Port;
use crate::host::side;
use crate::shard::Shards;

const RETRY_AFTER_ERROR: Duration = Duration::from_millis(100);
/// So that a flood on one listener starves neither the others nor a signal.
const ACCEPTS_PER_TURN: usize = 32;

pub struct Acceptor {
    ports: Vec<Port>,
    quotas: ConnectionQuotas,
}

impl Acceptor {
    /// Binds every listener, and puts the chosen port in place of a 0.
    pub fn bind(config: &mut BrokerConfig, descriptors: usize) -> anyhow::Result<Self> {
        let quotas = ConnectionQuotas::new(config, descriptors)?;
        let mut ports = Vec::new();
        for listener in &mut config.listeners {
            let port = listen(&listener.bind, "--listen")?;
            listener.set_bound_port(port.address()?.port());
            ports.push(port);
        }
        Ok(Self { ports, quotas })
    }

    /// It returns only if it fails. Dropping it closes the ports.
    pub async fn run(self, shards: &Shards, server: &Arc<Server>) -> io::Result<()> {
        let dealer = Dealer {
            rates: self.quotas.rates().into(),
            quotas: Arc::new(self.quotas),
            next_core: Cell::new(0),
            shards,
            server,
        };
        let ports = self.ports.into_iter().enumerate();
        let accepting = ports.map(|(listener, port)| dealer.accept_all(listener, port));
        try_join_all(accepting).await.map(drop)
    }
}

struct Dealer<'a> {
    rates: RefCell<Rates>,
    quotas: Arc<ConnectionQuotas>,
    next_core: Cell<usize>,
    shards: &'a Shards,
    server: &'a Arc<Server>,
}

impl Dealer<'_> {
    async fn accept_all(&self, listener: usize, port: Port) -> io::Result<()> {
        let incoming = port.incoming()?;
        loop {
            for _ in 0..ACCEPTS_PER_TURN {
                let wait = self.rates.borrow().wait(listener);
                if let Some(wait) = wait {
                    side::sleep(wait).await;
                    continue;
                }
                match incoming.accept().await {
                    Ok((stream, address)) => {
                        self.rates.borrow_mut().count(listener);
                        let address = SocketAddr::new(address.ip().to_canonical(), address.port());
                        if let Some(slot) = self.quotas.admit(listener, address.ip()) {
                            self.deal(Accepted {
                                stream,
                                address,
                                listener,
                                slot,
                                server: self.server.clone(),
                            });
                        }
                    }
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

    fn deal(&self, accepted: Accepted) {
        let core = self.next_core.get();
        self.next_core.set((core + 1) % self.shards.count());
        (self.shards).send(core, |shard| connection::start(shard, accepted));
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
